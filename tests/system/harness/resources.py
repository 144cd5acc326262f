"""What a daemon holds, and what it could leave behind, as the kernel counts it."""

import re
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

from harness import ipc
from harness.daemon import Daemon
from harness.processes import Process, wait_until

CONTROL, STATUS, TARGETS = 0x4E, 1, 2


class Usage(NamedTuple):
    private_kb: int
    descriptors: int


def settled(daemon: Daemon, targets: int) -> Usage:
    """The daemon's memory and descriptors once it has just that many targets and no session."""
    def is_quiet() -> bool:
        status = daemon.ctl_json("status")
        return sum(status["targets"].values()) == targets and not status["sessions"]

    wait_until(is_quiet, f"{targets} targets and no session")
    status = Path(f"/proc/{daemon.pid}/status").read_text()
    return Usage(int(re.search(r"RssAnon:\s+(\d+)", status)[1]), len(descriptors(daemon.pid)))


def assert_level(daemon: Daemon, targets: int, before: Usage, slack_kb: int) -> Usage:
    wait_until(lambda: settled(daemon, targets).descriptors <= before.descriptors,
               f"at most {before.descriptors} descriptors")
    after = settled(daemon, targets)
    assert after.private_kb <= before.private_kb + slack_kb, f"{before} grew to {after}"
    return after


def descriptors(pid: int) -> list[Path]:
    return list(Path(f"/proc/{pid}/fdinfo").iterdir())


def bpf_objects(pid: int) -> set[tuple[str, str]]:
    """The programs, maps and links that a process holds. A perf event keeps its program alive."""
    found = set()
    for descriptor in descriptors(pid):
        try:
            found.update(re.findall(r"^(prog|map|link)_id:\s+(\d+)", descriptor.read_text(), re.MULTILINE))
        except OSError:
            continue  # a connection that has just closed
    return found


def still_loaded(objects: set[tuple[str, str]]) -> set[tuple[str, str]]:
    bpftool = shutil.which("bpftool") or "/usr/sbin/bpftool"
    listings = {kind: subprocess.run([bpftool, kind, "show"], capture_output=True, text=True).stdout
                for kind, _ in objects}
    return {(kind, number) for kind, number in objects if re.search(f"^{number}:", listings[kind], re.M)}


def runtime_sessions(target: Process, tmpdir: Path) -> int:
    """Each EventPipe session holds a connection that bears the name of the runtime's socket."""
    name = str(ipc.runtime_socket(target.pid, tmpdir))
    return sum(line.endswith(name) for line in Path("/proc/net/unix").read_text().splitlines()) - 1


def ask(daemon: Daemon, command: int) -> bytes:
    """The JSON that answers STATUS or TARGETS, without the cost of starting nettracectl."""
    with ipc.connect(daemon.control) as connection:
        connection.sendall(ipc.message(CONTROL, command))
        return ipc.receive(connection, int.from_bytes(ipc.read_reply(connection), "little"))
