"""Starts things for a test, and takes all of them down again."""

import contextlib
import itertools
import os
import shutil
import stat
import subprocess
import tempfile
from pathlib import Path
from typing import Any, Iterable

from harness import deployments, ipc, testbed
from harness.daemon import NETTRACED, Daemon
from harness.processes import PATIENCE, Cgroup, Process


class Lab(contextlib.ExitStack):
    def __init__(self) -> None:
        super().__init__()
        # Short, because a socket's path is limited to 107 bytes.
        self.directory = Path(self.enter_context(tempfile.TemporaryDirectory(dir="/tmp", prefix="lab-")))
        self.directory.chmod(0o755)
        self.tmpdir = self.directory / "tmp"
        self.tmpdir.mkdir()
        self.tmpdir.chmod(0o1777)
        self.processes: list[Process] = []
        self._numbers = itertools.count(1)

    def path(self, suffix: str = "") -> Path:
        """A name that nothing has used yet."""
        return self.directory / f"{next(self._numbers)}{suffix}"

    def cgroup(self) -> Cgroup:
        return self.enter_context(contextlib.closing(Cgroup()))

    def spawn(self, command: Iterable[object], user: int | None = None, cgroup: Cgroup | None = None,
              env: dict[str, str | None] | None = None, prefix: Iterable[object] = ()) -> Process:
        """Starts any command, with self.tmpdir as its TMPDIR. A variable set to None is left out."""
        words = [*(cgroup.entering() if cgroup else []), *prefix]
        if user is not None:
            words += ["setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups"]
            command = [self._reachable(word) for word in command]
        variables = os.environ | {"TMPDIR": str(self.tmpdir)} | (env or {})
        process = Process([*words, *command], self.path(".log"),
                          {name: value for name, value in variables.items() if value is not None},
                          self.directory)
        self.callback(process.kill)
        self.processes.append(process)
        return process

    def run(self, command: Iterable[object], check: bool = True, timeout: float = 2 * PATIENCE,
            **options: Any) -> subprocess.CompletedProcess:
        """Runs a command to its end, with the options of spawn()."""
        process = self.spawn(command, **options)
        self.processes.remove(process)
        output = process.output(timeout)
        result = subprocess.CompletedProcess(process.command, process.wait(timeout), output, process.log)
        assert not check or result.returncode == 0, f"{result.args} failed:\n{output}{result.stderr}"
        return result

    def start(self, scenario: str, *arguments: object, runtime: str = "10", deployment: str = "shared",
              **options: Any) -> Process:
        """Starts a class of tests/apps/scenarios, with the options of spawn(), and waits for "ready"."""
        process = self.spawn([*deployments.command(deployment, runtime), scenario, *arguments], **options)
        process.expect("ready")
        return process

    def daemon(self, *targets: Process | Cgroup | int, flags: Iterable[object] = (), config: str = "",
               record: bool = False, program: Path = NETTRACED, **options: Any) -> Daemon:
        """Starts nettraced for these processes and cgroups alone, with the options of spawn()."""
        assert targets, "a test must not trace processes that it did not start"
        folder = self.path()
        folder.mkdir()
        folder.chmod(0o755)
        (folder / "nettraced.conf").write_text(config)
        command = [program, "--config", folder / "nettraced.conf", "--runtime-dir", folder / "run",
                   "--state-dir", folder / "state", *([] if record else ["--no-record"]), *flags]
        for target in targets:
            is_cgroup = isinstance(target, Cgroup)
            command += ["--cgroup", target.path] if is_cgroup else ["--pid", getattr(target, "pid", target)]
        daemon = Daemon(self, command, folder / "run", folder / "state", **options)
        return self.enter_context(contextlib.closing(daemon))

    def direct_session(self, target: Process, providers: Iterable[ipc.Provider],
                       **options: Any) -> ipc.Session:
        """A session with the runtime itself, which nettraced has no part in."""
        return ipc.Session(ipc.runtime_socket(target.pid, self.tmpdir), self.path(".nettrace"), providers,
                           **options)

    def _reachable(self, word: object) -> object:
        """Copies a built file, or its folder in the test bed, if the checkout is closed to other users."""
        path = Path(str(word))
        if path.is_relative_to(testbed.BED):
            source = testbed.BED / path.relative_to(testbed.BED).parts[0]
        elif path.is_relative_to(testbed.BUILD):
            source = path
        else:
            return word
        if all(folder.stat().st_mode & stat.S_IXOTH for folder in source.parents):
            return word
        copy = self.directory / source.name
        if not copy.exists():
            (shutil.copytree if source.is_dir() else shutil.copy)(source, copy)
        return copy / path.relative_to(source)
