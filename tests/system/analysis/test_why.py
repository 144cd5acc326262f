"""`why` on planted incidents, after the process has gone and with no hint of the time."""

import os
import shlex
import signal
import time

import pytest

from harness.causes import RUNTIMES
from harness.incidents import Incidents, line_of, why
from harness.limits import Limited

FIELDS = {"kind", "name", "pid", "from_time", "until_time", "summary", "cost_ns", "samples", "method", "file",
          "line", "endpoint", "type", "command"}
SLACK = 3  # seconds
SMALL_POOL = {"DOTNET_ThreadPool_ForceMinWorkerThreads": "4", "DOTNET_ThreadPool_ForceMaxWorkerThreads": "4"}
LARGE_POOL = {"DOTNET_ThreadPool_ForceMinWorkerThreads": "20"}
# By kind: the callers, the environment, the method, the endpoint and the type.
INCIDENTS = {
    "lock": (["/reload", *5 * ["/lock"]], LARGE_POOL, "Reload", "GET /lock", None),
    "blocked": (4 * ["/blocked"], LARGE_POOL, "Query", "GET /blocked", None),
    "await": (10 * ["/await"], {}, "Ship", "GET /await", None),
    "starvation": (12 * ["/starvation"], SMALL_POOL, "Profile", "GET /starvation", None),
    "cpu": (["/cpu"], {}, "Search", "GET /cpu", None),
    "gc": (["/gc"], {}, "Export", "GET /gc", "Row"),
    "exceptions": (["/exceptions"], {}, "Validate", "GET /exceptions", "System.ArgumentException"),
}


def start(lab, runtime="10", **options):
    cgroup = lab.cgroup()
    daemon = lab.daemon(cgroup, record=True)
    return daemon, Incidents(lab, runtime, cgroup=cgroup, **options)


def assert_place(finding, kind, method, comment):
    place = finding["kind"], finding["method"], os.path.basename(finding["file"] or ""), finding["line"]
    assert place == (kind, f"Trouble.{method}", "Incidents.cs", line_of(comment)), finding
    assert finding.keys() == FIELDS and f"Incidents.cs:{finding['line']}" in finding["summary"]


def assert_stretch(finding, times):
    assert (finding["from_time"], finding["until_time"]) == pytest.approx(times, abs=SLACK), finding


@pytest.mark.full
@pytest.mark.alone
@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("kind", INCIDENTS)
def test_an_incident_is_one_finding_at_its_line(lab, kind, runtime):
    paths, env, method, endpoint, type = INCIDENTS[kind]
    daemon, service = start(lab, runtime, env=env)
    with service.living(daemon):
        times = service.call(8, *paths)
    if kind == "starvation":  # a pool that cannot grow never recovers
        times = times[0], time.time()
    print(daemon.ctl("why").stdout)
    [finding] = why(daemon)["findings"]
    assert_place(finding, kind, method, kind)
    assert_stretch(finding, times)
    assert (finding["endpoint"], finding["type"], finding["pid"]) == (endpoint, type, service.process.pid)


def test_history_a_file_and_the_command_for_the_evidence_agree(lab):
    daemon, service = start(lab, env=LARGE_POOL)
    with service.living(daemon, quiet_seconds=2):
        service.call(7, *INCIDENTS["lock"][0])
    file = lab.path(" it's.nettrace")
    daemon.ctl("dump", "-p", service.process.pid, "-o", file)
    for choice in [], ["-n", "incidents.dll"], ["-p", service.process.pid], [file]:
        result = why(daemon, *choice)
        # Other tests may be keeping the host busy, which is a finding too.
        [finding] = [found for found in result["findings"] if found["kind"] == "lock"]
        assert_place(finding, "lock", "Reload", "lock")
        assert [process["name"] for process in result["processes"]] == ["Incidents"]
        page = lab.path(".html")
        daemon.ctl(*shlex.split(finding["command"])[1:-1], page)
        assert "Trouble.Reload" in page.read_text()
    checked = daemon.ctl("why", "--check", check=False)
    assert checked.returncode == 3 and f"Lock in Incidents ({service.process.pid})" in checked.stdout


def test_what_cannot_be_explained_is_refused_with_its_cause(lab):
    daemon = lab.daemon(lab.cgroup(), record=True)
    for arguments, status, message in [
        ([], 1, "nothing was recorded"),
        (["--until", "2h"], 1, "nothing was recorded"),
        (["-n", "Absent"], 1, "lists no process named 'Absent'"),
        (["-p", 1, "a.nettrace"], 2, "at most one of"),
        (["a.nettrace", "--since", "1m"], 2, "as a whole"),
        ([lab.path(".nettrace")], 1, "cannot read"),
    ]:
        result = daemon.ctl("why", *arguments, check=False)
        assert result.returncode == status and message in result.stderr, result


@pytest.mark.full
@pytest.mark.alone
def test_a_deadlock_names_each_thread(lab):
    daemon, service = start(lab, env=LARGE_POOL)
    with service.living(daemon):
        service.call(6, "/deadlock/left", "/deadlock/right")
    print(daemon.ctl("why").stdout)
    [finding] = why(daemon)["findings"]
    assert_place(finding, "deadlock", "Transfer", "deadlock")
    assert finding["summary"].count("Trouble.Transfer") == 2


@pytest.mark.full
@pytest.mark.alone
@pytest.mark.parametrize("path, method", [("/crash", "Trouble.Crash"), ("/rethrown", None)])
def test_a_crash_comes_before_a_costlier_finding(lab, path, method):
    daemon, service = start(lab, env=LARGE_POOL)
    with service.living(daemon):
        service.call(5, *4 * ["/blocked"])
        times = service.call(1, path, pause=0.5)
    crash, blocked = why(daemon)["findings"]
    assert (crash["kind"], crash["method"], blocked["kind"]) == ("exit", method, "blocked")
    assert crash["type"] == "System.InvalidOperationException" and crash["type"] in crash["summary"]
    assert_stretch(crash, times)


@pytest.mark.full
@pytest.mark.alone
def test_throttling_is_blamed_on_what_uses_the_quota(lab):
    limited = Limited(lab, "cpu")
    daemon = lab.daemon(limited.cgroup, record=True)
    service = Incidents(lab, cgroup=limited.cgroup, prefix=limited.entering)
    with service.living(daemon):
        limited.set_quota(0.3)
        times = service.call(8, "/cpu", "/cpu")
    [finding] = why(daemon)["findings"]
    assert_place(finding, "throttling", "Search", "cpu")
    assert_stretch(finding, times)


@pytest.mark.full
@pytest.mark.alone
def test_a_busy_host_names_the_neighbour(lab):
    cgroup = lab.cgroup()
    daemon = lab.daemon(cgroup, record=True)
    service = Incidents(lab, cgroup=cgroup, prefix=("nice",))
    with service.living(daemon):
        neighbour = lab.start("Spinners", 0, cgroup=cgroup)
        times = service.call(8, "/cpu")
        neighbour.send_signal(signal.SIGTERM)
    finding = why(daemon)["findings"][0]
    assert (finding["kind"], finding["pid"], finding["method"]) == ("host", service.process.pid, None)
    assert f"({neighbour.pid}) used" in finding["summary"]
    assert_stretch(finding, times)


@pytest.mark.full
@pytest.mark.alone
@pytest.mark.parametrize("memory", ["managed", "native"])
def test_a_leak_is_told_to_be_managed_or_native(lab, memory):
    daemon, service = start(lab)
    with service.living(daemon):
        service.call(40, f"/{memory}", pause=0.03)
    print(daemon.ctl("why").stdout)
    [finding] = why(daemon)["findings"]
    if memory == "managed":
        assert_place(finding, "memory", "SignIn", "managed")
        assert finding["type"] == "Session"
    else:
        assert (finding["kind"], finding["method"]) == ("memory", None) and "is native" in finding["summary"]


@pytest.mark.full
@pytest.mark.alone
@pytest.mark.parametrize("paths", [[], ["/order"], 3 * ["/healthy"]], ids=["idle", "busy", "steady"])
def test_a_healthy_service_has_no_finding_from_its_start(lab, paths):
    daemon, service = start(lab)
    service.call(30, *paths)
    service.end(daemon)
    result = daemon.ctl("why", "--check", check=False)
    assert result.returncode == 0 and result.stdout.startswith("Nothing stands out."), result.stdout
