"""Processes that are not just one runtime under its own Main: C hosts, several runtimes, and other JITs."""

import shutil
from pathlib import Path

import pytest

from harness import deployments, wait_until
from harness.chains import UNGOVERNED, is_whole, run_chains
from harness.hangs import opening_hangs

full = pytest.mark.full
# A library of .NET 11 describes itself as soon as it is loaded, and an older one only once it starts.
GUEST_RUNTIMES = [pytest.param("8", marks=full), pytest.param("10", marks=full), "11"]
NO_W_XOR_X = {"DOTNET_EnableWriteXorExecute": "0"}


def start_host(lab, *steps):
    return lab.spawn([deployments.host(), *steps])


def coreclr(scenario="Busy"):
    return ["coreclr", *deployments.command(), scenario]


def listing(daemon):
    """The one target as `ps` lists it."""
    return wait_until(lambda: daemon.ctl_json("ps")["targets"], "a target")[0]


def wait_for_runtimes(daemon, name, reason=None):
    """With no reason, every runtime that the daemon has found is traced."""
    def is_listed():
        target = listing(daemon)
        has_reason = reason in (target["reason"] or "") if reason else not target["reason"]
        return target["state"] == "ready" and target["runtime"]["name"] == name and has_reason
    wait_until(is_listed, f"{name} to be ready, with the reason {reason}")


def managed_in(daemon, target, method):
    """Waits until a thread is seen to be Managed in the method, and returns later samples of that thread."""
    def running():
        return daemon.trace(target, 0.3, "mode=cpu").samples.running()

    first = wait_until(lambda: running().under(method).where(lambda sample: sample.type == "Managed"), method)
    samples = wait_until(lambda: running().on_thread(first[0].thread), "more samples")
    assert samples.type_share("Managed") >= 95 and samples.share(method) >= 90, samples.describe(depth=20)
    assert samples.percent(is_whole) >= 95, samples.describe(depth=20)
    return samples


@pytest.mark.parametrize("runtime", GUEST_RUNTIMES)
def test_native_aot_main_that_hangs_before_any_collection(lab, runtime):
    target = lab.spawn([deployments.guest(runtime)])
    target.expect("ready")
    daemon = lab.daemon(target)
    assert managed_in(daemon, target, "Guest!Guest.Hang").share("Guest.Main") >= 95
    assert listing(daemon)["runtime"]["version"].startswith(f"{runtime}.0.")


@pytest.mark.parametrize("runtime", GUEST_RUNTIMES)
def test_native_aot_library_and_then_coreclr(lab, runtime):
    cue = lab.path()
    host = start_host(lab, "load", deployments.guest(runtime, library=True), "start", "wait", cue,
                      *coreclr(), "hang")
    host.expect("waiting")
    daemon = lab.daemon(host)
    wait_for_runtimes(daemon, "NativeAOT")

    cue.touch()
    wait_for_runtimes(daemon, "CoreCLR")
    assert managed_in(daemon, host, "Scenarios!Busy.Inner").share("run_coreclr") >= 95
    assert managed_in(daemon, host, "Guest.Hang").share("call_guest") >= 95


@pytest.mark.parametrize("runtime", GUEST_RUNTIMES)
def test_coreclr_beside_a_library_that_starts_late(lab, runtime):
    cue = lab.path()
    host = start_host(lab, "load", deployments.guest(runtime, library=True), *coreclr(), "wait", cue, "hang")
    daemon = lab.daemon(host)
    managed_in(daemon, host, "Scenarios!Busy.Inner")
    wait_for_runtimes(daemon, "CoreCLR", "is not traced: its runtime has not started yet")

    cue.touch()
    wait_for_runtimes(daemon, "CoreCLR")
    managed_in(daemon, host, "Guest.Hang")


def wait_for_unsupported(daemon, reason):
    def is_listed():
        target = listing(daemon)
        return target["state"] == "unsupported" and reason in target["reason"]
    wait_until(is_listed, f"the target to be unsupported, with the reason {reason}")


def test_an_unsupported_runtime_is_traced_once_it_starts(lab):
    cue = lab.path()
    host = start_host(lab, "load", deployments.guest("11", library=True), "wait", cue, "hang")
    host.expect("waiting")
    daemon = lab.daemon(host)
    wait_for_unsupported(daemon, "its runtime has not started yet")
    cue.touch()
    wait_for_runtimes(daemon, "NativeAOT")
    managed_in(daemon, host, "Guest.Hang")


def test_a_runtime_whose_check_hangs_is_unsupported_until_it_ends(lab):
    # Only the check of a NativeAOT runtime opens its debug file: finding the runtime does not.
    program, debug_file = lab.directory / "Guest", lab.directory / "Guest.dbg"
    lab.run(["objcopy", "--only-keep-debug", deployments.guest("11"), debug_file])
    lab.run(["objcopy", "--strip-all", deployments.guest("11"), program])
    target = lab.spawn([program])
    target.expect("ready")
    with opening_hangs(debug_file):
        daemon = lab.daemon(target)
        wait_for_unsupported(daemon, "check its mounts")
    wait_for_runtimes(daemon, "NativeAOT")
    managed_in(daemon, target, "Guest.Hang")


def test_one_stack_through_two_runtimes(lab):
    target = lab.start("CallsGuest")
    daemon = lab.daemon(target)
    wait_for_runtimes(daemon, "CoreCLR")
    target.tell(deployments.guest("11", library=True))
    assert managed_in(daemon, target, "Guest.Hang").share("Scenarios!CallsGuest.Run") >= 95


def test_the_last_of_eight_runtimes_is_traced_and_a_ninth_is_refused(lab):
    cue = lab.path()
    loads = [["load", shutil.copy(deployments.guest("11", library=True), lab.path(".so")), "start"]
             for _ in range(9)]
    host = start_host(lab, *sum(loads[:8], []), "hang", "wait", cue, *loads[8])
    host.expect("waiting")
    daemon = lab.daemon(host)
    managed_in(daemon, host, "Guest.Hang")
    cue.touch()
    wait_for_runtimes(daemon, "NativeAOT", "only 8 runtimes of one process are followed")
    managed_in(daemon, host, "Guest.Hang")


@pytest.mark.parametrize("daemon_comes", ["before", "after"])
def test_host_whose_main_thread_has_exited(lab, daemon_comes):
    cue = lab.path()
    host = start_host(lab, *coreclr(), "wait", cue, "exit-thread")
    host.expect("ready")
    if daemon_comes == "before":
        daemon = lab.daemon(host)
        daemon.socket(host)
    cue.touch()
    wait_until(lambda: "State:\tZ" in Path(f"/proc/{host.pid}/status").read_text(), "the main thread's end")
    if daemon_comes == "after":
        daemon = lab.daemon(host)

    assert managed_in(daemon, host, "Scenarios!Busy.Inner").share("run_coreclr") >= 95
    wait_until(lambda: daemon.trace(host, 0.3).samples.under("Stage.ReadInput"), "the stack of a long wait")
    socket = daemon.socket(host)
    host.kill()
    wait_until(lambda: not socket.exists(), "the socket to go")


@pytest.mark.parametrize("env", [{}, NO_W_XOR_X], ids=["default", "no-w-xor-x"])
@pytest.mark.parametrize("kind", ["returning", "for-ever"])
def test_anonymous_code_is_unknown_under_its_true_caller(lab, kind, env):
    target = lab.start("AnonymousCode", kind, env=env)
    daemon = lab.daemon(target, flags=UNGOVERNED)

    def enough_samples():
        samples = daemon.trace(target, 0.5, "mode=cpu").samples.on_thread(target.pid).running()
        return samples if len(samples) >= 100 else None

    def has_true_callers(sample):
        callers = sample.frames[next(i for i, frame in enumerate(sample.frames) if "[unknown]" in frame):]
        own = [frame.partition("(")[0] for frame in callers if "!AnonymousCode." in frame]
        return own == ["Scenarios!AnonymousCode.Enter", "Scenarios!AnonymousCode.Run"]

    samples = wait_until(enough_samples, "samples")
    inside = samples.under("[unknown]")
    assert samples.share("[unknown]") >= 80 and samples.share("stubs!") <= 5, samples.describe()
    assert inside.percent(has_true_callers) >= 99 and not inside.under("[truncated]"), inside.describe()
    assert bool(inside.under("AnonymousCode.Callback")) == (kind == "returning"), inside.describe()


@pytest.mark.parametrize("runtime", [pytest.param("10", marks=full), "11"])
def test_write_barriers_in_anonymous_memory_keep_their_name(lab, runtime):
    target = lab.start("Chains", runtime=runtime, env=NO_W_XOR_X)
    samples = run_chains(lab.daemon(target, flags=UNGOVERNED), target, ["stubs"])["stubs"]
    assert samples.under("stubs!.WriteBarrier") and samples.percent(is_whole) >= 99, samples.describe()
