"""The stock clients, pointed at our sockets."""

import socket
import struct

import pytest

from harness import clients, ipc, requests, testbed
from harness.processes import NOBODY, PATIENCE
from harness.traces import read_trace


@pytest.fixture(scope="module", params=["10", *(pytest.param(old, marks=pytest.mark.full) for old in "89")])
def target(module_lab, request):
    target = module_lab.start("Idle", runtime=request.param)
    yield target
    target.kill()


@pytest.fixture(scope="module")
def daemon(module_lab, target):
    daemon = module_lab.daemon(target)
    yield daemon
    daemon.stop()


@pytest.fixture(scope="module")
def client():
    folder = testbed.publish("client", testbed.APPS / "client", {"TraceEventVersion": testbed.TRACE_EVENT})
    return [testbed.runtime(), folder / "Client.dll"]


@pytest.mark.parametrize("tool", ["dotnet-trace", pytest.param("dotnet-trace-9", marks=pytest.mark.full)])
def test_dotnet_trace_without_options_gets_samples_and_the_runtimes_rundown(lab, daemon, target, tool):
    path = clients.collect(lab, daemon.socket(target), 1, tool=tool)
    for version in testbed.TRACE_EVENT, testbed.OLD_TRACE_EVENT:
        trace = read_trace(path, version)
        assert trace.samples.on_thread(target.pid).share("Scenarios!Idle.Wait()") > 99
        assert trace.counts[f"{ipc.RUNTIME}Rundown/Method/DCStopVerbose"] > 0
        assert (trace.lost, trace.disordered) == (0, 0)
    rows = clients.top_n(lab, path, "--inclusive", count=200, tool=tool)
    assert any("Idle.Wait" in row.name for row in rows)


@pytest.mark.full
@pytest.mark.parametrize("runtime", ["8", "9", "10"])
@pytest.mark.parametrize("profile", ["gc-collect", "gc-verbose"])
def test_dotnet_trace_with_a_gc_profile(lab, runtime, profile):
    target = lab.start("Eventful", runtime=runtime)
    target.tell("mix 50\nstretch\n" * 1000 + "stretch")
    trace = read_trace(clients.collect(lab, lab.daemon(target).socket(target), 1, "--profile", profile))
    assert trace.counts[f"{ipc.RUNTIME}/GC/Start"] > 0 and not trace.samples
    ticks = [event for event in trace.events if event.name == "GC/AllocationTick"]
    named = any("Eventful.Announce" in frame for tick in ticks for frame in tick.frames)
    assert named == (profile == "gc-verbose")


@pytest.mark.parametrize("runtime", ["10", *(pytest.param(old, marks=pytest.mark.full) for old in "89")])
def test_dotnet_stack(lab, runtime):
    target = lab.start("Idle", runtime=runtime, env={"TMPDIR": None})
    lab.callback(target.wait)
    lab.callback(target.popen.stdin.close)  # so that it removes its socket from /tmp
    daemon = lab.daemon(target)
    daemon.socket(target)
    report = clients.stack_report(lab, daemon.runtime_dir, target.pid)
    assert "Scenarios!Idle.Wait()" in report and "Stage.ReadInput()" in report and "[blocked]" in report


@pytest.mark.full
def test_dotnet_counters(lab, daemon, target):
    rows = clients.counters(lab, daemon.socket(target), 4)
    assert any("working" in row["name"].lower() and row["value"] > 0 for row in rows)


def test_diagnostics_client_reads_a_session_live(module_lab, daemon, target, client):
    output = module_lab.run([*client, f"{daemon.socket(target)},connect"]).stdout
    assert output.splitlines() == [f"TMPDIR={module_lab.tmpdir}", "lost=0"]


def test_a_listening_collector_is_found_again_when_it_restarts(lab, module_lab, target, client):
    port = lab.path(".sock")
    daemon = lab.daemon(target, config=f"connect = {port}\n")
    daemon.wait_for_log("cannot reach the collector")
    for _ in range(2):
        output = lab.run([*client, f"{port},listen"]).stdout
        assert output.splitlines() == [f"TMPDIR={module_lab.tmpdir}", "lost=0"]


def test_a_collector_hears_only_of_what_its_user_may_see(lab, target):
    own = lab.start("Idle", user=NOBODY)
    port = lab.tmpdir / "collector.sock"
    listener = lab.enter_context(socket.socket(socket.AF_UNIX))
    listener.settimeout(PATIENCE)
    with ipc.as_user(NOBODY):
        listener.bind(str(port))
        listener.listen()
    lab.daemon(target, own, config=f"connect = {port}\n").socket(target)

    advertisements = []
    while len(advertisements) < 5:
        with listener.accept()[0] as connection:
            if advertisement := connection.recv(34):
                connection.sendall(requests.PROCESS_INFO)
                info = ipc.read_reply(connection)
                assert advertisement == b"ADVR_V1\0" + info[8:24] + info[:8] + bytes(2)
                advertisements.append(advertisement)
    assert [struct.unpack_from("<Q", unique, 24)[0] for unique in set(advertisements)] == [own.pid]
