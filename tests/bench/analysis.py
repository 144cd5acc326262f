"""How fast `why` and the page are over long history, and how often `diff` is right."""

import contextlib
import json
import os
import subprocess
import time
from argparse import Namespace

from harness import Lab, long_history, workloads
from harness.daemon import NETTRACECTL, Daemon
from harness.incidents import Incidents
from pairs import estimate, print_table

RECORDED_SECONDS = 380
TRIES = 5
DIFF_SECONDS = 30


def measure(daemon: Daemon, *arguments: object) -> tuple[float, float]:
    """Seconds, and the megabytes of nettracectl's peak with all that the daemon's gained."""
    def daemon_kilobytes(field: str) -> int:
        with open(f"/proc/{daemon.pid}/status") as status:
            return next(int(line.split()[1]) for line in status if line.startswith(field))

    with open(f"/proc/{daemon.pid}/clear_refs", "w") as peaks:
        peaks.write("5")
    before, start = daemon_kilobytes("VmRSS"), time.monotonic()
    result = subprocess.run(["time", "--format=%M", NETTRACECTL, "--runtime-dir", daemon.runtime_dir,
                             *map(str, arguments)], capture_output=True, text=True, check=True)
    kilobytes = int(result.stderr.split()[-1]) + daemon_kilobytes("VmHWM") - before
    return time.monotonic() - start, kilobytes / 1024


def day(options: Namespace) -> None:
    with Lab() as lab:
        cgroup = lab.cgroup()
        service, url = workloads.start_web(lab, cgroup=cgroup)
        workloads.finish_load(workloads.start_load(lab, url, 10))
        load = workloads.start_load(lab, url, RECORDED_SECONDS)
        daemon = lab.daemon(cgroup, record=True)
        workloads.finish_load(load, 2 * RECORDED_SECONDS)
        daemon.stop()
        service.kill()
        segments = long_history.read_segments(daemon.state_dir)[:-1]
        long_history.replace_history(daemon.state_dir, long_history.repeated(segments, 23.9 * 3600))
        daemon.start()
        [process] = json.loads(daemon.ctl("why", "--json").stdout)["processes"]
        megabytes = sum(map(os.path.getsize, daemon.state_dir.iterdir())) / 2**20
        page = lab.path(".html")
        commands = {"why": ["why"], "why -o": ["why", "-o", page], "dump -o": ["dump", "--all", "-o", page]}
        rows = []
        for since in ["7m", "1h", "2h", "6h", "12h", "24h"]:
            rows.append([since])
            for command in commands.values():
                seconds, sizes = zip(*(measure(daemon, *command, "--since", since) for _ in range(TRIES)))
                rows[-1] += [f"{estimate(seconds):.2f}", f"{max(sizes):.0f}"]
    digest_share = sum(s.size_of(b"D") for s in segments) / sum(s.size_of(b"S") for s in segments)
    print_table("A day of history",
                f"{len(segments)} segments of ASP.NET Core under wrk, at "
                f"{process['cpu_ns'] / process['recorded_ns']:.2f} CPUs, repeated to {megabytes:.0f} MB; "
                f"digests add {digest_share:.0%} to the samples; {TRIES} tries.",
                ["Range", *(f"{name}, {unit}" for name in commands for unit in ("s", "MB"))], rows)


def record_release(lab: Lab) -> tuple[str, str]:
    """The usual build, and beside it one whose Work.Tax is 30% slower, under a quarter less load."""
    cgroup = lab.cgroup()
    daemon = lab.daemon(cgroup, record=True)
    services = {Incidents(lab, cgroup=cgroup, env={"TAX_PERCENT": str(percent)}): rate
                for percent, rate in [(100, 600), (130, 450)]}
    with contextlib.ExitStack() as callers:
        for service, rate in services.items():
            callers.enter_context(service.calling("/order", rate=rate))
        time.sleep(DIFF_SECONDS)
    files = lab.path(".nettrace"), lab.path(".nettrace")
    for service, file in zip(services, files):
        service.end(daemon)
        daemon.ctl("dump", "-p", service.process.pid, "-o", file)
    daemon.stop()
    return files


def diffs(options: Namespace) -> None:
    n_tries = options.pairs // 2
    with Lab() as lab:
        def methods(before: str, after: str) -> list[dict]:
            return json.loads(lab.run([NETTRACECTL, "diff", "--json", before, after]).stdout)["methods"]

        usual, slower = zip(*(record_release(lab) for _ in range(n_tries + 1)))
        # Each try is of two rounds, so its sides never ran at the same time.
        firsts = [methods(usual[i], slower[i + 1])[0] for i in range(n_tries)]
        quiet = [not any(method["significant"] for method in methods(usual[i], usual[i + 1]))
                 for i in range(n_tries)]
    right = [first for first in firsts if first["method"] == "Work.Tax"]
    ratio = estimate(first["after_per_request"] / first["before_per_request"] for first in right)
    print_table("diff", f"{n_tries} tries of {DIFF_SECONDS} s a side. The slower method's time for each "
                f"request read {ratio:.2f} times what it was.", ["Outcome", "Tries"],
                [["The slower method comes first", len(right)],
                 ["It is also marked significant", sum(first["significant"] for first in right)],
                 ["Nothing is marked between two runs of one build", sum(quiet)]])
