"""Runs the Chains scenario or Mono's, and says which samples have exactly the chain that was run."""

import re
from typing import Callable, NamedTuple

from harness.traces import Sample, Samples

INTERVAL_MS = 0.2
UNGOVERNED = ["--session-budget", "100%"]
METHOD = re.compile(r"^(?:Scenarios|Game)!\.?Chains[.+]([\w.`]+)")


class Chain(NamedTuple):
    """`paths` are the scenario's own methods below `root`, outermost first; a sample may stop on any."""

    paths: list[list[str]]
    shows: str  # a frame without which the run would prove nothing
    root: tuple[str, ...] = ("Repeat",)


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
    target.ask("small 1")  # compiles what all chains share
    return trace_chains(daemon, target, names, lambda name: int(target.ask(f"{name} {milliseconds}")))


def trace_chains(daemon, target, names, run: Callable[[str], int]) -> dict[str, Samples]:
    """Each chain's samples that have a stack, waits included. `run` runs one, and gives its thread."""
    # While the daemon reads the libraries' tables, samples as frequent as these could overflow its inbox.
    daemon.trace(target, 0)
    session = daemon.session(target, f"interval={INTERVAL_MS}")
    threads = {name: run(name) for name in names}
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
    return is_whole(sample) and any(methods == [*chain.root, *path][:len(methods)] for path in chain.paths)


def assert_exact(samples: Samples, name: str) -> None:
    assert_chain(samples, CHAINS[name], least_samples=200, most_wrong=0.005)


def assert_chain(samples: Samples, chain: Chain, least_samples: int, most_wrong: float) -> None:
    wrong = samples.where(lambda sample: not is_exact(sample, chain))
    print(f"{len(samples) - len(wrong)} of {len(samples)} exact")
    assert len(samples) >= least_samples
    assert len(wrong) <= most_wrong * len(samples), wrong.describe(depth=14)
    assert len(samples.under("Chains.Repeat")) >= 0.95 * len(samples), samples.describe()
    assert samples.under(chain.shows), samples.describe()


def assert_whole(samples: Samples) -> None:
    """At least 99.5% reach their thread's start, and at most 0.5% have an unknown frame."""
    print(f"{len(samples)} samples: {len(samples.under('[truncated]'))} truncated, "
          f"{len(samples.under('[unknown]'))} with an unknown frame")
    assert len(samples) >= 1000
    for marker in ("[truncated]", "[unknown]"):
        assert len(samples.under(marker)) <= 0.005 * len(samples), samples.under(marker).describe()
