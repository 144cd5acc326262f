"""`why` finds nothing in healthy programs, from their start on."""

import time

import pytest

from harness import workloads
from harness.incidents import Incidents, why

pytestmark = [pytest.mark.full, pytest.mark.alone]

SECONDS = 25


def service(*paths, **pace):
    return lambda lab, cgroup: Incidents(lab, cgroup=cgroup).call(SECONDS, *paths, **pace)


def scenario(*words, **options):
    return lambda lab, cgroup: (lab.start(*words, cgroup=cgroup, **options), time.sleep(SECONDS))


def web_under_wrk(lab, cgroup):
    _, url = workloads.start_web(lab, cgroup=cgroup)
    workloads.finish_load(workloads.start_load(lab, url, SECONDS))


WORKLOADS = {
    "idle service": service(),
    "busy service": service("/order"),
    "service that awaits": service(*3 * ["/healthy"], "/poll"),
    "service under wrk": web_under_wrk,
    "PowerShell": lambda lab, cgroup: workloads.start_powershell(lab, SECONDS, cgroup=cgroup).wait(60),
    "compiler": lambda lab, cgroup: workloads.start_compiler(lab, 1500, cgroup=cgroup).wait(10 * SECONDS),
    "every core busy": scenario("Spinners", 200),
    "steady garbage": scenario("Allocations", 200, 2, 1),
    "a few throws": scenario("Throws", 1000),
    "NativeAOT": scenario("Busy", deployment="native-aot"),
}


@pytest.mark.parametrize("name", WORKLOADS)
def test_nothing_stands_out(lab, name):
    cgroup = lab.cgroup()
    daemon = lab.daemon(cgroup, record=True)
    WORKLOADS[name](lab, cgroup)
    result = daemon.ctl("why", "--check", "--since", "start", check=False)
    print(result.stdout)
    assert result.returncode == 0 and result.stdout.startswith("Nothing stands out.")
    [process] = why(daemon)["processes"]
    assert process["recorded_ns"] > 5e9 and process["start_up"]
    assert why(daemon, "--since", "start", "--until", f"@{process['start_time'] + 6}")["findings"] == []
