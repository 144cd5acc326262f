"""Three loops of one method take 60, 30 and 10% by its own clock, and their lines get those shares."""

import shutil

import pytest

from harness import ctl, deployments, lines, testbed

pytestmark = pytest.mark.alone

OPTIMISED = {"DOTNET_TieredCompilation": "0"}
AS_FOLDED = ["--lines", "--mode", "cpu", "--format", "folded", "-o", "-"]


def full(*values):
    return pytest.param(*values, marks=pytest.mark.full)


@pytest.mark.parametrize("deployment, runtime, tier", [
    ("shared", "10", "optimised"), *(full("shared", runtime, "optimised") for runtime in ["8", "9", "11"]),
    *(full("shared", runtime, "osr") for runtime in ["8", "9", "10", "11"]),
    full("ready-to-run", "9", "optimised"),
    *(full("composite", runtime, "optimised") for runtime in ["8", "11"])])
def test_lines_get_their_shares_live_and_after_the_program_is_gone(lab, deployment, runtime, tier):
    """With tiering, a loop that is entered once moves to optimised code by on-stack replacement."""
    if deployment == "shared":
        folder = shutil.copytree(testbed.scenarios().parent, lab.path())
        command = [testbed.runtime(runtime), folder / "Scenarios.dll"]
    else:
        folder = shutil.copytree(deployments.published(deployment, runtime).parent, lab.path())
        command = [folder / "Scenarios"]
    target = lab.spawn([*command, "ThreeLoops"], env=OPTIMISED if tier == "optimised" else {})
    target.expect("ready")
    daemon = lab.daemon(target, record=True, flags=lines.DAEMON_FLAGS)

    session = daemon.session(target, "interval=1")
    truths = {method: lines.run_loops(target, method) for method in ["plain", "async"]}
    live = ctl.report(lab, session.finish().path, *AS_FOLDED).stdout
    lines.wait_for_history(daemon, target)
    target.kill()
    shutil.rmtree(folder)
    recorded = daemon.ctl("dump", "-p", target.pid, *AS_FOLDED).stdout

    for folded in live, recorded:
        for method, truth in truths.items():
            lines.assert_shares(folded, method, truth)
