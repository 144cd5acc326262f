"""Every command, and requests that are malformed, slow or too many."""

import re
import shutil
import socket
import struct
import sys
import time
from pathlib import Path

import pytest

from harness import deployments, ipc, requests, testbed
from harness.processes import wait_until
from harness.traces import read_trace

SAMPLER = [ipc.sampler()]
STRING_WITHOUT_END = struct.pack("<I", 2) + "ab".encode("utf-16-le")


@pytest.fixture(scope="module")
def target(module_lab):
    return module_lab.start("Idle", env={"MARK": "café"})


@pytest.fixture(scope="module")
def daemon(module_lab, target):
    return module_lab.daemon(target, config="max-sessions-per-user = 8\nmax-connections-per-user = 16\n"
                             "[profile mine]\ndescription = <b>\nproviders = A:1\n")


@pytest.fixture
def path(daemon, target):
    return daemon.socket(target)


def strings(data):
    texts = []
    while data:
        end = 4 + 2 * struct.unpack_from("<I", data)[0]
        texts.append(data[4:end].decode("utf-16-le").removesuffix("\0"))
        data = data[end:]
    return texts


def collect_with(provider):
    return ipc.message(ipc.EVENT_PIPE, 3, struct.pack("<IIBIQI", 1, 1, 0, 1, 0, 4) + provider)


@pytest.mark.parametrize("version", range(1, 7))
def test_each_version_of_collect_tracing_gives_a_trace(lab, path, target, version):
    connection, session = requests.start(path, requests.collect([ipc.sampler("interval=2.5")], version))
    assert ipc.request(path, requests.RESUME_RUNTIME) == bytes(4)
    assert ipc.request(path, requests.stop(session)) == session != bytes(8)
    trace = read_trace(requests.save(connection, lab.path(".nettrace")))
    assert (trace.pid, trace.sampling_rate) == (target.pid, 2_500_000)
    assert trace.samples.under("Idle.Wait")


@pytest.mark.parametrize("command, skipped", [(0, 0), (4, 0), (8, 4)])
def test_process_info_agrees_with_the_runtimes_own(module_lab, path, target, command, skipped):
    request = ipc.message(ipc.PROCESS, command)
    ours = ipc.request(path, request)
    theirs = ipc.request(ipc.runtime_socket(target.pid, module_lab.tmpdir), request)
    assert ours[:skipped + 8] == theirs[:skipped + 8]
    our_texts, their_texts = strings(ours[skipped + 24:]), strings(theirs[skipped + 24:])
    assert our_texts[0].endswith("Scenarios.dll Idle")
    assert our_texts[1:] == [text.partition("+")[0] for text in their_texts[1:]]


@pytest.mark.parametrize("diagnostics, expected", [("1", "Scenarios"), ("0", "Renamed")])
def test_the_entry_assembly_is_the_runtimes_whenever_that_can_be_asked(lab, diagnostics, expected):
    for suffix in ".dll", ".runtimeconfig.json":
        shutil.copy(testbed.scenarios().with_suffix(suffix), lab.directory / f"Renamed{suffix}")
    target = lab.spawn([testbed.runtime(), lab.directory / "Renamed.dll", "Idle"],
                       env={"DOTNET_EnableDiagnostics": diagnostics})
    target.expect("ready")
    path, request = lab.daemon(target).socket(target), ipc.message(ipc.PROCESS, 4)
    assert strings(ipc.request(path, request)[24:])[3] == expected


def test_a_program_that_is_started_through_the_dynamic_loader_has_its_own_name(lab):
    loader = re.search(r"/\S*/ld-[^/\s]*", Path("/proc/self/maps").read_text())[0]
    target = lab.spawn([loader, sys.executable, "-c", deployments.LATE_HOST, *deployments.command(), "Idle"])
    target.tell("load")
    daemon = lab.daemon(target)
    daemon.socket(target)
    assert daemon.ctl_json("ps")["targets"][0]["name"] == Path(sys.executable).name


def test_other_commands_are_relayed_with_all_that_follows_their_reply(path):
    setting = ipc.message(ipc.PROCESS, 3, ipc.string("ADDED") + ipc.string("yes"))
    assert ipc.request(path, setting) == bytes(4)
    connection, reply = requests.start(path, requests.ENVIRONMENT)
    block = requests.rest(connection)
    assert len(block) == struct.unpack_from("<I", reply)[0]
    assert {"MARK=café", "ADDED=yes"} <= set(strings(block[4:]))


def test_stopping_an_unknown_session_succeeds_as_in_the_runtime(path):
    assert ipc.request(path, requests.stop(b"whatever")) == b"whatever"


REFUSED = {
    "wrong magic": (b"GET / HTTP/1.1\r\nHost: a\r\n\r\n", ipc.UNKNOWN_MAGIC),
    "size under the header's": (ipc.HEADER.pack(ipc.MAGIC, 3, 2, 3, 0), ipc.BAD_ENCODING),
    "cut payload": (requests.collect(SAMPLER)[:-5], ipc.BAD_ENCODING),
    "cut header": (ipc.MAGIC, ipc.BAD_ENCODING),
    "unknown set": (ipc.message(0x77, 1), ipc.UNKNOWN_COMMAND),
    "unknown EventPipe command": (ipc.message(ipc.EVENT_PIPE, 0x40), ipc.UNKNOWN_COMMAND),
    "no payload": (ipc.message(ipc.EVENT_PIPE, 3), ipc.BAD_ENCODING),
    "largest payload": (ipc.message(ipc.EVENT_PIPE, 3, b"\xff" * 65515), ipc.BAD_ENCODING),
    "stop without a session": (requests.stop(b"1"), ipc.BAD_ENCODING),
    "no providers": (requests.collect([]), ipc.BAD_ENCODING),
    "no buffer": (requests.collect(SAMPLER, buffer_mb=0), ipc.BAD_ENCODING),
    "blank name": (requests.collect([ipc.Provider(" ")]), ipc.BAD_ENCODING),
    "level 6": (requests.collect([ipc.Provider(ipc.RUNTIME, 1, 6)]), ipc.BAD_ENCODING),
    "endless name": (collect_with(struct.pack("<I", 0x80000000)), ipc.BAD_ENCODING),
    "unterminated name": (collect_with(STRING_WITHOUT_END + ipc.string("")), ipc.BAD_ENCODING),
    "257 providers": (requests.collect(ipc.Provider(f"P{i}") for i in range(257)), ipc.BAD_ENCODING),
    "netperf": (ipc.message(2, 2, struct.pack("<II", 1, 0) + ipc.provider_list(SAMPLER)),
                requests.NOT_SUPPORTED),
    "user_events": (ipc.message(2, 6, struct.pack("<I", 1)), requests.NOT_SUPPORTED),
    "every provider": (requests.collect([ipc.Provider("*")]), requests.NOT_SUPPORTED),
    "bad interval": (requests.collect([ipc.sampler("interval=fast")]), ipc.INVALID_ARGUMENT),
    "cut dump": (ipc.message(1, 1, ipc.string("core")), ipc.BAD_ENCODING),
    "cut history": (ipc.message(requests.CONTROL, 4), ipc.BAD_ENCODING),
    "history of nobody": (requests.history(), ipc.INVALID_ARGUMENT),
    "history that runs backwards": (requests.history(1, since=2, until=1), ipc.INVALID_ARGUMENT),
    "unknown history": (requests.history(name="Nothing"), requests.NOT_FOUND),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_bad_request_gets_an_error_and_harms_nobody(path, target, name):
    request, expected = REFUSED[name]
    with ipc.connect(path) as connection, pytest.raises(ipc.IpcError) as refusal:
        connection.sendall(request)
        connection.shutdown(socket.SHUT_WR)
        ipc.read_reply(connection)
    assert hex(refusal.value.code) == hex(expected)
    assert requests.outcome(path, requests.PROCESS_INFO) == 0 and target.running


def test_the_reply_and_the_log_say_why(daemon, path):
    with ipc.connect(path) as connection:
        connection.sendall(requests.collect([ipc.sampler("hz\n=99;\x1b[2J=1")]))
        reason, = strings(requests.rest(connection)[ipc.HEADER.size + 4:])
    assert "no argument 'hz'; it takes interval, mode, frames, since and requests" in reason
    assert daemon.wait_for_log(reason)


def test_the_control_socket_stands_for_no_process(daemon):
    assert requests.outcome(daemon.control, requests.collect(SAMPLER)) == ipc.UNKNOWN_COMMAND


def test_reports_describe_the_daemon(daemon, path, target):
    connection, _ = requests.start(path, requests.FOLLOW)
    with connection:
        status = requests.report(daemon.control, requests.STATUS)
        listed, = requests.report(daemon.control, requests.TARGETS)["targets"]
    session, = status["sessions"]
    assert (session["pid"], session["interval_ns"]) == (target.pid, 10_000_000)
    assert (status["pid"], status["targets"]["ready"], status["recorder"]["state"]) == (daemon.pid, 1, "off")
    assert (listed["pid"], listed["name"]) == (target.pid, "Scenarios")
    assert (listed["socket"], listed["sessions"]) == (str(path), 1)
    profiles = requests.report(daemon.control, requests.PROFILES)["profiles"]
    assert profiles[0]["name"] == "runtime-basic"
    assert profiles[-1] == {"name": "mine", "description": "<b>", "providers": "A:1", "builtin": False}


def test_peak_memory_is_the_daemons_own_and_not_its_launchers(lab, target):
    launcher = "import os, sys; ballast = b'x' * (300 << 20); os.execv(sys.argv[1], sys.argv[1:])"
    daemon = lab.daemon(target, prefix=[sys.executable, "-c", launcher])
    memory = requests.report(daemon.control, requests.STATUS)["memory"]
    assert 0 < memory["resident_bytes"] <= memory["peak_resident_bytes"] < 300 << 20


def test_a_request_may_come_a_byte_at_a_time_while_others_are_served(path):
    with ipc.connect(path) as slow:
        for byte in requests.RESUME_RUNTIME:
            assert requests.outcome(path, requests.PROCESS_INFO) == 0
            slow.sendall(bytes([byte]))
        assert ipc.read_reply(slow) == bytes(4)


@pytest.mark.full
def test_a_request_that_never_ends_is_refused(path):
    with ipc.connect(path) as connection, pytest.raises(ipc.IpcError) as refusal:
        connection.sendall(ipc.MAGIC)
        ipc.read_reply(connection)
    assert refusal.value.code == requests.TIMEOUT


def test_sessions_past_the_limit_are_refused_until_one_ends(lab, daemon, path):
    request = requests.collect([ipc.sampler("interval=100")])
    wait_until(lambda: not requests.report(daemon.control, requests.STATUS)["sessions"], "no sessions")
    connections = [lab.enter_context(requests.start(path, request)[0]) for _ in range(8)]
    assert requests.outcome(path, request) == requests.QUOTA
    daemon.wait_for_log("max-sessions-per-user")
    connections[0].close()
    wait_until(lambda: requests.outcome(path, request) == 0, "room for a session")


def test_silent_connections_past_the_limit_give_way(lab, path):
    silent = [lab.enter_context(ipc.connect(path)) for _ in range(40)]
    assert requests.outcome(path, requests.PROCESS_INFO) == 0
    with pytest.raises(ipc.IpcError) as refusal:
        ipc.read_reply(silent[0])
    assert refusal.value.code == requests.QUOTA


def test_descriptors_that_a_client_sends_are_dropped(path):
    ours, theirs = socket.socketpair()
    with ours, ipc.connect(path) as connection:
        with theirs:
            socket.send_fds(connection, [requests.collect(SAMPLER)], [theirs.fileno()])
        ipc.read_reply(connection)
        ours.settimeout(60)
        assert ours.recv(1) == b""


def test_a_session_ends_even_while_its_client_is_at_the_connection_limit(lab, daemon, target, path):
    session = daemon.session(target)
    for _ in range(20):
        lab.enter_context(ipc.connect(path))
    time.sleep(0.05)
    assert session.finish().samples
