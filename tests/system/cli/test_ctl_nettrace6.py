"""`nettracectl report` on the nettrace 6 of `dotnet-trace collect-linux`, with TraceEvent as the oracle."""

import collections
import random
import struct
from pathlib import Path

import pytest

from harness import testbed
from harness.ctl import Pprof, flame_data, folded, ranking, report
from harness.traces import read_trace

EVENTS = {"cpu": ["Value"], "cswitch": ["Value"],
          "ExistingProcess": ["NamespaceId", "Name", "NamespaceName"],
          "ProcessMapping": ["Id", "StartAddress", "EndAddress", "FileOffset", "FileName", "MetadataId"],
          "ProcessSymbol": ["Id", "MappingId", "StartAddress", "EndAddress", "Name"]}
EVENT_IDS = {"cpu": 1, "cswitch": 2, "ExistingProcess": 0, "ProcessMapping": 3, "ProcessSymbol": 4}
TRACE, EVENT_BLOCK, METADATA, SEQUENCE_POINT, STACKS, THREADS = range(1, 7)
TEXT_TYPE, NUMBER_TYPE, EVERY_FIELD = 23, 21, 0xDF
CODE, METHOD_BYTES = 0x7F0000000000, 0x100


def varint(value):
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + varint(value >> 7)


def string(text):
    return varint(len(text.encode())) + text.encode()


def sized(data):
    return struct.pack("<H", len(data)) + data


def block(kind, data):
    return struct.pack("<I", kind << 24 | len(data)) + data


def describe(number, name):
    fields = [sized(string(field) + bytes([TEXT_TYPE if field.endswith("Name") else NUMBER_TYPE]))
              for field in EVENTS[name]]
    provider = "Universal.Events" if name.islower() else "Universal.System"
    return sized(varint(number) + string(provider) + varint(EVENT_IDS[name]) + string(name) +
                 struct.pack("<H", len(fields)) + b"".join(fields) + sized(b""))


def write_blocks(events):
    """As collect-linux does, each batch has a sequence point and its own stacks and threads."""
    threads = {thread: index for index, thread in enumerate({(0, 0): 0} | {event[1]: 0 for event in events})}
    stacks = {stack: number for number, stack in enumerate({event[2]: 0 for event in events}, 1)}
    rows, last = [], 0
    for time, thread, stack, name, *values in events:
        payload = b"".join(sized(value.encode()) if isinstance(value, str) else varint(value)
                           for value in values)
        head = [list(EVENTS).index(name) + 1, 0, 0, 0, threads[thread], stacks[stack], time - last, 0,
                len(payload)]
        rows.append(bytes([EVERY_FIELD]) + b"".join(map(varint, head)) + payload)
        last = time
    return (block(SEQUENCE_POINT, struct.pack("<QII", events[0][0], 1, 0)) +
            block(STACKS, struct.pack("<II", 1, len(stacks)) + b"".join(
                struct.pack(f"<I{len(stack)}Q", 8 * len(stack), *stack) for stack in stacks)) +
            block(THREADS, b"".join(sized(b"".join(map(varint, [index, 2, pid, 3, tid])))
                                    for (pid, tid), index in threads.items())) +
            block(EVENT_BLOCK, struct.pack("<HHQQ", 20, 1, events[0][0], last) + b"".join(rows)))


def write_random_trace(path):
    """Two processes have different methods at the same addresses, and run and wait at random."""
    chance, events, time = random.Random(6), [], 1000
    for pid, name in (70, "Shop"), (80, "Größe"):
        events += [(time, (pid, 0), (), "ExistingProcess", pid, name, "Unknown"),
                   (time, (pid, 0), (), "ProcessMapping", pid, CODE, CODE + 0x10000, 0,
                    "/memfd:doublemapper", 0)]
        events += [(time, (pid, 0), (), "ProcessSymbol", 100 * pid + n, pid, CODE + n * METHOD_BYTES,
                    CODE + (n + 1) * METHOD_BYTES - 1,
                    f"void [{name}] {name}.Work::Step{n}(int32)[QuickJitted]")
                   for n in range(12)]
    for _ in range(900):
        time += chance.randrange(1, 2_000_000)
        pid = chance.choice([70, 80])
        stack = tuple(CODE + chance.randrange(12 * METHOD_BYTES) for _ in range(chance.randrange(1, 5)))
        sample = ("cpu", 1) if chance.random() < 0.8 else ("cswitch", 1000 * chance.randrange(1, 9000))
        events.append((time, (pid, pid + chance.randrange(3)), stack, *sample))
    header = (struct.pack("<8HQQII", 2026, 12, 2, 29, 0, 30, 0, 0, 1000, 10**9, 8, 2) +
              b"".join(map(string, ["HardwareThreadCount", "2", "ExpectedCPUSamplingRate", "1000000"])))
    path.write_bytes(b"Nettrace" + struct.pack("<III", 0, 6, 0) + block(TRACE, header) +
                     block(METADATA, sized(b"") + b"".join(describe(*row) for row in enumerate(EVENTS, 1))) +
                     b"".join(write_blocks(events[at:at + 400]) for at in range(0, len(events), 400)) +
                     block(SEQUENCE_POINT, struct.pack("<QII", time + 1, 1, 0)) + block(0, b""))


def methods_of(frames):
    """Type.Method of each managed frame, which both readers can name whatever their spelling."""
    return tuple(frame.partition("!")[2].partition("(")[0].replace("::", ".")
                 for frame in frames if "!" in frame and "(" in frame)


def assert_agrees_with_trace_event(lab, path):
    """Microseconds by stack, for the CPU and for waits. Returns the first."""
    theirs = {"cpu": collections.Counter(), "cswitch": collections.Counter()}
    for event in read_trace(path).events:
        if event.provider == "Universal.Events" and event.name in theirs:
            value = int(event.payload["Value"])
            theirs[event.name][methods_of(event.frames[::-1])] += (
                1000 * value if event.name == "cpu" else value / 1000)
    ours = {name: collections.Counter() for name in theirs}
    stacks = folded(report(lab, path, "--format", "folded", "--frames", "managed").stdout)
    for stack, weight in stacks.items():
        ours["cswitch" if stack[-1] == "[off-cpu]" else "cpu"][methods_of(stack)] += weight
    assert ours["cpu"] == theirs["cpu"]
    assert ours["cswitch"] == pytest.approx(theirs["cswitch"], abs=2)
    return ours["cpu"]


@pytest.fixture(scope="module")
def written(module_lab):
    write_random_trace(path := module_lab.path(".nettrace"))
    return path


def test_every_stack_weighs_what_trace_event_says(lab, written):
    assert len(assert_agrees_with_trace_event(lab, written)) > 300


def test_it_goes_into_every_format(lab, written):
    rows = ranking(report(lab, written, "--inclusive", "--rows", 100).stdout)
    assert rows["[Shop, pid 70]"].total + rows["[Größe, pid 80]"].total == pytest.approx(100, abs=0.02)
    report(lab, written, "-o", "a.html", "-o", "a.pb.gz")
    assert "Größe.Work.Step3" in flame_data((lab.directory / "a.html").read_text())["frames"]
    pprof = Pprof((lab.directory / "a.pb.gz").read_bytes())
    assert pprof.types[-1] == ("cpu", "nanoseconds") and len(pprof.labels["thread"]) == 6


def test_a_cut_off_file_is_mended_so_that_trace_event_reads_it(lab, written):
    (lab.directory / "cut.nettrace").write_bytes(written.read_bytes()[:-1000])
    assert "incomplete" in report(lab, "cut.nettrace", "-o", "mended.nettrace").stderr
    assert assert_agrees_with_trace_event(lab, lab.directory / "mended.nettrace")


@pytest.mark.full
def test_a_real_trace_of_collect_linux(lab):
    """These two profiles need no user_events in the kernel, and the perf map gives the names instead."""
    target = lab.start("Busy", env={"DOTNET_PerfMapEnabled": "3", "DOTNET_TieredCompilation": "0"})
    lab.callback(Path(f"/tmp/perf-{target.pid}.map").unlink)
    path = lab.path(".nettrace")
    lab.run([*testbed.tool("dotnet-trace"), "collect-linux", "-p", target.pid, "--duration", "00:00:00:02",
             "--profile", "cpu-sampling,thread-time", "-o", path],
            prefix=["unshare", "--mount", "sh", "-c",
                    'mountpoint -q "$0" || mount -t tracefs nodev "$0"; exec "$@"', "/sys/kernel/tracing"])
    target.kill()
    assert_agrees_with_trace_event(lab, path)
    name, row = next(iter(ranking(report(lab, path).stdout).items()))
    assert name == "Scenarios!Busy.Inner(int32)" and row.managed > 90
