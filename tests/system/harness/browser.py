"""Headless Chromium, through Debian's chromium-driver and python3-selenium, and the page in it."""

import contextlib
import json
import os
import re
import shutil
from pathlib import Path
from typing import Callable, Iterator

import pytest

from harness.ctl import flame_data, report
from harness.lab import Lab

QUIET = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
         "--disable-background-networking", "--disable-component-update",
         "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"]
# The table of any mode: its third and fourth columns are shares, or else an amount.
REPORTED_ROW = re.compile(r"^ *([\d.]+)% +([\d.]+)%  .{17}  (.*)$", re.MULTILINE)
ROUNDING = 0.06  # the page has one decimal, and the report two
MAX_TABS = 60
# WCAG's ratio between each element's text and its background. A canvas resolves any way to write a colour.
CONTRASTS = """
const pen = document.createElement("canvas").getContext("2d", { willReadFrequently: true });
function luminance(color, behind, opacity) {
  pen.globalAlpha = 1, pen.fillStyle = behind, pen.fillRect(0, 0, 1, 1);
  pen.globalAlpha = opacity, pen.fillStyle = color, pen.fillRect(0, 0, 1, 1);
  const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map(byte => ((byte / 255 + .055) / 1.055) ** 2.4);
  return .2126 * r + .7152 * g + .0722 * b + .05;
}
return [...document.querySelectorAll(arguments[0])].map(box => getComputedStyle(box)).map(style => {
  const pair = [style.color, style.backgroundColor].map(color =>
    luminance(color, getComputedStyle(document.body).backgroundColor, style.opacity));
  return Math.max(...pair) / Math.min(...pair);
});
"""

Rows = list[tuple[str, tuple[float, float]]]  # each name, with its self and total shares


def start_browser(lab: Lab, width: int = 1400, height: int = 900):
    from selenium import webdriver
    from selenium.webdriver.chrome.service import Service

    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in [*QUIET, f"--window-size={width},{height}", f"--user-data-dir={lab.path()}",
                 *(["--no-sandbox"] if os.geteuid() == 0 else [])]:
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    browser = webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options)
    lab.callback(browser.quit)
    return browser


def assert_quiet(browser) -> None:
    """There has been no error, and the page has fetched nothing."""
    assert browser.get_log("browser") == []
    assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0


@contextlib.contextmanager
def emulating(browser, width: int = 0, scheme: str = "", zone: str = "") -> Iterator[None]:
    def emulate(width: int = 0, scheme: str = "", zone: str = "") -> None:
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", {
            "width": width, "height": width and 800, "deviceScaleFactor": 0, "mobile": 0 < width < 600})
        browser.execute_cdp_cmd("Emulation.setEmulatedMedia",
                                {"features": [{"name": "prefers-color-scheme", "value": scheme}]})
        browser.execute_cdp_cmd("Emulation.setTimezoneOverride", {"timezoneId": zone})
    emulate(width, scheme, zone)
    try:
        yield
    finally:
        emulate()
        browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})


def edited(lab: Lab, url: str, edit: Callable[[dict], None]) -> str:
    """The URL of a copy of a page, with a profile that no short test could record."""
    page = Path(url.removeprefix("file://")).read_text()
    edit(data := flame_data(page))
    text = json.dumps(data).replace("<", r"\u003c")
    copy = lab.path(".html")
    copy.write_text(re.sub(r'(?s)(<script id="data"[^>]*>).*?(?=</script>)', lambda tag: tag[1] + text, page))
    return copy.as_uri()


def reported_rows(lab: Lab, *arguments: object) -> Rows:
    text = report(lab, *arguments, "--names", "source", "--rows", 100000).stdout
    return [(name, (float(own), float(total))) for own, total, name in REPORTED_ROW.findall(text)]


class Page:
    def __init__(self, browser, url: str | None = None) -> None:
        """Loads the URL anew; without one, it is the page that the browser has."""
        self.browser = browser
        if url:
            browser.get("about:blank")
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

    def press(self, *keys: str, holding: str = "") -> None:
        """Each is text, or the name of a key such as "ENTER"."""
        from selenium.webdriver import Keys
        actions = self.pointer()
        if holding:
            actions.key_down(getattr(Keys, holding))
        actions.send_keys(*(getattr(Keys, key, key) for key in keys))
        (actions.key_up(getattr(Keys, holding)) if holding else actions).perform()

    def tab_to(self, selector: str) -> None:
        for _ in range(MAX_TABS):
            self.press("TAB")
            if self.browser.execute_script("return document.activeElement.matches(arguments[0])", selector):
                return
        pytest.fail(f"Tab does not reach {selector}")

    def choose(self, name: str, value: str) -> None:
        from selenium.webdriver.support.select import Select
        Select(self[name]).select_by_value(value)

    def choices(self, name: str) -> list[str]:
        return [option.get_attribute("value") for option in self.boxes("", f"#{name} option")]

    def pasted(self) -> str:
        """What the clipboard holds, by way of the search box."""
        self["search"].click()
        self.press("v", holding="CONTROL")
        text = self["search"].get_property("value")
        self.press("ESCAPE", "ESCAPE")
        return text

    def view(self) -> list:
        """All that a choice can change, to compare with another time."""
        return self.browser.execute_script(
            "const all = selector => [...document.querySelectorAll(selector)];"
            "return [all('#title, #range, #bar, main').map(part => part.innerText),"
            "  all('input, select').map(control => control.value),"
            "  all('[aria-pressed=true], .match').map(part => part.textContent)]")

    def fits_width(self, width: int) -> bool:
        """A phone shrinks a page that is wider, or that has no viewport of its own."""
        return self.browser.execute_script("return document.documentElement.scrollWidth") == width

    def contrasts(self, selector: str) -> list[float]:
        return self.browser.execute_script(CONTRASTS, selector)

    def rows(self) -> Rows:
        if self["more"].is_displayed():
            self["more"].click()
        rows = self.browser.execute_script(
            "return [...document.querySelectorAll('#methods tr')].map(row =>"
            "  [row.name, ...[...row.cells].map(cell => cell.textContent)])")
        assert len({label for *_, label in rows}) == len({name for name, *_ in rows}), "a label is shared"
        return [(name, (float(own[:-1]), float(total[:-1]))) for name, own, total, _ in rows]

    def assert_table_is(self, expected: Rows) -> None:
        """It has the same rows, and the column that it is sorted by runs the same way."""
        shown = self.rows()
        assert sorted(name for name, _ in shown) == sorted(name for name, _ in expected)
        for (name, shares), (_, wanted) in zip(sorted(shown), sorted(expected)):
            assert shares == pytest.approx(wanted, abs=ROUNDING), name
        column = self["by-total"].get_attribute("aria-pressed") == "true"
        assert [shares[column] for _, shares in shown] == pytest.approx(
            [shares[column] for _, shares in expected], abs=ROUNDING)
