"""How fast real samples are unwound, named and encoded."""

from argparse import Namespace

from harness import Lab, workloads
from harness.processes import Process
from harness.replay import replay as run_replay
from pairs import print_table

SAMPLES = 50_000
LOAD_SECONDS = 300


def start_loaded_web(lab: Lab) -> Process:
    service, url = workloads.start_web(lab)
    workloads.start_load(lab, url, LOAD_SECONDS)
    return service


def replay(options: Namespace) -> None:
    rows = []
    for name, start in [("PowerShell", lambda lab: workloads.start_powershell(lab, LOAD_SECONDS)),
                        ("ASP.NET Core", start_loaded_web)]:
        with Lab() as lab:
            result = run_replay(lab, start(lab), SAMPLES)
        rows.append([name, f"{result['frames'] / SAMPLES:.0f}", f"{100 * result['complete'] / SAMPLES:.2f}%",
                     f"{result['reads'] / SAMPLES:.2f}",
                     *(f"{SAMPLES * 1e9 / result[key]:,.0f}" for key in ("live_cpu_ns", "recorded_cpu_ns"))])
    print_table("Unwinding, naming and encoding",
                f"{SAMPLES:,} samples from the program's start, in one pass from empty caches (ELF tables "
                "aside), by the CPU time of one thread.",
                ["Program", "Frames a sample", "Complete", "Reads a sample", "Samples a second",
                 "The same from recorded memory"], rows)
