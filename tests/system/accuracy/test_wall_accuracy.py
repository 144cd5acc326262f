"""Wall-clock profiles against the programs' own clocks and /proc, on both ways of capturing a wait."""

from pathlib import Path

import pytest

from harness import ipc, wait_until
from harness.daemon import wait_captures
from harness.self_timed import assert_close, perform, trace_workload

pytestmark = pytest.mark.alone

PARKED_THREADS = 200
OUR_FRAMES = ("[blocked]", "[runnable]", "[off-cpu]", "[lost]", "[truncated]", "[unknown]", "[no stack]")


@pytest.fixture(scope="module", params=wait_captures())
def flags(request):
    return ["--wait-capture", request.param, "--session-budget", "100%"]


@pytest.fixture(scope="module")
def target(module_lab):
    return module_lab.start("SelfTimed", PARKED_THREADS)


@pytest.fixture(scope="module")
def daemon(module_lab, target, flags):
    daemon = module_lab.daemon(target, flags=flags)
    yield daemon
    daemon.stop()


def test_shares_of_managed_work_native_work_and_sleep(daemon, target):
    run = trace_workload(daemon, target, "mix", 2)
    samples = run.own(run.trace.weighed)
    run.assert_shares(samples)
    assert_close(samples.weight, sum(run.phases.values()), percent=2)
    asleep = samples.under("SelfTimed.Sleep(")
    assert asleep.percent(lambda sample: sample.running) < 5, asleep.describe()
    assert asleep.share("helper_sleep") > 95, asleep.describe()
    assert samples.under("SelfTimed.ManagedWork(").share("[blocked]") < 1, samples.describe()


# Each tick is an independent draw here, so 3 points are five standard deviations at 7,000 ticks.
@pytest.mark.parametrize("workload", ["bursts", "handoffs"])
def test_shares_of_phases_far_shorter_than_the_interval(daemon, target, workload):
    run = trace_workload(daemon, target, workload, 7)
    run.assert_shares(run.own(run.trace.weighed))


def test_shares_with_allocation_events_on(daemon, target):
    run = trace_workload(daemon, target, "allocating", 2.5, "interval=0.5",
                         providers=[ipc.Provider(ipc.RUNTIME, keywords=0x1, level=5)])
    assert run.trace.counts[f"{ipc.RUNTIME}/GC/AllocationTick"] > 100
    run.assert_shares(run.own(run.trace.weighed))


@pytest.mark.parametrize("workload, cpu_seconds", [("managed", 1.5), ("pool", 3)])
def test_cpu_time_agrees_with_proc(daemon, target, workload, cpu_seconds):
    run = trace_workload(daemon, target, workload, cpu_seconds)
    assert_close(run.trace.weighed.running().weight, run.process_cpu_ms, percent=5)


def test_parked_threads_are_there_throughout_at_little_cost(daemon, target):
    samples = daemon.trace(target, 1).samples
    span = samples[-1].time - samples[0].time
    parked = samples.under("SelfTimed.Park(")
    assert len({sample.thread for sample in parked}) == PARKED_THREADS
    assert parked.share("[blocked]") == pytest.approx(100)
    assert_close(parked.weight, PARKED_THREADS * span, percent=1)
    assert len(parked) < 5 * PARKED_THREADS


def test_managed_frames_only(daemon, target):
    sessions = [daemon.session(target, f"frames={frames}") for frames in ("all", "managed")]
    thread, = perform(target, "mix", 1)["threads"]
    whole, managed = (session.finish().samples.on_thread(thread) for session in sessions)

    assert whole.share("helper_spin") > 5 and whole.share("nanosleep") > 5
    modules = {frame.partition("!")[0].lower() for sample in managed for frame in sample.frames
               if not frame.endswith(OUR_FRAMES)}
    assert not [module for module in modules if module != "scenarios" and not module.startswith("system.")]
    for text in ("SelfTimed.ManagedWork(", "SelfTimed.NativeWork(", "SelfTimed.Sleep(", "[blocked]"):
        assert managed.share(text) == pytest.approx(whole.share(text), abs=1)


def test_pool_that_starved_before_the_daemon_started(lab, flags):
    target = lab.start("StarvedPool")
    workers = int(target.read_line())

    def all_threads_sleep():
        return all(") S " in stat.read_text() for stat in Path(f"/proc/{target.pid}/task").glob("*/stat"))
    wait_until(all_threads_sleep, "the workers to block")

    samples = lab.daemon(target, flags=flags).trace(target, 1).samples
    guilty = samples.under("Scenarios!StarvedPool.GuiltyCall()").under("[blocked]")
    assert len({sample.thread for sample in guilty}) == workers, samples.describe(depth=30)
    assert guilty.share("GetResultCore") == pytest.approx(100), guilty.describe(depth=30)
    assert_close(guilty.weight, workers * (samples[-1].time - samples[0].time), percent=5)


def trapped_loop(daemon, target):
    run = trace_workload(daemon, target, "collected", 1.5)
    samples = run.own(run.trace.samples)
    assert samples.share("[blocked]") > 20, f"the loop was hardly suspended:\n{samples.describe()}"
    return samples


def test_loop_parked_for_a_suspension_is_managed(daemon, target):
    samples = trapped_loop(daemon, target)
    print(f"{samples.type_share('Managed'):.1f}% Managed, {samples.share('[blocked]'):.1f}% blocked")
    assert samples.type_share("Managed") >= 90, samples.describe()
    assert samples.under("[blocked]").type_share("Managed") >= 90, samples.describe()


def test_dotnet_11_shows_that_loop_as_managed(lab):
    target = lab.start("SelfTimed", runtime="11")
    samples = trapped_loop(lab.daemon(target), target)
    assert samples.under("[blocked]").type_share("Managed") >= 90, samples.describe()


@pytest.mark.parametrize("runtime", ["8", "9", "10.0.0"])
def test_older_runtimes_show_that_loop_as_external(lab, runtime):
    target = lab.start("SelfTimed", runtime=runtime)
    samples = trapped_loop(lab.daemon(target), target)
    assert samples.under("[blocked]").type_share("External") >= 90, samples.describe()
    assert samples.running().under("SelfTimed.Multiply(").type_share("Managed") >= 90, samples.describe()
