"""What many users together, and sessions in the runtime, can take of the daemon."""

import ctypes
import grp
import os
import socket
import struct
import sys

import pytest

from harness import ipc, read_trace, requests, wait_until
from harness.processes import PATIENCE

ROOT, OWNER = 0, 61001
MEMBER = grp.getgrnam("daemon").gr_gid  # the harness gives a user the group of the same number
POOL_QUOTAS = 8
MANY = range(61100, 61200)
SAMPLES = requests.collect([ipc.sampler("interval=100")])
SILENT = requests.collect([ipc.Provider("Silent")], buffer_mb=1)


@pytest.fixture(scope="module")
def target(module_lab):
    return module_lab.start("Eventful", user=OWNER)


def start_as_member(lab, path, request, user):
    """An unread session of any user, in the daemon's group."""
    connection = lab.enter_context(ipc.connect(path, user, group=MEMBER))
    connection.sendall(request)
    ipc.read_reply(connection)
    return connection


def test_many_users_share_a_pool_of_sessions_that_shuts_out_no_other_pool(lab, target):
    daemon = lab.daemon(target, config="group = daemon\nmax-sessions-per-user = 2\n")
    path = daemon.socket(target)
    sessions = [start_as_member(lab, path, SAMPLES, user) for user in MANY[:2 * POOL_QUOTAS]]
    assert [requests.outcome(path, SAMPLES, user) for user in (MEMBER, OWNER, ROOT)] == [requests.QUOTA, 0, 0]
    assert "max-sessions-per-user" in daemon.wait_for_log("daemon's group already have 16 sessions")
    sessions[0].close()
    wait_until(lambda: requests.outcome(path, SAMPLES, MEMBER) == 0, "room for a session")


def test_many_users_share_a_pool_of_connections_where_silent_ones_give_way(lab, target):
    daemon = lab.daemon(target, config="group = daemon\nmax-connections-per-user = 4\n")
    path = daemon.socket(target)
    spared = [lab.enter_context(ipc.connect(path, user)) for user in (ROOT, MEMBER)]
    silent = [lab.enter_context(ipc.connect(path, user)) for user in MANY]
    assert requests.outcome(path, requests.PROCESS_INFO, OWNER) == 0
    for connection in spared:
        connection.sendall(requests.PROCESS_INFO)
        assert ipc.read_reply(connection)
    for connection in silent[:-4 * POOL_QUOTAS]:
        with pytest.raises(ipc.IpcError, match=f"{requests.QUOTA:#x}"):
            ipc.read_reply(connection)
    silent[-1].sendall(requests.STATUS)
    assert ipc.read_reply(silent[-1])
    daemon.wait_for_log("outside the daemon's group already have 32 connections")


def test_many_users_share_a_pool_of_unread_bytes(lab, target):
    """Each gets 3.5 MB of events, so only the pool's limit can make them lose any."""
    daemon = lab.daemon(target, config="group = daemon\ngroup-may-forward = yes\nmax-queued-per-user = 4M\n")
    request = requests.collect([ipc.Provider("Eventful", 2**64 - 1)])
    for user in MANY[:12]:
        start_as_member(lab, daemon.socket(target), request, user)
    target.ask("flood 350")
    wait_until(lambda: daemon.status()["clients"]["events_lost"], "losses")
    wait_until(lambda: daemon.status()["clients"]["queued_bytes"] < (4 * POOL_QUOTAS + 1) << 20, "no excess")


def test_one_user_leaves_half_of_a_runtimes_sessions_to_others(lab):
    target = lab.start("Idle", user=OWNER)
    daemon = lab.daemon(target)
    path = daemon.socket(target)
    sessions = [lab.enter_context(requests.start(path, SILENT, OWNER)[0]) for _ in range(32)]
    assert [requests.outcome(path, SILENT, user) for user in (OWNER, ROOT)] == [requests.QUOTA, 0]
    trace = daemon.trace(target, 0, providers=[ipc.Provider("Silent")], user=OWNER)
    assert trace.samples and "already has half of the sessions" in requests.notices(trace)
    sessions[0].close()
    wait_until(lambda: requests.outcome(path, SILENT, OWNER) == 0, "room for a session")


# The daemon takes a socket for the runtime's only if that very process listened on it.
LISTEN_AND_EXEC = """
import os, socket, sys
listener = socket.socket(socket.AF_UNIX)
listener.bind(f"{os.environ['TMPDIR']}/dotnet-diagnostic-{os.getpid()}-0-socket")
listener.listen()
os.dup2(listener.fileno(), 9)
os.execvp(sys.argv[1], sys.argv[1:])
"""


def take_listener(target):
    pidfd_getfd, process = 438, os.pidfd_open(target.pid)
    listener = socket.socket(fileno=ctypes.CDLL(None).syscall(pidfd_getfd, process, 9, 0))
    os.close(process)
    listener.settimeout(PATIENCE)
    return listener


def send_stacks(stream, megabytes):
    """A nettrace stream that has no sequence point, and is not ended."""
    def opening(name, version):
        return b"\5\5\1" + struct.pack("<III", version, version, len(name)) + name + b"\6"

    sent = (b"Nettrace\x14\0\0\0!FastSerialization.1" + opening(b"Trace", 4) +
            struct.pack("<8HQQ4I", 2025, 1, 0, 1, 0, 0, 0, 0, 0, 10**9, 8, 1, 1, 10**6) + b"\6")
    stream.sendall(sent)
    offset, size = len(sent), 1 << 16
    for number in range(1, 1 + (megabytes << 20) // size):
        head = opening(b"StackBlock", 2) + struct.pack("<I", 12 + size)
        block = head + bytes(-(offset + len(head)) % 4) + struct.pack("<III", number, 1, size) + bytes(size)
        stream.sendall(block + b"\6")
        offset += len(block) + 1


def test_the_stacks_of_forwarded_streams_are_charged_to_their_user(lab):
    target = lab.start("Idle", env={"DOTNET_EnableDiagnostics": "0"},
                       prefix=[sys.executable, "-c", LISTEN_AND_EXEC])
    listener = lab.enter_context(take_listener(target))
    path = lab.daemon(target, config="group = daemon\ngroup-may-forward = yes\n").socket(target)

    def start(user):
        client = lab.enter_context(ipc.connect(path, user))
        client.sendall(SILENT)
        stream = lab.enter_context(listener.accept()[0])
        ipc.receive(stream, ipc.HEADER.unpack(ipc.receive(stream, ipc.HEADER.size))[1] - ipc.HEADER.size)
        stream.sendall(ipc.message(0xFF, 0, struct.pack("<Q", 1)))
        ipc.read_reply(client)
        return client, stream

    def finish(client, stream):
        with stream:
            stream.sendall(b"\1")
        return requests.notices(read_trace(requests.save(client, lab.path(".nettrace"))))

    first, *others, last, later = (start(MEMBER) for _ in range(8))
    bystander = start(ROOT)
    for _, stream in first, *others, last:
        send_stacks(stream, 40)
    assert "this user already has 256 MB of runtimes' stacks" in finish(*last)
    send_stacks(bystander[1], 60)
    assert finish(*bystander) == finish(*first) == ""
    send_stacks(later[1], 40)
    assert finish(*later) == ""
