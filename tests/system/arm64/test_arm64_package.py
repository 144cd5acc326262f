"""The arm64 package as a service, on a kernel with pages of 16 KB."""

import shutil
import time

import pytest

from harness import Lab, arm64, arm64_machine, read_trace, testbed
from harness.arm64_machine import GuestDaemon
from harness.chains import is_whole
from test_arm64_stacks import assert_chains_are_exact, assert_types_and_parked_threads

pytestmark = pytest.mark.full

LARGE_PAGES = "6.12-arm64-16k"


@pytest.fixture(scope="module")
def package():
    arm64.make("arm64-deb")
    [path] = (testbed.BUILD / "arm64").glob("nettraced_*_arm64.deb")
    return path


def assert_busy_is_seen(trace):
    samples = trace.samples.running().under("Busy.Outer")
    assert samples.weight > 1000 and samples.percent(is_whole) >= 99, trace.samples.describe()


class TestLargePages:
    @pytest.fixture(scope="class")
    def machine(self):
        with Lab() as lab:
            machine = arm64_machine.boot(lab, LARGE_PAGES)
            assert machine.run("getconf PAGESIZE") == "16384"
            yield machine

    def test_stacks_and_types_are_the_same(self, machine):
        command = arm64.scenarios()
        assert_chains_are_exact(machine, command, ["small", "sort", "throw", "huge-frame", "stubs", "hijack"])
        assert_types_and_parked_threads(machine, command)

    def test_the_packages_service_records_and_each_cpu_opens_the_others_files(self, machine, package, lab):
        own = lab.start("Busy")
        own_daemon = lab.daemon(own, record=True)
        own_daemon.trace(own, 3)
        own_daemon.ctl("dump", "-p", own.pid, "-o", machine.exchange / "foreign.nettrace")
        own_daemon.stop()
        own.kill()
        shutil.copytree(own_daemon.state_dir, machine.exchange / "foreign")

        shutil.copy(package, machine.exchange)
        machine.run(f"rm -rf /usr/local/bin/nettrace* /var/lib/nettraced; dpkg -i {package.name}")
        assert "Busy.Inner" in machine.run("nettracectl report foreign.nettrace")
        daemon = GuestDaemon(machine)
        with machine.running([*arm64.scenarios(), "Busy"]) as target:
            daemon.socket(target)
            time.sleep(15)
            daemon.ctl("dump", "-p", target.pid, "-o", path := lab.path(".nettrace"))
        assert_busy_is_seen(read_trace(path))

        machine.run("systemctl stop nettraced.socket nettraced; "
                    "mkdir /run/copy; cp -r /var/lib/nettraced/* /run/copy; "
                    "rm -r /var/lib/nettraced/*; cp -r foreign/* /var/lib/nettraced; "
                    "chown -R nettraced: /var/lib/nettraced; systemctl start nettraced")
        daemon.ctl("dump", "-n", "Scenarios", "--since", "1h", "-o", path := lab.path(".nettrace"))
        assert_busy_is_seen(read_trace(path))

        shutil.rmtree(own_daemon.state_dir)
        machine.take("/run/copy", own_daemon.state_dir)
        own_daemon = lab.daemon(lab.cgroup(), record=True, flags=["--state-dir", own_daemon.state_dir])
        own_daemon.ctl("dump", "-n", "Scenarios", "--since", "1h", "-o", path := lab.path(".nettrace"))
        assert_busy_is_seen(read_trace(path))


def test_the_package_is_clean_under_lintian(lab, package):
    assert lab.run(["lintian", "--allow-root", "--fail-on", "error,warning", package]).stdout == ""
