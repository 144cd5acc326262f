"""Several lanes give a target the stacks that one does. test_sanitizers.py has them in a whole daemon."""

import pytest

from harness import workloads
from harness.replay import assert_lanes_agree, replay

full = pytest.mark.full
SAMPLES = 1024


@pytest.mark.parametrize("chain", ["throw", pytest.param("signal", marks=full),
                                   pytest.param("stubs", marks=full)])
def test_four_lanes_give_the_stacks_of_one(lab, chain):
    target = lab.start("Chains")
    target.tell(f"{chain} 60000")
    assert_lanes_agree(replay(lab, target, SAMPLES, lanes=4), SAMPLES, 4)


@full
def test_eight_lanes_give_the_stacks_of_one_for_powershell(lab):
    assert_lanes_agree(replay(lab, workloads.start_powershell(lab), 20 * SAMPLES, lanes=8), 20 * SAMPLES, 8)
