"""Repeating a test after steal must never hide a failure."""

import sys
from pathlib import Path

import pytest

CONFTEST = """
import itertools
from harness.steal import RepeatAfterSteal

def pytest_configure(config):
    ticks = ((step * {percent}, step * 100) for step in itertools.count())
    config.pluginmanager.register(RepeatAfterSteal(lambda: next(ticks), {seconds}))
"""
TEST = """
import pytest
runs = []

@pytest.mark.alone
def test_it():
    runs.append(1)
    assert len(runs) > {failures}
"""


@pytest.mark.parametrize("percent, failures, seconds, expected", [
    (50, 2, 200, ["it will run again", "1 passed"]),
    (50, 10**9, 0.2, ["it will run again", "try a quieter machine", "1 failed"]),
    (2, 1, 200, ["1 failed"]),
])
def test_only_steal_earns_another_run(lab, percent, failures, seconds, expected):
    (folder := lab.path("")).mkdir()
    (folder / "conftest.py").write_text(CONFTEST.format(percent=percent, seconds=seconds))
    (folder / "test_it.py").write_text(TEST.format(failures=failures))
    result = lab.run([sys.executable, "-m", "pytest", "-p", "no:cacheprovider", folder], check=False,
                     env={"PYTHONPATH": str(Path(__file__).parents[1])})
    assert [text for text in expected if text not in result.stdout] == [], result.stdout
    assert result.returncode == ("1 failed" in expected)
