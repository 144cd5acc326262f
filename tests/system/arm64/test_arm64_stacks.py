"""Stacks, sample types, names and lines on an emulated arm64 machine: `make check-arm64`."""

from pathlib import Path

import pytest

from harness import Lab, arm64, arm64_machine, clients, testbed
from harness.causes import RUNTIMES
from harness.chains import CHAINS, has_stack, is_exact, is_whole
from harness.machines import in_guest
from harness.traces import read_trace
from runtimes import test_lines, test_names, test_runtime_work, test_thread_names

pytestmark = pytest.mark.full

# An emulated CPU is too slow for a shorter interval.
SAMPLING = "interval=2"
CHAIN_MILLISECONDS = 1200
NATIVE_AOT_RUNTIMES = ["8.0.34", "9.0.23", "10", "11"]
EVERY_RUNTIME = [*(("shared", runtime) for runtime in RUNTIMES),
                 *(("native-aot", runtime) for runtime in NATIVE_AOT_RUNTIMES), ("single-file", "10")]
# Without room in static TLS, glibc gives the runtime's variables a block of their own, as musl always does.
DYNAMIC_TLS = {"GLIBC_TUNABLES": "glibc.rtld.optional_static_tls=0"}


@pytest.fixture(scope="module")
def machine():
    with Lab() as lab:
        yield arm64_machine.boot(lab)


def assert_chains_are_exact(machine, command, names=CHAINS):
    with machine.tracing([*command, "Chains"]) as (daemon, target):
        target.ask("small 1")
        session = daemon.session(target, SAMPLING)
        threads = {name: int(target.ask(f"{name} {CHAIN_MILLISECONDS}")) for name in names}
        everything = session.finish().samples.where(has_stack)
    faults = []
    for name, thread in threads.items():
        samples = everything.on_thread(thread)
        wrong = samples.where(lambda sample: not is_exact(sample, CHAINS[name]))
        print(f"{name}: {len(wrong)} of {len(samples)} samples are not exact", wrong.describe(2))
        if len(samples) < 400 or len(wrong) > 0.01 * len(samples) or not samples.under(CHAINS[name].shows):
            faults.append(f"{name}:\n{(wrong or samples).describe(4, 14)}")
    assert not faults, "\n".join(faults)
    main_thread = everything.on_thread(target.pid)
    assert main_thread.percent(is_whole) >= 99, main_thread.describe(4, 60)
    return everything


def assert_types_and_parked_threads(machine, command):
    with machine.tracing([*command, "SelfTimed", 3]) as (daemon, target):
        for workload in "managed", "native":
            target.ask(f"{workload} 0.7")  # compiles it
        session = daemon.session(target, SAMPLING)
        for workload in "managed", "native":
            target.ask(f"{workload} 3")
        trace = session.finish()
    # The scenario's bookkeeping is neither workload. The runtime recompiles it meanwhile, as External time.
    work = trace.samples.where(lambda sample: not sample.has("Account.Charge"))
    managed, native = (work.under(f"SelfTimed.{name}Work") for name in ("Managed", "Native"))
    assert min(len(managed), len(native)) >= 1000, trace.samples.running().describe()
    print(f"{managed.type_share('Managed'):.1f}% of {len(managed)} Managed, "
          f"{native.type_share('External'):.1f}% of {len(native)} External")
    assert managed.type_share("Managed") >= 99, managed.describe()
    assert native.type_share("External") >= 99, native.describe()

    parked = trace.samples.under("SelfTimed.Park")
    assert len({sample.thread for sample in parked}) == 3
    assert all(is_whole(sample) and sample.type == "External" and sample.has("kernel!") for sample in parked)
    rows = clients.top_n(machine.lab, trace.path, "--inclusive", count=60)
    assert any("SelfTimed.Park" in row.name for row in rows), rows


@pytest.mark.parametrize("deployment, runtime", EVERY_RUNTIME)
def test_known_chains_are_exact(machine, deployment, runtime):
    samples = assert_chains_are_exact(machine, arm64.scenarios(deployment, runtime))
    if deployment != "native-aot":
        assert samples.under("WriteBarrier") and samples.under("InterfaceResolveStub")


@pytest.mark.parametrize("deployment, runtime", EVERY_RUNTIME)
def test_threads_have_their_type_and_parked_ones_their_stack(machine, deployment, runtime):
    assert_types_and_parked_threads(machine, arm64.scenarios(deployment, runtime))


def test_threads_are_found_outside_static_tls(machine):
    assert_types_and_parked_threads(machine, arm64.scenarios(**DYNAMIC_TLS))


@pytest.mark.parametrize("deployment", ["shared", "native-aot"])
def test_threads_and_stacks_of_musl(machine, deployment):
    machine.run(in_guest(["ln", "-sf", arm64.musl() / "libc.so", arm64.MUSL_LOADER]))
    command = arm64.on_musl(arm64.scenarios(deployment))
    samples = assert_chains_are_exact(machine, command, ["small", "sort", "throw", "signal", "hijack"])
    assert samples.under("libc.so!") and not samples.under("libc.so.6!")
    # It has no size, and lies between nameless code that ends signal handlers and that starts threads.
    assert not samples.under("sigsetjmp"), samples.under("sigsetjmp").describe(4, 20)
    assert_types_and_parked_threads(machine, command)


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_every_kind_of_method_has_its_name(machine, runtime):
    machine.run(in_guest(["cp", testbed.scenarios(), "/tmp/Renamed.Plugin.dll"]))
    zoo = [*arm64.scenarios("shared", runtime), "NameZoo", "/tmp/Renamed.Plugin.dll"]
    with machine.tracing(zoo) as (daemon, target):
        threads = {kind: int(thread) for kind, thread in map(str.split, target.greeting[:-1])}
        daemon.trace(target, 2)
        trace = daemon.trace(target, 2, "interval=50")
    test_names.assert_parked_in(trace, threads, test_names.COMPILED | test_names.MADE_AT_RUN_TIME)


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_caller_is_at_the_line_of_its_call(machine, runtime):
    calls = [*arm64.scenarios("shared", runtime, **test_lines.OPTIMISED), "Calls"]
    with machine.tracing(calls) as (daemon, target):
        daemon.trace(target, 2)
        threads, _ = test_lines.stacks(daemon, target)
    test_lines.assert_lines(threads)


def test_threads_have_their_whole_names(machine):
    # .NET 8 has no descriptor, so the path to a name is in a table of ours.
    with machine.tracing([*arm64.scenarios("shared", "8"), "NamedThreads"]) as (daemon, target):
        trace = test_thread_names.trace_of_every_thread(daemon, target)
    test_thread_names.assert_named(machine.lab, trace.path, test_thread_names.NAMES)


@pytest.mark.parametrize("runtime", ["8", "10"])
def test_the_runtimes_own_work_is_marked(machine, runtime):
    with machine.tracing([*arm64.scenarios("shared", runtime), "RuntimeWork"]) as (daemon, target):
        session = daemon.session(target, SAMPLING)
        threads = {kind: int(target.ask(f"{kind} 1000").split()[0]) for kind in test_runtime_work.KINDS}
        samples = session.finish().samples
    test_runtime_work.assert_marked({kind: test_runtime_work.Run(samples.on_thread(thread), samples, 0, 0)
                                     for kind, thread in threads.items()})


def test_stock_dotnet_trace_collects_in_the_machine(machine):
    tool = arm64.hosted(Path(testbed.tool("dotnet-trace")[-1]))
    with machine.tracing([*arm64.scenarios(), "Busy"]) as (daemon, target):
        machine.run(in_guest(["env", f"DOTNET_ROOT={arm64.installation('10')}", "DOTNET_ROLL_FORWARD=Major",
                              "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1", tool, "collect", "--diagnostic-port",
                              f"{daemon.socket(target)},connect", "--duration", "00:00:05",
                              "-o", "/run/stock"]))
    samples = read_trace(machine.take("/run/stock", machine.lab.path(".nettrace"))).samples
    assert samples.on_thread(target.pid).running().share("Busy.Inner") > 90, samples.describe()
