"""`make soak`: a service under load for SOAK_SECONDS, while clients and other targets come and go."""

import os
import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import ipc, resources, wait_until, workloads

SECONDS = int(os.environ.get("SOAK_SECONDS", 600))
GC_EVENTS = [ipc.Provider(ipc.RUNTIME, keywords=1)]
SLACK_KB = 8192
MAX_RESIDENT_BYTES = 64 << 20


def trace_the_service(daemon, service, choices):
    arguments = choices.choice(["mode=cpu", "mode=wall", "interval=20;frames=managed", "since=20s"])
    session = daemon.session(service, arguments, choices.choice([[], GC_EVENTS]))
    time.sleep(choices.uniform(0.5, 3))
    trace = session.finish()
    assert trace.samples and trace.disordered == 0
    trace.path.unlink()


def visit_another_target(daemon, cgroup, choices):
    target = daemon.lab.start(choices.choice(["Idle", "Busy"]), cgroup=cgroup,
                              runtime=choices.choice(["8", "9", "10"]))
    session = daemon.session(target, providers=GC_EVENTS)
    time.sleep(choices.uniform(0.1, 1))
    target.kill()
    session.wait().unlink()


def ask_a_question(daemon, service, choices):
    daemon.ctl(*choices.choice([["ps"], ["status"], ["stacks", "-p", service.pid]]))
    time.sleep(0.5)


def keep_busy(daemon, service, cgroup, seconds):
    """Returns how often each kind of visitor came."""
    def repeat(visit, subject):
        choices, count = random.Random(seconds), 0
        while time.monotonic() < end:
            visit(daemon, subject, choices)
            count += 1
        return count

    end = time.monotonic() + seconds
    with ThreadPoolExecutor(3) as pool:
        return list(pool.map(repeat, [trace_the_service, visit_another_target, ask_a_question],
                             [service, cgroup, service]))


@pytest.mark.timeout(SECONDS + 600)
def test_soak(lab):
    cgroup = lab.cgroup()
    daemon = lab.daemon(cgroup, record=True)
    service, url = workloads.start_web(lab, cgroup=cgroup)
    load = workloads.start_load(lab, url, SECONDS)

    keep_busy(daemon, service, cgroup, SECONDS / 3)
    before = resources.settled(daemon, targets=1)
    traces, targets, questions = keep_busy(daemon, service, cgroup, SECONDS * 2 / 3)
    after = resources.assert_level(daemon, 1, before, SLACK_KB)

    report = load.output()
    status = daemon.ctl_json("status")
    print(f"\n{report}\nafter warming up: {traces} traces, {targets} targets, {questions} questions\n"
          f"{before} became {after}\n{status['memory']}\n{status['counters']}")
    assert load.wait() == 0 and "Socket errors" not in report and "Non-2xx" not in report
    assert status["memory"]["peak_resident_bytes"] < MAX_RESIDENT_BYTES
    wait_until(lambda: not resources.runtime_sessions(service, lab.tmpdir), "no forwarded session")
