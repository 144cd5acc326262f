"""How a process ended, in `ps` and in history."""

import signal
import time

import pytest

from harness.causes import RUNTIMES, Recording, entry, line_of, wait_for_metric
from harness.ctl import Server
from harness.limits import Limited
from harness.processes import wait_until

NO_CORE = ["prlimit", "--core=0"]


@pytest.fixture(scope="module")
def daemon(module_lab, cgroup):
    return module_lab.daemon(cgroup, record=True)


def about(ending):
    return ending | {"time": pytest.approx(ending["time"], abs=1)}


def end(daemon, target, how):
    """Gives the exit in `ps`, which must be the one in history, and the recording."""
    wait_for_metric(daemon, target, "collections")
    before = time.time()
    target.tell(how) if isinstance(how, str) else target.send_signal(how)
    target.wait()
    ending = wait_until(lambda: entry(daemon, target).get("exit"), "the exit in ps")
    assert before - 0.1 <= ending["time"] <= time.time()
    recording = Recording(daemon, target)
    assert {key: recording.causes["exit"][key] for key in ending} == about(ending)
    return ending, recording


@pytest.mark.parametrize("how, summary, abnormal", [
    ("0", "exited with status 0", False), ("3", "exited with status 3", True),
    (signal.SIGKILL, "was killed by SIGKILL", True), (signal.SIGTERM, None, False)])
def test_statuses_and_signals_are_told_apart(lab, daemon, cgroup, how, summary, abnormal):
    target = lab.start("Ending", cgroup=cgroup, prefix=NO_CORE)
    ending, recording = end(daemon, target, how)
    assert ending["abnormal"] == abnormal and ending["summary"] == (summary or ending["summary"])
    assert (ending["status"] if ending["signal"] is None else -ending["signal"]) == target.wait()
    assert ("\nExit " in recording.report()) == abnormal
    [row] = [line for line in daemon.ctl("ps").stdout.splitlines() if line.split()[0] == str(target.pid)]
    assert f"{ending['summary']} at " in row


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("how, cause", [("overflow", "stack_overflow"), ("throw", "unhandled_exception"),
                                        ("throw on a thread", "unhandled_exception"),
                                        ("fail fast", "signal")])
def test_a_crash_has_its_cause(lab, daemon, cgroup, runtime, how, cause):
    target = lab.start("Ending", runtime=runtime, cgroup=cgroup, prefix=NO_CORE)
    ending, recording = end(daemon, target, how)
    assert (ending["cause"], ending["abnormal"]) == (cause, True)
    for path in [recording.path, *(path for path in daemon.state_dir.rglob("*") if path.is_file())]:
        assert not any("hunter2".encode(coding) in path.read_bytes() for coding in ("utf-8", "utf-16-le"))


@pytest.mark.full
@pytest.mark.alone
@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("how, expected", [
    ("overflow", {"method": "Ending.Recurse"}),
    ("throw", {"type": "System.InvalidOperationException", "method": "Ending.Fail",
               "line": line_of("Causes.cs", "Fail")})])
def test_a_crash_has_its_place(lab, daemon, cgroup, runtime, how, expected):
    """New code is named in the moments that the process has left, so the daemon needs a CPU at once."""
    target = lab.start("Ending", runtime=runtime, cgroup=cgroup, prefix=NO_CORE)
    # A daemon that has just met a runtime is busy reading its libraries.
    wait_for_metric(daemon, target, "collections")
    daemon.ctl("stacks", "-p", target.pid)
    _, recording = end(daemon, target, how)
    [place] = recording.causes["crash"]["places"]
    assert {key: place[key] for key in expected} == expected


@pytest.mark.full
@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("how, cause, method", [("throw", "unhandled_exception", "Ending.Fail"),
                                                ("overflow", "stack_overflow", "Ending.Recurse")])
def test_native_aot_has_its_crashes_too(lab, daemon, cgroup, runtime, how, cause, method):
    target = lab.start("Ending", runtime=runtime, deployment="native-aot", cgroup=cgroup, prefix=NO_CORE)
    ending, recording = end(daemon, target, how)
    assert (ending["cause"], recording.causes["crash"]["places"][0]["method"]) == (cause, method)


@pytest.mark.alone
def test_an_oom_kill_is_named_with_the_limit_and_outlives_the_daemon(lab):
    limited, limit = Limited(lab, "memory"), 400 << 20
    limited.set_memory(limit)
    daemon = lab.daemon(limited.cgroup, record=True)
    target = lab.start("Ending", cgroup=limited.cgroup, prefix=limited.entering)
    ending, recording = end(daemon, target, "fill memory")
    assert (ending["cause"], ending["signal"], ending["abnormal"]) == ("out_of_memory", signal.SIGKILL, True)
    assert recording.causes["metrics"]["memory_limit_bytes"] == limit
    assert 0.7 * limit < recording.causes["peaks"]["resident_bytes"] < 1.3 * limit
    assert "was killed by the OOM killer" in (text := recording.report()) and "whose limit is 400 MB" in text

    daemon.stop()
    daemon.start()
    assert wait_until(lambda: entry(daemon, target), "history")["exit"] == about(ending)
    assert b'nettraced_abnormal_exit_time_seconds{service_name="Scenarios",cause="out_of_memory"}' \
        in Server(daemon).get("/metrics").body
