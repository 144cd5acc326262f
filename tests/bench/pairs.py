"""Paired measurements: a window without the profiler beside one with it, many times over."""

import math
import statistics
from typing import Callable, ContextManager, Iterable, NamedTuple, TypeVar

Reading = TypeVar("Reading")
Profiler = Callable[[], ContextManager]

# Student's t for 95%, by degrees of freedom. Between two entries the wider one is taken.
T_95 = {1: 12.71, 2: 4.30, 3: 3.18, 4: 2.78, 5: 2.57, 7: 2.36, 9: 2.26, 14: 2.14, 19: 2.09, 29: 2.05, 59: 2.0}


class Estimate(NamedTuple):
    """A mean, and half the width of its 95% confidence interval."""
    mean: float
    margin: float

    def __format__(self, form: str) -> str:
        return f"{self.mean:{form}} ± {self.margin:{form.lstrip('+')}}"

    def minus(self, other: "Estimate") -> "Estimate":
        return Estimate(self.mean - other.mean, math.hypot(self.margin, other.margin))


def estimate(values: Iterable[float], trim: float = 0) -> Estimate:
    """Leaves out the share `trim` at each end. The interval is then Tukey and McLaughlin's."""
    data = sorted(values)
    cut = int(trim * len(data))
    kept = data[cut:len(data) - cut]
    winsorized = [kept[0]] * cut + kept + [kept[-1]] * cut
    t = T_95[max(freedom for freedom in T_95 if freedom < len(kept))]
    error = statistics.stdev(winsorized) * math.sqrt(len(data)) / len(kept)
    return Estimate(statistics.fmean(kept), t * error)


def difference(values: Iterable[float]) -> Estimate:
    """Of paired windows. A host that stalls the machine hits either window of a pair, and hard."""
    return estimate(values, trim=0.2)


def pair_of(profiler: Profiler, window: Callable[[], Reading], turn: int) -> tuple[Reading, Reading]:
    """Without it and with it. The order flips with each turn, so that drift cancels."""
    if turn % 2 == 0:
        without = window()
    with profiler():
        profiled = window()
    if turn % 2 == 1:
        without = window()
    return without, profiled


def alternate(profilers: dict[str, Profiler], window: Callable[[], Reading],
              pairs: int) -> dict[str, list[tuple[Reading, Reading]]]:
    """The profilers take turns."""
    turns = [[pair_of(profiler, window, turn) for profiler in profilers.values()] for turn in range(pairs)]
    return dict(zip(profilers, map(list, zip(*turns))))


def print_table(title: str, note: str, header: list[str], rows: Iterable[Iterable[object]]) -> None:
    print(f"\n## {title}\n\n{note}\n")
    for row in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
