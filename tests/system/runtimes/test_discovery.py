"""Which processes get a socket, and when it goes again."""

import stat
import sys
from pathlib import Path

import pytest

from harness import deployments, read_trace, wait_until


def names_of(daemon, pid):
    return sorted(path.name for path in daemon.runtime_dir.iterdir()
                  if path.name == f"{pid}.sock" or f"-{pid}-" in path.name)


def assert_traced_in(daemon, target, method):
    samples = daemon.trace(target, 0.3).samples.on_thread(target.pid)
    assert samples.share(f"Scenarios!{method}") > 50, samples.describe(depth=20)


@pytest.mark.parametrize("runtime", ["8", "9", "10", "11"])
def test_process_started_after_the_daemon(lab, daemon, cgroup, runtime):
    target = lab.start("Idle", runtime=runtime, cgroup=cgroup)
    assert_traced_in(daemon, target, "Idle.Wait")


def test_sockets_come_and_go_with_their_process(lab, daemon, cgroup):
    target = lab.start("Idle", cgroup=cgroup)
    link = daemon.socket(target)
    key = Path(f"/proc/{target.pid}/stat").read_text().rpartition(")")[2].split()[19]
    assert link.resolve() == daemon.runtime_dir / f"dotnet-diagnostic-{target.pid}-{key}-socket"
    assert stat.S_IMODE(link.stat().st_mode) == 0o666
    assert stat.S_IMODE(daemon.runtime_dir.stat().st_mode) == 0o755

    target.kill()
    wait_until(lambda: not names_of(daemon, target.pid), "the sockets to go")
    assert daemon.process.running


def test_only_the_cgroup_and_those_below_it(lab, daemon, cgroup):
    outsider = lab.start("Idle")
    below = cgroup.path / "below"
    below.mkdir()
    insider = lab.start("Idle", prefix=["sh", "-c", 'echo $$ >"$0" && exec "$@"', below / "cgroup.procs"])
    assert_traced_in(daemon, insider, "Idle.Wait")
    assert not names_of(daemon, outsider.pid)


def test_only_the_named_pids_and_beyond_their_end(lab):
    named, other = lab.start("Idle"), lab.start("Idle")
    daemon = lab.daemon(named)
    assert_traced_in(daemon, named, "Idle.Wait")
    assert not names_of(daemon, other.pid)

    named.kill()
    wait_until(lambda: not names_of(daemon, named.pid), "the sockets to go")
    assert daemon.status()["targets"]["ready"] == 0
    daemon.stop()
    assert not list(daemon.runtime_dir.glob("*sock*"))


def test_runtime_loaded_long_after_exec(lab, daemon, cgroup):
    host = lab.spawn([sys.executable, "-c", deployments.LATE_HOST, *deployments.command(), "Idle"],
                     cgroup=cgroup)
    host.expect("waiting")
    with pytest.raises(TimeoutError):
        wait_until(lambda: names_of(daemon, host.pid), "a socket that must not come", timeout=3)
    host.tell("load")
    host.expect("ready")
    assert_traced_in(daemon, host, "Idle.Wait")


def test_named_pid_that_becomes_dotnet_by_exec(lab):
    script = lab.spawn(["sh", "-c", 'read -r go && exec "$@"', "sh", *deployments.command(), "Idle"])
    daemon = lab.daemon(script)
    script.tell("go")
    script.expect("ready")
    assert_traced_in(daemon, script, "Idle.Wait")


def test_exec_into_another_runtime_is_a_new_target(lab, daemon, cgroup):
    target = lab.start("ReplaceImage", *deployments.command(runtime="9"), "Idle", cgroup=cgroup)
    session = daemon.session(target)
    # Names are read from memory that exec replaces.
    name = "ReplaceImage\0Run\0".encode("utf-16-le")
    wait_until(lambda: name in session.output.read_bytes(), "the first named sample")
    target.tell("go")
    target.expect("ready")

    before = read_trace(session.wait()).samples
    assert before.under("ReplaceImage.Run") and not before.under("Idle.")
    assert_traced_in(daemon, target, "Idle.Wait")


def test_exec_into_something_else_ends_the_target(lab, daemon, cgroup):
    target = lab.start("ReplaceImage", "cat", cgroup=cgroup)
    daemon.socket(target)
    target.tell("go")
    wait_until(lambda: not names_of(daemon, target.pid), "the sockets to go")
    assert target.ask("still here") == "still here"
