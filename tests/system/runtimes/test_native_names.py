"""Native and kernel frames under a .NET caller: symbols, debug files, and libraries that change."""

import re
import shutil
import time
from pathlib import Path

import pytest

from harness import containers, wait_until

CHAIN = ["hidden_work", "shop::Cart::total", "fixture_run"]
UNNAMED = re.compile(r"lib\.so\+0x[0-9a-f]+")
BUILD_ID_PATH = ".build-id/f1/c50123456789abcdef0123456789abcdef0123.debug"


def folder_with(lab, files):
    """A new folder that holds each fixture under the name before it."""
    folder = lab.path()
    for name, fixture in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(containers.fixtures() / fixture, folder / name)
    return folder


def leaf_names(sample, count):
    """Below any interrupt that the sample caught."""
    frames = [frame.partition("!.") for frame in sample.frames]
    return [name for module, _, name in frames if module != "kernel"][:count]


def hot_chain(daemon, pid):
    """The three leaf frames that nearly all samples share, under an unbroken managed caller."""
    samples = daemon.trace(pid, 0.7, "mode=cpu").samples.running().under("fixture_run")
    assert samples.under("InLibrary.Run") == samples and not samples.under("[truncated]"), samples.describe()
    chains = [leaf_names(sample, 3) for sample in samples]
    chain = max(chains, key=chains.count)
    assert chains.count(chain) > 0.95 * len(chains), samples.describe()
    return chain


@pytest.mark.parametrize("files", [
    pytest.param({"lib.so": "full.so"}, id="symtab"),
    pytest.param({"lib.so": "stripped.so", "lib.so.dbg": "stripped.so.dbg"}, id="dotnet-symbol"),
    pytest.param({"lib.so": "linked.so", ".debug/linked.debug": "linked.debug"}, id="debug-link"),
])
def test_functions_are_named_and_demangled(lab, daemon, cgroup, files):
    target = lab.start("InLibrary", folder_with(lab, files) / "lib.so", cgroup=cgroup)
    assert hot_chain(daemon, target.pid) == CHAIN


def test_a_debug_file_is_found_by_build_id_inside_a_container(lab, daemon, cgroup):
    folder = folder_with(lab, {"lib.so": "stripped.so", f"debug/{BUILD_ID_PATH}": "stripped.so.dbg"})
    libraries = [word for path in Path("/usr/lib").glob("*-linux-gnu") for word in ["--ro-bind", path, path]]
    target = containers.start(lab, "InLibrary", "/lib.so", cgroup=cgroup, mounts=[
        "--ro-bind", folder / "lib.so", "/lib.so",
        "--tmpfs", "/usr/lib", *libraries, "--ro-bind", folder / "debug", "/usr/lib/debug"])
    assert hot_chain(daemon, containers.innermost(target)) == CHAIN


@pytest.mark.full
def test_a_stripped_function_adds_up_until_its_debug_file_arrives(lab, daemon, cgroup):
    folder = folder_with(lab, {"lib.so": "stripped.so", "lib.so.dbg": "other.so"})
    target = lab.start("InLibrary", folder / "lib.so", cgroup=cgroup)
    leaf, *callers = hot_chain(daemon, target.pid)
    assert UNNAMED.fullmatch(leaf) and callers == CHAIN[1:]
    assert "of another build" in daemon.wait_for_log(f"{folder}/lib.so.dbg")

    shutil.copy(containers.fixtures() / "stripped.so.dbg", folder / "lib.so.dbg")
    wait_until(lambda: daemon.trace(target, 0.3).samples.under(CHAIN[0]), "names from the new debug file")
    assert hot_chain(daemon, target.pid) == CHAIN


@pytest.mark.parametrize("may_open_deleted_files", [True, False])
def test_a_library_that_was_replaced_on_disk_keeps_its_own_names(lab, may_open_deleted_files):
    library = folder_with(lab, {"lib.so": "full.so"}) / "lib.so"
    target = lab.start("InLibrary", library)
    library.unlink()
    shutil.copy(containers.fixtures() / "other.so", library)
    prefix = [] if may_open_deleted_files else ["setpriv", "--bounding-set=-checkpoint_restore"]
    leaf, *callers = hot_chain(lab.daemon(target, prefix=prefix), target.pid)
    assert callers == CHAIN[1:]
    assert leaf == CHAIN[0] if may_open_deleted_files else UNNAMED.fullmatch(leaf)


def test_libraries_that_take_turns_at_one_address_are_not_confused(lab, daemon, cgroup):
    first, second = containers.fixtures() / "full.so", containers.fixtures() / "other.so"
    target = lab.start("InLibrary", first, cgroup=cgroup)
    session = daemon.session(target, "mode=cpu")
    turns = []
    for library, name in [(second, "second_work"), (first, "hidden_work")] * 2:
        asked = time.monotonic_ns()
        assert target.ask(library) == "ready"
        turns.append((asked, time.monotonic_ns(), name))
        time.sleep(0.5)
    turns.append((time.monotonic_ns(), None, None))
    trace = session.finish()

    for (_, begin, name), (end, _, _) in zip(turns, turns[1:]):
        # A tick's place on the grid is up to an interval from its instant.
        samples = trace.samples.running().where(
            lambda sample: begin + 2e6 < trace.sync_ticks + sample.time * 1e6 < end - 2e6)
        assert samples.under("_work") == samples.under(name), samples.describe()
    assert trace.samples.under("second_work") and trace.samples.under("hidden_work")


@pytest.mark.parametrize("may_read_addresses", [True, False])
def test_kernel_frames(lab, may_read_addresses):
    target = lab.start("ReadZeros")
    hide = ["unshare", "--mount", "sh", "-c", 'mount --bind /dev/null /proc/kallsyms && exec "$@"', "sh"]
    daemon = lab.daemon(target, prefix=[] if may_read_addresses else hide)
    samples = daemon.trace(target, 0.7, "mode=cpu").samples.running().under("ReadZeros.Fill")
    if may_read_addresses:
        assert samples.share("kernel!.vfs_read") > 50, samples.describe()
    else:
        assert samples.share("kernel!.[kernel]") > 50, samples.describe()
        assert max(sum("kernel!" in frame for frame in sample.frames) for sample in samples) == 1
        assert "CAP_SYSLOG" in daemon.log
