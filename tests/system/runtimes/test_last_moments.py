"""What a program ran just before its end has names, though its memory is gone by the next regular batch.

The daemon has only milliseconds to read new code, and a stall of the whole machine can take them from it.
So each test makes a fixed number of runs, and most of them must be named.
"""

import signal

import pytest

from harness import read_trace, wait_until

pytestmark = pytest.mark.alone
RUNS = 10
ENOUGH = 6


def is_named(samples, least_ms, caller) -> bool:
    named = samples.running().under("LastWords.Farewell").under(caller).under("Program.Main")
    whole = named.where(lambda sample: not sample.has("[truncated]") and not sample.has("[unknown]"))
    print(f"{whole.weight:.0f} ms named, {samples.running().under('[truncated]').weight:.0f} ms truncated")
    return whole.weight >= least_ms


def test_a_method_first_run_50_ms_before_sigkill(lab):
    cgroup = lab.cgroup()
    daemon = lab.daemon(cgroup)
    named = 0
    for _ in range(RUNS):
        target = lab.start("LastWords", cgroup=cgroup)
        session = daemon.session(target)
        # The daemon has seen the program around the method, but not the method itself.
        name = "LastWords\0Run\0".encode("utf-16-le")
        wait_until(lambda: name in session.output.read_bytes(), "a first stack")
        target.tell("go")
        assert target.wait() == -signal.SIGKILL
        named += is_named(read_trace(session.wait()).samples.on_thread(target.pid), 40, "LastWords.Run")
    assert named >= ENOUGH


def test_a_program_that_lives_300_ms_is_in_the_history(lab):
    cgroup = lab.cgroup()
    daemon = lab.daemon(cgroup, record=True)
    named = 0
    for _ in range(RUNS):
        target = lab.start("ShortLife", cgroup=cgroup)
        assert target.wait() == 0
        wait_until(lambda: not any(daemon.status()["targets"].values()), "the target to go")
        output = lab.path(".nettrace")
        if daemon.ctl("dump", "-p", target.pid, "-o", output, check=False).returncode == 0:
            named += is_named(read_trace(output).samples.on_thread(target.pid), 100, "ShortLife.Run")
    assert named >= ENOUGH
