"""Traces of the SelfTimed scenario, beside what the program measured itself."""

import json
import math
from functools import partial
from typing import Any, NamedTuple, Sequence

from harness.daemon import Daemon
from harness.processes import Process
from harness.traces import Sample, Samples, Trace

WORKLOAD_TIMEOUT = 200


def is_in_phase(phase: str, sample: Sample) -> bool:
    """NativeAOT's names have no signature."""
    return any(frame.partition("(")[0].endswith(f"SelfTimed.{phase}") for frame in sample.frames)


class Run(NamedTuple):
    trace: Trace
    threads: list[int]
    phases: dict[str, float]
    process_cpu_ms: float
    totals: Sequence[float] = ()  # by thread

    def own(self, samples: Samples) -> Samples:
        """The workload's threads, without the wait before each begins, which its own clock cannot see."""
        began: dict[int, float] = {}
        for sample in samples.under("SelfTimed"):
            began[sample.thread] = min(sample.time, began.get(sample.thread, math.inf))
        return samples.where(lambda sample: sample.thread in self.threads and
                             sample.time >= began.get(sample.thread, 0))

    def assert_shares(self, samples: Samples, points: float = 3) -> None:
        """Each phase's share of the samples is within so many points of its share on the program's clock."""
        total = sum(self.phases.values())
        shares = {phase: (100 * time / total, samples.percent(partial(is_in_phase, phase)))
                  for phase, time in self.phases.items()}
        table = ", ".join(f"{phase} {traced:.1f} for {true:.1f}" for phase, (true, traced) in shares.items())
        print(table)
        assert all(abs(traced - true) <= points for true, traced in shares.values()), \
            f"{table}\n{samples.describe()}"


def perform(target: Process, workload: str, seconds: float) -> dict:
    return json.loads(target.ask(f"{workload} {seconds}", WORKLOAD_TIMEOUT))


def trace_workload(daemon: Daemon, target: Process, workload: str, seconds: float, arguments: str = "",
                   **options: Any) -> Run:
    """The session spans the whole workload, so both sides account for the same stretch of time."""
    perform(target, workload, 0.01)
    session = daemon.session(target, arguments, **options)
    cpu_before = target.cpu_seconds()
    report = perform(target, workload, seconds)
    cpu_ms = 1000 * (target.cpu_seconds() - cpu_before)
    return Run(session.finish(), report["threads"], report["phases"], cpu_ms, report["totals"])


def assert_close(traced_ms: float, true_ms: float, percent: float) -> None:
    figures = f"{traced_ms:.0f} ms for {true_ms:.0f} ms ({100 * (traced_ms / true_ms - 1):+.1f}%)"
    print(figures)
    assert abs(traced_ms - true_ms) <= true_ms * percent / 100, figures
