"""Accuracy with the settings that ship: the recorder on, and the governor at its default budgets."""

import pytest

from harness import read_trace, wait_until
from harness.self_timed import Run, assert_close, perform, trace_workload

pytestmark = pytest.mark.alone


@pytest.fixture(scope="module")
def target(module_lab):
    return module_lab.start("SelfTimed", 20)


@pytest.fixture
def daemon(lab, target):
    return lab.daemon(target, record=True)


def dump_workload(daemon, target, workload, seconds):
    daemon.socket(target)
    perform(target, "mix", 0.01)
    report = perform(target, workload, seconds)
    daemon.ctl("dump", "-p", target.pid, "-o", path := daemon.lab.path(".nettrace"))
    return Run(read_trace(path), report["threads"], report["phases"], process_cpu_ms=0)


def assert_shares_and_total(run):
    samples = run.own(run.trace.weighed)
    run.assert_shares(samples)
    assert_close(samples.weight, sum(run.phases.values()), percent=2)


def test_a_wall_session(daemon, target):
    assert_shares_and_total(trace_workload(daemon, target, "mix", 2))


def test_a_cpu_session(daemon, target):
    run = trace_workload(daemon, target, "managed", 1.5, "mode=cpu")
    samples = run.own(run.trace.samples).running()
    assert_close(samples.weight, sum(run.phases.values()), percent=5)
    assert samples.type_share("Managed") >= 99, samples.describe()


def test_work_after_a_long_idle_time(daemon, target):
    run = trace_workload(daemon, target, "after-idling", 0.6, "mode=cpu")
    assert_close(run.own(run.trace.weighed).running().weight, sum(run.phases.values()), percent=5)


def test_history(daemon, target):
    assert_shares_and_total(dump_workload(daemon, target, "slow-mix", 4))


def test_history_while_the_governor_throttles(lab, target):
    # The timers' interrupts alone cost more than the recorder's budget at this interval.
    daemon = lab.daemon(target, record=True, config="record-interval = 0.2")
    wait_until(lambda: daemon.status()["capture"]["skip"] > 2, "ticks to be skipped")
    run = dump_workload(daemon, target, "slow-mix", 4)
    assert daemon.status()["capture"]["skip"] > 2
    assert_shares_and_total(run)
