"""What the profiler does when it cannot keep every sample: it costs too much, or a target hangs."""

import re
import shutil
import signal
import time
from pathlib import Path

import pytest

from harness import wait_until
from harness.hangs import first_opening_takes, opening_hangs
from harness.processes import NOBODY


@pytest.mark.alone
def test_the_governor_skips_ticks_keeps_the_weights_and_lets_go(lab):
    target = lab.start("Busy")
    daemon = lab.daemon(target, config="session-budget = 1%", record=True)
    greedy = daemon.session(target, "mode=cpu;interval=0.1")
    wait_until(lambda: daemon.status()["capture"]["skip"] > 5, "ticks to be skipped")
    daemon.wait_for_log("more than its budget")

    session = daemon.session(target, "mode=cpu;interval=0.1")
    before = target.cpu_seconds()
    time.sleep(4)
    used_ms = 1000 * (target.cpu_seconds() - before)
    samples = session.finish().samples.running()
    capture = daemon.status()["capture"]
    assert capture["interval_ns"] == capture["skip"] * 100_000
    assert len(samples) < used_ms / 0.5
    assert samples.weight == pytest.approx(used_ms, rel=0.05)

    greedy.stop()
    wait_until(lambda: daemon.status()["capture"]["interval_ns"] == 10_000_000, "the recorder's own rate")


def test_the_cost_reads_zero_only_while_nothing_is_sampled(lab):
    target = lab.start("Busy")
    daemon = lab.daemon(target)
    slow = daemon.session(target, "interval=10")
    wait_until(lambda: daemon.status()["capture"]["cost_share"] > 0, "a first measurement")
    assert daemon.status()["capture"]["upkeep_share"] > 0
    fast = daemon.session(target, "interval=1")
    assert daemon.status()["capture"]["cost_share"] > 0
    fast.stop()
    assert daemon.status()["capture"]["cost_share"] > 0
    slow.stop()
    wait_until(lambda: daemon.status()["capture"]["cost_share"] == 0, "no cost")
    assert daemon.status()["capture"]["upkeep_share"] == 0


def copy_helper_library(lab, scenario):
    program = re.search(r"/\S*/Scenarios.dll", Path(f"/proc/{scenario.pid}/maps").read_text())[0]
    return shutil.copy(Path(program).with_name("libhelper.so"), lab.path(".so"))


def test_a_batch_that_is_slow_but_advances_loses_nothing(lab):
    idle = lab.start("Idle")
    libraries = [copy_helper_library(lab, idle) for _ in range(6)]
    target = lab.start("LateLibrary", *libraries)
    daemon = lab.daemon(target)
    session = daemon.session(target, "mode=cpu")
    # The files are met in at most two batches, so one of them takes over 5 s.
    with first_opening_takes(2, libraries) as opened:
        target.tell("go")
        wait_until(lambda: len(opened) == len(libraries), "every library to be read")
    trace = session.finish()
    assert trace.lost == 0 and trace.samples.under("helper_spin").weight > 1000


def test_a_target_whose_files_hang_is_set_aside_and_delays_nobody(lab):
    bystander = lab.start("Busy")
    library = copy_helper_library(lab, bystander)
    hanging = lab.start("LateLibrary", library)
    daemon = lab.daemon(hanging, bystander)

    def state():
        return next(row["state"] for row in daemon.ctl_json("ps")["targets"] if row["pid"] == hanging.pid)

    session = daemon.session(hanging)
    with opening_hangs(library):
        hanging.tell("go")
        daemon.wait_for_log(f"pid {hanging.pid} is set aside")
        assert state() == "stalled"
        assert daemon.trace(bystander, 0.3).samples.share("Busy.Inner") > 0
        trace = session.finish()
        assert trace.lost > 0 and trace.samples.under("[lost]").weight > 4000

    wait_until(lambda: state() == "ready", "the target to be taken up again")
    assert daemon.trace(hanging, 0.3).samples.share("helper_spin") > 0


def test_examinations_that_hang_take_only_so_many_workers(lab):
    cgroup, program = lab.cgroup(), shutil.copy(shutil.which("cat"), lab.directory / "cat")
    known = lab.start("Busy", cgroup=cgroup)
    daemon = lab.daemon(cgroup)
    daemon.socket(known)
    # Having started no thread, they are examined only by the scan that a reload makes.
    for _ in range(41):
        assert lab.spawn([program], cgroup=cgroup).ask("up") == "up"
    with opening_hangs(program) as count_hanging:
        daemon.process.send_signal(signal.SIGHUP)
        assert "and 31 others hangs" in daemon.wait_for_log("no new target can be found")
        late = lab.start("Idle", cgroup=cgroup)
        assert daemon.trace(known, 0.3).samples.share("Busy.Inner") > 0
        wait_until(lambda: count_hanging() >= 32, "the last of them to hang")
        assert count_hanging() == 32 and not (daemon.runtime_dir / f"{late.pid}.sock").exists()
    daemon.socket(late)


def test_a_client_cannot_escape_the_governor_by_opening_sessions(lab):
    target = lab.start("Busy")
    daemon = lab.daemon(target, config="session-budget = 1%")
    daemon.session(target, "mode=cpu;interval=0.12")

    def is_throttled_between_short_sessions():
        daemon.session(target, "mode=cpu;interval=0.1").stop()
        return daemon.status()["capture"]["skip"] > 1
    wait_until(is_throttled_between_short_sessions, "ticks to be skipped")


def test_one_users_hanging_programs_do_not_keep_anothers_from_being_found(lab):
    cgroup, program = lab.cgroup(), shutil.copy(shutil.which("cat"), lab.directory / "cat")
    daemon = lab.daemon(cgroup)
    for _ in range(41):
        assert lab.spawn([program], cgroup=cgroup, user=NOBODY).ask("up") == "up"
    with opening_hangs(program) as count_hanging:
        daemon.process.send_signal(signal.SIGHUP)
        daemon.wait_for_log("no new target can be found")
        other = lab.start("Busy", cgroup=cgroup, user=NOBODY - 1)
        assert daemon.trace(other, 0.3).samples.share("Busy.Inner") > 0
        assert count_hanging() < 32
