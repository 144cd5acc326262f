"""Endpoints and awaits in every output, and nothing of a request's own text in any."""

import re
import urllib.parse

import pytest

from harness import causes, clients
from harness.causes import Recording
from harness.ctl import Pprof, Server, flame_data, report, weight_under
from harness.processes import wait_until
from harness.secrets import contents, holds, unpacked_history
from harness.service import Service

SECRET = "hunter2-Zq81"
HUNG = "GET /hang/{secret}"


@pytest.fixture(scope="module")
def service(module_lab):
    return Service(module_lab)


@pytest.fixture(scope="module")
def daemon(module_lab, service):
    """The secret is in a path, a query, a header and a field, of requests that hang and that end."""
    daemon = module_lab.daemon(service.process, record=True)
    service.hang(f"/hang/{SECRET}?key={SECRET}", 2, f"Authorization: {SECRET}\r\n")
    service.load("1", 4, [f"GET /gamma/{SECRET}?key={SECRET}", "GET /locked", "GET /throw"])

    def has_everything():
        recording = Recording(daemon, service.process)
        return all(f"[endpoint {endpoint}]" in recording.percentages(mode, "--by", "endpoint")
                   for mode, endpoint in [("awaits", HUNG), ("cpu", "GET /gamma/{name}"),
                                          ("locks", "GET /locked"), ("holders", "GET /locked"),
                                          ("exceptions", "GET /throw")])

    causes.wait_for_metric(daemon, service.process, "requests")
    wait_until(has_everything, "each endpoint in its mode")
    return daemon


@pytest.fixture(scope="module")
def recording(daemon, service):
    return Recording(daemon, service.process)


def test_a_slice_has_only_its_endpoint_however_that_is_typed(recording):
    expected = recording.folded("wall", "--endpoint", "GET /locked")
    assert weight_under(expected, "Endpoints.Locked") and not weight_under(expected, "Shared.Work")
    for typed in "get  /Locked ", "/locked":
        assert recording.folded("wall", "--endpoint", typed) == expected
    both = recording.folded("wall", "--by", "endpoint", "--by", "thread")
    assert any(stack[:2] == ("[endpoint GET /locked]", "[thread .NET TP Worker]") for stack in both)


def test_an_unknown_endpoint_is_refused_with_those_that_there_are(lab, recording):
    result = report(lab, recording.path, "--endpoint", "GET /hang/x", check=False)
    assert result.returncode == 1 and f"'{HUNG}'" in result.stderr and not result.stdout


def test_the_time_of_an_endpoint_is_where_it_went(recording):
    found = {entry["endpoint"]: entry for entry in recording.causes["endpoints"]}
    assert found[HUNG]["awaiting_ns"] > 10 * found[HUNG]["locks_ns"]
    assert min(found["GET /locked"]["locks_ns"], found["GET /locked"]["blocked_ns"]) > 0
    assert re.search(r"LATENCY.*ENDPOINT\n(.*\n)*.* GET /locked\n", recording.report())


def test_a_trace_without_waits_still_has_the_time_of_a_request_that_sleeps(daemon, service):
    without_waits = Recording(daemon, service.process, "--mode", "cpu")
    [entry] = [entry for entry in without_waits.causes["endpoints"] if entry["endpoint"] == "GET /locked"]
    assert entry["blocked_ns"] > entry["running_ns"]


def test_every_format_has_the_awaits(lab, recording):
    pprof, page = lab.path(".pb.gz"), lab.path(".html")
    recording.report("--mode", "awaits", "-o", pprof, "-o", page)
    profile = Pprof(pprof.read_bytes())
    assert profile.types == [("await", "nanoseconds")] and HUNG in profile.labels["endpoint"]
    assert sum(profile.stacks.values()) == recording.causes["awaits"]["ns"] > 0
    assert "[awaits semaphore]" in flame_data(page.read_text())["frames"]


def test_serve_and_top_take_endpoints(daemon, service):
    server, pid = Server(daemon), service.process.pid
    merged = Pprof(server.get(f"/{pid}/debug/fgprof?since=10m&threads=false").body)
    assert "GET /locked" in merged.labels["endpoint"] and not merged.labels["thread"]
    query = urllib.parse.urlencode({"since": "10m", "endpoint": HUNG})
    assert Pprof(server.get(f"/{pid}/debug/pprof/awaits?{query}").body).labels["endpoint"] == {HUNG}
    assert re.search(rf'target_requests_total{{pid="{pid}".*}} [1-9]', server.get("/metrics").text)
    assert "Endpoints.Reserve" in daemon.ctl("top", "-p", pid, "-d", "2s", "--mode", "awaits").stdout


def test_stock_tools_see_only_the_stacks_of_threads(lab, recording):
    names = [row.name for row in clients.top_n(lab, recording.path, "--inclusive", count=2000)]
    assert any("Endpoints.Locked" in name for name in names)
    assert not [name for name in names if "[awaits" in name or "endpoint " in name or "callers" in name]


def test_no_output_and_no_history_holds_a_secret(lab, daemon, service):
    pid = service.process.pid
    for mode, endpoint in ("wall", "GET /locked"), ("awaits", HUNG):
        paths = [lab.path(suffix) for suffix in (".nettrace", ".html", ".pb.gz", ".folded")]
        daemon.ctl("dump", "-p", pid, "--mode", mode, "--by", "endpoint",
                   *(word for path in paths for word in ("-o", path)))
        for path in paths:
            assert holds(contents(path), endpoint) and not holds(contents(path), SECRET)
    printed = daemon.ctl("stacks", "-p", pid).stdout + daemon.ctl("ps", "--json").stdout + daemon.log
    assert HUNG in printed and SECRET not in printed
    wait_until(lambda: holds(unpacked_history(daemon), HUNG), "the route on disk")
    assert not holds(unpacked_history(daemon), SECRET)
