"""make install, make deb, and the man pages and completions that they ship."""

import re
import shutil

import pytest

from harness import machines, read_trace, testbed
from harness.daemon import NETTRACECTL, NETTRACED, Daemon


def files_under(folder):
    return {str(path.relative_to(folder)) for path in testbed.files_in(folder)}


def complete(lab, *words):
    """What bash offers for the last word."""
    program = words[0]
    script = (f'. /usr/share/bash-completion/bash_completion; . "$0/{program}.bash"; COMP_WORDS=("$@"); '
              f'COMP_CWORD=$(($# - 1)); COMP_LINE="$*"; COMP_POINT=${{#COMP_LINE}}; _{program} "$1"; '
              r'printf "%s\n" "${COMPREPLY[@]}"')
    return set(lab.run(["bash", "-c", script, testbed.ROOT / "packaging/completion",
                        testbed.BUILD / program, *words[1:]]).stdout.splitlines())


def test_install_keeps_to_its_prefix_and_uninstall_takes_all_back(lab):
    stage = lab.path(" with a space")
    machines.make("install", f"DESTDIR={stage}", "PREFIX=/opt/tools")
    installed = files_under(stage / "opt/tools")
    assert {"bin/nettraced", "bin/nettracectl", "share/man/man8/nettraced.8"} <= installed
    assert len(files_under(stage)) == len(installed)
    assert "ExecStart=/opt/tools/bin/nettraced\n" in (
        stage / "opt/tools/lib/systemd/system/nettraced.service").read_text()
    machines.make("uninstall", f"DESTDIR={stage}", "PREFIX=/opt/tools")
    assert not files_under(stage) and not list(stage.rglob("*nettrace*"))


def test_the_units_find_the_programs_under_a_prefix_with_awkward_characters(lab):
    prefix = lab.path(" R&D 100%")
    machines.make("install", f"PREFIX={prefix}")
    units = lab.path()
    shutil.copytree(prefix / "lib/systemd/system", units)
    for name in ["nettraced.service", "nettraced-serve.service"]:
        result = lab.run(["systemd-analyze", "verify", "--man=no", units / name], check=False)
        assert result.returncode == 0 and "not executable" not in result.stderr, result.stderr


def test_every_link_in_the_packages_manual_leads_to_a_file_that_it_ships(lab):
    lab.run(["dpkg-deb", "--extract", machines.package(), unpacked := lab.path()])
    pages = testbed.files_in(unpacked / "usr/share/doc", "*.md")
    assert len(pages) == len(testbed.files_in(testbed.ROOT / "docs", "*.md"))
    links = [(page, link) for page in pages for link in re.findall(r"\]\(([^):#]+)[#)]", page.read_text())]
    assert links and [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []


def test_the_package_is_clean_under_lintian(lab):
    result = lab.run(["lintian", "--allow-root", "--fail-on", "error,warning", machines.package()])
    assert result.stdout == ""


@pytest.mark.full
def test_a_fresh_clone_installs_and_traces_once_it_is_gone(lab):
    clone, prefix = lab.path(), lab.path()
    testbed.run("git", "clone", "-q", testbed.ROOT, clone)
    testbed.run("env", "-u", "MAKEFLAGS", "make", "-j2", "-C", clone, "install", f"PREFIX={prefix}")
    testbed.run("rm", "-rf", clone)

    target = lab.start("Busy")
    run, state, output = lab.path(), lab.path(), lab.path(".nettrace")
    example = prefix / "share/doc/nettraced/examples/nettraced.conf"
    daemon = Daemon(lab, [prefix / "bin/nettraced", "--config", example, "--pid", target.pid,
                          "--runtime-dir", run, "--state-dir", state], run, state)
    daemon.socket(target)
    for name in [output, output.with_suffix(".html")]:
        lab.run([prefix / "bin/nettracectl", "--runtime-dir", run, "record", "-p", target.pid,
                 "--duration", "2s", "-o", name])
    daemon.stop()
    assert read_trace(output).samples.on_thread(target.pid).running().share("Busy.Inner") > 90
    assert "Busy.Inner" in output.with_suffix(".html").read_text()


def test_the_daemons_flags_and_values_complete(lab):
    assert complete(lab, "nettraced", "--record-i") == {"--record-interval"}
    assert "--no-record" in complete(lab, "nettraced", "--no")
    assert complete(lab, "nettraced", "--wait-capture", "") == {"auto", "resume", "switch-out"}
    assert complete(lab, "nettraced", "--exclude-user", "nobod") == {"nobody"}


def test_commands_flags_and_targets_complete(lab):
    assert complete(lab, "nettracectl", "re") == {"record", "report"}
    assert complete(lab, "nettracectl", "--runtime-dir", "top", "dump", "--si") == {"--since"}
    assert complete(lab, "nettracectl", "record", "--mode", "") == \
        {"cpu", "wall", "allocations", "exceptions", "locks", "holders", "deadlocks", "growth", "crash",
         "awaits"}
    assert complete(lab, "nettracectl", "dump", "--format", "") == {"nettrace", "html", "pprof", "folded"}
    program = lab.directory / "a $(echo b).dll"
    for suffix in [".dll", ".runtimeconfig.json"]:
        program.with_suffix(suffix).write_bytes(testbed.scenarios().with_suffix(suffix).read_bytes())
    target = lab.spawn([testbed.runtime(), program, "Idle"])
    daemon = lab.daemon(target)
    daemon.socket(target)
    start = ["nettracectl", "--runtime-dir", daemon.runtime_dir]
    assert complete(lab, *start, "top", "-p", "") == {str(target.pid)}
    assert complete(lab, *start, "top", "-n", "") == {r"a\ \$\(echo\ b\)"}
    assert complete(lab, *start, "record", "--profile", "gc") == {"gc", "gc-collect"}


def test_the_man_page_has_every_command_and_flag(lab):
    page = (testbed.ROOT / "man/nettracectl.1.scd").read_text()
    commands = complete(lab, "nettracectl", "")
    assert set(re.findall(r"^## (\w+)", page, re.MULTILINE)) == commands
    helps = [lab.run([NETTRACECTL, *words, "--help"]).stdout
             for words in [[], *([name] for name in commands)]]
    assert set(re.findall(r"\*(--[a-z-]+)", page)) == set(re.findall(r"--[a-z][a-z-]+", "".join(helps)))


def test_both_programs_give_the_packages_version(lab):
    version = machines.package().name.split("_")[1]
    for program in [NETTRACED, NETTRACECTL]:
        assert lab.run([program, "--version"]).stdout == f"{program.name} {version}\n"
