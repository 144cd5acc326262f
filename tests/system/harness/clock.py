"""A system clock that a test can set, as the programs that it starts see it."""

import time

from harness import testbed
from harness.lab import Lab


class SteppedClock:
    """Start a program with `env=clock.env`. The machine's own clock is never touched."""

    def __init__(self, lab: Lab) -> None:
        source = testbed.APPS / "preload/clock_step.c"
        folder = testbed.built("clock-step", lambda folder: testbed.run(
            "cc", "-O2", "-shared", "-fPIC", "-D_GNU_SOURCE", "-o", folder / "step.so", source), [source])
        self.shift = 0
        self._file = lab.path()
        self._file.write_bytes(bytes(8))
        self.env = {"LD_PRELOAD": str(folder / "step.so"), "CLOCK_STEP_FILE": str(self._file)}

    def step(self, seconds: int) -> None:
        self.shift += seconds
        with self._file.open("r+b") as file:
            file.write(self.shift.to_bytes(8, "little", signed=True))

    def now(self) -> float:
        return time.time() + self.shift
