"""How fast real samples are unwound, named and encoded."""

from argparse import Namespace
from statistics import fmean
from typing import Callable

from harness import Lab, workloads
from harness.processes import Process
from harness.replay import replay as run_replay
from pairs import estimate, print_table

SAMPLES = 50_000
LOAD_SECONDS = 300


def start_loaded_web(lab: Lab) -> Process:
    service, url = workloads.start_web(lab)
    workloads.start_load(lab, url, LOAD_SECONDS)
    return service


def replay_once(start: Callable[[Lab], Process]) -> dict[str, int]:
    with Lab() as lab:
        return run_replay(lab, start(lab), SAMPLES)


def replay(options: Namespace) -> None:
    count = max(options.pairs // 8, 2)
    rows = []
    for name, start in [("PowerShell", lambda lab: workloads.start_powershell(lab, LOAD_SECONDS)),
                        ("ASP.NET Core", start_loaded_web)]:
        runs = [replay_once(start) for _ in range(count)]
        frames, complete, reads = (fmean(run[key] for run in runs) / SAMPLES
                                   for key in ("frames", "complete", "reads"))
        rows.append([name, f"{frames:.0f}", f"{complete:.2%}", f"{reads:.2f}",
                     *(f"{estimate(SAMPLES * 1e9 / run[key] for run in runs):,.0f}"
                       for key in ("live_cpu_ns", "recorded_cpu_ns"))])
    print_table("Unwinding, naming and encoding",
                f"{SAMPLES:,} samples from the program's start, in one pass from empty caches (ELF tables "
                f"aside), by the CPU time of one thread; {count} starts. The target is 200,000 a second.",
                ["Program", "Frames a sample", "Complete", "Reads a sample", "Samples a second",
                 "The same from recorded memory"], rows)
