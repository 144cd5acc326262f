"""Targets in namespaces of their own, traced from outside by the pid that the daemon sees."""

import os
import shutil
import socket
import time
from pathlib import Path

import pytest

from harness import NOBODY, clients, containers, ipc

GC_EVENTS = [ipc.Provider(ipc.RUNTIME, keywords=1)]
COLLECTIONS = 5
POD_ID = "2c48913c-b29f-11e7-9350-020968147796"
CONTAINER_ID = "0123456789abcdef" * 4


def listed(daemon, pid):
    daemon.socket(pid)
    (entry,) = [entry for entry in daemon.ctl_json("ps")["targets"] if entry["pid"] == pid]
    return entry


def trace_collections(daemon, target, pid, count=COLLECTIONS, **options):
    session = daemon.session(pid, "mode=cpu", GC_EVENTS, **options)
    time.sleep(0.4)
    assert target.ask(count) == "collected"
    time.sleep(0.4)
    return session.finish()


def assert_traced_with_events(trace, thread, count=COLLECTIONS):
    """Samples and events agree on the thread's id and on the clock."""
    samples = trace.samples.on_thread(thread).running()
    assert samples.share("Tenant.Run") > 99 and samples.share("Tenant.Work") > 50, samples.describe()
    collections = [event for event in trace.events if event.name == "GC/Start"]
    assert [event.thread for event in collections] == [thread] * count, trace.counts
    assert samples[0].time < collections[0].time <= collections[-1].time < samples[-1].time
    assert trace.disordered == 0


def test_two_programs_that_are_both_pid_1(lab, daemon, cgroup):
    targets = [containers.start(lab, "Tenant", cgroup=cgroup, user=user) for user in (None, NOBODY)]
    for count, (target, user) in enumerate(zip(targets, (0, NOBODY)), COLLECTIONS):
        pid = containers.innermost(target)
        entry = listed(daemon, pid)
        assert (entry["inner_pid"], entry["name"], entry["uid"]) == (1, "Scenarios", user)
        assert_traced_with_events(trace_collections(daemon, target, pid, count, user=user), 1, count)
    assert len(daemon.ctl_json("ps")["targets"]) == 2


@pytest.mark.full
def test_stock_dotnet_trace(lab, daemon, cgroup):
    target = containers.start(lab, "Tenant", cgroup=cgroup)
    trace = clients.collect(lab, daemon.socket(containers.innermost(target)), 1)
    assert any("Tenant.Work" in row.name for row in clients.top_n(lab, trace, "--inclusive", count=100))


def test_two_programs_that_are_both_pid_1_and_share_a_tmpdir(lab, daemon, cgroup):
    unshare = ["unshare", "--pid", "--fork", "--mount-proc", "--kill-child"]
    # The runtime names its socket after its start time, here as a shifted clock gives it.
    first = lab.start("Idle", cgroup=cgroup, prefix=unshare)
    second = lab.start("Tenant", cgroup=cgroup,
                       prefix=[*unshare, "--time", "--monotonic=86400", "--boottime=86400"])
    assert_traced_with_events(trace_collections(daemon, second, containers.innermost(second)), 1)
    assert first.running


def test_a_user_may_trace_their_rootless_container(lab, daemon, cgroup):
    target = containers.start(lab, "Tenant", cgroup=cgroup, user=NOBODY,
                              mounts=["--uid", 0, "--gid", 0, "--cap-add", "ALL"])
    pid = containers.innermost(target)
    assert_traced_with_events(trace_collections(daemon, target, pid, user=NOBODY), 1)
    with pytest.raises(ipc.IpcError):
        daemon.session(pid, user=NOBODY - 1)


@pytest.mark.parametrize("tmpdir", ["/tmp/link/", "tmp/real"])
def test_the_socket_is_found_under_the_targets_own_tmpdir(lab, daemon, cgroup, tmpdir):
    target = containers.start(lab, "Tenant", cgroup=cgroup, mounts=[
        "--dir", "/tmp/real", "--symlink", "/tmp/real", "/tmp/link", "--chdir", "/",
        "--setenv", "TMPDIR", tmpdir])
    assert_traced_with_events(trace_collections(daemon, target, containers.innermost(target)), 1)


def test_a_daemon_in_a_pid_namespace(lab):
    cgroup = lab.cgroup()
    daemon = lab.daemon(cgroup, prefix=["unshare", "--pid", "--fork", "--mount-proc", "--kill-child"])
    lab.callback(daemon.kill)  # unshare does not pass SIGTERM on
    outsider = lab.start("Idle", cgroup=cgroup)
    target = containers.start(lab, "Tenant", cgroup=cgroup, prefix=[
        "nsenter", "--target", containers.innermost(daemon.process), "--pid", "--mount"])
    status = Path(f"/proc/{containers.innermost(target)}/status").read_text()
    pid = int(status.partition("NSpid:")[2].splitlines()[0].split()[-2])

    assert_traced_with_events(trace_collections(daemon, target, pid), 1)
    assert [entry["pid"] for entry in daemon.ctl_json("ps")["targets"]] == [pid]
    assert outsider.running


@pytest.mark.parametrize("trap", ["fifo", "device", "link out of the root"])
def test_traps_in_place_of_a_debug_file(lab, daemon, cgroup, trap):
    folder = lab.path()
    folder.mkdir()
    shutil.copy(containers.fixtures() / "stripped.so", folder / "lib.so")
    if trap == "fifo":
        os.mkfifo(folder / "lib.so.dbg")
    else:
        outside = shutil.copy(containers.fixtures() / "stripped.so.dbg", lab.path())
        (folder / "lib.so.dbg").symlink_to("/dev/zero" if trap == "device" else f"../../../{outside}")
    target = containers.start(lab, "InLibrary", "/mnt/lib.so", cgroup=cgroup,
                              mounts=["--ro-bind", folder, "/mnt"])
    samples = daemon.trace(containers.innermost(target), 0.5, "mode=cpu").samples.running()
    assert samples.under("fixture_run").share("lib.so+0x") > 90, samples.describe()


@pytest.mark.parametrize("trap", ["fifo", "link", "another process's socket"])
def test_traps_in_place_of_the_runtimes_socket(lab, daemon, cgroup, trap):
    target = containers.start(lab, "Tenant", cgroup=cgroup, mounts=["--bind", lab.tmpdir, "/tmp"])
    path = ipc.runtime_socket(1, lab.tmpdir)
    path.unlink()
    with socket.socket(socket.AF_UNIX) as decoy:
        decoy.bind(str(path if trap == "another process's socket" else lab.tmpdir / "decoy"))
        decoy.listen()
        decoy.setblocking(False)
        if trap == "fifo":
            os.mkfifo(path)
        elif trap == "link":
            path.symlink_to("decoy")

        trace = trace_collections(daemon, target, containers.innermost(target))
        assert trace.samples.running().share("Tenant.Work") > 50, trace.samples.describe()
        assert not [event for event in trace.events if event.name == "GC/Start"]
        if trap == "another process's socket":
            with decoy.accept()[0] as connection:
                assert connection.recv(1) == b""
        else:
            with pytest.raises(BlockingIOError):
                decoy.accept()


@pytest.mark.parametrize("source", ["kubelet", "pod"])
def test_a_pod_is_labelled(lab, source):
    cgroup = lab.cgroup()
    unit = f"cri-containerd-{CONTAINER_ID}.scope"
    folder = cgroup.path / f"kubepods-burstable-pod{POD_ID.replace('-', '_')}.slice" / unit
    folder.mkdir(parents=True)
    namespace = lab.path()
    namespace.write_text("from-pod")
    target = containers.start(lab, "Idle", cgroup=cgroup, env={"HOSTNAME": "web-0"}, mounts=[
        "--ro-bind", namespace, "/run/secrets/kubernetes.io/serviceaccount/namespace",
        "--symlink", "/run", "/var/run"])
    pid = containers.innermost(target)
    (folder / "cgroup.procs").write_text(str(pid))

    logs = lab.path()
    (logs / "pods" / f"from-kubelet_web-0_{POD_ID if source == 'kubelet' else 0}").mkdir(parents=True)
    daemon = lab.daemon(cgroup, prefix=[
        "unshare", "--mount", "sh", "-c", 'mount --bind "$0" /var/log && exec "$@"', logs])
    entry = listed(daemon, pid)
    assert [entry[label] for label in ("unit", "container_id", "pod_id", "pod_name", "pod_namespace")] == [
        unit, CONTAINER_ID, POD_ID, "web-0", f"from-{source}"]
