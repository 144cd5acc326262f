"""Runs tests/bench/replay.c, which samples a process by itself and unwinds from a recording."""

import json
import os
from typing import Any

from harness import testbed
from harness.lab import Lab
from harness.processes import Process


def replay(lab: Lab, target: Process, samples: int, lanes: int = 0, seconds: int = 0,
           **options: Any) -> dict[str, Any]:
    build = os.path.relpath(testbed.BUILD, testbed.ROOT)
    testbed.run("make", "--silent", f"BUILD={build}", f"{build}/replay", cwd=testbed.ROOT)
    command = [testbed.BUILD / "replay", target.pid, samples, lanes, seconds]
    return json.loads(lab.run(command, timeout=300, **options).stdout)


def assert_lanes_agree(result: dict[str, Any], samples: int, lanes: int) -> None:
    """Every thread has the same stack at every tick, from empty caches and from full ones."""
    for alone, shared in (result["alone"], result["shared"]), (result["alone_again"], result["shared_again"]):
        assert (alone["lanes"], shared["lanes"]) == (1, lanes)
        assert alone["samples"] == shared["samples"] == samples and alone["lost"] == shared["lost"] == 0
        assert alone["digest"] == shared["digest"]
