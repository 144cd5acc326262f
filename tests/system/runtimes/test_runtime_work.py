"""The runtime's own work has a marker frame, although the runtime has no symbols."""

import shutil
from typing import NamedTuple

import pytest

from harness import deployments, testbed, wait_until
from harness.chains import UNGOVERNED, is_whole
from harness.traces import Samples

GC, SUSPENSION, ALLOCATION = "[garbage collection]", "[GC suspension]", "[allocation]"
JIT, PREPARATION, TIERING = "[JIT compilation]", "[method preparation]", "[tiered compilation]"
TYPES, EXCEPTIONS = "[type loading]", "[exception dispatch]"
MARKERS = {GC, SUSPENSION, ALLOCATION, JIT, PREPARATION, TIERING, TYPES, EXCEPTIONS}
# Any method may have to be compiled first, and any thread may be suspended.
ANYWHERE = {SUSPENSION, JIT, PREPARATION, TYPES}
# For each kind of work: its method, the marker that it must get, and others that it may.
KINDS = {
    "objects": ("Objects", ALLOCATION, {GC}),
    "arrays": ("Arrays", ALLOCATION, {GC}),
    "compile": ("Compile", JIT, {ALLOCATION, GC}),
    "types": ("Types", TYPES, {ALLOCATION, GC}),
    "throw": ("Catch", EXCEPTIONS, {ALLOCATION, GC}),
    "collect": ("Collect", GC, {ALLOCATION}),
    "paused": ("Paused", SUSPENSION, set()),
}
# The default budget depends on the size of the CPU's cache.
SMALL_BUDGET = {"DOTNET_GCgen0size": "400000"}


def full(*values):
    return pytest.param(*values, marks=pytest.mark.full)


class Run(NamedTuple):
    own: Samples
    every_thread: Samples
    paused_ms: float
    compiling_ms: float


def run(daemon, target, kinds, milliseconds=120, arguments="") -> dict[str, Run]:
    session = daemon.session(target, f"interval=0.5;{arguments}")
    answers = {kind: target.ask(f"{kind} {milliseconds}").split() for kind in kinds}
    samples = session.finish().samples
    return {kind: Run(samples.on_thread(int(thread)), samples, float(paused), float(compiling))
            for kind, (thread, paused, compiling) in answers.items()}


def markers_of(samples):
    return {marker for marker in MARKERS if samples.under(marker)}


def assert_marked(runs):
    for kind, result in runs.items():
        method, marker, others = KINDS[kind]
        samples = result.own.under(f"RuntimeWork.{method}")
        print(f"{kind}: {samples.share(marker):.0f}% {marker}")
        assert {marker} <= markers_of(samples) <= {marker, *others, *ANYWHERE}, samples.describe(depth=20)


@pytest.mark.parametrize("deployment, runtime", [
    ("shared", "8"), full("shared", "9"), ("shared", "10"), full("shared", "11"), full("single-file", "10")])
def test_each_kind_of_work_has_its_marker(lab, deployment, runtime):
    target = lab.start("RuntimeWork", runtime=runtime, deployment=deployment)
    runs = run(lab.daemon(target, flags=UNGOVERNED), target, KINDS)
    assert_marked(runs)

    samples = runs["compile"].every_thread.where(is_whole)
    for frame, marker in [("libclrjit.so", JIT), ("System.Runtime.EH.DispatchEx", EXCEPTIONS)]:
        assert not samples.under(frame).where(lambda sample: not sample.has(marker))
    # Where the program's own loop is the leaf, the runtime is doing nothing.
    computing = samples.where(lambda sample: any("RuntimeWork.Compute" in leaf for leaf in sample.frames[:1]))
    assert computing and not markers_of(computing)


def test_markers_stay_when_native_frames_are_left_out(lab):
    target = lab.start("RuntimeWork")
    daemon = lab.daemon(target, flags=UNGOVERNED)
    runs = run(daemon, target, ["collect", "compile"], arguments="frames=managed")
    assert_marked(runs)
    assert not runs["compile"].every_thread.under("libcoreclr")


@pytest.mark.full
@pytest.mark.parametrize("runtime", ["8", "9", "10", "11"])
def test_the_collectors_own_threads_are_marked_only_while_they_run(lab, runtime):
    server = {"DOTNET_gcServer": "1", "DOTNET_GCDynamicAdaptationMode": "0"}
    target = lab.start("RuntimeWork", runtime=runtime, env=server)
    daemon = lab.daemon(target, flags=UNGOVERNED)
    runs = run(daemon, target, ["collect"], 300)
    assert_marked(runs)
    assert runs["collect"].every_thread.running().under(GC).where(lambda sample: not sample.has("Scenarios!"))
    assert not daemon.trace(target, 0.2).samples.where(lambda sample: sample.has("[blocked]")).under(GC)


@pytest.mark.full
def test_powershells_background_compiler_is_explained(lab):
    script = "while ($true) { 1..999 | ConvertTo-Json | ConvertFrom-Json | Out-Null }"
    target = lab.spawn([*testbed.tool("pwsh"), "-NoProfile", "-Command", script])
    daemon = lab.daemon(target, flags=UNGOVERNED)
    samples = Samples()

    def has_compiled():
        samples.extend(daemon.trace(target, 2, "mode=cpu;frames=managed").samples.running())
        return len(samples.under(TIERING).under(JIT)) >= 300
    wait_until(has_compiled, "methods to be compiled in the background")
    print(*(f"{samples.share(frame):.1f}% {frame}" for frame in [*sorted(MARKERS), "[no stack]"]), sep="\n")
    assert samples.under("[no stack]").weight < samples.under(TIERING).weight / 2


@pytest.mark.full
@pytest.mark.alone
@pytest.mark.parametrize("runtime", ["8", "9", "10", "11"])
def test_markers_agree_with_the_runtimes_own_clocks(lab, runtime):
    target = lab.start("RuntimeWork", runtime=runtime, env=SMALL_BUDGET | {"DOTNET_gcConcurrent": "0"})
    runs = run(lab.daemon(target, flags=UNGOVERNED), target, ["compile", "survive"], 700)
    for result, marker, truth in [(runs["compile"], JIT, runs["compile"].compiling_ms),
                                  (runs["survive"], GC, runs["survive"].paused_ms)]:
        share, true_share = result.own.share(marker), 100 * truth / result.own.weight
        print(f"{marker}: {share:.1f}% for {true_share:.1f}%")
        assert abs(share - true_share) <= 6


@pytest.mark.full
@pytest.mark.parametrize("runtime", ["8", "9", "10", "11"])
def test_native_aot(lab, runtime):
    target = lab.start("RuntimeWork", runtime=runtime, deployment="native-aot")
    kinds = ["objects", "arrays", "throw", "collect", "paused"]
    assert_marked(run(lab.daemon(target, flags=UNGOVERNED), target, kinds))


@pytest.mark.full
@pytest.mark.parametrize("runtime", ["8", "9", "10", "11"])
def test_native_aot_without_symbols_still_shows_its_collector(lab, runtime):
    folder = shutil.copytree(deployments.published("native-aot", runtime).parent, lab.path())
    lab.run(["strip", folder / "Scenarios"])
    target = lab.spawn([folder / "Scenarios", "RuntimeWork"])
    target.expect("ready")
    runs = run(lab.daemon(target, flags=UNGOVERNED), target, ["compute", "arrays", "collect"])
    assert GC not in markers_of(runs["compute"].own)
    assert ALLOCATION in markers_of(runs["arrays"].own) and GC in markers_of(runs["collect"].own)
