"""Bad neighbours and shortages: the daemon goes on serving, and says what it could not do."""

import resource
import select
import signal
import struct
import time

import pytest

from harness import ipc, machines, wait_until

GC_EVENTS = [ipc.Provider(ipc.RUNTIME, keywords=1)]


def assert_served_in_full(daemon, target):
    """A session on a Busy target begins, accounts for all of its time, and ends."""
    trace = daemon.trace(target, 0.6, providers=GC_EVENTS)
    samples = trace.samples.on_thread(target.pid)
    assert samples.under("Busy.Run").weight > 500 and trace.lost == 0, samples.describe()


def assert_served_ahead_of(waiting, daemon, target):
    """A daemon that waited for the earlier client would have given up on it, and told it so, by now."""
    session = daemon.session(target, providers=GC_EVENTS)
    answered = select.select([waiting], [], [], 0)[0]
    session.stop()
    assert not answered


def collect_request(arguments="", providers=()):
    return ipc.message(ipc.EVENT_PIPE, ipc.COLLECT_TRACING_2, struct.pack("<IIB", 1, 1, False) +
                       ipc.provider_list([ipc.sampler(arguments), *providers]))


class TestBadNeighbours:
    @pytest.fixture(scope="class")
    def bystander(self, class_lab, cgroup, daemon):
        bystander = class_lab.start("Busy", cgroup=cgroup)
        daemon.socket(bystander)
        return bystander

    def test_a_client_that_never_reads(self, daemon, bystander):
        with ipc.connect(daemon.socket(bystander)) as deaf:
            deaf.sendall(collect_request("interval=0.1"))
            wait_until(lambda: daemon.ctl_json("status")["clients"]["queued_bytes"] > 100_000,
                       "its socket to be full")
            assert_served_in_full(daemon, bystander)

    def test_a_client_that_sends_a_byte_at_a_time(self, daemon, bystander):
        request = ipc.message(ipc.PROCESS, 0)
        with ipc.connect(daemon.socket(bystander)) as slow:
            slow.sendall(request[:1])
            assert_served_ahead_of(slow, daemon, bystander)
            assert_served_in_full(daemon, bystander)
            slow.sendall(request[1:2])
            assert_served_in_full(daemon, bystander)

    @pytest.mark.full
    def test_a_client_that_sends_a_byte_a_second_is_cut_off(self, daemon, bystander):
        with ipc.connect(daemon.socket(bystander)) as slow, pytest.raises(BrokenPipeError):
            for byte in collect_request():
                slow.sendall(bytes([byte]))
                next_byte_at = time.monotonic() + 1
                assert_served_in_full(daemon, bystander)
                time.sleep(max(next_byte_at - time.monotonic(), 0))

    def test_a_target_in_a_frozen_cgroup(self, lab, daemon, cgroup, bystander):
        frozen = lab.start("Idle", cgroup=cgroup)
        daemon.socket(frozen)
        (freezer := cgroup.path / "freezer").mkdir()
        (freezer / "cgroup.procs").write_text(str(frozen.pid))
        (freezer / "cgroup.freeze").write_text("1")
        with ipc.connect(daemon.socket(frozen)) as waiting:
            waiting.sendall(collect_request(providers=GC_EVENTS))
            assert_served_ahead_of(waiting, daemon, bystander)
            assert_served_in_full(daemon, bystander)
        assert daemon.trace(frozen, 0.3).samples.under("Idle.Wait")


def test_an_overflow_of_the_ring_is_counted_in_the_trace_and_in_status(lab):
    target = lab.start("Busy")
    daemon = lab.daemon(target, config="session-budget = 100%")
    session = daemon.session(target, "mode=cpu;interval=0.1")
    wait_until(lambda: daemon.ctl_json("status")["counters"]["samples"], "a first sample")

    daemon.process.send_signal(signal.SIGSTOP)
    stopped_at = target.cpu_seconds()
    wait_until(lambda: target.cpu_seconds() > stopped_at + 1, "a second of samples")
    daemon.process.send_signal(signal.SIGCONT)
    time.sleep(0.5)
    trace = session.finish()

    lost = daemon.ctl_json("status")["counters"]["lost"]
    assert lost["ring_full"] > 0 and 0 < trace.lost <= sum(lost.values())
    assert trace.samples.under("[lost]").weight > 300, trace.samples.describe()
    assert "were lost" in daemon.log


def test_running_out_of_descriptors(lab):
    cgroup = lab.cgroup()
    daemon = lab.daemon(cgroup, record=True)
    first = lab.start("Busy", cgroup=cgroup)
    session = daemon.session(first)

    limits = resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
    with ipc.connect(daemon.socket(first)) as waiting:
        waiting.sendall(ipc.message(ipc.PROCESS, 0))
        assert "open files" in daemon.wait_for_log("cannot accept a client")
        late = lab.start("Idle", cgroup=cgroup)
        assert "open files" in daemon.wait_for_log(f"pid {late.pid} cannot be examined")
        resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE, limits)
        ipc.read_reply(waiting)

    assert daemon.trace(late, 0.3).samples.under("Idle.Wait")
    wait_until(lambda: daemon.trace(first, 0.3).samples.on_thread(first.pid).share("[truncated]") == 0,
               "whole stacks")
    assert session.finish().samples.under("Busy.Inner")


@pytest.mark.full
def test_a_cpu_that_is_offline_at_the_start_and_added_later(lab):
    """In a virtual machine, whose kernel refuses new timers once the daemon has dropped CAP_SYS_ADMIN."""
    def count_cpus():
        capture = machine.ctl_json("status")["capture"]
        return capture["cpus_sampled"], capture["cpus_unsampled"]

    machine = machines.virtual_machine(lab, "6.1")
    machine.run("echo 0 >/sys/devices/system/cpu/cpu1/online")
    machine.install_package()
    pid = machine.start_service("idle", "Idle")
    machine.wait_for(f"test -e /run/nettraced/{pid}.sock")
    assert count_cpus() == (1, 0)

    machine.run("echo 1 >/sys/devices/system/cpu/cpu1/online")
    machine.wait_for("journalctl -u nettraced | grep -q 'CPU 1 cannot be sampled'")
    assert count_cpus() == (1, 1)
    assert "Idle.Wait" in machine.run(f"nettracectl stacks -p {pid}")
    assert machine.property("nettraced", "NRestarts") == "0"

    machine.run("systemctl restart nettraced")
    assert count_cpus() == (2, 0)
