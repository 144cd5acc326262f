"""What it costs to scrape CPU and wall profiles of twenty targets at once, as Alloy and Parca do."""

import json
import time
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor

from harness import Lab
from harness.ctl import Server
from pairs import print_table

TARGETS = 20
SCRAPE_SECONDS = 10
SCRAPES = ["the first, which also reads each target's libraries", "the second", "the third"]


def fleet(options: Namespace) -> None:
    with Lab() as lab:
        cgroup = lab.cgroup()
        targets = [lab.start("Busy" if number == 0 else "Idle", cgroup=cgroup) for number in range(TARGETS)]
        daemon = lab.daemon(cgroup, record=True)
        for target in targets:
            daemon.socket(target)
        server = Server(daemon)
        paths = [f"{group['labels']['__profile_path_prefix__']}/debug/{route}?seconds={SCRAPE_SECONDS}"
                 for group in json.loads(server.get("/targets").text)
                 for route in ("pprof/profile", "fgprof")]
        rows = []
        with ThreadPoolExecutor(len(paths)) as pool:
            for scrape in SCRAPES:
                began, before = time.monotonic(), (daemon.status()["cpu_ns"], server.process.cpu_seconds())
                replies = pool.map(server.get, paths)
                time.sleep(SCRAPE_SECONDS - 2)
                capture = daemon.status()["capture"]
                assert all(reply.status == 200 for reply in replies)
                machine_seconds = (time.monotonic() - began) * capture["cpus_sampled"]
                shares = [(daemon.status()["cpu_ns"] - before[0]) / 1e9 / machine_seconds,
                          (server.process.cpu_seconds() - before[1]) / machine_seconds,
                          capture["cost_share"], capture["budget_share"]]
                rows.append([scrape, *(f"{share:.2%}" for share in shares), capture["skip"]])
    print_table(f"Share of the machine while {TARGETS} targets are scraped",
                "The daemon and serve together should stay within the budget for sampling.",
                ["Scrape", "Daemon", "serve", "Sampling", "Its budget", "One tick kept in"], rows)
