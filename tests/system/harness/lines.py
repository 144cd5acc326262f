"""The scenarios of tests/apps/scenarios/Lines.cs, and the lines that nettracectl reports for them."""

import collections
import re
import time
from typing import Iterator

from harness import ctl, testbed
from harness.daemon import Daemon
from harness.processes import Process, wait_until

SOURCE = testbed.APPS / "scenarios/Lines.cs"
SECONDS = 1.2
POINTS = 3
# The recorder's interval is as short as the session's, and the governor leaves both alone.
DAEMON_FLAGS = ["--record-interval", "1ms", "--record-budget", "100%", "--session-budget", "100%"]


def line_of(comment: str) -> int:
    """The number of the line that ends with this comment."""
    [number] = [number for number, text in enumerate(SOURCE.read_text().splitlines(), 1)
                if text.endswith(f"// {comment}")]
    return number


def run_loops(target: Process, method: str, seconds: float = SECONDS) -> dict[int, float]:
    """Runs the "plain" or "async" method of ThreeLoops. Returns each loop's percentage, by its line."""
    times = [int(word) for word in target.ask(f"{method} {seconds}").split()]
    return {line_of(f"{method} {loop}"): 100 * time / sum(times) for loop, time in enumerate(times)}


def wait_for_history(daemon: Daemon, target: Process) -> None:
    """Until it reaches the present moment."""
    def newest() -> Iterator[float]:
        for entry in daemon.ctl_json("ps")["targets"]:
            if entry["pid"] == target.pid and entry["history"]:
                yield entry["history"]["newest_time"] or 0
    now = time.time()
    wait_until(lambda: max(newest(), default=0) >= now, "the history to catch up")


def assert_shares(folded: str, method: str, truth: dict[int, float]) -> None:
    """Of all the time in which the method is the innermost frame, each loop's line has its true share."""
    name = {"plain": r"ThreeLoops\.Loop\b", "async": r"ThreeLoops\W+LoopAsync"}[method]
    weights: collections.Counter = collections.Counter()
    for stack, weight in ctl.folded(folded).items():
        if re.search(name, stack[-1]):
            place = re.search(r"Lines\.cs:(\d+)$", stack[-1])
            weights[int(place[1]) if place else None] += weight
    assert weights, folded
    shares = {line: 100 * weight / weights.total() for line, weight in weights.items()}
    print(method, ", ".join(f"{shares.get(line, 0):.1f} for {true:.1f}" for line, true in truth.items()))
    assert all(abs(shares.get(line, 0) - true) <= POINTS for line, true in truth.items()), shares
