"""What the system tests and benchmarks share. docs/internals/testing.md shows how to use it."""

from harness.daemon import Daemon
from harness.lab import Lab
from harness.processes import NOBODY, Process, wait_until
from harness.traces import Samples, Trace, read_trace

__all__ = ["Daemon", "Lab", "NOBODY", "Process", "Samples", "Trace", "read_trace", "wait_until"]
