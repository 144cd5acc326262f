"""No byte of a file that a target's owner cannot read reaches that owner, however the target names it.

Each route is also tried with readable files, to show that it would carry the bytes.
"""

import os
import shutil
import socket

import pytest

from harness import containers, deployments, ipc, requests, wait_until

OWNER, DAEMON = 61301, 61302
POD = "kubepods-pod2c48913c_b29f_11e7_9350_020968147796.slice"
SECRET_LABEL, SECRET_SYMBOL = "hunter2", "hidden_work"

# Puts the files $1 and $2 where the daemon looks for a pod's namespace and for the symbols of $3.
PREPARE = """
account=/var/run/secrets/kubernetes.io/serviceaccount
mount -t tmpfs none /var/run && mkdir -p $account && cp "$3" /var/run/lib.so &&
place "$1" $account/namespace && place "$2" /var/run/lib.so.dbg && shift 3 && exec "$@"
"""
PLACE = {"copy": 'cp -p "$@"', "link": 'ln -s "$@"', "bind mount": 'touch "$2" && mount --bind "$@"'}
# The modes of root's files, and of the folder that holds them.
MODES = {"readable": (0o644, 0o755), "root only": (0o600, 0o755), "root's group": (0o640, 0o755),
         "closed folder": (0o644, 0o700)}


def make_secrets(lab, modes, label=SECRET_LABEL):
    folder = lab.path()
    folder.mkdir()
    (folder / "namespace").write_text(label)
    shutil.copy(containers.fixtures() / "stripped.so.dbg", folder / "symbols")
    files = [folder / "namespace", folder / "symbols"]
    for path, mode in zip([*files, folder], [modes[0], *modes]):
        path.chmod(mode)
    return files


def start_in_pod(lab, cgroup, secrets, how, in_user_namespace):
    """With a user namespace, the owner makes the mounts, and has every capability inside."""
    (cgroup.path / POD).mkdir(exist_ok=True)
    enter_pod = ["sh", "-c", 'umask 022 && echo $$ >"$0" && exec "$@"', cgroup.path / POD / "cgroup.procs"]
    library = shutil.copy(containers.fixtures() / "stripped.so", lab.path())
    library.chmod(0o755)
    prepare = ["--mount", "sh", "-c", f"place() {{ {PLACE[how]}; }}{PREPARE}", "sh", *secrets, library]
    scenario = [*deployments.command(), "InLibrary", "/var/run/lib.so"]
    if in_user_namespace:
        target = lab.spawn(["unshare", "--map-root-user", *prepare, *scenario], user=OWNER, prefix=enter_pod)
    else:
        target = lab.spawn(scenario, user=OWNER, prefix=[*enter_pod, "unshare", *prepare])
    target.expect("ready")
    return target


def has(data, text):
    return text.encode() in data or text.encode("utf-16-le") in data


def all_that_the_owner_gets(daemon, target, access="readable"):
    """A trace, the history, the listing and the status, with their labels, names and notices."""
    session = daemon.session(target, "mode=cpu", user=OWNER)
    awaited = SECRET_SYMBOL if access == "readable" else "shop::Cart::total"
    wait_until(lambda: has(session.output.read_bytes(), awaited), "samples in the library")
    wait_until(lambda: requests.outcome(daemon.control, requests.history(target.pid), OWNER) == 0, "history")
    answers = [requests.rest(requests.start(daemon.control, request, OWNER)[0])
               for request in (requests.history(target.pid), requests.TARGETS, requests.STATUS)]
    return b"".join([session.stop().read_bytes(), *answers])


@pytest.mark.parametrize("how, in_user_namespace, access", [
    *((how, in_user_namespace, access) for how in ("link", "bind mount")
      for in_user_namespace in (False, True) for access in ("readable", "root only")),
    ("copy", False, "readable"), ("copy", False, "root only"), ("link", False, "root's group"),
    ("link", False, "closed folder"), ("link", True, "closed folder"),
])
def test_a_label_and_symbols_come_only_from_files_that_the_owner_can_read(lab, how, in_user_namespace,
                                                                          access):
    cgroup = lab.cgroup()
    daemon = lab.daemon(cgroup, record=True)
    target = start_in_pod(lab, cgroup, make_secrets(lab, MODES[access]), how, in_user_namespace)
    seen = all_that_the_owner_gets(daemon, target, access)
    assert [has(seen, SECRET_LABEL), has(seen, SECRET_SYMBOL)] == [access == "readable"] * 2


def daemon_that_cannot_take_ids(lab, cgroup):
    """It is not root, and has neither CAP_SETUID nor CAP_SETGID."""
    kept = "-all,+bpf,+perfmon,+sys_ptrace,+dac_override,+syslog,+checkpoint_restore,+sys_admin"
    return lab.daemon(cgroup, record=True, prefix=[
        "setpriv", f"--reuid={DAEMON}", f"--regid={DAEMON}", "--clear-groups",
        *(f"--{option}={kept}" for option in ("bounding-set", "inh-caps", "ambient-caps"))])


@pytest.mark.parametrize("how, in_user_namespace, access", [
    ("link", False, "readable"), ("bind mount", True, "readable"), ("bind mount", True, "root only"),
    ("link", False, "closed folder"),
])
def test_a_daemon_that_cannot_take_ids_reads_only_public_files(lab, how, in_user_namespace, access):
    """The files here are the daemon's own, as its history is."""
    cgroup = lab.cgroup()
    daemon = daemon_that_cannot_take_ids(lab, cgroup)
    secrets = make_secrets(lab, MODES[access])
    for path in *secrets, secrets[0].parent:
        os.chown(path, DAEMON, DAEMON)
    seen = all_that_the_owner_gets(daemon, start_in_pod(lab, cgroup, secrets, how, in_user_namespace), access)
    assert [has(seen, SECRET_LABEL), has(seen, SECRET_SYMBOL)] == [access == "readable"] * 2


@pytest.mark.parametrize("user", [OWNER, None])
def test_a_daemon_that_cannot_take_ids_forwards_events_and_commands(lab, user):
    cgroup = lab.cgroup()
    daemon = daemon_that_cannot_take_ids(lab, cgroup)
    (private := lab.path()).mkdir(0o700)
    os.chown(private, user or 0, user or 0)
    target = lab.start("Idle", user=user, cgroup=cgroup, env={"TMPDIR": str(private)})
    assert requests.outcome(daemon.socket(target), requests.ENVIRONMENT, user) == 0
    trace = daemon.trace(target, 0, providers=[ipc.Provider(ipc.RUNTIME, keywords=1)], user=user,
                         rundown=True)
    assert any(name.startswith(ipc.RUNTIME) for name in trace.counts), trace.counts


def test_a_label_of_the_wrong_shape_is_left_out(lab):
    cgroup = lab.cgroup()
    secrets = make_secrets(lab, MODES["readable"], label="root:x:0:0")
    target = start_in_pod(lab, cgroup, secrets, "copy", in_user_namespace=False)
    daemon = lab.daemon(cgroup)
    daemon.socket(target)
    entry, = requests.report(daemon.control, requests.TARGETS, OWNER)["targets"]
    assert entry["pod_id"] and entry["pod_namespace"] is None


def test_a_mapped_file_keeps_its_names_after_it_is_closed_to_the_owner(lab):
    library = shutil.copy(containers.fixtures() / "full.so", lab.path(".so"))
    library.chmod(0o755)
    target = lab.start("InLibrary", library, user=OWNER)
    library.chmod(0o600)
    assert has(all_that_the_owner_gets(lab.daemon(target, record=True), target), SECRET_SYMBOL)


def test_roots_socket_in_place_of_the_runtimes_is_not_connected_to(lab):
    roots = lab.enter_context(socket.socket(socket.AF_UNIX))
    roots.bind(str(path := lab.path(".sock")))
    path.chmod(0o600)
    roots.listen()
    roots.setblocking(False)
    mount_over = 'name=$TMPDIR/dotnet-diagnostic-$$-1-socket && touch "$name" && mount --bind "$0" "$name"'
    target = lab.spawn(["unshare", "--map-root-user", "--mount", "sh", "-c", f'{mount_over} && exec "$@"',
                        path, *deployments.command(), "Idle"],
                       user=OWNER, env={"DOTNET_EnableDiagnostics": "0"})
    target.expect("ready")
    with pytest.raises(ipc.IpcError):
        ipc.request(lab.daemon(target).socket(target), requests.ENVIRONMENT, OWNER)
    with pytest.raises(BlockingIOError):
        roots.accept()
