"""Whether an attempt counts depends on the steal alone, never on its result."""

import re
import sys
from pathlib import Path

import pytest

CONFTEST = """
import itertools
from harness.steal import DiscardStolenAttempts

def ticks():
    stolen = busy = 0
    for percent in itertools.chain({percents}, itertools.repeat({percents}[-1])):
        yield stolen, busy
        stolen, busy = stolen + 10 * percent, busy + 1000
        yield stolen, busy

def pytest_configure(config):
    config.pluginmanager.register(DiscardStolenAttempts(ticks().__next__, {seconds}))
"""
TEST = """
import pytest
results = {results}

@pytest.mark.alone
def test_it():
    assert results.pop(0), "the figures were off"
"""


@pytest.mark.parametrize("percents, results, seconds, attempts", [
    ([50, 1], [False, True], 200, ["not counted, failed", "counted, passed"]),
    ([50, 1], [True, False], 200, ["not counted, passed", "counted, failed"]),
    ([2], [False, True], 200, ["counted, failed"]),
    ([50], [True, False], 1e-9, ["not counted, passed", "counted, but try a quieter machine, failed"]),
])
def test_only_steal_earns_another_attempt_and_all_are_printed(lab, percents, results, seconds, attempts):
    (folder := lab.path("")).mkdir()
    (folder / "conftest.py").write_text(CONFTEST.format(percents=percents, seconds=seconds))
    (folder / "test_it.py").write_text(TEST.format(results=results))
    result = lab.run([sys.executable, "-m", "pytest", "-p", "no:cacheprovider", folder], check=False,
                     env={"PYTHONPATH": str(Path(__file__).parents[1])})
    assert re.findall(r"% stolen, (.*)", result.stdout) == attempts, result.stdout
    assert "the figures were off" in result.stdout
    assert result.returncode == attempts[-1].endswith("failed")
