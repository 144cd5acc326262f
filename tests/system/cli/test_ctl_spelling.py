"""Source names, against what the real compilers and runtimes make of tests/apps/spelling."""

import json
import re
import shutil

import pytest

from harness import deployments, testbed
from harness.ctl import Pprof, flame_data, folded, report, stock_trace

SOURCES = testbed.APPS / "spelling"
GENERATED = re.compile(r"[!+`|@$]|<>|[bdg]__|__Canon|\.c?ctor")


def csharp():
    source = SOURCES / "csharp/Program.cs"
    return testbed.built("spelling-csharp", lambda folder: testbed.compile_program(
        folder / "Spelling.dll", [source]), [source]) / "Spelling.dll"


def fsharp():
    source = SOURCES / "fsharp/Program.fs"

    def build(folder):
        tools = max(testbed.sdk_root().glob("sdk/10.*/FSharp"))
        pack = testbed.package("Microsoft.NETCore.App.Ref", testbed.full_version("8"))
        references = [tools / "FSharp.Core.dll", *testbed.files_in(pack / "ref", "*.dll")]
        testbed.run("dotnet", tools / "fsc.dll", "--nologo", "--optimize+", "--tailcalls-", "--noframework",
                    "--targetprofile:netcore", f"-o:{folder}/Spelling.dll",
                    *(f"-r:{reference}" for reference in references), source)
        shutil.copy(references[0], folder)
        shutil.copy(csharp().with_suffix(".runtimeconfig.json"), folder)
    return testbed.built("spelling-fsharp", build, [source]) / "Spelling.dll"


def native_csharp():
    properties = deployments.PUBLISHED["native-aot"] | {"AssemblyName": "Spelling"}
    return deployments.publish("spelling", "10", properties, [SOURCES / "csharp/Program.cs"]) / "Spelling"


def native_fsharp():
    return testbed.publish("spelling-fsharp-aot", SOURCES / "fsharp",
                           deployments.PUBLISHED["native-aot"]) / "Spelling"


@pytest.mark.parametrize("build", [
    csharp, fsharp, pytest.param(native_csharp, marks=pytest.mark.full),
    pytest.param(native_fsharp, marks=pytest.mark.full)])
def test_each_kind_of_method_has_the_name_in_its_source(lab, build):
    program = build()
    is_native = program.suffix != ".dll"
    target = lab.spawn([program] if is_native else [testbed.runtime(), program])
    target.expect("ready")
    n_parked = int(target.read_line())
    daemon = lab.daemon(target)
    daemon.socket(target)
    listing = json.loads(daemon.ctl("stacks", "-p", target.pid, "--names", "source", "--json").stdout)
    stacks = [(thread["name"], [frame["method"] for frame in thread["frames"]])
              for thread in listing["threads"]]
    park = next(name for _, stack in stacks for name in stack if name.endswith("Parking.Park"))
    callers = {name: stack[stack.index(park) + 1] for name, stack in stacks if park in stack}
    if is_native:
        # The main thread has the program's name, and "descend@33" cannot be told from an overload.
        callers = {"Program.Main" if name == "Spelling" else name: re.sub(r"(descend)_\d+$", r"\1", caller)
                   for name, caller in callers.items()}
    assert len(callers) == n_parked and callers == {name: name for name in callers}
    if is_native:
        return

    stock = folded(report(lab, stock_trace(lab, target), "--names", "source", "--format", "folded").stdout)
    assert {stack[stack.index(park) - 1] for stack in stock if park in stack} == set(callers)
    assert [name for stack in stock for name in stack if GENERATED.search(name)] == []


def test_no_name_in_a_stock_trace_holds_an_address(lab):
    copy = shutil.copy(testbed.scenarios(), lab.path(".dll"))
    target = lab.spawn([*deployments.command(), "NameZoo", copy])
    while target.read_line() != "ready":
        pass
    path = stock_trace(lab, target)
    assert "pMT: 0x".encode("utf-16-le") in path.read_bytes()
    report(lab, path, "-o", "a.folded", "-o", "a.pb.gz", "-o", "a.html")
    for names in ((lab.directory / "a.folded").read_text(),
                  str(Pprof((lab.directory / "a.pb.gz").read_bytes()).stacks),
                  str(flame_data((lab.directory / "a.html").read_text()))):
        assert "dynamicClass.Made 1" in names and "0x" not in names
