"""The web service of tests/apps/incidents, and callers for it."""

import contextlib
import http.client
import json
import socket
import threading
import time
from pathlib import Path
from typing import Any, Iterator

from harness import causes, testbed
from harness.daemon import Daemon
from harness.lab import Lab
from harness.processes import wait_until
from harness.service import web_runtime

SOURCES = testbed.files_in(testbed.APPS / "incidents", "*.cs")
SMALL_POOL = {"DOTNET_ThreadPool_ForceMinWorkerThreads": "4", "DOTNET_ThreadPool_ForceMaxWorkerThreads": "4"}
LARGE_POOL = {"DOTNET_ThreadPool_ForceMinWorkerThreads": "20"}


def program(*defines: str) -> Path:
    """Each set of defines gives another build."""
    def build(folder: Path) -> None:
        pack = testbed.package("Microsoft.AspNetCore.App.Ref", testbed.full_version("8"))
        references = testbed.files_in(pack / "ref", "*.dll")
        testbed.compile_program(folder / "Incidents.dll", SOURCES, framework="Microsoft.AspNetCore.App",
                                options=["-optimize+", *(f"-define:{name}" for name in defines),
                                         *(f"-r:{reference}" for reference in references)])
    return testbed.built("incidents", build, SOURCES, defines) / "Incidents.dll"


def place_of(comment: str) -> tuple[str, int]:
    [place] = [(source.name, number) for source in SOURCES
               for number, text in enumerate(source.read_text().splitlines(), 1)
               if text.endswith(f"// line: {comment}")]
    return place


def line_of(comment: str) -> int:
    return place_of(comment)[1]


def why(daemon: Daemon, *arguments: object) -> Any:
    return json.loads(daemon.ctl("why", "--json", *arguments).stdout)


class Incidents:
    def __init__(self, lab: Lab, runtime: str = "10", defines: tuple[str, ...] = (),
                 prefix: tuple[object, ...] = (), **options: Any) -> None:
        self.process = lab.spawn([*prefix, web_runtime(runtime), program(*defines)], **options)
        self.port = int(self.process.read_line().rpartition(":")[2])

    @contextlib.contextmanager
    def calling(self, *paths: str, pause: float = 0, rate: float | None = None) -> Iterator[None]:
        """Each path has a caller, which asks for it again and again, at most `rate` times a second."""
        done = threading.Event()
        connections = [http.client.HTTPConnection("127.0.0.1", self.port) for _ in paths]

        def call(connection: http.client.HTTPConnection, path: str) -> None:
            with contextlib.suppress(OSError, http.client.HTTPException):
                due = time.monotonic()
                while not done.wait(max(pause, due - time.monotonic())):
                    due = max(due + 1 / rate, time.monotonic() - 0.1) if rate else 0
                    connection.request("GET", path)
                    connection.getresponse().read()

        threads = [threading.Thread(target=call, args=pair, daemon=True) for pair in zip(connections, paths)]
        for connection, thread in zip(connections, threads):
            connection.connect()
            connection.auto_open = 0
            thread.start()
        try:
            yield
        finally:
            done.set()
            for connection, thread in zip(connections, threads):
                with contextlib.suppress(OSError, AttributeError):
                    connection.sock.shutdown(socket.SHUT_RDWR)
                thread.join()
                connection.close()

    def call(self, seconds: float, *paths: str, **pace: float) -> tuple[float, float]:
        """Gives the times between which it did."""
        start = time.time()
        with self.calling(*paths, **pace):
            time.sleep(seconds)
        return start, time.time()

    @contextlib.contextmanager
    def living(self, daemon: Daemon, quiet_seconds: float = 6) -> Iterator[None]:
        """Healthy traffic from some time before the body until after it. Then the process ends."""
        with self.calling("/healthy", "/poll", pause=0.03):
            wait_until(lambda: causes.metrics(daemon, self.process).get("requests"), "a first request")
            time.sleep(quiet_seconds)
            yield
            time.sleep(3)
        self.end(daemon)

    def end(self, daemon: Daemon) -> None:
        if self.process.running:
            self.process.tell("")
        wait_until(lambda: causes.entry(daemon, self.process).get("state") == "exited", "the target to go")
