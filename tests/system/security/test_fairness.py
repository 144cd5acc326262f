"""One user takes all that they can, and another is still served. tests/bench/fairness.py times the same."""

import time

import pytest

from harness import greed, ipc, requests, wait_until
from harness.greed import BYSTANDER, GREEDY

# The kinds marked `alone` keep every CPU busy, and a neighbour's load on top could cost samples.
MARKS = {greed.threads: [pytest.mark.full], greed.workers: [pytest.mark.full],
         greed.targets: [pytest.mark.alone], greed.elf_readers: [pytest.mark.alone],
         greed.request_flood: [pytest.mark.alone]}
# From daemon/server/throttle.h.
REQUESTS_AT_ONCE, REQUESTS_A_SECOND = 101, 200


@pytest.mark.parametrize("take_all", [
    pytest.param(kind, id=kind.__name__, marks=MARKS.get(kind, []))
    for kind in greed.KINDS])
def test_another_users_new_process_gets_its_socket_and_a_whole_trace(lab, take_all):
    cgroup = lab.cgroup()
    daemon = lab.daemon(cgroup, record=True)
    take_all(lab, daemon, cgroup)

    bystander = lab.start("Idle", user=BYSTANDER, cgroup=cgroup)
    wait_until(lambda: daemon.trace(bystander, 0.1, user=BYSTANDER).samples.under("Idle.Wait"), "its sleep")
    trace = daemon.trace(bystander, 0.3, user=BYSTANDER)
    samples = trace.samples.on_thread(bystander.pid)
    assert samples.share("Idle.Wait") > 99 and samples.share("Program.Main") > 99, samples.describe()
    assert not samples.under("[truncated]") and not trace.lost
    assert "missing" not in requests.notices(trace)
    assert requests.outcome(daemon.control, requests.history(bystander.pid), BYSTANDER) == 0
    memory = requests.report(daemon.control, requests.STATUS, BYSTANDER)["memory"]
    assert 0 < memory["charged_bytes"] <= memory["max_bytes"] < 2 << 30


def test_sessions_are_refused_at_a_users_share_of_memory_and_give_it_back(lab):
    greedy, bystander = (lab.start("Idle", user=user) for user in (GREEDY, BYSTANDER))
    daemon = lab.daemon(greedy, bystander, config="max-memory = 256M\n")
    daemon.socket(bystander)
    request, sessions = requests.collect([ipc.sampler("interval=100")]), []
    with pytest.raises(ipc.IpcError, match=f"{requests.QUOTA:#x}"):
        while True:
            sessions.append(lab.enter_context(requests.start(daemon.socket(greedy), request, GREEDY)[0]))
    daemon.wait_for_log("share of the daemon's memory")
    assert 0 < len(sessions) < 32
    assert requests.report(daemon.control, requests.STATUS, GREEDY)["sessions"]
    assert daemon.trace(bystander, 0.1, user=BYSTANDER).samples

    for session in sessions:
        session.close()
    wait_until(lambda: daemon.status()["memory"]["charged_bytes"] < 16 << 20, "the charges to be released")
    assert requests.outcome(daemon.socket(greedy), request, GREEDY) == 0


def test_an_elf_file_that_needs_more_than_its_users_share_is_not_read(lab):
    cgroup = lab.cgroup()
    daemon = lab.daemon(cgroup, config="max-memory = 512M\n")
    started, failure = time.monotonic(), "cannot read the symbols of /memfd:sections.so"
    greed.fork(lab, cgroup, "elf-files", 1)
    assert "share of max-memory" in daemon.wait_for_log(failure)
    # The pause between attempts starts at half a second, and doubles.
    wait_until(lambda: daemon.log.count(failure) >= 5, "further attempts")
    assert time.monotonic() - started >= 0.5 + 1 + 2 + 4


def test_a_users_reports_are_throttled_and_none_is_refused(lab):
    daemon = lab.daemon(lab.cgroup())
    count, started = 400, time.monotonic()
    for request in [requests.STATUS, requests.TARGETS] * (count // 2):
        assert requests.report(daemon.control, request, GREEDY)
    # A slow machine only makes this easier to meet.
    assert count <= REQUESTS_AT_ONCE + 1 + REQUESTS_A_SECOND * (time.monotonic() - started)


def test_a_dump_by_name_says_when_it_mixes_users(lab):
    first, second = (lab.start("Idle", user=user) for user in (GREEDY, BYSTANDER))
    daemon = lab.daemon(first, second, record=True)
    for target in first, second:
        wait_until(lambda: requests.outcome(daemon.control, requests.history(target.pid)) == 0, "history")

    def dump(user):
        output = lab.tmpdir / f"{user}.folded"
        result = daemon.ctl("dump", "-n", "Scenarios", "--mode", "wall", "-o", output, user=user)
        return result.stderr, output.read_text()

    notices, stacks = dump(None)
    assert "different users" in notices and f"uid {GREEDY}" in notices and f"uid {BYSTANDER}" in notices
    assert f"[Scenarios, pid {second.pid}, uid {BYSTANDER}]" in stacks
    notices, stacks = dump(BYSTANDER)
    assert "different users" not in notices and f"[Scenarios, pid {second.pid}]" in stacks
