"""The source builds with the compilers, C libraries and tools of today's distributions."""

import re
import shutil

import pytest

from harness import builds, testbed
from harness.daemon import NETTRACECTL, NETTRACED


def newest_glibc_needed(program):
    versions = re.findall(r"GLIBC_(\d+)\.(\d+)", testbed.run("objdump", "--dynamic-syms", program))
    return max((int(major), int(minor)) for major, minor in versions)


def assert_traces(lab, folder):
    target = lab.start("Busy")
    daemon = lab.daemon(target, program=folder / "nettraced")
    samples = daemon.trace(target, 1).samples.on_thread(target.pid).running()
    assert samples.share("Busy.Inner") > 90 and samples.type_share("Managed") > 90, samples.describe()
    assert "Scenarios" in lab.run([folder / "nettracectl", "--runtime-dir", daemon.runtime_dir, "ps"]).stdout


@pytest.mark.parametrize("program", [NETTRACED, NETTRACECTL], ids=lambda path: path.name)
def test_no_function_is_newer_than_the_oldest_supported_glibc(program):
    # A newer glibc swaps in its own variants of strtol, sscanf and fmod, which the source never names.
    symbols = re.findall(r"GLIBC_2\.(\d+)\S*\s+(\w+)", testbed.run("objdump", "--dynamic-syms", program))
    assert len(symbols) > 50
    assert [name for minor, name in symbols if int(minor) > 34 and not re.match("__isoc23_|fmod", name)] == []


def test_a_bpftool_that_is_only_a_wrapper_is_passed_over(lab):
    (wrapper := lab.directory / "bpftool").write_text("#!/bin/sh\necho 'not found for this kernel'; exit 2\n")
    wrapper.chmod(0o755)
    folder = lab.path()
    make = ["make", "-s", "-C", testbed.ROOT, f"BUILD={folder}", f"{folder}/generated/nettraced.skel.h"]
    result = lab.run([*make, f"BPFTOOL_CANDIDATES={wrapper}"], check=False)
    assert result.returncode != 0 and "linux-tools-generic" in result.stderr
    lab.run(make, env={"PATH": f"{lab.directory}:/usr/bin:/bin"})
    assert "nettraced_bpf__load" in (folder / "generated/nettraced.skel.h").read_text()


@pytest.mark.full
@pytest.mark.parametrize("version", [14, 19])
def test_clang(lab, version):
    assert_traces(lab, builds.with_clang(version))


@pytest.mark.full
def test_the_oldest_supported_glibc(lab):
    if not shutil.which("micromamba"):
        pytest.skip("micromamba is needed to fetch an old glibc from conda-forge")
    folder = builds.with_oldest_glibc()
    assert newest_glibc_needed(folder / "nettraced") <= (2, 34)
    assert newest_glibc_needed(folder / "nettracectl") <= (2, 34)
    assert_traces(lab, folder)
