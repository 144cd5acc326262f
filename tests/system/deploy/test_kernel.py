"""The package on Debian 12's own kernel, with its own sysctls: `make check-kernel`."""

import re

import pytest

from harness import machines

pytestmark = pytest.mark.full

CAP_SYS_ADMIN = 21
# An emulated CPU is too slow for the default rate.
RECORD = "nettracectl record --profile none --providers Microsoft-DotNETCore-SampleProfiler --interval 20"


@pytest.fixture(scope="module")
def machine(module_lab):
    machine = machines.virtual_machine(module_lab)
    assert machine.run("uname -r").startswith("6.1.")
    assert machine.run("cat /proc/sys/kernel/perf_event_paranoid") == "3"
    machine.install_package()
    machine.run("systemctl is-active nettraced")
    return machine


def record(machine, unit, scenario, *modes):
    """The main thread's samples in each mode."""
    pid = machine.start_service(unit, scenario)
    # Emulated, the first reading of the runtime's libraries takes long enough to lose samples.
    machine.wait_for(f"nettracectl stacks -p {pid} 2>&1 | grep -q '!{scenario}.Run'")
    traces = [machine.trace(f"{RECORD} -p {pid} --mode {mode} --duration 15s -o") for mode in modes]
    machine.run(f"systemctl stop {unit}")
    return [trace.samples.on_thread(pid) for trace in traces]


def test_a_busy_thread_is_traced_in_both_modes(machine):
    for samples in record(machine, "busy", "Busy", "cpu", "wall"):
        assert samples.running().weight > 3000, samples.describe()
        assert samples.running().share("Busy.Inner") > 90, samples.describe()
        assert samples.running().type_share("Managed") > 90, samples.describe()


def test_a_waiting_thread_has_its_stack_in_wall_mode_only(machine):
    cpu, wall = record(machine, "idle", "Idle", "cpu", "wall")
    assert cpu.running().weight < 1500, cpu.describe()
    assert wall.under("[blocked]").under("Idle.Wait").weight > 12000, wall.describe()


def test_kernel_frames_are_named(machine):
    (samples,) = record(machine, "zeros", "ReadZeros", "cpu")
    assert samples.running().under("ReadZeros.Fill").share("vfs_read") > 50, samples.describe()


def test_cap_sys_admin_is_gone_and_nothing_was_restarted(machine):
    status = machine.run(f"cat /proc/{machine.property('nettraced', 'MainPID')}/task/*/status")
    masks = re.findall(r"^Cap(?:Prm|Eff|Inh|Amb):\s+(\w+)", status, re.MULTILINE)
    assert masks and not any(int(mask, 16) >> CAP_SYS_ADMIN & 1 for mask in masks)
    assert machine.property("nettraced", "NRestarts") == "0"


def test_without_cap_sys_admin_the_daemon_names_the_sysctl(machine):
    log = machine.run("! setpriv --bounding-set=-sys_admin nettraced --pid 1 "
                      "--runtime-dir /run/a --state-dir /run/b")
    assert "CAP_SYS_ADMIN" in log and "perf_event_paranoid" in log
