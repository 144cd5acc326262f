"""Programs published with PublishAot."""

import shutil
import time

import pytest

from harness import clients, deployments, ipc, read_trace
from harness.chains import CHAINS, UNGOVERNED, assert_exact, assert_whole, has_stack, run_chains
from harness.self_timed import trace_workload

pytestmark = pytest.mark.full
VARIABLE = "DOTNET_EventPipeThreadSamplingRate"


@pytest.mark.parametrize("runtime", ["8", "9", "10", "11"], scope="class")
class TestEveryVersion:
    @pytest.fixture(scope="class")
    def timed(self, class_lab, runtime):
        target = class_lab.start("SelfTimed", deployment="native-aot", runtime=runtime)
        return class_lab.daemon(target, flags=UNGOVERNED), target

    def test_it_is_listed(self, timed, runtime):
        daemon, target = timed
        daemon.socket(target)
        listed, = daemon.ctl_json("ps")["targets"]
        assert listed["runtime"]["name"] == "NativeAOT" and not listed["reason"]
        assert listed["runtime"]["version"].startswith(f"{runtime}.0.")

    @pytest.mark.parametrize("workload, kind", [
        ("managed", "Managed"), ("native", "External"), ("suppressed", "Managed")])
    def test_the_threads_state_decides_the_type(self, timed, workload, kind):
        run = trace_workload(*timed, workload, 0.7, "mode=cpu")
        samples = run.own(run.trace.samples).running()
        print(f"{samples.type_share(kind):.2f}% {kind}")
        assert samples.type_share(kind) >= 99, samples.describe()

    def test_shares(self, timed):
        run = trace_workload(*timed, "interleaved", 2, "mode=cpu;interval=0.25")
        run.assert_shares(run.own(run.trace.weighed).running())

    def test_a_sleeper_is_external(self, lab, runtime):
        target = lab.start("Idle", deployment="native-aot", runtime=runtime)
        samples = lab.daemon(target).trace(target, 1).samples.on_thread(target.pid)
        assert samples.type_share("External") >= 99 and samples.share("Idle.Wait") >= 99, samples.describe()

    def test_known_chains_are_exact(self, lab, runtime):
        target = lab.start("Chains", deployment="native-aot", runtime=runtime)
        for name, samples in run_chains(lab.daemon(target, flags=UNGOVERNED), target, CHAINS).items():
            assert_exact(samples, name)


def assert_names_the_busy_method(lab, target) -> None:
    daemon = lab.daemon(target, flags=[*UNGOVERNED, "--interval", 0.2])
    path = clients.collect(lab, daemon.socket(target), 3)
    target.kill()
    hottest = [row.name for row in clients.top_n(lab, path) if "[" not in row.name]
    assert hottest[0].startswith("Scenarios!Busy.Inner")
    assert_whole(read_trace(path).samples.where(has_stack))


@pytest.mark.parametrize("runtime", ["10", "11"])
@pytest.mark.parametrize("deployment", ["native-aot-stripped", "native-aot-no-debugger"])
def test_stock_dotnet_trace_names_the_hot_method(lab, deployment, runtime):
    assert_names_the_busy_method(lab, lab.start("Busy", deployment=deployment, runtime=runtime))


def test_without_symbols_it_has_offsets_and_names_the_missing_file(lab):
    folder = lab.path()
    shutil.copytree(deployments.published("native-aot-stripped", "10").parent, folder,
                    ignore=shutil.ignore_patterns("*.dbg"))
    target = lab.spawn([folder / "Scenarios", "Chains"])
    target.expect("ready")
    daemon = lab.daemon(target, flags=UNGOVERNED)
    for samples in run_chains(daemon, target, ["small", "throw", "hijack"], 400).values():
        assert_whole(samples)
        assert samples.share("Scenarios+0x") >= 99
    assert "Scenarios.dbg" in daemon.ctl("ps").stdout


def test_the_recorder_has_its_history(lab):
    target = lab.start("Busy", deployment="native-aot")
    daemon = lab.daemon(target, record=True)
    daemon.socket(target)
    time.sleep(2)
    samples = daemon.session(target, "since=1m").finish().samples.on_thread(target.pid).under("Busy.Inner")
    assert samples.weight >= 1000


@pytest.mark.parametrize("runtime", ["10", "11"])
def test_its_own_events_are_merged(lab, runtime):
    target = lab.start("Chains", deployment="native-aot-events", runtime=runtime)
    session = lab.daemon(target).session(target, providers=[ipc.Provider(ipc.RUNTIME, 1)])
    target.ask("hijack 100")
    trace = session.finish()
    assert trace.samples.under("Chains.Small") and any("GC" in event.name for event in trace.events)


@pytest.mark.parametrize("runtime", ["10", "11"])
@pytest.mark.parametrize("value, milliseconds", [("20", 20), ("0x20", 1), ("20ms", 1)])
def test_the_variable_is_read_as_the_runtime_reads_it(lab, value, milliseconds, runtime):
    target = lab.start("Busy", deployment="native-aot-events", runtime=runtime, env={VARIABLE: value})
    assert lab.daemon(target).trace(target, 0.1).sampling_rate == milliseconds * 1_000_000

    session = lab.direct_session(target, [ipc.sampler()])
    time.sleep(1)
    own = session.finish()
    assert own.sampling_rate == milliseconds * 1_000_000
