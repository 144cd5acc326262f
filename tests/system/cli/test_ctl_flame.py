"""The flame graph, driven in headless Chromium as a person would drive it."""

import re
import time

import pytest

from harness.browser import start_browser
from harness.ctl import Server, ranking, report
from harness.traces import read_trace

pytestmark = pytest.mark.full


class Page:
    def __init__(self, browser, url: str) -> None:
        self.browser = browser
        browser.get(url)

    def __getitem__(self, name: str):
        return self.browser.find_element("id", name)

    def pointer(self):
        from selenium.webdriver import ActionChains
        return ActionChains(self.browser)

    def boxes(self, text: str, selector: str = ".frame") -> list:
        return self.browser.execute_script(
            "const [text, selector] = arguments;"
            "return [...document.querySelectorAll(selector)].filter(box => box.textContent.includes(text))",
            text, selector)

    def width(self, text: str) -> float:
        """Of the boxes with this label, as a percentage of the graph's."""
        return 100 * sum(box.rect["width"] + 1 for box in self.boxes(text)) / self["graph"].rect["width"]

    def drag(self, start: float, end: float) -> None:
        """Between two fractions of the time strip."""
        width = self["strip"].rect["width"]
        (self.pointer().move_to_element(self["strip"]).move_by_offset(int((start - 0.5) * width), 0)
         .click_and_hold().move_by_offset(int((end - start) * width), 0).release().perform())


@pytest.fixture(scope="module")
def browser(module_lab):
    return start_browser(module_lab)


@pytest.fixture(autouse=True)
def no_errors_and_no_requests(browser):
    yield
    assert browser.get_log("browser") == []
    assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0


@pytest.fixture(scope="module")
def spike(module_lab):
    """Calm, then a spike, then calm again: the page, the samples as TraceEvent reads them, and the file."""
    target = module_lab.start("Phases")
    session = module_lab.daemon(target).session(target)
    for phase in ("Calm 2000", "Spike 1000", "Calm 1000"):
        target.ask(phase)
    path, page = session.stop(), module_lab.path(".html")
    report(module_lab, path, "-o", page)
    return page.as_uri(), read_trace(path).samples, path


def test_widths_are_shares_of_cpu_or_of_wall_time(browser, spike):
    url, samples, _ = spike
    page = Page(browser, url)
    assert page.width("Phases.Spike") == pytest.approx(samples.running().share("Phases.Spike"), abs=0.5)
    assert not page.boxes("[blocked]")
    page["wall"].click()
    assert page.width("Phases.Spike") == pytest.approx(samples.share("Phases.Spike"), abs=0.5)
    colours = {page.boxes("", f".frame.{kind}")[0].value_of_css_property("background-color")
               for kind in ("managed", "native", "kernel", "waiting")}
    assert len(colours) == 4
    page["managed"].click()
    assert not page.boxes("", ".frame.native") and page.boxes("[blocked]")


@pytest.fixture(scope="module")
def mixed(module_lab):
    """Has a running thread with no managed frame, and chains of native callers without symbols."""
    target = module_lab.start("ForeignThread")
    path, page = module_lab.daemon(target).trace(target, 2).path, module_lab.path(".html")
    target.kill()
    report(module_lab, path, "-o", page)
    return page.as_uri(), path


@pytest.mark.parametrize("frames", ["all", "managed", "app"])
@pytest.mark.parametrize("mode, lines", [("cpu", False), ("wall", False), ("wall", True)])
def test_every_row_has_the_figures_of_report(lab, browser, mixed, mode, lines, frames):
    url, path = mixed
    expected = ranking(report(lab, path, "--mode", mode, "--frames", frames, "--names", "source",
                              "--rows", 100000, *(["--lines"] if lines else [])).stdout)
    page = Page(browser, url)
    page[mode].click()
    if frames != "all":
        page[frames].click()
    if lines:
        page["by-line"].click()

    def read_table(query: str) -> dict:
        """The table is cut off at 200 rows, and a search brings up any other."""
        rows = browser.execute_script(
            "const search = document.getElementById('search');"
            "search.value = arguments[0]; search.dispatchEvent(new Event('input'));"
            "return [...document.querySelectorAll('#methods tr')].map(row =>"
            "  [row.call.frame.name, ...[0, 1].map(cell => parseFloat(row.cells[cell].textContent))])", query)
        return {name: shares for name, *shares in rows}

    shown = read_table("")
    assert shown.keys() <= expected.keys() and len(shown) == min(len(expected), 200)
    for name, row in expected.items():
        # The page rounds to one decimal, and the report to two.
        assert (shown.get(name) or read_table(name)[name]) == pytest.approx(row[:2], abs=0.06), name
    read_table("")
    if (mode, frames) == ("cpu", "managed"):
        assert page.width("[no stack]") == pytest.approx(expected["[no stack]"].total, abs=0.5)
    if frames == "all":
        assert page.boxes("libcoreclr.so (no symbols)")


def test_a_method_shows_its_hottest_lines(lab, browser, spike):
    url, _, path = spike
    rows = ranking(report(lab, path, "--names", "source", "--lines", "--inclusive", "--rows", 1000).stdout)
    name = next(name for name in rows if name.startswith("Phases.Spike at "))
    place = name.partition(" at ")[2]
    page = Page(browser, url)
    assert "Phases.Burn" in page.boxes("", "#lines tr")[0].text and "CoreCLR 10." in page["sources"].text
    page.pointer().move_to_element(page.boxes("Phases.Spike")[0]).perform()
    assert f"% at {place}" in page["tip"].text
    page.boxes("Phases.Spike")[0].click()
    assert page["lines-title"].text == "Hottest lines of Phases.Spike"
    _, total, shown = page.boxes("", "#lines tr")[0].text.split()
    assert shown == place and float(total[:-1]) == pytest.approx(rows[name].total, abs=0.06)

    report(lab, path, "--lines", "-o", split := lab.path(".html"))
    page = Page(browser, split.as_uri())
    assert page.width(f"Phases.Spike:{place.rpartition(':')[2]}") == pytest.approx(rows[name].total, abs=0.5)
    page.pointer().send_keys("l").perform()
    assert not page.boxes("Phases.Spike:")


def test_a_click_zooms_and_escape_undoes_it(browser, spike):
    page = Page(browser, spike[0])
    before = page.width("Phases.Spike")
    page.boxes("Phases.Spike")[0].click()
    assert page.width("Phases.Spike") == pytest.approx(100, abs=0.5) and not page.boxes("Phases.Calm")
    page.pointer().send_keys("\ue00c").perform()
    assert page.width("Phases.Spike") == before < 50


def test_search_marks_frames_and_adds_them_up(browser, spike):
    url, samples, _ = spike
    page = Page(browser, url)
    page.pointer().send_keys("/phases.spike").perform()
    assert [box.text for box in page.boxes("", ".frame.match")] == ["Phases.Spike"]
    share = float(re.search(r"([\d.]+)%", page["matches"].text)[1])
    assert share == pytest.approx(samples.running().share("Phases.Spike"), abs=0.1)
    for query, expected in (("/Spike|Calm/", "Matched"), ("/(/", "not a valid"), ("zebra", "No match")):
        page["reset"].click()
        page["search"].send_keys(query)
        assert expected in page["matches"].text


def test_the_strip_picks_out_the_spike(browser, spike):
    url, samples, _ = spike
    page = Page(browser, url)
    end, inside = samples[-1].time, samples.under("Phases.Spike")
    page.drag(inside[0].time / end + 0.02, inside[-1].time / end - 0.02)
    assert page.boxes("Phases.Spike") and not page.boxes("Phases.Calm") and " to " in page["range"].text
    page["strip"].click()
    assert page.boxes("Phases.Calm")


def test_bottom_up_starts_from_the_hot_method(browser, spike):
    page = Page(browser, spike[0])
    page["inverted"].click()
    assert page.boxes("Phases.Burn")[0].rect["y"] < page.boxes("Phases.Calm")[0].rect["y"]
    assert page.boxes("", "#methods tr")[0].text.endswith("Phases.Burn")


def test_a_method_named_like_a_tag_is_text_also_when_served(lab, browser):
    target = lab.start("AwkwardName")
    daemon = lab.daemon(target, record=True)
    daemon.socket(target)
    time.sleep(1)
    browser.get(f"http://{Server(daemon).address}/")
    page = Page(browser, browser.find_element("link text", "flame graph").get_attribute("href"))
    page["search"].send_keys("<img src")
    (box,) = page.boxes("", ".frame.match")
    page.pointer().move_to_element(box).perform()
    assert "<img src=x onerror=\"document.title='run'\"></script><!--" in page["tip"].text
    assert browser.title != "run" and not browser.find_elements("tag name", "img")
