"""The package on Debian's own kernels, with their own sysctls: `make check-kernel`."""

import json
import re
import shutil

import pytest

from harness import Lab, builds, machines, read_trace
from harness.self_timed import Run, assert_close

pytestmark = pytest.mark.full

CAP_SYS_ADMIN = 21
# An emulated CPU is too slow for the default rate.
RECORD = "nettracectl record --profile none --providers Microsoft-DotNETCore-SampleProfiler --interval 20"


@pytest.fixture(scope="module", params=machines.KERNELS)
def kernel(request):
    return request.param


@pytest.fixture(scope="module")
def machine(kernel):
    with Lab() as lab:
        yield start_machine(lab, kernel)


def start_machine(lab, kernel):
    """Each kernel must accept the BPF of both compilers. Linux 6.12 keeps clang 19's, as in Debian 13."""
    machines.package()
    newer = builds.with_clang(19) / "nettraced"
    machine = machines.virtual_machine(lab, kernel)
    assert machine.run("uname -r").startswith(f"{kernel}.")
    assert machine.run("cat /proc/sys/kernel/perf_event_paranoid") == "3"
    machine.install_package()
    machine.run("systemctl is-active nettraced")
    shutil.copy(newer, machine.exchange)
    machine.run("cp /usr/bin/nettraced packaged; install nettraced /usr/bin/; systemctl restart nettraced")
    if kernel != "6.12":
        machine.run("install packaged /usr/bin/nettraced; systemctl restart nettraced")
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


def listed(machine, pid):
    return next(target for target in machine.ctl_json("ps")["targets"] if target["pid"] == pid)


def test_throttling_is_read_from_cgroups_of_version_2(machine):
    pid = machine.start_service("throttled", "Busy")
    machine.wait_for(f"nettracectl stacks -p {pid} 2>&1 | grep -q '!Busy.Run'")
    machine.run("systemctl set-property --runtime throttled CPUQuota=10%; sleep 15")
    assert listed(machine, pid)["metrics"]["quota_millicores"] == 100
    stat = machine.run("systemctl set-property --runtime throttled CPUQuota=1000%; sleep 5; "
                       "grep throttled_usec /sys/fs/cgroup/system.slice/throttled.service/cpu.stat")
    throttled_ns = listed(machine, pid)["metrics"]["throttled_ns"]
    machine.run("systemctl stop throttled")
    assert throttled_ns > 2e9 and throttled_ns == pytest.approx(1000 * int(stat.split()[1]), rel=0.05)


def test_an_oom_kill_is_named(machine):
    pid = machine.start_service("greedy", "Ending")
    machine.wait_for(f"nettracectl stacks -p {pid} 2>&1 | grep -q '!Ending.Run'")
    machine.run("systemctl set-property --runtime greedy MemoryMax=200M; "
                f"echo fill memory >/proc/{pid}/fd/0")
    machine.wait_for("nettracectl ps | grep -q 'killed by the OOM killer'")
    text = machine.run(f"nettracectl dump -p {pid} -o oom.nettrace; nettracectl report oom.nettrace")
    assert "whose limit is 200 MB" in text, text


@pytest.fixture(scope="module")
def self_timed(machine):
    pid = machine.start_service("self-timed", "SelfTimed", "20")
    machine.wait_for(f"nettracectl stacks -p {pid} 2>&1 | grep -q '!SelfTimed.Run'")
    perform(machine, pid, "after-idling", 0.01)
    return pid


def perform(machine, pid, workload, seconds):
    reports = "journalctl -o cat -u self-timed | grep phases"
    n_before = machine.run(f"{reports} | wc -l", check=False)
    # Nothing polls while the workload runs, so that the CPU really is idle between its bursts.
    return json.loads(machine.run(f"""
        echo {workload} {seconds} >/proc/{pid}/fd/0; sleep 10
        until [ "$({reports} | wc -l)" -gt {n_before} ]; do sleep 1; done
        {reports} | tail -1"""))


def trace_workload(machine, pid, workload, seconds, mode):
    path = machine.exchange / f"{workload}.nettrace"
    recorder = machine.run(f"{RECORD} -p {pid} --mode {mode} -o {path.name} >{workload}.log 2>&1 & echo $!")
    machine.wait_for("nettracectl status --json | grep -q sessions.*[1-9]")
    report = perform(machine, pid, workload, seconds)
    machine.run(f"kill -TERM {recorder}; while [ -e /proc/{recorder}/fd/1 ]; do sleep 0.2; done")
    return Run(read_trace(path), report["threads"], report["phases"], process_cpu_ms=0)


def test_a_long_wait_of_a_later_thread_has_its_stack(machine, self_timed):
    run = trace_workload(machine, self_timed, "long-waits", 9, "wall")
    samples = run.own(run.trace.samples)
    assert samples.under("SelfTimed.Sleep(").weight > 8500, samples.describe()
    assert samples.share("[unknown]") < 1, samples.describe()


def test_bursts_after_idleness_get_all_their_samples(machine, self_timed):
    # QEMU runs its CPUs in turns of 100 ms, so only a lone CPU keeps time. The lower limit makes the
    # kernel throttle this slow timer on an idle CPU, as it does the default one on real hardware.
    machine.run("echo 0 >/sys/devices/system/cpu/cpu1/online; "
                "echo 500 >/proc/sys/kernel/perf_event_max_sample_rate")
    run = trace_workload(machine, self_timed, "after-idling", 2, "cpu")
    assert_close(run.own(run.trace.samples).running().weight, sum(run.phases.values()), percent=15)


def test_cap_sys_admin_is_gone_and_nothing_was_restarted(machine):
    status = machine.run(f"cat /proc/{machine.property('nettraced', 'MainPID')}/task/*/status")
    masks = re.findall(r"^Cap(?:Prm|Eff|Inh|Amb):\s+(\w+)", status, re.MULTILINE)
    assert masks and not any(int(mask, 16) >> CAP_SYS_ADMIN & 1 for mask in masks)
    assert machine.property("nettraced", "NRestarts") == "0"


def test_without_cap_sys_admin_the_daemon_names_the_sysctl(machine):
    log = machine.run("! setpriv --bounding-set=-sys_admin nettraced --pid 1 "
                      "--runtime-dir /run/a --state-dir /run/b")
    assert "CAP_SYS_ADMIN" in log and "perf_event_paranoid" in log


def test_lockdown_is_named(machine):
    """This comes last, as lockdown cannot be undone."""
    machine.run("echo confidentiality >/sys/kernel/security/lockdown")
    log = machine.run("! nettraced --pid 1 --runtime-dir /run/a --state-dir /run/b")
    assert "lockdown=integrity" in log, log
