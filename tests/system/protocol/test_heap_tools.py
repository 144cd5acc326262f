"""dotnet-gcdump and dotnet-dump, pointed at our sockets."""

import re
import struct

import pytest

from harness import ipc, requests, testbed, wait_until

HEAP_SNAPSHOT = ipc.Provider(ipc.RUNTIME, 0x1980001, 5)


def count_orders(report):
    """Both tools give the count in the second column."""
    rows = [line.replace(",", "").split() for line in report.splitlines() if re.search(r"\bOrder( |$)", line)]
    assert rows, report[:2000]
    return [int(row[1]) for row in rows]


def test_a_blocking_buffer_gets_the_runtimes_own_answer(lab):
    """That answer is what makes dotnet-gcdump try an older command."""
    target = lab.start("Idle")
    request = requests.collect([HEAP_SNAPSHOT], version=6)[:-4] + struct.pack("<I", 1)
    sockets = lab.daemon(target).socket(target), ipc.runtime_socket(target.pid, lab.tmpdir)
    assert [requests.outcome(path, request) for path in sockets] == [ipc.UNKNOWN_COMMAND] * 2


# The tool gives up if no event has come 5 s after its start, so no other test may slow it down.
@pytest.mark.parametrize("runtime, count, config", [
    pytest.param("10", 300_000, "max-buffer = 1M\n", marks=pytest.mark.alone, id="larger than the buffer"),
    *(pytest.param(runtime, 3_000_000, "", marks=pytest.mark.full, id=f"3 million on {runtime}")
      for runtime in ["8", "10", "11"]),
])
def test_dotnet_gcdump_counts_every_object(lab, runtime, count, config):
    tool = testbed.tool("dotnet-gcdump")
    target = lab.start("Heap", count, runtime=runtime)
    daemon, output = lab.daemon(target, config=config), lab.path(".gcdump")
    lab.run([*tool, "collect", "--diagnostic-port", f"{daemon.socket(target)},connect", "--timeout", 120,
             "--output", output])
    assert count_orders(lab.run([*tool, "report", output]).stdout) == [count]
    assert daemon.status()["clients"]["events_lost"] == 0


@pytest.mark.full
def test_a_heap_dump_that_is_not_read_holds_up_the_runtime_only_for_a_while(lab):
    target = lab.start("Heap", 300_000)
    daemon = lab.daemon(target, config="max-buffer = 1M\n")
    lab.enter_context(requests.start(daemon.socket(target), requests.collect([HEAP_SNAPSHOT]))[0])
    wait_until(lambda: daemon.status()["clients"]["events_lost"], "the stream to be read on")
    target.popen.stdin.close()
    assert target.wait() == 0


def test_dotnet_dump_writes_a_dump_that_holds_every_object(lab):
    tool = testbed.tool("dotnet-dump")
    target = lab.start("Heap", 1234)
    daemon, output = lab.daemon(target), lab.path(".dmp")
    lab.run([*tool, "collect", "--diagnostic-port", f"{daemon.socket(target)},connect", "--type", "Heap",
             "--output", output])
    daemon.wait_for_log("relaying the dump command")
    report = lab.run([*tool, "analyze", output, "-c", "dumpheap -stat", "-c", "exit"],
                     env={"HOME": str(lab.directory)}).stdout
    assert count_orders(report) == [1234]
