"""Whom `nettracectl record --listen` lets in, and what it does with bad input. No browser is needed.

test_browser_wasm.py records a real app.
"""

import base64
import hashlib
import os
import re
import signal
import socket
import struct
from pathlib import Path

import pytest

from harness import ipc, read_trace
from harness.ctl import stock_trace
from harness.daemon import NETTRACECTL
from harness.processes import PATIENCE
from harness.wasm import Recorder

LOCAL = "http://localhost:5000"
TEXT, BINARY, CLOSE, PING, PONG = 1, 2, 8, 9, 10
MESSAGE_BYTES, MAX_CONNECTIONS, MAX_SOCKETS, HELD_BYTES = 256 << 10, 32, 16, 64 << 20


def advertisement(pid: int = 7) -> bytes:
    return b"ADVR_V1\0" + bytes(16) + struct.pack("<QH", pid, 0)


def frame_header(kind: int, size: int) -> bytes:
    """Its mask is zero, which leaves the payload as it is."""
    length = (bytes([0x80 | size]) if size < 126 else
              struct.pack(">BH", 0xFE, size) if size < 1 << 16 else struct.pack(">BQ", 0xFF, size))
    return bytes([0x80 | kind]) + length + bytes(4)


class Client:
    def __init__(self, lab, recorder: Recorder, origin: str | None = LOCAL, **changes: str) -> None:
        self.socket = lab.enter_context(socket.create_connection(("127.0.0.1", recorder.port), PATIENCE))
        self.key = base64.b64encode(os.urandom(16)).decode()
        headers = {"Host": "localhost", "Connection": "Upgrade", "Upgrade": "websocket", "Origin": origin,
                   "Sec-WebSocket-Version": "13", "Sec-WebSocket-Key": self.key} | changes
        lines = [f"{name}: {value}\r\n" for name, value in headers.items() if value is not None]
        self.socket.sendall(f"GET /diagnostics HTTP/1.1\r\n{''.join(lines)}\r\n".encode())
        self.answer = ""
        while not self.answer.endswith("\r\n\r\n"):
            self.answer += ipc.receive(self.socket, 1).decode()
        self.status = int(self.answer.split()[1])

    def send(self, data: bytes, kind: int = BINARY) -> "Client":
        self.socket.sendall(frame_header(kind, len(data)) + data)
        return self

    def send_stream(self, data: bytes) -> None:
        for at in range(0, len(data), MESSAGE_BYTES):
            self.send(data[at:at + MESSAGE_BYTES])

    def receive(self) -> tuple[int, bytes]:
        first, size = ipc.receive(self.socket, 2)
        if size == 126:
            size, = struct.unpack(">H", ipc.receive(self.socket, 2))
        return first & 15, ipc.receive(self.socket, size)

    def take_command(self) -> "Client":
        """Does what a runtime does with each new socket."""
        kind, command = self.send(advertisement()).receive()
        assert kind == BINARY and command.startswith(ipc.MAGIC)
        return self

    def accept_session(self) -> "Client":
        return self.take_command().send(ipc.message(0xFF, 0, struct.pack("<Q", 1)))


def assert_fails(recorder: Recorder, text: str) -> None:
    assert recorder.process.wait() == 1 and text in recorder.log, recorder.log
    assert not recorder.trace.exists()


@pytest.mark.parametrize("arguments, text", [
    ("--listen shop:8088", "--listen wants a port"),
    ("--listen 65536", "--listen wants a port"),
    ("--listen 0.0.0.0:0", "add --origin URL"),
    ("--listen [::]:0", "add --origin URL"),
    ("--listen 0 --origin shop.example", "--origin wants a scheme"),
    ("--listen 0 --origin http://shop.example/app", "--origin wants a scheme"),
    ("--listen 0 --origin *", "--origin wants a scheme"),
    ("--listen 0 --interval 5", "DOTNET_EventPipeThreadSamplingRate"),
    ("--listen 0 --providers Shop", "records only samples"),
    ("--listen 0 --mode wall", "sees only running code"),
    ("--listen 0 -n Shop", "name one process"),
    ("--listen 0 -- true", "name one process"),
    ("--origin http://localhost -n Shop", "only with --listen"),
])
def test_misuse_is_explained(lab, arguments, text):
    result = lab.run([NETTRACECTL, "record", *arguments.split()], check=False)
    assert result.returncode == 2 and text in result.stderr, result.stderr
    assert list(lab.directory.glob("*browser*")) == []


def test_a_port_alone_is_on_loopback_and_one_in_use_is_refused(lab):
    recorder = Recorder(lab)
    table = Path("/proc/net/tcp").read_text()
    assert re.findall(rf" (\w+):{recorder.port:04X} 0+:0000 0A", table) == ["0100007F"]
    result = lab.run([NETTRACECTL, "record", "--listen", f":{recorder.port}"], check=False)
    assert result.returncode == 1 and "Address already in use; choose another" in result.stderr


def test_an_interrupt_before_any_app_keeps_the_earlier_file(lab):
    recorder = Recorder(lab)
    recorder.trace.write_text("earlier")
    recorder.process.send_signal(signal.SIGINT)
    assert recorder.process.wait() == 1 and "no app was recorded" in recorder.log
    assert recorder.trace.read_text() == "earlier"


def test_only_pages_from_loopback_are_let_in(lab):
    recorder = Recorder(lab)
    local = [LOCAL, "https://localhost", "http://127.0.0.1:80", "http://127.8.0.1", "http://[::1]:5000",
             "https://shop.dev.localhost:7001"]
    foreign = ["https://shop.example", "http://localhost.shop.example", "http://127.0.0.1.shop.example",
               "http://notlocalhost", "http://localhost@shop.example", "http://localhost:1@shop.example",
               "http://0.0.0.0", "http://[::]", "http://[]", "http://[::1", "http://", "file://", "null", "",
               None, f"http://{'a' * 300}.localhost"]
    statuses = {origin: Client(lab, recorder, origin).status for origin in foreign + local}
    assert statuses == dict.fromkeys(foreign, 403) | dict.fromkeys(local, 101)
    assert "if that is your app, add --origin https://shop.example\n" in recorder.log


def test_named_origins_replace_loopback(lab):
    recorder = Recorder(lab, "--origin", "https://Shop.example:443/", "--origin", "http://localhost:81")
    expected = {"https://shop.example": 101, "http://localhost:81": 101, "http://shop.example": 403,
                "https://shop.example:8443": 403, "https://a.shop.example": 403, LOCAL: 403}
    assert {origin: Client(lab, recorder, origin).status for origin in expected} == expected


def test_handshakes(lab):
    recorder = Recorder(lab)
    for change in [{"Upgrade": "h2c"}, {"Sec-WebSocket-Version": "8"}, {"Sec-WebSocket-Key": "short"}]:
        assert Client(lab, recorder, **change).status == 400
    assert Client(lab, recorder, Cookie="a" * 20000, Referer="b" * 20000).status == 431
    client = Client(lab, recorder)
    proof = hashlib.sha1(f"{client.key}258EAFA5-E914-47DA-95CA-C5AB0DC85B11".encode()).digest()
    assert f"Sec-WebSocket-Accept: {base64.b64encode(proof).decode()}\r\n" in client.answer
    assert client.send(b"hello", PING).receive() == (PONG, b"hello")


@pytest.mark.parametrize("data", [
    frame_header(BINARY, 34) + bytes(34),
    frame_header(BINARY, 35) + advertisement() + b"!",
    frame_header(TEXT, 5) + b"hello",
    frame_header(BINARY, MESSAGE_BYTES + 1) + b"!",
    b"\x82\x01!",
], ids=["no magic", "too long", "text", "past the limit", "unmasked"])
def test_a_client_that_is_no_runtime_is_dropped_and_the_wait_goes_on(lab, data):
    recorder = Recorder(lab)
    stranger = Client(lab, recorder)
    stranger.socket.sendall(data)
    assert stranger.receive()[0] == CLOSE
    recorder.expect("it is not a .NET runtime")
    Client(lab, recorder).take_command()


def test_silent_clients_make_room_for_an_app(lab):
    recorder = Recorder(lab)
    silent = [Client(lab, recorder) for _ in range(4 * MAX_SOCKETS)]
    assert [client.receive()[0] for client in silent[:-MAX_SOCKETS]] == [CLOSE] * 3 * MAX_SOCKETS
    Client(lab, recorder).take_command()


@pytest.mark.full
def test_connections_that_never_shake_hands_only_delay_an_app(lab):
    recorder = Recorder(lab)
    silent = [lab.enter_context(socket.create_connection(("127.0.0.1", recorder.port), PATIENCE))
              for _ in range(MAX_CONNECTIONS + 4)]
    Client(lab, recorder).take_command()
    assert silent[0].recv(1) == b""


def test_a_second_app_is_turned_away(lab):
    recorder = Recorder(lab)
    Client(lab, recorder).take_command()
    assert Client(lab, recorder).send(advertisement(pid=8)).receive()[0] == CLOSE
    assert Client(lab, recorder, "http://localhost:81").send(advertisement()).receive()[0] == CLOSE
    assert recorder.log.count("turned away a second app") == 2


@pytest.mark.parametrize("reply, text", [
    (ipc.message(0xFF, 0xFF, struct.pack("<I", 0x80131515)), "refused to be traced: not supported"),
    (bytes(28), "not Diagnostics IPC"),
    (b"", "the app sent no trace"),
    (ipc.message(0xFF, 0, bytes(8)) + b"Nettrace" + bytes(100), "cannot read the app's trace"),
], ids=["refusal", "no magic", "nothing", "damaged stream"])
def test_a_bad_answer_is_explained(lab, reply, text):
    recorder = Recorder(lab)
    Client(lab, recorder).take_command().send(reply).send(b"", CLOSE)
    assert_fails(recorder, text)


def test_what_came_before_a_failure_is_kept(lab):
    stream = stock_trace(lab, lab.start("Busy")).read_bytes()
    recorder = Recorder(lab)
    client = Client(lab, recorder).accept_session()
    client.send_stream(stream[:-1] + b"damage" * 20)
    client.send(b"", CLOSE)
    assert_fails(recorder, "the recording failed here")
    assert read_trace(recorder.trace.with_suffix(".partial.nettrace")).samples.running()


def test_a_message_past_the_limit_ends_the_recording(lab):
    recorder = Recorder(lab)
    Client(lab, recorder).accept_session().socket.sendall(frame_header(BINARY, 1 << 40) + b"!")
    assert_fails(recorder, "a message of over 256 KB")


def test_samples_are_held_for_their_names_only_up_to_a_limit(lab):
    recorder = Recorder(lab)
    client = Client(lab, recorder).accept_session()
    client.send_stream(bytes(HELD_BYTES))
    assert client.send(b"", PING).receive()[0] == PONG
    client.send(b"!")
    assert_fails(recorder, "cannot read the app's trace")
