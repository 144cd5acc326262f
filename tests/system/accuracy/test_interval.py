"""The order of precedence: the session's interval=, the target's variable, --interval, 1 ms."""

import pytest

from harness import ipc

VARIABLE = "DOTNET_EventPipeThreadSamplingRate"
DAEMON_INTERVAL = 4


@pytest.fixture(scope="module")
def daemon(module_lab, cgroup):
    return module_lab.daemon(cgroup, flags=["--interval", DAEMON_INTERVAL])


def interval_ms(daemon, target, arguments=""):
    return daemon.session(target, arguments).finish().sampling_rate / 1e6


@pytest.mark.parametrize("flags", [[], ["--interval", 0]])
def test_default_is_a_millisecond(lab, flags):
    target = lab.start("Idle")
    assert interval_ms(lab.daemon(target, flags=flags), target) == 1


@pytest.mark.parametrize("value, runtime, expected", [
    (None, "10", DAEMON_INTERVAL),
    ("0", "10", DAEMON_INTERVAL),
    ("soon", "10", DAEMON_INTERVAL),
    ("5", "8", 5),
    ("5", "9", 5),
    ("10", "10", 16),
    ("0x14ms", "10", 20),
    ("FFFFF", "10", 2000),
])
def test_targets_variable_comes_before_the_flag(lab, daemon, cgroup, value, runtime, expected):
    target = lab.start("Idle", runtime=runtime, cgroup=cgroup, env={VARIABLE: value})
    assert interval_ms(daemon, target) == expected


def test_sessions_argument_comes_first(lab, daemon, cgroup):
    target = lab.start("Idle", cgroup=cgroup, env={VARIABLE: "7"})
    for argument, expected in [("2.5", 2.5), ("0.1", 0.1), ("2000", 2000), ("0", 7)]:
        assert interval_ms(daemon, target, f"interval={argument}") == expected
    for argument in ["0.09", "2001", "-1", "fast"]:
        with pytest.raises(ipc.IpcError):
            daemon.session(target, f"interval={argument}")
        assert "give milliseconds" in daemon.wait_for_log(f"interval cannot be '{argument}'")


def test_samples_really_come_at_the_variables_interval(lab, daemon, cgroup):
    target = lab.start("Busy", cgroup=cgroup, env={VARIABLE: "A"})
    running = daemon.trace(target, 1, "mode=cpu").samples.on_thread(target.pid).running()
    assert sorted(sample.weight for sample in running)[len(running) // 2] == pytest.approx(10, rel=0.01)
