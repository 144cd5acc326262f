"""Targets that overwrite their own runtime's structures lose their names, and cost nobody else anything."""

import pytest

from harness import resources, wait_until

# Each part of the runtime, and a frame that cannot be named without it.
PARTS = {"threads": None, "code-map": "Bridge", "code-headers": "Victim", "methods": "Victim"}
COMPILE_ONCE = {"DOTNET_TieredCompilation": "0"}
SLACK_KB = 8 << 10


def assert_traced(daemon, bystander):
    samples = daemon.trace(bystander, 0.3).samples.on_thread(bystander.pid)
    assert samples.under("Idle.Wait").weight > 200, samples.describe()


def listing(daemon, target):
    return [entry for entry in daemon.ctl_json("ps")["targets"] if entry["pid"] == target.pid]


@pytest.mark.parametrize("damage", ["garbage", "cycles"])
def test_targets_that_overwrite_their_runtime(lab, damage):
    bystander = lab.start("Idle", runtime="9")
    cue = lab.path()
    vandals = {part: lab.start("Vandal", part, damage, cue, runtime="9", env=COMPILE_ONCE) for part in PARTS}
    daemon = lab.daemon(bystander, *vandals.values(), config="session-budget = 100%")
    assert_traced(daemon, bystander)
    for vandal in vandals.values():
        daemon.socket(vandal)
    before = resources.settled(daemon, 1 + len(vandals))

    cue.touch()
    for vandal in vandals.values():
        vandal.expect("")
    sessions = {part: daemon.session(vandal) for part, vandal in vandals.items()}
    assert_traced(daemon, bystander)
    for part, session in sessions.items():
        spinning = session.finish().samples.under("helper_spin")
        assert spinning.weight > 200, part
        if PARTS[part]:
            assert not spinning.under(PARTS[part]) and spinning.share("[unknown]") > 99, spinning.describe()
        else:
            assert spinning.under("Victim").share("Bridge") > 99, spinning.describe()
    resources.assert_level(daemon, 1 + len(vandals), before, SLACK_KB)

    # The thread list is read only at attach.
    daemon.stop()
    daemon.start()
    for part, reason in [("threads", "the thread list does not end"), ("code-map", "its code map is empty")]:
        wait_until(lambda: reason in str(listing(daemon, vandals[part])), f"{reason!r} in ps")
    assert_traced(daemon, bystander)
    assert all(vandal.running for vandal in vandals.values())
