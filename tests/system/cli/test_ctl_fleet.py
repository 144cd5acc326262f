"""`nettracectl serve` under its real clients: Prometheus, promtool and Go's pprof."""

import concurrent.futures
import json
import re
import socket
import subprocess
import time
import urllib.parse
import urllib.request
from pathlib import Path

import pytest

from harness import testbed
from harness.ctl import Pprof, Server, go_pprof, weight_under
from harness.processes import wait_until

pytestmark = pytest.mark.full

EXAMPLES = testbed.ROOT / "packaging/scrape"
TOKEN = "s3cret"


@pytest.fixture(scope="module")
def prometheus() -> Path:
    """Unpacked and not installed, which would start a server on every address of the machine."""
    def build(folder: Path) -> None:
        testbed.run("apt-get", "download", "prometheus", cwd=folder)
        testbed.run("dpkg-deb", "--extract", *folder.glob("*.deb"), folder)
    return testbed.built("prometheus", build) / "usr/bin"


def test_promtool_finds_nothing_wrong_with_the_metrics(lab, prometheus):
    target = lab.start("Idle")
    daemon = lab.daemon(target, record=True)
    daemon.socket(target)
    metrics = Server(daemon).get("/metrics").body
    assert b"nettraced_target_cpu_seconds_total{" in metrics
    check = subprocess.run([prometheus / "promtool", "check", "metrics"], input=metrics, capture_output=True)
    assert (check.returncode, check.stdout, check.stderr) == (0, b"", b"")


def test_prometheus_scrapes_and_discovers_with_the_example_settings(lab, prometheus):
    import yaml

    target = lab.start("Busy")
    daemon = lab.daemon(target, record=True)
    daemon.socket(target)
    (token := lab.path()).write_text(TOKEN + "\n")
    server = Server(daemon, "--token-file", token)

    def example(name: str) -> dict:
        text = (EXAMPLES / name).read_text().replace("127.0.0.1:9780", server.address)
        return yaml.safe_load(re.sub(r"/etc/\w+/nettraced-token", str(token), text))["scrape_configs"][0]

    # Parca discovers and relabels with Prometheus's own code, so that much of its example can be run.
    parca = example("parca.yaml") | {"job_name": "parca"}
    del parca["profiling_config"]
    parca["relabel_configs"].insert(0, {"target_label": "__profile_path__", "replacement": "/debug/fgprof"})
    parca["relabel_configs"].append({"source_labels": ["__profile_path__"], "target_label": "path"})
    parca["relabel_configs"].append({"source_labels": ["__param_threads"], "target_label": "threads"})
    settings = {"global": {"scrape_interval": "1s"}, "scrape_configs": [example("prometheus.yml"), parca]}
    (config := lab.path(".yml")).write_text(yaml.safe_dump(settings))
    with socket.create_server(("127.0.0.1", 0)) as placeholder:
        address = f"127.0.0.1:{placeholder.getsockname()[1]}"
    process = lab.spawn([prometheus / "prometheus", f"--config.file={config}",
                         f"--storage.tsdb.path={lab.path()}", f"--web.listen-address={address}"])
    wait_until(lambda: "ready to receive" in process.log, "Prometheus")
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def query(expression: str) -> list:
        time.sleep(0.2)
        with direct.open(f"http://{address}/api/v1/query?query={urllib.parse.quote(expression)}") as reply:
            return json.load(reply)["data"]["result"]

    wait_until(lambda: query('rate(nettraced_samples_total{job="nettraced"}[1m]) > 0'), "samples")
    (cpu,) = query('nettraced_target_cpu_seconds_total{job="nettraced",mode="managed"} > 0')
    assert cpu["metric"].items() >= {"pid": str(target.pid), "service_name": "Scenarios"}.items()
    (found,) = wait_until(lambda: query('up{job="parca"} == 1'), "discovery")
    assert found["metric"]["path"] == f"/{target.pid}/debug/fgprof"
    assert found["metric"]["threads"] == "false"
    assert found["metric"]["service_name"] == "Scenarios"


@pytest.mark.alone
def test_gos_pprof_names_the_hot_method_and_its_total_matches_proc(lab):
    # With a core to itself, its total is not left to the chance of which ticks find it running.
    target = lab.start("Phases", prefix=["chrt", "--rr", 1])
    daemon = lab.daemon(target, record=True)
    daemon.socket(target)
    url = f"http://{Server(daemon).address}/{target.pid}/debug/pprof/profile"
    pprof = lab.spawn([go_pprof(), "-top", "-unit=ms", "-seconds=12", url],
                      env={"PPROF_TMPDIR": str(lab.tmpdir)})
    wait_until(lambda: daemon.status()["sessions"], "the scrape")
    before = target.cpu_seconds()
    target.ask("Spike 10000")
    spent = target.cpu_seconds() - before
    top = pprof.output()
    assert top.partition("cum%\n")[2].splitlines()[0].endswith("Scenarios!Phases.Burn(int32)"), top
    total = float(re.search(r"Total samples = ([\d.]+)ms", top)[1]) / 1000
    print(f"pprof has {total:.2f} s, and /proc {spent:.2f} s")
    assert total == pytest.approx(spent, rel=0.05)


def test_twenty_targets_scraped_together_add_no_sampling_to_the_recorders(lab):
    cgroup = lab.cgroup()
    targets = [lab.start("Busy" if number == 0 else "Idle", cgroup=cgroup) for number in range(20)]
    daemon = lab.daemon(cgroup, record=True)
    for target in targets:
        daemon.socket(target)
    server = Server(daemon)
    paths = [group["labels"]["__profile_path_prefix__"] + f"/debug/{route}?seconds=10"
             for group in json.loads(server.get("/targets").text) for route in ("pprof/profile", "fgprof")]
    assert len(paths) == 2 * len(targets)

    with concurrent.futures.ThreadPoolExecutor(len(paths)) as pool:
        replies = pool.map(server.get, paths)
        status = wait_until(lambda: len((status := daemon.status())["sessions"]) == len(paths) and status,
                            "all sessions")
        profiles = [Pprof(reply.body) for reply in replies]
    capture = status["capture"]
    # What the scrapes cost depends on the machine, and tests/bench/fleet.py measures it.
    assert (capture["interval_ns"] / capture["skip"], capture["budget_share"]) == (10_000_000, 0.01)
    assert all(weight_under(wall.stacks, "Program.Main") > 0 for wall in profiles[1::2])
