"""One dump of two processes that run at once, are both pid 1 and have the same thread ids."""

import time

import pytest

from harness import requests
from harness.processes import wait_until
from harness.traces import read_trace


@pytest.fixture(scope="module")
def fetch(module_lab):
    cgroup = module_lab.cgroup()
    daemon = module_lab.daemon(cgroup, record=True)
    for scenario in "Idle", "Busy":
        module_lab.start(scenario, cgroup=cgroup, env={"DOTNET_EnableDiagnostics": "0"},
                         prefix=["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"])

    def recorded_until(moment):
        listed = requests.report(daemon.control, requests.TARGETS)["targets"]
        return sum(entry["history"]["newest_time"] > moment for entry in listed if entry["history"]) == 2
    wait_until(lambda: recorded_until(0), "the start of both histories")
    since = time.time()
    wait_until(lambda: recorded_until(since + 0.5), "half a second of both")

    def fetch(**options):
        request = requests.history(name="Scenarios", since=since, until=since + 0.5, **options)
        return read_trace(requests.save(requests.start(daemon.control, request)[0], module_lab.path()))
    return fetch


def test_each_process_has_its_own_root_and_threads(fetch):
    trace = fetch()
    idle, busy = trace.samples.under("Idle.Run"), trace.samples.under("Busy.Run")
    assert idle.weight == pytest.approx(500, abs=2)
    assert trace.samples.on_thread(busy[0].thread).weight == pytest.approx(500, abs=2)
    assert idle[0].thread == 1 != busy[0].thread and trace.disordered == 0
    roots = {sample.frames[-1] for sample in idle + busy}
    assert len(roots) == 2 and all("[Scenarios, pid " in root for root in roots)


def test_a_dump_can_leave_out_waits_and_native_frames(fetch):
    samples = fetch(cpu_only=True, managed_only=True).samples
    assert samples.under("Busy.Inner") and not samples.under("[blocked]") and not samples.under("libcoreclr")
