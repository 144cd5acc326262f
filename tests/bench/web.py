"""An ASP.NET Core service under wrk."""

import math
from argparse import Namespace

import profilers
from harness import Lab, workloads
from harness.workloads import Load
from pairs import alternate, estimate, print_table
from profilers import Usage

WARM_UP_SECONDS = 10


def web(options: Namespace) -> None:
    seconds = math.ceil(options.window)
    with Lab() as lab:
        service, url = workloads.start_web(lab)
        workloads.finish_load(workloads.start_load(lab, url, WARM_UP_SECONDS))
        daemon = profilers.start_daemon(lab, service)

        def window() -> tuple[Load, Usage]:
            before = profilers.usage(daemon)
            load = workloads.finish_load(workloads.start_load(lab, url, seconds))
            return load, profilers.usage(daemon).since(before)

        field = profilers.field(lab, service, daemon) | {"nettraced, recorder": profilers.recorder(daemon)}
        readings = alternate(field, window, max(options.pairs // 4, 2))

    rows = []
    for name, pairs in readings.items():
        loads = [(without, profiled) for (without, _), (profiled, _) in pairs]
        usage = Usage(*map(sum, zip(*(usage for _, (_, usage) in pairs))))
        change = estimate(100 * (on.requests_per_second / off.requests_per_second - 1) for off, on in loads)
        rows.append([name, f"{estimate(on.requests_per_second for _, on in loads):,.0f}", f"{change:+.1f}",
                     f"{estimate(on.p99_ms for _, on in loads):.1f}",
                     f"{usage.cpu_ns / 1000 / usage.samples:.1f}" if "nettraced" in name else ""])
    print_table("ASP.NET Core under wrk",
                f"16 connections, with wrk on the same cores; {len(loads)} pairs of {seconds} s.",
                ["Profiler", "Requests a second", "Change, %", "p99, ms", "Daemon's CPU a sample, µs"], rows)
