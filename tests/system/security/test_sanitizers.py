"""The whole daemon at work under AddressSanitizer with UBSan, and under ThreadSanitizer."""

import signal
import struct
from pathlib import Path

import pytest

from harness import NOBODY, ipc, machines, requests, testbed, wait_until
from harness.chains import UNGOVERNED
from harness.lanes import overload_unwinding
from harness.service import MIX, Service

GC_EVENTS = [ipc.Provider(ipc.RUNTIME, keywords=1)]
# A sanitizer's shadow memory has a fixed place, which a kernel that randomises more may have given away.
NO_RANDOM_ADDRESSES = ["setarch", "--addr-no-randomize"]


def wait_for_name(session, name):
    wait_until(lambda: name.encode("utf-16-le") in session.output.read_bytes(), f"{name} in the trace")


def start_daemon(lab, build, cgroup, flags=()):
    program = testbed.BUILD / build / "nettraced"
    machines.make(program.relative_to(testbed.ROOT) if program.is_relative_to(testbed.ROOT) else program)
    daemon = lab.daemon(cgroup, record=True, flags=flags, program=program, prefix=NO_RANDOM_ADDRESSES)
    assert Path(f"/proc/{daemon.pid}/exe").samefile(program)
    return daemon


@pytest.mark.full
@pytest.mark.parametrize("build, runtime",
                         [("sanitized", "8"), ("sanitized", "11"), ("thread-sanitized", "10")])
def test_requests_that_come_and_go_while_objects_move(lab, build, runtime):
    cgroup = lab.cgroup()
    daemon = start_daemon(lab, build, cgroup)
    service = Service(lab, runtime, cgroup=cgroup, env={"ALLOCATES": "survivors"})
    service.hang("/wrapped", 50)
    for version in "1", "2", "close":
        service.load(version, 4, MIX)
    for _ in range(3):
        assert service.record(daemon, 3)[0].causes["endpoints"]
        service.totals("collect")
        assert "GET /wrapped" in daemon.ctl("stacks", "-p", service.process.pid).stdout
    daemon.stop()
    assert "Sanitizer" not in daemon.log and "runtime error" not in daemon.log


@pytest.mark.parametrize("build", ["sanitized", "thread-sanitized"])
def test_sessions_dumps_reloads_and_exits(lab, build):
    cgroup = lab.cgroup()
    daemon = start_daemon(lab, build, cgroup)
    leaving = lab.start("Tenant", cgroup=cgroup, user=NOBODY)
    staying = lab.start("Idle", cgroup=cgroup)

    with_events = daemon.session(leaving, "interval=5", GC_EVENTS, user=NOBODY, rundown=True)
    until_the_end = daemon.session(staying, "interval=5", GC_EVENTS)
    abandoned, _ = requests.start(daemon.socket(staying), requests.collect([ipc.sampler(), *GC_EVENTS]))
    assert leaving.ask(3) == "collected"
    wait_for_name(with_events, "Work")
    wait_for_name(until_the_end, "ReadInput")
    abandoned.close()

    daemon.config_file.write_text("record-interval = 20\nmax-memory = 1G\n")
    daemon.process.send_signal(signal.SIGHUP)
    wait_until(lambda: daemon.status()["recorder"]["interval_ns"] == 20_000_000, "the reload")
    for request in requests.ENVIRONMENT, ipc.message(ipc.PROCESS, 4), requests.TARGETS:
        assert requests.outcome(daemon.socket(leaving), request, NOBODY) == 0
    with_history = daemon.session(leaving, "interval=5;since=1m")
    wait_for_name(with_history, "Work")
    ipc.request(with_history.path, requests.stop(struct.pack("<Q", with_history.id)))
    daemon.control.unlink()
    daemon.wait_for_log("have been made again")

    leaving.kill()
    with_events.wait()
    daemon.ctl("dump", "-n", "Scenarios", "-o", dump := lab.path(".folded"))
    assert "Tenant.Work" in dump.read_text()
    requests.start(daemon.control, requests.history(name="Scenarios"))[0].close()

    daemon.stop()
    until_the_end.wait()
    assert "Sanitizer" not in daemon.log and "runtime error" not in daemon.log
    assert "will lack names" not in daemon.log, "a reader process failed"


@pytest.mark.alone
@pytest.mark.parametrize("build, interval_ms", [pytest.param("sanitized", 0.1, marks=pytest.mark.full),
                                                ("thread-sanitized", 1)])
def test_several_threads_unwind_one_target(lab, build, interval_ms):
    cgroup = lab.cgroup()
    daemon = start_daemon(lab, build, cgroup, [*UNGOVERNED, "--log-level", "debug"])
    overload_unwinding(lab, daemon, cgroup, interval_ms)
    daemon.stop()
    assert "Sanitizer" not in daemon.log and "runtime error" not in daemon.log
