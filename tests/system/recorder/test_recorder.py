"""History outlives the process and the daemon, stays within its bounds, and joins up with the present."""

import contextlib
import shutil
import signal
import time
from pathlib import Path

import pytest

from harness import clients, containers, incidents, requests, workloads
from harness.chains import is_whole
from harness.daemon import NETTRACED
from harness.hangs import opening_hangs
from harness.processes import NOBODY, wait_until
from harness.traces import read_trace

INTERVAL_MS = 10
# A stretch of work can gain or lose a sample at each end.
EDGES_MS = 3 * INTERVAL_MS
# On a busy machine the governor would otherwise make that interval longer.
UNGOVERNED = ["--record-budget", "100%"]


def dump(daemon, target, *arguments, **options):
    output = daemon.lab.tmpdir / daemon.lab.path(".nettrace").name
    daemon.ctl("dump", "-p", target.pid, "-o", output, *arguments, **options)
    return read_trace(output)


def recorder(daemon):
    return daemon.ctl_json("status")["recorder"]


def history(daemon, target):
    entries = daemon.ctl_json("ps")["targets"]
    return next((entry["history"] for entry in entries if entry["pid"] == target.pid), None)


def wait_for_history(daemon, target):
    """Until it reaches the present moment."""
    now = time.time()
    while ((history(daemon, target) or {}).get("newest_time") or 0) < now:
        assert time.time() < now + 60, daemon.log
        time.sleep(0.2)


def time_in(samples, method):
    return samples.under(method).weight


def notices(trace):
    return "\n".join(event.payload["Message"] for event in trace.events if event.name == "Notice")


def disk_usage(folder):
    total = folder.stat().st_blocks
    for file in folder.iterdir():
        with contextlib.suppress(FileNotFoundError):
            total += file.stat().st_blocks
    return total * 512


class TestAfterACrash:
    """A program has a spike and exits, another carries on, and the daemon is killed and restarted."""

    @pytest.fixture(scope="class", autouse=True)
    def story(self, class_lab, request):
        story = request.cls
        story.gone, story.living = class_lab.start("Spiky"), class_lab.start("Spiky")
        story.daemon = daemon = class_lab.daemon(story.gone, story.living, record=True, flags=UNGOVERNED)
        daemon.socket(story.gone), daemon.socket(story.living)
        story.gone.ask("early 300")
        story.since = time.time()
        story.spike_ms = int(story.gone.ask("late 3000"))
        story.until = time.time()
        story.gone.tell("exit")
        story.gone.wait()
        time.sleep(5)
        daemon.kill()
        story.killed = time.time()
        daemon.start()
        daemon.socket(story.living)
        story.back = time.time()
        story.living.ask("late 200")
        wait_for_history(daemon, story.living)

    def test_the_spike_is_on_top_in_dotnet_trace(self, class_lab):
        trace = dump(self.daemon, self.gone, "--since", f"@{self.since}", "--until", f"@{self.until}",
                     "--mode", "cpu")
        # Time off the CPU has a row of its own, which a busy machine can put first.
        rows = [row for row in clients.top_n(class_lab, trace.path) if "[off-cpu]" not in row.name]
        assert "Spiky.Late" in rows[0].name, rows

    @pytest.mark.alone
    def test_the_whole_spike_is_there_and_a_range_holds_its_own_time_and_no_other(self):
        trace = dump(self.daemon, self.gone)
        assert time_in(trace.samples, "Spiky.Late") == pytest.approx(self.spike_ms, abs=EDGES_MS)
        assert (trace.sampling_rate, trace.disordered) == (INTERVAL_MS * 1_000_000, 0)
        assert time_in(dump(self.daemon, self.living).samples, "Spiky.Late") == pytest.approx(200, abs=100)

        samples = dump(self.daemon, self.gone, "--since", f"@{self.since + 1}",
                       "--until", f"@{self.since + 2}").samples
        spike = samples.on_thread(self.gone.pid)
        assert spike.weight == pytest.approx(1000, abs=2)
        assert spike.share("Spiky.Late") == pytest.approx(100), spike.describe()
        assert samples.under("Spiky.Park").weight == pytest.approx(1000, abs=2)
        assert not samples.under("Spiky.Early")

    def test_at_most_five_seconds_are_lost_and_they_are_marked(self):
        trace = dump(self.daemon, self.living)
        parked = trace.samples.on_thread(trace.samples.under("Spiky.Park")[0].thread)
        downtime_ms = 1000 * (self.back - self.killed)
        assert 0 < parked.under("[lost]").weight <= 5000 + downtime_ms, parked.describe()
        assert parked.share("[lost]") + parked.share("Spiky.Park") > 99.5
        assert trace.samples.under("Spiky.Late")
        assert "was not recorded" in notices(trace)

    def test_a_second_daemon_is_refused_the_folder(self, class_lab):
        config = class_lab.path(".conf")
        config.touch()
        result = class_lab.run([NETTRACED, "--config", config, "--runtime-dir", class_lab.path(),
                                "--state-dir", self.daemon.state_dir, "--pid", self.living.pid], check=False)
        assert result.returncode != 0
        assert len(result.stderr.splitlines()) == 1 and "--state-dir" in result.stderr, result.stderr

    def test_the_files_are_closed_to_other_users(self):
        folder = self.daemon.state_dir
        wait_until(lambda: len(list(folder.iterdir())) >= 3, "the second daemon's first file")
        assert not any(path.stat().st_mode & 0o077 for path in [folder, *folder.iterdir()])

    def test_a_corrupt_chunk_is_skipped_with_a_warning(self):
        self.daemon.stop()
        for file in self.daemon.state_dir.glob("*.segment"):
            contents = bytearray(file.read_bytes())
            contents[-40] ^= 0xFF
            file.write_bytes(contents)
        self.daemon.start()
        wait_until(lambda: history(self.daemon, self.gone), "the history")
        trace = dump(self.daemon, self.gone)
        assert trace.samples.under("Spiky.Early").weight > 0
        assert "corrupt" in notices(trace) and "corrupt" in self.daemon.log


def test_a_thread_that_blocked_before_the_oldest_history_fills_the_whole_range(lab):
    target = lab.start("Spiky")
    daemon = lab.daemon(target, record=True, config="history-age = 2s")
    daemon.socket(target)
    target.ask("early 200")
    removable = time.time()
    while (recorder(daemon)["oldest_time"] or 0) < removable:
        assert time.time() < removable + 60
        time.sleep(0.3)
    trace = dump(daemon, target)
    length = trace.samples[-1].time - trace.samples[0].time
    assert length > 1000 and not trace.samples.under("Spiky.Early")
    assert trace.samples.under("Spiky.Park").weight == pytest.approx(length, abs=1)


class TestSince:
    @pytest.fixture(autouse=True)
    def story(self, lab, request):
        story = request.instance
        story.target = lab.start("Spiky", user=NOBODY)
        story.daemon = lab.daemon(story.target, record=True, flags=UNGOVERNED)
        story.daemon.socket(story.target)
        story.early_ms = int(story.target.ask("early 500"))

    @pytest.mark.alone
    def test_history_joins_the_live_stream_with_no_gap_or_overlap(self):
        self.target.tell("late 2500")
        time.sleep(1.5)
        sessions = [self.daemon.session(self.target, f"since=5m;mode={mode}") for mode in ("wall", "cpu")]
        late_ms = int(self.target.read_line())
        wall, cpu = [session.finish() for session in sessions]

        assert time_in(wall.samples, "Spiky.Early") == pytest.approx(self.early_ms, abs=EDGES_MS)
        assert time_in(wall.samples, "Spiky.Late") == pytest.approx(late_ms, abs=EDGES_MS)
        parked = wall.samples.under("Spiky.Park")
        assert parked.weight == pytest.approx(wall.samples[-1].time - parked[0].time, abs=EDGES_MS)
        assert not wall.samples.under("[lost]") and wall.disordered == 0

        assert not cpu.samples.under("[blocked]") and not cpu.samples.under("[runnable]")
        assert cpu.samples.under("Spiky.Late").weight == pytest.approx(
            wall.samples.running().under("Spiky.Late").weight, abs=EDGES_MS)

    @pytest.mark.alone
    def test_stock_dotnet_trace_fetches_history(self, lab):
        path = clients.collect(lab, self.daemon.socket(self.target), 1,
                               "--providers", "Microsoft-DotNETCore-SampleProfiler:::since=5m")
        samples = read_trace(path).samples
        assert time_in(samples, "Spiky.Early") == pytest.approx(self.early_ms, abs=EDGES_MS)

    def test_what_a_process_does_after_it_hides_is_kept_from_its_user(self):
        # Hiding drops what is not yet saved. The first of these flushes may have begun too early.
        for _ in range(2):
            saved = recorder(self.daemon)["samples"]
            self.target.ask("late 200")
            wait_until(lambda: self.daemon.status()["recorder"]["samples"] > saved, "a flush")
        # A sample lasts until the thread's next one, so only now is the time of the early phase final.
        before = dump(self.daemon, self.target, user=NOBODY).samples.under("Spiky.Early").weight
        self.target.ask("hide")
        self.target.ask("early 1000")
        wait_for_history(self.daemon, self.target)
        after = dump(self.daemon, self.target, user=NOBODY).samples.under("Spiky.Early").weight
        assert before > 0 and after == pytest.approx(before, abs=1)


@pytest.mark.alone
def test_a_dump_reaches_the_moment_of_its_request(lab):
    target = lab.start("Spiky")
    daemon = lab.daemon(target, record=True, flags=UNGOVERNED)
    daemon.socket(target)
    assert dump(daemon, target).samples.under("Spiky.Park")
    spike_ms = int(target.ask("late 300"))
    assert time_in(dump(daemon, target).samples, "Spiky.Late") == pytest.approx(spike_ms, abs=EDGES_MS)


def test_a_dump_says_when_the_last_samples_are_overdue(lab):
    first, second = (shutil.copy(containers.fixtures() / name, lab.path(".so"))
                     for name in ("full.so", "stripped.so"))
    target = lab.start("InLibrary", first)
    daemon = lab.daemon(target, record=True)
    wait_for_history(daemon, target)
    assert "last samples" not in notices(dump(daemon, target))
    with opening_hangs(shutil.copy(first, second.with_suffix(".so.dbg"))):
        target.ask(second)
        wait_until(lambda: "the last samples are missing" in notices(dump(daemon, target)), "the notice")


def test_answers_say_when_the_state_folder_is_still_being_read(lab):
    target = lab.start("Spiky")
    daemon = lab.daemon(target, record=True)
    daemon.socket(target)
    target.ask("early 200")
    daemon.stop()
    with opening_hangs(next(daemon.state_dir.glob("*.segment"))):
        daemon.start()
        assert "still reading its state folder" in notices(daemon.trace(target, 0.1, "since=5m"))
        assert daemon.ctl_json("ps")["history_loading"] and recorder(daemon)["loading"]
        assert "still reading its state folder" in daemon.ctl("ps").stderr
        assert "still being read" in daemon.ctl("status").stdout
        assert requests.outcome(daemon.control, requests.history(target.pid)) == requests.TIMEOUT
    wait_until(lambda: not recorder(daemon)["loading"], "the end of the scan")
    trace = daemon.trace(target, 0.1, "since=5m")
    assert trace.samples.under("Spiky.Early") and "still reading" not in notices(trace)
    assert not daemon.ctl_json("ps")["history_loading"]


@pytest.mark.alone
def test_a_reload_changes_the_interval_and_keeps_the_history(lab):
    target = lab.start("Spiky")
    daemon = lab.daemon(target, record=True, flags=UNGOVERNED)
    daemon.socket(target)
    target.ask("early 200")
    (daemon.state_dir.parent / "nettraced.conf").write_text("record-interval = 5")
    daemon.process.send_signal(signal.SIGHUP)
    wait_until(lambda: recorder(daemon)["interval_ns"] == 5_000_000, "the new interval")
    wait_for_history(daemon, target)
    since = time.time()
    spike_ms = int(target.ask("late 300"))
    wait_for_history(daemon, target)
    assert dump(daemon, target).samples.under("Spiky.Early")
    trace = dump(daemon, target, "--since", f"@{since}")
    assert trace.sampling_rate == 5_000_000
    assert time_in(trace.samples, "Spiky.Late") == pytest.approx(spike_ms, abs=EDGES_MS)


@pytest.mark.alone
def test_a_full_disk_pauses_recording_and_nothing_else(lab):
    target = lab.start("Spiky")
    disk = lab.path()
    disk.mkdir()
    fill = 'mount -t tmpfs -o size=256k none "$0" && head -c 256k /dev/zero >"$0/filler" && exec "$@"'
    daemon = lab.daemon(target, record=True, flags=["--state-dir", disk, *UNGOVERNED],
                        prefix=["unshare", "--mount", "sh", "-c", fill, disk])
    assert "No space left on device" in daemon.wait_for_log("recording is paused")
    assert recorder(daemon)["state"] == "paused"
    assert daemon.trace(target, 0.2).samples.under("Spiky.Park")

    Path(f"/proc/{daemon.pid}/root{disk}/filler").unlink()
    daemon.wait_for_log("recording has resumed")
    spike_ms = int(target.ask("late 300"))
    wait_for_history(daemon, target)
    assert recorder(daemon)["state"] == "recording"
    assert time_in(dump(daemon, target).samples, "Spiky.Late") == pytest.approx(spike_ms, abs=EDGES_MS)


@pytest.mark.full
def test_a_power_cut_costs_at_most_five_seconds(lab):
    """A copy of the device holds only what was synced: the journal never commits by itself."""
    busy, idle = lab.start("Spiky"), lab.start("Spiky")
    image, copy, disk = lab.path(".img"), lab.path(".img"), lab.path()
    disk.mkdir()
    lab.run(["mkfs.ext4", "-q", image, "16M"])

    def start_on(device, **options):
        mount = f'mount -o loop,commit=3600 {device} "$0" && exec "$@"'
        return lab.daemon(busy, idle, flags=["--state-dir", disk / "state"],
                          prefix=["unshare", "--mount", "sh", "-c", mount, disk], **options)

    daemon = start_on(image, record=True)
    daemon.socket(busy), daemon.socket(idle)
    busy.ask("early 11500")
    daemon.process.send_signal(signal.SIGSTOP)
    cut = time.time()
    shutil.copy(image, copy)
    daemon.kill()

    daemon = start_on(copy)
    for target in busy, idle:
        assert wait_until(lambda: history(daemon, target), "the history")["newest_time"] > cut - 5
    assert dump(daemon, busy).samples.under("Spiky.Early").weight > 6500


@pytest.mark.full
def test_a_noisy_service_stays_under_the_cap_and_leaves_others_their_history(lab):
    cap = 256 * 1024
    group = lab.cgroup()
    daemon = lab.daemon(group, record=True, config=f"history-size = {cap} B")
    quiet = lab.start("Spiky", cgroup=group)
    daemon.socket(quiet)
    quiet.ask("early 200")
    service, url = workloads.start_web(lab, cgroup=group)
    load = workloads.start_load(lab, url, 600)
    wait_for_history(daemon, service)
    started = time.time()
    while history(daemon, service)["oldest_time"] < started + 10:
        assert load.running and disk_usage(daemon.state_dir) <= cap
        time.sleep(0.2)
    assert dump(daemon, quiet).samples.under("Spiky.Early")
    assert dump(daemon, service).samples.running().share("Microsoft.AspNetCore") > 10


@pytest.mark.full
def test_a_busy_core_of_asp_net_core_takes_under_500_mb_a_day(lab):
    service, url = workloads.start_web(lab)
    workloads.finish_load(workloads.start_load(lab, url, 10))
    daemon = lab.daemon(service, record=True, flags=UNGOVERNED)
    daemon.socket(service)
    cpu_seconds = service.cpu_seconds()
    # A whole segment, so that its names count as often as they do in a day.
    workloads.finish_load(workloads.start_load(lab, url, 120), timeout=180)
    cpu_seconds = service.cpu_seconds() - cpu_seconds
    daemon.stop()
    megabytes = disk_usage(daemon.state_dir) / cpu_seconds * 86400 / 1e6
    print(f"{megabytes:.0f} MB a day for each busy core, from {cpu_seconds:.0f} s of CPU time")
    assert megabytes < 500


@pytest.mark.full
def test_history_keeps_its_names_on_a_host_with_many_targets(lab):
    """Past 32 targets, the caches that a target's new code has filled are emptied after each batch."""
    cgroup = lab.cgroup()
    daemon = lab.daemon(cgroup, record=True, flags=UNGOVERNED)
    for _ in range(33):
        daemon.socket(lab.start("Idle", cgroup=cgroup))
    service = incidents.Incidents(lab, cgroup=cgroup)
    daemon.socket(service.process)
    with service.calling("/healthy", "/order"):
        time.sleep(10)
    samples = dump(daemon, service.process).samples.running()
    broken = samples.where(lambda sample: not is_whole(sample))
    assert len(samples) >= 300 and len(broken) <= 0.01 * len(samples), broken.describe()
    assert samples.share("Microsoft.AspNetCore") > 10
