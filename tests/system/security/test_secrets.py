"""A file says where it is from, and holds no secret of the target's command line."""

import socket

import pytest

from harness import clients, ipc
from harness.processes import wait_until
from harness.secrets import contents, holds, unpacked_history
from harness.traces import read_trace

SECRET = "hunter2-Zq81"
ARGUMENTS = ["--password", SECRET, f"--db=Server=sql;Pwd={SECRET}", f"amqp://shop:{SECRET}@queue",
             "--port=8080"]
SUFFIXES = [".nettrace", ".html", ".pb.gz", ".folded"]


def source_of(trace):
    source, = [event.payload for event in trace.events if event.name == "Source"]
    return source


@pytest.fixture(scope="module")
def target(module_lab):
    return module_lab.start("Idle", *ARGUMENTS)


@pytest.fixture(scope="module")
def daemon(module_lab, target):
    daemon = module_lab.daemon(target, record=True)
    daemon.socket(target)
    wait_until(lambda: daemon.ctl_json("ps")["targets"][0]["history"], "some history")
    return daemon


@pytest.mark.parametrize("command", [["dump"], ["record", "--duration", "300ms"]], ids=["dump", "record"])
def test_no_output_holds_the_secret_and_the_trace_names_its_source(lab, daemon, target, command):
    paths = [lab.path(suffix) for suffix in SUFFIXES]
    daemon.ctl(*command, "-p", target.pid, *(word for path in paths for word in ("-o", path)))
    assert not [path.name for path in paths if holds(contents(path), SECRET)]
    assert holds(contents(paths[0]), "--password *** ") and holds(contents(paths[0]), "--port=8080")

    source = source_of(read_trace(paths[0]))
    assert (source["Name"], source["Pid"]) == ("Scenarios", str(target.pid))
    assert source["Host"] == socket.gethostname() and source["Runtime"].startswith("CoreCLR 10.0.")
    assert source["Build"]


def test_the_runtimes_own_events_do_not_bring_it_back(lab, daemon, target):
    session = daemon.session(target, providers=[ipc.Provider(ipc.RUNTIME, 0x18)], rundown=True)
    assert not holds(session.stop().read_bytes(), SECRET)
    assert not holds(clients.collect(lab, daemon.socket(target), 1).read_bytes(), SECRET)


def test_history_on_disk_is_masked(daemon):
    daemon.stop()
    stored = unpacked_history(daemon)
    daemon.start()
    assert holds(stored, "--port=8080") and not holds(stored, SECRET)


def test_masking_can_be_turned_off(lab, target):
    trace = lab.daemon(target, config="mask-secrets = no\n").trace(target, 0.1)
    assert holds(trace.path.read_bytes(), f"--password {SECRET}")
