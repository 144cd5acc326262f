"""`serve` in a browser: from its index to any history by clicks alone, behind a token."""

import re
import time
from datetime import datetime, timedelta, timezone

import pytest

from harness import causes
from harness.browser import Page, emulating, start_browser
from harness.ctl import Server
from harness.processes import wait_until

pytestmark = pytest.mark.full

TOKEN = "s3cret"
ZONE = timezone(timedelta(hours=5, minutes=30))


def clock(seconds: float) -> str:
    return f"{datetime.fromtimestamp(int(seconds), ZONE):%Y-%m-%d %H:%M:%S}"


@pytest.fixture(scope="module")
def host(module_lab):
    """Two runs of one name. The first has been killed, and the second began after a pause."""
    cgroup = module_lab.cgroup()
    daemon = module_lab.daemon(cgroup, record=True)
    gone = module_lab.start("Phases", cgroup=cgroup)
    daemon.socket(gone)
    gone.ask("Spike 1500")
    gone.kill()
    ending = wait_until(lambda: causes.entry(daemon, gone).get("exit"), "the exit")
    time.sleep(2)
    live = module_lab.start("Phases", cgroup=cgroup)
    daemon.socket(live)
    live.ask("Calm 1500")
    (token := module_lab.path()).write_text(TOKEN)
    return Server(daemon, "--token-file", token, env={"TZ": "IST-5:30"}), gone, live, ending["time"]


@pytest.fixture(scope="module")
def browser(module_lab, host):
    """A headless browser cannot prompt for a password. It keeps one from a URL in the same way."""
    browser = start_browser(module_lab)
    browser.get(f"http://anyone:{TOKEN}@{host[0].address}/")
    return browser


@pytest.fixture
def page(browser, host):
    yield Page(browser, f"http://{host[0].address}/")
    assert TOKEN not in browser.current_url + browser.page_source + host[0].process.log
    assert [entry for entry in browser.get_log("browser") if entry["source"] != "network"] == []


def follow(page: Page, control) -> None:
    before = page.browser.current_url
    control.click()
    wait_until(lambda: page.browser.current_url != before, "the next page")


def link(page: Page, text: str, within: str, selector: str):
    return page.boxes(within, selector)[0].find_element("link text", text)


def test_an_exited_run_has_its_time_and_its_history(browser, page, host):
    _, gone, _, exit_time = host
    assert f"at {clock(exit_time)}" in page.boxes(str(gone.pid), ".run")[0].text
    follow(page, link(page, "flame graph", "SIGKILL", ".run"))
    assert page.boxes("Phases.Spike") and not page.boxes("Phases.Calm") and "IST" in page["facts"].text
    follow(page, page["home"])
    follow(page, link(page, "explain", "SIGKILL", ".run"))
    assert f"({gone.pid})" in page["title"].text and "Exit" in page["findings"].text


def test_a_service_adds_up_its_runs_and_its_url_keeps_the_range(browser, page):
    follow(page, link(page, "flame graph", "2 runs, 1 running", "section header"))
    assert page.boxes("Phases.Spike") and page.boxes("Phases.Calm") and not page.boxes(", pid ")
    assert re.search(r"since=@[\d.]+&until=@[\d.]+$", browser.current_url)
    page["managed"].click()
    page.drag(0, 0.45)
    follow(page, page["closer"])
    assert page.boxes("Phases.Spike") and not page.boxes("Phases.Calm")
    assert page["managed"].get_attribute("aria-pressed") == "true" and not page["picked"].is_displayed()


def test_the_form_reads_times_as_the_page_shows_them(browser, page, host):
    _, gone, live, exit_time = host
    with emulating(browser, width=360, zone="America/New_York"):
        browser.find_element("name", "since").send_keys(clock(exit_time - 60))
        browser.find_element("name", "until").send_keys(clock(exit_time + 1))
        follow(page, page.boxes("Set the range", "button")[0])
        assert [run.text.split()[0] for run in page.boxes("", ".run")] == [str(gone.pid)]
        assert page.fits_width(360)
        follow(page, page.boxes("Explain the host", "button")[0])
        assert f"({gone.pid})" in page["title"].text and "IST" in page["facts"].text
        follow(page, page["home"])
        follow(page, page.boxes("Explain the host", "button")[0])
        assert {option.text for option in page.boxes("", "#process option")} == {
            f"Scenarios ({gone.pid})", f"Scenarios ({live.pid})"}
