"""Machines, processes and kernel stacks that are larger than the daemon takes."""

import sys
from pathlib import Path

import pytest

from harness import deployments, wait_until
from harness.daemon import NETTRACED


def reading(lab, path, text):
    """Words that run a command which finds this text in that file, while nobody else does."""
    (file := lab.path()).write_text(text)
    return ["unshare", "--mount", "sh", "-c", 'mount --bind "$0" "$1" && shift && exec "$@"', file, path]


def test_too_many_cpus_are_refused_at_the_start(lab):
    result = lab.run([NETTRACED, "--config", "/dev/null", "--runtime-dir", lab.path(), "--no-record",
                      "--state-dir", lab.path(), "--pid", lab.spawn(["cat"]).pid], check=False,
                     prefix=reading(lab, "/sys/devices/system/cpu/possible", "0-1024\n"))
    assert result.returncode == 1
    assert "may have 1025 CPUs" in result.stderr and "nr_cpus=1024" in result.stderr


def test_memory_follows_the_online_cpus_and_not_the_possible_ones(lab):
    target = lab.start("Busy")
    usual = lab.daemon(target).status()["memory"]["bpf_bytes"]
    daemon = lab.daemon(target, prefix=reading(lab, "/sys/devices/system/cpu/possible", "0-1023\n"))
    assert daemon.status()["memory"]["bpf_bytes"] < usual + (8 << 20)
    assert daemon.trace(target, 0.3).samples.running().under("Busy.Inner")


def test_a_process_with_too_many_mappings_is_left_alone(lab):
    crowded, bystander = lab.start("Idle"), lab.start("Idle")
    maps = Path(f"/proc/{crowded.pid}/maps")
    pages = "".join(f"{page:x}000-{page + 1:x}000 ---p 0 0:0 0 \n" for page in range(1 << 20))
    daemon = lab.daemon(crowded, bystander, prefix=reading(lab, maps, pages + maps.read_text()))
    assert "over 1048576 mappings" in daemon.wait_for_log(f"pid {crowded.pid} is not traced")
    assert daemon.trace(bystander, 0.1).samples.under("Idle.Wait")


def start_with_thread(lab, set_up, code):
    """A target with its own mounts and network, where a Python thread runs `code`, and that thread's id."""
    program = ("import threading\n"
               f"thread = threading.Thread(target=exec, args=[{code!r}, {{}}], daemon=True)\n"
               f"thread.start()\nprint(thread.native_id)\n{deployments.LATE_HOST}")
    target = lab.spawn([sys.executable, "-c", program, *deployments.command(), "Idle"],
                       prefix=["unshare", "--mount", "--net", "sh", "-ec", f'{set_up}\nexec "$@"', "sh"])
    thread = int(target.read_line())
    target.tell("load")
    target.expect("ready")
    return target, thread


def kernel_frames(sample):
    return [frame.partition("!.")[2] for frame in sample.frames if frame.startswith("kernel!")]


WAIT_IN_FOUR_WAYS = """
import select, threading, time
while True:
    time.sleep(0.002)
    select.poll().poll(2)
    select.epoll().poll(0.002)
    threading.Event().wait(0.002)
"""


def test_short_waits_of_different_kinds_each_have_their_own_kernel_frames(lab):
    target, thread = start_with_thread(lab, "", WAIT_IN_FOUR_WAYS)
    samples = lab.daemon(target).trace(target, 2).samples.on_thread(thread).under("[blocked]")
    calls = {"clock_nanosleep": "sys_clock_nanosleep", "poll": "sys_poll", "epoll_wait": "sys_epoll_wait",
             "PyThread_acquire_lock": "sys_futex"}
    for function, in_kernel in calls.items():
        waits = samples.where(lambda sample: any(f"!.{function}" in frame for frame in sample.frames
                                                 if not frame.startswith("kernel!"))).under("sys_")
        assert len(waits) > 30 and waits.share(in_kernel) == 100, samples.describe()


TWO_OVERLAYS_ON_EXT4 = """
mkdir disk empty other middle top
truncate --size=4M image && mkfs.ext4 -q image && mount -o loop image disk
head -c 4096 /dev/zero >disk/file && sync disk/file
mount -t overlay -o lowerdir=disk:empty none middle
mount -t overlay -o lowerdir=middle:other none top
"""
READ_INTO_A_PAGE_THAT_NEVER_COMES = """
import ctypes, fcntl, mmap, os, struct
userfaultfd, uffdio_api, uffdio_register, api, missing = 323, 0xc018aa3f, 0xc020aa00, 0xaa, 1
faults, page = ctypes.CDLL(None).syscall(userfaultfd, 0), mmap.mmap(-1, 4096)
fcntl.ioctl(faults, uffdio_api, struct.pack("3Q", api, 0, 0))
address = ctypes.addressof(ctypes.c_char.from_buffer(page))
fcntl.ioctl(faults, uffdio_register, struct.pack("4Q", address, 4096, missing, 0))
os.readv(os.open("top/file", os.O_DIRECT), [page])
"""


@pytest.mark.full
def test_a_parked_thread_keeps_its_innermost_kernel_frames_and_its_own(lab):
    target, thread = start_with_thread(lab, TWO_OVERLAYS_ON_EXT4, READ_INTO_A_PAGE_THAT_NEVER_COMES)
    stack = Path(f"/proc/{target.pid}/task/{thread}/stack")
    wait_until(lambda: "handle_userfault" in stack.read_text(), "the page fault")
    whole = [line.split()[1].partition("+")[0] for line in stack.read_text().splitlines()]
    assert len(whole) > 24
    samples = lab.daemon(target).trace(target, 0.3).samples.on_thread(thread).under("[blocked]")
    assert {tuple(kernel_frames(sample)) for sample in samples} == {tuple(whole[:24])}
    assert samples.share("libc.so") == 100 and not samples.under("[truncated]")


TUNNELS_IN_TUNNELS = """
ip link set lo up
ip address add 10.0.0.1/24 dev lo
for level in 1 2 3 4; do
    ip link add tunnel$level type vxlan id $level remote 10.$((level - 1)).0.2 dstport 4789
    ip link add bridge$level type bridge
    for device in tunnel$level bridge$level; do
        tc qdisc add dev $device root tbf rate 10gbit burst 1mb limit 1mb
        ip link set $device up
    done
    ip link set tunnel$level master bridge$level
    ip address add 10.$level.0.1/24 dev bridge$level
    ip neighbour add 10.$level.0.2 lladdr 02:00:00:00:00:01 dev bridge$level
done
"""
SEND_THROUGH_THEM = """
import socket
sender = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
while True:
    sender.sendto(b"x", ("10.4.0.2", 9))
"""


@pytest.mark.full
def test_a_running_thread_keeps_its_innermost_kernel_frames_and_its_own(lab):
    target, thread = start_with_thread(lab, TUNNELS_IN_TUNNELS, SEND_THROUGH_THEM)
    daemon = lab.daemon(target)

    def trace_cut_stacks():
        samples = daemon.trace(target, 0.5, "mode=cpu").samples.on_thread(thread).under("vxlan_xmit")
        rootless = samples.where(lambda sample: not sample.has("entry_SYSCALL"))
        return rootless.where(lambda sample: len(kernel_frames(sample)) >= 64)
    cut = wait_until(trace_cut_stacks, "a stack that is too deep")
    assert {len(kernel_frames(sample)) for sample in cut} == {64}
    assert cut.share("libc.so") == 100 and not cut.under("[truncated]"), cut.describe(depth=80)
