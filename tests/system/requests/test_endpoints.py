"""Each sample's endpoint, and each endpoint's rate and latency, against the service's own clocks."""

import collections
import itertools

import pytest

from harness import causes
from harness.causes import RUNTIMES, metrics
from harness.processes import wait_until
from harness.service import ENDPOINTS, MIX, Service

WITH_GRPC = [*MIX, "POST /delta/Call"]
# Enough for the JIT to have replaced the code that starts a task, and to have inlined parts of it.
WARM_REQUESTS = 4000
CPU_SECONDS = 6  # for enough samples, also beside other tests
# In 30 s, the rarest endpoint's latency has a standard error of 9%, and would miss 20% by chance.
LATENCY_SECONDS = 90
PAUSING = {"ALLOCATES": "survivors", "DOTNET_gcServer": "0"}  # for over half of the time


def attribution(recording):
    """Percentages of the shared method's samples. Its callee says which endpoint each really had."""
    verdicts, by_endpoint = collections.Counter(), collections.Counter()
    for stack, weight in recording.folded("cpu", "--by", "endpoint").items():
        for name, endpoint in ENDPOINTS.items():
            if f"Shared.For{name.title()}" in stack:
                known = {f"[endpoint {endpoint}]": "right", "[no endpoint]": "none"}
                verdicts[known.get(stack[0], "wrong")] += weight
                by_endpoint[stack[0]] += weight
    total = verdicts.total()
    assert total > 2e6, "under 200 samples"
    return [collections.Counter({key: 100 * weight / total for key, weight in counter.items()})
            for counter in (verdicts, by_endpoint)]


def assert_attributed(recording, logged):
    verdicts, by_endpoint = attribution(recording)
    print(dict(verdicts))
    assert verdicts["wrong"] < 1 and verdicts["none"] < (5 if logged else 15), verdicts
    return by_endpoint


def assert_rates_and_latencies(recording, totals):
    found = {entry["endpoint"]: entry for entry in recording.causes["endpoints"]}
    assert found.keys() <= set(ENDPOINTS.values())
    for name in "alpha", "beta", "gamma":
        entry, total = found[ENDPOINTS[name]], totals[name]
        print(name, entry["requests"] / total.count, entry["mean_latency_ns"] * total.count / total.ns)
    for name in "alpha", "beta", "gamma":
        entry, total = found[ENDPOINTS[name]], totals[name]
        assert entry["requests"] == pytest.approx(total.count, rel=0.2) and not entry["rough"]
        assert entry["mean_latency_ns"] == pytest.approx(total.ns / total.count, rel=0.2)


EVERYDAY = [("8", False, "1"), ("10", True, "2"), ("11", False, "2")]


@pytest.mark.parametrize("runtime, logged, version", [
    pytest.param(*case, marks=[] if case in EVERYDAY else [pytest.mark.full])
    for case in itertools.product(RUNTIMES, [True, False], ["1", "2"])])
def test_a_shared_method_goes_to_the_endpoint_that_called_it(lab, runtime, logged, version):
    service = Service(lab, runtime, logged)
    daemon = lab.daemon(service.process, record=True)
    service.load(version, 8, WITH_GRPC if version == "2" else MIX)
    service.await_total("alpha", WARM_REQUESTS // 2)
    recording, _ = service.record(daemon, 6, cpu_seconds=CPU_SECONDS)
    assert_attributed(recording, logged)

    # The callers are those that await the shared method, and no longer those of its thread.
    logical = recording.percentages("cpu", "--async", "--endpoint", "GET /alpha/{id}")
    assert logical["Endpoints.Alpha"] > 0.8 * logical["Shared.ForAlpha"] > 0
    assert "Endpoints.Beta" not in logical
    assert recording.percentages("cpu", "--endpoint", "GET /alpha/{id}")["Endpoints.Alpha"] < 20


@pytest.mark.full
@pytest.mark.parametrize("runtime, logged, options", [
    ("10", True, {"debug": True}), ("8", False, {"debug": True}),
    ("10", True, {"env": {"DOTNET_GCName": "libclrgc.so"}}),
    ("9", False, {"env": {"DOTNET_ReadyToRun": "0", "DOTNET_TieredCompilation": "0"}})])
def test_other_builds_and_settings_have_endpoints_too(lab, runtime, logged, options):
    service = Service(lab, runtime, logged, **options)
    daemon = lab.daemon(service.process, record=True)
    service.load("1", 8, MIX)
    assert_attributed(service.record(daemon, 6, cpu_seconds=CPU_SECONDS)[0], logged)


@pytest.mark.full
@pytest.mark.parametrize("runtime, logged, connections, env", [
    ("10", True, 8, {}),
    ("11", False, 8, {}),
    ("8", True, 16, {"PAUSE_MS": "10", "WORK_US": "600"}),
    ("10", True, 8, {"ALLOCATES": "garbage"}),
    ("9", True, 8, {"ALLOCATES": "survivors", "DOTNET_gcServer": "1"}),
    ("10", True, 8, PAUSING),
    ("8", False, 8, PAUSING),
    ("10", True, 32, {"WORK_US": "40"}),
    ("10", False, 32, {"WORK_US": "40"}),
], ids=["plain", "unlogged", "unequal-latencies", "garbage", "survivors", "pauses", "pauses-unlogged",
        "fast", "fast-unlogged"])
def test_shares_rates_and_latencies(lab, runtime, logged, connections, env):
    service = Service(lab, runtime, logged, env=env)
    daemon = lab.daemon(service.process, record=True)
    service.wrk(connections, MIX)
    service.await_total("alpha", WARM_REQUESTS)
    recording, totals = service.record(daemon, LATENCY_SECONDS)
    print(sum(total.count for total in totals.values()) // LATENCY_SECONDS, "requests a second")
    shares = assert_attributed(recording, logged)
    assert [shares[f"[endpoint {ENDPOINTS[name]}]"] for name in ("alpha", "beta", "gamma")] == \
        pytest.approx([60, 30, 10], abs=5)
    assert_rates_and_latencies(recording, totals)


@pytest.mark.full
@pytest.mark.parametrize("runtime, logged, collector", [
    ("8", True, {}), ("11", True, {}), ("10", True, {"DOTNET_GCName": "libclrgc.so"}), ("10", False, {}),
], ids=["8", "11", "segments", "unlogged"])
def test_a_thread_keeps_its_endpoint_through_short_collections(lab, runtime, logged, collector):
    service = Service(lab, runtime, logged, env={**PAUSING, **collector})
    daemon = lab.daemon(service.process, record=True)
    service.wrk(8, MIX)
    service.await_total("alpha", WARM_REQUESTS // 2)
    recording, _ = service.record(daemon, 6, cpu_seconds=CPU_SECONDS)
    assert recording.percentages("cpu")["[garbage collection]"] > 25
    assert_attributed(recording, logged=True)


@pytest.mark.full
def test_rates_are_called_rough_when_connections_pass_unseen(lab):
    service = Service(lab)
    daemon = lab.daemon(service.process, record=True)
    service.load("close", 4, MIX)
    recording, totals = service.record(daemon, 10)
    assert all(entry["rough"] for entry in recording.causes["endpoints"]) and "~" in recording.report()
    assert sum(entry["requests"] for entry in recording.causes["endpoints"]) == \
        pytest.approx(sum(total.count for total in totals.values()), rel=0.2)


@pytest.mark.full
def test_a_few_busy_connections_are_counted_among_thousands_of_idle_ones(lab):
    service = Service(lab)
    service.hang("/hang/a", 5000)
    daemon = lab.daemon(service.process, record=True)
    wait_until(lambda: metrics(daemon, service.process).get("requests_in_flight"), "a first look")
    service.wrk(8, MIX)
    recording, totals = service.record(daemon, 10)
    assert sum(entry["requests"] for entry in recording.causes["endpoints"]) == \
        pytest.approx(sum(totals[name].count for name in ("alpha", "beta", "gamma")), rel=0.2)


@pytest.mark.full
def test_ps_says_why_a_service_with_another_container_has_no_requests(lab):
    plain, foreign = Service(lab), Service(lab, autofac=True)
    daemon = lab.daemon(plain.process, foreign.process, record=True)
    for service in plain, foreign:
        service.wrk(1, MIX)
    wait_until(lambda: "Autofac" in (causes.entry(daemon, foreign.process).get("reason") or ""), "the reason")
    assert "requests are not recorded" in daemon.ctl("ps").stdout
    assert metrics(daemon, foreign.process)["requests"] is None
    assert metrics(daemon, plain.process)["requests"] and not causes.entry(daemon, plain.process)["reason"]
    recording = causes.Recording(daemon, foreign.process)
    assert recording.percentages("cpu")["Shared.Spin"] > 0 and not recording.causes["endpoints"]
