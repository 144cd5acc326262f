"""`nettracectl record --listen`, with a real browser-wasm app in headless Chromium."""

import json
import re
import signal
import time

import pytest

from harness import clients, read_trace, testbed
from harness.browser import Page, start_browser
from harness.ctl import Pprof, folded, ranking, report, weight_under
from harness.daemon import NETTRACECTL
from harness.processes import wait_until
from harness.wasm import Recorder, Tab, serve_app

pytestmark = pytest.mark.full

HOT, WARM, LATE = (f"Browser!Game.Work.{name}(int)" for name in ("Hot", "Warm", "Late"))
ROUNDS = 200_000  # a few milliseconds


@pytest.fixture(scope="module")
def browser(module_lab):
    return start_browser(module_lab)


@pytest.fixture(scope="module")
def origin(module_lab):
    return serve_app(module_lab)


def begin(lab, browser, origin, *arguments, **environment):
    recorder = Recorder(lab, *arguments)
    tab = Tab(lab, browser, origin, DOTNET_DiagnosticPorts=recorder.url, **environment)
    recorder.expect("recording the app of " + origin)
    return recorder, tab


def attach(lab, tab):
    """Records an app that has been running, as a user does from the browser's console."""
    recorder = Recorder(lab)
    tab.evaluate("getDotnetRuntime(0).connectDSRouter(arguments[0])", recorder.url)
    recorder.expect("recording the app")
    return recorder


def stacks_of(lab, trace):
    return folded(report(lab, trace, "--format", "folded").stdout)


def share(stacks, text):
    return 100 * weight_under(stacks, text) / sum(stacks.values())


def own_share(spent, method):
    return 100 * spent[method] / sum(spent.values())


class TestOneRecording:
    @pytest.fixture(scope="class")
    def recording(self, class_lab, browser, origin):
        files = {suffix: class_lab.path(suffix) for suffix in (".html", ".folded", ".pb.gz")}
        recorder, tab = begin(class_lab, browser, origin, *(f"-o{file}" for file in files.values()))
        spent = tab.work_for(20, Hot=3 * ROUNDS, Warm=ROUNDS)
        files[".nettrace"] = recorder.stop()
        # The app goes on, though its runtime may find that nobody listens any more.
        assert tab.work_for(0.1, Hot=ROUNDS)
        assert [entry for entry in browser.get_log("browser") if "WebSocket" not in entry["message"]] == []
        tab.close()
        return files, spent, recorder.log

    def test_the_hot_method_comes_first_with_its_true_share(self, lab, recording):
        files, spent, log = recording
        rows = ranking(report(lab, files[".nettrace"]).stdout)
        print(rows[HOT], "against", own_share(spent, "Hot"), log)
        assert list(rows)[:2] == [HOT, WARM]
        assert rows[HOT].own == pytest.approx(own_share(spent, "Hot"), abs=3)
        assert "[unknown]" not in rows and "times are estimates" in log

    def test_stock_tools_read_it(self, lab, recording):
        trace = recording[0][".nettrace"]
        first = clients.top_n(lab, trace)[0]
        print(first)
        assert first.name == "Work.Hot(int)"
        assert HOT in {frame["name"] for frame in clients.speedscope(lab, trace)["shared"]["frames"]}
        for version in [testbed.TRACE_EVENT, testbed.OLD_TRACE_EVENT]:
            read = read_trace(trace, version)
            assert (read.lost, read.disordered) == (0, 0) and read.samples.share(HOT) > 50

    def test_every_format_has_it(self, browser, recording):
        files, _, _ = recording
        assert folded(files[".folded"].read_text()).most_common(1)[0][0][-1] == HOT
        assert Pprof(files[".pb.gz"].read_bytes()).stacks.most_common(1)[0][0][-1] == HOT
        assert Page(browser, files[".html"].as_uri()).rows()[0][0] == "Game.Work.Hot"

    def test_why_points_to_report(self, lab, recording):
        result = lab.run([NETTRACECTL, "why", recording[0][".nettrace"]], check=False)
        assert result.returncode == 1 and "use 'report' if it is of a browser" in result.stderr

    def test_diff_finds_the_method_that_grew(self, lab, browser, origin, recording):
        recorder, tab = begin(lab, browser, origin)
        tab.work_for(8, Hot=3 * ROUNDS, Warm=3 * ROUNDS)
        result = lab.run([NETTRACECTL, "diff", recording[0][".nettrace"], recorder.stop(), "--json"])
        grown = json.loads(result.stdout)["methods"][0]
        print(grown)
        assert (grown["method"], grown["significant"]) == ("Game.Work.Warm", True)


def test_two_intervals_give_counts_in_proportion(lab, browser, origin):
    rates = {}
    for interval in (2, 10):
        recorder, tab = begin(lab, browser, origin, DOTNET_EventPipeThreadSamplingRate=interval)
        seconds = tab.work_for(10, Hot=10 * ROUNDS)["Hot"]
        trace = read_trace(recorder.stop())
        tab.close()
        assert trace.sampling_rate == interval * 1_000_000
        rates[interval] = len(trace.samples.under(HOT)) / seconds
    print("samples a second:", rates)
    assert rates == pytest.approx({2: 500, 10: 100}, rel=0.15)
    assert rates[2] / rates[10] == pytest.approx(5, rel=0.15)


def test_closing_the_tab_leaves_a_whole_and_named_file(lab, browser, origin):
    """Hot was compiled before the recording began, and Late during it. Neither is in a final rundown."""
    tab = Tab(lab, browser, origin)
    tab.work_for(1, Hot=ROUNDS)
    recorder = attach(lab, tab)
    tab.work_for(3, Hot=ROUNDS, Late=ROUNDS)
    tab.work(Hot=ROUNDS, Late=ROUNDS)
    tab.close()
    trace = recorder.wait()
    assert "the page was closed" in recorder.log
    assert {row.name for row in clients.top_n(lab, trace)} >= {"Work.Hot(int)", "Work.Late(int)"}
    result = report(lab, trace)
    assert set(list(ranking(result.stdout))[:2]) == {HOT, LATE}
    assert "[unknown]" not in result.stdout and "cut" not in result.stderr


def test_a_blazor_app_that_is_set_up_as_in_the_manual(lab, browser):
    settings = re.search(r"```xml\n(.*?)```", (testbed.ROOT / "docs/browser.md").read_text(), re.DOTALL)[1]
    assert "".join(settings.split()) in "".join((testbed.APPS / "blazor/Board.csproj").read_text().split())
    tab = Tab(lab, browser, serve_app(lab, "blazor"))
    recorder = attach(lab, tab)
    for _ in range(20):
        browser.find_element("id", "count").click()
    wait_until(lambda: browser.find_element("id", "clicks").text == "20", "the clicks")
    tab.close()
    trace = recorder.wait()
    rows = ranking(report(lab, trace, "--rows", 1000).stdout)
    print(list(rows.items())[:3], recorder.log)
    # The interpreter inlines IsPrime.
    assert next(iter(rows)) == "Board!Board.Primes.Count()" and "[unknown]" not in rows
    assert any(name.startswith("Microsoft.AspNetCore.Components!") for name in rows)
    assert read_trace(trace).sampling_rate == 2_000_000


def test_idle_time_goes_to_no_method(lab, browser, origin):
    recorder, tab = begin(lab, browser, origin)
    spent = tab.work_for(3, rest_ms=100, Hot=10 * ROUNDS)
    time.sleep(2)
    stacks = stacks_of(lab, recorder.stop())
    print(sum(stacks.values()) / 1e6, "s against", spent, recorder.log)
    assert sum(stacks.values()) / 1e6 == pytest.approx(spent["Hot"], rel=0.25)
    assert int(re.search(r"(\d+)% of the trace is idle or unseen", recorder.log)[1]) > 50


def test_ordinary_code_and_deep_stacks_are_named(lab, browser, origin):
    recorder, tab = begin(lab, browser, origin)
    spent = tab.work_for(10, Scores=2000, Deep=ROUNDS)
    trace = recorder.stop()
    stacks = stacks_of(lab, trace)
    print(share(stacks, "Scores"), "against", own_share(spent, "Scores"), recorder.log)
    # A method that is compiled anew just before the first rundown loses the name of its older code.
    unnamed = read_trace(trace).samples.under("[unknown]")
    assert not unnamed or f"{len(unnamed)} of " in recorder.log
    assert [sample for sample in unnamed if sample.time > 3000] == [] and share(stacks, "?!") == 0
    assert {stack[0] for stack in stacks if stack[-1] == LATE} == {"[truncated]"}
    names = ranking(report(lab, trace, "--names", "source", "--rows", 1000).stdout)
    assert {"Game.Work.Scores", "Game.Work.Scores.lambda#1"} <= set(names)


def test_a_coarse_clock_still_gives_a_small_file_and_any_runaway_is_told(lab, browser):
    """Whether the sampler runs away is chance, so the app's own speed says whether it did."""
    recorder, tab = begin(lab, browser, serve_app(lab, is_isolated=False))
    tab.work_for(3, rest_ms=100, Hot=3 * ROUNDS, Warm=ROUNDS)
    timed = "(spentMs = {}, run('Hot', 2e6), spentMs.Hot)"
    recorded_ms = tab.evaluate(timed)
    trace = recorder.stop()
    slowing = recorded_ms / tab.evaluate(timed)
    print(f"{slowing:.0f} times slower", recorder.log)
    assert slowing < 20 or re.search("sampler ran away for .*Cross-Origin-Opener-Policy", recorder.log)
    assert trace.stat().st_size < 200_000
    assert next(iter(ranking(report(lab, trace).stdout))).endswith("!Game.Work.Hot(int)")


def test_a_duration_ends_it_and_a_second_tab_does_not(lab, browser, origin):
    recorder, tab = begin(lab, browser, origin, "--duration", "8s")
    other = Tab(lab, browser, origin, DOTNET_DiagnosticPorts=recorder.url)
    recorder.expect("turned away a second app")
    other.work_for(0.5, Warm=ROUNDS)
    other.close()
    tab.work(Hot=ROUNDS)
    rows = ranking(report(lab, recorder.wait()).stdout)
    assert HOT in rows and WARM not in rows and "the page was closed" not in recorder.log


def test_a_busy_app_can_be_given_up_on(lab, browser, origin):
    recorder, tab = begin(lab, browser, origin)
    tab.work_for(2, Hot=ROUNDS)
    tab.evaluate("setTimeout(() => { for (const end = Date.now() + 8000; Date.now() < end;); }, 200)")
    time.sleep(1)
    recorder.process.send_signal(signal.SIGINT)
    recorder.expect("the app is busy")
    result = report(lab, recorder.stop())
    assert next(iter(ranking(result.stdout))) == HOT and "still busy at the end" in result.stderr


def test_the_instrumentation_picks_methods_but_not_the_interval(lab, browser, origin):
    setting = "eventpipe,callspec=M:Game.Work:Hot,interval=50"
    recorder, tab = begin(lab, browser, origin, DOTNET_WasmPerformanceInstrumentation=setting)
    seconds = tab.work_for(3, Hot=10 * ROUNDS)["Hot"]
    tab.work_for(2, Warm=ROUNDS)
    trace = recorder.stop()
    stacks = stacks_of(lab, trace)
    assert share(stacks, "Game.Work.Run(") == share(stacks, HOT) == 100
    assert sum(stacks.values()) / 1e6 == pytest.approx(seconds, rel=0.25)
    assert len(read_trace(trace).samples.under(HOT)) / seconds == pytest.approx(200, rel=0.25)


def test_an_app_without_instrumentation_is_told_so(lab, browser, origin):
    recorder, tab = begin(lab, browser, origin, DOTNET_WasmPerformanceInstrumentation="")
    tab.work_for(0.5, Hot=ROUNDS)
    recorder.stop()
    assert "built without WasmPerformanceInstrumentation" in recorder.log


def test_the_browser_says_where_a_page_is_from(lab, browser, origin):
    recorder = Recorder(lab, "--origin", "https://shop.example")
    tab = Tab(lab, browser, origin, DOTNET_DiagnosticPorts=recorder.url)
    recorder.expect(f"add --origin {origin}")
    assert tab.work_for(0.1, Hot=ROUNDS) and "recording" not in recorder.log
