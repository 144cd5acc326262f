"""Stock readers, old and new, name every kind of frame and give weight to samples alone."""

import pytest

from harness import clients
from harness.traces import read_trace


@pytest.fixture(scope="module")
def trace(module_lab):
    """With nothing recorded, since= makes the daemon write a notice ahead of the samples."""
    target = module_lab.start("Idle")
    return module_lab.daemon(target).trace(target, 0.5, "since=1s")


@pytest.mark.parametrize("version", ["3.1.8", None])
def test_trace_event_names_every_kind_of_frame(trace, version):
    samples = (read_trace(trace.path, version) if version else trace).samples
    frames = samples.under("Idle.Wait")[0].frames
    assert frames[0] == "nettraced!.[blocked]"
    assert "Scenarios!Idle.Wait()" in frames
    assert "System.Private.CoreLib!System.Threading.Thread.Sleep(int32)" in frames
    assert {"libc.so.6", "libcoreclr.so", "kernel"} <= {frame.partition("!")[0] for frame in frames}
    assert not samples.under("?!?") and not samples.under("ManagedModule")


@pytest.mark.parametrize("tool", ["dotnet-trace", pytest.param("dotnet-trace-9", marks=pytest.mark.full)])
def test_our_own_events_have_no_weight_in_top_n(module_lab, trace, tool):
    assert all(trace.counts[f"Nettraced/{name}"] > 0 for name in ["Notice", "Source", "EventID(4)"])
    names = [row.name for row in clients.top_n(module_lab, trace.path, "--inclusive", count=1000, tool=tool)]
    assert "nettraced!.[blocked]" in names
    assert not [name for name in names if name.startswith(("EventData", "EventName"))]


def test_speedscope_has_the_same_names(module_lab, trace):
    names = {frame["name"] for frame in clients.speedscope(module_lab, trace.path)["shared"]["frames"]}
    assert set(trace.samples.under("Idle.Wait")[0].frames) <= names
