"""The web service of tests/apps/clinic, its partners' servers, its callers and its ten incidents."""

import contextlib
import http.client
import http.server
import itertools
import json
import random
import socket
import socketserver
import threading
import time
from pathlib import Path
from typing import Iterable, Iterator, NamedTuple
from urllib.parse import quote

from harness import testbed
from harness.lab import Lab
from harness.limits import Limited
from harness.service import web_runtime

SOURCES = testbed.files_in(testbed.APPS / "clinic", "*.cs")
HEALTHY_DELAY = 0.003
# The runtime compiles for the first 7 s or so.
SECONDS_BEFORE = 10
SECONDS_AFTER = 3.5


class Caller(NamedTuple):
    """It sends the request again and again. In it, {n} counts up and {patient} is one of twenty."""
    request: str
    pause: float
    body: bytes | None = None


class Call(NamedTuple):
    request: str
    start: float
    end: float
    status: int | None


class Incident(NamedTuple):
    kind: str
    callers: list[Caller] = []
    # How long each partner takes to answer meanwhile.
    delays: dict[str, float] = {}
    seconds: float = 10
    cpus: float | None = None


def lab_results(rows: int, unit: str = "") -> bytes:
    return "".join(f"{row % 1000};glucose;{4 + row % 30 / 10:.1f}{unit}\n" for row in range(rows)).encode()


def document(words: int) -> bytes:
    chance = random.Random(1)
    vocabulary = [chance.randbytes(chance.randint(1, 5)).hex() for _ in range(3000)]
    return " ".join(chance.choices(vocabulary, k=words)).encode()


# Every guilty line runs in healthy traffic too, and does no harm there.
HEALTHY = [
    Caller("GET /patients/{patient}", 0.05),
    Caller("GET /patients/4040", 0.5),
    Caller("GET /patients/{patient}/chart", 0.2),
    Caller("POST /patients/{patient}/referrals?reason=" + quote("persistent pain in the left knee"), 0.2),
    Caller("POST /patients/{patient}/documents", 1, document(100)),
    Caller("POST /lab/results", 0.5, lab_results(50) + b"7;glucose;pending\n"),
    Caller("GET /doctors/3/slots", 0.05),
    Caller("POST /doctors/3/cover/4", 1),
    Caller("GET /waiting-room/next", 0),
    Caller("GET /portal/visits/{patient}", 0.5),
    Caller("GET /billing/ledger?patient={patient}", 0.3),
    *3 * [Caller("POST /appointments/{patient}/confirm", 0.5)],
    *4 * [Caller("GET /billing/prices/{patient}", 0.15)],
    *4 * [Caller("GET /billing/estimates/{patient}", 0.4)],
]

INCIDENTS = {
    # One character makes a regular expression backtrack, and the sender keeps trying.
    "question-mark": Incident("cpu", [
        Caller("POST /patients/{patient}/referrals?reason=" +
               quote("persistent pain in the left knee?"), 0.01)]),
    # An export pages through the ledger of all patients.
    "whole-ledger": Incident("gc", 2 * [Caller("GET /billing/ledger?page={n}", 0.01)]),
    # The prices are fetched under the lock that their readers take.
    "tariff-refresh": Incident("lock", delays={"tariffs": 1.2}),
    # Two doctors hand appointments to each other at once.
    "mutual-cover": Incident("deadlock", [Caller("POST /doctors/7/cover/8", 0),
                                          Caller("POST /doctors/8/cover/7", 0)]),
    # A laboratory starts to write the unit after each value.
    "units-in-values": Incident("exceptions", [
        Caller("POST /lab/results", 0.005, lab_results(10_000, " mmol/l"))]),
    # The second of two calls to the insurer becomes slow.
    "slow-insurer": Incident("await", delays={"coverage": 1.2}),
    # The mail server becomes slow. The pool has threads to spare.
    "slow-mail": Incident("blocked", delays={"mail": 1.2}),
    # Patients rush to the portal, whose middleware waits for a task.
    "portal-rush": Incident("starvation", 60 * [Caller("GET /portal/visits/{patient}", 0.05)],
                            delays={"identity": 0.4}, seconds=8),
    # Large documents are compressed at the highest quality.
    "bulk-archive": Incident("throttling", [Caller("POST /patients/1/documents", 0.1, document(25_000))],
                             cpus=0.5),
    # A new client makes each URL unique, and the cache keeps them all.
    "cache-buster": Incident("memory", 3 * [Caller("GET /patients/{patient}/chart?_={n}", 0.01)], seconds=30),
}


def program() -> Path:
    def build(folder: Path) -> None:
        pack = testbed.package("Microsoft.AspNetCore.App.Ref", testbed.full_version("8"))
        references = testbed.files_in(pack / "ref", "*.dll")
        testbed.compile_program(folder / "Clinic.dll", SOURCES, framework="Microsoft.AspNetCore.App",
                                options=[f"-r:{reference}" for reference in references])
    return testbed.built("clinic", build, SOURCES) / "Clinic.dll"


def guilty_place(name: str) -> tuple[str, int]:
    [place] = [(source.name, number) for source in SOURCES
               for number, text in enumerate(source.read_text().splitlines(), 1)
               if text.endswith(f"// guilty: {name}")]
    return place


class WebPartner(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    ANSWERS = {"identity": {"active": True}, "plans": {"share": 0.5}, "coverage": {"share": 0.8},
               "rooms": {}, "tariffs": list(range(20, 70))}

    def do_GET(self) -> None:
        name = self.path[1:].partition("?")[0]
        time.sleep(self.server.delays.get(name, HEALTHY_DELAY))
        body = json.dumps(self.ANSWERS[name])
        self.wfile.write("HTTP/1.1 200 OK\r\nContent-Type: application/json\r\n"
                         f"Content-Length: {len(body)}\r\n\r\n{body}".encode())


class MailPartner(socketserver.StreamRequestHandler):
    def handle(self) -> None:
        time.sleep(self.server.delays.get("mail", HEALTHY_DELAY))
        self.wfile.write(b"220 ready\r\n")
        for line in self.rfile:
            if line.startswith(b"DATA"):
                self.wfile.write(b"354 go on\r\n")
                while self.rfile.readline() not in (b".\r\n", b""):
                    # A delayed acknowledgement would add 40 ms to each healthy mail.
                    self.connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
            self.wfile.write(b"221 bye\r\n" if line.startswith(b"QUIT") else b"250 ok\r\n")


class Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 256

    def __init__(self, handler: type, delays: dict[str, float]) -> None:
        super().__init__(("127.0.0.1", 0), handler)
        self.delays = delays

    def handle_error(self, *_: object) -> None:
        """Its client ends in the middle of requests."""


class Clinic:
    """Starts the service in `limited.cgroup`, with no limit yet."""

    def __init__(self, lab: Lab, limited: Limited) -> None:
        self.lab, self.limited = lab, limited
        self.delays: dict[str, float] = {}
        self.calls: list[Call] = []
        self._numbers = itertools.count()
        ports = [self._serve(WebPartner), self._serve(MailPartner)]
        self.process = lab.spawn([web_runtime("10"), program(), *ports], cgroup=limited.cgroup,
                                 prefix=limited.entering)
        self.port = int(self.process.read_line().rpartition(":")[2])

    def _serve(self, handler: type) -> int:
        server = self.lab.enter_context(Server(handler, self.delays))
        threading.Thread(target=server.serve_forever, args=[0.1], daemon=True).start()
        self.lab.callback(server.shutdown)
        return server.server_address[1]

    def _call(self, connection: http.client.HTTPConnection, caller: Caller) -> None:
        number = next(self._numbers)
        method, path = caller.request.format(n=number, patient=number % 20).split()
        start, status = time.time(), None
        try:
            connection.request(method, path, caller.body)
            response = connection.getresponse()
            response.read()
            status = response.status
        except (OSError, http.client.HTTPException):
            connection.close()
        self.calls.append(Call(caller.request, start, time.time(), status))

    @contextlib.contextmanager
    def calling(self, callers: Iterable[Caller], patience: float) -> Iterator[None]:
        """At the end it waits so many seconds for the requests under way."""
        done = threading.Event()

        def repeat(caller: Caller) -> None:
            with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port)) as connection:
                while not done.wait(caller.pause * random.uniform(0.5, 1.5)):
                    self._call(connection, caller)

        threads = [threading.Thread(target=repeat, args=[caller], daemon=True) for caller in callers]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            done.set()
            deadline = time.monotonic() + patience
            for thread in threads:
                thread.join(max(0, deadline - time.monotonic()))

    def live_through(self, incident: Incident) -> tuple[float, float]:
        """Has the incident amid healthy traffic, and ends the process. Gives the incident's times."""
        with self.calling(HEALTHY, patience=2):
            time.sleep(SECONDS_BEFORE - 1)
            # Only now, so that the start of the process is not throttled.
            if incident.cpus:
                self.limited.set_quota(incident.cpus)
            time.sleep(1)
            start = time.time()
            self.delays.update(incident.delays)
            with self.calling(incident.callers, patience=0 if incident.kind == "deadlock" else 20):
                time.sleep(incident.seconds)
            self.delays.clear()
            end = time.time()
            time.sleep(SECONDS_AFTER)
        self.process.tell("")
        assert self.process.wait() == 0
        # A missing patient is 404, and a full archive is 429.
        assert {call.status for call in self.calls} <= {200, 202, 404, 429, None}
        return start, end
