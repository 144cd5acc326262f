"""The cgroup's quota, a busy host, and the thread pool."""

import os
import signal
import time

import pytest

from harness.causes import RUNTIMES, Recording, metrics, wait_for_metric
from harness.limits import Limited
from harness.processes import wait_until


@pytest.mark.alone
def test_throttled_time_is_the_cgroups_own(lab):
    limited = Limited(lab, "cpu")
    daemon = lab.daemon(limited.cgroup, record=True)
    target = lab.start("Busy", 1, cgroup=limited.cgroup, prefix=limited.entering)
    wait_for_metric(daemon, target, "throttled_ns")
    limited.set_quota(0.1)
    time.sleep(8)
    target.send_signal(signal.SIGKILL)
    target.wait()
    throttled_ns, n_periods = limited.throttling()

    recording = Recording(daemon, target)
    assert recording.causes["metrics"]["throttled_ns"] == pytest.approx(throttled_ns, rel=0.05)
    assert recording.causes["metrics"]["throttled_periods"] == pytest.approx(n_periods, abs=3)
    assert "by the cgroup's quota of 0.1 CPUs" in (text := recording.report()) and "Busy host" not in text


@pytest.mark.alone
def test_a_thread_that_is_woken_and_starved_is_runnable_on_a_busy_host(lab):
    one_cpu = ["taskset", "--cpu-list", min(os.sched_getaffinity(0))]
    cgroup = lab.cgroup()
    daemon = lab.daemon(cgroup, record=True)
    target = lab.start("Starved", cgroup=cgroup, prefix=one_cpu)
    # The cgroup's figures come with a sample, and the target is idle until it is told to start.
    wait_for_metric(daemon, target, "collections")
    starved_ns = int(target.ask(6))
    target.kill()

    recording = Recording(daemon, target)
    stacks = recording.folded("wall", "--thread", "starved")
    runnable_ns = 1000 * sum(us for stack, us in stacks.items() if stack[-1] == "[runnable]")
    assert starved_ns > 2e9 and runnable_ns == pytest.approx(starved_ns, rel=0.25)
    assert "no quota held them back" in (text := recording.report()) and "Throttled" not in text


def assert_pool_is_blocked(daemon, target):
    wait_until(lambda: target.ask("") == "4 100", "a full queue")
    expected = {"pool_threads": 4, "pool_busy_threads": 4, "pool_blocked_threads": 4, "queued_work": 100}
    wait_until(lambda: expected.items() <= metrics(daemon, target).items(), str(expected))
    text = Recording(daemon, target).report()
    assert "up to 4 threads, 4 of them blocked, and 100 work items queued" in text


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_the_pools_threads_and_queue_are_the_runtimes_own(lab, runtime):
    target = lab.start("BlockedPool", runtime=runtime)
    assert_pool_is_blocked(lab.daemon(target, record=True), target)
