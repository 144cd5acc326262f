"""nettracectl in the background, on a terminal and as a server, and readers of what it writes."""

import collections
import fcntl
import gzip
import http.client
import json
import os
import pty
import re
import struct
import subprocess
import termios
import threading
import time
from pathlib import Path
from typing import Any, Iterator, NamedTuple

from harness import ipc
from harness.daemon import NETTRACECTL, Daemon
from harness.lab import Lab
from harness.processes import PATIENCE, Process, wait_until

RANKING_ROW = re.compile(r"^ *([\d.]+)% +([\d.]+)% +([\d.]+)% +([\d.]+)%  (.*?)\r?$", re.MULTILINE)


class Row(NamedTuple):
    own: float
    total: float
    managed: float
    external: float


def ranking(text: str) -> dict[str, Row]:
    """The table of `report` and `top`, in its order."""
    return {name: Row(*map(float, shares)) for *shares, name in RANKING_ROW.findall(text)}


def report(lab: Lab, *arguments: object, **options: Any) -> subprocess.CompletedProcess:
    return lab.run([NETTRACECTL, "report", *arguments], **options)


def stock_trace(lab: Lab, target: Process) -> Path:
    """A short trace by the runtime's own sampler, with its rundown and at least one round of samples."""
    def take() -> Path | None:
        session = lab.direct_session(target, [ipc.sampler()], rundown=True)
        time.sleep(0.2)
        path = session.stop()
        return path if ranking(report(lab, path, check=False).stdout) else None
    return wait_until(take, "samples from the runtime")


def folded(text: str) -> collections.Counter:
    """Microseconds by stack, root first."""
    stacks: collections.Counter = collections.Counter()
    for line in text.split("\n")[:-1]:
        frames, _, microseconds = line.rpartition(" ")
        stacks[tuple(frames.split(";"))] += int(microseconds)
    return stacks


def weight_under(stacks: collections.Counter, text: str) -> int:
    return sum(weight for stack, weight in stacks.items() if any(text in frame for frame in stack))


def flame_data(page: str) -> dict:
    return json.loads(re.search(r'<script id="data"[^>]*>(.*?)</script>', page, re.DOTALL)[1])


def varints(data: Iterator[int]) -> Iterator[int]:
    value = shift = 0
    for byte in data:
        value, shift = value | (byte & 0x7F) << shift, shift + 7
        if byte < 0x80:
            yield value
            value = shift = 0


def protobuf_fields(message: bytes) -> dict[int, list]:
    fields, data = collections.defaultdict(list), iter(message)
    numbers = varints(data)
    for tag in numbers:
        value = next(numbers)
        fields[tag >> 3].append(bytes(next(data) for _ in range(value)) if tag & 7 == 2 else value)
    return fields


class Pprof:
    """Enough of profile.proto for everyday tests; the full ones use Go's own reader."""

    def __init__(self, data: bytes) -> None:
        fields = protobuf_fields(gzip.decompress(data))
        strings = [text.decode() for text in fields[6]]
        self.types = [(strings[kind[1][0]], strings[kind[2][0]]) for kind in map(protobuf_fields, fields[1])]
        self.start, self.duration, self.period = (fields[number][0] for number in (9, 10, 12))
        self.comments = [strings[index] for index in fields[13]]
        names = {function[1][0]: strings[function[2][0]] for function in map(protobuf_fields, fields[5])}
        files = {function[1][0]: strings[function[4][0]]
                 for function in map(protobuf_fields, fields[5]) if function[4]}
        lines = (protobuf_fields(protobuf_fields(location)[4][0]) for location in fields[4])
        self.lines = {(names[line[1][0]], files[line[1][0]], line[2][0]) for line in lines if line[2]}
        self.ids = {table: [protobuf_fields(entry)[1][0] for entry in fields[number]]
                    for table, number in (("mapping", 3), ("location", 4), ("function", 5))}
        self.n_samples = len(fields[2])
        self.stacks: collections.Counter = collections.Counter()
        self.labels = collections.defaultdict(set)
        for sample in map(protobuf_fields, fields[2]):
            stack = tuple(names[location] for location in varints(iter(sample[1][0])))
            self.stacks[stack[::-1]] += list(varints(iter(sample[2][0])))[-1]
            for label in map(protobuf_fields, sample[3]):
                self.labels[strings[label[1][0]]].add(strings[label[2][0]])


def go_pprof() -> Path:
    return max(Path("/usr/lib").glob("go-*/pkg/tool/*/pprof"))


def spawn_ctl(daemon: Daemon, *arguments: object, awaiting: str, **options: Any) -> Process:
    """Returns once it has logged this text."""
    process = daemon.lab.spawn([NETTRACECTL, "--runtime-dir", daemon.runtime_dir, *arguments], **options)
    wait_until(lambda: awaiting in process.log or not process.running, f"{awaiting!r} from nettracectl")
    assert awaiting in process.log, process.log
    return process


class Terminal:
    """nettracectl with a pseudo-terminal as its controlling one."""

    def __init__(self, lab: Lab, daemon: Daemon, *arguments: object, rows: int = 24, columns: int = 100):
        self.keys, self.device = pty.openpty()
        self.resize(rows, columns)
        self.modes_before = self.modes()
        self.seen = b""
        command = ["setsid", "--ctty", NETTRACECTL, "--runtime-dir", daemon.runtime_dir, *arguments]
        self.popen = subprocess.Popen([str(word) for word in command], stdin=self.device, stdout=self.device,
                                      stderr=self.device, cwd=lab.directory,
                                      env=os.environ | {"TERM": "xterm"})
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()
        lab.callback(self._close)

    def _read(self) -> None:
        try:
            while data := os.read(self.keys, 65536):
                self.seen += data
        except OSError:
            pass

    def _close(self) -> None:
        self.popen.kill()
        self.popen.wait()
        os.close(self.device)
        self._reader.join()
        os.close(self.keys)

    def modes(self) -> list:
        return termios.tcgetattr(self.keys)

    def resize(self, rows: int, columns: int) -> None:
        fcntl.ioctl(self.keys, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))

    @property
    def text(self) -> str:
        return self.seen.decode(errors="replace")

    @property
    def screen(self) -> str:
        """What follows the last clearing of the screen."""
        return self.text.rpartition("\x1b[H\x1b[J")[2]

    def expect(self, pattern: str) -> None:
        wait_until(lambda: re.search(pattern, self.screen), f"{pattern!r} on the terminal")

    def press(self, keys: str) -> None:
        os.write(self.keys, keys.encode())

    def wait(self) -> int:
        return self.popen.wait(PATIENCE)


class Reply(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def text(self) -> str:
        return self.body.decode()


class Server:
    """`nettracectl serve` on a free port of loopback."""

    def __init__(self, daemon: Daemon, *arguments: object, **options: Any) -> None:
        self.process = spawn_ctl(daemon, "serve", "--listen", "127.0.0.1:0", *arguments, awaiting="serving",
                                 **options)
        self.port = int(re.search(r"127\.0\.0\.1:(\d+)", self.process.log)[1])
        self.address = f"127.0.0.1:{self.port}"

    def send(self, path: str, method: str = "GET", **headers: str) -> http.client.HTTPConnection:
        connection = http.client.HTTPConnection(self.address, timeout=PATIENCE)
        connection.request(method, path, headers=headers)
        return connection

    def get(self, path: str, method: str = "GET", **headers: str) -> Reply:
        response = self.send(path, method, **headers).getresponse()
        return Reply(response.status, response.headers, response.read())

    def save(self, path: str, file: Path) -> Path:
        reply = self.get(path)
        assert reply.status == 200, reply.body
        file.write_bytes(reply.body)
        return file
