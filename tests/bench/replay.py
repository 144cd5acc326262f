"""How fast real samples are unwound, named and encoded, also as if they came from 64 busy CPUs."""

from argparse import Namespace
from statistics import fmean
from typing import Any, Callable

from harness import Lab, workloads
from harness.processes import Process
from harness.replay import assert_lanes_agree, replay as run_replay
from pairs import estimate, print_table

SAMPLES = 781 * 64  # whole ticks of 64 CPUs
LANES = 2
PACED_SECONDS = 2
DEPTH = 300
LOAD_SECONDS = 300


def start_loaded_web(lab: Lab) -> Process:
    service, url = workloads.start_web(lab)
    workloads.start_load(lab, url, LOAD_SECONDS)
    return service


def start_deep_threads(lab: Lab) -> Process:
    return lab.start("DeepThreads", DEPTH)


def replay_once(start: Callable[[Lab], Process]) -> dict[str, Any]:
    with Lab() as lab:
        result = run_replay(lab, start(lab), SAMPLES, LANES, PACED_SECONDS)
    assert_lanes_agree(result, SAMPLES, LANES)
    return result


def unwinding_row(runs: list[dict[str, Any]]) -> list[str]:
    frames, complete, reads = (fmean(run[key] for run in runs) / SAMPLES
                               for key in ("frames", "complete", "reads"))
    return [f"{frames:.0f}", f"{complete:.2%}", f"{reads:.2f}",
            *(f"{estimate(SAMPLES * 1e9 / run[key] for run in runs):,.0f}"
              for key in ("live_cpu_ns", "recorded_cpu_ns"))]


def lanes_row(runs: list[dict[str, Any]]) -> list[str]:
    row = []
    for again in "", "_again":
        times = [(run[f"alone{again}"]["batches_ns"], run[f"shared{again}"]["batches_ns"]) for run in runs]
        row += [f"{estimate(SAMPLES * 1e9 / alone for alone, _ in times):,.0f}",
                f"{estimate(alone / shared for alone, shared in times):.2f}"]
    return row


def paced_row(runs: list[dict[str, Any]]) -> list[object]:
    paced = [run["paced"] for run in runs]
    return [f"{fmean(run['record_bytes'] for run in runs) / SAMPLES / 1000:.1f}",
            *(f"{estimate(100 * each[key] / each['elapsed_ns'] for each in paced):.1f}"
              for key in ("loop_cpu_ns", "cpu_ns")),
            max(each["lanes"] for each in paced), sum(each["lost"] for each in paced)]


def replay(options: Namespace) -> None:
    count = max(options.pairs // 8, 2)
    starts = {"PowerShell": lambda lab: workloads.start_powershell(lab, LOAD_SECONDS),
              "ASP.NET Core": start_loaded_web, "Deep stacks": start_deep_threads}
    runs = {name: [replay_once(start) for _ in range(count)] for name, start in starts.items()}
    print_table("Unwinding, naming and encoding",
                f"{SAMPLES:,} samples from the program's start, in one pass from empty caches (ELF tables "
                f"aside), by the CPU time of one thread; {count} starts. The target is 400,000 a second.",
                ["Program", "Frames a sample", "Complete", "Reads a sample", "Samples a second",
                 "The same from recorded memory"], [[name, *unwinding_row(runs[name])] for name in runs])
    print_table("Lanes", "The same samples as records of 64 busy threads, by the time that batches take.",
                ["Program", "Empty caches: a second, one lane", f"{LANES} lanes, times that",
                 "Full caches: a second, one lane", f"{LANES} lanes, times that"],
                [[name, *lanes_row(runs[name])] for name in runs])
    print_table("64 CPUs at 1 ms", f"The same records in real time, for {PACED_SECONDS} s from empty caches. "
                "The target is 33% for the event loop.",
                ["Program", "KB a record", "Event loop, % of a core", "All threads", "Most lanes", "Lost"],
                [[name, *paced_row(runs[name])] for name in runs])
