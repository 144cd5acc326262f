"""CPU profiles against the programs' own clocks.

Workloads run for a set amount of CPU time, so a busy machine takes longer but gives as many samples.
"""

import re
from pathlib import Path

import pytest

from harness import clients, ipc, read_trace
from harness.self_timed import assert_close, perform, trace_workload
from harness.traces import NOT_RUNNING

pytestmark = pytest.mark.alone

RUNTIMES = ["9", "10", "11"]
# 8,000 samples from 2 s, which puts 3 points at five standard deviations.
FINE_CPU = "mode=cpu;interval=0.25"


@pytest.fixture(scope="module")
def targets(module_lab):
    return {runtime: module_lab.start("SelfTimed", runtime=runtime) for runtime in RUNTIMES}


@pytest.fixture(scope="module")
def daemon(module_lab, targets):
    return module_lab.daemon(*targets.values(), flags=["--session-budget", "100%"])


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_stock_dotnet_trace_names_the_hot_methods(lab, runtime):
    target = lab.start("Busy", runtime=runtime)
    path = clients.collect(lab, lab.daemon(target).socket(target), 1)
    target.kill()

    methods = [row.name for row in clients.top_n(lab, path) if not row.name.endswith(tuple(NOT_RUNNING))]
    assert methods[0] == "Scenarios!Busy.Inner(int32)"

    profile = clients.speedscope(lab, path)
    names = [frame["name"] for frame in profile["shared"]["frames"]]
    main = next(thread for thread in profile["profiles"] if str(target.pid) in thread["name"])
    opened = [names[event["frame"]] for event in main["events"] if event["type"] == "O"]
    assert list(dict.fromkeys(name for name in opened if name.startswith("Scenarios!")))[:4] == [
        "Scenarios!Program.Main(class System.String[])", "Scenarios!Busy.Run(class System.String[])",
        "Scenarios!Busy.Outer()", "Scenarios!Busy.Inner(int32)"]
    assert "CPU_TIME" in opened


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("workload, kind, place", [
    ("managed", "Managed", "Scenarios!SelfTimed.Multiply(int32)"),
    ("native", "External", "helper_spin"),
    ("suppressed", "Managed", "helper_spin"),
])
def test_the_threads_state_decides_the_type(daemon, targets, runtime, workload, kind, place):
    run = trace_workload(daemon, targets[runtime], workload, 0.7, "mode=cpu")
    samples = run.own(run.trace.samples).running()
    print(f"{samples.type_share(kind):.2f}% {kind}")
    assert samples.type_share(kind) >= 99, samples.describe()
    assert samples.share(place) >= 95, samples.describe()


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_no_safe_point_bias(daemon, targets, runtime):
    run = trace_workload(daemon, targets[runtime], "interleaved", 2, FINE_CPU)
    run.assert_shares(run.own(run.trace.weighed).running())


def test_phases_locked_to_the_millisecond(daemon, targets):
    run = trace_workload(daemon, targets["10"], "locked", 3, "mode=cpu;interval=1")
    run.assert_shares(run.own(run.trace.weighed).running())


def test_cpu_time_of_a_thread_that_sleeps(daemon, targets):
    run = trace_workload(daemon, targets["10"], "duty", 0.5, "mode=cpu")
    assert_close(run.own(run.trace.weighed).running().weight, sum(run.phases.values()), percent=5)


@pytest.mark.parametrize("mode", ["cpu", "wall"])
@pytest.mark.parametrize("interval, cpu_seconds", [(0.25, 6), pytest.param(1, 24, marks=pytest.mark.full)])
def test_cpu_time_of_threads_that_switch_every_100_microseconds(daemon, targets, mode, interval, cpu_seconds):
    run = trace_workload(daemon, targets["10"], "migrating", cpu_seconds, f"mode={mode};interval={interval}")
    running = run.own(run.trace.weighed).running()
    print(f"{running.share('[context switch]'):.1f}% [context switch]")
    for thread, true_ms in zip(run.threads, run.totals, strict=True):
        assert_close(running.on_thread(thread).weight, true_ms, percent=2)
    # Where waits are captured, a switch has the stack of its wait.
    assert mode == "cpu" or running.share("[context switch]") < 1


def test_sessions_get_their_own_rates(lab):
    # At 50 ms there are too few samples to average out a thread that has to share its CPU.
    target = lab.start("SelfTimed", prefix=["chrt", "--fifo", 1])
    daemon = lab.daemon(target)
    sessions = {interval: daemon.session(target, f"mode=cpu;interval={interval}") for interval in (1, 50)}
    report = perform(target, "managed", 3)
    for interval, session in sessions.items():
        trace = session.finish()
        assert trace.sampling_rate == interval * 1_000_000
        count = len(trace.samples.on_thread(report["threads"][0]).running())
        assert_close(count * interval, report["phases"]["ManagedWork"], percent=10)


def wake_ups(pid, thread):
    status = Path(f"/proc/{pid}/task/{thread}/status").read_text()
    return int(re.search(r"^voluntary_ctxt_switches:\s+(\d+)", status, re.MULTILINE)[1])


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_target_is_never_suspended_or_signalled(lab, runtime):
    # Tiered compilation suspends the runtime for its own ends.
    target = lab.start("SelfTimed", 1, runtime=runtime, env={"DOTNET_TieredCompilation": "0"})
    gc_events = ipc.Provider(ipc.RUNTIME, keywords=0x1)
    observer = lab.direct_session(target, [gc_events])
    perform(target, "undisturbed", 0.01)
    threads = [int(task.name) for task in Path(f"/proc/{target.pid}/task").iterdir() if task.exists()]
    before = {thread: wake_ups(target.pid, thread) for thread in threads}

    target.tell("undisturbed 2")
    daemon = lab.daemon(target, record=True)
    trace = daemon.trace(target, 0.7)
    daemon.stop()

    assert "Interrupted" not in target.read_line()
    assert trace.samples.under("SelfTimed.WaitUndisturbed").running()
    parked = trace.samples.under("SelfTimed.Park")[0].thread
    assert wake_ups(target.pid, parked) == before[parked]
    assert not [name for name in observer.finish().counts if "Suspend" in name]

    # The same observer does notice the runtime's own sampler.
    control = lab.direct_session(target, [gc_events, ipc.sampler()])
    perform(target, "undisturbed", 0.1)
    assert [name for name in read_trace(control.stop()).counts if "Suspend" in name]
