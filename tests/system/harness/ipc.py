"""A small Diagnostics IPC client, for sessions that start at once and requests that no stock tool sends."""

import contextlib
import os
import socket
import struct
import threading
import time
from pathlib import Path
from typing import Iterable, Iterator, NamedTuple

from harness.processes import PATIENCE
from harness.traces import Trace, read_trace

MAGIC = b"DOTNET_IPC_V1\0"
HEADER = struct.Struct("<14sHBBH")
EVENT_PIPE, PROCESS, CONTROL = 2, 4, 0x4E
STATUS = 1
STOP_TRACING, COLLECT_TRACING_2 = 1, 3
BAD_ENCODING, UNKNOWN_COMMAND, UNKNOWN_MAGIC = 0x80131384, 0x80131385, 0x80131386
INVALID_ARGUMENT = 0x80070057

SAMPLER = "Microsoft-DotNETCore-SampleProfiler"
RUNTIME = "Microsoft-Windows-DotNETRuntime"


class Provider(NamedTuple):
    name: str
    keywords: int = 0
    level: int = 4
    arguments: str = ""


class IpcError(Exception):
    def __init__(self, code: int) -> None:
        super().__init__(f"the server answered with error {code:#010x}")
        self.code = code


def sampler(arguments: str = "") -> Provider:
    return Provider(SAMPLER, arguments=arguments)


def string(text: str) -> bytes:
    units = (text + "\0").encode("utf-16-le")
    return struct.pack("<I", len(units) // 2) + units


def provider_list(providers: Iterable[Provider]) -> bytes:
    encoded = [struct.pack("<QI", provider.keywords, provider.level) + string(provider.name) +
               string(provider.arguments) for provider in providers]
    return struct.pack("<I", len(encoded)) + b"".join(encoded)


def message(command_set: int, command: int, payload: bytes = b"") -> bytes:
    return HEADER.pack(MAGIC, HEADER.size + len(payload), command_set, command, 0) + payload


@contextlib.contextmanager
def as_user(user: int | None, group: int | None = None) -> Iterator[None]:
    """A peer's credentials are fixed at connect() or listen(), so only that call needs them."""
    try:
        if user is not None:
            os.setegid(user if group is None else group)
            os.seteuid(user)
        yield
    finally:
        os.seteuid(os.getuid())
        os.setegid(os.getgid())


def connect(path: Path, user: int | None = None, group: int | None = None) -> socket.socket:
    connection = socket.socket(socket.AF_UNIX)
    try:
        with as_user(user, group):
            connection.connect(str(path))
    except OSError:
        connection.close()
        raise
    connection.settimeout(PATIENCE)
    return connection


def receive(connection: socket.socket, size: int) -> bytes:
    data = b""
    while len(data) < size:
        if not (more := connection.recv(size - len(data))):
            raise EOFError(f"the server closed the connection after {len(data)} of {size} bytes")
        data += more
    return data


def read_reply(connection: socket.socket) -> bytes:
    """The payload of an OK reply. An error reply raises IpcError."""
    magic, size, command_set, command, _ = HEADER.unpack(receive(connection, HEADER.size))
    assert (magic, command_set) == (MAGIC, 0xFF)
    payload = receive(connection, size - HEADER.size)
    if command != 0:
        raise IpcError(struct.unpack_from("<I", payload)[0])
    return payload


def request(path: Path, data: bytes, user: int | None = None) -> bytes:
    with connect(path, user) as connection:
        connection.sendall(data)
        return read_reply(connection)


def runtime_socket(pid: int, folder: Path) -> Path:
    """The runtime's own socket, in the target's TMPDIR."""
    return next(folder.glob(f"dotnet-diagnostic-{pid}-*-socket"))


class Session:
    """A running CollectTracing2 session whose stream is copied to a file."""

    def __init__(self, path: Path, output: Path, providers: Iterable[Provider], rundown: bool = False,
                 buffer_mb: int = 256, user: int | None = None) -> None:
        self.path, self.output, self.user = path, output, user
        self.connection = connect(path, user)
        try:
            self.connection.sendall(message(EVENT_PIPE, COLLECT_TRACING_2, struct.pack(
                "<IIB", buffer_mb, 1, rundown) + provider_list(providers)))
            self.id, = struct.unpack("<Q", read_reply(self.connection))
        except BaseException:
            self.connection.close()
            raise
        self.started = time.monotonic()
        self.connection.settimeout(None)
        self._copier = threading.Thread(target=self._copy, args=[output.open("wb", buffering=0)], daemon=True)
        self._copier.start()

    def _copy(self, file) -> None:
        with file, self.connection:
            while data := self.connection.recv(1 << 16):
                file.write(data)

    def wait(self, timeout: float = PATIENCE) -> Path:
        """Waits for the server to end the stream."""
        self._copier.join(timeout)
        if self._copier.is_alive():
            raise TimeoutError(f"the stream was still open after {timeout} s")
        return self.output

    def stop(self) -> Path:
        request(self.path, message(EVENT_PIPE, STOP_TRACING, struct.pack("<Q", self.id)), self.user)
        return self.wait()

    def finish(self) -> Trace:
        return read_trace(self.stop())
