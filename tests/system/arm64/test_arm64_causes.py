"""Causes, requests and `why` on an emulated arm64 machine: `make check-arm64`."""

import json
import time

import pytest

from analysis.test_why import assert_place
from causes import test_heap, test_limits, test_shares
from harness import Lab, arm64, arm64_machine, causes, incidents, wait_until
from harness.chains import has_stack, is_whole

pytestmark = pytest.mark.full

# The default budget depends on the size of the CPU's cache.
SMALL_BUDGET = {"DOTNET_GCgen0size": "400000"}
SERVER = {"DOTNET_gcServer": "1", "DOTNET_GCDynamicAdaptationMode": "0"}


@pytest.fixture(scope="module")
def machine():
    with Lab() as lab:
        yield arm64_machine.boot(lab)


def record(machine, seconds, command):
    with machine.tracing(command, record=True) as (daemon, target):
        [result] = causes.run(daemon, [target], seconds)
    return result


@pytest.mark.parametrize("deployment, runtime, env", [
    ("shared", "8", SERVER), ("shared", "10", {}), ("shared", "11", {}), ("native-aot", "10", {})],
    ids=["8-server", "10", "11", "native-aot"])
def test_bytes_have_their_total_and_their_places(machine, deployment, runtime, env):
    command = [*arm64.scenarios(deployment, runtime, **SMALL_BUDGET, **env), "Allocations", 40, 1, 1]
    recording, counters = record(machine, 15, command)
    test_heap.assert_totals(recording, counters)
    section = recording.causes["allocations"]
    print(test_shares.shares(section), "from", section["samples"], "samples")
    # CoreCLR 11 has no one place at which to watch its allocations, and the report must say so.
    assert section["by_ticks"] == (runtime == "11")
    if section["by_ticks"]:
        assert "Allocations.Rows" in test_shares.shares(section, lambda place: place["method"])
        return
    assert test_shares.shares(section, lambda place: place["method"]) == \
        pytest.approx({method: share for (_, method), share in test_shares.ALLOCATED.items()}, abs=15)
    if deployment == "shared":
        assert test_shares.shares(section).keys() == test_shares.ALLOCATED.keys()


def test_throws_have_their_total_and_their_types(machine):
    recording, counters = record(machine, 15, [*arm64.scenarios("shared", "8"), "Throws", 100])
    section = recording.causes["exceptions"]
    assert counters.throws > 300 and section["count"] == pytest.approx(counters.throws, rel=0.03)
    test_shares.assert_shares(section, test_shares.THROWN)


def test_a_locks_holder_is_named(machine):
    with machine.tracing([*arm64.scenarios("shared", "8"), "Contention", "monitor", 100],
                         record=True) as (daemon, target):
        causes.wait_for_metric(daemon, target, "collections")
        target.tell("go")
        time.sleep(8)
        recording = causes.Recording(daemon, target)
    first, *others = recording.causes["holders"]["places"]
    assert (first["thread"], first["method"]) == ("holder", "Contention.Work")
    assert first["share"] > 0.75, others


@pytest.mark.parametrize("runtime", causes.RUNTIMES)
def test_the_pools_threads_and_queue_are_the_runtimes_own(machine, runtime):
    with machine.tracing([*arm64.scenarios("shared", runtime), "BlockedPool"], record=True) as traced:
        test_limits.assert_pool_is_blocked(*traced)


@pytest.mark.parametrize("deployment", ["shared", "native-aot"])
def test_a_crash_has_its_exception(machine, deployment):
    with machine.tracing([*arm64.scenarios(deployment), "Ending"], record=True) as (daemon, target):
        causes.wait_for_metric(daemon, target, "collections")
        target.tell("throw")
        wait_until(lambda: causes.entry(daemon, target).get("exit"), "the exit in ps")
        cause = causes.entry(daemon, target)["exit"]["cause"]
        [place] = causes.Recording(daemon, target).causes["crash"]["places"]
    assert (cause, place["method"]) == ("unhandled_exception", "Ending.Fail")
    if deployment == "shared":
        assert place["type"] == "System.InvalidOperationException"


def call(machine, url, seconds, *paths):
    """Each path has a caller, which asks for it again and again on one connection."""
    machine.run("".join(f"timeout {seconds} curl -s --rate 10/s '{url}{path}?[1-100000]' >/dev/null & "
                        for path in paths) + "wait")


@pytest.mark.parametrize("runtime", ["8", "10"])
def test_why_finds_a_lock_and_an_await_in_a_web_service(machine, runtime):
    command = ["env", f"DOTNET_ROOT={arm64.installation(runtime, web=True)}",
               *(f"{name}={value}" for name, value in incidents.LARGE_POOL.items()),
               arm64.hosted(incidents.program())]
    with machine.tracing(command, record=True, ready="^http") as (daemon, target):
        url = target.greeting[-1]
        call(machine, url, 10, "/healthy", "/order")
        session = daemon.session(target, "interval=2;mode=cpu")
        call(machine, url, 10, *4 * ["/healthy"], "/order")
        samples = session.finish().samples.where(has_stack)
        call(machine, url, 10, "/healthy", "/reload", *5 * ["/lock"])
        call(machine, url, 5, "/healthy")
        call(machine, url, 10, "/healthy", *10 * ["/await"])
        call(machine, url, 3, "/healthy")
        findings = json.loads(daemon.ctl("why", "--json").stdout)["findings"]
        dump = causes.Recording(daemon, target).path

    broken = samples.where(lambda sample: not is_whole(sample))
    print(f"{len(broken)} of {len(samples)} stacks are not complete")
    assert len(samples) >= 1000 and len(broken) <= 0.01 * len(samples), broken.describe()
    # The same again from a file, by the host's own nettracectl.
    for found in findings, json.loads(daemon.ctl("why", "--json", dump).stdout)["findings"]:
        print(*(finding["summary"] for finding in found), sep="\n")
        for kind, method in ("lock", "Reload"), ("await", "Ship"):
            [finding] = [finding for finding in found if finding["kind"] == kind]
            assert_place(finding, kind, method, kind)
            assert finding["endpoint"] == f"GET /{kind}"
