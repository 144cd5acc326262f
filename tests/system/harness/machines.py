"""A minimal Debian with a real systemd: in a container, or on Debian's own kernels under QEMU."""

import functools
import itertools
import json
import shlex
import shutil
from pathlib import Path
from typing import Iterable

from harness import deployments, testbed
from harness.lab import Lab
from harness.processes import Process, wait_until
from harness.traces import Trace, read_trace

RECIPES = testbed.ROOT / "tests/system/machine"
GUEST_BED = "/opt/testbed"
KERNELS = {"6.1": "linux-image-amd64", "6.12": "linux-image-6.12-amd64"}
ARM64_KERNELS = {"6.1-arm64": "linux-image-arm64", "6.12-arm64-16k": "linux-image-6.12-arm64-16k"}


def debian_tree() -> Path:
    sources = [RECIPES / name for name in ["build-tree.sh", "agent.service", "agent.sh"]]
    return testbed.built("debian", lambda folder: testbed.run(sources[0], folder / "root"), sources) / "root"


def debian_kernel(version: str) -> Path:
    sources = [RECIPES / "build-kernel.sh", RECIPES / "init.sh"]
    name = (KERNELS | ARM64_KERNELS)[version]
    return testbed.built(f"kernel-{version}", lambda folder: testbed.run(sources[0], folder, name), sources)


def make(*arguments: object) -> str:
    """One at a time, as test files run side by side."""
    return testbed.run("flock", testbed.ROOT / "Makefile", "make", "-s", "-C", testbed.ROOT, *arguments)


@functools.cache
def package() -> Path:
    make("deb")
    (path,) = testbed.BUILD.glob("nettraced_*.deb")
    return path


def in_guest(command: Iterable[object]) -> str:
    """A command from the test bed, as a machine's shell takes it."""
    return shlex.join(str(word).replace(str(testbed.BED), GUEST_BED) for word in command)


class Machine:
    """Runs shell commands as root, in a folder that is self.exchange out here. Its changes die with it."""

    def __init__(self, lab: Lab, patience: float) -> None:
        self.lab, self.patience = lab, patience
        self.exchange = lab.path()
        self.exchange.mkdir()
        self.process: Process
        self._numbers = itertools.count(1)

    def boot(self, command: Iterable[object], **spawn_options) -> "Machine":
        self.process = self.lab.spawn(command, **spawn_options)
        self.lab.callback(self._power_off)
        self.run("true")
        return self

    def _power_off(self) -> None:
        (self.exchange / "end").touch()
        self.process.wait(self.patience)

    def run(self, script: str, check: bool = True) -> str:
        """What the script printed. A failure shows the journal too."""
        job = self.exchange / str(next(self._numbers))
        job.write_text(script)
        job.rename(job.with_suffix(".sh"))
        status = job.with_suffix(".status")
        wait_until(lambda: not self.process.running or (status.exists() and status.read_text()),
                   repr(script), self.patience)
        assert self.process.running, f"the machine went down:\n{self.process.output()}{self.process.log}"
        output = job.with_suffix(".out").read_text(errors="replace").strip()
        if check and int(status.read_text()) != 0:
            journal = self.run("journalctl -n 60 --no-hostname -o short-monotonic", check=False)
            raise AssertionError(f"{script} failed:\n{output}\n\n{journal}")
        return output

    def wait_for(self, condition: str) -> None:
        self.run(f"timeout {self.patience / 2} sh -c {shlex.quote(f'until {condition}; do sleep 0.1; done')}")

    def install_package(self) -> None:
        shutil.copy(package(), self.exchange)
        self.run(f"dpkg -i {package().name}")

    def property(self, unit: str, name: str) -> str:
        return self.run(f"systemctl show --value -p {name} {unit}")

    def journal(self, unit: str = "nettraced") -> str:
        return self.run(f"journalctl --sync; journalctl -o cat -u {unit}")

    def start_service(self, unit: str, *scenario: str) -> int:
        """Runs a scenario as a locked-down service of its own user. Returns its pid."""
        command = in_guest([*deployments.command("shared", "10"), *scenario])
        # A scenario ends with its input, and a pipe that it holds both ends of never ends.
        script = f"mkfifo /tmp/input; exec {command} <>/tmp/input"
        self.run(f"systemd-run -q -u {unit} -p DynamicUser=yes sh -c {shlex.quote(script)}")
        self.wait_for(f"journalctl -o cat -u {unit} | grep -qx ready")
        return int(self.property(unit, "MainPID"))

    def ctl_json(self, command: str):
        return json.loads(self.run(f"nettracectl {command} --json"))

    def trace(self, command: str) -> Trace:
        """Runs a command that ends in the flag for its output file."""
        name = self.lab.path(".nettrace").name
        self.run(f"{command} {name}")
        return read_trace(self.exchange / name)


def container(lab: Lab) -> Machine:
    """Has pid, cgroup and network namespaces of its own, so a daemon inside sees nothing out here."""
    machine = Machine(lab, patience=90)
    return machine.boot([
        "unshare", "--cgroup", "--mount", "--pid", "--fork", "--mount-proc", "sh", "-c",
        'mount -t cgroup2 none /sys/fs/cgroup && mount -t tmpfs none /run && exec "$@"', "sh",
        "systemd-nspawn", "--quiet", "--directory", debian_tree(), "--volatile=overlay", "--register=no",
        "--keep-unit", "--private-network", "--link-journal=no", "--console=read-only",
        "--capability=CAP_BPF,CAP_PERFMON,CAP_SYSLOG,CAP_CHECKPOINT_RESTORE",
        "--system-call-filter=bpf perf_event_open",
        f"--bind={machine.exchange}:/exchange", f"--bind-ro={testbed.BED}:{GUEST_BED}",
        "--boot", "systemd.unit=agent.service"], cgroup=lab.cgroup())


def qemu_options(machine: Machine, tree: Path, kernel: str, console: str) -> list[object]:
    boot = debian_kernel(kernel)
    shares = {"root": tree, "testbed": testbed.BED, "exchange": machine.exchange}
    return ["-smp", "2", "-nic", "none",
            "-nodefaults", "-display", "none", "-serial", "file:/dev/stderr", "-no-reboot",
            "-kernel", boot / "vmlinuz", "-initrd", boot / "initrd",
            "-append", f"console={console} quiet panic=-1 systemd.unit=agent.service",
            *(word for tag, path in shares.items() for word in [
                "-virtfs", f"local,path={path},mount_tag={tag},security_model=none,multidevs=remap,"
                           f"readonly={'off' if tag == 'exchange' else 'on'}"])]


def virtual_machine(lab: Lab, kernel: str) -> Machine:
    machine = Machine(lab, patience=400)
    # The kernel patches its own code whenever a tracepoint is attached. With a thread for each CPU,
    # QEMU can let another CPU go on running the old code, and the guest then hangs.
    return machine.boot(["qemu-system-x86_64", "-accel", "tcg,thread=single", "-cpu", "max", "-m", "1536",
                         *qemu_options(machine, debian_tree(), kernel, "ttyS0")])
