"""Shares of bytes and of throws. A machine has breakpoints for only two daemons, so these run alone."""

import pytest

from harness import causes
from harness.causes import RUNTIMES, line_of

pytestmark = pytest.mark.alone

ALLOCATED = {("Allocations+Row", "Allocations.Rows"): 60, ("Allocations+Cell", "Allocations.Cells"): 30,
             ("System.Byte[]", "Allocations.Buffers"): 10}
THROWN = {("System.FormatException", "Throws.Parse"): 60,
          ("System.InvalidOperationException", "Throws.Validate"): 30,
          ("System.TimeoutException", "Throws.Connect"): 10}


def sample(lab, seconds, mode, *scenario, flags=(), **options):
    target = lab.start(*scenario, **options)
    daemon = lab.daemon(target, record=True, flags=flags)
    [(recording, _)] = causes.run(daemon, [target], seconds)
    return recording, recording.causes[mode]


def shares(section, key=lambda place: (place["type"], place["method"])):
    sums = {}
    for place in section["places"]:
        sums[key(place)] = sums.get(key(place), 0) + 100 * place["share"]
    return sums


def assert_shares(section, expected):
    assert not section["by_ticks"] and section["samples"] > 100
    found = {place: shares(section).get(place) for place in expected}
    print(found, "from", section["samples"], "samples")
    assert found == pytest.approx(expected, abs=10), section


def cases(everyday, others):
    return [*everyday, *(pytest.param(*case, marks=pytest.mark.full)
                         for case in others if case not in everyday)]


@pytest.mark.parametrize("runtime, server, rate", cases(
    [("10", 0, 500)],
    [(runtime, server, rate) for runtime in RUNTIMES for server, rate in [(0, 500), (1, 50)]]))
def test_three_places_and_types_get_their_bytes(lab, runtime, server, rate):
    _, section = sample(lab, 30, "allocations", "Allocations", rate, 3, 1, runtime=runtime,
                        env={"DOTNET_gcServer": str(server)})
    assert_shares(section, ALLOCATED)
    assert section["places"][0]["file"].endswith("Causes.cs")


@pytest.mark.full
@pytest.mark.parametrize("deployment, runtime",
                         [("single-file", "10"), ("musl", "10"), *(("native-aot", v) for v in RUNTIMES)])
def test_other_deployments_have_their_places_too(lab, deployment, runtime):
    _, section = sample(lab, 15, "allocations", "Allocations", 500, 3, 1, runtime=runtime,
                        deployment=deployment)
    found = shares(section, lambda place: place["method"])
    assert [found.get(method) for _, method in ALLOCATED] == \
        pytest.approx(list(ALLOCATED.values()), abs=15), found
    assert sum(found[method] for _, method in ALLOCATED) > 99, found


@pytest.mark.parametrize("runtime", cases(["8"], [(runtime,) for runtime in RUNTIMES[1:]]))
def test_the_method_that_allocates_gets_the_bytes_and_the_one_that_computes_none(lab, runtime):
    _, section = sample(lab, 5, "allocations", "AllocateAndCompute", runtime=runtime)
    assert shares(section, lambda place: place["method"])["AllocateAndCompute.Allocate"] >= 95


@pytest.mark.parametrize("runtime, rate, seconds", cases(
    [("11", 0, 15)], [(runtime, rate, 30) for runtime in RUNTIMES for rate in (0, 2000)]))
def test_three_types_get_their_throws_however_dear_each_is(lab, runtime, rate, seconds):
    _, section = sample(lab, seconds, "exceptions", "Throws", rate, runtime=runtime)
    assert_shares(section, THROWN)
    assert section["places"][0]["line"] == line_of("Causes.cs", "Parse")


@pytest.mark.parametrize("mode, scenario, method", [
    ("allocations", ["AllocateAndCompute"], "AllocateAndCompute.Allocate"),
    ("exceptions", ["Throws", 0], "Throws.Parse")])
def test_without_breakpoints_ticks_stand_in_and_say_so(lab, mode, scenario, method):
    recording, section = sample(lab, 5, mode, *scenario, flags=["--no-breakpoints"])
    assert section["by_ticks"] and method in shares(section, lambda place: place["method"])
    assert "by timer ticks, which are rough" in recording.report()
