"""nettracectl in awkward places: a pipe that nobody reads, an image with no locale, and pasted input."""

import contextlib
import datetime
import os
import signal
from pathlib import Path

import pytest

from harness.ctl import folded, report, weight_under
from harness.daemon import NETTRACECTL
from harness.processes import wait_until

WITHOUT_LOCALES = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none /usr/lib/locale && exec "$@"', "sh"]


@pytest.fixture(scope="module")
def target(module_lab):
    return module_lab.start("Spiky")


@pytest.fixture(scope="module")
def daemon(module_lab, target):
    daemon = module_lab.daemon(target, record=True)
    daemon.socket(target)
    target.ask("early 300")
    daemon.ctl("dump", "-p", target.pid, "-o", "whole.nettrace")
    return daemon


@pytest.fixture
def full_pipe(lab):
    os.mkfifo(path := lab.path())
    descriptor = os.open(path, os.O_RDWR | os.O_NONBLOCK)
    lab.callback(os.close, descriptor)
    with contextlib.suppress(BlockingIOError):
        while True:
            os.write(descriptor, bytes(4096))
    return path


@pytest.mark.parametrize("arguments, number, redirection", [
    ("dump -p PID -o - --format nettrace", signal.SIGINT, ""),
    ("dump -p PID -o - --format html", signal.SIGTERM, "2>&1"),
    ("record -p PID -o - --format nettrace", signal.SIGHUP, ""),
    ("record -p PID -d 0.1 -o - --format folded", signal.SIGINT, ""),
    ("report FILE -o - --format nettrace", signal.SIGTERM, ""),
    ("top -p PID --delay 0.1", signal.SIGTERM, ""),
])
def test_one_signal_ends_a_command_whose_pipe_is_not_read(lab, daemon, target, full_pipe, arguments, number,
                                                          redirection):
    words = arguments.replace("PID", str(target.pid))
    words = words.replace("FILE", str(daemon.lab.directory / "whole.nettrace")).split()
    client = lab.spawn([NETTRACECTL, "--runtime-dir", daemon.runtime_dir, *words],
                       prefix=["env", "--default-signal", "sh", "-c", f'exec "$@" >"$0" {redirection}',
                               full_pipe])
    wait_until(lambda: "pipe_write" in Path(f"/proc/{client.pid}/wchan").read_text(), "a blocked write")
    client.send_signal(number)
    assert client.wait() == 1 and (redirection or "not being read" in client.log), client.log
    assert not list(lab.directory.glob(".nettracectl-*"))


def test_a_signal_ends_a_dump_that_the_daemon_does_not_answer(lab, daemon, target):
    with contextlib.ExitStack() as stopped:
        daemon.process.send_signal(signal.SIGSTOP)
        stopped.callback(daemon.process.send_signal, signal.SIGCONT)
        client = lab.spawn([NETTRACECTL, "--runtime-dir", daemon.runtime_dir, "dump", "-p", target.pid])
        wait_until(lambda: list(lab.directory.glob(".nettracectl-*")), "the dump to begin")
        client.send_signal(signal.SIGTERM)
        assert client.wait() == 1 and "interrupted" in client.log, client.log


def test_both_programs_keep_names_whole_without_any_locale(lab):
    target = lab.start("AwkwardName")
    daemon = lab.daemon(target, prefix=WITHOUT_LOCALES)
    path = daemon.trace(target, 0.5).path
    text = report(lab, path, "--rows", 1000, prefix=WITHOUT_LOCALES).stdout
    assert r"\u001b[31m\u202e\u000a&amp; é" in text and text == report(lab, path, "--rows", 1000).stdout
    assert "Scenarios" in daemon.ctl("ps", prefix=WITHOUT_LOCALES).stdout


@pytest.mark.parametrize("name", ["Scenarios.dll", "scenarios", "./bin/SCENARIOS.dll"])
def test_a_name_is_found_however_it_is_spelt(daemon, target, name):
    result = daemon.ctl("stacks", "-n", name)
    assert "Spiky.Park" in result.stdout and "to mean Scenarios" in result.stderr
    stacks = folded(daemon.ctl("dump", "-n", name, "-o", "-", "--format", "folded").stdout)
    assert {stack[0] for stack in stacks} == {f"[Scenarios, pid {target.pid}]"}


def test_a_part_of_a_name_gets_a_suggestion(daemon):
    assert "did you mean Scenarios?" in daemon.ctl("dump", "-n", "scenario", check=False).stderr


def test_a_time_is_taken_as_logs_and_dashboards_print_it(daemon, target):
    then = datetime.datetime.now(datetime.timezone.utc) - datetime.timedelta(minutes=30)
    for since in [f"{then:%b %e %T}", f"{then:%a %F %T} UTC", "now-1h", int(then.timestamp() * 1000),
                  "1 week"]:
        result = daemon.ctl("dump", "-p", target.pid, "--since", since, "-o", "-", "--format", "folded",
                            env={"TZ": "UTC"})
        assert weight_under(folded(result.stdout), "Spiky.Early") > 0, since
    result = daemon.ctl("dump", "-p", target.pid, "--since", "now-1M", check=False)
    assert result.returncode == 2 and "ambiguous" in result.stderr


def test_a_thread_with_no_managed_frame_keeps_its_time_when_the_daemon_leaves_native_frames_out(lab):
    target = lab.start("ForeignThread")
    daemon = lab.daemon(target, record=True)
    daemon.socket(target)

    def dump(*arguments):
        return folded(daemon.ctl("dump", "-p", target.pid, "--mode", "cpu", "-o", "-", "--format", "folded",
                                 *arguments, check=False).stdout)
    wait_until(lambda: weight_under(dump(), "helper_spin"), "a sample of the thread")
    until = ["--until", datetime.datetime.now().astimezone().isoformat()]
    everything, managed = dump(*until), dump(*until, "--frames", "managed")
    assert managed[("[no stack]",)] > 0
    assert sum(managed.values()) == pytest.approx(sum(everything.values()), rel=0.001)
