"""`nettracectl serve`: its routes, its token and its bounds."""

import base64
import concurrent.futures
import contextlib
import html
import http.client
import json
import re
import shutil
import signal
import socket
import time
import urllib.parse
from pathlib import Path

import pytest
import yaml

from harness import deployments, testbed
from harness.ctl import Pprof, Server, flame_data, spawn_ctl, weight_under
from harness.processes import NOBODY, PATIENCE, wait_until
from harness.traces import read_trace

NAME = "<b>\"Shop's&"
HOT = f"{NAME}!Busy.Inner(int32)"
MAX_CONNECTIONS = 256
BROWSER = "text/html,application/xhtml+xml,*/*;q=0.8"


@pytest.fixture(scope="module")
def target(module_lab):
    dotnet, program = deployments.command()
    for suffix in (".dll", ".runtimeconfig.json"):
        shutil.copy(Path(program).with_suffix(suffix), module_lab.directory / (NAME + suffix))
    process = module_lab.spawn([dotnet, f"{NAME}.dll", "Busy", 1])
    process.expect("ready")
    return process


@pytest.fixture(scope="module")
def daemon(module_lab, target):
    daemon = module_lab.daemon(target, record=True)
    daemon.socket(target)
    return daemon


@pytest.fixture(scope="module")
def server(daemon):
    return Server(daemon)


def test_profiles_come_at_the_recorders_rate_with_labels(server, daemon, target):
    with concurrent.futures.ThreadPoolExecutor() as pool:
        replies = [pool.submit(server.get, f"/{target.pid}/debug/{route}?seconds=2&seconds=2")
                   for route in ("pprof/profile", "fgprof")]
        status = wait_until(lambda: (status := daemon.status())["sessions"] and status, "a session")
        cpu, wall = (Pprof(reply.result().body) for reply in replies)
    # On a slow machine the governor makes the timers skip ticks, whatever rate was asked for.
    capture = status["capture"]
    assert capture["interval_ns"] / capture["skip"] == cpu.period == wall.period == 10_000_000
    assert cpu.types == [("samples", "count"), ("cpu", "nanoseconds")]
    assert wall.types == [("samples", "count"), ("wall", "nanoseconds")]
    assert cpu.stacks.most_common(1)[0][0][-1] == HOT
    assert weight_under(cpu.stacks, "Busy.Park") == 0
    assert weight_under(wall.stacks, "Busy.Park") == pytest.approx(wall.duration, rel=0.02)
    assert str(target.pid) in cpu.labels["thread"] and wall.labels["mode"] == {"Managed", "External"}


def test_pprof_numbers_its_tables_as_parca_demands(server, target):
    for route in ("pprof/profile", "fgprof"):
        for table, ids in Pprof(server.get(f"/{target.pid}/debug/{route}?seconds=0.5").body).ids.items():
            assert ids and ids == list(range(1, len(ids) + 1)), table


def test_the_examples_scrape_without_a_label_for_each_thread(server, target):
    examples = testbed.ROOT / "packaging/scrape"
    parameters = yaml.safe_load((examples / "parca.yaml").read_text())["scrape_configs"][0]["params"]
    alloy = re.search(r"params *= (.*)", (examples / "config.alloy").read_text())[1]
    assert json.loads(alloy.replace("=", ":")) == parameters

    until = time.time()
    path = f"/{target.pid}/debug/fgprof?since=@{until - 600}&until=@{until}"
    apart, merged = (Pprof(server.get(path + more).body)
                     for more in ("", "&" + urllib.parse.urlencode(parameters, doseq=True)))
    assert set(apart.labels) == {"thread", "thread_name", "mode"} and set(merged.labels) == {"mode"}
    assert merged.stacks == apart.stacks and merged.n_samples <= apart.n_samples


@pytest.mark.full
@pytest.mark.parametrize("address", ["127.0.0.1", "::1"])
def test_the_daemonsets_listen_address_suits_both_kinds_of_pod(daemon, address):
    manifest = (testbed.ROOT / "packaging/kubernetes/nettraced.yaml").read_text()
    for form in (re.search(r'--listen, "(.*?):9780"', manifest)[1], "$(POD_IP)"):
        process = spawn_ctl(daemon, "serve", "--listen", form.replace("$(POD_IP)", address) + ":0",
                            awaiting="serving")
        host = re.search(r"http://(\S+)/", process.log)[1]
        connection = http.client.HTTPConnection(host, timeout=PATIENCE)
        connection.request("GET", "/targets")
        assert json.load(connection.getresponse())[0]["targets"] == [host]


def test_back_to_back_scrapes_count_nothing_twice(server, target):
    began = time.time_ns()
    scrapes = [Pprof(server.get(f"/{target.pid}/debug/fgprof?seconds=0.5").body) for _ in range(4)]
    assert sum(weight_under(scrape.stacks, "Busy.Run") for scrape in scrapes) <= time.time_ns() - began
    for earlier, later in zip(scrapes, scrapes[1:]):
        # A trace's start is kept to the millisecond.
        assert earlier.start + earlier.duration <= later.start + 1_000_000


def test_traces_and_flame_graphs_cover_the_past_and_the_future(lab, server, target):
    for query in ("seconds=0.5", "since=5m"):
        trace = read_trace(server.save(f"/{target.pid}/trace?{query}", lab.path(".nettrace")))
        assert trace.samples.under("Busy.Inner") and trace.sampling_rate == 10_000_000
    reply = server.get(f"/{target.pid}/flame?since=5m")
    assert reply.headers.get_content_type() == "text/html"
    assert "Busy.Inner" in flame_data(reply.text)["frames"]


def test_listings_keep_a_name_as_text(server, target):
    page = server.get("/").text
    assert "<b>" not in page and NAME in html.unescape(page)
    links = re.findall(r'href="([^"]*)"', page)
    assert {f"{target.pid}/flame?since=5m", f"{target.pid}/debug/fgprof?seconds=10", "metrics"} <= set(links)

    reply = server.get("/targets", Host=f"localhost:{server.port}")
    (group,) = json.loads(reply.text)
    assert reply.headers["Content-Type"] == "application/json"
    assert group["targets"] == [f"localhost:{server.port}"]
    assert group["labels"]["__profile_path_prefix__"] == f"/{target.pid}"
    assert group["labels"]["service_name"] == NAME
    assert f"service_name={json.dumps(NAME)}" in server.get("/metrics").text


def test_every_link_to_history_answers(server, target):
    wait_until(lambda: server.get(f"/{target.pid}/flame").status == 200, "history")
    for query in "", "?since=2m&until=", "?" + urllib.parse.urlencode({"name": NAME}):
        links = [html.unescape(link) for link in re.findall(r'href="([^"]*)"', server.get("/" + query).text)]
        of_history = [link for link in links if "since=" in link and not link.startswith("./")]
        assert len(of_history) == 6
        for link in of_history:
            reply = server.get("/" + link)
            assert reply.status == 200, (link, reply.body)
            assert "trace?" in link or "Busy.Inner" in flame_data(reply.text)["frames"]


def test_a_browser_is_sent_to_a_url_whose_range_stays_the_same(server, target):
    for route in "flame", "why":
        before = time.time()
        reply = server.get(f"/{target.pid}/{route}?app=a%26b+c&since=5m&until=", Accept=BROWSER)
        query = dict(urllib.parse.parse_qsl(reply.headers["Location"].removeprefix("?")))
        since, until = (float(query.pop(end).removeprefix("@")) for end in ("since", "until"))
        assert (reply.status, query) == (303, {"app": "a&b c"})
        assert before - 0.001 <= since + 300 <= until + 0.001 <= time.time() + 0.001
        assert server.get(f"/{target.pid}/{route}{reply.headers['Location']}", Accept=BROWSER).status == 200


def test_a_browser_gets_a_reason_as_a_page_of_text(server):
    for path in "/flame?name=a&since=%3Cb%3E", "/?since=%22%3E%3Cb%3Ex":
        reply = server.get(path, Accept=BROWSER)
        assert (reply.status, reply.headers.get_content_type()) == (400, "text/html")
        assert "since wants a time" in reply.text and "<b>" not in reply.text


def test_metrics_follow_the_daemon(server, daemon, target):
    # The first samples can all be of waiting threads.
    wait_until(lambda: re.search(r'mode="managed".* [0.]*[1-9]', server.get("/metrics").text), "CPU time")
    before = daemon.status()["counters"]["samples"]
    lines = re.findall(r"^(\w.*) (\S+)$", server.get("/metrics").text, re.MULTILINE)
    series = {name: float(value) for name, value in lines}
    assert before <= series["nettraced_samples_total"] <= daemon.status()["counters"]["samples"]
    assert series.keys() >= {'nettraced_samples_lost_total{reason="ring_full"}', "nettraced_cost_ratio",
                             'nettraced_unwind_failures_total{reason="too_deep"}', "nettraced_upkeep_ratio",
                             "nettraced_history_bytes"}
    cpu = {re.search(r'mode="(\w+)"', name)[1]: series[name] for name in series if "target_cpu" in name}
    assert cpu["external"] < cpu["managed"] < 1.5 * target.cpu_seconds()


@pytest.mark.parametrize("path, status, reason", [
    *((f"/PID/debug/pprof/profile?seconds={value}", 400, "up to 300") for value in (0, -1, "x", 301, "")),
    ("/PID/trace?seconds=1&seconds=2", 400, "one value"),
    ("/PID/trace?seconds=1%00junk", 400, "one value"),
    ("/PID/trace?seconds=1&since=5m", 400, "either"),
    ("/PID/debug/fgprof?threads=maybe", 400, "true or false"),
    ("/PID/flame?names=short", 400, "names wants source or runtime"),
    ("/PID/flame?by=colour", 400, "by wants thread or endpoint"),
    ("/PID/flame?symbols=/etc", 400, "no parameter 'symbols'"),
    pytest.param(f"/PID/flame?app={'x' * 1025}", 400, "shorter list", id="long app"),
    ("/PID/trace?thread=1", 400, "sent whole"),
    ("/PID/trace?second=1", 400, "no parameter 'second'"),
    ("/PID/flame?since=%1b%3Cb%3E", 400, r"not '\u001b<b>'"),
    ("/PID/flame?since=1m&until=2m", 400, "must come after"),
    ("/PID/flame?since=3h&until=2h", 404, ""),
    ("/why?seconds=5", 400, "why takes only"),
    ("/why?until=5m", 400, "give since"),
    ("/why?since=3h&until=2h", 404, "nothing was recorded"),
    ("/why?name=Absent", 404, "Absent"),
    ("/flame", 400, "say which service"),
    ("/flame?name=Absent", 404, "Absent"),
    ("/trace?name=Absent", 400, "give since"),
    ("/PID/flame?name=Shop", 400, "no pid in the path"),
    ("/PID/flame?start_ticks=-1", 400, "start_ticks wants a number"),
    ("/PID/flame?start_ticks=1", 404, ""),
    ("/debug/fgprof?name=Shop", 404, "no such page"),
    ("/4194305/debug/pprof/profile?seconds=1", 404, "no process 4194305"),
    ("/4194305/flame", 404, "4194305"),
    ("/99999999999999999999/trace", 404, "no such page"),
    ("/PID/debug/pprof/goroutine", 404, "no such page"),
    ("/../control/trace", 404, "no such page"),
])
def test_a_bad_request_gets_its_reason(server, target, path, status, reason):
    reply = server.get(path.replace("PID", str(target.pid)))
    assert (reply.status, reply.headers.get_content_type()) == (status, "text/plain") and reason in reply.text


def test_only_small_gets_to_an_honest_host_are_served(server):
    assert server.get("/metrics", "POST").status == 405
    assert server.get("/metrics", Host="rebound.example").status == 403
    assert server.get("/metrics", Padding="x" * 40_000).status in (413, 431)


def test_head_is_answered_as_get_is(server):
    for path, status in ("/healthz", 200), ("/metrics", 200), ("/missing", 404):
        reply = server.get(path, "HEAD")
        assert reply.status == status and int(reply.headers["Content-Length"]) > 0


def test_a_client_that_leaves_ends_its_session(server, daemon, target):
    connection = server.send(f"/{target.pid}/debug/pprof/profile?seconds=300")
    wait_until(lambda: daemon.status()["sessions"], "the session")
    connection.close()
    wait_until(lambda: not daemon.status()["sessions"], "the session's end")


def test_a_token_guards_all_but_the_health_check(lab, daemon, target):
    (token := lab.path()).write_bytes(b"\xef\xbb\xbfs3cret\r\n")
    server = Server(daemon, "--token-file", token)
    for path in ("/", "/metrics", "/targets", "/why", f"/{target.pid}/flame", "/4194305/trace"):
        for offered in ({}, *({"Authorization": f"Bearer {word}"} for word in ("", "s3cre", "s3crets"))):
            reply = server.get(path, **offered)
            assert (reply.status, reply.headers["WWW-Authenticate"]) == (401, "Bearer")
    assert server.get("/targets", Authorization="bearer s3cret", Host="node7.example:9780").status == 200
    for credentials, status in (b"any:s3cret", 200), (b":s3cret", 200), (b"s3cret:", 401), (b"a:s3cre", 401):
        encoded = base64.b64encode(credentials).decode()
        assert server.get("/", Authorization=f"Basic {encoded}").status == status
    assert server.get("/").headers.get_all("WWW-Authenticate") == ["Bearer", 'Basic realm="nettraced"']
    assert server.get("/healthz").text == "ok\n" and "s3cret" not in server.process.log

    waiting = server.send(f"/{target.pid}/trace?seconds=300", Authorization="Bearer s3cret")
    wait_until(lambda: daemon.status()["sessions"], "the session")
    server.process.send_signal(signal.SIGTERM)
    assert server.process.wait() == 0
    waiting.close()


def test_any_other_address_needs_a_token(daemon):
    result = daemon.ctl("serve", "--listen", "0.0.0.0:9780", prefix=["unshare", "--net"], check=False)
    assert result.returncode == 2 and "--token-file" in result.stderr


def test_it_serves_only_what_its_own_user_may_see(daemon, target):
    server = Server(daemon, user=NOBODY)
    assert json.loads(server.get("/targets").text) == []
    assert server.get(f"/{target.pid}/debug/fgprof?seconds=1").status == 404
    name = urllib.parse.quote(NAME)
    for path in f"/{target.pid}/flame", f"/{target.pid}/why", "/why", f"/flame?name={name}":
        assert server.get(path).status in (403, 404)


def test_it_outlives_the_daemon(lab, target):
    daemon = lab.daemon(target)
    server = Server(daemon)
    daemon.stop()
    for path in ("/healthz", "/metrics", "/targets", f"/{target.pid}/trace?seconds=1"):
        assert server.get(path).status == 503
    daemon.start()
    assert server.get("/healthz").status == 200


def test_surplus_history_requests_are_refused_at_once(lab, target):
    daemon = lab.daemon(target, record=True)
    server, path = Server(daemon), f"/{target.pid}/trace?since=5m"
    wait_until(lambda: server.get(path).status == 200, "history")
    wait_until(lambda: len(list(Path(f"/proc/{server.process.pid}/task").iterdir())) == 2, "an idle server")
    with concurrent.futures.ThreadPoolExecutor(5) as pool, contextlib.ExitStack() as stopped:
        daemon.process.send_signal(signal.SIGSTOP)
        stopped.callback(daemon.process.send_signal, signal.SIGCONT)
        replies = concurrent.futures.as_completed([pool.submit(server.get, path) for _ in range(5)])
        refusal = next(replies).result()
        assert refusal.status == 503 and "4 such requests" in refusal.text
        stopped.close()
        assert [reply.result().status for reply in replies] == [200] * 4


@pytest.mark.full
def test_slow_and_surplus_connections_are_cut_off(daemon):
    server = Server(daemon)
    with contextlib.ExitStack() as stack:
        slow = [stack.enter_context(socket.create_connection(("127.0.0.1", server.port), PATIENCE))
                for _ in range(MAX_CONNECTIONS)]
        with pytest.raises(ConnectionError):
            server.get("/healthz")
        with pytest.raises(ConnectionError):
            slow[0].sendall(b"GET /metrics HTTP/1.1\r\nPadding: ")
            for _ in range(int(PATIENCE)):
                slow[0].sendall(b"x")
                time.sleep(0.5)
        assert all(connection.recv(1) == b"" for connection in slow[1:])
    assert server.get("/healthz").status == 200


@pytest.mark.full
def test_surplus_profiles_are_refused_at_once(lab, target):
    daemon = lab.daemon(target, config="max-sessions-per-user = 200\nmax-connections-per-user = 400\n")
    daemon.socket(target)
    server = Server(daemon)
    path = f"/{target.pid}/debug/pprof/profile?seconds=300"
    waiting = [server.send(path) for _ in range(128)]
    wait_until(lambda: len(daemon.status()["sessions"]) == len(waiting), "all sessions")
    reply = server.get(path)
    assert reply.status == 503 and "128" in reply.text and server.get("/metrics").status == 200
