"""The flame graph, driven in headless Chromium as a person would drive it."""

import re
import time
from datetime import datetime, timedelta, timezone

import pytest

from harness.browser import Page, assert_quiet, edited, emulating, reported_rows, start_browser
from harness.ctl import Server, flame_data, ranking, report
from harness.traces import read_trace

pytestmark = pytest.mark.full


@pytest.fixture(scope="module")
def browser(module_lab):
    return start_browser(module_lab)


@pytest.fixture(autouse=True)
def no_errors_and_no_requests(browser):
    yield
    assert_quiet(browser)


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
    expected = reported_rows(lab, path, "--mode", mode, "--frames", frames, *(["--lines"] if lines else []))
    page = Page(browser, url)
    page[mode].click()
    if frames != "all":
        page[frames].click()
    if lines:
        page["by-line"].click()

    page.assert_table_is(expected)
    if (mode, frames) == ("cpu", "managed"):
        assert page.width("[no stack]") == pytest.approx(dict(expected)["[no stack]"][1], abs=0.5)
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


def test_the_url_holds_the_view(browser, spike):
    page = Page(browser, spike[0])
    first = page.view()
    page["wall"].click()
    page["managed"].click()
    page["by-total"].click()
    page.drag(0.2, 0.9)
    page.boxes("Phases.Spike")[0].click()
    zoomed = page.view()
    page["search"].send_keys("burn")
    searched, url = page.view(), browser.current_url
    assert first != zoomed != searched
    browser.back()
    assert page.view() == zoomed
    for _ in range(5):
        browser.back()
    assert page.view() == first
    assert Page(browser, url).view() == searched


def test_a_url_that_makes_no_sense_shows_the_first_view(browser, spike):
    first = Page(browser, spike[0]).view()
    nonsense = "#mode=constructor&frames=toString&since=9&until=x&zoom=.!.&process=0&side=%&finding="
    page = Page(browser, spike[0] + nonsense)
    assert page.view() == first
    page = Page(browser, spike[0] + "#thread=<b>gone")
    assert page["graph"].text == "No samples here." and page["thread"].get_property("value") == "<b>gone"


def test_escape_in_the_search_box_clears_only_the_search(browser, spike):
    page = Page(browser, spike[0])
    page.drag(0.2, 0.9)
    ranged = page.view()
    page.press("/spike")
    assert page.view() != ranged
    page.press("ESCAPE", "ESCAPE")
    assert page.view() == ranged


def test_the_keyboard_picks_a_range_zooms_and_copies(browser, spike):
    page = Page(browser, spike[0])
    page.press("m")
    page.tab_to("#chart")
    page.press(*28 * ["ARROW_RIGHT"])
    page.press(*4 * ["ARROW_RIGHT"], holding="SHIFT")
    assert page.boxes("Phases.Spike") and not page.boxes("Phases.Calm")
    page.press("BACKSPACE")
    page.tab_to(".frame")
    while not page["name"].text.endswith("Phases.Calm"):
        above = browser.switch_to.active_element
        page.press("ARROW_DOWN")
        assert browser.switch_to.active_element != above
    page.press("ARROW_RIGHT", "ENTER")
    assert page.width("Phases.Spike") == pytest.approx(100, abs=0.5) and not page.boxes("Phases.Calm")
    page.press("y", "BACKSPACE")
    assert page.boxes("Phases.Calm") and page.pasted() == "Phases.Spike"
    page.press("ESCAPE")
    page.tab_to("#methods tr")
    page.press("ENTER")
    assert {box.text for box in page.boxes("", ".frame.match")} == {"Phases.Burn"}
    page.tab_to(".frame")
    page.press("ARROW_UP", "ENTER")
    assert page["name"].text == browser.switch_to.active_element.text != "Phases.Burn"


def test_methods_with_one_short_name_get_labels_of_their_own(lab, browser, spike):
    names = ["App!Shop.Cart.Total(int32)", "App!Shop.Cart.Total(int64)", "App!Store.Cart.Total(int32)",
             "Lib!Store.Cart.Total(int32)", "App!Shop.Till.Total(int32)"]

    def rename(data: dict) -> None:
        managed = [i for i, kind in enumerate(data["frames"][::2]) if kind == 0]
        for n, i in enumerate(managed):
            data["frames"][2 * i + 1] = names[n % len(names)]
            data["details"][4 * i + 3] = names[n % len(names)][:3]
    page = Page(browser, edited(lab, spike[0], rename) + "#mode=wall&frames=managed")
    labels = [row.text.split(maxsplit=2)[2] for row in page.boxes("Total", "#methods tr")]
    assert sorted(labels) == ["App!Store.Cart.Total(int32)", "Cart.Total(int64)",
                              "Lib!Store.Cart.Total(int32)", "Shop.Cart.Total", "Till.Total"]


def test_times_are_in_the_writers_zone_whatever_the_browsers(lab, browser, spike):
    report(lab, spike[2], "-o", file := lab.path(".html"), env={"TZ": "IST-5:30"})
    start = datetime.fromtimestamp(flame_data(file.read_text())["startUs"] // 10 ** 6,
                                   timezone(timedelta(hours=5, minutes=30)))
    with emulating(browser, zone="America/New_York"):
        facts = Page(browser, file.as_uri())["facts"].text
    assert facts.startswith(f"{start:%Y-%m-%d %H:%M:%S} to ") and "IST (UTC+05:30)" in facts


@pytest.mark.parametrize("width", [360, 1400])
@pytest.mark.parametrize("stretch", [1, 1000, 20000, 500000])
def test_axis_labels_stay_apart_and_have_dates_in_a_long_range(lab, browser, spike, width, stretch):
    def lengthen(data: dict) -> None:
        data.update(startUs=1773450000 * 10 ** 6, durationUs=data["durationUs"] * stretch,
                    bucketUs=data["bucketUs"] * stretch)
    with emulating(browser, width=width):
        ticks = Page(browser, edited(lab, spike[0], lengthen)).boxes("", "#axis span")
        edges = [x for tick in ticks for x in (tick.rect["x"], tick.rect["x"] + tick.rect["width"])]
        assert len(ticks) >= 2 and edges == sorted(edges) and edges[-1] <= width
        assert all(("Mar" in tick.text or "Apr" in tick.text) == (stretch > 1000) for tick in ticks)


def test_a_phone_has_the_table_and_no_sideways_scroll(browser, spike):
    with emulating(browser, width=360):
        page = Page(browser, spike[0])
        page.boxes("Phases.Burn", "#methods tr")[0].click()
        assert page["name"].text == "Phases.Burn" and page.fits_width(360)


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_every_label_is_readable_also_above_a_zoom(browser, spike, scheme):
    with emulating(browser, scheme=scheme):
        page = Page(browser, spike[0])
        page.boxes("Phases.Spike")[0].click()
        assert page.boxes("", ".frame.above") and min(page.contrasts(".frame")) >= 4.5
