"""One user who takes as much as possible of each thing that the daemon shares.

Each function returns once the daemon has felt it, and its effect lasts until the lab is closed. The daemon
must trace `cgroup`, with the recorder on.
"""

import contextlib
import os
import shutil
from pathlib import Path

from harness import containers, ipc, requests, testbed
from harness.daemon import Daemon
from harness.hangs import opening_hangs
from harness.lab import Lab
from harness.processes import Cgroup, Process, wait_until

GREEDY, BYSTANDER = 61201, 61202
MAX_TARGETS, MAX_THREADS, MAX_WORKERS = 1024, 32768, 128


def program(as_runtime: bool = False) -> Path:
    source = testbed.APPS / "greedy/greedy.c"
    flags = ["-O1", "-pthread", "-rdynamic", "-D_GNU_SOURCE", *(["-DAS_RUNTIME"] if as_runtime else [])]
    return testbed.built("greedy", lambda folder: testbed.run("cc", *flags, "-o", folder / "greedy", source),
                         [source], flags) / "greedy"


def fork(lab: Lab, cgroup: Cgroup, kind: str, *arguments: object) -> Process:
    return lab.spawn([program(as_runtime=kind == "targets"), kind, *arguments], user=GREEDY, cgroup=cgroup)


def copy_of_library(lab: Lab) -> Path:
    return shutil.copy(containers.fixtures() / "full.so", lab.path(".so"))


def targets(lab: Lab, daemon: Daemon, cgroup: Cgroup) -> None:
    fork(lab, cgroup, "targets", MAX_TARGETS + 50).expect("ready")
    daemon.wait_for_log("is not traced")


def threads(lab: Lab, daemon: Daemon, cgroup: Cgroup) -> None:
    """More than a user's half of the entries. All of them would use up the default kernel.pid_max."""
    count = MAX_THREADS // 2 + 100
    target = lab.start("NativeThreads", count, user=GREEDY, cgroup=cgroup)
    assert int(target.read_line()) == count, "raise kernel.pid_max and kernel.threads-max"
    wait_until(lambda: daemon.status()["counters"]["lost"]["thread_limit"], "threads without an entry")


def examinations(lab: Lab, daemon: Daemon, cgroup: Cgroup) -> None:
    """New processes whose files hang, as on a dead mount of the user's own."""
    library = copy_of_library(lab)
    parent = fork(lab, cgroup, "mapping", MAX_WORKERS + 2, library)
    parent.expect("opened")
    count_hanging = lab.enter_context(opening_hangs(library))
    assert parent.ask("") == "ready"
    wait_until(lambda: count_hanging() >= 16, "examinations to hang")


def workers(lab: Lab, daemon: Daemon, cgroup: Cgroup) -> None:
    """Targets whose files begin to hang while they are traced."""
    library = copy_of_library(lab)
    started = [lab.start("BlockedInLibrary", library, user=GREEDY, cgroup=cgroup)
               for _ in range(MAX_WORKERS + 2)]
    for target in started:
        daemon.socket(target)
    count_hanging = lab.enter_context(opening_hangs(library))
    for target in started:
        target.tell("go")
    wait_until(lambda: count_hanging() >= MAX_WORKERS // 2, "workers to hang")


def elf_readers(lab: Lab, daemon: Daemon, cgroup: Cgroup) -> None:
    fork(lab, cgroup, "elf-files", MAX_WORKERS).expect("ready")
    wait_until(lambda: reader_processes(daemon), "a reader process")


def history_readers(lab: Lab, daemon: Daemon, cgroup: Cgroup) -> None:
    """Dumps of a large history that nobody reads, until the daemon refuses one."""
    target = lab.start("RandomStacks", user=GREEDY, cgroup=cgroup)
    request = requests.history(target.pid)
    socket_bytes = int(Path("/proc/sys/net/core/wmem_default").read_text())
    wait_until(lambda: daemon.status()["counters"]["samples"] > 200, "samples")
    wait_until(lambda: requests.outcome(daemon.control, request) == 0, "history")
    wait_until(lambda: len(requests.rest(requests.start(daemon.control, request)[0])) > 2 * socket_bytes,
               "a history that fills a socket")
    target.tell("stop")
    try:
        while True:
            lab.enter_context(requests.start(daemon.control, request, GREEDY)[0])
    except ipc.IpcError as error:
        assert error.code == requests.QUOTA
    except ConnectionError:
        # A connection past the quota can be closed before its request has been sent.
        daemon.wait_for_log("max-connections-per-user")


def request_flood(lab: Lab, daemon: Daemon, cgroup: Cgroup) -> None:
    fork(lab, cgroup, "targets", 200).expect("ready")
    fork(lab, cgroup, "requests", 120, daemon.control).expect("ready")
    wait_until(lambda: daemon.status()["clients"]["connections"] > 50, "a queue of requests")


def reader_processes(daemon: Daemon) -> list[int]:
    """/proc/PID/task/TID/children would be simpler, but a kernel can be built without it."""
    found = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            if int(Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[1]) == daemon.pid:
                found.append(int(pid))
    return found


KINDS = [targets, threads, examinations, workers, elf_readers, history_readers, request_flood]
