"""Runs the Chains scenario, and says which of its samples have exactly the chain that was run."""

import re
from typing import NamedTuple

from harness.traces import Sample, Samples

INTERVAL_MS = 0.2
UNGOVERNED = ["--session-budget", "100%"]
METHOD = re.compile(r"^Scenarios!Chains[.+]([\w.]+)")


class Chain(NamedTuple):
    """`paths` are the scenario's own methods below Repeat, root first; a sample may stop anywhere on one."""

    paths: list[list[str]]
    shows: str  # a frame without which the run would prove nothing


SMALL = [["Small", "First", "Second", "Third"]]
THROWN = ["Catch", "Unwound", "Throw"]
CHAINS = {
    "small": Chain(SMALL, "Chains.Third"),
    "sort": Chain([["Sort", "Compare"], ["Sort", "NativeSort", "Compare"]], "Chains.Compare"),
    "recursion": Chain([["Recursion", *["Descend"] * 500, "Work"]], "Chains.Work"),
    # A handler runs above the frames that are being unwound, under its own method's name.
    "throw": Chain([[*THROWN, "Catch", "Work"], [*THROWN, "Unwound", "Work"]], "Chains.Work"),
    "null": Chain([["CatchNull", "Length", "CatchNull"]], "Chains.Length"),
    "finally": Chain([["Protected", "Work"]], "Chains.Work"),
    "stackalloc": Chain([["LargeFrame", "Allocate", "Work"]], "Chains.Work"),
    "huge-frame": Chain([["HugeFrame", "Allocate", "Work"]], "Chains.Work"),
    "loop": Chain([["LongLoop", "Third"]], "Chains.Third"),
    "stubs": Chain([["Dispatch", f"{shape}.Corners"] for shape in ("Square", "Circle", "Line")],
                   "Chains.Dispatch"),
    "signal": Chain([["Signal", "SpinInSignalHandler"]], "spin_in_handler"),
    "clock": Chain([["Clock"]], "clock_gettime"),
    "hijack": Chain(SMALL, "Chains.Third"),
}


def run_chains(daemon, target, names, milliseconds: int = 200) -> dict[str, Samples]:
    """Each chain's samples that have a stack, waits included."""
    target.ask("small 1")  # compiles what all chains share
    # While the daemon reads the libraries' tables, samples as frequent as these could overflow its inbox.
    daemon.trace(target, 0)
    session = daemon.session(target, f"interval={INTERVAL_MS}")
    threads = {name: int(target.ask(f"{name} {milliseconds}")) for name in names}
    samples = session.finish().samples.where(has_stack)
    return {name: samples.on_thread(thread) for name, thread in threads.items()}


def has_stack(sample: Sample) -> bool:
    return any(not frame.endswith(("[blocked]", "[runnable]", "[off-cpu]", "[lost]"))
               for frame in sample.frames)


def is_whole(sample: Sample) -> bool:
    return not sample.has("[truncated]") and not sample.has("[unknown]")


def own_methods(sample: Sample) -> list[str]:
    return [match[1] for match in map(METHOD.match, reversed(sample.frames)) if match]


def is_exact(sample: Sample, chain: Chain) -> bool:
    methods = own_methods(sample)
    return is_whole(sample) and any(methods == ["Repeat", *path][:len(methods)] for path in chain.paths)


def assert_exact(samples: Samples, name: str) -> None:
    chain = CHAINS[name]
    wrong = samples.where(lambda sample: not is_exact(sample, chain))
    assert len(samples) >= 200
    assert len(wrong) <= 0.005 * len(samples), f"{len(wrong)} of {len(samples)}:\n{wrong.describe(depth=14)}"
    assert len(samples.under("Chains.Repeat")) >= 0.95 * len(samples), samples.describe()
    assert samples.under(chain.shows), samples.describe()


def assert_whole(samples: Samples) -> None:
    """At least 99.5% reach their thread's start, and at most 0.5% have an unknown frame."""
    print(f"{len(samples)} samples: {len(samples.under('[truncated]'))} truncated, "
          f"{len(samples.under('[unknown]'))} with an unknown frame")
    assert len(samples) >= 1000
    for marker in ("[truncated]", "[unknown]"):
        assert len(samples.under(marker)) <= 0.005 * len(samples), samples.under(marker).describe()
