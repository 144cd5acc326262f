"""Stacks are whole and exact: on known call chains, on real programs, and however CoreCLR is shipped."""

import re
import shutil
from pathlib import Path

import pytest

from harness import NOBODY, testbed, wait_until, workloads
from harness.chains import CHAINS, UNGOVERNED, assert_exact, assert_whole, has_stack, run_chains
from harness.replay import replay

full = pytest.mark.full
THREAD_START = re.compile(r"clone|_start$|dotnet\+0x|pwsh\+0x")
# One chain for each kind of code: JIT, native with callbacks, the runtime's own, and a parked thread.
ESSENTIAL = ["small", "sort", "throw", "hijack"]


@pytest.fixture(scope="module", params=["8", "9", "10", "11"])
def traced(request, module_lab):
    target = module_lab.start("Chains", runtime=request.param)
    daemon = module_lab.daemon(target, flags=UNGOVERNED)
    samples = run_chains(daemon, target, CHAINS) | run_chains(daemon, target, ["too-deep"], 30)
    daemon.stop()
    return samples


@pytest.mark.parametrize("name", CHAINS)
def test_known_chain_is_exact(traced, name):
    assert_exact(traced[name], name)


def test_stubs_have_descriptive_names(traced):
    assert traced["stubs"].under("InterfaceResolveStub"), traced["stubs"].describe()
    assert traced["stubs"].under("WriteBarrier"), traced["stubs"].describe()


def test_kernel_frames_are_on_the_leaf_end(traced):
    in_kernel = traced["signal"].running().under("kernel!")
    assert in_kernel
    for sample in in_kernel:
        is_kernel = [frame.startswith("kernel!") for frame in sample.frames]
        assert is_kernel == sorted(is_kernel, reverse=True) and not is_kernel[-1], sample.frames


def test_stack_past_the_limit_keeps_its_leaves(traced):
    deep = traced["too-deep"].running().under("Chains.Work")
    assert deep
    assert all(len(sample.frames) == 2048 and sample.frames[-1].endswith("[truncated]") for sample in deep)


@pytest.mark.parametrize("deployment, runtime, env", [
    ("shared", "10", {"DOTNET_gcServer": "1", "DOTNET_EnableDiagnostics": "0"}),
    ("shared", "8", {"DOTNET_EnableWriteXorExecute": "0", "DOTNET_TieredCompilation": "0"}),
    *(pytest.param(*case, marks=full) for case in [
        ("shared", "8", {"DOTNET_gcServer": "1", "DOTNET_EnableDiagnostics": "0"}),
        ("shared", "9", {"DOTNET_gcServer": "1", "DOTNET_EnableDiagnostics": "0"}),
        ("shared", "10", {"DOTNET_ReadyToRun": "0"}),
        ("shared", "10.0.0", {}),
        ("framework-dependent", "8", {}),
        ("self-contained", "9", {}),
        ("single-file", "8", {}),
        ("single-file", "9", {}),
        ("single-file", "10", {}),
        ("single-file-compressed", "10", {}),
        ("ready-to-run", "10", {}),
        ("composite", "10", {}),
        ("musl", "10", {}),
        ("shared", "11", {"DOTNET_gcServer": "1", "DOTNET_EnableDiagnostics": "0"}),
        ("shared", "11", {"DOTNET_ReadyToRun": "0", "DOTNET_GCName": "libclrgc.so"}),
        *((deployment, "11", {}) for deployment in [
            "framework-dependent", "self-contained", "single-file", "single-file-compressed", "ready-to-run",
            "composite", "musl"]),
    ])], ids=lambda value: "+".join(value) if isinstance(value, dict) else value)
def test_every_way_of_shipping(lab, deployment, runtime, env):
    target = lab.start("Chains", deployment=deployment, runtime=runtime, env=env)
    daemon = lab.daemon(target, flags=UNGOVERNED)
    traced = run_chains(daemon, target, ESSENTIAL)
    for name, samples in traced.items():
        assert_exact(samples, name)
    assert traced["small"].under("Chains.Small").type_share("Managed") >= 99

    listed, = daemon.ctl_json("ps")["targets"]
    assert listed["runtime"]["name"] == "CoreCLR" and listed["runtime"]["version"].startswith(runtime)


def assert_real_stacks_are_whole(daemon, target) -> None:
    samples = daemon.trace(target, 3, "interval=0.5").samples.where(has_stack)
    assert_whole(samples)
    astray = samples.where(lambda sample: not THREAD_START.search(sample.frames[-1]))
    assert len(astray) <= 0.005 * len(samples), astray.describe()


def test_powershell(lab):
    cgroup = lab.cgroup()
    daemon = lab.daemon(cgroup, flags=UNGOVERNED)
    # A new daemon first reads the runtime's libraries, and dynamic methods are freed unnamed meanwhile.
    daemon.trace(lab.start("Idle", cgroup=cgroup), 0)
    assert_real_stacks_are_whole(daemon, workloads.start_powershell(lab, cgroup=cgroup))


def test_asp_net_under_load(lab):
    service, url = workloads.start_web(lab)
    workloads.start_load(lab, url, 10)
    assert_real_stacks_are_whole(lab.daemon(service, flags=UNGOVERNED), service)


def test_compiler_from_its_start(lab):
    cgroup = lab.cgroup()
    daemon = lab.daemon(cgroup, flags=UNGOVERNED)
    assert_real_stacks_are_whole(daemon, workloads.start_compiler(lab, cgroup=cgroup))


def test_recorded_memory_gives_the_same_stacks_without_root(lab):
    # Some distributions close perf to everyone but root.
    user = NOBODY if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) <= 2 else None
    target = lab.start("Chains", user=user)
    target.tell("throw 60000")
    result = replay(lab, target, 1000, user=user)
    assert result["same_from_recording"] == 1000 and result["complete"] >= 995 and result["frames"] > 10_000


@pytest.mark.parametrize("old, new, reason", [
    (b'"Loader":"c1"', b'"Loader":"c7"', "version c7 of the Loader contract"),
    # The descriptor is in order, but a check against the live threads fails.
    (b'"OSId":224', b'"OSId":600', "the listed threads are not the process's"),
], ids=["contract", "layout"])
def test_a_runtime_that_fails_a_check_is_unsupported_with_the_reason(lab, old, new, reason):
    root = shutil.copytree(testbed.runtime("11").parent, lab.path())
    library, = root.rglob("libcoreclr.so")
    assert library.read_bytes().count(old) == 1
    library.write_bytes(library.read_bytes().replace(old, new))
    target = lab.spawn([root / "dotnet", testbed.scenarios(), "Idle"])
    target.expect("ready")
    daemon = lab.daemon(target)

    listed, = wait_until(lambda: [entry for entry in daemon.ctl_json("ps")["targets"]
                                  if entry["state"] == "unsupported" and reason in entry["reason"]],
                         f"the runtime to be unsupported, with the reason {reason}")
    assert listed["runtime"]["version"] == "11.0.0"
