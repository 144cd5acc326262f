"""What the daemon costs by being there: CPU with no target, and memory by the number of targets."""

import re
import sys
import time
import urllib.request
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import profilers
from harness import Daemon, Lab, workloads
from harness.processes import PATIENCE, Cgroup
from pairs import print_table

MEGABYTE = 1e6
IDLE_SECONDS = 10
BUSY_SECONDS = 20
START_A_THREAD = "import threading, time; threading.Thread(target=time.sleep, args=[0.5]).start()"
LOOPBACK_ONLY = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def read_unless_gone(file: Path) -> str:
    """Descriptors, threads and reader processes come and go."""
    try:
        return file.read_text()
    except (FileNotFoundError, ProcessLookupError):
        return ""


def total(files: list[Path], field: str) -> int:
    return sum(int(number) for file in files
               for number in re.findall(rf"^{field}:\s+(\d+)", read_unless_gone(file), re.MULTILINE))


def idle_row(lab: Lab, daemon: Daemon, cgroup: Cgroup, starts_per_second: int) -> list[object]:
    """A process that starts a thread might be a runtime, so the daemon looks at it."""
    def count_wake_ups() -> int:
        return total(list(Path(f"/proc/{daemon.pid}/task").glob("*/status")), "voluntary_ctxt_switches")

    wake_ups, before = count_wake_ups(), profilers.cpu_ns(daemon.pid)
    end = time.monotonic() + IDLE_SECONDS
    for _ in range(starts_per_second * IDLE_SECONDS):
        lab.spawn([sys.executable, "-c", START_A_THREAD], cgroup=cgroup)
        time.sleep(1 / starts_per_second)
    time.sleep(max(end - time.monotonic(), 0))
    seconds = IDLE_SECONDS + time.monotonic() - end
    used, wake_ups = profilers.cpu_ns(daemon.pid) - before, count_wake_ups() - wake_ups
    interval = daemon.status()["capture"]["interval_ns"]
    return [starts_per_second, f"{used / 1e7 / seconds:.3f}", f"{wake_ups / seconds:.1f}",
            f"every {interval} ns" if interval else "off"]


def idle(options: Namespace) -> None:
    with Lab() as lab:
        cgroup = lab.cgroup()
        daemon = lab.daemon(cgroup, record=True)
        # One target comes and goes first, to show that its timers go too.
        target = lab.start("Idle", cgroup=cgroup)
        daemon.trace(target, 0.5)
        target.kill()
        time.sleep(4)

        rows = [idle_row(lab, daemon, cgroup, starts_per_second) for starts_per_second in (0, 1, 10)]
    print_table("With no target", f"Over {IDLE_SECONDS} s. The target is under 0.1% of a core and no timer.",
                ["Other programs with threads started a second", "% of a core", "Wake-ups a second",
                 "Sampling timers"], rows)


def resident_bytes(pid: int) -> int:
    """With its helper processes, and with each page that they share or map twice counted once."""
    children = [int(child) for file in Path(f"/proc/{pid}/task").glob("*/children")
                for child in read_unless_gone(file).split()]
    return 1024 * total([Path(f"/proc/{pid}/smaps_rollup")], "Pss") + sum(map(resident_bytes, children))


def bpf_bytes(pid: int) -> int:
    return total(list(Path(f"/proc/{pid}/fdinfo").iterdir()), "memlock")


def ask_in_turn(daemon: Daemon, urls: list[str]) -> int:
    """Returns the most that the daemon had resident after a round of requests, until all were targets."""
    end, peak_bytes = time.monotonic() + BUSY_SECONDS, 0
    while time.monotonic() < end or daemon.status()["targets"]["ready"] < len(urls):
        assert time.monotonic() < end + 2 * PATIENCE, daemon.log
        for url in urls:
            LOOPBACK_ONLY.open(url).read()
        peak_bytes = max(peak_bytes, resident_bytes(daemon.pid))
    return peak_bytes


def memory(options: Namespace) -> None:
    rows = []
    with Lab() as lab, ThreadPoolExecutor(2) as pool:
        cgroup = lab.cgroup()
        daemon = lab.daemon(cgroup, record=True)

        def add_service(_: int) -> str:
            service, url = workloads.start_web(lab, cgroup=cgroup)
            daemon.socket(service)
            for _ in range(20):
                LOOPBACK_ONLY.open(url).read()
            return url

        def add_row(what: str, peak_bytes: int = 0) -> None:
            assert daemon.status()["targets"]["ready"] == len(urls)
            resident = max(resident_bytes(daemon.pid), peak_bytes) / MEGABYTE
            bpf = bpf_bytes(daemon.pid) / MEGABYTE
            totals.append(resident + bpf)
            further = f"{(totals[-1] - totals[0]) / (len(urls) - 1):.2f}" if len(urls) > 1 else ""
            rows.append([len(urls), what, f"{resident:.1f}", f"{bpf:.1f}", f"{totals[-1]:.1f}", further])

        urls: list[str] = []
        totals: list[float] = []
        for count in [1, *options.targets]:
            urls += pool.map(add_service, range(count - len(urls)))
            workloads.finish_load(workloads.start_load(lab, urls[0], 5))
            add_row("One is under load")

        add_row("All get requests; the peak", ask_in_turn(daemon, urls))
        daemon.stop()
        daemon.start()
        add_row("The same, from the start of a new daemon", ask_in_turn(daemon, urls))
        cpu_ns, started = profilers.cpu_ns(daemon.pid), time.monotonic()
        ask_in_turn(daemon, urls)
        cpu_ms = (profilers.cpu_ns(daemon.pid) - cpu_ns) / 1e6 / (time.monotonic() - started)
        skip = daemon.status()["capture"]["skip"]
    print_table("Memory", "In MB, recording ASP.NET Core services. Mapped BPF memory is in both columns. The "
                "targets are 64 MB with one, and 200 MB with 100.",
                ["Targets", "", "Resident (PSS)", "BPF maps and programs", "Total", "Each further target"],
                rows)
    print(f"\nOver {BUSY_SECONDS} s more, the daemon takes {cpu_ms / len(urls):.2f} ms a second for each "
          f"service. The governor then keeps one tick in {skip}.")
