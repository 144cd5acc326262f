"""Time taken from threads that want every core, which counts a profiler's own CPU time too."""

import contextlib
import os
import signal
import time
from argparse import Namespace
from typing import Iterator, NamedTuple

import profilers
from harness import Daemon, Lab, Process, workloads
from harness.service import Service
from pairs import Estimate, Profiler, alternate, difference, estimate, pair_of, print_table
from profilers import Usage

CORES = len(os.sched_getaffinity(0))
# Three of the recorder's writes to disk.
LONG_RUN_SECONDS = 9
GOVERNOR_WINDOW_SECONDS = 0.6
GOVERNOR_READINGS = 10
STORM_WINDOW_SECONDS = 0.5
# Kestrel visits every connection once a second, so a shorter window has that work or not, by chance.
HEARTBEAT_SECONDS = 1
# A recorder that starts reads every thread, and needs a few readings of a counter to reach its full pace.
RECORDER_SETTLE_SECONDS = 0.7
# With wrk's 16 connections, this gives about 1,200 requests a second.
SERVICE_PAUSE_MS = 12
SERVICE_WARM_UP_SECONDS = 15


class Window(NamedTuple):
    stolen_percent: float
    daemon: Usage


def window(target: Process, daemon: Daemon, seconds: float) -> Window:
    usage = profilers.usage(daemon)
    stolen_before, watched_before, *_ = map(int, target.ask("").split())
    time.sleep(seconds)
    stolen, watched, *_ = map(int, target.ask("").split())
    return Window(100 * (stolen - stolen_before) / (watched - watched_before),
                  profilers.usage(daemon).since(usage))


def stolen_by(pairs: list[tuple[Window, Window]]) -> Estimate:
    return difference(profiled.stolen_percent - without.stolen_percent for without, profiled in pairs)


def daemon_usage(pairs: list[tuple[Window, Window]]) -> Usage:
    return Usage(*map(sum, zip(*(profiled.daemon for _, profiled in pairs))))


def machine_percent(usage: Usage) -> float:
    return 100 * usage.cpu_ns / (usage.seconds * 1e9 * CORES)


def recorder_cost(pairs: list[tuple[Window, Window]], long_run: Usage) -> Estimate:
    seen = stolen_by(pairs)
    usual = difference(machine_percent(profiled.daemon) for _, profiled in pairs)
    return seen._replace(mean=seen.mean + max(machine_percent(long_run) - usual.mean, 0))


def daemon_columns(usage: Usage) -> list[str]:
    return [f"{usage.samples / usage.seconds:,.0f}", f"{usage.cpu_ns / 1000 / usage.samples:.1f}"]


def governors_percent(daemon: Daemon) -> float:
    time.sleep(GOVERNOR_WINDOW_SECONDS)
    capture = daemon.status()["capture"]
    return 100 * (capture["cost_share"] + capture["upkeep_share"])


def comparison(options: Namespace) -> None:
    with Lab() as lab:
        target = lab.start("Spinners", 200)
        daemon = profilers.start_daemon(lab, target)
        readings = alternate(profilers.field(lab, target, daemon),
                             lambda: window(target, daemon, options.window), options.pairs)
        with profilers.sampler_session(lab, daemon.socket(target), "mode=wall")():
            time.sleep(1)
            reckoned = estimate(governors_percent(daemon) for _ in range(GOVERNOR_READINGS))
    stolen = {name: stolen_by(pairs) for name, pairs in readings.items()}
    print_table(
        "Time taken at 1 ms", f"{CORES} busy threads beside 200 parked ones. The target for nettraced is "
        "at most 3%, and at least 15 times less than the runtime's sampler.",
        ["Profiler", "Taken, %", "Samples a second", "Daemon's CPU a sample, µs"],
        ([name, f"{stolen[name]:.2f}",
          *(daemon_columns(daemon_usage(pairs)) if "nettraced" in name else ["", ""])]
         for name, pairs in readings.items()))
    print(f"\nThe governor reckons {reckoned:.2f}% for nettraced. The target is to be within a quarter.")
    theirs, ours = stolen["the runtime's sampler"], stolen["nettraced, wall"]
    if ours.mean <= ours.margin:
        print("\nThe noise hides nettraced's cost: take more pairs, or a quieter machine.")
        return
    print(f"\nThe runtime's sampler takes {theirs.mean / ours.mean:.0f} times as much as nettraced, and at "
          f"least {(theirs.mean - theirs.margin) / (ours.mean + ours.margin):.0f} times by both intervals.")


class Costs(NamedTuple):
    session: Estimate
    recorder: Estimate
    recorder_usage: Usage


class Contender:
    """A target and its daemon. It is stopped between its turns, so that two can share the same minutes."""

    def __init__(self, lab: Lab, parked: int) -> None:
        self.target = lab.start("Spinners", parked)
        self.daemon = profilers.start_daemon(lab, self.target)
        self.profilers = {"session": profilers.sampler_session(lab, self.daemon.socket(self.target)),
                          "recorder": profilers.recorder(self.daemon)}
        self.pairs: dict[str, list[tuple[Window, Window]]] = {name: [] for name in self.profilers}
        os.kill(self.target.pid, signal.SIGSTOP)

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        os.kill(self.target.pid, signal.SIGCONT)
        time.sleep(profilers.SETTLE_SECONDS)
        yield
        os.kill(self.target.pid, signal.SIGSTOP)

    def take_turn(self, turn: int, seconds: float) -> None:
        with self.running():
            for name, profiler in self.profilers.items():
                self.pairs[name].append(pair_of(profiler, lambda: window(self.target, self.daemon, seconds),
                                                turn))

    def costs(self) -> Costs:
        with self.running(), self.profilers["recorder"]():
            long_run = window(self.target, self.daemon, LONG_RUN_SECONDS).daemon
        recorder = recorder_cost(self.pairs["recorder"], long_run)
        return Costs(stolen_by(self.pairs["session"]), recorder, long_run)


def parked(options: Namespace) -> None:
    with Lab() as lab:
        contenders = [Contender(lab, 0), Contender(lab, 1000)]
        for turn in range(options.pairs):
            for contender in contenders:
                contender.take_turn(turn, options.window)
        few, many = (contender.costs() for contender in contenders)
    print_table(
        "The recorder, and parked threads",
        f"Time taken from {CORES} busy threads, %. The usual window misses the recorder's writes, so "
        f"whatever more CPU the daemon uses over {LONG_RUN_SECONDS} s is added. The targets are at most 0.4% "
        "for the recorder, and a rise of at most 0.3 points.",
        ["nettraced", "No parked thread", "1,000 parked", "Rise"],
        [["Session at 1 ms", f"{few.session:.2f}", f"{many.session:.2f}",
          f"{many.session.minus(few.session):+.2f}"],
         ["Recorder", f"{few.recorder:.2f}", f"{many.recorder:.2f}",
          f"{many.recorder.minus(few.recorder):+.2f}"],
         ["of which the daemon's own CPU", f"{machine_percent(few.recorder_usage):.2f}",
          f"{machine_percent(many.recorder_usage):.2f}", ""]])


def settled_recorder(daemon: Daemon) -> Profiler:
    @contextlib.contextmanager
    def recorder() -> Iterator[None]:
        with profilers.recorder(daemon)():
            time.sleep(RECORDER_SETTLE_SECONDS)
            yield
    return recorder


def storm_row(kind: str, pairs: int) -> list[str]:
    with Lab() as lab:
        target = lab.start("Storm", kind)
        daemon = profilers.start_daemon(lab, target)
        recorder = settled_recorder(daemon)
        readings = [pair_of(recorder, lambda: window(target, daemon, STORM_WINDOW_SECONDS), turn)
                    for turn in range(pairs)]
        with recorder():
            n_before = int(target.ask("").split()[2])
            long_run = window(target, daemon, LONG_RUN_SECONDS).daemon
            rate = (int(target.ask("").split()[2]) - n_before) / LONG_RUN_SECONDS
    return [kind, f"{rate:,.0f}",
            f"{recorder_cost(readings, long_run):.2f}", f"{machine_percent(long_run):.2f}"]


def storms(options: Namespace) -> None:
    pairs = max(options.pairs // 2, 2)
    print_table("The recorder in a storm",
                f"Time taken from {CORES} busy threads; {pairs} pairs of {STORM_WINDOW_SECONDS} s. "
                "The target is at most 0.5%.",
                ["Storm", "Events a second", "Taken, %", "Of which the daemon's own CPU"],
                (storm_row(kind, pairs) for kind in ("allocations", "throws", "locks")))


def requests(options: Namespace) -> None:
    rows = []
    for count, is_busy in (0, False), (10000, False), (10000, True):
        with Lab() as lab:
            target, service = lab.start("Spinners", 0), Service(lab)
            service.hang("/hang/a", count)
            if is_busy:  # 50 requests a second, which take little of the CPUs themselves
                service.wrk(1, ["GET /locked"])
            daemon = profilers.start_daemon(lab, target, "--pid", str(service.process.pid))
            recorder = settled_recorder(daemon)
            with recorder():
                time.sleep(LONG_RUN_SECONDS)  # its first search of the heap is paid for later
                long_run = window(target, daemon, LONG_RUN_SECONDS).daemon
            readings = [pair_of(recorder, lambda: window(target, daemon, HEARTBEAT_SECONDS), turn)
                        for turn in range(options.pairs)]
        rows.append([f"{count:,}", "50" if is_busy else "0", f"{recorder_cost(readings, long_run):.2f}",
                     f"{machine_percent(long_run):.2f}"])
    print_table("The recorder, and requests in flight",
                f"Time taken from {CORES} busy threads beside a web service, with both recorded. "
                "The target is at most 0.5%.",
                ["Requests in flight", "Other requests a second", "Taken, %",
                 "Of which the daemon's own CPU"], rows)


def service(options: Namespace) -> None:
    with Lab() as lab:
        web, url = workloads.start_web(lab)
        workloads.finish_load(workloads.start_load(lab, url, SERVICE_WARM_UP_SECONDS))
        neighbour = lab.start("Spinners", 0)
        daemon = profilers.start_daemon(lab, web)
        recorder = settled_recorder(daemon)
        with recorder():
            workloads.finish_load(workloads.start_load(lab, url, LONG_RUN_SECONDS, pause_ms=SERVICE_PAUSE_MS))
            wrk = workloads.start_load(lab, url, LONG_RUN_SECONDS, pause_ms=SERVICE_PAUSE_MS)
            long_run = window(neighbour, daemon, LONG_RUN_SECONDS).daemon
            rate, skip = workloads.finish_load(wrk).requests_per_second, daemon.status()["capture"]["skip"]
        workloads.start_load(lab, url, 3600, pause_ms=SERVICE_PAUSE_MS)
        readings = [pair_of(recorder, lambda: window(neighbour, daemon, STORM_WINDOW_SECONDS), turn)
                    for turn in range(options.pairs)]
    print_table("The recorder, and a web service on a busy host",
                f"Time taken from {CORES} busy threads that have all the CPU time that the service leaves. "
                "The target is at most 0.4%, with no tick skipped.",
                ["Requests a second", "Stacks a second", "Skip", "Taken, %", "Of which the daemon's own CPU"],
                [[f"{rate:,.0f}", f"{long_run.samples / long_run.seconds:,.0f}", skip,
                  f"{recorder_cost(readings, long_run):.2f}", f"{machine_percent(long_run):.2f}"]])
