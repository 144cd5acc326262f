"""What one sample at 1 ms costs above the timer's interrupt, in requests that have lines and an endpoint."""

import contextlib
import time
from argparse import Namespace

import profilers
from harness import Lab
from harness.service import Service
from pairs import alternate, difference, print_table
from stolen import CORES

TICKS_PER_SECOND = 997
BARE_TIMER = "`perf record`, without stacks"
WARM_UP_SECONDS = 5


def stolen_us_per_tick(service: Service, seconds: float) -> float:
    def read() -> tuple[int, float]:
        totals = service.totals()
        return sum(totals[f"stolen{core}"].ns for core in range(CORES)), time.monotonic()

    stolen_before, before = read()
    time.sleep(seconds)
    stolen, now = read()
    return (stolen - stolen_before) / 1000 / ((now - before) * CORES * TICKS_PER_SECOND)


def samples(options: Namespace) -> None:
    with Lab() as lab:
        service = Service(lab)
        for core in range(CORES):
            service.hang(f"/spin/{core}")
        target = service.process
        daemon = profilers.start_daemon(lab, target)
        ours = profilers.sampler_session(lab, daemon.socket(target), "mode=wall")
        with ours():
            time.sleep(WARM_UP_SECONDS)
        profile = daemon.ctl("record", "-p", target.pid, "-d", "1s", "--lines", "--by", "endpoint",
                             "--format", "folded", "-o", "-").stdout
        assert "[endpoint GET /spin/{core}]" in profile and "Spinning.cs:" in profile, profile
        field = {"nothing (control)": contextlib.nullcontext, BARE_TIMER: profilers.perf(lab, target),
                 "`perf record -g`": profilers.perf(lab, target, "-g"), "nettraced, wall": ours}
        readings = alternate(field, lambda: stolen_us_per_tick(service, options.window), options.pairs)
    costs = {name: difference(profiled - without for without, profiled in pairs)
             for name, pairs in readings.items()}
    print_table("The cost of a sample",
                f"Time taken from {CORES} busy requests at 1 ms. The target for nettraced is at most 5 µs "
                "above the bare timer, and less than `perf record -g`.",
                ["Profiler", "µs a sample", "Above the bare timer"],
                ([name, f"{cost:.1f}", f"{cost.minus(costs[BARE_TIMER]):.1f}" if row > 1 else ""]
                 for row, (name, cost) in enumerate(costs.items())))
