"""Mono 6.8 and 6.12: stacks, types, names, lines and history. test_mono_accuracy.py has the shares."""

import json
import re
import shutil
import time

import pytest

from harness import NOBODY, clients, ctl, machines, mono, read_trace, testbed, wait_until
from harness.chains import SMALL, UNGOVERNED, Chain, assert_chain, has_stack, is_whole, trace_chains
from harness.lines import wait_for_history
from harness.self_timed import perform
from harness.traces import NOT_RUNNING, Samples

full = pytest.mark.full
both_versions = pytest.mark.parametrize("version", mono.VERSIONS)

LONGEST_BATCH_MS = 200
CHAINS = {
    "small": Chain(SMALL, "Chains.Third"),
    "sort": Chain([["Sort", "NativeSort", "Compare", "Work"]], "Chains.Compare"),
    "recursion": Chain([["Recursion", *["Descend"] * 500, "Work"]], "Chains.Work"),
    # A handler runs with its own method's frame, so those that are being unwound do not show.
    "throw": Chain([["Catch", "Unwound", "Throw"], ["Catch", "Unwound", "Work"], ["Catch", "Work"]],
                   "[exception dispatch]"),
    "null": Chain([["CatchNull", "Length"]], "Chains.Length"),
    "finally": Chain([["Protected", "Work"]], "Chains.Work"),
    "stackalloc": Chain([["LargeFrame", "Allocate", "Work"]], "Chains.Work"),
    "stubs": Chain([["Dispatch", f"{shape}.Corners", "Work"] for shape in ("Square", "Circle", "Line")],
                   "Game!Chains+Line.Corners()"),
    "signal": Chain([["Signal", "SpinInSignalHandler"]], "spin_in_handler"),
    "collected": Chain(SMALL, "Chains.Third"),
    "generic": Chain([["Generic", "Holder`1.Pass", "Work"]], "Game!Chains+Holder`1.Pass(!0,!!0)"),
    "library": Chain([["Library", "Backwards.Compare"]], "mscorlib!System.String.CompareOrdinal("),
    "dynamic": Chain([["Dynamic", "Work"]], "Game!dynamicClass.Compiled(class System.Collections.Generic."
                                            "List`1<int32>[],value class System.Guid&)"),
    "emitted": Chain([["Emitted", "Work"]], "Made!Shop.Proxy.Forward("),
    "domains": Chain([["Domains", "InDomain", "Work"]], "Chains.InDomain"),
}


def run_chains(daemon, target, names, seconds=0.3) -> dict[str, Samples]:
    """Each chain's samples that have a stack, once it has been compiled."""
    for name in names:
        perform(target, name, 0.01)
    return trace_chains(daemon, target, names, lambda name: perform(target, name, seconds)["threads"][0])


def assert_exact(samples: Samples, name: str) -> None:
    assert_chain(samples, CHAINS[name]._replace(root=("Run", "Repeat")), least_samples=500, most_wrong=0.01)


def assert_types(daemon, target, managed="Managed", native="External") -> None:
    session = daemon.session(target, "interval=0.25;mode=cpu")
    perform(target, "cpu-phases", 0.5)
    samples = session.finish().samples.running()
    loop, call = samples.under("Game!SelfTimed.Count(int32)"), samples.under("helper_spin")
    print(f"loop {loop.type_share(managed):.1f}% {managed}, P/Invoke {call.type_share(native):.1f}% {native}")
    assert min(len(loop), len(call)) >= 100, samples.describe()
    assert loop.type_share(managed) >= 99 and call.type_share(native) >= 99, samples.describe()


def listed(daemon) -> dict:
    [entry] = daemon.ctl_json("ps")["targets"]
    return entry


def test_mono_is_traced(lab):
    target = mono.start(lab, "6.8", user=NOBODY)
    daemon = lab.daemon(target, flags=UNGOVERNED)
    for name, samples in run_chains(daemon, target, ["sort", "library"]).items():
        assert_exact(samples, name)
    assert_types(daemon, target)
    entry = listed(daemon)
    assert (entry["name"], entry["runtime"]["name"], entry["reason"]) == ("Game", "Mono", None)
    assert entry["runtime"]["version"].startswith("6.8.")


@full
@both_versions
@pytest.mark.parametrize("form", ["jit", "aot", "boehm"])
def test_chains_are_exact(lab, version, form):
    target = mono.start(lab, version, form)
    traced = run_chains(lab.daemon(target, flags=UNGOVERNED), target, CHAINS)
    with open(f"/proc/{target.pid}/maps") as maps:
        images = {line.rpartition("/")[2].strip() for line in maps}
    assert ("Game.exe.so" in images) == (form == "aot")
    assert "mscorlib.dll.so" in images or form == "boehm"
    for name, samples in traced.items():
        assert_exact(samples, name)


@full
@both_versions
@pytest.mark.parametrize("suspension", ["hybrid", "coop"])
def test_a_loop_is_managed_and_a_pinvoke_is_external(lab, version, suspension):
    target = mono.start(lab, version, env={"MONO_THREADS_SUSPEND": suspension})
    daemon = lab.daemon(target, flags=UNGOVERNED)
    assert_types(daemon, target)
    parked = daemon.trace(target, 0.2).samples.under("System.Console.ReadLine")
    assert {sample.type for sample in parked} == {"External"}


@full
@both_versions
def test_preemptive_suspension_has_stacks_but_no_types(lab, version):
    target = mono.start(lab, version, env={"MONO_THREADS_SUSPEND": "preemptive"})
    daemon = lab.daemon(target, flags=UNGOVERNED)
    assert_types(daemon, target, "Error", "Error")
    assert_exact(run_chains(daemon, target, ["collected"])["collected"], "collected")
    assert listed(daemon)["state"] == "ready"
    assert "MONO_THREADS_SUSPEND=hybrid" in daemon.ctl("ps").stdout


@full
@both_versions
@pytest.mark.parametrize("flags", [[], ["-O=-aot"]], ids=["precompiled", "jit"])
def test_the_compiler_has_whole_and_named_stacks(lab, version, flags):
    source = lab.path(".cs")
    mono.write_sources(source, 1500)
    compiler, arguments = mono.start_compiler(lab, version, flags)
    daemon = lab.daemon(compiler, flags=UNGOVERNED)
    daemon.trace(compiler, 0)
    session = daemon.session(compiler, "interval=0.5;mode=cpu")
    arguments.write_text(f"-target:library -out:{lab.path('.dll')} {source}\n")
    assert compiler.wait() == 0, compiler.output()

    samples = read_trace(session.wait()).samples.running()
    broken = samples.where(lambda sample: not is_whole(sample))
    methods = {frame for sample in samples for frame in sample.frames if frame.startswith("mcs!Mono.CSharp.")}
    print(f"{len(samples) - len(broken)} of {len(samples)} are whole and named, in {len(methods)} methods")
    assert len(samples) >= 1000 and len(methods) >= 500
    assert len(broken) <= 0.01 * len(samples), broken.describe()
    assert samples.on_thread(compiler.pid).share("mcs!Mono.CSharp.Driver.Main(") >= 95


@full
def test_roslyn_has_whole_and_named_stacks_from_its_start(lab):
    """Mono 6.12 ships it too. Unlike mcs, it works on the thread pool."""
    source, trace, cgroup = lab.path(".cs"), lab.path(".nettrace"), lab.cgroup()
    mono.write_sources(source, 500)
    command = [mono.launcher("6.12"), mono.prefix("6.12") / "lib/mono/4.5/csc.exe", "-target:library",
               f"-out:{lab.path('.dll')}", source]
    daemon = lab.daemon(cgroup, record=True, flags=["--record-interval", "1ms", "--record-budget", "100%"])
    lab.run(command, cgroup=cgroup)
    daemon.wait_for_log("(csc) exited")
    daemon.ctl("dump", "-n", "csc", "-o", trace)

    samples = read_trace(trace).samples.running()
    # The last batch is unwound after the exit, when a method that is new in it can no longer be read.
    last_batch = max(sample.time for sample in samples) - LONGEST_BATCH_MS
    samples = samples.where(lambda sample: sample.time < last_batch)
    broken = samples.where(lambda sample: not is_whole(sample))
    print(f"{len(samples) - len(broken)} of {len(samples)} are whole and named")
    assert len(samples.under("Microsoft.CodeAnalysis.CSharp!")) >= 500
    assert len(broken) <= 0.01 * len(samples), broken.describe()


@full
@both_versions
def test_mono_is_found_when_a_host_loads_it_later(lab, version):
    host = mono.start_host(lab, version)
    daemon = lab.daemon(host, flags=UNGOVERNED)
    assert not daemon.ctl_json("ps")["targets"]
    assert host.ask("") == "ready"
    assert_exact(run_chains(daemon, host, ["sort"])["sort"], "sort")
    assert_types(daemon, host)
    main = daemon.trace(host, 0.2).samples.on_thread(host.pid).where(has_stack)
    assert all(sample.has("Game!Program.Main()") and sample.has("mono_jit_exec") and sample.has("ffi_call")
               and is_whole(sample) for sample in main) and main, main.describe(depth=40)


@full
@both_versions
@pytest.mark.parametrize("workload, callees", [
    ("churn", {"dynamicClass.CallsOdd": "Chains.Odd", "dynamicClass.CallsEven": "Chains.Even"}),
    ("unloading", {"Chains.Spins": "helper_spin", "Chains.Counts": "Helper.Count"}),
], ids=["dynamic methods", "domains"])
def test_freed_code_never_lends_its_name(lab, version, workload, callees):
    """Two methods take turns at the same addresses, and what each calls shows which of them ran."""
    target = mono.start(lab, version)
    session = lab.daemon(target, flags=UNGOVERNED).session(target, "mode=cpu")
    target.tell(f"{workload} 1000")
    time.sleep(6)
    samples = session.finish().samples.running()
    for caller, callee in callees.items():
        called = samples.under(callee)
        print(f"{len(called.under(caller))} of {len(called)} samples in {callee} name its caller")
        assert called.under(caller), samples.describe()
        for other in callees.keys() - {caller}:
            assert not called.under(other), called.under(other).describe()


@full
@both_versions
def test_stock_dotnet_trace_names_the_hot_method(lab, version):
    target = mono.start(lab, version)
    daemon = lab.daemon(target)
    target.tell("finally 1000")
    path = clients.collect(lab, daemon.socket(target), 1)
    target.kill()
    methods = [row.name for row in clients.top_n(lab, path) if not row.name.endswith(tuple(NOT_RUNNING))]
    assert methods[0] == "Game!Chains.Work(int32)"
    assert "this runtime has no EventPipe" in daemon.log


@full
@both_versions
def test_history_has_thread_names_and_why_finds_the_lines(lab, version):
    target = mono.start(lab, version)
    daemon = lab.daemon(target, record=True)
    daemon.socket(target)
    time.sleep(5)
    perform(target, "cpu-phases", 6)
    wait_for_history(daemon, target)
    target.tell("crash 1")
    target.wait()
    daemon.wait_for_log("exited abnormally")

    output = lab.path(".folded")
    daemon.ctl("dump", "-n", "Game", "--by", "thread", "--mode", "cpu", "-o", output)
    stacks = [stack for stack in ctl.folded(output.read_text()) if "SelfTimed.Count" in stack[-1]]
    assert stacks and all("[thread the worker that runs cpu-phases]" in stack for stack in stacks)

    def explain():
        findings = json.loads(daemon.ctl("why", "-n", "Game", "--json").stdout)["findings"]
        places = {finding["kind"]: (finding["method"], finding["line"]) for finding in findings}
        return "exit" in places and places
    places = wait_until(explain, "the exit to be in the history")
    assert places["exit"] == ("Chains.Crash", mono.line_of("Chains.cs", "the crash"))
    assert places["cpu"] == ("SelfTimed.Count", mono.line_of("SelfTimed.cs", "the hot loop"))
    for mode in ("allocations", "exceptions", "locks", "awaits"):
        result = daemon.ctl("dump", "-n", "Game", "--mode", mode, "-o", lab.path(".folded"))
        assert f"this runtime does not show its {mode}" in result.stderr


@full
def test_the_interpreter_is_named_as_the_reason_for_missing_frames(lab):
    target = mono.start(lab, "6.12", flags=["--interpreter"])
    daemon = lab.daemon(target)
    daemon.socket(target)
    assert "--interpreter" in listed(daemon)["reason"]


@full
def test_another_version_is_listed_with_the_reason(lab):
    launcher = lab.directory / "mono"
    original = mono.launcher("6.8").read_bytes()
    launcher.write_bytes(re.sub(rb"6\.8\.0\.(\d+\0)", rb"5.8.0.\1", original))
    shutil.copymode(mono.launcher("6.8"), launcher)
    target = lab.spawn([launcher, mono.program()])
    target.expect("ready")
    daemon = lab.daemon(target)
    daemon.wait_for_log("is not supported; run it on Mono 6.8 to 6.12")
    assert listed(daemon)["state"] == "unsupported"


@full
def test_the_sanitizers_find_nothing_while_code_comes_and_goes(lab):
    target = mono.start(lab, "6.12")
    program = testbed.BUILD / "sanitized/nettraced"
    machines.make(program.relative_to(testbed.ROOT) if program.is_relative_to(testbed.ROOT) else program)
    daemon = lab.daemon(target, flags=UNGOVERNED, program=program, prefix=["setarch", "--addr-no-randomize"])
    session = daemon.session(target)
    for workload in ("lines", "library", "emitted", "null", "churn", "unloading"):
        perform(target, workload, 0.05 if workload == "churn" else 0.3)
    assert session.finish().samples.under("Chains.Unloading")
    daemon.stop()
    assert "Sanitizer" not in daemon.log and "runtime error" not in daemon.log
