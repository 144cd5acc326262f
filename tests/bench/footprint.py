"""What the daemon costs by being there: CPU with no target, and memory by the number of targets."""

import re
import time
import urllib.request
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import profilers
from harness import Lab, workloads
from pairs import print_table

MEGABYTE = 1e6
IDLE_SECONDS = 10
LOOPBACK_ONLY = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def total(files: list[Path], field: str) -> int:
    return sum(int(number) for file in files
               for number in re.findall(rf"^{field}:\s+(\d+)", file.read_text(), re.MULTILINE))


def idle(options: Namespace) -> None:
    with Lab() as lab:
        cgroup = lab.cgroup()
        daemon = lab.daemon(cgroup, record=True)
        # One target comes and goes first, to show that its timers go too.
        target = lab.start("Idle", cgroup=cgroup)
        daemon.trace(target, 0.5)
        target.kill()
        time.sleep(4)

        threads = list(Path(f"/proc/{daemon.pid}/task").glob("*/status"))
        wake_ups, before = total(threads, "voluntary_ctxt_switches"), profilers.cpu_ns(daemon.pid)
        time.sleep(IDLE_SECONDS)
        used = profilers.cpu_ns(daemon.pid) - before
        wake_ups = total(threads, "voluntary_ctxt_switches") - wake_ups
        interval = daemon.status()["capture"]["interval_ns"]
    print_table("With no target", f"Over {IDLE_SECONDS} s. The target is under 0.1% of a core and no timer.",
                ["% of a core", "Wake-ups a second", "Sampling timers"],
                [[f"{used / 1e7 / IDLE_SECONDS:.3f}", f"{wake_ups / IDLE_SECONDS:.1f}",
                  f"every {interval} ns" if interval else "off"]])


def resident_bytes(pid: int) -> int:
    """With its helper processes, and with each page that they share or map twice counted once."""
    children = [int(child) for file in Path(f"/proc/{pid}/task").glob("*/children")
                for child in file.read_text().split()]
    return 1024 * total([Path(f"/proc/{pid}/smaps_rollup")], "Pss") + sum(map(resident_bytes, children))


def bpf_bytes(pid: int) -> int:
    return total(list(Path(f"/proc/{pid}/fdinfo").iterdir()), "memlock")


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

        urls: list[str] = []
        for count in [1, *options.targets]:
            urls += pool.map(add_service, range(count - len(urls)))
            workloads.finish_load(workloads.start_load(lab, urls[0], 5))
            assert daemon.status()["targets"]["ready"] == count
            resident, bpf = resident_bytes(daemon.pid) / MEGABYTE, bpf_bytes(daemon.pid) / MEGABYTE
            if count == 1:
                first = resident + bpf
            further = f"{(resident + bpf - first) / (count - 1):.2f}" if count > 1 else ""
            rows.append([count, f"{resident:.1f}", f"{bpf:.1f}", f"{resident + bpf:.1f}", further])
    print_table("Memory", "In MB, recording ASP.NET Core services of which the first is under load. Mapped "
                "BPF memory is in both columns. The targets are 64 MB with one, and 4 MB for each further.",
                ["Targets", "Resident (PSS)", "BPF maps and programs", "Total", "Each further target"], rows)
