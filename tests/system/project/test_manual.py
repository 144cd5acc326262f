"""The README, docs/ and the man pages, held to the programs and to the tree."""

import os
import re
import shlex
import signal
import time
from pathlib import Path

import pytest

from harness import read_trace, testbed
from harness.ctl import Pprof, Server, flame_data
from harness.daemon import NETTRACECTL, NETTRACED
from harness.processes import wait_until

ROOT = testbed.ROOT
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
BLOCK = re.compile(r"^```\w*\n(.*?)^```", re.MULTILINE | re.DOTALL)
# The commands that listen have tests of their own.
CLIENT_COMMAND = re.compile(
    r"^(?:\$ )?((?:nettracectl (?!\w+ --listen|serve)|dotnet-trace |sudo .*dotnet-stack).*)", re.MULTILINE)


def prose(page):
    return BLOCK.sub("", page.read_text())


def quoted(*pages):
    return {word for page in pages for word in re.findall(r"`([^`\n]+)`", prose(page))}


def examples():
    blocks = (block for page in [*PAGES, *sorted(ROOT.glob("man/*.scd"))]
              for block in BLOCK.findall(page.read_text()))
    lines = CLIENT_COMMAND.findall(re.sub(r"\\\n *", "", "".join(blocks)))
    return sorted({re.sub(r" +#.*", "", line) for line in lines})


def test_links_lead_somewhere():
    reached = set()
    for page in PAGES:
        for link in re.findall(r"\]\(([^)]+)\)", prose(page)):
            name, _, anchor = link.partition("#")
            target = (page.parent / (name or page.name)).resolve()
            assert target.exists(), f"{page.name}: {link}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", prose(target), re.MULTILINE)
                anchors = [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
                assert anchor in anchors, f"{page.name}: {link}"
            if page.name == "README.md":
                reached.add(target)
    assert reached >= set(PAGES[1:]), "the README must link to every page"


def test_the_files_and_tests_that_are_named_exist():
    folders = "|".join(path.name for path in ROOT.iterdir() if path.is_dir() and path.name != "build")
    paths = {word for word in quoted(*PAGES) if re.fullmatch(rf"({folders})/[\w./-]*", word)}
    assert paths and [path for path in paths if not (ROOT / path).exists()] == []
    for word in quoted(*PAGES):
        if re.fullmatch(r"\w+_test\.c", word):
            assert any(ROOT.glob(f"tests/unit/**/{word}")), word
        if match := re.fullmatch(r"(test_\w+\.py)(?:::(\w+))?", word):
            [file] = ROOT.glob(f"tests/system/*/{match[1]}")
            assert f" {match[2] or 'test'}" in file.read_text(), word


def test_the_man_page_has_every_command_and_option(lab):
    page = (ROOT / "man/nettracectl.1.scd").read_text()
    commands = re.findall(r"^  ([a-z]+)  ", lab.run([NETTRACECTL, "--help"]).stdout, re.MULTILINE)
    assert "dump" in commands and sorted(commands) == sorted(re.findall(r"^## (\w+)", page, re.MULTILINE))
    helps = "".join(lab.run([NETTRACECTL, command, "--help"]).stdout for command in commands)
    options = set(re.findall(r"^  (?:-\w,|   ) --([\w-]+)", helps, re.MULTILINE))
    assert options | {"version"} == set(re.findall(r"\*--([a-z][\w-]*)\*", page))


def test_the_pages_that_the_source_names_exist():
    folders = [ROOT / name
               for name in "base bpf cli daemon mk packaging proto scripts symbols systemd tests".split()]
    named = set(testbed.run("grep", "-rIohE", r"docs/[a-z/-]+\.md", *folders).split())
    assert named and [name for name in named if not (ROOT / name).exists()] == []


def test_the_demo_needs_no_kill_program_and_leaves_its_files(lab):
    """A minimal Debian has none."""
    build = lab.path()
    build.mkdir()
    for program in [NETTRACED, NETTRACECTL]:
        (build / program.name).symlink_to(program)
    (build / "kill").symlink_to("/bin/false")
    result = lab.run(["env", "-C", ROOT, "scripts/demo"],
                     env={"BUILD": str(build), "PATH": f"{build}:{os.environ['PATH']}"})
    assert "Shop!Shop.Catalog.EditDistance" in result.stdout
    assert read_trace(build / "demo/shop.nettrace").samples.under("Shop.Server.Serve")
    assert "Shop.Server.Serve" in str(flame_data((build / "demo/shop.html").read_text()))
    assert "Lock in Store" in result.stdout and "Store.Prices.Reload at Prices.cs:" in result.stdout
    assert "Store.Prices.Reload" in (build / "demo/incident.html").read_text()


class TestWithTheShop:
    @pytest.fixture(scope="class")
    def shop(self, class_lab, cgroup, daemon):
        """The examples' process 1234, with history."""
        program = testbed.publish("demo", testbed.APPS / "demo", {}) / "Shop.dll"
        shop = class_lab.spawn([testbed.runtime(), program], cgroup=cgroup, env={"TMPDIR": None})
        # Killed, it would leave its socket in /tmp.
        class_lab.callback(shop.wait)
        class_lab.callback(shop.popen.stdin.close)
        shop.expect("ready")
        daemon.socket(shop)
        wait_until(lambda: "Shop.Server" in daemon.ctl("dump", "-p", shop.pid, "-o", "-", "--format",
                                                       "folded", check=False).stdout, "history")
        return shop

    @pytest.fixture(scope="class")
    def daemon(self, class_lab, cgroup):
        return class_lab.daemon(cgroup, record=True)

    @staticmethod
    def type_in(lab, daemon, shop, command, **options):
        """Only the pid and the folder of the sockets differ from the page. The time is 03:05."""
        programs = {"nettracectl": [NETTRACECTL, "--runtime-dir", daemon.runtime_dir], "sudo": ["env"],
                    "dotnet": [testbed.runtime()], "dotnet-trace": testbed.tool("dotnet-trace"),
                    "dotnet-stack": testbed.tool("dotnet-stack")}
        for name, words in programs.items():
            (lab.tmpdir / name).write_text(f'#!/bin/sh\nexec {shlex.join(map(str, words))} "$@"\n')
            (lab.tmpdir / name).chmod(0o755)
        (lab.directory / "Shop.dll").symlink_to(shop.command[-1])
        command = command.replace("1234", str(shop.pid)).replace("/run/nettraced", str(daemon.runtime_dir))
        zone = time.strftime("NIGHT%H:%M", time.gmtime(time.time() - (3 * 60 + 5) * 60))
        return lab.spawn(["env", "--default-signal=INT", "bash", "-c", command],
                         env={"PATH": f"{lab.tmpdir}:{os.environ['PATH']}", "TZ": zone}, **options)

    @staticmethod
    def contents(file: Path) -> str:
        if file.suffix == ".nettrace":
            trace = read_trace(file)
            return str([*trace.counts, *{frame for sample in trace.samples for frame in sample.frames}])
        if file.suffix == ".html":
            return str(flame_data(file.read_text()))
        return str(Pprof(file.read_bytes()).stacks)

    @pytest.mark.parametrize("command", examples())
    def test_an_example_works_as_written(self, lab, cgroup, daemon, shop, command):
        wait_until(lambda: not (status := daemon.status())["sessions"] and status["targets"]["ready"] == 1,
                   "the previous example to be over")
        sessions_before = daemon.status()["clients"]["sessions_started"]
        starts_a_program = " -- " in command
        client = self.type_in(lab, daemon, shop, command, cgroup=cgroup if starts_a_program else None)
        if re.match(r"\S+ (top|record|collect) ", command):
            wait_until(lambda: daemon.status()["sessions"] or not client.running, "its session")
            if starts_a_program or " top " in command:
                client.read_line()
            time.sleep(1)
            client.send_signal(signal.SIGINT)
        result = client.output()
        assert client.wait() == 0, result + client.log

        if command.endswith(" ps"):
            assert f"{daemon.runtime_dir}/{shop.pid}.sock" in result
            return
        assert daemon.status()["clients"]["sessions_started"] > sessions_before or \
            re.search(r" (dump|why)\b", command)
        files = [file for file in lab.directory.iterdir() if file.suffix in (".nettrace", ".html", ".gz")]
        assert {file.name for file in files} >= set(re.findall(r"-o (\S+)", command))
        has_samples = "--profile none" not in command
        for text in [self.contents(file) for file in files] or [result]:
            assert re.search(r"\bShop\.[A-Z]\w+\.\w" if has_samples else "Type/BulkType", text)
        if not has_samples:
            assert re.search(r"wrote \S+ \(.*\): [1-9]\d* events, and no samples", client.log)

    def test_a_range_without_history_is_told_what_there_is(self, daemon, shop):
        result = daemon.ctl("dump", "-p", shop.pid, "--since", "2h", "--until", "1h", check=False)
        assert re.search(r"there is some from .* ago until now$", result.stderr)

    def test_every_json_field_is_explained(self, daemon, shop):
        def fields(value):
            children = value.values() if isinstance(value, dict) else value if isinstance(value, list) else []
            return {*(value if isinstance(value, dict) else []), *(f for c in children for f in fields(c))}

        session = daemon.session(shop)
        printed = fields([daemon.ctl_json(command) for command in ["ps", "status", "profiles"]])
        session.finish()
        explained = quoted(ROOT / "docs/reference/protocol.md", ROOT / "docs/troubleshooting.md")
        assert "buffer_bytes" in printed and printed - explained == {"profiles"}

    def test_the_metrics_are_those_of_the_manual(self, daemon, shop):
        served = re.findall(r"# TYPE nettraced_(\w+)", Server(daemon).get("/metrics").text)
        table = prose(ROOT / "docs/reference/http.md").split("## Metrics")[1].split("\n## ")[0]
        assert set(served) == set(re.findall(r"`(\w+)`", "".join(re.findall(r"\n\|[^|]+", table))))
