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


def estimate(values: Iterable[float]) -> Estimate:
    data = list(values)
    t = T_95[max(freedom for freedom in T_95 if freedom < len(data))]
    return Estimate(statistics.fmean(data), t * statistics.stdev(data) / math.sqrt(len(data)))


def alternate(profilers: dict[str, Profiler], window: Callable[[], Reading],
              pairs: int) -> dict[str, list[tuple[Reading, Reading]]]:
    """Gives (without, with) pairs. Profilers take turns and the order flips, so that drift cancels."""
    readings: dict[str, list[tuple[Reading, Reading]]] = {name: [] for name in profilers}
    for pair in range(pairs):
        for name, profiler in profilers.items():
            if pair % 2 == 0:
                without = window()
            with profiler():
                profiled = window()
            if pair % 2 == 1:
                without = window()
            readings[name].append((without, profiled))
    return readings


def print_table(title: str, note: str, header: list[str], rows: Iterable[Iterable[object]]) -> None:
    print(f"\n## {title}\n\n{note}\n")
    for row in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
