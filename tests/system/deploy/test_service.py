"""The Debian package and its units, under a real systemd. The tests share one machine, in order."""

import re
import time

import pytest

from harness import machines, testbed

KEPT_CAPABILITIES = {"CAP_DAC_OVERRIDE": 1, "CAP_SETGID": 6, "CAP_SETUID": 7, "CAP_SYS_PTRACE": 19,
                     "CAP_PERFMON": 38, "CAP_BPF": 39, "CAP_CHECKPOINT_RESTORE": 40}


@pytest.fixture(scope="module")
def machine(module_lab):
    machine = machines.container(module_lab)
    machine.install_package()
    return machine


@pytest.fixture(scope="module")
def shop(machine):
    """The pid of a service that started after the daemon."""
    assert machine.property("nettraced", "ActiveState") == "active"
    pid = machine.start_service("shop", "ReadZeros")
    machine.wait_for(f"test -e /run/nettraced/{pid}.sock")
    return pid


@pytest.fixture(scope="module")
def trace(machine, shop):
    dotnet_trace = machines.in_guest(testbed.tool("dotnet-trace"))
    return machine.trace(f"DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1 {dotnet_trace} collect "
                         f"--diagnostic-port /run/nettraced/{shop}.sock,connect --duration 00:00:02 --output")


def exposure(machine, unit):
    report = machine.run(f"systemd-analyze security --offline=true /lib/systemd/system/{unit}")
    return float(re.search(r"Overall exposure level for \S+ ([\d.]+)", report)[1])


def test_installing_starts_the_daemon_but_not_its_http_front(machine):
    states = machine.run("systemctl is-enabled nettraced nettraced.socket nettraced-serve", check=False)
    assert states.split() == ["enabled", "enabled", "disabled"]
    assert machine.property("nettraced", "ActiveState") == "active"
    assert machine.property("nettraced-serve", "ActiveState") == "inactive"
    assert machine.run("systemd-analyze verify --man=no /lib/systemd/system/nettraced*") == ""


def test_the_units_are_hardened(machine):
    assert exposure(machine, "nettraced.service") <= 2.3
    assert exposure(machine, "nettraced-serve.service") <= 1.5


def test_the_service_goes_on_when_the_kernel_ends_only_its_elf_reader(machine):
    assert machine.property("nettraced", "OOMPolicy") == "continue"


def test_stock_dotnet_trace_gets_managed_and_kernel_frames(machine, shop, trace):
    samples = trace.samples.on_thread(shop).running()
    assert samples.share("ReadZeros.Fill") > 90, samples.describe()
    assert samples.share("vfs_read") > 50, samples.describe()
    assert trace.methods
    assert "running without" not in machine.journal()


def test_the_runtimes_own_events_reach_through_the_sandbox(trace):
    assert any(name.startswith("Microsoft-Windows-DotNETRuntime/") for name in trace.counts), trace.counts


def test_the_target_is_labelled_with_its_unit(machine, shop):
    assert re.search(rf"^\s*{shop}\s.*shop\.service", machine.run("nettracectl ps"), re.MULTILINE)


def test_every_thread_has_its_own_user_and_only_the_documented_capabilities(machine, trace):
    status = machine.run(f"cat /proc/{machine.property('nettraced', 'MainPID')}/task/*/status")
    assert set(re.findall(r"^Uid:\s+(\d+)", status, re.MULTILINE)) == {machine.run("id -u nettraced")}
    masks = {int(mask, 16) for mask in re.findall(r"^Cap(?:Prm|Eff):\s+(\w+)", status, re.MULTILINE)}
    assert masks == {sum(1 << bit for bit in KEPT_CAPABILITIES.values())}


def test_the_packages_group_is_served_and_a_stranger_is_not(machine, shop):
    user = "setpriv --reuid=4000 --regid=4000"
    assert "ReadZeros.Fill" in machine.run(f"{user} --groups=nettrace nettracectl stacks -p {shop}")
    assert "ReadZeros" not in machine.run(f"{user} --clear-groups nettracectl stacks -p {shop}", check=False)
    assert "shop.service" not in machine.run(f"{user} --clear-groups nettracectl ps")


def test_the_http_front_serves_other_users_targets(machine, shop):
    machine.run("systemctl start nettraced-serve")
    machine.wait_for("bash -c ': <>/dev/tcp/127.0.0.1/9780' 2>/dev/null")
    reply = machine.run(r"exec 3<>/dev/tcp/127.0.0.1/9780; "
                        r"printf 'GET /targets HTTP/1.0\r\nHost: 127.0.0.1:9780\r\n\r\n' >&3; cat <&3")
    machine.run("systemctl stop nettraced-serve")
    assert " 200 " in reply.splitlines()[0] and "shop.service" in reply
    assert machine.property("nettraced-serve", "Result") == "success"


def test_reload_fails_on_a_bad_file_and_applies_a_good_one(machine):
    pid = machine.property("nettraced", "MainPID")
    machine.run("echo 'history-size = lots' >/etc/nettraced.conf; ! systemctl reload nettraced")
    assert "/etc/nettraced.conf:1: history-size" in machine.run("journalctl --sync; journalctl -p err")
    machine.run("echo 'history-size = 2G' >/etc/nettraced.conf; systemctl reload nettraced")
    machine.wait_for("journalctl -u nettraced | grep -q 'history-size = 2GB'")
    assert machine.property("nettraced", "MainPID") == pid


def test_it_comes_back_after_sigkill_with_its_history(machine, shop, trace):
    # A crash may cost the last 5 s.
    time.sleep(max(0, trace.path.stat().st_mtime + 5 - time.time()))
    killed = machine.property("nettraced", "MainPID")
    machine.run(f"kill -KILL {killed}; systemctl stop shop")
    history = machine.trace(f"nettracectl dump -p {shop} --since 10m -o").samples.on_thread(shop)
    assert history.under("ReadZeros.Fill").weight > 1500, history.describe()
    assert machine.property("nettraced", "MainPID") not in ("0", killed)


def test_the_watchdog_replaces_a_daemon_that_hangs(machine):
    machine.run("mkdir /run/systemd/system/nettraced.service.d; cd $_; "
                r"printf '[Service]\nWatchdogSec=2\n' >watchdog.conf; "
                "systemctl daemon-reload; systemctl restart nettraced")
    pid = machine.property("nettraced", "MainPID")
    time.sleep(3)
    assert machine.property("nettraced", "MainPID") == pid
    machine.run(f"kill -STOP {pid}")
    machine.wait_for(f"! test -e /proc/{pid}")
    machine.run("nettracectl status")
    assert "Watchdog timeout" in machine.journal()


def test_the_socket_starts_a_stopped_daemon(machine):
    machine.run("systemctl stop nettraced.service")
    assert machine.property("nettraced", "Result") == "success"
    machine.run("nettracectl status")
    assert machine.property("nettraced", "ActiveState") == "active"


def test_it_is_reachable_again_after_its_runtime_folder_is_deleted(machine):
    machine.run("rm -r /run/nettraced")
    machine.wait_for("nettracectl status >/dev/null 2>&1")
    machine.run("systemctl stop nettraced; systemctl restart nettraced.socket; nettracectl status")


def test_recording_resumes_after_its_state_folder_is_deleted_and_made_again(machine):
    # The earlier tests have restarted the service about as often as systemd allows.
    machine.run("systemctl reset-failed nettraced")
    pid = machine.start_service("till", "Idle")
    machine.wait_for(f"test -e /run/nettraced/{pid}.sock")
    machine.run("mv /var/lib/nettraced /var/lib/gone; rm -rf /var/lib/gone; mkdir -p /var/lib/nettraced")
    machine.wait_for("ls /var/lib/nettraced | grep -q segment")
    assert "Idle.Wait" in machine.run(f"nettracectl dump -p {pid} -o - --format folded")
    machine.run("systemctl stop till")


def test_an_upgrade_restarts_the_daemon_and_keeps_its_settings(machine):
    before = machine.property("nettraced", "MainPID")
    machine.install_package()
    assert machine.property("nettraced", "MainPID") not in ("0", before)
    assert "history-size = 2GB" in machine.run("nettracectl status >/dev/null; nettraced --check-config")


def test_removing_keeps_the_history_and_purging_does_not(machine):
    machine.run("systemctl start nettraced-serve; dpkg -r nettraced; test -d /var/lib/nettraced")
    assert machine.property("nettraced", "MainPID") == machine.property("nettraced-serve", "MainPID") == "0"
    assert machine.run("ls -A /run/nettraced") == ""
    machine.run("dpkg -P nettraced; test ! -e /var/lib/nettraced; test ! -e /etc/nettraced.conf")
