"""Fixtures and rules for every system test: a time limit, no skips in CI, and logs with each failure."""

import os
import signal

import pytest

pytest.register_assert_rewrite("harness")

from harness import Lab  # noqa: E402
from harness.steal import DiscardStolenAttempts  # noqa: E402

EVERYDAY_TIME_LIMIT = 240
FULL_TIME_LIMIT = 1800
SHOWN_LOG_BYTES = 6000

open_labs: list[Lab] = []


def open_lab():
    with Lab() as lab:
        open_labs.append(lab)
        yield lab
        open_labs.remove(lab)


@pytest.fixture
def lab():
    yield from open_lab()


@pytest.fixture(scope="module")
def module_lab():
    """For targets and daemons that a file's tests share."""
    yield from open_lab()


@pytest.fixture(scope="class")
def class_lab():
    yield from open_lab()


@pytest.fixture(scope="module")
def cgroup(module_lab):
    return module_lab.cgroup()


@pytest.fixture(scope="module")
def daemon(module_lab, cgroup):
    """Traces whatever a file's tests start in `cgroup`. A file that needs another defines its own."""
    return module_lab.daemon(cgroup)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_protocol(item):
    limit = FULL_TIME_LIMIT if item.get_closest_marker("full") else EVERYDAY_TIME_LIMIT
    if marker := item.get_closest_marker("timeout"):
        limit = marker.args[0]
    signal.signal(signal.SIGALRM, lambda *_: pytest.fail(f"the test took more than {limit} s"))
    signal.alarm(limit)
    yield
    signal.alarm(0)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    report = (yield).get_result()
    fail_a_skip_in_ci(report)
    if report.failed:
        for process in (process for lab in open_labs for process in lab.processes):
            if log := process.log[-SHOWN_LOG_BYTES:]:
                report.sections.append((f"stderr of {' '.join(process.command)[:100]}", log))


@pytest.hookimpl(hookwrapper=True)
def pytest_make_collect_report():
    fail_a_skip_in_ci((yield).get_result())


def fail_a_skip_in_ci(report):
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"CI allows no skipped test: {report.longrepr}"


def pytest_configure(config):
    # A worker of a parallel run does not choose its own tests.
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(DiscardStolenAttempts())


def pytest_sessionstart():
    # So that `timeout` and CI runners end a run through the fixtures' clean-up.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
