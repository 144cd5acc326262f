"""The pages of `why` and `diff` in a browser, and every row of their tables against the commands'."""

import json
import time
from pathlib import Path

import pytest

from harness.browser import Page, assert_quiet, edited, emulating, reported_rows, start_browser
from harness.ctl import report
from harness.daemon import NETTRACECTL
from harness.incidents import Incidents

pytestmark = [pytest.mark.full, pytest.mark.timeout(300)]

MODES = ["cpu", "wall", "allocations", "exceptions", "locks", "holders", "deadlocks", "growth", "crash",
         "awaits"]
EVIDENCE = {"exit": "crash", "lock": "holders", "await": "awaits", "exceptions": "exceptions"}


@pytest.fixture(scope="module")
def browser(module_lab):
    return start_browser(module_lab, height=1400)


@pytest.fixture(autouse=True)
def no_errors_and_no_requests(browser):
    yield
    assert_quiet(browser)


@pytest.fixture(scope="module")
def history(module_lab):
    """A service with something in every mode but growth, and two more runs that differ in one method."""
    cgroup = module_lab.cgroup()
    daemon = module_lab.daemon(cgroup, record=True)
    service = Incidents(module_lab, cgroup=cgroup, env={"DOTNET_ThreadPool_ForceMinWorkerThreads": "20"})
    with service.living(daemon):
        service.call(7, "/reload", *5 * ["/lock"])
        service.call(5, "/exceptions", "/gc")
        time.sleep(4)
        service.call(6, *10 * ["/await"])
        service.call(2, "/deadlock/left", "/deadlock/right")
        service.call(1, "/crash", pause=0.5)
    pids = [service.process.pid]
    for percent in "100", "2000":
        run = Incidents(module_lab, cgroup=cgroup, env={"TAX_PERCENT": percent})
        run.call(6, "/order")
        run.end(daemon)
        pids.append(run.process.pid)
    files = [module_lab.path(".nettrace") for _ in pids]
    for pid, file in zip(pids, files):
        daemon.ctl("dump", "-p", pid, "-o", file)
    return daemon, files


@pytest.fixture(scope="module")
def trace(history):
    return history[1][0]


def page_and_json(lab, *arguments):
    lab.run([NETTRACECTL, *arguments, "-o", file := lab.path(".html")])
    return file.as_uri(), json.loads(lab.run([NETTRACECTL, *arguments, "--json"]).stdout)


def pages_of(lab, trace):
    report(lab, trace, "-o", flame := lab.path(".html"))
    return {"report": flame.as_uri(), "why": page_and_json(lab, "why", trace)[0]}


@pytest.fixture(scope="module")
def urls(module_lab, trace):
    return pages_of(module_lab, trace)


@pytest.fixture(scope="module")
def leak(module_lab):
    """It has a run of its own, because much garbage hides growth."""
    cgroup = module_lab.cgroup()
    daemon = module_lab.daemon(cgroup, record=True)
    service = Incidents(module_lab, cgroup=cgroup)
    with service.living(daemon, quiet_seconds=1):
        service.call(40, "/managed", pause=0.03)
    daemon.ctl("dump", "-p", service.process.pid, "-o", file := module_lab.path(".nettrace"))
    return file, pages_of(module_lab, file)


@pytest.fixture
def showing_mode(request, mode, trace, urls):
    return request.getfixturevalue("leak") if mode == "growth" else (trace, urls)


@pytest.mark.parametrize("command", ["report", "why"])
@pytest.mark.parametrize("mode", MODES)
def test_every_row_has_the_figures_of_report(lab, browser, showing_mode, mode, command):
    trace, urls = showing_mode
    page = Page(browser, urls[command])
    page[mode].click()
    for frames in "all", "managed", "app":
        if frames != "all":
            page[frames].click()
        for lines in [], ["--lines"]:
            for column, order in ("by-self", []), ("by-total", ["--inclusive"]):
                page[column].click()
                expected = reported_rows(lab, trace, "--mode", mode, "--frames", frames, *lines, *order)
                assert expected
                page.assert_table_is(expected)
            page["by-line"].click()


@pytest.mark.parametrize("by", ["thread", "endpoint"])
@pytest.mark.parametrize("mode", MODES)
def test_every_thread_and_endpoint_has_the_rows_of_report(lab, browser, showing_mode, mode, by):
    trace, urls = showing_mode
    page = Page(browser, urls["why"])
    page[mode].click()
    names = page.choices(by)[1:]
    assert {".NET TP Worker", "GET /healthy"} & set(names)
    for name in names:
        page.choose(by, name)
        page.assert_table_is(reported_rows(lab, trace, "--mode", mode, f"--{by}", name))
    page.choose(by, "")
    page[f"by-{by}"].click()
    page.assert_table_is(reported_rows(lab, trace, "--mode", mode, "--by", by))


def pick_range(lab, page, trace, mode):
    """Gives the rows that `report` has for it."""
    page[mode].click()
    page.drag(0.3, 0.72)
    page["copy-range"].click()
    expected = reported_rows(lab, trace, "--mode", mode, *page.pasted().split())
    assert expected
    return expected


@pytest.mark.parametrize("command", ["report", "why"])
@pytest.mark.parametrize("mode", ["cpu", "wall", "locks", "holders", "awaits"])
def test_a_picked_range_has_the_rows_of_report(lab, browser, trace, urls, mode, command):
    page = Page(browser, urls[command])
    page.assert_table_is(pick_range(lab, page, trace, mode))


@pytest.mark.parametrize("command", ["report", "why"])
@pytest.mark.parametrize("mode", ["allocations", "exceptions"])
def test_a_picked_range_of_an_estimate_has_the_samples_of_report(lab, browser, trace, urls, mode, command):
    """`report` scales the range's samples to its totals anew, while the page cuts up one estimate."""
    def among_samples(rows):
        totals = {name: total for name, (_, total) in rows}
        sampled = 100 - totals.pop("[unsampled]", 0)
        return {name: 100 * total / sampled for name, total in totals.items()}
    page = Page(browser, urls[command])
    expected = among_samples(pick_range(lab, page, trace, mode))
    assert among_samples(page.rows()) == pytest.approx(expected, abs=3)
    assert "cut from" in page["summary"].text


def test_a_finding_selects_its_process_range_mode_and_frame(lab, browser, history):
    url, explanation = page_and_json(lab, "--runtime-dir", history[0].runtime_dir, "why")
    page = Page(browser, url)
    cards = page.boxes("", ".finding")
    assert all(page.boxes(name, ".track") for name in ("CPU", "GC pauses", "Memory", "Throttled", "Requests"))
    assert cards[0].rect["y"] < page["tracks"].rect["y"] < page["graph"].rect["y"]
    assert not page.boxes("[endpoint ") and len(page.choices("process")) == 3
    checked = set()
    for finding in explanation["findings"]:
        if finding["kind"] not in EVIDENCE:
            continue
        [card] = page.boxes(finding["summary"], ".finding")
        page.choose("process", str((finding["process"] + 1) % 3))
        card.click()
        assert page["process"].get_property("value") == str(finding["process"])
        assert page[EVIDENCE[finding["kind"]]].get_attribute("aria-pressed") == "true"
        assert page["name"].text == finding["method"] and page.boxes(finding["method"], ".frame.match")
        assert f"{Path(finding['file']).name}:{finding['line']}" in page["lines"].text
        page["copy-range"].click()
        since, until = (float(word[1:]) for word in page.pasted().split()[1::2])
        if finding["kind"] == "exit":
            assert since < finding["from_time"] <= until + 0.1
        else:
            assert (since, until) == pytest.approx((finding["from_time"], finding["until_time"]), abs=0.5)
        checked.add(finding["kind"])
    assert checked >= {"exit", "lock", "await"}
    selected = page.view()
    assert Page(browser, browser.current_url).view() == selected


def test_a_finding_that_is_shorter_than_a_step_of_the_timeline_is_in_its_range(lab, browser, urls):
    """Over a day, findings are exact to the second while the timeline is not."""
    def coarsen(data: dict) -> None:
        factor = 10_000_000 // data["bucketUs"]
        data["cells"][1::3] = [bucket // factor for bucket in data["cells"][1::3]]
        data["bucketUs"] *= factor
    page = Page(browser, edited(lab, urls["why"], coarsen))
    for method in "Trouble.Reload", "Trouble.Ship":
        page.boxes(method, ".finding")[0].click()
        assert page.boxes(method, ".frame.match")


def test_a_finding_whose_process_has_no_graph_gives_its_command(lab, browser, history):
    url, explanation = page_and_json(lab, "--runtime-dir", history[0].runtime_dir, "why")
    crash = explanation["findings"][0]
    file = Path(url.removeprefix("file://"))
    file.write_text(file.read_text().replace(f'<script id="data{crash["process"] or ""}"', "<script"))
    page = Page(browser, url)
    [card] = page.boxes(crash["summary"], ".finding:not([role=button])")
    assert crash["command"] in card.text and "2 with a graph" in page["processes"].text
    assert page.boxes("Work.Price", "#methods tr")


def test_a_healthy_process_says_so_and_shows_its_start(lab, browser, history):
    url, explanation = page_and_json(lab, "why", history[1][1])
    with emulating(browser, width=360):
        page = Page(browser, url)
        assert ("Nothing stands out" in page["findings"].text) == (not explanation["findings"])
        page["start-up"].click()
        steps = explanation["processes"][0]["start_up"]
        assert len(page.boxes("", "#start-up tr")) == len(steps) + 1 > 1
        assert page.boxes("Work.Price", "#methods tr") and page.fits_width(360)


def test_a_difference_has_the_table_of_diff_and_a_graph_that_agrees(lab, browser, history):
    url, comparison = page_and_json(lab, "diff", *history[1][1:])
    page = Page(browser, url)
    methods = {method["method"]: method for method in comparison["methods"]}
    rows = [(row.get_property("name"), *row.text.split()[:3]) for row in page.boxes("", "#methods tr")]
    assert sorted(row[0] for row in rows) == sorted(methods) and rows[0][:2] == ("Work.Tax", "MORE")
    for name, change, before, after in rows:
        method = methods[name]
        assert (change != "noise") == method["significant"]
        assert [float(before[:-1]), float(after[:-1])] == pytest.approx(
            [100 * method["before_share"], 100 * method["after_share"]], abs=0.051)
    for side in "before", "after":
        page[side].click()
        assert page.width("Work.Tax") == pytest.approx(100 * methods["Work.Tax"][f"{side}_share"], abs=1)
        assert page.boxes("Work.Tax", ".frame.more.significant") and page.boxes("", ".frame.less.significant")
    page.boxes("Work.Tax", "#methods tr")[0].click()
    assert page["name"].text == "Work.Tax" and "significant" in page["figures"].text
    for scheme in "light", "dark":
        with emulating(browser, width=360, scheme=scheme):
            assert min(Page(browser, url).contrasts(".frame")) >= 4.5 and page.fits_width(360)
