"""Who waited for a lock, who held it, and deadlocks. The scenarios' own clocks are the oracle."""

import json
import time

import pytest

from harness.causes import RUNTIMES, Recording, line_of, wait_for_metric

LOCKS = [(runtime, kind) for runtime in RUNTIMES for kind in ("monitor", "Lock", "slim")
         if (runtime, kind) != ("8", "Lock")]
INNOCENT = {"Contention.Decoy", "Contention.AwaitPulse"}


def contend(lab, *scenarios, seconds=6):
    """Each scenario is a runtime and the arguments of Contention. Gives recordings and nanoseconds waited."""
    cgroup = lab.cgroup()
    daemon = lab.daemon(cgroup, record=True)
    targets = [lab.start("Contention", *arguments, runtime=runtime, cgroup=cgroup)
               for runtime, *arguments in scenarios]
    for target in targets:
        wait_for_metric(daemon, target, "collections")
    for target in targets:
        target.tell("go")
    time.sleep(seconds)
    waits = [int(target.ask("")) for target in targets]
    for target in targets:
        target.kill()
    return [(Recording(daemon, target), waited) for target, waited in zip(targets, waits)]


@pytest.fixture(scope="module")
def contended(module_lab):
    scenarios = [(runtime, kind, 100) for runtime, kind in LOCKS]
    return dict(zip(LOCKS, contend(module_lab, *scenarios, seconds=10)))


@pytest.mark.alone
@pytest.mark.parametrize("runtime, kind", LOCKS)
def test_the_holder_is_named_and_the_decoy_is_not(contended, runtime, kind):
    recording, _ = contended[runtime, kind]
    first, *others = recording.causes["holders"]["places"]
    assert (first["thread"], first["method"], first["activity"]) == ("holder", "Contention.Work", "blocked")
    assert first["share"] > 0.75, others
    assert not any(INNOCENT & {*stack} for stack in recording.folded("holders"))
    assert recording.causes["deadlocks"]["places"] == []


@pytest.mark.alone
@pytest.mark.parametrize("runtime, kind", LOCKS)
def test_waits_add_up_to_what_the_waiters_timed(contended, runtime, kind):
    recording, waited = contended[runtime, kind]
    stacks = recording.folded("locks")
    sampled = 1000 * sum(us for stack, us in stacks.items() if "Contention.Read" in stack)
    assert sampled == pytest.approx(waited, rel=0.15)
    assert not any(INNOCENT & {*stack} for stack in stacks)


@pytest.mark.alone
@pytest.mark.parametrize("runtime", ["8", "11"])
def test_a_holder_that_runs_and_holds_briefly_is_named_with_its_line(lab, runtime):
    [(recording, _)] = contend(lab, (runtime, "monitor", 10, "spin"))
    holders = recording.percentages("holders", "--lines")
    assert holders[f"Contention.Reload at Locks.cs:{line_of('Locks.cs', 'Reload')}"] > 50, holders
    assert 'held by "holder" in ' in recording.report()


@pytest.fixture(scope="module")
def recorder(module_lab, cgroup):
    return module_lab.daemon(cgroup, record=True)


@pytest.mark.parametrize("runtime, kind", LOCKS)
def test_a_deadlock_is_named_with_each_threads_line(lab, recorder, cgroup, runtime, kind):
    target = lab.start("Deadlock", kind, runtime=runtime, cgroup=cgroup)
    wait_for_metric(recorder, target, "collections")
    expected = {name: (f"Deadlock.{name.title()}", line_of("Locks.cs", name.title()), holder)
                for name, holder in [("first", "second"), ("second", "third"), ("third", "first")]}

    def cycle(places):
        names = {place["tid"]: place["thread"] for place in places}
        return {place["thread"]: (place["method"], place["line"], names[place["waits_for_tid"]])
                for place in places}

    live = json.loads(recorder.ctl("stacks", "-p", target.pid, "--json", "--names", "source").stdout)
    assert cycle(live["deadlock"]) == expected
    assert "these threads wait for each other" in recorder.ctl("stacks", "-p", target.pid).stdout
    time.sleep(2)
    target.kill()
    assert cycle(Recording(recorder, target).causes["deadlocks"]["places"]) == expected
