"""A managed frame says which line it is at, whose code it is, and what was inlined into it."""

import json
import re
import shutil
import socket
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from harness import deployments, testbed, workloads
from harness.lines import line_of
from harness.processes import NOBODY, wait_until

OPTIMISED = {"DOTNET_TieredCompilation": "0"}


def full(*values):
    return pytest.param(*values, marks=pytest.mark.full)


def stacks(daemon, target, *arguments):
    """The frames of each thread, innermost first, and what the user was told."""
    daemon.socket(target)
    result = daemon.ctl("stacks", "-p", target.pid, "--lines", "--json", *arguments)
    return [thread["frames"] for thread in json.loads(result.stdout)["threads"]], result.stderr


def own_calls(threads):
    """For each parked thread of Calls, the methods and lines of that class's frames above Park."""
    chains = [[(match[1], frame["line"]) for frame in frames
               if (match := re.match(r"Scenarios!Calls\W(?:\w+\.)?(\w+)\(", frame["method"]))]
              for frames in threads]
    return {tuple(chain[1:]) for chain in chains if chain and chain[0][0] == "Park"}


def assert_lines(threads):
    calls = own_calls(threads)
    innermost = {chain[0] for chain in calls}
    assert {("Plain", line_of("plain call")), ("Catching", line_of("catching call")),
            ("Handle", line_of("handler")), ("Other", line_of("other handler"))} <= innermost, calls
    assert (("Inner", line_of("inner call")), ("Outer", line_of("outer call")),
            ("Inlining", line_of("inlining call"))) in calls
    # The method that the IL names was overridden, not inlined.
    assert [chain[1] for chain in calls if chain[0][0] == "Work"] == [("CallBase", line_of("virtual call"))]
    # The compiler's call of Dispose is not part of the statement before it.
    assert [chain[1] for chain in calls if chain[0][0] == "Dispose"] == [("Disposing", None)]


def assert_no_lines(threads):
    assert {line for chain in own_calls(threads) for _, line in chain} == {None}


def start_copy(lab, change, **options):
    """Starts Calls from a folder of its own, whose PDB has been given to change()."""
    folder = shutil.copytree(testbed.scenarios().parent, lab.path())
    change(folder / "Scenarios.pdb")
    target = lab.spawn([testbed.runtime(), folder / "Scenarios.dll", "Calls"], env=OPTIMISED, **options)
    target.expect("ready")
    return target


@pytest.mark.parametrize("deployment, runtime, optimised", [
    *(("shared", runtime, True) for runtime in ["8", "9", "10", "11"]), ("shared", "10", False),
    full("shared", "8.0.0", True), full("shared", "10.0.0", True),
    full("shared", "8", False), full("single-file", "8", True), full("single-file", "10", True),
    full("single-file-compressed", "10", True), full("ready-to-run", "9", True),
    full("composite", "10", True), full("composite", "11", True), full("musl", "10", True)])
def test_a_caller_is_at_the_line_of_its_call(lab, deployment, runtime, optimised):
    target = lab.start("Calls", runtime=runtime, deployment=deployment, env=OPTIMISED if optimised else {})
    threads, told = stacks(lab.daemon(target), target)
    assert_lines(threads)
    assert "no lines" not in told

    frames = [frame for frames in threads for frame in frames]
    assert {frame["module"] for frame in frames if frame["application"]} - {"libhelper.so"} == {"Scenarios"}
    assert not [frame for frame in frames if "lambda_method" in frame["method"]]


def test_lines_are_added_later_from_the_pdb(lab):
    target = start_copy(lab, lambda pdb: pdb.unlink())
    daemon = lab.daemon(target)
    assert_no_lines(stacks(daemon, target)[0])
    calls = own_calls(stacks(daemon, target, "--symbols", testbed.scenarios().parent)[0])
    assert (("Plain", line_of("plain call")),) in calls
    assert (("Inner", line_of("inner call")), ("Outer", line_of("outer call")),
            ("Inlining", line_of("inlining call"))) in calls
    assert [chain[1] for chain in calls if chain[0][0] == "Dispose"] == [("Disposing", None)]


def change_id(pdb):
    """The id starts the PDB's first stream, whose offset comes just before its size and its name."""
    data = bytearray(pdb.read_bytes())
    name = data.index(b"#Pdb\0")
    data[int.from_bytes(data[name - 8:name - 4], "little")] ^= 1
    pdb.write_bytes(data)


@pytest.mark.parametrize("change, problem", [
    (change_id, "is from another build"),
    (lambda pdb: pdb.write_bytes(pdb.read_bytes()[:1000]), "is damaged"),
    (lambda pdb: pdb.chmod(0o600), "cannot be read"),
], ids=["other build", "cut short", "root's alone"])
def test_a_pdb_that_may_not_be_used_gives_no_lines_and_the_user_is_told(lab, change, problem):
    target = start_copy(lab, change, user=NOBODY)
    daemon = lab.daemon(target)
    threads, told = stacks(daemon, target)
    assert_no_lines(threads)
    assert f"Scenarios.pdb {problem}" in told
    daemon.wait_for_log(f"Scenarios.pdb {problem}")


def test_a_collectible_assembly_has_lines(lab):
    target = lab.start("CallsInPlugin", env=OPTIMISED)
    assert_lines(stacks(lab.daemon(target), target)[0])


@pytest.mark.parametrize("kind, is_own", [("package", False), ("project", True), ("runtimepack", False)])
def test_the_deps_json_says_whose_code_an_assembly_is(lab, kind, is_own):
    def describe(pdb):
        pdb.with_suffix(".deps.json").write_text(json.dumps({
            "runtimeTarget": {"name": "any"},
            "targets": {"any": {"Tools/1.0": {"runtime": {"lib/net8.0/Scenarios.dll": {}}}}},
            "libraries": {"Tools/1.0": {"type": kind, "sha512": ""}}}))
    target = start_copy(lab, describe)
    threads, _ = stacks(lab.daemon(target), target)
    assert {frame["application"] for frames in threads for frame in frames
            if frame["module"] == "Scenarios"} == {is_own}


def build_of(daemon, target):
    [source] = [event for event in daemon.trace(target, 0.01).events if event.name == "Source"]
    return source.payload["Build"]


def test_the_build_is_the_one_that_runs_although_its_file_was_replaced(lab):
    folder = shutil.copytree(testbed.scenarios().parent, lab.path())
    target = lab.spawn([testbed.runtime(), folder / "Scenarios.dll", "SayBuild"])
    module_id = target.read_line()
    target.expect("ready")
    shutil.copy(testbed.reader()[1], folder / "new").rename(folder / "Scenarios.dll")
    assert build_of(lab.daemon(target), target) == f"1.2.3+abc ({module_id})"


def test_the_build_is_known_of_a_process_that_starts_later(lab):
    cgroup = lab.cgroup()
    daemon = lab.daemon(cgroup)
    target = lab.spawn([*deployments.command(), "SayBuild"], cgroup=cgroup)
    module_id = target.read_line()
    assert build_of(daemon, target) == f"1.2.3+abc ({module_id})"


@pytest.mark.full
@pytest.mark.parametrize("deployment, runtime", [("single-file", "10"), ("ready-to-run", "9")])
def test_published_programs_have_a_build(lab, deployment, runtime):
    target = lab.spawn([*deployments.command(deployment, runtime), "SayBuild"])
    module_id = target.read_line()
    expected = r"bundle [\w-]{12,}" if deployment == "single-file" else rf"\S+ \({module_id}\)"
    assert re.fullmatch(expected, build_of(lab.daemon(target), target))


@pytest.mark.full
def test_an_executable_called_exe_is_not_taken_for_an_assembly(lab):
    [program] = deployments.command("single-file")
    folder = shutil.copytree(Path(program).parent, lab.path())
    target = lab.spawn([(folder / Path(program).name).rename(folder / "Scenarios.exe"), "SayBuild"])
    target.read_line()
    assert build_of(lab.daemon(target), target).startswith("bundle ")


@pytest.mark.full
def test_a_minimal_apis_compiled_expression_is_named_after_its_handler(lab):
    service, url = workloads.start_web(lab)
    daemon = lab.daemon(service)
    client = lab.enter_context(socket.create_connection(("127.0.0.1", urlsplit(url).port)))
    client.sendall(b"GET /wait/x HTTP/1.1\r\nHost: localhost\r\n\r\n")

    def sleeping_handlers():
        return [frames for frames in stacks(daemon, service)[0]
                if "Thread.Sleep" in str(frames) and "Kestrel" in str(frames)]
    wait_until(sleeping_handlers, "the handler to sleep")
    [frames] = sleeping_handlers()
    [caller] = [frame for frame in frames if "CompilerServices.Closure" in frame["method"]]
    source = (testbed.APPS / "web/Web.cs").read_text().splitlines()
    assert "<<Main>$>b__" in caller["method"] and caller["application"]
    assert "/wait/" in source[caller["line"] - 1]


@pytest.mark.full
def test_an_inlined_handler_has_a_line_only_if_no_other_makes_that_call(lab):
    service, url = workloads.start_web(lab)
    daemon = lab.daemon(service)
    callees = "Once", "Twice", "Point", "Hidden"
    for way in range(len(callees)):
        client = lab.enter_context(socket.create_connection(("127.0.0.1", urlsplit(url).port)))
        client.sendall(b"GET /choose/%d HTTP/1.1\r\nHost: localhost\r\n\r\n" % way)

    def handlers():
        found = {callee: frame for frames in stacks(daemon, service)[0] for frame in frames
                 for callee in callees
                 if "Waiting.Choose" in frame["method"] and re.search(f"Waiting.{callee}", str(frames))}
        return len(found) == len(callees) and found
    found = wait_until(handlers, "all handlers to wait")
    source = (testbed.APPS / "web/Web.cs").read_text().splitlines()
    assert "Waiting.Choose(int32)" not in str(stacks(daemon, service)), "the handler was not inlined"
    assert "Once<string>" in source[found["Once"]["line"] - 1]
    assert [found[callee]["line"] for callee in callees[1:]] == [None, None, None]
