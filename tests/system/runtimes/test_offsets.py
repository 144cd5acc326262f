"""At every address of a method, the IL offset is ClrMD's and the line is System.Reflection.Metadata's."""

import collections
import os
import re
import signal
import subprocess

import pytest

from harness import deployments, testbed, workloads

RUNTIMES = ["8", "9", "10", "11"]
TIERS = {
    "precompiled": {"DOTNET_TieredCompilation": "0"},
    "quick": {"DOTNET_ReadyToRun": "0"},
    "optimised": {"DOTNET_ReadyToRun": "0", "DOTNET_TieredCompilation": "0"},
    "with-inline-tree": {"DOTNET_ReadyToRun": "0", "DOTNET_RichDebugInfo": "1"},
}
ASP_NET = ["Microsoft.AspNetCore.Server.Kestrel.Core", "Microsoft.AspNetCore.Routing"]
WITH_EMBEDDED_PDBS = ["Microsoft.TestPlatform.CrossPlatEngine", "Microsoft.VisualStudio.TestPlatform.Common"]


def full(*values):
    return pytest.param(*values, marks=pytest.mark.full)


def compare(lab, target, with_offsets=0, with_lines=0):
    """The arguments are the least numbers of methods."""
    oracle = testbed.publish("oracle", testbed.ROOT / "tests/oracle", {}) / "Oracle.dll"
    build = os.path.relpath(testbed.BUILD, testbed.ROOT)
    testbed.run("make", "--silent", f"BUILD={build}", f"{build}/locate", cwd=testbed.ROOT)

    target.send_signal(signal.SIGSTOP)
    theirs = lab.run([testbed.runtime(), oracle, target.pid], timeout=600).stdout
    ours = subprocess.run([testbed.BUILD / "locate", str(target.pid)], input=theirs, text=True, check=True,
                          stdout=subprocess.PIPE).stdout
    methods, n_bytes = collections.defaultdict(list), 0
    for line, answer in zip(theirs.splitlines(), ours.splitlines(), strict=True):
        code, expected = line.split("\t")
        start, end, kind, method = code.split(maxsplit=3)
        methods[kind, method].append((expected, answer))
        n_bytes += int(end, 16) - int(start, 16)
    # An async method of .NET 11 is listed a second time, as a thunk whose IL is in no file.
    compared = {method: ranges for (kind, method), ranges in methods.items()
                if kind == "plain" or not all(answer.endswith("-") for _, answer in ranges)}
    assert len(methods) - len(compared) <= sum(kind == "async" for kind, _ in methods) * 3 / 4

    different = [(method, expected, answer) for method, ranges in compared.items()
                 for expected, answer in ranges if answer != expected]
    n_lines, n_offsets = (sum(any(re.search(pattern, expected) for expected, _ in ranges)
                              for ranges in compared.values()) for pattern in [r":\d+$", r" \d+$"])
    print(f"{n_bytes} addresses: {n_offsets} methods with offsets, {n_lines} with lines")
    assert not different, f"{len(different)} ranges differ: {different[:12]}"
    assert n_offsets >= with_offsets and n_lines >= with_lines


@pytest.mark.parametrize("runtime, tier", [
    ("10", "quick"), ("8", "optimised"), full("9", "quick"), full("11", "quick"), full("8", "quick"),
    full("8.0.0", "quick"), full("10.0.0", "quick"),
    full("10", "with-inline-tree"), full("11", "with-inline-tree")])
def test_the_scenarios_with_and_without_their_pdb(lab, runtime, tier):
    program = testbed.scenarios()
    copy = lab.directory / "Scenarioz.dll"
    copy.write_bytes(program.read_bytes().replace(b"\0Scenarios\0", b"\0Scenarioz\0"))
    target = lab.start("PrepareAll", 300, program, copy, runtime=runtime, env=TIERS[tier])
    compare(lab, target, with_offsets=150, with_lines=150)


@pytest.mark.full
@pytest.mark.parametrize("tier", ["precompiled", "quick", "optimised"])
@pytest.mark.parametrize("runtime", RUNTIMES)
def test_asp_net_and_libraries_with_embedded_pdbs(lab, runtime, tier):
    """Outside the shared framework's folder, ASP.NET Core counts as the application and keeps its offsets."""
    pack = testbed.package(f"Microsoft.AspNetCore.App.Runtime.linux-{testbed.ARCHITECTURE}",
                           testbed.full_version(runtime))
    sdk = max(testbed.sdk_root().glob("sdk/10.*"))
    assemblies = [*(next(pack.glob(f"runtimes/*/lib/*/{name}.dll")) for name in ASP_NET),
                  *(sdk / f"{name}.dll" for name in WITH_EMBEDDED_PDBS)]
    target = lab.start("PrepareAll", 1500, *assemblies, runtime=runtime, env=TIERS[tier])
    compare(lab, target, with_offsets=2000, with_lines=1000)


@pytest.mark.full
def test_powershell(lab):
    compare(lab, workloads.start_powershell(lab), with_offsets=3000)


@pytest.mark.full
@pytest.mark.parametrize("deployment, runtime",
                         [("ready-to-run", "9"), ("composite", "10"), ("composite", "11")])
def test_precompiled_programs(lab, deployment, runtime):
    """ClrMD lists no code of a composite image on .NET 8, so test_line_accuracy.py covers that."""
    program = deployments.published(deployment, runtime).with_suffix(".dll")
    target = lab.start("PrepareAll", 1000, program, runtime=runtime, deployment=deployment,
                       env=TIERS["precompiled"])
    compare(lab, target, with_lines=200)
