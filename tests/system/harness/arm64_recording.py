"""Records an arm64 process under QEMU, for tests/recording/play.c to unwind on any CPU.

`make arm64-recording` runs this module. The recording holds no one else's files. Of a page that was mapped
from the runtime or the C library, it keeps only the words that differ from the file, which is fetched again
at a fixed version. Pages of other such files, and of the kernel's vDSO, are left out.
"""

import hashlib
import json
import lzma
import os
import struct
from pathlib import Path
from typing import Any, Iterator, NamedTuple

from harness import arm64, arm64_machine, testbed
from harness.lab import Lab
from harness.machines import in_guest
from harness.traces import SAMPLE_TYPES, Sample, Samples

RECORDING = testbed.ROOT / "tests/data/arm64-recording.json.xz"
RUNTIME = "10"
# Unlike libc6 itself, this build of it stays the same for as long as Debian 12 is served.
C_LIBRARY = "libc6-arm64-cross=2.36-8cross1"
OWN_FILES = {"Scenarios.dll", "libhelper.so"}
CHAINS = ["sort", "recursion", "throw", "null", "finally", "loop", "stubs", "small"]
CHAIN_MILLISECONDS = 250
SAMPLES_TAKEN, SAMPLES_KEPT_PER_CHAIN = 8000, 100
PAGE_BYTES = 4096
SAMPLE_HEAD = struct.Struct("<QI4x256xQ")  # the size, the thread and the pc


class Mapping(NamedTuple):
    start: int
    end: int
    rights: str
    offset: int
    path: str

    @property
    def name(self) -> str:
        return os.path.basename(self.path)

    @property
    def is_fetched(self) -> bool:
        return self.path.startswith(("/opt/", "/usr/", "[vdso]")) and self.name not in OWN_FILES


def c_library() -> Path:
    def build(folder: Path) -> None:
        testbed.run("env", "DEPENDENCIES=no", arm64.UNPACK, folder, C_LIBRARY)
    return testbed.built("libc-arm64", build, recipe=C_LIBRARY) / "usr/aarch64-linux-gnu/lib"


def fixed_files(version: str) -> dict[str, Path]:
    files = [*testbed.files_in(arm64.pack("Microsoft.NETCore.App.Runtime", version)), *c_library().iterdir()]
    return {file.name: file for file in files} | {
        "Scenarios": arm64.pack("Microsoft.NETCore.App.Host", version) / "native/apphost"}


def parse_maps(text: str) -> Iterator[Mapping]:
    for line in text.splitlines():
        span, rights, offset, _, _, *path = line.split(maxsplit=5)
        start, end = (int(number, 16) for number in span.split("-"))
        yield Mapping(start, end, rights, int(offset, 16), "".join(path))


def describe_process(folder: Path, mappings: list[Mapping], files: dict[str, Path]) -> None:
    """Writes what play.c reads of /proc/PID. A file counts as mapped only if it has the inode of the list."""
    (folder / "map_files").mkdir()
    lines = []
    for mapping in mappings:
        span, inode = f"{mapping.start:x}-{mapping.end:x}", int(mapping.path.startswith("/"))
        if mapping.name in files:
            (folder / "map_files" / span).symlink_to(files[mapping.name])
            inode = files[mapping.name].stat().st_ino
        elif inode:
            inode = next(other.start for other in mappings if other.path == mapping.path)
        lines.append(f"{span} {mapping.rights} {mapping.offset:x} 00:00 {inode} {mapping.path}\n")
    (folder / "maps").write_text("".join(lines))
    (folder / "stat").touch()
    (folder / "status").write_text("\nVmExe: 1 kB\nVmLib: 1 kB\n")


def mapping_at(mappings: list[Mapping], address: int) -> Mapping:
    return next(mapping for mapping in mappings if mapping.start <= address < mapping.end)


def page_of_file(mapping: Mapping, address: int, files: dict[str, Path]) -> bytes:
    """Zeros for a page that is from no fixed file."""
    if mapping.name not in files:
        return bytes(PAGE_BYTES)
    with files[mapping.name].open("rb") as file:
        file.seek(mapping.offset + address - mapping.start)
        return file.read(PAGE_BYTES).ljust(PAGE_BYTES, b"\0")


def exclusive_or(left: bytes, right: bytes) -> bytes:
    return (int.from_bytes(left, "little") ^ int.from_bytes(right, "little")).to_bytes(len(left), "little")


def without_bed(page: bytes) -> bytes:
    """An assembly names the folder that it was compiled in, which is the recording machine's own affair."""
    bed = bytes(testbed.BED)
    return page.replace(bed, b"/" * len(bed))


def digest(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()


def thin_samples(data: bytes, mappings: list[Mapping], threads: list[int]) -> bytes:
    by_thread: dict[int, list[bytes]] = {thread: [] for thread in threads}
    offset = 0
    while offset < len(data):
        size, thread, pc = SAMPLE_HEAD.unpack_from(data, offset)
        if thread in by_thread and mapping_at(mappings, pc).path != "[vdso]":
            by_thread[thread].append(data[offset:offset + size])
        offset += size
    return b"".join(samples[i * len(samples) // SAMPLES_KEPT_PER_CHAIN]
                    for samples in by_thread.values() for i in range(SAMPLES_KEPT_PER_CHAIN))


def record(machine: arm64_machine.Arm64Machine) -> dict[str, Any]:
    build, version = arm64.cross_build("take", "play"), testbed.full_version(RUNTIME)
    machine.install(build / "take", build / "play")
    files, library = fixed_files(version), c_library()
    with_fixed_library = ["unshare", "--mount", "sh", "-c", f'mount --bind "$0"/ld-* {arm64.GLIBC_LOADER}; '
                          'LD_LIBRARY_PATH=$0 exec "$@"', library]
    with machine.running([*with_fixed_library, *arm64.scenarios("shared", RUNTIME), "Chains"]) as target:
        for name in CHAINS:
            target.ask(f"{name} 1")  # compiles it
        orders = [*(f"{name} {CHAIN_MILLISECONDS}" for name in CHAINS), "loop 600000"]
        machine.run("rm -rf /run/recording; mkdir /run/recording; cd /run/recording; "
                    f"take {target.pid} {SAMPLES_TAKEN} & sleep 1; "
                    f"printf '%s\\n' {in_guest(orders)} >{target.input}; wait $!")
        threads = {name: int(target.read_line()) for name in CHAINS}
        mappings = list(parse_maps(machine.run(f"cat /proc/{target.pid}/maps")))
        folder = machine.take("/run/recording", machine.lab.path())
        samples = thin_samples((folder / "samples").read_bytes(), mappings, list(threads.values()))
        (folder / "samples").write_bytes(samples)

        # The guest sees the bed's files at another path and under other inode numbers.
        (machine.exchange / "samples").write_bytes(samples)
        (machine.exchange / "threads").write_bytes((folder / "threads").read_bytes())
        links = [f"ln -s /proc/{target.pid}/map_files/{mapping.start:x}-{mapping.end:x} map_files/"
                 for mapping in mappings if mapping.name in files and "x" in mapping.rights]
        machine.run("\n".join(["mkdir -p /run/recording/map_files; mv samples threads /run/recording",
                               f"cd /run/recording; cp /proc/{target.pid}/{{maps,stat,status}} .", *links,
                               f"play {target.pid} >/dev/null; mv pages /run; rm -r /run/recording"]))
        data = machine.take("/run/pages", machine.lab.path()).read_bytes()

    pages, mapped_names = {}, {mapping.name for mapping in mappings}
    for address, page in struct.iter_unpack(f"<Q{PAGE_BYTES}s", data):
        mapping = mapping_at(mappings, address)
        if mapping.name in files or not mapping.is_fetched:
            original = page_of_file(mapping, address, files)
            pages[f"{address:x}"] = exclusive_or(without_bed(page), original).hex()
    return {"runtime": version, "chains": threads, "mappings": mappings, "pages": dict(sorted(pages.items())),
            "files": {name: digest(files[name]) for name in sorted(files.keys() & mapped_names)},
            "samples": samples.hex(), "threads": (folder / "threads").read_bytes().hex()}


class Replay(NamedTuple):
    chains: dict[str, Samples]
    threads: Samples  # one for each, from when the process was stopped


def replay(lab: Lab, recording: dict[str, Any]) -> Replay:
    folder, files = lab.path(), fixed_files(recording["runtime"])
    changed = [name for name, known in recording["files"].items() if digest(files[name]) != known]
    assert not changed, f"{changed} are not the files that were recorded: run `make arm64-recording`"
    mappings = [Mapping(*fields) for fields in recording["mappings"]]
    folder.mkdir()
    describe_process(folder, mappings, files)
    for name in "samples", "threads":
        (folder / name).write_bytes(bytes.fromhex(recording[name]))
    with (folder / "pages").open("wb") as pages:
        for key, difference in recording["pages"].items():
            address = int(key, 16)
            original = page_of_file(mapping_at(mappings, address), address, files)
            pages.write(struct.pack("<Q", address) + exclusive_or(bytes.fromhex(difference), original))

    player = arm64.make_for_host("as-arm64/play")
    found = {"sample": Samples(), "thread": Samples()}
    for line in lab.run(["env", "--chdir", folder, player]).stdout.splitlines():
        kind, thread, sample_type, *frames = line.split("\t")
        found[kind].append(Sample(0, int(thread), SAMPLE_TYPES[int(sample_type)], 1, tuple(frames)))
    return Replay({name: found["sample"].on_thread(thread) for name, thread in recording["chains"].items()},
                  found["thread"])


def load() -> dict[str, Any]:
    return json.loads(lzma.decompress(RECORDING.read_bytes()))


if __name__ == "__main__":
    with Lab() as own_lab:
        made = record(arm64_machine.boot(own_lab))
    RECORDING.write_bytes(lzma.compress(json.dumps(made).encode(), preset=9 | lzma.PRESET_EXTREME))
    print(f"{RECORDING}: {RECORDING.stat().st_size >> 10} KB")
