"""Lines from DWARF, in a native library and in a NativeAOT program."""

import json
import shutil

import pytest

from harness import containers, ctl, deployments, lines, testbed, wait_until

LIBRARY_SOURCE = testbed.ROOT / "tests/fixtures/library.c"
AS_FOLDED = ["--lines", "--mode", "cpu", "--format", "folded", "-o", "-"]


def library_frame(name, text):
    """How nettracectl writes the function at the one line that holds this text."""
    [number] = [number for number, line in enumerate(LIBRARY_SOURCE.read_text().splitlines(), 1)
                if text in line]
    return f"lib.so!{name} at library.c:{number}"


CALLS = ";".join([library_frame("fixture_run", "= mangled(next"),
                  library_frame("shop::Cart::total", "= HIDDEN("),
                  library_frame("hidden_work", "add_up(rounds)"), "lib.so!add_up at library.c:"])


def start_in_library(lab, files):
    folder = lab.path()
    folder.mkdir()
    for name, fixture in files.items():
        shutil.copy(containers.fixtures() / fixture, folder / name)
    target = lab.start("InLibrary", folder / "lib.so")
    return lab.daemon(target), target


def record(daemon, target):
    """A trace in which the library runs."""
    def attempt():
        trace = daemon.trace(target, 0.2)
        return trace.path if trace.samples.under("fixture_run") else None
    return wait_until(attempt, "a sample in the library")


def test_a_library_has_its_lines_and_inlined_calls(lab):
    daemon, target = start_in_library(lab, {"lib.so": "lines-stripped.so", "lib.so.dbg": "lines.so.dbg"})
    wait_until(lambda: CALLS in ctl.report(lab, record(daemon, target), *AS_FOLDED).stdout, "the lines")
    assert not daemon.trace(target, 0.2).samples.under("add_up"), "the stock tools see no inlined frames"


def test_another_builds_debug_file_is_reported_and_the_right_one_helps_later(lab):
    daemon, target = start_in_library(lab, {"lib.so": "lines-stripped.so", "lib.so.dbg": "stripped.so.dbg"})
    path = record(daemon, target)
    result = ctl.report(lab, path, *AS_FOLDED)
    assert "library.c" not in result.stdout and "hidden_work" not in result.stdout
    assert "lib.so has a debug file of another build" in result.stderr

    symbols = lab.path()
    symbols.mkdir()
    shutil.copy(containers.fixtures() / "lines.so.dbg", symbols / "lib.so.dbg")
    assert CALLS in ctl.report(lab, path, *AS_FOLDED, "--symbols", symbols).stdout


def frames_of(daemon, target, *arguments):
    result = daemon.ctl("stacks", "-p", target.pid, "--lines", "--json", *arguments)
    return [frame for thread in json.loads(result.stdout)["threads"] for frame in thread["frames"]]


@pytest.mark.full
@pytest.mark.alone
@pytest.mark.parametrize("deployment, runtime, is_deployed", [
    *(("native-aot", runtime, True) for runtime in ["8", "9", "10", "11"]),
    ("native-aot-stripped", "10", True), ("native-aot-stripped", "10", False)])
def test_native_aot_lines_get_their_shares(lab, deployment, runtime, is_deployed):
    """Live, and after the program is gone. Symbols that were not deployed are added afterwards."""
    built = deployments.published(deployment, runtime).parent
    left_out = None if is_deployed else shutil.ignore_patterns("*.dbg")
    folder = shutil.copytree(built, lab.path(), ignore=left_out)
    symbols = [] if is_deployed else ["--symbols", built]
    target = lab.spawn([folder / "Scenarios", "ThreeLoops"])
    target.expect("ready")
    daemon = lab.daemon(target, record=True, flags=lines.DAEMON_FLAGS)
    daemon.socket(target)
    wait_until(lambda: any(frame["line"] for frame in frames_of(daemon, target, *symbols)), "the lines")
    frames = frames_of(daemon, target, *symbols)
    assert {frame["module"] for frame in frames if frame["application"]} == {"Scenarios"}
    assert not [frame for frame in frames if frame["application"] and "System." in frame["method"]]

    session = daemon.session(target, "interval=1")
    truths = {method: lines.run_loops(target, method) for method in ["plain", "async"]}
    trace = session.finish()
    [source] = [event for event in trace.events if event.name == "Source"]
    assert f"Build ID: {source.payload['Build']}\n" in lab.run(["readelf", "-n", folder / "Scenarios"]).stdout
    live = ctl.report(lab, trace.path, *AS_FOLDED, *symbols).stdout
    lines.wait_for_history(daemon, target)
    target.kill()
    shutil.rmtree(folder)
    recorded = daemon.ctl("dump", "-p", target.pid, *AS_FOLDED, *symbols).stdout

    for folded in live, recorded:
        for method, truth in truths.items():
            lines.assert_shares(folded, method, truth)
