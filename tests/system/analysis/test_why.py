"""`why` on planted incidents, after the process has gone and with no hint of the time."""

import json
import os
import shlex
import signal
import socket
import time
from urllib.parse import urlsplit

import pytest

from harness import testbed, wait_until, workloads
from harness.causes import RUNTIMES
from harness.incidents import LARGE_POOL, SMALL_POOL, Incidents, line_of, place_of, why
from harness.limits import Limited
from harness.service import downstream

FIELDS = {"kind", "name", "pid", "from_time", "until_time", "summary", "cost_ns", "samples", "method", "file",
          "line", "line_inferred", "endpoint", "type", "command", "mode", "process"}
SLACK = 3  # seconds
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
    assert finding["line_inferred"] == ("line is inferred" in finding["summary"])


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
        (["a.nettrace", "b.nettrace"], 2, "at most one"),
        (["--since", "start"], 1, "nothing was recorded"),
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


# By the comment on the guilty line: what is called once, what is called all the while, and the environment.
VARIANTS = {
    "cpu sort": (None, ["/cpu/sort"], {}),
    "cpu background": ("/cpu/background?seconds=8", [], {}),
    "gc background": ("/gc/background?seconds=8", [], {}),
    "lock busy": ("/lock/busy?seconds=8", 5 * ["/lock/stock"], LARGE_POOL),
    "lock writer": ("/lock/writer?seconds=8", 5 * ["/lock/reader"], LARGE_POOL),
    "deadlock three": ("/deadlock/three", [], {}),
    "exceptions parse": (None, ["/exceptions/parse"], {}),
    "exceptions async": (None, ["/exceptions/async"], {}),
    "await http": (None, 8 * ["/await/http?port=PORT"], {}),
    "await semaphore": (None, 12 * ["/await/semaphore"], {}),
    "blocked socket": (None, 4 * ["/blocked/socket?port=PORT"], LARGE_POOL),
    "blocked event": (None, 4 * ["/blocked/event"], LARGE_POOL),
    "starvation middleware": (None, 60 * ["/starvation/middleware"], {}),
    "starvation fan-out": (None, 2 * ["/starvation/fan-out"], {}),
    "memory queue": (None, ["/memory/queue"], {}),
    "memory arrays": (None, ["/memory/arrays"], {}),
    "exit overflow": ("/exit/overflow", [], {}),
    "exit fail-fast": ("/exit/fail-fast", [], {}),
}


@pytest.mark.full
@pytest.mark.alone
@pytest.mark.parametrize("name", VARIANTS)
def test_a_variant_comes_first_with_its_line(lab, name):
    kind = name.split()[0]
    once, paths, env = VARIANTS[name]
    daemon, service = start(lab, env=env, prefix=("prlimit", "--core=0"))
    single_call = service.calling(*filter(None, [once]), rate=1e-3)
    with downstream(0.8) as address, service.living(daemon), single_call:
        paths = [path.replace("PORT", address.partition(":")[2]) for path in paths]
        times = service.call({"memory": 30, "exit": 1}.get(kind, 8), *paths, pause=0.03 * (kind == "memory"))
    print(daemon.ctl("why").stdout)
    finding = why(daemon)["findings"][0]
    assert finding["kind"] == kind
    assert_stretch(finding, (times[0], time.time()) if kind == "deadlock" else times)
    assert (os.path.basename(finding["file"] or ""), finding["line"]) == place_of(name)


@pytest.mark.full
@pytest.mark.alone
def test_a_kill_for_lack_of_memory_names_the_limit(lab):
    limited = Limited(lab, "memory")
    limited.set_memory(300 << 20)
    daemon = lab.daemon(limited.cgroup, record=True)
    service = Incidents(lab, cgroup=limited.cgroup, prefix=limited.entering)
    with service.living(daemon):
        times = service.call(2, "/exit/memory")
    finding = why(daemon)["findings"][0]
    assert (finding["kind"], finding["method"]) == ("exit", None) and "limit of 300 MB" in finding["summary"]
    assert_stretch(finding, times)


@pytest.mark.full
@pytest.mark.alone
def test_throttling_by_a_background_thread_is_not_blamed_on_the_requests_that_suffer(lab):
    limited = Limited(lab, "cpu")
    daemon = lab.daemon(limited.cgroup, record=True)
    service = Incidents(lab, cgroup=limited.cgroup, prefix=limited.entering)
    with service.living(daemon):
        limited.set_quota(0.5)
        times = service.call(8, "/cpu/background?seconds=8", rate=1e-3)
    finding = why(daemon)["findings"][0]
    assert (finding["kind"], finding["method"]) == ("throttling", "Variants.Pack")
    assert_stretch(finding, times)


@pytest.mark.full
@pytest.mark.alone
def test_a_busy_host_is_found_though_the_neighbour_is_not_traced(lab):
    daemon, service = start(lab, prefix=("nice",))
    with service.living(daemon):
        neighbours = [lab.spawn(["sha256sum", "/dev/zero"]) for _ in range(2 * os.cpu_count())]
        times = service.call(8, "/order", rate=100)
        for neighbour in neighbours:
            neighbour.kill()
    finding = why(daemon)["findings"][0]
    assert (finding["kind"], finding["method"]) == ("host", None) and " used " not in finding["summary"]
    assert_stretch(finding, times)


@pytest.mark.full
@pytest.mark.alone
def test_a_service_at_the_hosts_limit_is_found_without_any_quiet_time(lab):
    daemon, service = start(lab)
    times = service.call(10, *4 * os.cpu_count() * ["/cpu"])
    service.end(daemon)
    finding = why(daemon)["findings"][0]
    assert_place(finding, "cpu", "Search", "cpu")
    assert_stretch(finding, times)


@pytest.mark.full
def test_a_finding_says_that_its_line_in_an_inlined_handler_is_inferred(lab):
    service, url = workloads.start_web(lab)
    daemon = lab.daemon(service, record=True)
    client = lab.enter_context(socket.create_connection(("127.0.0.1", urlsplit(url).port)))
    client.sendall(b"GET /wait/x HTTP/1.1\r\nHost: localhost\r\n\r\n")

    def blocked():
        result = daemon.ctl("why", "--json", check=False)
        findings = json.loads(result.stdout)["findings"] if result.returncode == 0 else []
        return [finding for finding in findings if finding["kind"] == "blocked"]

    [finding] = wait_until(blocked, "the finding")
    assert "/wait/" in (testbed.APPS / "web/Web.cs").read_text().splitlines()[finding["line"] - 1]
    assert finding["line_inferred"] and "The line is inferred" in daemon.ctl("why").stdout
