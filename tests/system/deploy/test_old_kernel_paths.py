"""The daemon's way of reading threads on Linux 5.15, forced on the running kernel."""

from harness import testbed
from harness.self_timed import trace_workload


def test_without_filtered_task_iterators_each_process_gets_its_own_threads(lab):
    library = lab.path(".so")
    testbed.run("cc", "-shared", "-fPIC", "-D_GNU_SOURCE", "-o", library,
                testbed.APPS / "preload/unfiltered_iterators.c")
    target, other = lab.start("SelfTimed", 10), lab.start("SelfTimed", 3)
    daemon = lab.daemon(target, other, flags=["--log-level", "debug"], env={"LD_PRELOAD": str(library)})
    daemon.wait_for_log("task iterators visit every task")

    session = daemon.session(other)
    run = trace_workload(daemon, target, "long-waits", 1)
    waits = run.own(run.trace.samples).under("[blocked]")
    assert waits.under("SelfTimed.Sleep(").weight > 2900 and not waits.under("[unknown]"), waits.describe()
    for trace, n_parked in (run.trace, 10), (session.finish(), 3):
        assert len({sample.thread for sample in trace.samples.under("SelfTimed.Park(")}) == n_parked
