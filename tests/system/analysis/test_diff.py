"""`diff` between runs of a service, one of whose methods takes longer in some of them."""

import json
import time

import pytest

from harness.incidents import Incidents


def run(lab, daemon, cgroup, seconds, tax_percent=100, rate=600, **options):
    service = Incidents(lab, cgroup=cgroup, env={"TAX_PERCENT": str(tax_percent)}, **options)
    service.call(seconds, "/order", rate=rate)
    service.end(daemon)
    file = lab.path(".nettrace")
    daemon.ctl("dump", "-p", service.process.pid, "-o", file)
    return file


def diff(daemon, *arguments):
    return json.loads(daemon.ctl("diff", "--json", *arguments).stdout)


def test_files_and_history_put_first_the_method_that_grew(lab):
    cgroup = lab.cgroup()
    daemon = lab.daemon(cgroup, record=True)
    before = run(lab, daemon, cgroup, 5)
    no_release = daemon.ctl("diff", "-n", "Incidents", check=False)
    assert no_release.returncode == 1 and "no two builds" in no_release.stderr
    between = time.time()
    after = run(lab, daemon, cgroup, 5, tax_percent=2000, defines=("NEWER",))
    for choice in [before, after], ["-n", "Incidents"], ["-n", "Incidents", "--at", f"@{between}"]:
        first = diff(daemon, *choice)["methods"][0]
        assert first["method"] == "Work.Tax" and first["after_share"] > first["before_share"], first
    assert not any(method["significant"] for method in diff(daemon, before, before)["methods"])
    assert "Work.Tax at Incidents.cs:" in daemon.ctl("diff", before, after).stdout
    page = lab.path(".html")
    daemon.ctl("diff", "-n", "Incidents", "-o", page)
    assert "Work.Tax" in page.read_text()


def test_a_wrong_command_line_is_refused(lab):
    daemon = lab.daemon(lab.cgroup())
    for arguments, message in [
        (["a.nettrace"], "name two"),
        (["-n", "Shop", "a.nettrace", "b.nettrace"], "name two"),
        (["a.nettrace", "b.nettrace", "--at", "1m"], "leave out --at"),
        (["-n", "Shop", "--at", "soon"], "--at wants a time"),
        (["-n", "Shop", "--at", "10m", "--since", "5m"], "is not between"),
    ]:
        result = daemon.ctl("diff", *arguments, check=False)
        assert result.returncode == 2 and message in result.stderr, result


@pytest.mark.full
@pytest.mark.alone
def test_thirty_percent_is_found_under_less_load_and_noise_is_not(lab):
    cgroup = lab.cgroup()
    daemon = lab.daemon(cgroup, record=True)
    before, again = (run(lab, daemon, cgroup, 60) for _ in range(2))
    after = run(lab, daemon, cgroup, 60, tax_percent=130, rate=450)
    print(daemon.ctl("diff", before, after).stdout, daemon.ctl("diff", before, again).stdout)
    assert not any(method["significant"] for method in diff(daemon, before, again)["methods"])
    result = diff(daemon, before, after)
    first = result["methods"][0]
    assert (first["method"], first["significant"]) == ("Work.Tax", True)
    assert first["after_per_request"] / first["before_per_request"] == pytest.approx(1.3, abs=0.2)
    assert result["endpoints"][0]["after_rate"] < 0.8 * result["endpoints"][0]["before_rate"]
