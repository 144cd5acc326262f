"""Threads have the whole name that the program gave them, live and in history."""

import time

import pytest

from harness.ctl import folded, report
from harness.processes import wait_until

NAMES = {
    "NamedThreads.Run": "the main thread of the shop",
    "NamedThreads.First": "price-refresh-worker-1",
    "NamedThreads.Second": "price-refresh-worker-2",
    "NamedThreads.Foreign": "Größenberechnung für 価格",
    "NamedThreads.Parent": "short",
    "NamedThreads.Renamed": "a name that is about to go",
}
NEW_NAME = "quite another name, and a long one"


def thread_frames(lab, trace, method):
    """The frames that --by thread puts under the root of the stacks that are in this method."""
    output = lab.path(".folded")
    report(lab, trace, "--by", "thread", "-o", output)
    stacks = [stack for stack in folded(output.read_text()) if any(method in frame for frame in stack)]
    return {frame for stack in stacks for frame in stack if frame.startswith("[thread ")}


def trace_of_every_thread(daemon, target):
    def complete_trace():
        trace = daemon.trace(target, 0.3)
        return all(trace.samples.under(method) for method in [*NAMES, "NamedThreads.Unnamed"]) and trace
    return wait_until(complete_trace, "a stack of every thread")


def assert_named(lab, trace, names):
    for method, name in names.items():
        assert thread_frames(lab, trace, method) == {f"[thread {name}]"}, method


@pytest.mark.parametrize("runtime, deployment", [
    *[(runtime, "shared") for runtime in ["8", "9", "10", "11"]],
    *[pytest.param(runtime, "native-aot", marks=pytest.mark.full) for runtime in ["8", "9", "10", "11"]],
    pytest.param("10", "single-file", marks=pytest.mark.full),
])
def test_names_are_whole_and_not_inherited(lab, runtime, deployment):
    target = lab.start("NamedThreads", runtime=runtime, deployment=deployment)
    trace = trace_of_every_thread(lab.daemon(target), target)
    assert_named(lab, trace.path, NAMES)
    assert "[thread short]" not in thread_frames(lab, trace.path, "NamedThreads.Unnamed")


def test_history_has_each_name_for_its_own_time(lab):
    cgroup = lab.cgroup()
    target = lab.start("NamedThreads", cgroup=cgroup)
    daemon = lab.daemon(cgroup, record=True)
    output = lab.path(".nettrace")

    def has_recorded(method):
        time.sleep(0.2)
        dumped = daemon.ctl("dump", "-p", target.pid, "-o", output, check=False).returncode == 0
        return dumped and thread_frames(lab, output, method)

    daemon.socket(target)
    wait_until(lambda: has_recorded("NamedThreads.Renamed"), "history of the thread")
    assert target.ask("rename") == "renamed"
    wait_until(lambda: has_recorded("NamedThreads.AfterRenaming"), "history of the renamed thread")
    target.kill()
    daemon.stop()
    daemon.start()
    daemon.ctl("dump", "-p", target.pid, "-o", output)
    assert_named(lab, output, {"NamedThreads.AfterRenaming": NEW_NAME,
                               "NamedThreads.Foreign": NAMES["NamedThreads.Foreign"]})
    assert f"[thread {NAMES['NamedThreads.Renamed']}]" in thread_frames(lab, output, "NamedThreads.Renamed")
