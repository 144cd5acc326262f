"""The measuring instruments, checked against the runtime's own sampler."""

import time

import pytest

from harness import NOBODY, clients, ipc, read_trace


@pytest.fixture(scope="module")
def runtime_trace(module_lab):
    target = module_lab.start("Busy", user=NOBODY, cgroup=module_lab.cgroup())
    session = module_lab.direct_session(target, [ipc.sampler()], rundown=True)
    time.sleep(0.5)
    path = session.stop()
    target.kill()
    return target, read_trace(path)


def test_reader_sees_the_runtimes_own_samples(runtime_trace):
    target, trace = runtime_trace
    assert (trace.pid, trace.sampling_rate, trace.lost) == (target.pid, 1_000_000, 0)
    assert "Busy.Inner(int32)" in trace.methods
    main = trace.samples.on_thread(target.pid)
    assert main.share("Scenarios!Busy.Run(class System.String[])") > 90, main.describe()
    assert trace.weighed.on_thread(target.pid).weight == pytest.approx(main.weight, rel=0.02)


def test_reader_agrees_with_top_n(module_lab, runtime_trace):
    _, trace = runtime_trace
    row = next(row for row in clients.top_n(module_lab, trace.path, "--inclusive") if "Busy.Run" in row.name)
    assert row.inclusive == pytest.approx(trace.weighed.share("Busy.Run"), abs=1)


def test_reader_refuses_a_cut_file(lab, runtime_trace):
    cut = lab.path(".nettrace")
    cut.write_bytes(runtime_trace[1].path.read_bytes()[:-100])
    with pytest.raises(ValueError):
        read_trace(cut)
