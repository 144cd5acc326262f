"""The scenarios of tests/apps/scenarios/Causes.cs and Locks.cs, and what nettracectl says of them."""

import collections
import json
import time
from pathlib import Path
from typing import Any, NamedTuple

from harness import testbed
from harness.daemon import Daemon
from harness.processes import Process, wait_until

RUNTIMES = ["8", "9", "10", "11"]


class Counters(NamedTuple):
    """The runtime's own, as the scenario reads them."""
    pause_ns: int
    bytes: int
    throws: int
    collections: int
    full_collections: int


class Recording:
    """A stretch of history in a file."""

    def __init__(self, daemon: Daemon, target: Process, *range: object) -> None:
        self.daemon, self.path = daemon, daemon.lab.path(".nettrace")
        daemon.ctl("dump", "-p", target.pid, "-o", self.path, *range)
        self.causes = json.loads(self.report("--json", "--names", "source"))

    def report(self, *options: object) -> str:
        return self.daemon.ctl("report", self.path, *options).stdout

    def folded(self, mode: str, *options: object) -> dict[tuple[str, ...], int]:
        lines = self.report("--format", "folded", "--mode", mode, "--names", "source", *options).splitlines()
        return {tuple(stack.split(";")): int(weight)
                for stack, _, weight in (line.rpartition(" ") for line in lines)}

    def percentages(self, mode: str, *options: object) -> dict[str, float]:
        """Of the stacks that have each frame."""
        stacks = self.folded(mode, *options)
        shares: dict[str, float] = collections.defaultdict(float)
        for stack, weight in stacks.items():
            for frame in set(stack):
                shares[frame] += 100 * weight / sum(stacks.values())
        return shares


def entry(daemon: Daemon, target: Process) -> Any:
    """The target's part of `ps --json`, or an empty one."""
    return next((found for found in daemon.ctl_json("ps")["targets"] if found["pid"] == target.pid), {})


def metrics(daemon: Daemon, target: Process) -> dict[str, int | None]:
    return entry(daemon, target).get("metrics") or {}


def wait_for_metric(daemon: Daemon, target: Process, name: str) -> None:
    wait_until(lambda: metrics(daemon, target).get(name) is not None, f"the metric {name}")


def run(daemon: Daemon, targets: list[Process], seconds: float) -> list[tuple[Recording, Counters]]:
    """Has scenarios that use the class Counters work for so long. Gives what each counted meanwhile."""
    for target in targets:
        wait_for_metric(daemon, target, "collections")
    before = [target.ask("go") for target in targets]
    time.sleep(seconds)
    for target in targets:
        target.tell("stop")
    after = [target.read_line() for target in targets]
    gains = [Counters(*(int(b) - int(a) for a, b in zip(first.split(), last.split())))
             for first, last in zip(before, after)]
    return [(Recording(daemon, target), gain) for target, gain in zip(targets, gains)]


def line_of(file: str, comment: str) -> int:
    """The number of the line that ends with "// line: COMMENT"."""
    lines = Path(testbed.APPS, "scenarios", file).read_text().splitlines()
    [number] = [number for number, text in enumerate(lines, 1) if text.endswith(f"// line: {comment}")]
    return number
