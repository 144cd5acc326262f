"""Totals against the runtime's own counters, and leaks against churn."""

import pytest

from harness import causes
from harness.causes import RUNTIMES

SERVER = {"DOTNET_gcServer": "1"}


def record(lab, seconds, *scenario, **options):
    target = lab.start(*scenario, **options)
    [result] = causes.run(lab.daemon(target, record=True), [target], seconds)
    return result


def assert_totals(recording, counters):
    metrics = recording.causes["metrics"]
    assert counters.collections > 10
    assert metrics["gc_pause_ns"] == pytest.approx(counters.pause_ns, rel=0.03)
    assert metrics["collections"] == pytest.approx(counters.collections, rel=0.03)
    assert recording.causes["allocations"]["bytes"] == pytest.approx(counters.bytes, rel=0.03)


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("env", [{}, SERVER], ids=["workstation", "server"])
def test_pauses_and_bytes_are_the_runtimes_own(lab, runtime, env):
    assert_totals(*record(lab, 3, "Allocations", 500, 3, 1, runtime=runtime, env=env))


@pytest.mark.full
@pytest.mark.parametrize("deployment, runtime, env", [
    ("single-file", "10", {}), ("musl", "10", {}), ("native-aot", "10", {}), ("native-aot", "8", {}),
    ("shared", "10", {"DOTNET_GCName": "libclrgc.so"}), ("shared", "8", {"DOTNET_gcConcurrent": "0"})])
def test_totals_are_true_in_other_deployments(lab, deployment, runtime, env):
    assert_totals(*record(lab, 4, "Allocations", 500, 3, 1, runtime=runtime, deployment=deployment, env=env))


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_throws_are_the_runtimes_own(lab, runtime):
    recording, counters = record(lab, 2, "Throws", 1000, runtime=runtime)
    assert counters.throws > 100
    assert recording.causes["exceptions"]["count"] == pytest.approx(counters.throws, rel=0.03)


def everyday_and_full(everyday):
    return [pytest.param(runtime, env, id=f"{runtime}-{'server' if env else 'workstation'}",
                         marks=[] if (runtime, env) == everyday else [pytest.mark.full])
            for runtime in RUNTIMES for env in ({}, SERVER)]


@pytest.mark.parametrize("runtime, env", everyday_and_full(("10", {})))
def test_a_small_leak_is_named_beside_heavy_churn(lab, runtime, env):
    recording, _ = record(lab, 30, "Leak", 1, 0, runtime=runtime, env=env)
    growth = recording.causes["growth"]
    assert growth["places"][0]["type"] == "Leak+Leaked" and growth["places"][0]["share"] > 0.8, growth
    assert 10e6 < growth["bytes"] < 45e6


def test_a_range_too_short_to_judge_a_leak_says_so(lab):
    recording, _ = record(lab, 7, "Leak", 5, 0)
    assert recording.causes["growth"]["too_short"] and "takes a longer range" in recording.report()


@pytest.mark.full
def test_a_small_leak_is_named_beside_churn_that_reaches_generation_2(lab):
    recording, _ = record(lab, 30, "Leak", 1, 500)
    assert [place["type"] for place in recording.causes["growth"]["places"]] == ["Leak+Leaked"]


@pytest.mark.parametrize("runtime, env", everyday_and_full(("8", {})))
def test_churn_that_dies_in_generation_2_is_no_leak(lab, runtime, env):
    # The server's collector runs so seldom that only longer lives reach the old generation.
    recording, counters = record(lab, 30, "Leak", 0, 4000 if env else 500, runtime=runtime, env=env)
    assert counters.full_collections > 1
    assert recording.causes["growth"]["places"] == [] and "Growth" not in recording.report()
