"""Gives a daemon more than one thread can unwind, and checks the stacks that several then give."""

import os
import signal
from collections import Counter

from harness.daemon import Daemon
from harness.lab import Lab
from harness.processes import Cgroup, Process

DEPTH = 1800
THREADS = ["North", "East", "South", "West"]


def is_exact(stack: str) -> bool:
    """It has one thread's name, and that thread's own method at every level."""
    depths = {name: stack.count(f"DeepThreads.{name}(") for name in THREADS}
    return "[truncated]" not in stack and all(
        depth == (DEPTH + 1 if stack.startswith(f"[thread {name}]") else 0) for name, depth in depths.items())


def assert_records_exactly(lab: Lab, daemon: Daemon, target: Process, interval_ms: float) -> None:
    daemon.ctl("record", "-p", target.pid, "--duration", "1s", "--interval", f"{interval_ms}ms", "--mode",
               "cpu", "--by", "thread", "-o", folded := lab.path(".folded"))
    weights: Counter[str] = Counter()
    for stack, _, weight in (line.rpartition(" ") for line in folded.read_text().splitlines()):
        if "DeepThreads.Bottom" in stack:
            weights[stack] += int(weight)
    exact = [stack for stack in weights if is_exact(stack)]
    assert sum(weights[stack] for stack in exact) >= 0.995 * weights.total()
    assert len({stack.partition(";")[0] for stack in exact}) == len(THREADS)
    assert any("CallsBack" in stack for stack in exact)


def overload_unwinding(lab: Lab, daemon: Daemon, cgroup: Cgroup, interval_ms: float) -> None:
    """The daemon must not be governed, and needs two idle CPUs and a log level of debug."""
    target = lab.start("DeepThreads", DEPTH, cgroup=cgroup, prefix=["nice", "-n", 19])
    load = daemon.session(target, f"interval={interval_ms};mode=cpu")
    daemon.wait_for_log("threads now unwind them")
    assert_records_exactly(lab, daemon, target, interval_ms)
    load.stop()
    os.kill(target.pid, signal.SIGSTOP)
    daemon.wait_for_log("one thread is enough again")
    os.kill(target.pid, signal.SIGCONT)
    daemon.ctl("stacks", "-p", target.pid)
    target.kill()
