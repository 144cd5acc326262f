"""Each mistake gets one line that names the cause and the cure, and harms nobody."""

import re
import struct

import pytest

from harness import NOBODY, ipc, testbed
from harness.daemon import NETTRACED

FUTURE_RUNTIME = r"""
#include <unistd.h>
const char DotNetRuntimeContractDescriptor[64] = "a layout from the future";
int main(void) { char byte; write(1, "ready\n", 6); return read(0, &byte, 1); }
"""


@pytest.fixture(scope="module")
def target(module_lab):
    return module_lab.start("Idle")


@pytest.fixture(scope="module")
def daemon(module_lab, target):
    return module_lab.daemon(target)


def refusal(lab, pid, *flags, **options):
    """The single line with which the daemon declines to start."""
    result = lab.run([NETTRACED, "--config", "/dev/null", "--runtime-dir", lab.tmpdir / "run", "--state-dir",
                      lab.tmpdir / "state", "--pid", pid, *flags], check=False, timeout=30, **options)
    assert result.returncode in (1, 2), result.stderr
    assert len(result.stderr.splitlines()) == 1, result.stderr
    print(result.stderr)
    return result.stderr


def assert_still_serves(daemon, target):
    assert daemon.trace(target, 0.1).samples.under("Idle.Wait")


def test_unprivileged_user(lab, target):
    assert re.search("CAP_BPF.*CAP_PERFMON.*root", refusal(lab, target.pid, user=NOBODY))


@pytest.mark.parametrize("capability", ["bpf", "perfmon", "sys_ptrace", "dac_override"])
def test_missing_capability(lab, target, capability):
    line = refusal(lab, target.pid, prefix=["setpriv", f"--bounding-set=-{capability},-sys_admin"])
    assert f"CAP_{capability.upper()}" in line and "root" in line


def test_kernel_without_btf(lab, target):
    hide = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none /sys/kernel/btf && exec "$@"', "sh"]
    assert "CONFIG_DEBUG_INFO_BTF" in refusal(lab, target.pid, prefix=hide)


@pytest.mark.parametrize("flags, cause, cure", [
    (["--intervall", "5"], "--intervall", "--help|--interval"),
    (["--interval", "fast"], "fast", "10ms"),
    (["--interval", "0.01"], "0.01", r"0\.1"),
    (["--interval"], "--interval", "value"),
    (["--pid", "me"], "me", "number|process id"),
    (["--cgroup", "/no/such/cgroup"], "/no/such/cgroup", "cgroup"),
])
def test_bad_flag(lab, target, flags, cause, cure):
    line = refusal(lab, target.pid, *flags)
    assert cause in line and re.search(cure, line)


def test_pid_of_no_process(lab):
    gone = lab.spawn(["true"])
    gone.wait()
    assert str(gone.pid) in refusal(lab, gone.pid)


def test_pid_that_is_not_dotnet(lab):
    other = lab.spawn(["cat"])
    assert other.ask("running") == "running"
    daemon = lab.daemon(other)
    assert str(other.pid) in daemon.wait_for_log("not a .NET")
    assert not (daemon.runtime_dir / f"{other.pid}.sock").exists()


def assert_listed_with_a_reason(daemon, target):
    line = daemon.wait_for_log("cannot be traced")
    print(line)
    listed, = daemon.ctl_json("ps")["targets"]
    assert (listed["pid"], listed["state"]) == (target.pid, "unsupported")
    assert listed["reason"] in line and str(target.pid) in line
    assert not (daemon.runtime_dir / f"{target.pid}.sock").exists()


def test_unknown_runtime(lab):
    source, program = lab.path(".c"), lab.path()
    source.write_text(FUTURE_RUNTIME)
    testbed.run("cc", "-rdynamic", "-o", program, source)
    target = lab.spawn([program])
    target.expect("ready")
    assert_listed_with_a_reason(lab.daemon(target), target)


@pytest.mark.full
def test_runtime_that_is_too_old(lab):
    target = lab.start("Idle", runtime="6")
    assert_listed_with_a_reason(lab.daemon(target), target)


def test_second_daemon_on_the_same_folder(lab, daemon, target):
    daemon.socket(target)
    line = refusal(lab, target.pid, "--runtime-dir", daemon.runtime_dir)
    assert str(daemon.runtime_dir) in line and "--runtime-dir" in line
    assert_still_serves(daemon, target)


def collect(payload):
    return ipc.message(ipc.EVENT_PIPE, ipc.COLLECT_TRACING_2, struct.pack("<IIB", 16, 1, 0) + payload)


@pytest.mark.parametrize("request_bytes, code", [
    pytest.param(b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n", ipc.UNKNOWN_MAGIC, id="not-ipc"),
    pytest.param(ipc.message(0x77, 1), ipc.UNKNOWN_COMMAND, id="unknown-set"),
    pytest.param(ipc.HEADER.pack(ipc.MAGIC, 3, 2, 3, 0), ipc.BAD_ENCODING, id="size-below-header"),
    pytest.param(collect(b""), ipc.BAD_ENCODING, id="no-provider-list"),
    pytest.param(collect(struct.pack("<I", 0)), ipc.BAD_ENCODING, id="no-providers"),
    pytest.param(collect(struct.pack("<I", 0xFFFFFFFF)), ipc.BAD_ENCODING, id="huge-count"),
    pytest.param(collect(struct.pack("<IQII", 1, 1, 4, 0x7FFFFFFF)), ipc.BAD_ENCODING, id="huge-name"),
    pytest.param(collect(ipc.provider_list([ipc.Provider(ipc.RUNTIME)])[:-9]), ipc.BAD_ENCODING, id="cut"),
])
def test_malformed_request(daemon, target, request_bytes, code):
    bystander = daemon.session(target)
    with pytest.raises(ipc.IpcError) as error:
        ipc.request(daemon.socket(target), request_bytes)
    assert error.value.code == code
    assert target.running
    assert bystander.finish().lost == 0


def test_serves_on_after_all_that(daemon, target):
    assert_still_serves(daemon, target)
