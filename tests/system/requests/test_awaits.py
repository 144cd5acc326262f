"""Where requests and other async work are suspended: in history, and in `stacks`."""

import collections
import itertools
import json
import time

import pytest

from harness import causes, service as web
from harness.processes import wait_until
from harness.service import Service, line_of

EVERYDAY = [("10", "1", 10), ("11", "2", 0)]


@pytest.mark.parametrize("runtime, version, megabytes", [
    pytest.param(*case, marks=[] if case in EVERYDAY else [pytest.mark.full])
    for case in [*EVERYDAY, ("9", "1", 0), *itertools.product(["8", "11"], ["2", "close"], [10])]])
def test_three_awaits_get_their_time_after_the_process_is_gone(lab, runtime, version, megabytes):
    peer = lab.enter_context(web.downstream(0.3))
    service = Service(lab, runtime)
    daemon = lab.daemon(service.process, record=True)
    service.load(version, 10, [f"GET /steps?megabytes={megabytes}&downstream=http://{peer}/"])
    service.await_total("steps", 10)
    recording, totals = service.record(daemon, 15, kill=True)

    stacks = recording.folded("awaits", "--lines", "--endpoint", "GET /steps")
    found = collections.Counter()
    for stack, weight in stacks.items():
        place = next((frame for frame in stack if frame.startswith("Endpoints.Steps")), None)
        found[place, stack[-1]] += 100 * weight / sum(stacks.values())
    true_ns = sum(totals[step].ns for step in ("first", "second", "third"))
    expected = {(f"Endpoints.Steps at {line_of(step)}", f"[awaits {what}]"): 100 * totals[step].ns / true_ns
                for step, what in [("first", "delay"), ("second", f"socket {peer}"), ("third", "WhenAll")]}
    assert {place: found[place] for place in expected} == pytest.approx(expected, abs=5), found
    assert 1000 * sum(stacks.values()) == pytest.approx(true_ns, rel=0.1)
    assert all(stack[0].endswith("HttpProtocol.ProcessRequests") for stack in stacks if len(stack) > 1)


def own_frames(entry):
    return [f"{frame['method']} at Endpoints.cs:{frame['line']}" if frame["line"] else frame["method"]
            for frame in entry["frames"] if frame["application"] or frame["method"].startswith("[")]


def read_listing(daemon, service):
    return json.loads(daemon.ctl("stacks", "-p", service.process.pid, "--names", "source", "--json").stdout)


def list_stacks(lab, service, record):
    daemon = lab.daemon(service.process, record=record)
    wait_until(lambda: causes.entry(daemon, service.process).get("state") == "ready", "the target")
    return daemon, read_listing(daemon, service)


def count_chains(listing, endpoint, *frames):
    return sum(entry["count"] for entry in listing["awaiting"]
               if entry["endpoint"] == endpoint and own_frames(entry)[:len(frames)] == list(frames))


HUNG = ["[awaits semaphore]", f"Endpoints.Reserve at {line_of('reserve')}"]


@pytest.mark.parametrize("runtime, logged, record", [
    ("8", True, False), ("9", False, True), ("10", False, False), ("11", True, True)])
def test_stacks_lists_hung_requests_after_full_collections(lab, runtime, logged, record):
    service = Service(lab, runtime, logged)
    service.hang("/hang/a", 3)
    service.hang("/wrapped")
    service.hang("/sleep")
    service.totals("collect")
    daemon, listing = list_stacks(lab, service, record)

    assert count_chains(listing, "GET /hang/{secret}", *HUNG, f"Endpoints.Hang at {line_of('hang')}") == 3
    assert count_chains(listing, "GET /wrapped", *HUNG, f"Endpoints.Wrapped at {line_of('wrapped')}") == 1
    assert count_chains(listing, None, "[awaits delay]", f"Janitor.ExecuteAsync at {line_of('janitor')}") == 1
    assert sum(entry["count"] for entry in listing["awaiting"]) == 5, "one that holds a thread awaits nothing"
    text = daemon.ctl("stacks", "-p", service.process.pid, "--lines", "--names", "source").stdout
    assert f"1 request, awaiting: GET /wrapped\n    {HUNG[0]}\n    {HUNG[1]}\n" in text
    [sleeper] = [thread for thread in listing["threads"] if thread["endpoint"]]
    assert sleeper["endpoint"] == "GET /sleep" and f"  for GET /sleep: {sleeper['tid']}\n" in text

    # These are young when the daemon finds them, so the collections move them away from there.
    service.hang("/hang/a", 2)
    assert count_chains(read_listing(daemon, service), "GET /hang/{secret}", *HUNG) == 5
    service.totals("collect")
    assert count_chains(read_listing(daemon, service), "GET /hang/{secret}", *HUNG) == 5


@pytest.mark.full
@pytest.mark.parametrize("runtime", ["8", "10", "11"])
def test_a_request_stays_listed_after_the_collector_has_freed_its_chain(lab, runtime):
    service = Service(lab, runtime, env={"DOTNET_GCgen0size": "200000"})
    daemon, _ = list_stacks(lab, service, record=True)
    for count in 100, 200, 300:
        service.hang("/forever", 100)
        read_listing(daemon, service)
        service.totals("grow")
        listing = read_listing(daemon, service)
        assert count_chains(listing, "GET /forever") == count
        # A new object that is no task cannot be told from the awaited one, if it has the very same place.
        assert sum(count_chains(listing, "GET /forever", leaf)
                   for leaf in ("[awaits delay]", "[no await found]")) >= 0.9 * count, listing["awaiting"]


def test_an_async_main_has_its_chain(lab):
    target = lab.start("AsyncMain")
    daemon = lab.daemon(target, record=True)

    def chain():
        dump = daemon.ctl("dump", "-p", target.pid, "--mode", "awaits", "--format", "folded", "-o", "-",
                          "--names", "source", check=False)
        return "AsyncMain.Serve;AsyncMain.Poll;[awaits delay] " in dump.stdout

    wait_until(chain, "the chain in history")


@pytest.mark.full
def test_ten_thousand_requests_are_all_listed_and_their_time_is_sampled(lab):
    service = Service(lab)
    service.hang("/hang/a", 10000)
    daemon, listing = list_stacks(lab, service, record=True)
    assert count_chains(listing, "GET /hang/{secret}", *HUNG) == 10000
    service.load("1", 1, ["GET /locked"])
    recording, _ = service.record(daemon, 10)
    stacks = recording.folded("awaits", "--endpoint", "GET /hang/{secret}")
    assert sum(weight for stack, weight in stacks.items() if stack[-1] == HUNG[0]) == \
        pytest.approx(10000 * 10e6, rel=0.1)


@pytest.mark.full
def test_requests_keep_their_time_while_a_large_server_stands_still(lab):
    service = Service(lab)
    service.hang("/hang/a", 2000)
    daemon, _ = list_stacks(lab, service, record=True)
    time.sleep(3)
    start = time.time()
    time.sleep(8)
    recording = causes.Recording(daemon, service.process, "--since", f"@{start}", "--until", f"@{start + 8}")
    stacks = recording.folded("awaits", "--endpoint", "GET /hang/{secret}")
    assert sum(stacks.values()) == pytest.approx(2000 * 8e6, rel=0.1)
