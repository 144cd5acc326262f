"""Sessions, targets and the daemon itself come and go, and nothing builds up or is left behind.

The everyday tests run a few of each; the full ones run the real numbers.
"""

import json
import random
import re
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import deployments, ipc, read_trace, resources, wait_until, workloads

GC_EVENTS = [ipc.Provider(ipc.RUNTIME, keywords=1)]
# Allocators keep some freed memory: a leak of 4 KB a target or 400 bytes a request is past this.
SLACK_KB = 3072


def full(*values):
    return pytest.param(*values, marks=pytest.mark.full)


def wait_for_a_whole_stack(daemon):
    wait_until(lambda: daemon.ctl_json("status")["counters"]["stack_ends"]["complete"], "a whole stack")


@pytest.mark.parametrize("sessions, kills", [(20, 2), full(500, 20)])
def test_a_service_serves_on_while_sessions_and_daemons_come_and_go(lab, sessions, kills):
    service, url = workloads.start_web(lab)
    daemon = lab.daemon(service, record=True)
    load = workloads.start_load(lab, url, seconds=3600, connections=4)
    choices = random.Random(1)
    loaded = set()

    for number in range(1, sessions + 1):
        arguments = f"mode={choices.choice(['cpu', 'wall'])};interval={choices.choice([1, 5, 20])}"
        session = daemon.session(service, arguments, GC_EVENTS)
        time.sleep(choices.uniform(0, 0.05))
        if number % (sessions // kills):
            session.stop()
            continue
        wait_until(lambda: resources.runtime_sessions(service, lab.tmpdir), "a forwarded session")
        loaded |= resources.bpf_objects(daemon.pid)
        daemon.kill()
        session.wait()
        daemon.start()

    wait_for_a_whole_stack(daemon)
    assert daemon.trace(service, 0.5, "mode=cpu").samples.running()
    wait_until(lambda: not resources.runtime_sessions(service, lab.tmpdir), "no forwarded session")
    assert resources.still_loaded(resources.bpf_objects(daemon.pid))
    loaded |= resources.bpf_objects(daemon.pid)
    daemon.stop()
    wait_until(lambda: not resources.still_loaded(loaded), "no BPF object")
    assert not list(daemon.runtime_dir.glob("*sock*"))

    load.send_signal(signal.SIGINT)
    report = load.output()
    assert int(re.search(r"(\d+) requests in", report)[1]) > 0
    assert "Socket errors" not in report and "Non-2xx" not in report, report


def visit_a_short_lived_target(lab, daemon, cgroup, number):
    """It dies while being examined, when it has a socket, or in the middle of a session."""
    target = lab.start("Busy", cgroup=cgroup, runtime=["8", "9", "10"][number // 3 % 3])
    session = daemon.session(target, providers=GC_EVENTS) if number % 3 == 2 else None
    if number % 3 > 0:
        daemon.socket(target)
        time.sleep(0.03)
    target.kill()
    if session:
        session.wait()


def send_requests(daemon, target, count):
    for number in range(count // 4):
        json.loads(resources.ask(daemon, [resources.STATUS, resources.TARGETS][number % 2]))
        ipc.request(daemon.socket(target), ipc.message(ipc.PROCESS, 0))
        with pytest.raises(ipc.IpcError):
            ipc.request(daemon.socket(target), ipc.message(0x7F, 0x7F))
        with ipc.connect(daemon.socket(target)) as abandoned:
            abandoned.sendall(ipc.MAGIC)


@pytest.mark.parametrize("targets, requests", [(9, 400), full(1000, 10000)])
def test_memory_and_descriptors_level_off(lab, targets, requests):
    cgroup = lab.cgroup()
    # The list of histories grows until they expire, so they are made to expire within the test.
    daemon = lab.daemon(cgroup, record=True, config="history-age = 5s")
    resident = lab.start("Idle", cgroup=cgroup)

    def churn(n_targets, n_requests):
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(lambda number: visit_a_short_lived_target(lab, daemon, cgroup, number),
                          range(n_targets)))
        send_requests(daemon, resident, n_requests)

    churn(max(targets // 5, 9), requests // 5)
    before = resources.settled(daemon, targets=1)
    churn(targets, requests)
    print(before, resources.assert_level(daemon, 1, before, SLACK_KB))
    assert len(list(daemon.runtime_dir.glob("*sock*"))) == 3


def test_exec_in_the_middle_of_a_session(lab):
    target = lab.start("ReplaceImage", "sleep", 600)
    daemon = lab.daemon(target)
    session = daemon.session(target, providers=GC_EVENTS)
    wait_for_a_whole_stack(daemon)
    target.tell("go")
    assert read_trace(session.wait()).samples.under("ReplaceImage.Run")
    resources.settled(daemon, targets=0)
    assert target.running


@pytest.mark.full
def test_a_target_with_5000_threads(lab):
    target = lab.start("Busy", 5000)
    trace = lab.daemon(target).trace(target, 3, "interval=50")
    assert len({sample.thread for sample in trace.samples.under("Busy.Park")}) == 5000
    assert trace.samples.on_thread(target.pid).share("Busy.Inner") > 90 and trace.lost == 0


@pytest.mark.full
def test_a_target_that_compiles_200000_methods(lab):
    cgroup = lab.cgroup()
    daemon = lab.daemon(cgroup)
    target = lab.spawn([*deployments.command(), "CompiledMethods", 200_000], cgroup=cgroup)
    session = daemon.session(target, "mode=cpu")
    target.expect("ready", timeout=900)
    samples = session.finish().samples.on_thread(target.pid).running()
    assert samples.share("CompiledMethods.Run") > 95, samples.describe()
    assert daemon.ctl_json("status")["memory"]["peak_resident_bytes"] < 64 << 20
