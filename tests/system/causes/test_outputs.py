"""Causes in every output, and in the stock tools."""

import re
import time

import pytest

from harness import causes, clients
from harness.browser import start_browser
from harness.causes import Recording
from harness.ctl import Pprof, Server, flame_data, report, weight_under
from harness.processes import wait_until
from harness.traces import read_trace

SECRET = "hunter2"


@pytest.fixture(scope="module")
def daemon(module_lab, cgroup):
    return module_lab.daemon(cgroup, record=True)


@pytest.fixture(scope="module")
def thrower(module_lab, daemon, cgroup):
    """Each throw also allocates."""
    target = module_lab.start("Throws", 20000, cgroup=cgroup)
    causes.wait_for_metric(daemon, target, "throws")
    target.ask("go")
    wait_until(lambda: "Throws.Parse" in Recording(daemon, target).percentages("exceptions"), "a throw")
    return target


@pytest.fixture(scope="module")
def contender(module_lab, daemon, cgroup):
    target = module_lab.start("Contention", "monitor", 100, cgroup=cgroup)
    target.tell("go")
    causes.wait_for_metric(daemon, target, "lock_wait_ns")
    wait_until(lambda: "Contention.Reload" in Recording(daemon, target).percentages("holders"), "a holder")
    return target


@pytest.mark.parametrize("mode, unit", [("exceptions", "count"), ("allocations", "bytes")])
def test_every_format_has_the_same_total_and_no_message(lab, daemon, thrower, mode, unit):
    recording = Recording(daemon, thrower)
    expected = recording.causes[mode][unit]
    pprof, page = lab.path(".pb.gz"), lab.path(".html")
    recording.report("--mode", mode, "-o", pprof, "-o", page)
    profile = Pprof(pprof.read_bytes())
    assert profile.types[-1][1] == unit and sum(profile.stacks.values()) == expected > 0
    assert sum(recording.folded(mode).values()) == expected
    assert any("Thrown " in comment for comment in profile.comments)
    assert "Thrown " in flame_data(page.read_text())["causes"]
    assert SECRET not in page.read_text() and SECRET.encode("utf-16-le") not in recording.path.read_bytes()


def test_record_and_top_have_the_causes_of_their_own_time(lab, daemon, contender):
    path = lab.path(".nettrace")
    daemon.ctl("record", "-p", contender.pid, "-d", "2s", "-o", path)
    assert 'held by "holder" in ' in report(lab, path).stdout
    top = daemon.ctl("top", "-p", contender.pid, "-d", "2s", "--mode", "holders", "--frames", "app").stdout
    assert "Contention.Work" in top and "Contention.Decoy" not in top and "Locks " in top


def test_a_stock_client_gets_causes_only_if_it_asks_and_weighs_none_of_them(lab, daemon, thrower):
    sampler = "Microsoft-DotNETCore-SampleProfiler:::since=1m"
    plain, asked = (clients.collect(lab, daemon.socket(thrower), 1, "--providers", providers)
                    for providers in (sampler, f"{sampler},Nettraced"))
    assert "Thrown " in report(lab, asked).stdout and "Thrown " not in report(lab, plain).stdout

    dump = Recording(daemon, thrower).path
    assert read_trace(dump).samples.under("Throws")
    rows = clients.top_n(lab, dump, "--inclusive", count=500)
    assert rows and not [row for row in rows if "[type System" in row.name]
    assert "[type System" not in str(clients.speedscope(lab, dump))


def test_the_routes_of_alloy_and_parca_only_grow(daemon, thrower, contender):
    server = Server(daemon)
    for target, route, kind in [(thrower, "allocs", ("alloc_space", "bytes")),
                                (contender, "mutex", ("delay", "nanoseconds"))]:
        path = f"/{target.pid}/debug/pprof/{route}?threads=false"
        first = Pprof(server.get(path).body)
        time.sleep(1.5)
        second = Pprof(server.get(path).body)
        assert first.types[-1] == kind and sum(second.stacks.values()) > sum(first.stacks.values()) > 0
        assert all(second.stacks[stack] >= weight for stack, weight in first.stacks.items())
    coming = Pprof(server.get(f"/{contender.pid}/debug/pprof/mutex?seconds=2").body)
    assert weight_under(coming.stacks, "Contention.Read")


def test_each_target_has_its_metrics(daemon, thrower):
    before = int(thrower.ask("").split()[2])
    server = Server(daemon)

    def served(name):
        series = rf'nettraced_target_{name}{{pid="{thrower.pid}".*}} (\S+)'
        return float(re.search(series, server.get("/metrics").text)[1])

    wait_until(lambda: served("throws_total") >= before, "the count of throws")
    assert served("throws_total") <= int(thrower.ask("").split()[2]) + 1
    assert served("resident_bytes") > 10e6


@pytest.mark.full
def test_the_page_shows_each_mode_and_the_tracks(lab, daemon, cgroup, thrower, contender):
    allocator = lab.start("Allocations", 3000, 1, 1, cgroup=cgroup)
    causes.run(daemon, [allocator], 4)
    browser = start_browser(lab)
    for target, mode, frame, heading in [(thrower, "exceptions", "[type System.FormatException]", "Thrown"),
                                         (contender, "holders", "Contention.Reload", "Locks"),
                                         (allocator, "allocations", "Allocations.Rows", "Allocated")]:
        recording, page = Recording(daemon, target), lab.path(".html")
        recording.report("-o", page)
        browser.get(page.as_uri())
        browser.find_element("id", mode).click()
        width = browser.execute_script(
            "return [...document.querySelectorAll('.frame')]"
            ".filter(box => box.textContent.includes(arguments[0]))"
            ".reduce((sum, box) => sum + box.getBoundingClientRect().width + 1, 0)", frame)
        assert 100 * width / browser.find_element("id", "graph").rect["width"] == \
            pytest.approx(recording.percentages(mode)[frame], abs=2)
        assert heading in browser.find_element("id", "causes-title").text
        assert browser.get_log("browser") == []
    assert "GC pauses up to " in browser.find_element("id", "tracks").text
