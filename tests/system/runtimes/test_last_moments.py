"""What a program ran just before its end has names, though its memory is gone by the next regular batch.

The daemon has only milliseconds to read new code, and a stall of the whole machine can take them from it.
So each test makes a fixed number of runs, and most of them must be named.
"""

import signal

import pytest

from harness import read_trace, wait_until
from harness.chains import is_whole

pytestmark = pytest.mark.alone
RUNS = 10
ENOUGH = 6


def named_ms(samples, method) -> float:
    """The time in whole stacks that lead from Main to the method."""
    named = samples.running().under(method).under("Program.Main").where(is_whole).weight
    print(f"{named:.0f} ms in {method}")
    return named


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
        named += named_ms(read_trace(session.wait()).samples, "LastWords.Farewell") >= 40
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
            # The first method may be over before the process is a target.
            samples = read_trace(output).samples
            named += all(named_ms(samples, f"Phase`1[System.{kind}].Work") > 0
                         for kind in ("Int64", "Single", "Double"))
    assert named >= ENOUGH
