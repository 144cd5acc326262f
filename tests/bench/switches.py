"""What the scheduler hooks cost a target that blocks all the time, and every other process."""

import time
from argparse import Namespace

import profilers
from harness import Lab, Process
from harness.daemon import wait_captures
from pairs import alternate, difference, estimate, print_table

BLOCKS_PER_SECOND = 50_000


def ns_per_block(player: Process, seconds: float) -> float:
    blocks_before, before = map(int, player.ask("").split())
    time.sleep(seconds)
    blocks, now = map(int, player.ask("").split())
    return (now - before) / (blocks - blocks_before)


def measure(wait_capture: str, is_target: bool, options: Namespace) -> list[tuple[float, float]]:
    with Lab() as lab:
        player = lab.start("PingPong", BLOCKS_PER_SECOND if is_target else 0)
        daemon = profilers.start_daemon(lab, player if is_target else lab.start("Idle"),
                                        "--wait-capture", wait_capture)
        return alternate({"": profilers.recorder(daemon)}, lambda: ns_per_block(player, options.window / 3),
                         options.pairs)[""]


def row(wait_capture: str, options: Namespace) -> list[str]:
    target, other = measure(wait_capture, True, options), measure(wait_capture, False, options)
    return [f"`{wait_capture}`",
            f"{estimate(1e9 / without for without, _ in target).mean:,.0f}",
            f"{difference(100 * (1 - without / profiled) for without, profiled in target):.2f}",
            f"{difference(profiled - without for without, profiled in target):.0f}",
            f"{difference(profiled - without for without, profiled in other):.0f}"]


def switches(options: Namespace) -> None:
    print_table(
        "Context switches under the recorder",
        "Two threads hand over to each other on one core. The target should lose at most 3% with `resume` "
        "and 5% with `switch-out`.",
        ["Wait capture", "Blocks a second", "Throughput lost, %", "Target, ns a block",
         "Another process, ns a switch"],
        [row(wait_capture, options) for wait_capture in wait_captures()])
