"""Runs tests/bench/replay.c, which samples a process by itself and unwinds from a recording."""

import json
import os
from typing import Any

from harness import testbed
from harness.lab import Lab
from harness.processes import Process


def replay(lab: Lab, target: Process, samples: int, **options: Any) -> dict[str, int]:
    build = os.path.relpath(testbed.BUILD, testbed.ROOT)
    testbed.run("make", "--silent", f"BUILD={build}", f"{build}/replay", cwd=testbed.ROOT)
    return json.loads(lab.run([testbed.BUILD / "replay", target.pid, samples], timeout=300, **options).stdout)
