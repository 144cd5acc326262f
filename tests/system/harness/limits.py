"""A cgroup with a CPU quota or a memory limit, in whichever version of cgroups has the controller."""

import os
import tempfile
from pathlib import Path

from harness.lab import Lab
from harness.processes import Cgroup, wait_until

PERIOD_US = 100_000


def own_v1_folder(controller: str) -> Path | None:
    mounts = (line.split() for line in Path("/proc/mounts").read_text().splitlines())
    roots = (mount[1] for mount in mounts if mount[2] == "cgroup" and controller in mount[3].split(","))
    root = next(roots, None)
    groups = (line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines())
    return root and next(Path(root + path) for _, names, path in groups if controller in names.split(","))


class Limited:
    """Start a process with `cgroup=limited.cgroup, prefix=limited.entering`."""

    def __init__(self, lab: Lab, controller: str) -> None:
        parent = own_v1_folder(controller)
        self.is_v1 = parent is not None
        self.entering: list[str] = []
        if parent:
            self.path = Path(tempfile.mkdtemp(dir=parent, prefix="nettraced-test-"))
            lab.callback(self._remove)
            self.entering = ["sh", "-c", 'echo $$ >"$0" && exec "$@"', str(self.path / "cgroup.procs")]
        self.cgroup: Cgroup = lab.cgroup()
        if not parent:
            self.path = self.cgroup.path
            assert controller in (self.path / "cgroup.controllers").read_text().split(), \
                f"the root cgroup does not hand the {controller} controller down"

    def _remove(self) -> None:
        wait_until(lambda: not (self.path / "tasks").read_text(), "an empty cgroup")
        os.rmdir(self.path)

    def set_quota(self, cpus: float) -> None:
        quota_us = int(cpus * PERIOD_US)
        if self.is_v1:
            (self.path / "cpu.cfs_period_us").write_text(str(PERIOD_US))
            (self.path / "cpu.cfs_quota_us").write_text(str(quota_us))
        else:
            (self.path / "cpu.max").write_text(f"{quota_us} {PERIOD_US}")

    def throttling(self) -> tuple[int, int]:
        """The cgroup's own count of nanoseconds and of periods."""
        lines = (self.path / "cpu.stat").read_text().splitlines()
        stat = {name: int(value) for name, value in map(str.split, lines)}
        return stat["throttled_time"] if self.is_v1 else 1000 * stat["throttled_usec"], stat["nr_throttled"]

    def set_memory(self, size: int) -> None:
        """Without swap, so that going past the limit is fatal."""
        (self.path / ("memory.limit_in_bytes" if self.is_v1 else "memory.max")).write_text(str(size))
        swap = self.path / ("memory.swappiness" if self.is_v1 else "memory.swap.max")
        if swap.exists():
            swap.write_text("0")
