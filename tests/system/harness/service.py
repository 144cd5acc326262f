"""The web service of tests/apps/requests, on any runtime, and load for it."""

import contextlib
import http.server
import json
import resource
import shutil
import socket
import threading
import time
from pathlib import Path
from typing import Any, Iterator, NamedTuple

from harness import causes, testbed
from harness.daemon import Daemon
from harness.lab import Lab
from harness.processes import Process, wait_until

SOURCES = testbed.APPS / "requests"
# Each has a name, a version and a target framework.
GRPC_PACKAGES = [("Grpc.AspNetCore.Server", "2.71.0", "net8.0"), ("Grpc.Net.Common", "2.71.0", "net8.0"),
                 ("Grpc.Core.Api", "2.71.0", "netstandard2.1")]
AUTOFAC_PACKAGES = [("Autofac", "8.1.0", "net8.0"),
                    ("Autofac.Extensions.DependencyInjection", "10.0.0", "net8.0")]
# By the first segment of their paths, under which the service keeps its totals.
ENDPOINTS = {"alpha": "GET /alpha/{id}", "beta": "POST /beta", "gamma": "GET /gamma/{name}",
             "delta": "POST /delta/Call"}
MIX = 6 * ["GET /alpha/7"] + 3 * ["POST /beta"] + ["GET /gamma/x"]


def web_runtime(version: str) -> Path:
    """An installation of this runtime with its ASP.NET Core. Returns its `dotnet` host."""
    version = testbed.full_version(version)

    def build(folder: Path) -> None:
        shutil.copytree(testbed.runtime(version).parent, folder, dirs_exist_ok=True)
        framework = folder / "shared/Microsoft.AspNetCore.App" / version
        framework.mkdir(parents=True)
        pack = testbed.package(f"Microsoft.AspNetCore.App.Runtime.linux-{testbed.ARCHITECTURE}", version)
        for file in testbed.files_in(pack / "runtimes"):
            shutil.copy(file, framework)
    return testbed.built(f"web-runtime-{version}", build) / "dotnet"


def program(debug: bool = False, autofac: bool = False) -> Path:
    sources = testbed.files_in(SOURCES, "*.cs")
    packages = GRPC_PACKAGES + (AUTOFAC_PACKAGES if autofac else [])
    options = [f"-optimize{'-' if debug else '+'}", "-nowarn:1701", *(["-define:AUTOFAC"] if autofac else [])]

    def build(folder: Path) -> None:
        for name, version, target in packages:
            shutil.copy(testbed.package(name, version) / "lib" / target / f"{name}.dll", folder)
        pack = testbed.package("Microsoft.AspNetCore.App.Ref", testbed.full_version("8"))
        references = [*testbed.files_in(pack / "ref", "*.dll"), *folder.glob("*.dll")]
        testbed.compile_program(folder / "Service.dll", sources, framework="Microsoft.AspNetCore.App",
                                options=[*options, *(f"-r:{reference}" for reference in references)])
    return testbed.built("service", build, sources, (packages, options)) / "Service.dll"


class Total(NamedTuple):
    count: int
    ns: int


class Service:
    def __init__(self, lab: Lab, runtime: str = "10", logged: bool = True, debug: bool = False,
                 autofac: bool = False, **options: Any) -> None:
        self.lab = lab
        self.process = lab.spawn(
            [web_runtime(runtime), program(debug, autofac), "logged" if logged else "unlogged"], **options)
        self.http1, self.http2 = self.process.read_line().split()
        self.process.expect("ready")

    def totals(self, command: str = "") -> dict[str, Total]:
        return {name: Total(*pair) for name, pair in json.loads(self.process.ask(command)).items()}

    def load(self, version: str, in_flight: int, requests: list[str]) -> Process:
        """See Load.cs."""
        return self.lab.spawn([web_runtime("10"), program(), "load",
                               self.http2 if version == "2" else self.http1, version, in_flight, *requests])

    def wrk(self, connections: int, requests: list[str]) -> Process:
        script = self.lab.path(".lua")
        formats = ", ".join('wrk.format("{}", "{}")'.format(*request.split()) for request in requests)
        script.write_text(f"function init() all = {{{formats}}} end\n"
                          "function request() return all[math.random(#all)] end\n")
        return self.lab.spawn(["wrk", "--threads", 1, "--connections", connections, "--duration", "1h",
                               "--script", script, self.http1])

    def hang(self, path: str, count: int = 1, headers: str = "") -> None:
        """Sends requests that never end, each on a connection of its own."""
        _, most_descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_descriptors, most_descriptors))
        wanted = self.totals().get("hanging", Total(0, 0)).count + count
        for _ in range(count):
            connection = socket.create_connection(("127.0.0.1", int(self.http1.rpartition(":")[2])))
            self.lab.enter_context(connection)
            connection.sendall(f"GET {path} HTTP/1.1\r\nHost: localhost\r\n{headers}\r\n".encode())
        self.await_total("hanging", wanted)

    def await_total(self, name: str, count: int) -> None:
        wait_until(lambda: self.totals().get(name, Total(0, 0)).count >= count, f"{count} of {name}")

    def record(self, daemon: Daemon, seconds: float, kill: bool = False,
               cpu_seconds: float = 0) -> tuple[causes.Recording, dict[str, Total]]:
        """Lets so much time pass, and the service run so long. Gives that history and its own counts."""
        wait_until(lambda: causes.metrics(daemon, self.process).get("requests"), "a first request")
        before, start = self.totals(), time.time()
        cpu_seconds += self.process.cpu_seconds()
        time.sleep(seconds)
        wait_until(lambda: self.process.cpu_seconds() >= cpu_seconds, "the service to have run")
        after, end = self.totals(), time.time()
        if kill:
            time.sleep(1)
            self.process.kill()
            wait_until(lambda: not any(daemon.status()["targets"].values()), "the target to go")
        gains = {name: Total(*(now - was for now, was in zip(total, before.get(name, (0, 0)))))
                 for name, total in after.items()}
        return causes.Recording(daemon, self.process, "--since", f"@{start}", "--until", f"@{end}"), gains


@contextlib.contextmanager
def downstream(seconds: float) -> Iterator[str]:
    """A server that answers after so long. Gives its address and port."""
    class Handler(http.server.BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self) -> None:
            time.sleep(seconds)
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")

    class Server(http.server.ThreadingHTTPServer):
        request_queue_size = 128

        def handle_error(self, *_: object) -> None:
            """Its client is killed in the middle of requests."""

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def line_of(comment: str) -> str:
    return f"Endpoints.cs:{causes.line_of('../requests/Endpoints.cs', comment)}"
