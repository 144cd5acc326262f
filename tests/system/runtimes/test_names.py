"""Managed frames bear the runtime's own names. The oracle is its rundown of the same process."""

import collections
import os
import re
import shutil
import time
from pathlib import Path

import pytest

from harness import deployments, ipc, testbed, workloads
from harness.chains import UNGOVERNED, run_chains
from harness.processes import wait_until
from harness.traces import Function

RUNTIMES = ["8", "9", "10", "11"]
OTHER_FORMS = [
    ("shared", "8.0.0"), ("shared", "9.0.4"), ("shared", "10.0.0"), ("musl", "8.0.34"), ("musl", "10"),
    ("single-file", "8"), ("single-file", "10"), ("single-file-compressed", "10"), ("ready-to-run", "9"),
    ("composite", "8"), ("composite", "10"), ("single-file", "11"), ("composite", "11"), ("musl", "11"),
]
JIT_EVENTS = ipc.Provider(ipc.RUNTIME, keywords=0x10, level=5)
NO_EVENTS = ipc.Provider("Nothing")
# The runtime first uses up a large range of fresh addresses, unless its address space is limited.
# .NET 8 has no such setting.
PROMPT_REUSE = {"prefix": ["prlimit", f"--as={1 << 40}"], "env": {"DOTNET_InitialExecMemoryPercent": "0"}}
CALLER = "(class System.Func`1<int32>)"
GENERIC = ("Scenarios!Naming.Outer`1+Inner`1"
           "[System.Int32,System.ValueTuple`2[System.__Canon,System.DayOfWeek]].Call")

COMPILED = {
    "signature": "Scenarios!Naming.Signatures.Größe(class System.Func`1<int32>,unsigned int,int8,wchar,"
                 "float32&,void*,int32[][,],value class System.Decimal&,fnptr unmanaged cdecl void(int32),"
                 "class KeyCollection<class System.String,value class System.Nullable`1<unsigned int16>>)",
    "generic": f"{GENERIC}(!!0,class System.Func`1<int32>)",
    "shared": "Scenarios!Naming.Outer`1+Inner`1[System.__Canon,System.Guid].Call(!!0,",
    "derived": f"Scenarios!Naming.Derived`1[System.Int64].Call{CALLER}",
    "lambda": "Scenarios!Naming.Generated+<>c__DisplayClass0_0.<Lambda>b__0()",
    "local": "Scenarios!Naming.Generated.<Local>g__Function|1_0(",
    "iterator": "Scenarios!Naming.Generated+<Iterate>d__2.MoveNext()",
    "async": "Scenarios!Naming.Generated+<Await>d__3.MoveNext()",
    "catch": f"Scenarios!Naming.Funclets.Catch{CALLER}",
    "filter": f"Scenarios!Naming.Funclets.Filter{CALLER}",
    "library": "System.Private.CoreLib!System.Collections.Generic.List`1[System.__Canon].ConvertAll(",
    "stub": "dynamicClass.IL_STUB_ReversePInvoke(",
}
MADE_AT_RUN_TIME = {
    "dynamic": f"Scenarios!dynamicClass.Made 1{CALLER}",
    "expression": "Anonymously Hosted DynamicMethods Assembly!dynamicClass.lambda_method(",
    "emitted": rf"Emitted!Made.A\,\[B\]+Nested.Call{CALLER}",
    "emitted-collectible": rf"Emitted!Made.A\,\[B\]+Nested.CallBriefly{CALLER}",
    "file": f"Renamed.Plugin!Naming.Plugin.Call0000{CALLER}",
    "bytes": f"Scenarios!Naming.Plugin.Call0001{CALLER}",
    "collectible": f"Scenarios!Naming.Plugin.Call0002{CALLER}",
}
NATIVE_AOT = {
    "generic": GENERIC,
    "derived": "Scenarios!Naming.Derived`1[System.Int64].Call",
    "lambda": "Scenarios!Naming.Generated+<>c__DisplayClass0_0.<Lambda>b__0",
    "local": "Scenarios!Naming.Generated.<Local>g__Function|1_0",
    "async": "Scenarios!Naming.Generated+<Await>d__3.MoveNext",
    "catch": "Scenarios!Naming.Funclets.Catch",
}


def start_zoo(lab, *arguments, runtime="10", deployment="shared", **options):
    """The process, and the thread that is parked in each kind of method."""
    target = lab.spawn([*deployments.command(deployment, runtime), "NameZoo", *arguments], **options)
    return target, {kind: int(thread) for kind, thread in map(str.split, iter(target.read_line, "ready"))}


def copy_plugin(lab):
    return shutil.copy(testbed.scenarios(), lab.directory / "Renamed.Plugin.dll")


def replace_plugin(path):
    """As a deployment does. The new file differs only in the name of the method that is running."""
    new = path.with_suffix(".new")
    new.write_bytes(path.read_bytes().replace(b"Call0000", b"Call9999"))
    os.rename(new, path)


def snapshot(lab, target):
    return lab.daemon(target).trace(target, 0.3, "interval=50")


def assert_parked_in(trace, threads, expected):
    for kind, frame in expected.items():
        samples = trace.samples.on_thread(threads[kind])
        assert samples and samples[0].has(frame), f"{kind}:\n{samples.describe(depth=30)}"


def comparable(function):
    """The runtime numbers compiled expressions, and gives a dynamic method's types by their addresses."""
    if function.scope != "dynamicClass":
        return function
    return function._replace(
        name=re.sub(r"(?<=^lambda_method)\d+$", "", function.name),
        signature=re.sub(r"pMT: \w+|(value )?class [\w.+`]+(\[[\w.+`,\[\]]+\])?|\[\]", "",
                         function.signature))


def as_frame(function):
    return f"{function.module}!{function.scope}.{function.name}({function.signature.partition('(')[2]}"


def managed_functions(trace):
    assert not [function for function in trace.functions if re.search(r"0x\w{8}|\?", function.signature)]
    # A trace also names the methods that a line may have inlined, and those may never have been compiled.
    sampled = {frame for sample in trace.samples for frame in sample.frames}
    return {comparable(function) for function in trace.functions
            if function.signature and as_frame(function) in sampled}


def compiled_methods(trace):
    return [event.payload for event in trace.events if "MethodStartAddress" in event.payload]


def let_run(target, cpu_seconds):
    end = target.cpu_seconds() + cpu_seconds
    wait_until(lambda: target.cpu_seconds() >= end, "the target to do its work")


def rundown(lab, target):
    return set(map(comparable, lab.direct_session(target, [NO_EVENTS], rundown=True).finish().functions))


def assert_only_imports(lab, target, different):
    """A rundown leaves out the precompiled code of P/Invokes, and nothing else that is sampled."""
    if different:
        mapped = set(re.findall(r"(/\S+/([^/]+)\.dll)$", Path(f"/proc/{target.pid}/maps").read_text(), re.M))
        files = [path for path, module in mapped if module in {function.module for function in different}]
        imports = lab.run([*deployments.command(), "ListImports", *files]).stdout.splitlines()
        assert [found for found in different if f"{found.module} {found.name}" not in imports] == []


@pytest.mark.parametrize("deployment, runtime", [
    *(("shared", runtime) for runtime in RUNTIMES),
    *(pytest.param(*form, marks=pytest.mark.full) for form in OTHER_FORMS)])
def test_every_kind_of_method_has_the_runtimes_name(lab, deployment, runtime):
    plugin = copy_plugin(lab)
    target, threads = start_zoo(lab, plugin, runtime=runtime, deployment=deployment)
    replace_plugin(plugin)
    trace = snapshot(lab, target)

    assert_parked_in(trace, threads, COMPILED | MADE_AT_RUN_TIME)
    assert_only_imports(lab, target, managed_functions(trace) - rundown(lab, target))


def test_names_need_neither_diagnostics_nor_the_file(lab):
    plugin = copy_plugin(lab)
    target, threads = start_zoo(lab, plugin, env={"DOTNET_EnableDiagnostics": "0"})
    plugin.unlink()
    assert_parked_in(snapshot(lab, target), threads, COMPILED | MADE_AT_RUN_TIME)


@pytest.mark.parametrize("daemon_comes", ["before", "after"])
def test_an_assembly_overwritten_in_place_gives_no_wrong_names(lab, daemon_comes):
    program = shutil.copytree(testbed.scenarios().parent, lab.path()) / "Scenarios.dll"
    target = lab.spawn([testbed.runtime(), program, "Chains"], env={"DOTNET_TieredCompilation": "0"})
    target.expect("ready")
    target.ask("stackalloc 50")
    if daemon_comes == "before":
        daemon = lab.daemon(target, flags=UNGOVERNED)
        assert run_chains(daemon, target, ["small"])["small"].under("Chains.Third")
    # The new file differs only in its names, so the program runs on.
    with program.open("r+b") as file:
        image = file.read()
        file.seek(0)
        file.write(image.replace(b"LargeFrame\0", b"WrongFrame\0").replace(b"Third\0", b"Wrong\0"))
    time.sleep(0.1)  # The daemon checks a file at most every 20 ms.
    if daemon_comes == "after":
        daemon = lab.daemon(target, flags=UNGOVERNED)

    traced = run_chains(daemon, target, ["stackalloc", "small"])
    for samples in traced.values():
        assert samples and not samples.under("Wrong"), samples.describe()
    assert traced["stackalloc"].share("[unknown]") > 90, traced["stackalloc"].describe()
    assert traced["stackalloc"].share("System.Private.CoreLib!") > 90, "other assemblies keep their names"
    assert bool(traced["small"].under("Chains.Third")) == (daemon_comes == "before")
    daemon.wait_for_log(f"{program} was overwritten")


@pytest.mark.full
@pytest.mark.parametrize("runtime", ["10", "11"])
def test_native_aot_names_read_like_those_of_coreclr(lab, runtime):
    target, threads = start_zoo(lab, deployment="native-aot", runtime=runtime)
    assert_parked_in(snapshot(lab, target), threads, NATIVE_AOT)


def assert_names_agree(lab, target, least):
    """Methods that are freed before the rundown are known from the events of their compilation."""
    daemon = lab.daemon(target)
    oracle = lab.direct_session(target, [JIT_EVENTS], rundown=True)
    session = daemon.session(target, "mode=cpu")
    let_run(target, cpu_seconds=2)
    ours, theirs = managed_functions(session.finish()), oracle.finish()

    parts = ["MethodNamespace", "MethodName", "MethodSignature"]
    compiled = {comparable(Function("", *map(method.get, parts)))[1:] for method in compiled_methods(theirs)}
    # A minimal API's compiled expression has the name of its handler.
    different = {function for function in ours - set(map(comparable, theirs.functions))
                 if function[1:] not in compiled and "CompilerServices.Closure," not in function.signature}
    print(f"{len(ours)} names, of which {len(different)} differ")
    assert len(ours) >= least
    assert_only_imports(lab, target, different)


def test_powershell_has_the_runtimes_names(lab):
    assert_names_agree(lab, workloads.start_powershell(lab), least=300)


@pytest.mark.full
def test_asp_net_has_the_runtimes_names(lab):
    service, url = workloads.start_web(lab)
    workloads.start_load(lab, url, seconds=600)
    assert_names_agree(lab, service, least=200)


def trace_churn(lab, kind, microseconds, runtime, warm_up=False):
    """Returns the samples inside the freed methods, and how many have the right and a wrong name."""
    options = {} if kind == "dynamic-beside-one" else PROMPT_REUSE
    target = lab.start("NameChurn", kind, microseconds, runtime=runtime, **options)
    daemon = lab.daemon(target)
    if warm_up:  # A new daemon falls behind while it reads the runtime's ELF tables.
        daemon.trace(target, 0.5, "mode=cpu")
    oracle, session = lab.direct_session(target, [JIT_EVENTS]), daemon.session(target, "mode=cpu")
    let_run(target, cpu_seconds=1)
    samples = session.finish().samples.under("NameChurn.Spin")

    made = {method["MethodName"]: method["MethodStartAddress"] for method in compiled_methods(oracle.finish())
            if re.fullmatch(r"Call\d{4}", method["MethodName"])}
    addresses = set(made.values())
    assert len(addresses) < len(made), "the runtime reused no address, so this shows nothing"

    outcomes = collections.Counter()
    for sample in samples:
        numbers = [int(number) for frame in sample.frames for number in re.findall(r"\.Call(\d{4})\(", frame)]
        depth = sum("NameChurn.Descend" in frame for frame in sample.frames)
        if numbers and sample.has("NameChurn.Run("):
            outcomes["right" if numbers[0] % 5 == depth - 1 else "wrong"] += 1
    print(f"{len(samples)} samples: {dict(outcomes)}")
    return samples, outcomes


CHURN_RUNTIMES = [pytest.param("9", marks=pytest.mark.full), "10", pytest.param("11", marks=pytest.mark.full)]


@pytest.mark.parametrize("runtime", CHURN_RUNTIMES)
@pytest.mark.parametrize("kind", ["dynamic", "collectible", "emitted"])
def test_a_method_never_takes_the_name_of_one_freed_before_it(lab, kind, runtime):
    samples, outcomes = trace_churn(lab, kind, 150_000, runtime, warm_up=True)
    assert outcomes["wrong"] == 0
    assert outcomes["right"] > len(samples) / 2, samples.describe()


@pytest.mark.parametrize("runtime", CHURN_RUNTIMES)
@pytest.mark.parametrize("kind", ["dynamic", "collectible"])
def test_a_method_freed_before_it_is_read_never_takes_its_successors_name(lab, kind, runtime):
    samples, outcomes = trace_churn(lab, kind, 4000, runtime)
    assert len(samples) >= 100 and outcomes["wrong"] == 0


@pytest.mark.parametrize("runtime", [pytest.param("8", marks=pytest.mark.full), *CHURN_RUNTIMES])
def test_dynamic_methods_that_take_turns_within_one_heap_are_not_confused(lab, runtime):
    samples, outcomes = trace_churn(lab, "dynamic-beside-one", 4000, runtime)
    assert len(samples) >= 100 and outcomes["wrong"] == 0
