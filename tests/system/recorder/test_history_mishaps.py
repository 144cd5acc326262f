"""A deleted state folder, a clock step, a full ring or a daemon that stops: the user is told what is lost."""

import re
import shutil
import signal
import time

import pytest

from harness.clock import SteppedClock
from harness.ctl import flame_data, folded, report, spawn_ctl, weight_under
from harness.daemon import NETTRACECTL
from harness.hangs import opening_hangs
from harness.processes import wait_until
from harness.traces import read_trace

HOUR = 3600


def dump(daemon, target, *arguments, **options):
    result = daemon.ctl("dump", "-p", target.pid, "-o", "-", "--format", "folded", *arguments, **options)
    return folded(result.stdout), result.stderr


def segments(daemon):
    return sorted(daemon.state_dir.glob("*.segment"))


@pytest.mark.parametrize("made_again", [True, False])
def test_recording_resumes_after_the_state_folder_is_deleted(lab, made_again):
    target = lab.start("Spiky")
    daemon = lab.daemon(target, record=True)
    daemon.socket(target)
    target.ask("early 300")
    wait_until(lambda: daemon.status()["recorder"]["samples"], "history on disk")
    deleted_start = daemon.status()["recorder"]["oldest_time"]
    # Stopped, the daemon cannot put a file into the folder while it is being emptied.
    daemon.process.send_signal(signal.SIGSTOP)
    shutil.rmtree(daemon.state_dir)
    if made_again:
        daemon.state_dir.mkdir()
    daemon.process.send_signal(signal.SIGCONT)

    wait_until(lambda: segments(daemon), "a file in the new folder")
    target.ask("late 300")
    assert weight_under(dump(daemon, target)[0], "Spiky.Late") > 0
    recorder = daemon.status()["recorder"]
    # The deleted history held at least one sample, so what is left starts at least an interval later.
    assert recorder["state"] == "recording" and recorder["oldest_time"] > deleted_start + 0.01
    daemon.stop()
    daemon.start()
    assert weight_under(dump(daemon, target)[0], "Spiky.Late") > 0


def test_deleted_history_stops_counting_though_nothing_is_being_recorded(lab):
    target = lab.start("Spiky")
    daemon = lab.daemon(target, record=True)
    daemon.socket(target)
    target.ask("early 100")
    target.kill()
    wait_until(lambda: (status := daemon.status()["recorder"])["samples"] and not status["targets"],
               "the history to be saved")
    shutil.rmtree(daemon.state_dir, ignore_errors=True)
    wait_until(lambda: daemon.status()["recorder"]["bytes"] == 0, "the history to stop counting")
    assert re.search(r"History +none", daemon.ctl("status").stdout)
    assert str(target.pid) not in daemon.ctl("ps").stdout


@pytest.mark.parametrize("seconds, direction", [(HOUR, "forward"), (-HOUR, "back")])
def test_a_dump_across_a_clock_step_follows_the_present_clock_and_says_so(lab, seconds, direction):
    clock, target = SteppedClock(lab), lab.start("Spiky")
    began = time.time()
    daemon = lab.daemon(target, record=True, env=clock.env)
    daemon.socket(target)
    target.ask("early 300")
    assert "clock" not in dump(daemon, target, env=clock.env)[1]
    clock.step(seconds)
    wait_until(lambda: len(segments(daemon)) > 1, "a segment under the new clock")
    stepped = clock.now()
    target.ask("late 300")

    result = daemon.ctl("dump", "-p", target.pid, "--since", "10m", "-o", "a.html", "-o", "a.folded",
                        env=clock.env)
    stacks = folded((lab.directory / "a.folded").read_text())
    assert weight_under(stacks, "Spiky.Early") > 0 and weight_under(stacks, "Spiky.Late") > 0
    assert weight_under(stacks, "Spiky.Park") / 1e6 <= time.time() - began
    page = flame_data((lab.directory / "a.html").read_text())
    assert stepped < page["startUs"] / 1e6 + page["durationUs"] / 1e6 <= clock.now()
    notice = re.search(rf"clock jumped {direction} by (1 h|60 min)", result.stderr)
    assert notice and notice[0] in page["notices"], result.stderr

    stacks, warnings = dump(daemon, target, "--since", f"@{stepped}", env=clock.env)
    assert weight_under(stacks, "Spiky.Late") > 0 == weight_under(stacks, "Spiky.Early")
    assert "clock" not in warnings


def test_a_dump_that_the_daemons_stop_cuts_short_fails_and_replaces_nothing(lab):
    target = lab.start("Spiky")
    daemon = lab.daemon(target, record=True)
    for phase in ("early", "late"):
        daemon.socket(target)
        target.ask(f"{phase} 300")
        daemon.stop()
        daemon.start()
    (lab.directory / "keep.nettrace").write_text("earlier")
    wait_until(lambda: not daemon.status()["recorder"]["loading"], "the scan")
    with opening_hangs(segments(daemon)[1]) as count_hanging:
        client = lab.spawn([NETTRACECTL, "--runtime-dir", daemon.runtime_dir, "dump", "-p", target.pid,
                            "-o", "keep.nettrace"])
        wait_until(count_hanging, "the dump to reach the second file")
        daemon.process.send_signal(signal.SIGTERM)
        assert client.wait() == 1 and "cut short: the daemon shut down" in client.log, client.log
    assert daemon.process.wait() == 0
    assert (lab.directory / "keep.nettrace").read_text() == "earlier"
    assert read_trace(lab.directory / "keep.partial.nettrace").samples.under("Spiky.Early")


def test_a_recording_that_the_daemons_stop_cuts_short_fails_and_replaces_nothing(lab):
    target = lab.start("Spiky")
    daemon = lab.daemon(target)
    daemon.socket(target)
    (lab.directory / "keep.folded").write_text("earlier")
    client = spawn_ctl(daemon, "record", "-p", target.pid, "-d", "1h", "-o", "keep.folded",
                       "-o", "a.nettrace", awaiting="recording")
    target.ask("early 300")
    daemon.stop()
    assert client.wait() == 1 and "cut short" in client.log and "process exited" not in client.log
    assert (lab.directory / "keep.folded").read_text() == "earlier"
    assert weight_under(folded((lab.directory / "keep.partial.folded").read_text()), "Spiky.Early") > 0
    assert "cut short when it was made: the daemon shut down" in report(lab, "a.partial.nettrace").stderr


def test_samples_that_a_full_ring_lost_are_counted_and_dump_advises_what_it_can(lab):
    target = lab.start("Busy")
    daemon = lab.daemon(target, record=True, config="record-interval = 0.1\nrecord-budget = 100%")
    wait_until(lambda: daemon.status()["counters"]["samples"], "a sample")

    def overflow_the_ring(seconds):
        daemon.process.send_signal(signal.SIGSTOP)
        time.sleep(seconds)
        daemon.process.send_signal(signal.SIGCONT)
        time.sleep(0.5)
        return daemon.status()["counters"]["lost"]["ring_full"]
    # How long the ring lasts depends on the number of CPUs, and on how much of one the target gets.
    assert any(map(overflow_the_ring, (1, 4, 16, 64)))

    _, warnings = dump(daemon, target)
    assert "lost" in warnings and "record-interval" in warnings and "--" not in warnings, warnings
    assert re.search(r"Recorder .* [1-9]\d* samples lost", daemon.ctl("status").stdout)


def test_status_counts_the_cpu_time_of_dumps(lab):
    target = lab.start("Spiky")
    daemon = lab.daemon(target, record=True)
    daemon.socket(target)
    target.ask("early 200")
    target.kill()
    wait_until(lambda: daemon.status()["capture"]["cost_share"] == 0, "sampling to end")

    dump(daemon, target)
    status = daemon.status()
    assert status["capture"]["cost_share"] == 0 < status["cpu_share"]
    assert re.search(r"Cost +the daemon takes [\d.]+% of the machine, dumps", daemon.ctl("status").stdout)
