"""A Debian for arm64 under QEMU, with the cross-built daemon. Only its kernel and programs run there."""

import contextlib
import itertools
import shlex
import shutil
import subprocess
import time
from pathlib import Path
from typing import Any, Iterable, Iterator

from harness import arm64, ipc, machines, testbed
from harness.daemon import NETTRACECTL
from harness.lab import Lab
from harness.machines import RECIPES, Machine, in_guest
from harness.traces import Trace, read_trace

# The emulated CPU signs return addresses, by a cheap function. Scalable vectors would only slow it down.
CPU = "max,pauth-impdef=on,sve=off,sme=off"
# Emulation makes a sample far dearer, which must not make the governor thin them.
UNGOVERNED = "--session-budget 100% --record-budget 100%"
# Emulation also makes reading a new method take 10 ms. With an even share of two busy CPUs, the daemon
# would fall behind a service that has just started, and lose its samples.
FAVOURED = "-p Nice=-10"


def debian_tree(*more_packages: str) -> Path:
    sources = [RECIPES / "build-arm64-tree.sh", RECIPES / "agent.service", RECIPES / "agent.sh", arm64.UNPACK]

    def build(folder: Path) -> None:
        testbed.run(sources[0], folder / "root", *more_packages)
    return testbed.built("debian-arm64", build, sources, more_packages) / "root"


class Program:
    """A service of the machine, which is spoken to in lines."""

    def __init__(self, machine: Machine, unit: str, command: str) -> None:
        self.machine, self.unit = machine, unit
        self.input, self._output = f"/run/{unit}.in", f"/run/{unit}.out"
        self._n_lines_read = 0
        self.greeting: list[str] = []
        # A scenario ends with its input, and a pipe that it holds both ends of never ends.
        script = f"exec {command} <>{self.input} >{self._output}"
        self.pid = int(machine.run(f"mkfifo {self.input}; : >{self._output}; "
                                   f"systemd-run -q -u {unit} --working-directory /tmp "
                                   f"sh -c {shlex.quote(script)}; "
                                   f"systemctl show --value -p MainPID {unit}"))

    def tell(self, line: str) -> None:
        self.machine.run(f"echo {shlex.quote(line)} >{self.input}")

    def _wait_for(self, condition: str) -> str:
        return f"until {condition}; do kill -0 {self.pid}; sleep 0.3; done"

    def read_line(self) -> str:
        index, self._n_lines_read = self._n_lines_read, self._n_lines_read + 1
        has_line = f"mapfile -t <{self._output}; ((${{#MAPFILE[@]}} > {index}))"
        return self.machine.run(f'{self._wait_for(has_line)}; echo "${{MAPFILE[{index}]}}"')

    def ask(self, line: str) -> str:
        self.tell(line)
        return self.read_line()

    def lines_until(self, last: str) -> list[str]:
        self.machine.run(self._wait_for(f"grep -q {shlex.quote(last)} {self._output}"))
        lines = self.machine.run(f"cat {self._output}").splitlines()
        self._n_lines_read = len(lines)
        return lines


class Session:
    """`nettracectl record`, for the sampler alone."""

    def __init__(self, daemon: "GuestDaemon", target: Program, arguments: str) -> None:
        self.machine, self.path = daemon.machine, daemon.lab.path(".nettrace")
        self.unit = self.machine.new_unit("record")
        options = " ".join(f"--{argument}" for argument in arguments.split(";") if argument)
        log = f"/run/{self.unit}"
        self.machine.run(f"systemd-run -q -u {self.unit} -p KillSignal=INT -p StandardError=file:{log} "
                         f"nettracectl record -p {target.pid} --profile none --providers {ipc.SAMPLER} "
                         f"{options} -o /run/{self.path.name}; "
                         f"until test -s {log}; do sleep 0.1; done; cat {log}; grep -q 'to stop' {log}")

    def finish(self) -> Trace:
        self.machine.run(f"systemctl stop {self.unit}")
        return read_trace(self.machine.take(f"/run/{self.path.name}", self.path))


class GuestDaemon:
    """Offers those methods of harness.daemon.Daemon that the shared checks use."""

    def __init__(self, machine: "Arm64Machine") -> None:
        self.machine, self.lab = machine, machine.lab

    def socket(self, target: Program) -> str:
        path = f"/run/nettraced/{target.pid}.sock"
        self.machine.wait_for(f"test -S {path}")
        return path

    def session(self, target: Program, arguments: str = "") -> Session:
        return Session(self, target, arguments)

    def trace(self, target: Program, seconds: float, arguments: str = "") -> Trace:
        session = self.session(target, arguments)
        time.sleep(seconds)
        return session.finish()

    def ctl(self, *arguments: object) -> subprocess.CompletedProcess:
        """A Path is the host's. Such a file is read by the host's nettracectl, and written by the guest's."""
        paths = [word for word in arguments if isinstance(word, Path)]
        if any(path.exists() for path in paths):
            return self.lab.run([NETTRACECTL, *arguments])
        words = [f"/run/{word.name}" if word in paths else word for word in arguments]
        output = self.machine.run(f"nettracectl {in_guest(words)} 2>/run/told || ! cat /run/told")
        for path in paths:
            self.machine.take(f"/run/{path.name}", path)
        return subprocess.CompletedProcess(words, 0, output, self.machine.run("cat /run/told"))

    def ctl_json(self, command: str) -> Any:
        return self.machine.ctl_json(command)


class Arm64Machine(Machine):
    def __init__(self, lab: Lab) -> None:
        super().__init__(lab, patience=400)
        self._units = itertools.count(1)

    def qemu_command(self, kernel: str, *more_packages: str) -> list[object]:
        return ["qemu-system-aarch64", "-machine", "virt,gic-version=3", "-accel", "tcg,thread=multi",
                "-cpu", CPU, "-m", "3072",
                *machines.qemu_options(self, debian_tree(*more_packages), kernel, "ttyAMA0")]

    def new_unit(self, kind: str) -> str:
        return f"{kind}-{next(self._units)}"

    def install(self, *programs: Path) -> None:
        for program in programs:
            shutil.copy(program, self.exchange)
            self.run(f"install -D -t /usr/local/bin {program.name}; rm {program.name}")

    def take(self, guest_path: str, host_path: Path) -> Path:
        """Moves a file or a folder out of the machine."""
        self.run(f"mv {guest_path} taken")
        return Path(shutil.move(self.exchange / "taken", host_path))

    @contextlib.contextmanager
    def running(self, command: Iterable[object], ready: str = "^ready$") -> Iterator[Program]:
        """Waits for a line that matches `ready`. All lines up to there are in `greeting`."""
        unit = self.new_unit("program")
        try:
            program = Program(self, unit, in_guest(command))
            program.greeting = program.lines_until(ready)
            yield program
        finally:
            self.run(f"systemctl kill -s KILL {unit}", check=False)

    @contextlib.contextmanager
    def tracing(self, command: Iterable[object], record: bool = False,
                **options: str) -> Iterator[tuple[GuestDaemon, Program]]:
        """Runs a program, and a daemon for it alone, which must end cleanly."""
        with self.running(command, **options) as target:
            unit, daemon = self.new_unit("daemon"), GuestDaemon(self)
            self.run(f"rm -rf /var/lib/nettraced; systemd-run -q -u {unit} -p Type=notify {FAVOURED} "
                     f"nettraced --pid {target.pid} {UNGOVERNED} {'' if record else '--no-record'}")
            try:
                daemon.socket(target)
                # The daemon reads the libraries' tables before its first stack. Under emulation that
                # can take so long that it sets the target aside, and drops a session's samples meanwhile.
                self.wait_for(f"nettracectl stacks -p {target.pid} >/dev/null")
                yield daemon, target
            finally:
                self.run(f"systemctl stop {unit}; ! systemctl -q is-failed {unit}")


def boot(lab: Lab, kernel: str = "6.1-arm64") -> Arm64Machine:
    build = arm64.cross_build()
    machine = Arm64Machine(lab)
    machine.boot(machine.qemu_command(kernel))
    machine.install(build / "nettraced", build / "nettracectl")
    return machine
