"""Profiles of Mono against the program's own clocks."""

import collections
import re

import pytest

from harness import ctl, mono
from harness.chains import UNGOVERNED
from harness.self_timed import assert_close, trace_workload

pytestmark = [pytest.mark.full, pytest.mark.alone, pytest.mark.parametrize("version", mono.VERSIONS)]

# 8,000 samples from 2 s, which puts 3 points at five standard deviations.
SECONDS = 2
FINE = "interval=0.25"


@pytest.mark.parametrize("mode", ["cpu", "wall"])
def test_three_phases_have_their_true_shares(lab, version, mode):
    target = mono.start(lab, version)
    run = trace_workload(lab.daemon(target, flags=UNGOVERNED), target, f"{mode}-phases", SECONDS,
                         f"{FINE};mode={mode}")
    samples = run.own(run.trace.samples.running() if mode == "cpu" else run.trace.samples)
    assert len(run.phases) == 3
    run.assert_shares(samples)
    assert_close(samples.weight, sum(run.phases.values()), percent=3)


@pytest.mark.parametrize("form, debugging", [("jit", None), ("aot", None), ("jit", "gen-seq-points")])
def test_lines_have_their_true_shares(lab, version, form, debugging):
    """That setting makes the JIT note what a debugger needs, in a longer form."""
    target = mono.start(lab, version, form, env={"MONO_DEBUG": debugging})
    run = trace_workload(lab.daemon(target, flags=UNGOVERNED), target, "lines", SECONDS, f"{FINE};mode=cpu")
    output = lab.path(".folded")
    ctl.report(lab, run.trace.path, "--lines", "--mode", "cpu", "-o", output)

    weights: collections.Counter = collections.Counter()
    for stack, weight in ctl.folded(output.read_text()).items():
        for frame in filter(lambda frame: "SelfTimed.TwoLoops" in frame, stack):
            place = re.search(r"SelfTimed\.cs:(\d+)$", frame)
            weights[int(place[1]) if place else None] += weight
    shares = {phase: (100 * weights[mono.line_of("SelfTimed.cs", phase)] / weights.total(),
                      100 * time / sum(run.phases.values())) for phase, time in run.phases.items()}
    print(", ".join(f"{phase} {traced:.1f} for {true:.1f}" for phase, (traced, true) in shares.items()))
    assert len(shares) == 3 and all(abs(traced - true) <= 3 for traced, true in shares.values()), weights
