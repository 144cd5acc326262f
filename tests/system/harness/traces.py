"""Traces as TraceEvent reads them. Times and weights are milliseconds; frames are listed leaf first."""

import collections
import functools
import json
import re
import struct
import subprocess
from pathlib import Path
from typing import Callable, NamedTuple

from harness import testbed

SAMPLE_TYPES = ["Error", "External", "Managed"]
NOT_RUNNING = {"[blocked]", "[runnable]", "[off-cpu]"}
TRACE_OBJECT = struct.Struct("<53x16xqqiiii")
THREAD_FRAME = re.compile(r"Thread \((\d+)\)")


class Sample(NamedTuple):
    time: float
    thread: int
    type: str
    weight: float
    frames: tuple[str, ...]

    def has(self, text: str) -> bool:
        return any(text in frame for frame in self.frames)

    @property
    def running(self) -> bool:
        return not (self.frames and self.frames[0].endswith(tuple(NOT_RUNNING)))


class Event(NamedTuple):
    time: float
    thread: int
    provider: str
    name: str
    activity: str
    related_activity: str
    payload: dict[str, str]
    frames: tuple[str, ...]


class Function(NamedTuple):
    module: str
    scope: str
    name: str
    signature: str


class Samples(list[Sample]):
    """A list with filters. Text matches any part of a frame."""

    def where(self, keep: Callable[[Sample], bool]) -> "Samples":
        return Samples(filter(keep, self))

    def under(self, text: str) -> "Samples":
        return self.where(lambda sample: sample.has(text))

    def on_thread(self, thread: int) -> "Samples":
        return self.where(lambda sample: sample.thread == thread)

    def running(self) -> "Samples":
        return self.where(lambda sample: sample.running)

    @property
    def weight(self) -> float:
        return sum(sample.weight for sample in self)

    def percent(self, keep: Callable[[Sample], bool]) -> float:
        assert self.weight > 0, "there are no samples to take a share of"
        return 100 * (self.where(keep).weight / self.weight)  # so that the whole is exactly 100

    def share(self, text: str) -> float:
        """The percentage of the weight that has such a frame anywhere in its stack."""
        return self.percent(lambda sample: sample.has(text))

    def type_share(self, name: str) -> float:
        return self.percent(lambda sample: sample.type == name)

    def describe(self, count: int = 8, depth: int = 8) -> str:
        """The heaviest stacks, for the message of a failed assertion."""
        weights: collections.Counter = collections.Counter()
        for sample in self:
            weights[sample.type, sample.frames[:depth]] += sample.weight
        return "\n".join(f"{weight:9.1f} ms {kind:8} {' < '.join(frames)}"
                         for (kind, frames), weight in weights.most_common(count))

    def __repr__(self) -> str:
        return f"<{len(self)} samples, {self.weight:.1f} ms>"


class Trace:
    """
    samples: the ThreadSample events, each weighing the gap to its thread's next one.
    weighed: what the stock reports add up, where other events can end a sample too.
    events:  every other event but the rundown.
    counts:  "Provider/Event" to its number, rundown included.
    methods: the names announced by rundown events.
    functions: the same in full, part by part.
    """

    def __init__(self, path: Path, dump: dict) -> None:
        self.path = path
        with path.open("rb") as file:
            self.sync_ticks, _, _, self.pid, self.cpus, self.sampling_rate = TRACE_OBJECT.unpack(
                file.read(TRACE_OBJECT.size))
        self.lost: int = dump["lost"]
        self.disordered: int = dump["disordered"]
        self.counts = collections.Counter(dump["counts"])
        self.methods: list[str] = dump["methods"]
        self.functions = {Function(*parts) for parts in dump["functions"]}

        stacks = [split_at_thread(stack) for stack in dump["stacks"]]
        self.events = [Event(frames=stacks[event.pop("stack")][0], **event) for event in dump["events"]]
        self.samples = Samples()
        following: dict[int, float] = {}
        for time, thread, kind, stack in reversed(dump["samples"]):
            weight = following.get(thread, time) - time
            self.samples.append(Sample(time, thread, SAMPLE_TYPES[kind], weight, stacks[stack][0]))
            following[thread] = time
        self.samples.reverse()
        self.weighed = Samples()
        for time, weight, stack in dump["weighed"]:
            frames, thread = stacks[stack]
            kind = "Managed" if frames[:1] == ("CPU_TIME",) else "External"
            self.weighed.append(Sample(time, thread, kind, weight, frames[1:]))

    def __repr__(self) -> str:
        return f"<Trace {self.path}>"


def split_at_thread(stack: list[str]) -> tuple[tuple[str, ...], int]:
    """Takes off the thread and process frames that TraceEvent adds above every root."""
    for depth, frame in enumerate(stack):
        if match := THREAD_FRAME.match(frame):
            return tuple(stack[:depth]), int(match[1])
    return tuple(stack), 0


@functools.cache
def reader_process(version: str) -> subprocess.Popen:
    """One reader serves the whole run, and ends with it when its stdin closes."""
    return subprocess.Popen(testbed.reader(version), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def read_trace(path: Path, version: str = testbed.TRACE_EVENT) -> Trace:
    """Raises ValueError if this version of TraceEvent refuses the file."""
    reader = reader_process(version)
    try:
        print(Path(path).resolve(), file=reader.stdin, flush=True)
        dump = json.loads(reader.stdout.readline())
    except BaseException:
        # An answer that came late would be taken for the next file's.
        reader.kill()
        reader_process.cache_clear()
        raise
    if "error" in dump:
        raise ValueError(f"TraceEvent {version} cannot read {path}: {dump['error']}")
    return Trace(Path(path), dump)
