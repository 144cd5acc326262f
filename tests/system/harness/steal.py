"""Accuracy tests compare with clocks that are themselves off while a hypervisor withholds the CPUs."""

import math
import time
from pathlib import Path
from typing import Callable

import pytest
from _pytest.runner import runtestprotocol

# The tightest of the usual thresholds is 3 points.
HARMLESS_PERCENT = 3
REPEAT_SECONDS = 240


def read_ticks() -> tuple[int, int]:
    """Stolen, and busy or stolen, on all CPUs."""
    user, nice, system, _, _, irq, softirq, steal = map(int, Path("/proc/stat").read_text().split()[1:9])
    return steal, user + nice + system + irq + softirq + steal


class RepeatAfterSteal:
    """Such a failure proves nothing either way, so the test is queued again. It must still pass."""

    def __init__(self, ticks: Callable[[], tuple[int, int]] = read_ticks,
                 seconds: float = REPEAT_SECONDS) -> None:
        self.ticks, self.seconds, self.deadline = ticks, seconds, math.inf

    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool | None:
        if not item.get_closest_marker("alone"):
            return None
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        before = self.ticks()
        reports = runtestprotocol(item, log=False, nextitem=nextitem)
        stolen, busy = (now - then for now, then in zip(self.ticks(), before))
        percent = 100 * stolen / max(busy, 1)

        # A daemon that crashed fails the teardown, which steal does not excuse.
        if [report.when for report in reports if report.failed] == ["call"] and percent > HARMLESS_PERCENT:
            note = f"the hypervisor took {percent:.0f}% of the busy time"
            self.deadline = min(self.deadline, time.monotonic() + self.seconds)
            if time.monotonic() < self.deadline:
                terminal = item.config.get_terminal_writer()
                terminal.line(f"\n{item.name} failed while {note}; it will run again")
                item.session.items.append(item)
                return True
            reports[1].sections.append(("steal time", f"{note}: try a quieter machine"))
        for report in reports:
            item.ihook.pytest_runtest_logreport(report=report)
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        return True
