"""Accuracy tests compare with clocks that are themselves off while a hypervisor withholds the CPUs."""

import time
from pathlib import Path
from typing import Any, Callable

import pytest
from _pytest.runner import runtestprotocol

# The tightest of the usual thresholds is 3 points.
HARMLESS_PERCENT = 3
# /proc/stat counts in hundredths of a second, so in a short test one or two ticks are rounding.
HARMLESS_TICKS = 2
REPEAT_SECONDS = 180


def read_ticks() -> tuple[int, int]:
    """The stolen ticks, and those that were busy or stolen, on all CPUs."""
    user, nice, system, _, _, irq, softirq, steal = map(int, Path("/proc/stat").read_text().split()[1:9])
    return steal, user + nice + system + irq + softirq + steal


class DiscardStolenAttempts:
    """
    Decides from the steal alone whether an attempt at a test marked `alone` counts. One that does not is
    printed and queued again, whether it passed or failed. After `seconds` of that, every attempt counts.
    """

    def __init__(self, ticks: Callable[[], tuple[int, int]] = read_ticks,
                 seconds: float = REPEAT_SECONDS) -> None:
        self.ticks, self.seconds_left = ticks, seconds
        self.attempts: list[str] = []

    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool | None:
        if not item.get_closest_marker("alone"):
            return None
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        before, started = self.ticks(), time.monotonic()
        reports = runtestprotocol(item, log=False, nextitem=nextitem)
        stolen, busy = (now - then for now, then in zip(self.ticks(), before))
        percent = 100 * stolen / max(busy, 1)
        is_disturbed = percent > HARMLESS_PERCENT and stolen > HARMLESS_TICKS
        counts = not is_disturbed or self.seconds_left <= 0

        failed = [report for report in reports if report.failed]
        # Steal disturbs only the measurement. It does not excuse a daemon that crashed.
        counts |= any(report.when != "call" for report in failed)
        verdict = "counted" if counts else "not counted"
        if counts and is_disturbed:
            verdict += ", but try a quieter machine"
        self.attempts.append(f"{item.nodeid}: {percent:.1f}% stolen, {verdict}, "
                             f"{'failed' if failed else 'passed'}")
        if not counts:
            self.attempts += [report.longreprtext for report in failed]
            self.seconds_left -= time.monotonic() - started
            item.session.items.append(item)
            return True
        for report in reports:
            item.ihook.pytest_runtest_logreport(report=report)
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        return True

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self.attempts:
            terminalreporter.section("every attempt at a test that runs alone")
            terminalreporter.line("\n".join(self.attempts))
