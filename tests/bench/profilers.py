"""The contestants. Each is switched on for the length of a `with` block, and has settled when it begins."""

import contextlib
import os
import select
import signal
import time
from pathlib import Path
from typing import Iterator, NamedTuple

from harness import Daemon, Lab, Process, ipc, wait_until
from pairs import Profiler

SETTLE_SECONDS = 0.15
PERF_TRIES = 4
PERF_START_SECONDS = 4
RECORDER_OFF = "record = no\n"


class Usage(NamedTuple):
    seconds: float
    cpu_ns: int
    samples: int

    def since(self, before: "Usage") -> "Usage":
        return Usage(*(now - then for now, then in zip(self, before)))


def cpu_ns(pid: int) -> int:
    """Read without waking the process, and to the nanosecond."""
    return sum(int(file.read_text().split()[0]) for file in Path(f"/proc/{pid}/task").glob("*/schedstat"))


def usage(daemon: Daemon) -> Usage:
    return Usage(time.monotonic(), cpu_ns(daemon.pid), daemon.status()["counters"]["samples"])


def sampler_session(lab: Lab, socket: Path, arguments: str = "") -> Profiler:
    """The runtime's sampler or nettraced, by the socket."""
    @contextlib.contextmanager
    def profiler() -> Iterator[None]:
        session = ipc.Session(socket, lab.directory / "session.nettrace", [ipc.sampler(arguments)])
        time.sleep(SETTLE_SECONDS)
        yield
        session.stop()
    return profiler


def recorder(daemon: Daemon) -> Profiler:
    """For a daemon that was started with RECORDER_OFF as its configuration."""
    def switch(config: str, state: str) -> None:
        daemon.config_file.write_text(config)
        daemon.process.send_signal(signal.SIGHUP)
        wait_until(lambda: daemon.status()["recorder"]["state"] == state, f"the recorder to be {state}")
        time.sleep(2 * SETTLE_SECONDS)

    @contextlib.contextmanager
    def profiler() -> Iterator[None]:
        switch("", "recording")
        yield
        switch(RECORDER_OFF, "off")
    return profiler


def perf(lab: Lab, target: Process, *options: str) -> Profiler:
    """Spared the disk. Started for each window, because it spins once a thread that it follows has ended."""
    def fifo() -> tuple[Path, int]:
        path = lab.path(".fifo")
        os.mkfifo(path)
        descriptor = os.open(path, os.O_RDWR)
        lab.callback(os.close, descriptor)
        return path, descriptor

    (control_path, control), (answer_path, answer) = fifo(), fifo()

    def start() -> Process:
        # Now and then it fails to come up while the target's threads come and go.
        for _ in range(PERF_TRIES):
            process = lab.spawn(["perf", "record", "--event=cpu-clock", "--freq=997", *options, "--delay=-1",
                                 f"--pid={target.pid}", "--output=/dev/null", "--no-buildid",
                                 "--no-bpf-event", f"--control=fifo:{control_path},{answer_path}"])
            if not select.select([control], [], [], 0)[0]:
                os.write(control, b"enable\n")
            if select.select([answer], [], [], PERF_START_SECONDS)[0]:
                os.read(answer, 64)
                return process
            process.kill()
        raise RuntimeError(f"perf does not answer:\n{process.log}")

    @contextlib.contextmanager
    def profiler() -> Iterator[None]:
        process = start()
        time.sleep(SETTLE_SECONDS)
        yield
        process.kill()
        time.sleep(SETTLE_SECONDS)
    return profiler


def start_daemon(lab: Lab, target: Process, *flags: str) -> Daemon:
    """An idle daemon that has already read the target's libraries."""
    daemon = lab.daemon(target, flags=flags, config=RECORDER_OFF, record=True)
    session = daemon.session(target)
    time.sleep(1)
    session.stop()
    return daemon


def field(lab: Lab, target: Process, daemon: Daemon) -> dict[str, Profiler]:
    """Everyone at 1 ms."""
    return {
        "nothing (control)": contextlib.nullcontext,
        "the runtime's sampler": sampler_session(lab, ipc.runtime_socket(target.pid, lab.tmpdir)),
        "`perf record`, without stacks": perf(lab, target),
        "`perf record -g`": perf(lab, target, "-g"),
        "`perf record --call-graph dwarf`": perf(lab, target, "--call-graph=dwarf"),
        "nettraced, wall": sampler_session(lab, daemon.socket(target), "mode=wall"),
    }
