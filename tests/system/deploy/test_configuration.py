"""Settings as a running daemon takes them, and the pages that describe them."""

import re
import shutil
import signal
from pathlib import Path

import pytest

from harness import NOBODY, testbed, wait_until
from harness.daemon import NETTRACED
from harness.hangs import opening_hangs
from harness.processes import Cgroup

OTHER_USER = 4000
FLAGS_ONLY = {"config", "check-config", "help", "version", "pid", "cgroup"}


def reload(daemon, text):
    """Returns the line that the daemon logged about it."""
    def outcomes():
        return [line for line in daemon.log.splitlines() if "reloaded" in line]
    before = len(outcomes())
    (daemon.runtime_dir.parent / "nettraced.conf").write_text(text)
    daemon.process.send_signal(signal.SIGHUP)
    return wait_until(lambda: outcomes()[before:], "a reload")[0]


def check(lab, *flags, config="", **options):
    path = lab.path(".conf")
    path.write_text(config)
    return lab.run([NETTRACED, "--check-config", path, *flags], **options)


def hierarchy_path(cgroup: Cgroup):
    return f"/{cgroup.path.name}"


class TestARunningDaemon:
    @pytest.fixture(scope="class")
    def cgroup(self, class_lab):
        return class_lab.cgroup()

    @pytest.fixture(scope="class")
    def targets(self, class_lab, cgroup):
        renamed = class_lab.directory / "Renamed.dll"
        for suffix in [".dll", ".runtimeconfig.json"]:
            renamed.with_suffix(suffix).write_bytes(testbed.scenarios().with_suffix(suffix).read_bytes())
        targets = {"renamed": class_lab.spawn([testbed.runtime(), renamed, "Idle"]),
                   "nobody": class_lab.start("Idle", user=NOBODY),
                   "in cgroup": class_lab.start("Idle", cgroup=cgroup)}
        targets["renamed"].expect("ready")
        return targets

    @pytest.fixture(scope="class")
    def daemon(self, class_lab, targets):
        return class_lab.daemon(*targets.values(), config="interval = 5\n")

    def test_a_reload_changes_new_sessions_and_ends_none(self, daemon, targets):
        target = targets["nobody"]
        session = daemon.session(target)
        assert "interval = 20ms" in reload(daemon, "\ufeff# Slower\r\n  Interval = 20 MS\r\n")
        assert daemon.trace(target, 0.5).sampling_rate == 20_000_000
        trace = session.finish()
        assert trace.sampling_rate == 5_000_000
        assert trace.samples.on_thread(target.pid).under("Idle.Wait").weight > 500

    def test_a_bad_file_changes_nothing(self, daemon, targets):
        reload(daemon, "interval = 7\n")
        outcome = reload(daemon, "interval = 9\nexclude-user = nobody\nhistory-age = 3\n")
        assert "old settings stay" in outcome and "nettraced.conf:3: history-age" in outcome
        assert daemon.trace(targets["nobody"], 0.1).sampling_rate == 7_000_000

    @pytest.mark.parametrize("config, expected", [
        ("exclude-name = Renamed.dll", {"nobody", "in cgroup"}),
        ("include-name = Ren*", {"renamed"}),
        ("include-user = nobody", {"nobody"}),
        ("exclude-user = nobody", {"renamed", "in cgroup"}),
        ("include-cgroup = {folder}", {"in cgroup"}),
        ("exclude-cgroup = {path}/", {"renamed", "nobody"}),
        ("include-name = Renamed\ninclude-cgroup = {path}", {"renamed", "in cgroup"}),
        ("include-user = root\nexclude-name = Scenarios", {"renamed"}),
        ("", {"renamed", "nobody", "in cgroup"}),
    ])
    def test_targets_are_included_and_excluded(self, daemon, targets, cgroup, config, expected):
        reload(daemon, config.format(folder=cgroup.path, path=hierarchy_path(cgroup)))
        wait_until(lambda: expected == {name for name, target in targets.items()
                                        if (daemon.runtime_dir / f"{target.pid}.sock").exists()},
                   f"sockets for just {expected}")

    def test_a_profile_is_offered_after_a_reload(self, daemon):
        reload(daemon, "[profile sql]\ndescription = Our queries\nproviders = Shop-Sql\n")
        assert re.search(r"sql\s.*Our queries", daemon.ctl("profiles").stdout)


def test_a_reload_outlives_the_cgroup_that_a_flag_named(lab):
    folder = lab.cgroup().path / "gone"
    folder.mkdir()
    target = lab.start("Idle")
    daemon = lab.daemon(target, flags=["--cgroup", folder])
    folder.rmdir()
    assert "interval = 2ms" in reload(daemon, "interval = 2")


def test_a_user_database_that_hangs_stalls_only_the_reload(lab):
    passwd = shutil.copy("/etc/passwd", lab.path())
    target = lab.start("Idle")
    daemon = lab.daemon(target, prefix=["unshare", "--mount", "sh", "-c",
                                        'mount --bind "$0" /etc/passwd && exec "$@"', passwd])
    assert daemon.trace(target, 0.1).samples
    with opening_hangs(passwd) as count_hanging:
        daemon.config_file.write_text("exclude-user = daemon\ninterval = 4\n")
        daemon.process.send_signal(signal.SIGHUP)
        wait_until(count_hanging, "the look-up")
        assert daemon.trace(target, 0.1).sampling_rate == 1_000_000
        daemon.config_file.write_text("interval = 6\n")
        daemon.process.send_signal(signal.SIGHUP)
        daemon.wait_for_log("an earlier reload")
    wait_until(lambda: daemon.status()["default_interval_ns"] == 6_000_000, "both reloads")


@pytest.mark.parametrize("line, cause", [("history-age = 1M", "months"),
                                         ('exclude-name = ["pwsh", "Foo"]', "brackets")])
def test_an_ambiguous_setting_is_refused_with_the_cause(lab, line, cause):
    result = check(lab, config=line, check=False)
    assert result.returncode != 0 and ".conf:1: " in result.stderr and cause in result.stderr


def test_a_cgroup_is_its_folder_or_its_path(lab):
    cgroup = lab.cgroup()
    link = lab.path()
    link.symlink_to(cgroup.path)
    path = hierarchy_path(cgroup)
    for spelling in [cgroup.path, f"{cgroup.path}/", link, link.name, path, cgroup.path.name]:
        assert f"--cgroup {path}\n" in check(lab, "--cgroup", spelling).stdout


def test_a_missing_cgroup_stops_the_flag_but_not_the_file(lab):
    missing = lab.cgroup().path / "missing"
    refused = check(lab, "--cgroup", missing, check=False)
    assert refused.returncode != 0 and f"there is no cgroup {missing}" in refused.stderr
    assert "at present" in check(lab, config=f"exclude-cgroup = {missing}").stderr


def test_missing_capabilities_are_named_before_anything_is_made(lab):
    result = lab.run([NETTRACED, "--config", "/dev/null", "--cgroup", lab.cgroup().path,
                      "--runtime-dir", lab.tmpdir / "run", "--state-dir", lab.tmpdir / "state"],
                     user=OTHER_USER, check=False)
    (line,) = result.stderr.splitlines()
    assert result.returncode != 0 and "systemctl start nettraced" in line
    assert {"BPF", "PERFMON", "SYS_PTRACE", "DAC_OVERRIDE"} <= set(re.findall(r"CAP_(\w+)", line))
    assert not list(lab.tmpdir.iterdir())


def test_the_optional_capabilities_cost_only_a_warning(lab):
    target = lab.start("Idle", user=NOBODY)
    daemon = lab.daemon(target, prefix=["setpriv", "--bounding-set=-syslog,-checkpoint_restore"])
    assert "CAP_CHECKPOINT_RESTORE" in daemon.wait_for_log("running without CAP_SYSLOG")
    samples = daemon.trace(target, 0.5).samples.on_thread(target.pid)
    assert samples.share("Idle.Wait") > 90, samples.describe()


def test_root_keeps_only_the_documented_capabilities(lab):
    daemon = lab.daemon(lab.cgroup())
    status = Path(f"/proc/{daemon.pid}/status").read_text()
    kept = lab.run(["capsh", "--decode=" + re.search(r"CapPrm:\s+(\w+)", status)[1]]).stdout
    documented = re.findall(r"CAP_\w+", (testbed.ROOT / "man/nettraced.8.scd").read_text())
    assert set(re.findall(r"CAP_\w+", kept.upper())) == set(documented) - {"CAP_SYS_ADMIN"}
    assert "NoNewPrivs:\t1" in status


class TestThePages:
    """Each page lists every setting, with the default that the program has."""

    @pytest.fixture(scope="class")
    def defaults(self, class_lab):
        text = class_lab.run([NETTRACED, "--help"], user=OTHER_USER).stdout
        entries = re.findall(r"^  (?:-h, )?--([\w-]+)(.*(?:\n {20}.*)?)", text, re.MULTILINE)
        assert len(entries) > 25
        return {name: "".join(re.findall(r"\[(\S+)\](?: \*)?$", rest))
                for name, rest in entries if name not in FLAGS_ONLY}

    def test_the_man_pages(self, defaults):
        text = (testbed.ROOT / "man/nettraced.conf.5.scd").read_text()
        found = {name: "".join(re.findall(r"Default:\s+(\S+)\.", entry))
                 for entry in text.split("\n\n")
                 for name in re.findall(r"^\*([\w-]+)\* =", entry, re.MULTILINE)}
        assert found == defaults
        text = (testbed.ROOT / "man/nettraced.8.scd").read_text()
        assert set(re.findall(r"^(?:\*-h\*, )?\*--([\w-]+)\*(?: \S+)?$", text, re.MULTILINE)) == FLAGS_ONLY

    def test_the_manual(self, defaults):
        text = (testbed.ROOT / "docs/configuration.md").read_text().split("## Settings")[1].split("\n## ")[0]
        assert dict(re.findall(r"^\| `([\w-]+)` \| `?([^ `]*)`? ?\|", text, re.MULTILINE)) == defaults

    def test_the_example_file(self, class_lab, defaults):
        text = (testbed.ROOT / "systemd/nettraced.conf").read_text()
        settings = text.split("#[profile")[0]
        assert dict(re.findall(r"^#([\w-]+) = ?(.*)", settings, re.MULTILINE)) == defaults
        uncommented = re.sub(r"^#(?!group =)(?=[\w\[])", "", text, flags=re.MULTILINE)
        assert check(class_lab, config=uncommented).stdout.startswith(check(class_lab).stdout + "\n[profile")
