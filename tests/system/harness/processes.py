"""Child processes and cgroups that never outlive their test."""

import contextlib
import os
import queue
import signal
import subprocess
import tempfile
import threading
import time
from pathlib import Path
from typing import Callable, Iterable, TypeVar

NOBODY = 65534
# How long to wait for something that should happen at once, on a machine that may be very busy.
PATIENCE = 60.0

Result = TypeVar("Result")


def wait_until(condition: Callable[[], Result], what: str, timeout: float = PATIENCE) -> Result:
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {what}")
        time.sleep(0.01)
    return result


class Cgroup:
    """A new cgroup v2 folder. Closing it kills whatever is left inside."""

    def __init__(self) -> None:
        mounts = (line.split() for line in Path("/proc/mounts").read_text().splitlines())
        root = next(mount[1] for mount in mounts if mount[2] == "cgroup2")
        self.path = Path(tempfile.mkdtemp(dir=root, prefix="nettraced-test-"))
        self.path.chmod(0o755)

    def entering(self) -> list[str]:
        """Words that run the command after them inside this cgroup, under the same pid."""
        return ["sh", "-c", 'echo $$ >"$0" && exec "$@"', str(self.path / "cgroup.procs")]

    def close(self) -> None:
        (self.path / "cgroup.kill").write_text("1")
        wait_until(lambda: "populated 0" in (self.path / "cgroup.events").read_text(), "an empty cgroup")
        for folder, _, _ in os.walk(self.path, topdown=False):
            os.rmdir(folder)


class Process:
    """A child in a process group of its own, spoken to in lines. Its stderr goes to a file."""

    def __init__(self, command: Iterable[object], log_path: Path, env: dict[str, str],
                 cwd: Path | None = None) -> None:
        self.command = [str(word) for word in command]
        self.log_path = log_path
        with log_path.open("wb") as log:
            self.popen = subprocess.Popen(self.command, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                                          stderr=log, env=env, cwd=cwd, start_new_session=True,
                                          text=True, errors="replace")
        self.pid = self.popen.pid
        self._lines: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        threading.Thread(target=self._read_lines, daemon=True).start()

    def _read_lines(self) -> None:
        with self.popen.stdout as output:
            for line in output:
                self._lines.put(line.rstrip("\n"))
        self._lines.put(None)

    @property
    def log(self) -> str:
        return self.log_path.read_text(errors="replace")

    @property
    def running(self) -> bool:
        return self.popen.poll() is None

    def tell(self, line: object) -> None:
        print(line, file=self.popen.stdin, flush=True)

    def read_line(self, timeout: float = PATIENCE) -> str:
        try:
            line = self._lines.get(timeout=timeout)
        except queue.Empty:
            raise TimeoutError(f"{self.command} said nothing for {timeout} s\n{self.log}") from None
        if line is None:
            self._lines.put(None)
            raise EOFError(f"{self.command} ended with status {self.wait()}\n{self.log}")
        return line

    def ask(self, line: object, timeout: float = PATIENCE) -> str:
        self.tell(line)
        return self.read_line(timeout)

    def expect(self, line: str, timeout: float = PATIENCE) -> None:
        """Skips output up to and including this line."""
        while self.read_line(timeout) != line:
            pass

    def output(self, timeout: float = PATIENCE) -> str:
        """Everything not yet read, once the process has closed its stdout."""
        lines = []
        with contextlib.suppress(EOFError):
            while True:
                lines.append(self.read_line(timeout) + "\n")
        return "".join(lines)

    def cpu_seconds(self) -> float:
        """User and system time from /proc/PID/stat."""
        fields = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def send_signal(self, number: int) -> None:
        self.popen.send_signal(number)

    def wait(self, timeout: float = PATIENCE) -> int:
        return self.popen.wait(timeout)

    def kill(self) -> None:
        if self.running:
            os.killpg(self.pid, signal.SIGKILL)
        self.wait()
        with contextlib.suppress(BrokenPipeError):
            self.popen.stdin.close()
