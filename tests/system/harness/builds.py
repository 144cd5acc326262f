"""The programs as other compilers and an older C library build them."""

import functools
import os
from pathlib import Path

from harness import testbed

OLDEST_GLIBC = "2.34"


def build(name: str, *variables: str) -> Path:
    """The folder with both programs."""
    folder = testbed.BUILD / name
    testbed.run("make", "-s", f"-j{len(os.sched_getaffinity(0))}", "-C", testbed.ROOT,
                f"BUILD={os.path.relpath(folder, testbed.ROOT)}", *variables, "all")
    return folder


@functools.cache
def with_clang(version: int) -> Path:
    return build(f"clang-{version}", f"CC=clang-{version}", f"CLANG=clang-{version}")


def with_oldest_glibc() -> Path:
    """The C library and the kernel's headers are conda-forge's, and the other libraries the machine's."""
    sysroot = testbed.built(f"sysroot-{OLDEST_GLIBC}", lambda folder: testbed.run(
        "micromamba", "create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge",
        "--root-prefix", folder / "cache", "--prefix", folder / "env",
        f"sysroot_linux-64={OLDEST_GLIBC}")) / "env/x86_64-conda-linux-gnu/sysroot"
    libraries = f"{sysroot}/usr/lib64"
    return build("old-glibc",
                 f"CPPFLAGS=-D_FORTIFY_SOURCE=2 --sysroot={sysroot} -idirafter /usr/include "
                 "-idirafter /usr/include/x86_64-linux-gnu",
                 f"LDFLAGS=--sysroot={sysroot} -B{libraries} -L{libraries} -Wl,--allow-shlib-undefined")
