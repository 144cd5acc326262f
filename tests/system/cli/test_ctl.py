"""Each command of nettracectl, against a real daemon and real runtimes."""

import datetime
import os
import re
import signal
import time

import pytest

from harness import deployments, ipc
from harness.ctl import Pprof, Terminal, flame_data, folded, ranking, report, spawn_ctl, weight_under
from harness.daemon import NETTRACECTL
from harness.processes import NOBODY, wait_until
from harness.traces import read_trace

HOT = "Scenarios!Busy.Inner(int32)"
PARKED = 3
CONFIG = """
[profile Slow]
description = Samples every 7 ms
providers = Microsoft-DotNETCore-SampleProfiler:::interval=7;mode=cpu
"""


@pytest.fixture(scope="module")
def busy(module_lab):
    return module_lab.start("Busy", PARKED)


@pytest.fixture(scope="module")
def daemon(module_lab, busy):
    daemon = module_lab.daemon(busy, config=CONFIG, record=True)
    daemon.socket(busy)
    return daemon


def files_in(lab) -> set[str]:
    """All that a run may have left behind, apart from the lab's own logs."""
    return {path.name for path in lab.directory.iterdir() if path.is_file() and path.suffix != ".log"}


def run(lab, daemon, *arguments, **options):
    return lab.run([NETTRACECTL, "--runtime-dir", daemon.runtime_dir, *arguments], **options)


def test_ps_and_status_describe_the_target_and_the_daemon(daemon, busy):
    row = daemon.ctl("ps").stdout.splitlines()[1].split()
    assert row[:3] == [str(busy.pid), "Scenarios", "CoreCLR"] and row[3].startswith("10.")
    assert row[-2:] == ["ready", str(daemon.socket(busy))]
    assert [target["pid"] for target in daemon.ctl_json("ps")["targets"]] == [busy.pid]

    status = daemon.ctl("status").stdout
    for expected in (f"pid {daemon.pid}", "1 ready", "ring_full", "recording every 10 ms", "resident"):
        assert expected in status
    assert daemon.ctl_json("status")["pid"] == daemon.pid


def test_profiles_lists_built_in_and_configured_ones(daemon):
    listing = daemon.ctl("profiles").stdout
    assert re.findall(r"^\S+", listing, re.MULTILINE) == ["runtime-basic", "gc", "gc-collect", "none", "Slow"]
    assert "Samples every 7 ms" in listing


def test_stacks_groups_equal_threads_and_misses_none(daemon, busy):
    threads_before = set(os.listdir(f"/proc/{busy.pid}/task"))
    groups = daemon.ctl("stacks", "-n", "Scenarios", "--frames", "managed").stdout.split("\n\n")
    parked = next(group for group in groups if "Busy.Park" in group)
    assert parked.startswith(f"{PARKED} threads, blocked, External")
    assert "kernel!" not in "".join(groups)
    listed = {tid for group in groups for tid in group.splitlines()[0].rpartition(":")[2].split()}
    assert listed >= threads_before & set(os.listdir(f"/proc/{busy.pid}/task"))
    assert re.search(rf"1 thread, runn\w+, \w+: {busy.pid}\n", next(g for g in groups if "Busy.Run" in g))


def test_record_writes_every_format_from_one_session(lab, daemon, busy):
    names = ["a.nettrace", "a.folded", "a.pb.gz", "A.HTML"]
    run(lab, daemon, "record", "-p", busy.pid, "--duration", "00:00:01", *(f"-o{name}" for name in names))
    assert files_in(lab) == set(names)

    trace = read_trace(lab.directory / "a.nettrace")
    assert any(name.startswith(ipc.RUNTIME) and "Rundown" not in name or "DCStop" in name
               for name in trace.counts), "runtime-basic has the runtime's own events"
    hot_ms = trace.samples.running().under("Busy.Inner").weight
    stacks = folded((lab.directory / "a.folded").read_text())
    assert sum(stacks.values()) / 1000 == pytest.approx(trace.samples.weight, rel=0.001)
    assert all(stack[-1] == "[blocked]" for stack in stacks if "Scenarios!Busy.Park()" in stack)
    assert weight_under(stacks, "Busy.Park") / 1000 == pytest.approx(trace.samples.under("Busy.Park").weight,
                                                                     rel=0.001)
    pprof = Pprof((lab.directory / "a.pb.gz").read_bytes())
    assert pprof.types == [("samples", "count"), ("cpu", "nanoseconds")]
    assert weight_under(pprof.stacks, HOT) / 1e6 == pytest.approx(hot_ms, rel=0.001)
    assert "Busy.Inner" in flame_data((lab.directory / "A.HTML").read_text())["frames"]

    rows = ranking(report(lab, "a.nettrace").stdout)
    assert next(iter(rows)) == HOT
    assert rows[HOT].total == pytest.approx(trace.samples.running().share("Busy.Inner"), abs=0.01)
    assert rows[HOT].managed + rows[HOT].external == pytest.approx(rows[HOT].total, abs=0.02)
    wall = ranking(report(lab, "a.nettrace", "--mode", "wall", "--inclusive", "--rows", 500).stdout)
    assert wall["Scenarios!Busy.Park()"].total == pytest.approx(trace.samples.share("Busy.Park"), abs=0.1)


def test_profiles_providers_and_options_combine(lab, daemon, busy):
    run(lab, daemon, "record", "-p", busy.pid, "-d", 0.3, "--profile", "SLOW", "-o", "profile.nettrace")
    trace = read_trace(lab.directory / "profile.nettrace")
    assert trace.sampling_rate == 7_000_000 and not trace.samples.under("[blocked]")

    run(lab, daemon, "record", "-p", busy.pid, "-d", 1, "--profile", "slow", "--interval", 2.5,
        "--providers", "e13c0d23-ccbc-4e12-931b-d9cc2eee27e4:GC+Type+GCHeapDump+GCHeapCollect:Verbose",
        "--buffersize", 8, "-o", "both.nettrace")
    trace = read_trace(lab.directory / "both.nettrace")
    assert trace.sampling_rate == 2_500_000 and trace.counts[f"{ipc.RUNTIME}/GC/Start"] > 0
    daemon.wait_for_log("buffer 8 MB")


@pytest.mark.parametrize("ending", ["\r", "\x03"], ids=["Enter", "Ctrl+C"])
def test_a_key_ends_a_recording_with_a_whole_file(lab, daemon, busy, ending):
    terminal = Terminal(lab, daemon, "record", "-n", "Scenarios", "--mode", "cpu")
    terminal.expect(r"0:\d\d, [1-9]\d+ samples")
    assert "Enter or Ctrl+C" in terminal.text
    assert all(name.startswith(".") for name in files_in(lab)), "nothing half-written has a visible name"
    terminal.press(ending)
    assert terminal.wait() == 0
    (name,) = files_in(lab)
    assert re.fullmatch(r"Scenarios-\d{8}-\d{6}\.nettrace", name)
    assert read_trace(lab.directory / name).samples.under("Busy.Inner")


def test_top_fits_the_terminal_obeys_keys_and_restores_it(lab, daemon, busy):
    terminal = Terminal(lab, daemon, "top", "-p", busy.pid, "--delay", "300ms", "--names", "runtime",
                        rows=12, columns=70)
    terminal.expect(r"METHOD\s+(\S+% +){4}Scenarios!Busy.Inner")
    terminal.press(" s")
    terminal.expect(r"(?s)by total.*METHOD(.*\n){8}")
    lines = terminal.screen.splitlines()
    assert len(lines) < 12 and max(map(len, lines[3:])) <= 70 and "…" in terminal.screen
    terminal.resize(60, 200)
    terminal.expect(r"libc\.so\.6!")
    terminal.press("m")
    terminal.expect(r"(?s)managed frames.*Busy\.Run")
    assert ".so" not in terminal.screen
    terminal.press("al")
    terminal.expect(r"(?s)app frames.*Busy\.Run")
    assert "CoreLib" not in terminal.screen
    terminal.press("q")
    assert terminal.wait() == 0
    terminal.expect(r"(?s)\x1b\[\?25h\x1b\[\?1049l.*Busy\.Inner")
    assert terminal.modes() == terminal.modes_before


def test_top_without_a_terminal_prints_plain_tables(daemon, busy):
    output = daemon.ctl("top", "-p", busy.pid, "--duration", 1, "--delay", 0.4, "--rows", 1).stdout
    assert "\x1b" not in output and output.count("METHOD") >= 2
    hot = ranking(output)["Busy.Inner"]
    assert hot.managed > hot.external


def test_top_prints_no_table_twice(daemon, busy):
    output = daemon.ctl("top", "-p", busy.pid, "--duration", 1.1, "--delay", 1, "--mode", "wall").stdout
    tables = output.split(f"Scenarios ({busy.pid})\n")[1:]
    assert 0 < len(tables) == len(set(tables))


@pytest.mark.parametrize("arguments, status, message", [
    ("frobnicate", 2, "not a command"),
    ("ps --jsno", 2, "no option --jsno"),
    ("record", 2, "-p PID, -n NAME or -- COMMAND"),
    ("record -p", 2, "--pid needs a value"),
    ("record -p PID -n Scenarios", 2, "name one process"),
    ("record -p Scenarios", 2, "-n takes a name"),
    ("record -p PID --duration soon", 2, "30s"),
    ("record -p PID --interval 0.01", 2, "0.1 to 2000"),
    ("record -p PID --mode fast", 2, "wants cpu, wall, allocations"),
    ("record -p PID --names short", 2, "source or runtime"),
    ("record -p PID --thread a --thread b", 2, "one thread at a time"),
    ("record -p PID -o keep.folded --symbols missing", 1, "cannot read the symbols in missing"),
    ("record -p PID -o keep.folded --format html", 2, "contradicts"),
    ("record -p PID -o keep.folded --format svg", 2, "nettrace, html, pprof or folded"),
    ("record -p PID -o keep.svg", 2, ".html, .pb.gz or .folded"),
    ("record -p PID -o keep.folded --profile gcc", 2, "runtime-basic, gc, gc-collect, none, Slow"),
    ("record -p PID -o keep.folded --profile none", 2, "nothing to record"),
    ("record -p PID -o keep.folded --providers Microsoft-Windows-DotNETRuntime:GCC", 2, "GCC"),
    ("record -p PID -o keep.folded -o missing/a.html", 1, "make its folder"),
    ("record -o keep.folded -n Shop", 1, "these are running: Scenarios"),
    ("record -o keep.folded -p 4194305", 1, "no process 4194305"),
    ("record -o keep.folded -- ./missing", 1, "cannot run ./missing"),
    ("record -o keep.folded -- false", 1, "ended (status 1) before"),
    ("record -p PID -o keep.folded --runtime-dir missing", 1, "systemctl start nettraced"),
    ("dump -p PID -o keep.folded --since 10", 2, "10m"),
    ("dump -p PID -o keep.folded --since 5m --until 10m", 2, "must come after"),
    ("dump -p PID -o keep.folded --since 2200-01-01", 2, "not in the past"),
    ("dump -p PID -o keep.folded --since 3h --until 2h", 1, "history"),
    ("dump -n Shop -o keep.folded", 1, "Shop"),
    ("report missing.nettrace -o keep.folded", 1, "No such file"),
    ("report keep.folded -o keep.folded", 1, "as nettrace"),
    ("report /dev/null -o keep.folded", 1, "it is empty"),
])
def test_a_failure_names_its_cause_and_leaves_files_alone(lab, daemon, busy, arguments, status, message):
    precious = "an earlier result, which took all night to catch 1\n" * 5
    (lab.directory / "keep.folded").write_text(precious)
    result = run(lab, daemon, *arguments.replace("PID", str(busy.pid)).split(), check=False)
    assert (result.returncode, result.stdout) == (status, "") and message in result.stderr, result.stderr
    assert files_in(lab) == {"keep.folded"} and (lab.directory / "keep.folded").read_text() == precious


def test_a_stranger_sees_nothing_and_is_told_why(lab, daemon, busy):
    result = run(lab, daemon, "ps", user=NOBODY)
    assert str(busy.pid) not in result.stdout and "sudo" in result.stderr
    result = run(lab, daemon, "stacks", "-p", busy.pid, user=NOBODY, check=False)
    assert result.returncode == 1 and "sudo" in result.stderr


def test_a_file_carries_the_warning_of_what_it_lacks(lab, daemon, busy):
    result = run(lab, daemon, "record", "-p", busy.pid, "-d", 0.1, "--providers",
                 "Microsoft-DotNETCore-SampleProfiler:::since=5h", "-o", "a.pb.gz", "-o", "a.html")
    comment, *_source_and_causes = Pprof((lab.directory / "a.pb.gz").read_bytes()).comments
    assert "history" in comment and comment.splitlines()[0] in result.stderr
    assert flame_data((lab.directory / "a.html").read_text())["notices"] == comment


def test_format_is_only_for_names_without_an_extension(lab, daemon, busy):
    result = run(lab, daemon, "record", "-p", busy.pid, "-d", 0.3, "-o", "a.html", "-o", "-",
                 "--format", "folded")
    assert weight_under(folded(result.stdout), "Busy.Run") > 0
    assert "Busy.Park" in flame_data((lab.directory / "a.html").read_text())["frames"]


def test_dev_stdout_adds_to_the_file_that_the_shell_opened(lab, daemon, busy):
    (lab.directory / "all.txt").write_text("earlier 1\n")
    run(lab, daemon, "record", "-p", busy.pid, "-d", 0.3, "-o", "/dev/stdout", "--format", "folded",
        prefix=["sh", "-c", '"$@" >> all.txt', "sh"])
    stacks = folded((lab.directory / "all.txt").read_text())
    assert stacks[("earlier",)] == 1 and weight_under(stacks, "Busy.Run") > 0


def test_a_write_that_fails_replaces_nothing(lab, daemon, busy):
    (lab.directory / "keep.html").write_text("earlier")
    result = run(lab, daemon, "record", "-p", busy.pid, "-d", 0.2, "--mode", "cpu", "-o", "keep.html",
                 "-o", "other.html", prefix=["prlimit", "--fsize=4096"], check=False)
    assert "cannot write other.html" in result.stderr
    assert result.returncode == 1 and "cannot write keep.html: File too large" in result.stderr
    assert files_in(lab) == {"keep.html"} and (lab.directory / "keep.html").read_text() == "earlier"


def test_the_remains_of_a_killed_daemon_are_kept_apart(lab, busy):
    daemon = lab.daemon(busy)
    daemon.socket(busy)
    earlier = {"a.nettrace", "a.partial.nettrace"}
    for name in earlier:
        (lab.directory / name).write_text("earlier")
    recorder = spawn_ctl(daemon, "record", "-p", busy.pid, "--mode", "cpu", "-o", "a.nettrace",
                         awaiting="recording")
    wait_until(lambda: any(b"I\0n\0n\0e\0r\0" in file.read_bytes() and file.stat().st_size > 8000
                           for file in lab.directory.glob(".nettracectl-*")), "some samples")
    daemon.kill()
    assert recorder.wait() == 1 and "broke off" in recorder.log
    assert files_in(lab) == {*earlier, "a.partial-2.nettrace"} and "a.partial-2.nettrace" in recorder.log
    assert all((lab.directory / name).read_text() == "earlier" for name in earlier)
    assert read_trace(lab.directory / "a.partial-2.nettrace").samples.under("Busy.Inner")


class TestCommandsAndHistory:
    @pytest.fixture(scope="class")
    def cgroup(self, class_lab):
        return class_lab.cgroup()

    @pytest.fixture(scope="class")
    def daemon(self, class_lab, cgroup):
        return class_lab.daemon(cgroup, record=True)

    def test_a_command_is_traced_through_a_script_and_gives_its_status(self, lab, daemon, cgroup):
        result = run(lab, daemon, "record", "-o", "a.folded", "--", "sh", "-c", '"$@"; exit $?', "sh",
                     *deployments.command(), "BriefJob", 2500, 7, cgroup=cgroup, check=False)
        assert result.returncode == 7, result.stderr
        assert re.search(r"missed the first [\d.]+ m?s", result.stderr)
        assert weight_under(folded((lab.directory / "a.folded").read_text()), "Phases.Burn") > 0

    def test_what_a_command_prints_stays_out_of_the_trace(self, lab, daemon, cgroup):
        result = run(lab, daemon, "record", "-o", "-", "--format", "folded", "-d", 0.3, "--",
                     "sh", "-c", 'echo chatter; exec "$@"', "sh", *deployments.command(), "Busy", 0,
                     cgroup=cgroup)
        assert "chatter" in result.stderr and "chatter" not in result.stdout

    def test_a_command_does_not_outlive_its_recording(self, lab, daemon, cgroup):
        recorder = spawn_ctl(daemon, "record", "-o", lab.directory / "a.nettrace", "--",
                             *deployments.command(), "Idle", awaiting="missed the first", cgroup=cgroup)
        pid = int(re.search(r"recording \w+ \((\d+)\)", recorder.log)[1])
        recorder.send_signal(signal.SIGTERM)
        assert recorder.wait() == 0 and not os.path.exists(f"/proc/{pid}")
        assert read_trace(lab.directory / "a.nettrace").pid == pid

    @pytest.mark.parametrize("wrapper_ends_first", [False, True])
    def test_what_a_wrapper_started_ends_with_it_and_nothing_else_does(self, lab, daemon, cgroup,
                                                                       wrapper_ends_first):
        # The first sleep is a child of nettracectl that it did not start, as with `-o >(gzip)`.
        script = 'exec 3<&0; sleep 600 & echo $!; echo $$; "$@" <&3 & wait'
        recorder = spawn_ctl(daemon, "record", "-o", lab.directory / "a.nettrace", "--", "sh", "-c", script,
                             "sh", *deployments.command(), "Idle", awaiting="missed the first", cgroup=cgroup,
                             prefix=["sh", "-c", 'sleep 600 & echo $!; exec "$@"', "sh"])
        bystander, sleeper, wrapper = (int(recorder.read_line()) for _ in range(3))
        traced = int(re.search(r"recording \w+ \((\d+)\)", recorder.log)[1])

        def running():
            pids = {int(pid) for pid in (cgroup.path / "cgroup.procs").read_text().split()}
            return pids & {bystander, sleeper, wrapper, traced}

        if wrapper_ends_first:
            os.kill(wrapper, signal.SIGKILL)
            wait_until(lambda: wrapper not in running(), "the wrapper's end")
        recorder.send_signal(signal.SIGTERM)
        assert recorder.wait() == 0 and running() == {bystander}
        os.kill(bystander, signal.SIGKILL)

    def test_dump_picks_a_range_of_a_process_that_has_gone(self, lab, daemon, cgroup):
        target = lab.start("Phases", cgroup=cgroup)
        daemon.socket(target)
        target.ask("Calm 500")
        time.sleep(0.1)
        middle = datetime.datetime.now().astimezone()
        time.sleep(0.1)
        target.ask("Spike 500")
        twin = lab.start("Idle", cgroup=cgroup)
        daemon.socket(twin)
        result = run(lab, daemon, "stacks", "-n", "Scenarios", check=False)
        assert result.returncode == 2 and all(f"({one.pid})" in result.stderr for one in (target, twin))
        target.kill()
        wait_until(lambda: re.search(rf"\n{target.pid} .*exited", daemon.ctl("ps").stdout), "its exit")
        assert "dump -p" in run(lab, daemon, "top", "-p", target.pid, check=False).stderr

        def dump(*arguments):
            return folded(run(lab, daemon, "dump", "-o", "-", "--format", "folded", *arguments).stdout)

        before = dump("-p", target.pid, "--since", "1m", "--until", middle.isoformat())
        after = dump("-p", target.pid, "--since", middle.strftime("%H:%M:%S.%f"))
        assert weight_under(before, "Phases.Calm") > 0 == weight_under(before, "Phases.Spike")
        assert weight_under(after, "Phases.Spike") > 0 == weight_under(after, "Phases.Calm")
        run(lab, daemon, "dump", "-p", target.pid, "--mode", "cpu", "--frames", "managed", "-o", "a.nettrace")
        samples = read_trace(lab.directory / "a.nettrace").samples
        assert samples.under("Phases.Spike") and not samples.under("[blocked]") and not samples.under("libc")
        roots = {f"[Scenarios, pid {target.pid}]", f"[Scenarios, pid {twin.pid}]"}
        assert roots <= {stack[0] for stack in dump("-n", "Scenarios")}
