"""Each kind of request that the daemon answers, as bytes, and ways to look at the answers."""

import json
import socket
import struct
from pathlib import Path
from typing import Any, Iterable

from harness import ipc
from harness.traces import Trace

CONTROL = 0x4E
STATUS, TARGETS, PROFILES, FOLLOW = (ipc.message(CONTROL, command) for command in (1, 2, 3, 5))
PROCESS_INFO, RESUME_RUNTIME, ENVIRONMENT = (ipc.message(ipc.PROCESS, command) for command in (0, 1, 2))

FAIL, ACCESS_DENIED, NOT_SUPPORTED = 0x80004005, 0x80070005, 0x80131515
NOT_FOUND, TIMEOUT, QUOTA = 0x80070490, 0x800705B4, 0x80070718


def collect(providers: Iterable[ipc.Provider], version: int = 2, buffer_mb: int = 256, stacks: bool = True,
            only_events: Iterable[int] = ()) -> bytes:
    """CollectTracing 1 to 6, without a rundown where the version has the choice."""
    providers, ids = list(providers), list(only_events)
    event_filter = struct.pack(f"<BI{len(ids)}I", bool(ids), len(ids), *ids)
    payload = struct.pack("<I", 0) if version >= 5 else b""
    payload += struct.pack("<II", buffer_mb, 1) + bytes({1: 0, 2: 1, 3: 1}.get(version, 8))
    payload += bytes([stacks]) if version >= 3 else b""
    payload += struct.pack("<I", len(providers))
    for provider in providers:
        payload += ipc.provider_list([provider])[4:] + (event_filter if version >= 5 else b"")
    return ipc.message(ipc.EVENT_PIPE, version + 1, payload + (bytes(4) if version >= 6 else b""))


def stop(session: bytes) -> bytes:
    return ipc.message(ipc.EVENT_PIPE, ipc.STOP_TRACING, session)


def history(pid: int = 0, name: str = "", since: float = 0, until: float = 0, cpu_only: bool = False,
            managed_only: bool = False) -> bytes:
    return ipc.message(CONTROL, 4, struct.pack("<I", pid) + ipc.string(name) +
                       struct.pack("<QQQ??", 0, int(since * 1e9), int(until * 1e9), cpu_only, managed_only))


def start(path: Path, request: bytes, user: int | None = None) -> tuple[socket.socket, bytes]:
    """The connection, of which nothing more is read, and the payload of the OK reply."""
    connection = ipc.connect(path, user)
    try:
        connection.sendall(request)
        return connection, ipc.read_reply(connection)
    except BaseException:
        connection.close()
        raise


def rest(connection: socket.socket) -> bytes:
    with connection, connection.makefile("rb") as stream:
        return stream.read()


def save(connection: socket.socket, path: Path) -> Path:
    path.write_bytes(rest(connection))
    return path


def report(path: Path, request: bytes, user: int | None = None) -> Any:
    connection, size = start(path, request, user)
    text = rest(connection)
    assert struct.pack("<I", len(text)) == size
    return json.loads(text)


def outcome(path: Path, request: bytes, user: int | None = None) -> int:
    """0 for an OK reply, else the HRESULT."""
    try:
        ipc.request(path, request, user)
    except ipc.IpcError as error:
        return error.code
    return 0


def notices(trace: Trace) -> str:
    return "\n".join(text for event in trace.events
                     if event.provider == "Nettraced" and event.name != "Source"
                     for text in event.payload.values())
