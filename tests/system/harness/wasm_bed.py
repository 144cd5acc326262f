"""The test bed's browser-wasm apps, whose runtime is linked again to include EventPipe.

The SDK links it as it does for any user, with the packs of its wasm-tools workload. Those are laid out in the
bed, so the SDK itself is not changed. Emscripten is conda-forge's, behind three packs that only point to it.
"""

import json
import shutil
from pathlib import Path

from harness import testbed

PROJECTS = ["browser", "blazor"]  # in tests/apps
EMSCRIPTEN = "3.1.58"
PLATFORM = f"linux-{testbed.ARCHITECTURE}"
REAL_PACKS = ["Microsoft.NET.Runtime.WebAssembly.Sdk.net10", "Microsoft.NET.Runtime.MonoTargets.Sdk.net10",
              "Microsoft.NETCore.App.Runtime.AOT.Cross.net10.browser-wasm"]
EMSCRIPTEN_PACKS = [f"Microsoft.NET.Runtime.Emscripten.{part}.net10" for part in ("Sdk", "Node", "Cache")]
EMSCRIPTEN_PROPERTIES = """<Project>
  <PropertyGroup>
    <EmscriptenSdkToolsPath>{env}/</EmscriptenSdkToolsPath>
    <EmscriptenNodeToolsPath>{env}/</EmscriptenNodeToolsPath>
    <EmscriptenUpstreamBinPath>{env}/bin/</EmscriptenUpstreamBinPath>
    <EmscriptenUpstreamEmscriptenPath>{env}/bin/</EmscriptenUpstreamEmscriptenPath>
    <EmccExtraLDFlags>--pre-js {older_names}</EmccExtraLDFlags>
    <WasmCachePath>{cache}</WasmCachePath>
  </PropertyGroup>
  <ItemGroup><EmscriptenPrependPATH Include="{env}/bin" /></ItemGroup>
</Project>"""
# The runtime was built for Emscripten 3.1.56, and uses two variables that 3.1.58 renamed.
OLDER_NAMES = "var _scriptDir = _scriptName; Module.ready = readyPromise;"


def emscripten() -> Path:
    return testbed.built(f"emscripten-{EMSCRIPTEN}", lambda folder: testbed.run(
        "micromamba", "create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge",
        "--root-prefix", folder / "cache", "--prefix", folder / "env", f"emscripten={EMSCRIPTEN}")) / "env"


def find_pack(alias: str) -> tuple[str, str]:
    """The name and version of the package that the SDK's manifests mean by an alias."""
    manifests = sorted(testbed.sdk_root().glob("sdk-manifests/10.*/*.current/*/WorkloadManifest.json"))
    packs = {name: pack for path in manifests for name, pack in json.loads(path.read_text())["packs"].items()}
    pack = packs[alias]
    return pack["alias-to"].get("any") or pack["alias-to"][PLATFORM], pack["version"]


def lay_out_workload(root: Path) -> None:
    root.mkdir()
    (root / "older.js").write_text(OLDER_NAMES)
    properties = EMSCRIPTEN_PROPERTIES.format(env=emscripten(), cache=root / "cache",
                                              older_names=root / "older.js")
    for alias in REAL_PACKS + EMSCRIPTEN_PACKS:
        name, version = find_pack(alias)
        pack = root / "packs" / name / version
        pack.parent.mkdir(parents=True)
        if alias in REAL_PACKS:
            pack.symlink_to(testbed.package(name, version))
            continue
        (pack / "Sdk").mkdir(parents=True)
        (pack / "Sdk/Sdk.targets").write_text("<Project />")
        (pack / "Sdk/Sdk.props").write_text(properties)


def app(name: str) -> Path:
    """The folder to serve for one of PROJECTS. They are built together, to compile Emscripten's libc once."""
    def build(folder: Path) -> None:
        with testbed.scratch() as work:
            lay_out_workload(work / "workload")
            for project in PROJECTS:
                shutil.copytree(testbed.APPS / project, work / project)
                testbed.run("env", f"DOTNETSDK_WORKLOAD_PACK_ROOTS={work / 'workload'}",
                            "dotnet", "publish", "--output", folder / project, cwd=work / project)
    sources = [file for project in PROJECTS for file in testbed.files_in(testbed.APPS / project)]
    return testbed.built("wasm", build, sources, [EMSCRIPTEN, OLDER_NAMES]) / name / "wwwroot"
