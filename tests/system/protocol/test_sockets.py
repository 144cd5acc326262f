"""The runtime folder: its names, its lock, and sockets that are not the daemon's."""

import os
import shutil
import signal
import socket
import stat
from pathlib import Path

import pytest

from harness import ipc, requests
from harness.daemon import NETTRACED
from harness.processes import wait_until


@pytest.fixture(scope="module")
def target(module_lab):
    return module_lab.start("Idle")


def runtimes_name(target):
    start_ticks = Path(f"/proc/{target.pid}/stat").read_text().rpartition(")")[2].split()[19]
    return f"dotnet-diagnostic-{target.pid}-{start_ticks}-socket"


def names(folder):
    return {path.name for path in folder.iterdir() if not path.name.startswith(".")}


def command(lab, target, runtime_dir):
    return [NETTRACED, "--config", "/dev/null", "--runtime-dir", runtime_dir, "--state-dir", lab.path(),
            "--no-record", "--pid", target.pid]


def test_names_and_modes_hold_whatever_the_umask(lab, target):
    daemon = lab.daemon(target, prefix=["sh", "-c", 'umask 077 && exec "$@"', "sh"])
    assert os.readlink(daemon.socket(target)) == runtimes_name(target)
    assert names(daemon.runtime_dir) == {"control.sock", f"{target.pid}.sock", runtimes_name(target)}
    modes = [stat.filemode(path.stat().st_mode)
             for path in (daemon.runtime_dir, daemon.control, daemon.socket(target))]
    assert modes == ["drwxr-xr-x", "srw-rw-rw-", "srw-rw-rw-"]

    second = lab.run(command(lab, target, daemon.runtime_dir), check=False)
    assert second.returncode != 0 and "already running" in second.stderr.splitlines()[-1]
    assert requests.outcome(daemon.socket(target), requests.PROCESS_INFO) == 0


def test_after_a_crash_its_own_stale_sockets_are_cleared_and_no_others(lab):
    target = lab.start("Idle")
    daemon = lab.daemon(target, lab.cgroup())
    daemon.socket(target)
    daemon.kill()
    replaced = daemon.runtime_dir / runtimes_name(target)
    target.kill()
    replaced.unlink()
    foreign = {replaced.name, "dotnet-diagnostic-1-2-socket", "1.sock"}
    for name in foreign:
        with socket.socket(socket.AF_UNIX) as stale:
            stale.bind(str(daemon.runtime_dir / name))
    restarted = lab.spawn([*command(lab, target, daemon.runtime_dir)[:-2], "--cgroup", lab.cgroup().path])
    wait_until(lambda: names(daemon.runtime_dir) == foreign | {"control.sock"}, "a cleared folder")
    wait_until(lambda: requests.outcome(daemon.control, requests.STATUS) == 0, "the daemon")
    restarted.popen.terminate()
    assert restarted.wait() == 0 and names(daemon.runtime_dir) == foreign


def test_in_the_targets_own_tmpdir_its_socket_is_left_alone(lab, module_lab, target):
    theirs, link = module_lab.tmpdir / runtimes_name(target), module_lab.tmpdir / f"{target.pid}.sock"
    daemon = lab.spawn(command(lab, target, module_lab.tmpdir))
    wait_until(link.exists, "our socket")
    assert requests.outcome(link, requests.STATUS) == 0 and "is left as it is" in daemon.log
    daemon.popen.terminate()
    assert daemon.wait() == 0 and not link.exists()
    assert requests.outcome(theirs, requests.STATUS) == ipc.UNKNOWN_COMMAND


def test_a_control_socket_of_anothers_is_not_replaced(lab, target):
    with socket.socket(socket.AF_UNIX) as theirs:
        theirs.bind(str(lab.tmpdir / "control.sock"))
    result = lab.run(command(lab, target, lab.tmpdir), check=False)
    assert result.returncode != 0 and "is not this daemon's" in result.stderr
    assert os.listdir(lab.tmpdir) == ["control.sock"]


def test_a_socket_from_the_service_manager_is_served_and_stays(lab, target):
    control = lab.tmpdir / "control.sock"
    daemon = lab.spawn(["systemd-socket-activate", "--listen", control, *command(lab, target, lab.tmpdir)])
    wait_until(lambda: "Listening" in daemon.log, "the socket")
    assert requests.report(control, requests.STATUS)["pid"] == daemon.pid
    daemon.popen.terminate()
    assert daemon.wait() == 0 and os.listdir(lab.tmpdir) == ["control.sock"]


DAMAGE = {
    "deleted": shutil.rmtree,
    "renamed": lambda folder: folder.rename(folder.with_name("elsewhere")),
    "one socket deleted": lambda folder: next(folder.glob("dotnet-diagnostic-*")).unlink(),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_the_sockets_come_back_after_the_folder_is_damaged(lab, target, damage):
    daemon = lab.daemon(target)
    session = daemon.session(target)
    before = names(daemon.runtime_dir)
    for repairs in 1, 2:
        shutil.rmtree(daemon.runtime_dir.with_name("elsewhere"), ignore_errors=True)
        # The daemon must not refill the folder while it is being deleted.
        daemon.process.send_signal(signal.SIGSTOP)
        DAMAGE[damage](daemon.runtime_dir)
        daemon.process.send_signal(signal.SIGCONT)
        wait_until(lambda: daemon.log.count("have been made again") == repairs, "a repair")
        assert names(daemon.runtime_dir) == before
        assert requests.outcome(daemon.socket(target), requests.PROCESS_INFO) == 0
        assert daemon.status()["sessions"]
    assert session.finish().samples.under("Idle.Wait")
    assert "already running" in lab.run(command(lab, target, daemon.runtime_dir), check=False).stderr


def test_a_folder_that_cannot_be_made_again_is_reported_and_tried_until_it_can(lab, target):
    daemon = lab.daemon(target)
    daemon.process.send_signal(signal.SIGSTOP)
    daemon.runtime_dir.rename(lab.path())
    daemon.runtime_dir.write_text("in the way")
    daemon.process.send_signal(signal.SIGCONT)
    assert "Not a directory" in daemon.wait_for_log("no client can reach the daemon")
    daemon.runtime_dir.unlink()
    daemon.wait_for_log("have been made again")
    assert requests.outcome(daemon.socket(target), requests.PROCESS_INFO) == 0


def test_a_deleted_socket_from_the_service_manager_is_replaced_by_the_daemons_own(lab, target):
    control = lab.tmpdir / "control.sock"
    daemon = lab.spawn(["systemd-socket-activate", "--listen", control, *command(lab, target, lab.tmpdir)])
    wait_until(lambda: "Listening" in daemon.log, "the socket")
    assert requests.outcome(control, requests.STATUS) == 0
    control.unlink()
    wait_until(lambda: "have been made again" in daemon.log, "a repair")
    assert requests.report(control, requests.STATUS)["pid"] == daemon.pid


def test_under_the_service_manager_it_stops_if_it_may_not_make_the_folder_again(lab, target):
    """As with ProtectSystem=strict, only the folder itself is writable."""
    folder = lab.path() / "run"
    folder.mkdir(parents=True)
    confine = 'mount --bind -o ro "$0" "$0" && mount --bind "$0/run" "$0/run" && ' \
              'mount -o remount,bind,rw "$0/run" && exec "$@"'
    daemon = lab.spawn(["systemd-socket-activate", "--listen", folder / "control.sock", "unshare", "--mount",
                        "sh", "-c", confine, folder.parent, *command(lab, target, folder)])
    wait_until(lambda: "Listening" in daemon.log, "the socket")
    assert requests.outcome(folder / "control.sock", requests.STATUS) == 0
    wait_until((folder / f"{target.pid}.sock").exists, "the target's socket")
    daemon.send_signal(signal.SIGSTOP)
    shutil.rmtree(folder)
    daemon.send_signal(signal.SIGCONT)
    assert daemon.wait() == 0 and "so that systemd starts the daemon afresh" in daemon.log
