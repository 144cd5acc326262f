"""The runtime's own events, merged with our samples, and how streams end."""

import collections
import contextlib
import signal
import struct
import time
from pathlib import Path

import pytest

from harness import clients, ipc, requests, testbed
from harness.processes import wait_until
from harness.traces import read_trace

GC, EXCEPTIONS = 0x1, 0x8000
EXCEPTION_THROWN = 80
EVENTS = [ipc.Provider(ipc.RUNTIME, GC | EXCEPTIONS), ipc.Provider("Eventful", 2**64 - 1)]


def marked_stretch(trace):
    marks = {event.payload["text"]: index for index, event in enumerate(trace.events) if event.name == "Mark"}
    thread = trace.events[marks["begin"]].thread
    return [event for event in trace.events[marks["begin"]:marks["end"]] if event.thread == thread]


def runtime_is_tracing(target):
    """The runtime has one thread of this name for its socket, and another for each session."""
    names = []
    for path in Path(f"/proc/{target.pid}/task").glob("*/comm"):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            names.append(path.read_text())
    return names.count(".NET EventPipe\n") > 1


@pytest.fixture(scope="module")
def targets(module_lab):
    return {runtime: module_lab.start("Eventful", runtime=runtime) for runtime in ("8", "9", "10")}


@pytest.fixture(scope="module")
def daemon(module_lab, targets):
    """Once it has built its tables for three runtimes, which a very busy machine takes seconds for."""
    daemon = module_lab.daemon(*targets.values())
    for target in targets.values():
        wait_until(lambda: daemon.trace(target, 0).samples.under("Eventful.Run"), "named samples")
    return daemon


@pytest.mark.parametrize("runtime", ["8", "9", "10"])
def test_events_are_those_of_a_direct_session(module_lab, daemon, targets, runtime):
    target = targets[runtime]
    direct = module_lab.direct_session(target, EVENTS)
    merged = daemon.session(target, providers=EVENTS)
    collections_made, exceptions_thrown = map(int, target.ask("stretch").split())
    trace, direct_trace = merged.finish(), direct.finish()
    ours, theirs = marked_stretch(trace), marked_stretch(direct_trace)

    counts = collections.Counter(event.name for event in ours)
    assert (counts["GC/Start"], counts["Exception/Start"]) == (collections_made, exceptions_thrown)
    assert counts == collections.Counter(event.name for event in theirs)
    assert (trace.lost, trace.disordered, requests.notices(trace)) == (0, 0, "")
    thrown, thrown_directly = ([event for event in events if event.name == "Exception/Start"]
                               for events in (ours, theirs))
    assert [event.payload for event in thrown] == [event.payload for event in thrown_directly]
    assert {event.activity for event in thrown} == {"11111111-2222-3333-4444-555555555555"}
    assert all(any("Eventful.Throw(int32)" in frame for frame in event.frames) for event in thrown)
    assert trace.samples.under("Eventful.Run")
    assert not any(event.payload.get("Reason") == "SuspendOther" and event.thread != target.pid
                   for event in direct_trace.events)


def test_events_take_no_weight_from_samples(daemon, targets):
    target = targets["10"]
    session = daemon.session(target, providers=[ipc.Provider(ipc.RUNTIME, GC, 5), EVENTS[1]])
    target.ask("mix 1000")
    trace = session.finish()
    assert trace.counts[f"{ipc.RUNTIME}/GC/AllocationTick"] > 50
    reported, sampled = trace.weighed.under("Eventful.Mix"), trace.samples.under("Eventful.Mix")
    assert reported.share("Eventful.Compute") == pytest.approx(sampled.share("Eventful.Compute"), abs=0.1)
    assert reported.share("Eventful.Compute") > 50


@pytest.mark.parametrize("runtime", ["8", "10"])
def test_event_filters_and_no_stacks_work_on_any_runtime_without_the_sampler(lab, daemon, targets, runtime):
    path = daemon.socket(targets[runtime])
    request = requests.collect(EVENTS[:1], version=5, stacks=False, only_events=[EXCEPTION_THROWN])
    connection, session = requests.start(path, request)
    thrown = int(targets[runtime].ask("stretch").split()[1])
    ipc.request(path, requests.stop(session))
    trace = read_trace(requests.save(connection, lab.path(".nettrace")))
    events = [event for event in trace.events if event.provider == ipc.RUNTIME]
    assert [(event.name, event.frames) for event in events] == [("Exception/Start", ())] * thrown
    assert not trace.samples


def test_a_rundown_comes_only_with_a_forwarded_session_that_wants_one(daemon, targets):
    def has_rundown(providers, rundown):
        trace = daemon.session(targets["10"], providers=providers, rundown=rundown).finish()
        return trace.counts[f"{ipc.RUNTIME}Rundown/Method/DCStopVerbose"] > 0
    assert has_rundown(EVENTS, True) and not has_rundown(EVENTS, False) and not has_rundown([], True)


def test_a_client_that_hangs_up_leaves_no_session_in_the_runtime(daemon, targets):
    target = targets["9"]
    connection, _ = requests.start(daemon.socket(target), requests.collect([ipc.Provider("Silent")]))
    wait_until(lambda: runtime_is_tracing(target), "the runtime's session")
    connection.close()
    wait_until(lambda: not runtime_is_tracing(target), "the end of the runtime's session")


def test_a_client_that_does_not_read_loses_counted_events_and_nobody_else_does(lab, daemon, targets):
    target, path = targets["10"], daemon.socket(targets["10"])
    stuck, session = requests.start(path, requests.collect([ipc.sampler(), EVENTS[1]], buffer_mb=1))
    reading = daemon.session(target, providers=EVENTS[1:])
    sent = 0
    for _ in range(10):
        sent += int(target.ask("flood 50"))
        time.sleep(0.1)
    whole = reading.finish()
    assert (whole.counts["Eventful/Filler"], whole.lost) == (sent, 0)

    status = requests.report(daemon.control, requests.STATUS)
    entry, = (entry for entry in status["sessions"] if struct.pack("<Q", entry["id"]) == session)
    assert entry["events_lost"] > 0 and status["clients"]["events_lost"] > 0
    ipc.request(path, requests.stop(session))
    trace = read_trace(requests.save(stuck, lab.path(".nettrace")))
    assert trace.path.stat().st_size < 2_000_000
    assert 0 < sent - trace.counts["Eventful/Filler"] <= trace.lost
    assert trace.samples.under("[lost]").weight > 0 and "did not keep up" in requests.notices(trace)


@pytest.mark.full
def test_past_the_runtimes_64_sessions_samples_flow_alone(lab, targets):
    daemon = lab.daemon(targets["10"], config="max-sessions-per-user = 100\n")
    path, request = daemon.socket(targets["10"]), requests.collect([ipc.Provider("Silent")], buffer_mb=1)
    for _ in range(64):
        lab.enter_context(requests.start(path, request)[0])
    assert requests.outcome(path, request) == requests.FAIL
    trace = daemon.trace(targets["10"], 0, providers=EVENTS)
    assert trace.samples and "as many sessions as it can take" in requests.notices(trace)


def test_without_the_runtimes_socket_samples_flow_and_the_trace_says_what_is_missing(lab):
    target = lab.start("Idle", env={"DOTNET_EnableDiagnostics": "0"})
    daemon = lab.daemon(target)
    trace = daemon.trace(target, 0.1, providers=EVENTS)
    assert trace.samples.under("Idle.Wait")
    assert "DOTNET_EnableDiagnostics=0" in requests.notices(trace)
    assert "events are missing" in daemon.wait_for_log("DOTNET_EnableDiagnostics=0")
    for request in requests.collect(EVENTS), requests.ENVIRONMENT:
        assert requests.outcome(daemon.socket(target), request) == requests.FAIL


def test_a_frozen_target_gives_valid_traces_and_delays_nobody(lab, daemon, targets):
    frozen = targets["8"]
    before = daemon.session(frozen, providers=EVENTS, rundown=True)
    frozen.send_signal(signal.SIGSTOP)
    lab.callback(frozen.send_signal, signal.SIGCONT)
    ipc.request(before.path, requests.stop(struct.pack("<Q", before.id)))
    waiting = lab.enter_context(ipc.connect(before.path))
    waiting.sendall(requests.collect([ipc.sampler(), *EVENTS]))
    relayed = lab.enter_context(ipc.connect(before.path))
    relayed.sendall(requests.ENVIRONMENT)
    assert requests.outcome(daemon.socket(targets["9"]), requests.ENVIRONMENT) == 0

    ipc.request(before.path, requests.stop(ipc.read_reply(waiting)))
    for path in before.wait(), requests.save(waiting, lab.path(".nettrace")):
        trace = read_trace(path)
        assert trace.samples.under("Eventful.Run") and "does not answer" in requests.notices(trace)
    with pytest.raises(ipc.IpcError, match=f"{requests.TIMEOUT:#x}"):
        ipc.read_reply(relayed)
    frozen.send_signal(signal.SIGCONT)
    assert frozen.ask("flood 1") == "1"
    wait_until(lambda: not runtime_is_tracing(frozen), "the end of the runtime's sessions")


@pytest.mark.parametrize("runtime", ["10", *(pytest.param(old, marks=pytest.mark.full) for old in "89")])
def test_a_killed_target_leaves_a_named_trace_up_to_its_end(lab, runtime):
    target = lab.start("Busy", runtime=runtime)
    session = lab.daemon(target).session(target, providers=EVENTS, rundown=True)
    time.sleep(0.7)
    killed_ns = time.monotonic_ns()
    target.kill()
    trace = read_trace(session.wait())
    last = trace.samples.under("Busy.Inner")[-1]
    assert last.time + last.weight > (killed_ns - trace.sync_ticks) / 1e6 - 200
    assert any("Busy.Inner" in row.name for row in clients.top_n(lab, trace.path, "--inclusive", count=100))


def test_a_target_that_exits_leaves_its_last_events(lab):
    target = lab.start("Eventful")
    session = lab.daemon(target).session(target, providers=EVENTS)
    target.ask("stretch")
    target.popen.stdin.close()
    trace = read_trace(session.wait(), testbed.OLD_TRACE_EVENT)
    assert marked_stretch(trace) and trace.samples
    assert requests.notices(trace) == ""


def test_a_daemon_that_shuts_down_ends_every_stream_and_forwarded_session(lab, targets):
    target = targets["10"]
    daemon = lab.daemon(target)
    sessions = [daemon.session(target, providers=providers) for providers in (EVENTS, [])]
    target.ask("stretch")
    daemon.stop()
    merged, plain = (read_trace(session.wait()) for session in sessions)
    assert marked_stretch(merged) and plain.samples.under("Eventful.Run")
    wait_until(lambda: not runtime_is_tracing(target), "the end of the runtime's session")
    assert not list(daemon.runtime_dir.iterdir())


def test_events_from_a_time_namespace_line_up_with_samples(lab):
    target = lab.start("Eventful", prefix=["unshare", "--time", "--monotonic", "-5"])
    session = lab.daemon(target).session(target, providers=EVENTS)
    time.sleep(0.2)
    target.ask("mix 300")
    trace = session.finish()
    marks = [event.time for event in trace.events if event.name == "Mark"]
    mixing = trace.samples.under("Eventful.Mix")
    assert mixing[0].time - 50 < marks[0] < marks[-1] < mixing[-1].time + mixing[-1].weight + 50
    assert "too late" not in requests.notices(trace)
