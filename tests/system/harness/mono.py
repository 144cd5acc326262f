"""Both versions of Mono, and the program of tests/apps/mono in each of the ways that Mono runs one."""

import os
import shutil
from pathlib import Path
from typing import Any, Iterable

from harness import testbed
from harness.lab import Lab
from harness.processes import Process

VERSIONS = ["6.8", "6.12"]
SOURCES = testbed.APPS / "mono"

# Loads Mono into itself when it is told to, as a game engine does.
HOST = """
import ctypes, os, sys
print("waiting", flush=True)
os.read(0, 1)
library, prefix, program = [os.fsencode(word) for word in sys.argv[1:]]
mono = ctypes.CDLL(os.fsdecode(library), ctypes.RTLD_GLOBAL)
mono.mono_jit_init.restype = mono.mono_domain_assembly_open.restype = ctypes.c_void_p
mono.mono_set_dirs(prefix + b"/lib", b"/etc" if prefix == b"/usr" else prefix + b"/etc")
mono.mono_config_parse(None)
domain = ctypes.c_void_p(mono.mono_jit_init(program))
assembly = ctypes.c_void_p(mono.mono_domain_assembly_open(domain, program))
mono.mono_jit_exec(domain, assembly, 1, (ctypes.c_char_p * 1)(program))
"""

USINGS = "using System; using System.Collections.Generic; using System.Threading.Tasks;"
CLASS = """
public class CNUMBER<T> where T : IComparable<T> {
    readonly Dictionary<string, List<T>> groups = new Dictionary<string, List<T>>();
    public IEnumerable<T> Above(T limit) {
        foreach (var group in groups)
            foreach (T item in group.Value.FindAll(each => each.CompareTo(limit) > 0))
                yield return item;
    }
    public async Task<string> Describe(int depth) {
        try { await Task.Delay(depth); }
        catch (Exception error) when (depth > NUMBER) { return error.Message; }
        switch (depth % 3) { case 0: return $"{depth:x} of {groups.Count}"; default: break; }
        return await new CBEFORE<long>().Describe(depth - 1) ?? nameof(groups);
    }
}
"""


def prefix(version: str) -> Path:
    """6.8 is Debian's, and 6.12 is conda-forge's."""
    if version == "6.8":
        return Path("/usr")
    return testbed.built(f"mono-{version}", lambda folder: testbed.run(
        "micromamba", "create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge",
        "--prefix", folder / "env", f"mono={version}")) / "env"


def launcher(version: str, name: str = "mono") -> Path:
    return prefix(version) / "bin" / name


def program() -> Path:
    """The SDK compiles it, because Mono's own compiler writes no portable PDB."""
    sources = [*testbed.files_in(SOURCES), testbed.APPS / "scenarios/CommonChains.cs"]
    helper = testbed.helper_library()

    def build(folder: Path) -> None:
        testbed.run(*testbed.compiler(), "-optimize", "-unsafe", "-deterministic", "-debug:portable",
                    f"-r:{prefix('6.8')}/lib/mono/4.5/mscorlib.dll", f"-out:{folder}/Game.exe", *sources)
        shutil.copy(helper, folder)
    return testbed.built("mono-program", build, sources, helper.parent.name) / "Game.exe"


def precompiled(version: str) -> Path:
    """A copy of the program, with the image that this Mono compiles of it."""
    original = program()

    def build(folder: Path) -> None:
        shutil.copytree(original.parent, folder, dirs_exist_ok=True)
        testbed.run(launcher(version), "--aot", folder / original.name, cwd=folder)
    return testbed.built(f"mono-program-aot-{version}", build, [], original.parent.name) / original.name


def start(lab: Lab, version: str, form: str = "jit", flags: Iterable[str] = (), **options: Any) -> Process:
    """`form` is "jit", "aot" or "boehm". The options are those of Lab.spawn()."""
    process = lab.spawn([launcher(version, "mono-boehm" if form == "boehm" else "mono"), *flags,
                         precompiled(version) if form == "aot" else program()], **options)
    process.expect("ready")
    return process


def start_host(lab: Lab, version: str) -> Process:
    """It loads Mono once it gets an empty line, and then says "ready"."""
    process = lab.spawn(["/usr/bin/python3", "-c", HOST, prefix(version) / "lib/libmonosgen-2.0.so.1",
                         prefix(version), program()])
    process.expect("waiting")
    return process


def line_of(file: str, comment: str) -> int:
    """The number of the line that ends with this comment."""
    [number] = [number for number, text in enumerate((SOURCES / file).read_text().splitlines(), 1)
                if text.endswith(f"// {comment}")]
    return number


def write_sources(path: Path, n_classes: int) -> None:
    """C# that takes a compiler through generics, lambdas, iterators and async methods."""
    path.write_text(USINGS + "".join(
        CLASS.replace("NUMBER", str(number)).replace("BEFORE", str(max(number - 1, 0)))
        for number in range(n_classes)))


def start_compiler(lab: Lab, version: str, flags: Iterable[str] = ()) -> tuple[Process, Path]:
    """mcs, and the pipe from which it waits to read its arguments."""
    arguments = lab.path(".rsp")
    os.mkfifo(arguments)
    return lab.spawn([launcher(version), *flags, prefix(version) / "lib/mono/4.5/mcs.exe",
                      f"@{arguments}"]), arguments
