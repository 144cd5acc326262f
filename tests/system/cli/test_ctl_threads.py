"""Threads by name, and what a file says of where it is from."""

import json
import re
import socket

import pytest

from harness.ctl import Pprof, Server, flame_data, folded, ranking, report, stock_trace, weight_under
from harness.processes import wait_until

FIRST, SECOND = "price-refresh-worker-1", "price-refresh-worker-2"
SECRET = "hunter2"


@pytest.fixture(scope="module")
def target(module_lab):
    return module_lab.start("NamedThreads", f"--db-password={SECRET}")


@pytest.fixture(scope="module")
def daemon(module_lab, target):
    daemon = module_lab.daemon(target, record=True)
    daemon.socket(target)
    wait_until(lambda: "NamedThreads.First" in daemon.ctl(
        "dump", "-p", target.pid, "-o", "-", "--format", "folded", check=False).stdout, "history")
    return daemon


@pytest.fixture(scope="module")
def threads(daemon, target):
    listing = json.loads(daemon.ctl("stacks", "-p", target.pid, "--json").stdout)
    assert (listing["name"], listing["pid"]) == ("Scenarios", target.pid)
    return {thread["name"]: thread for thread in listing["threads"]}


@pytest.fixture(scope="module")
def trace(daemon, target):
    return daemon.trace(target, 0.3).path


@pytest.fixture(params=["record", "dump", "report"])
def run(request, lab, daemon, target, trace):
    """One command line for a live session, for history and for a file."""
    start = {"record": ["record", "-p", target.pid, "-d", 0.3], "dump": ["dump", "-p", target.pid],
             "report": ["report", trace]}[request.param]
    return lambda *more, **options: daemon.ctl(*start, "-o", "-", "--format", "folded", *more, **options)


def test_stacks_names_the_threads(daemon, target, threads):
    assert "Scenarios!NamedThreads.First()" in [frame["method"] for frame in threads[FIRST]["frames"]]
    groups = daemon.ctl("stacks", "-p", target.pid).stdout.split("\n\n")
    assert next(group for group in groups if "NamedThreads.Foreign" in group).splitlines()[1] == (
        '  named "Größenberechnung für 価格"')
    one = daemon.ctl("stacks", "-p", target.pid, "--thread", SECOND).stdout
    assert re.findall(r"^\d+ thread.*: (.*)", one, re.MULTILINE) == [str(threads[SECOND]["tid"])]


def test_a_thread_is_chosen_by_name_or_by_id(run, threads):
    for choice in (FIRST, threads[FIRST]["tid"]):
        stacks = folded(run("--thread", choice).stdout)
        assert weight_under(stacks, "NamedThreads.First") > 0 == weight_under(stacks, "NamedThreads.Second")


def test_each_name_gets_a_root(run):
    stacks = folded(run("--by", "thread").stdout)
    assert all(stack[0].startswith("[thread ") for stack in stacks)
    assert {stack[0] for stack in stacks if "Scenarios!NamedThreads.Second()" in stack} == {
        f"[thread {SECOND}]"}


def test_a_choice_that_matches_nothing_lists_the_threads(run):
    result = run("--thread", "price", check=False)
    assert (result.returncode, result.stdout) == (1, "") and f"'{FIRST}'" in result.stderr


def test_top_takes_a_thread_too(daemon, target):
    top = ["top", "-p", target.pid, "-d", 0.5, "--mode", "wall", "--inclusive", "--rows", 100]
    rows = ranking(daemon.ctl(*top, "--thread", FIRST, "--by", "thread", "--frames", "app").stdout)
    assert rows[f"[thread {FIRST}]"].total == 100 and "NamedThreads.First" in rows
    assert not any("Second" in name or "System." in name or "!" in name for name in rows)
    result = daemon.ctl(*top, "--thread", "price", check=False)
    assert result.returncode == 1 and f"'{FIRST}'" in result.stderr


def test_serve_takes_the_same_choices(daemon, target):
    server, route = Server(daemon), f"/{target.pid}/debug/fgprof?since=5m"
    pprof = Pprof(server.get(f"{route}&thread={FIRST}&by=thread&names=source&frames=app").body)
    assert pprof.labels["thread_name"] == {FIRST}
    assert (f"[thread {FIRST}]", "NamedThreads.First", "NamedThreads.Park", "[blocked]") in pprof.stacks
    reply = server.get(f"{route}&thread=price")
    assert reply.status == 404 and FIRST in reply.text


def test_a_nettrace_is_not_sliced_and_the_user_is_told(lab, trace):
    result = report(lab, trace, "--thread", FIRST, "-o", "a.nettrace")
    assert "keeps the whole trace" in result.stderr
    assert (lab.directory / "a.nettrace").read_bytes() == trace.read_bytes()


def test_files_say_where_they_are_from(lab, target, trace):
    report(lab, trace, "-o", "a.html", "-o", "a.pb.gz")
    source = flame_data((lab.directory / "a.html").read_text())["sources"]
    assert source.startswith(f"Scenarios ({target.pid}), host {socket.gethostname()}, CoreCLR 10.")
    assert source in Pprof((lab.directory / "a.pb.gz").read_bytes()).comments
    assert report(lab, trace).stdout.endswith(f"\nFrom {source}\n")


def test_a_secret_in_a_stock_trace_is_masked(lab, module_lab, target):
    path = stock_trace(module_lab, target)
    assert SECRET.encode("utf-16-le") in path.read_bytes()
    result = report(lab, path, "-o", "a.html", "-o", "a.nettrace", "--lines")
    page = (lab.directory / "a.html").read_text()
    assert SECRET not in page and "--db-password=***" in flame_data(page)["title"]
    assert "seems to hold a secret" in result.stderr and "nettraced did not make this trace" in result.stderr
