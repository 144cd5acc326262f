"""A running nettraced."""

import json
import signal
import subprocess
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any, Iterable

from harness import ipc, testbed
from harness.processes import Process, wait_until
from harness.traces import Trace

if TYPE_CHECKING:
    from harness.lab import Lab

NETTRACED = testbed.BUILD / "nettraced"
NETTRACECTL = testbed.BUILD / "nettracectl"


def wait_captures() -> list[str]:
    """The values of --wait-capture that this kernel can serve."""
    has_tracepoint = b"btf_trace_sched_exit_tp\0" in Path("/sys/kernel/btf/vmlinux").read_bytes()
    return ["resume", "switch-out"] if has_tracepoint else ["switch-out"]


class Daemon:
    def __init__(self, lab: "Lab", command: list[object], runtime_dir: Path, state_dir: Path,
                 **spawn_options: Any) -> None:
        self.lab, self.runtime_dir, self.state_dir = lab, runtime_dir, state_dir
        self.control = runtime_dir / "control.sock"
        self.config_file = runtime_dir.parent / "nettraced.conf"
        self._command, self._spawn_options = command, spawn_options
        self.start()

    def start(self) -> None:
        """Also starts it again, with the same folders, after stop() or kill()."""
        self.process = self.lab.spawn(self._command, **self._spawn_options)
        self.pid = self.process.pid
        self._wait_until(self._is_listening, "the control socket")

    def _is_listening(self) -> bool:
        try:
            ipc.connect(self.control).close()
        except (FileNotFoundError, ConnectionRefusedError):
            return False
        return True

    def _wait_until(self, condition, what: str) -> None:
        wait_until(lambda: condition() or not self.process.running, what)
        assert self.process.running, f"nettraced ended with status {self.process.wait()}:\n{self.log}"

    @property
    def log(self) -> str:
        return self.process.log

    def wait_for_log(self, text: str) -> str:
        """The first line of the log that holds the text."""
        self._wait_until(lambda: text in self.log, f"{text!r} in the log")
        return next(line for line in self.log.splitlines() if text in line)

    def socket(self, target: Process | int) -> Path:
        """A target's socket, once it is there."""
        path = self.runtime_dir / f"{getattr(target, 'pid', target)}.sock"
        self._wait_until(path.exists, str(path))
        return path

    def session(self, target: Process | int, arguments: str = "", providers: Iterable[ipc.Provider] = (),
                **options: Any) -> ipc.Session:
        """Starts the sampler with these arguments, such as "interval=5;mode=cpu", and further providers."""
        return ipc.Session(self.socket(target), self.lab.path(".nettrace"),
                           [ipc.sampler(arguments), *providers], **options)

    def trace(self, target: Process | int, seconds: float, arguments: str = "", **options: Any) -> Trace:
        session = self.session(target, arguments, **options)
        time.sleep(seconds)
        return session.finish()

    def ctl(self, *arguments: object, **options: Any) -> subprocess.CompletedProcess:
        return self.lab.run([NETTRACECTL, "--runtime-dir", self.runtime_dir, *arguments], **options)

    def ctl_json(self, command: str) -> Any:
        return json.loads(self.ctl(command, "--json").stdout)

    def status(self) -> Any:
        """What `nettracectl status --json` prints, without the cost of starting a program."""
        with ipc.connect(self.control) as connection:
            connection.sendall(ipc.message(ipc.CONTROL, ipc.STATUS))
            size = int.from_bytes(ipc.read_reply(connection), "little")
            return json.loads(ipc.receive(connection, size))

    def stop(self) -> None:
        self.process.send_signal(signal.SIGTERM)
        assert self.process.wait() == 0, f"nettraced did not end cleanly:\n{self.log}"

    def kill(self) -> None:
        self.process.kill()

    def close(self) -> None:
        """Fails the test if the daemon has crashed, or does not end cleanly now."""
        if self.process.running:
            self.stop()
        assert self.process.wait() in (0, -signal.SIGKILL), f"nettraced crashed:\n{self.log}"
