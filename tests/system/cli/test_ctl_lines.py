"""Lines in each output, and --symbols for a program that runs without its own."""

import json
import shutil

import pytest

from harness import deployments, testbed
from harness.ctl import Pprof, Server, flame_data, folded, ranking, report
from harness.processes import wait_until

SOURCE = testbed.APPS / "scenarios/Basic.cs"
LINE = next(number for number, text in enumerate(SOURCE.read_text().splitlines(), 1) if "void Park()" in text)
PARK = f"Scenarios!Busy.Park() at Basic.cs:{LINE}"


def frames(result) -> set[str]:
    return {frame for stack in folded(result.stdout) for frame in stack}


def recorded(lab, command):
    """The parked target, its daemon once that has history, and a trace."""
    target = lab.spawn([*command, "Busy", 1])
    target.expect("ready")
    daemon = lab.daemon(target, record=True)
    daemon.socket(target)
    wait_until(lambda: "[blocked]" in daemon.ctl("dump", "-p", target.pid, "-o", "-", "--format", "folded",
                                                 check=False).stdout, "history")
    return target, daemon, daemon.trace(target, 0.3).path


class TestWithThePdbOnTheHost:
    @pytest.fixture(scope="class")
    def traced(self, class_lab):
        return recorded(class_lab, deployments.command())

    def test_every_command_takes_lines(self, traced):
        target, daemon, trace = traced
        for command in (["record", "-p", target.pid, "-d", 0.3], ["dump", "-p", target.pid],
                        ["report", trace]):
            result = daemon.ctl(*command, "--lines", "-o", "-", "--format", "folded")
            assert PARK in frames(result) and "no lines" not in result.stderr
        assert f"    {PARK}\n" in daemon.ctl("stacks", "-p", target.pid, "--lines").stdout
        top = daemon.ctl("top", "-p", target.pid, "-d", 0.5, "--mode", "wall", "--frames", "app", "--lines")
        assert f"Busy.Park at Basic.cs:{LINE}" in ranking(top.stdout)

    def test_lines_change_no_frame_unless_they_are_asked_for(self, lab, traced):
        plain = folded(report(lab, traced[2], "--format", "folded").stdout)
        assert not any(" at " in frame for stack in plain for frame in stack)
        assert any("Scenarios!Busy.Park()" in stack for stack in plain)

    def test_pprof_json_and_the_page_have_them_without_being_asked(self, lab, traced):
        target, daemon, trace = traced
        report(lab, trace, "--mode", "wall", "-o", "a.pb.gz", "-o", "a.html")
        (path,) = {path for name, path, line in Pprof((lab.directory / "a.pb.gz").read_bytes()).lines
                   if (name, line) == ("Scenarios!Busy.Park()", LINE)}
        assert path.endswith("/scenarios/Basic.cs")
        assert path in flame_data((lab.directory / "a.html").read_text())["details"]
        threads = json.loads(daemon.ctl("stacks", "-p", target.pid, "--json").stdout)["threads"]
        assert {"method": "Scenarios!Busy.Park()", "module": "Scenarios", "file": path, "line": LINE,
                "application": True} in [frame for thread in threads for frame in thread["frames"]]


class TestWithoutIt:
    @pytest.fixture(scope="class")
    def traced(self, class_lab):
        copy = shutil.copytree(testbed.scenarios().parent, class_lab.path(),
                               ignore=shutil.ignore_patterns("*.pdb"))
        return recorded(class_lab, [testbed.runtime(), copy / "Scenarios.dll"])

    @pytest.fixture
    def other_build(self, lab):
        """A folder with a PDB of the right name, in which the id alone differs."""
        pdb = bytearray(testbed.scenarios().with_suffix(".pdb").read_bytes())
        header = pdb.index(b"#Pdb\0") - 8
        pdb[int.from_bytes(pdb[header:header + 4], "little")] ^= 1
        (folder := lab.path()).mkdir()
        (folder / "Scenarios.pdb").write_bytes(pdb)
        return folder

    def test_the_user_is_told_what_to_do(self, lab, traced):
        result = report(lab, traced[2], "--lines", "--format", "folded")
        assert "Scenarios!Busy.Park()" in frames(result)
        assert "Scenarios has no lines" in result.stderr and "Scenarios.pdb" in result.stderr

    def test_symbols_add_them_to_a_file_to_history_and_in_serve(self, traced, other_build):
        target, daemon, trace = traced
        symbols = ["--symbols", other_build, "--symbols", testbed.scenarios().parent]
        for command in (["report", trace], ["dump", "-p", target.pid]):
            result = daemon.ctl(*command, *symbols, "--lines", "-o", "-", "--format", "folded")
            assert PARK in frames(result) and "Scenarios.pdb" not in result.stderr
        pprof = Pprof(Server(daemon, *symbols).get(f"/{target.pid}/debug/fgprof?since=5m").body)
        assert ("Scenarios!Busy.Park()", LINE) in {(name, line) for name, _, line in pprof.lines}

    def test_a_pdb_of_another_build_or_a_damaged_one_is_not_used(self, lab, traced, other_build):
        for reason in ("does not match the build in the trace", "damaged"):
            result = report(lab, traced[2], "--symbols", other_build, "--lines", "-o", "a.html", "-o", "-",
                            "--format", "folded")
            assert not any("Basic.cs" in frame for frame in frames(result))
            assert result.stderr.count(reason) == 1 and str(other_build / "Scenarios.pdb") in result.stderr
            assert reason in flame_data((lab.directory / "a.html").read_text())["notices"]
            with (other_build / "Scenarios.pdb").open("r+b") as pdb:
                pdb.truncate(100)


@pytest.mark.full
def test_symbols_name_a_stripped_native_aot_program(lab):
    built = deployments.published("native-aot-stripped", "10")
    copy = shutil.copytree(built.parent, lab.path(), ignore=shutil.ignore_patterns("*.dbg"))
    _, _, trace = recorded(lab, [copy / built.name])
    bare = report(lab, trace, "--lines", "--format", "folded")
    assert "Busy.Park" not in bare.stdout and "no usable debug file" in bare.stderr
    assert "frames show as offsets" in bare.stderr

    (wrong := lab.path()).mkdir()
    shutil.copy(testbed.helper_library(), wrong / "Scenarios.dbg")
    result = report(lab, trace, "--symbols", wrong, "--lines", "--format", "folded")
    assert result.stdout == bare.stdout and "Scenarios.dbg does not match" in result.stderr

    result = report(lab, trace, "--symbols", built.parent, "--lines", "--names", "source", "--frames", "app",
                    "--format", "folded")
    assert f"Busy.Park at Basic.cs:{LINE}" in frames(result) and "System.Threading" not in result.stdout

    for folder, is_named in (wrong, False), (built.parent, True):
        told = report(lab, trace, "--symbols", folder, "-o", "a.html").stderr
        notices = flame_data((lab.directory / "a.html").read_text())["notices"]
        assert ("as offsets" in notices, "no usable debug file" in told) == (not is_named, not is_named)
        assert "as offsets" not in told
