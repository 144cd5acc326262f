"""How long a client waits: for a socket, for the first sample and for the end."""

import time
from argparse import Namespace
from pathlib import Path
from typing import Callable, Sequence

from harness import Lab, deployments, ipc
from harness.processes import PATIENCE, Process
from pairs import estimate, print_table

METHODS = 100_000


def moment_of(condition: Callable[[], object]) -> float:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.001)
    return time.monotonic()


def has_sample(stream: bytes) -> bool:
    """With only the sampler on, the first block of events after a block of stacks holds one."""
    return b"EventBlock" in stream.partition(b"StackBlock")[2]


def start_and_stop(lab: Lab, socket: Path) -> tuple[float, float]:
    asked = time.monotonic()
    session = ipc.Session(socket, lab.directory / "session.nettrace", [ipc.sampler()], rundown=True)
    sampled = moment_of(lambda: has_sample(session.output.read_bytes()))
    time.sleep(0.3)
    stopping = time.monotonic()
    session.stop()
    return sampled - asked, time.monotonic() - stopping


def start_daemon(lab: Lab, target: Process) -> tuple[float, float]:
    """From a daemon's start to the target's socket, and from then to the first sample."""
    started = time.monotonic()
    daemon = lab.daemon(target)
    socket = daemon.runtime_dir / f"{target.pid}.sock"
    delays = moment_of(socket.exists) - started, start_and_stop(lab, socket)[0]
    daemon.stop()
    return delays


def socket_delays(count: int) -> list[float]:
    """From the runtime's own socket, which it opens as it starts, to ours."""
    delays = []
    with Lab() as lab:
        cgroup = lab.cgroup()
        daemon = lab.daemon(cgroup, record=True)
        for _ in range(count):
            target = lab.spawn([*deployments.command(), "Idle"], cgroup=cgroup)
            started = moment_of(lambda: list(lab.tmpdir.glob(f"dotnet-diagnostic-{target.pid}-*")))
            delays.append(moment_of((daemon.runtime_dir / f"{target.pid}.sock").exists) - started)
            target.kill()
    return delays


def row(what: str, seconds: Sequence[float], target: str) -> list[str]:
    return [what, f"{estimate(1000 * each for each in seconds):.0f}", f"{1000 * max(seconds):.0f}", target]


def latency(options: Namespace) -> None:
    count = max(options.pairs // 3, 2)
    with Lab() as lab:
        target = lab.start("CompiledMethods", METHODS)
        starts, cold = zip(*(start_daemon(lab, target) for _ in range(count)))
        daemon = lab.daemon(target, record=True)
        daemon.trace(target, 1)
        ours, theirs = [list(zip(*(start_and_stop(lab, socket) for _ in range(count)))) for socket in
                        (daemon.socket(target), ipc.runtime_socket(target.pid, lab.tmpdir))]
    print_table("Latency", f"In ms, over {count} tries. Sessions are on a target with {METHODS:,} compiled "
                "methods, and ask for a rundown as dotnet-trace does.", ["", "Mean", "Worst", "Target"],
                [row("Socket after the runtime starts", socket_delays(count), "1,000"),
                 row("Socket after the daemon starts", starts, ""),
                 row("First sample, from a daemon that has just started", cold, "100"),
                 row("First sample, while recording", ours[0], "200"), row("Stop", ours[1], "500"),
                 row("First sample, the runtime's sampler", theirs[0], ""),
                 row("Stop, the runtime's sampler", theirs[1], "")])
