"""What another user waits for, and the daemon's memory, while one user takes all that they can."""

import contextlib
import re
import threading
import time
from argparse import Namespace
from pathlib import Path
from typing import Callable, Iterator

from harness import Daemon, Lab, deployments, greed
from latency import moment_of
from pairs import print_table

TRIES = 3


def resident_bytes(pid: int) -> int:
    """0 for a process that has just ended."""
    with contextlib.suppress(OSError, TypeError):
        return int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) << 10
    return 0


@contextlib.contextmanager
def watching_memory(daemon: Daemon) -> Iterator[list[int]]:
    """Gives a growing list of readings, each of the daemon and its reader processes together."""
    readings: list[int] = []
    done = threading.Event()

    def watch() -> None:
        while not done.wait(0.02):
            readings.append(sum(map(resident_bytes, [daemon.pid, *greed.reader_processes(daemon)])))

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield readings
    finally:
        done.set()
        watcher.join()


def measure(take_all: Callable[..., None]) -> list[str]:
    delays, shares = [], []
    with Lab() as lab:
        cgroup = lab.cgroup()
        daemon = lab.daemon(cgroup, record=True)
        with watching_memory(daemon) as readings:
            take_all(lab, daemon, cgroup)
            for _ in range(TRIES):
                target = lab.spawn([*deployments.command(), "Idle"], user=greed.BYSTANDER, cgroup=cgroup)
                started = moment_of(lambda: list(lab.tmpdir.glob(f"dotnet-diagnostic-{target.pid}-*")))
                delays.append(moment_of((daemon.runtime_dir / f"{target.pid}.sock").exists) - started)
                target.expect("ready")
                time.sleep(0.1)
                samples = daemon.trace(target, 0.3, user=greed.BYSTANDER).samples
                shares.append(samples.on_thread(target.pid).share("Idle.Wait"))
                target.kill()
        peak = max(readings) + daemon.status()["memory"]["bpf_bytes"]
    return [take_all.__name__.replace("_", " "), f"{1000 * max(delays):.0f}", f"{min(shares):.1f}",
            f"{peak >> 20}"]


def fairness(options: Namespace) -> None:
    print_table("Fairness", f"The worst of {TRIES} new processes of another user. The socket is due within "
                "1,000 ms. Memory is the peak of the daemon, its reader processes and its BPF maps together, "
                "and max-memory is 2,048 MB.",
                ["One user takes all", "Socket, ms", "Trace with the right stack, %", "Memory, MB"],
                [measure(kind) for kind in greed.KINDS])
