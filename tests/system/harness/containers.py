"""Scenarios in namespaces of their own, and the native libraries that tests give them."""

import functools
from pathlib import Path
from typing import Any, Iterable

from harness import machines, testbed
from harness.lab import Lab
from harness.processes import Process


@functools.cache
def fixtures() -> Path:
    """The folder of libraries that mk/fixtures.mk builds."""
    machines.make("fixtures")
    return testbed.BUILD / "fixtures"


def innermost(process: Process) -> int:
    """The pid, out here, of the program that a chain of wrappers started."""
    pid = process.pid
    while children := Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
        pid = int(children[0])
    return pid


def start(lab: Lab, *scenario: object, mounts: Iterable[object] = (), **options: Any) -> Process:
    """A scenario as pid 1 of a read-only root, where its files lie at paths that the host does not have."""
    system = [word for folder in ["/usr", "/bin", "/lib", "/lib64"]
              for word in ["--ro-bind-try", folder, folder]]
    process = lab.spawn([
        "bwrap", "--unshare-all", "--as-pid-1", "--die-with-parent", *system,
        "--ro-bind", testbed.runtime().parent, "/image/dotnet",
        "--ro-bind", testbed.scenarios().parent, "/image/app",
        "--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--unsetenv", "TMPDIR", *mounts,
        "--remount-ro", "/", "/image/dotnet/dotnet", "/image/app/Scenarios.dll", *scenario], **options)
    process.expect("ready")
    return process
