"""Who is served, and what one user can take from another."""

import grp
import signal
import struct
import time
from pathlib import Path

import pytest

from harness import ipc, requests
from harness.daemon import NETTRACECTL
from harness.processes import wait_until
from harness.requests import ACCESS_DENIED, NOT_FOUND
from harness.traces import read_trace

ROOT, OWNER, STRANGER = 0, 61001, 61002
MEMBER = grp.getgrnam("daemon").gr_gid  # the harness gives a user the group of the same number
CONFIG = "group = daemon\nmax-sessions-per-user = 8\nmax-connections-per-user = 16\n"
GC_EVENTS = ipc.Provider(ipc.RUNTIME, 1)


def listed(daemon, user):
    return requests.report(daemon.control, requests.TARGETS, user)["targets"]


def wait_for_history(daemon, pid, user):
    wait_until(lambda: any(entry["pid"] == pid and entry["history"] for entry in listed(daemon, user)),
               "history")


@pytest.fixture(scope="module")
def target(module_lab):
    return module_lab.start("Eventful", user=OWNER)


@pytest.fixture(scope="module")
def daemon(module_lab, target):
    daemon = module_lab.daemon(target, config=CONFIG, record=True)
    wait_for_history(daemon, target.pid, ROOT)
    return daemon


@pytest.mark.parametrize("user", [ROOT, OWNER, MEMBER, STRANGER])
@pytest.mark.parametrize("request_bytes, served", [
    pytest.param(requests.collect([ipc.sampler()]), {ROOT, OWNER, MEMBER}, id="samples"),
    pytest.param(requests.collect([ipc.sampler("since=1m")]), {ROOT, OWNER, MEMBER}, id="since"),
    pytest.param(requests.FOLLOW, {ROOT, OWNER, MEMBER}, id="follow"),
    pytest.param(requests.PROCESS_INFO, {ROOT, OWNER, MEMBER}, id="process-info"),
    pytest.param(requests.RESUME_RUNTIME, {ROOT, OWNER, MEMBER}, id="resume"),
    pytest.param(requests.collect([GC_EVENTS]), {ROOT, OWNER}, id="providers"),
    pytest.param(requests.ENVIRONMENT, {ROOT, OWNER}, id="relayed"),
])
def test_each_request_to_a_target(daemon, target, user, request_bytes, served):
    expected = 0 if user in served else ACCESS_DENIED
    assert requests.outcome(daemon.socket(target), request_bytes, user) == expected
    assert user in served or "access denied" in daemon.wait_for_log(f"from uid {user} ")


@pytest.mark.parametrize("user", [ROOT, OWNER, MEMBER, STRANGER])
def test_history_and_listings(daemon, target, user):
    sees = user != STRANGER
    for request in requests.history(target.pid), requests.history(name="Scenarios"):
        assert requests.outcome(daemon.control, request, user) == (0 if sees else NOT_FOUND)
    assert len(listed(daemon, user)) == sees
    with requests.start(daemon.socket(target), requests.FOLLOW)[0]:
        status = requests.report(daemon.control, requests.STATUS, user)
    assert (status["targets"]["ready"], bool(status["sessions"])) == (sees, sees)


def test_a_supplementary_group_counts(lab, daemon):
    def ps(groups):
        return lab.run(["setpriv", f"--reuid={STRANGER}", f"--regid={STRANGER}", groups,
                        lab._reachable(NETTRACECTL), "--runtime-dir", daemon.runtime_dir, "ps"]).stdout
    assert "Scenarios" in ps(f"--groups=61003,{MEMBER}") and "Scenarios" not in ps("--groups=61003")


def test_only_its_user_and_root_stop_a_session(daemon, target):
    session = daemon.session(target, user=MEMBER)
    stop = requests.stop(struct.pack("<Q", session.id))
    outcomes = [requests.outcome(session.path, stop, user) for user in (STRANGER, OWNER, ROOT)]
    assert outcomes == [ACCESS_DENIED, ACCESS_DENIED, 0]
    assert read_trace(session.wait()).samples


def test_a_member_gets_samples_only_until_a_reload_allows_more(lab, target):
    daemon = lab.daemon(target, config=CONFIG)
    before = daemon.session(target, providers=[GC_EVENTS], user=MEMBER)
    (daemon.runtime_dir.parent / "nettraced.conf").write_text(CONFIG + "group-may-forward = yes\n")
    daemon.process.send_signal(signal.SIGHUP)
    wait_until(lambda: requests.outcome(before.path, requests.collect([GC_EVENTS]), MEMBER) == 0, "a reload")
    after = daemon.session(target, providers=[GC_EVENTS], user=MEMBER)
    target.ask("stretch")
    withheld, forwarded = before.finish(), after.finish()
    assert withheld.samples.under("Eventful.MarkedStretch")
    assert "group-may-forward" in requests.notices(withheld)
    assert withheld.counts[f"{ipc.RUNTIME}/GC/Start"] == 0 < forwarded.counts[f"{ipc.RUNTIME}/GC/Start"]
    assert requests.outcome(before.path, requests.ENVIRONMENT, MEMBER) == ACCESS_DENIED


def test_only_root_samples_faster_than_the_limit(daemon, target):
    rates = [daemon.trace(target, 0, "interval=0.2", user=user).sampling_rate for user in (ROOT, OWNER)]
    assert rates == [200_000, 1_000_000]
    line = daemon.wait_for_log("clamped from 0.2 ms by min-user-interval")
    assert "clamped from 256 MB by max-buffer" in line


def test_a_user_at_every_limit_shuts_out_nobody(lab, daemon, target):
    path, request = daemon.socket(target), requests.collect([ipc.sampler("interval=100")])
    with pytest.raises(ipc.IpcError) as refusal:
        for _ in range(9):
            lab.enter_context(requests.start(path, request, MEMBER)[0])
    assert refusal.value.code == requests.QUOTA
    waiting = lab.enter_context(ipc.connect(path, OWNER))
    for _ in range(100):
        lab.enter_context(ipc.connect(path, MEMBER))
    waiting.sendall(request)
    assert ipc.read_reply(waiting)


def test_a_users_queued_bytes_are_limited(lab, target):
    daemon = lab.daemon(target, config="max-buffer = 4M\nmax-queued-per-user = 4M\n")
    request = requests.collect([ipc.Provider("Eventful", 2**64 - 1)])
    for _ in range(4):
        lab.enter_context(requests.start(daemon.socket(target), request, OWNER)[0])

    def flood_and_see():
        target.ask("flood 20")
        time.sleep(0.1)
        status = requests.report(daemon.control, requests.STATUS)
        return all(session["events_lost"] for session in status["sessions"]) and status
    assert wait_until(flood_and_see, "losses")["clients"]["queued_bytes"] < 10 << 20


def test_the_owner_is_read_afresh_for_each_request(lab):
    target = lab.start("Undumpable", user=OWNER)
    daemon = lab.daemon(target)
    assert requests.outcome(daemon.socket(target), requests.PROCESS_INFO, OWNER) == 0
    assert target.ask("now") == "0"
    assert requests.outcome(daemon.socket(target), requests.PROCESS_INFO, OWNER) == ACCESS_DENIED
    assert not listed(daemon, OWNER) and listed(daemon, ROOT)


def test_recent_history_follows_a_change_of_owner_that_no_sample_has_shown(lab):
    target = lab.start("Undumpable", user=OWNER)
    daemon = lab.daemon(target, config="record-interval = 2000\n", record=True)

    def recorder():
        return requests.report(daemon.control, requests.STATUS)["recorder"]
    wait_until(lambda: recorder()["samples"], "the first samples to be saved")
    assert target.ask("now") == "0"
    with requests.start(daemon.socket(target), requests.collect([ipc.sampler("since=1m")]))[0]:
        assert recorder()["histories"] == 2


def test_a_pid_that_another_user_takes_over_leaks_nothing(lab):
    """In a pid namespace of the test's own, where it can say which pid comes next."""
    init = lab.spawn(["unshare", "--pid", "--fork", "--kill-child", "--mount-proc",
                      "sh", "-c", "echo up; exec cat"])
    init.expect("up")
    inside = ["nsenter", f"--pid=/proc/{init.pid}/ns/pid_for_children", f"--mount=/proc/{init.pid}/ns/mnt"]
    as_pid_500 = [*inside, "sh", "-c", 'echo 499 >/proc/sys/kernel/ns_last_pid; "$@"; true', "sh"]
    cgroup = lab.cgroup()
    daemon = lab.daemon(cgroup, record=True, prefix=inside)
    lab.callback(daemon.kill)

    first = lab.start("Eventful", user=OWNER, cgroup=cgroup, prefix=as_pid_500)
    wait_for_history(daemon, 500, OWNER)
    assert daemon.trace(500, 0.1, user=OWNER).samples.under("Eventful.Run")
    early = lab.enter_context(ipc.connect(daemon.socket(500), STRANGER))
    late = lab.enter_context(ipc.connect(daemon.socket(500), OWNER))
    first.popen.stdin.close()
    first.wait()
    wait_until(lambda: not Path(daemon.runtime_dir, "500.sock").exists(), "the first socket to go")
    lab.start("Idle", user=STRANGER, cgroup=cgroup, prefix=as_pid_500)
    wait_for_history(daemon, 500, STRANGER)

    for connection in early, late:
        with pytest.raises(ipc.IpcError):
            connection.sendall(requests.collect([ipc.sampler("since=1h")]))
            ipc.read_reply(connection)
    assert requests.outcome(daemon.socket(500), requests.PROCESS_INFO, OWNER) == ACCESS_DENIED
    recent = daemon.trace(500, 0.1, "since=1h", user=STRANGER).samples
    assert recent.under("Idle.Run") and not recent.under("Eventful.Run")
    for user, own, other in (OWNER, "Eventful", "Idle"), (STRANGER, "Idle", "Eventful"):
        entry, = listed(daemon, user)
        assert entry["command_line"].endswith(own)
        for request in requests.history(500), requests.history(name="Scenarios"):
            trace = read_trace(requests.save(requests.start(daemon.control, request, user)[0], lab.path()))
            assert trace.samples.under(f"{own}.Run") and not trace.samples.under(f"{other}.Run")
