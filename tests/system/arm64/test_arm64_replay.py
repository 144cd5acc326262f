"""What can be checked of arm64 without an emulator: that it compiles, and unwinds a recorded process."""

import pytest

from harness import arm64, arm64_recording, testbed
from harness.chains import CHAINS, is_exact, is_whole


@pytest.fixture(scope="module")
def replay(module_lab):
    return arm64_recording.replay(module_lab, arm64_recording.load())


def test_both_programs_are_cross_compiled(lab):
    # Unoptimised, as that takes a third of the time. `make check-arm64` runs them as they are shipped.
    folder = f"{arm64.BUILD}/arm64-unoptimised"
    arm64.make("arm64", f"ARM64_BUILD={folder}", "CFLAGS=-O0", "CPPFLAGS=")
    for program in "nettraced", "nettracectl":
        assert "AArch64" in lab.run(["readelf", "--file-header", testbed.ROOT / folder / program]).stdout


@pytest.mark.parametrize("name", arm64_recording.CHAINS)
def test_a_recorded_chain_is_exact(replay, name):
    samples = replay.chains[name]
    wrong = samples.where(lambda sample: not is_exact(sample, CHAINS[name]))
    assert len(samples) == arm64_recording.SAMPLES_KEPT_PER_CHAIN and samples.under(CHAINS[name].shows)
    assert len(wrong) <= 0.01 * len(samples), \
        f"if the daemon now reads other memory, run `make arm64-recording`\n{wrong.describe()}"


def test_recorded_threads_have_their_type_and_stack(replay):
    [spinning], [joining] = replay.threads.under("Chains.LongLoop"), replay.threads.under("Chains.Run")
    assert (spinning.type, joining.type) == ("Managed", "External")
    assert is_whole(spinning) and is_whole(joining), replay.threads.describe(9, 60)
    assert joining.has("Thread.Join"), joining
