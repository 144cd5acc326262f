"""The test bed: runtimes, stock clients and C# programs, each built when it is first asked for.

Each is kept in a folder under $TESTBED whose name holds a hash of everything it was made from. The folder
is never changed afterwards, so checkouts with different sources can share one bed.
"""

import contextlib
import fcntl
import hashlib
import json
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Callable, Iterable, Iterator

ROOT = Path(__file__).resolve().parents[3]
BUILD = Path(os.environ.get("BUILD", ROOT / "build")).resolve()
BED = Path(os.environ.get("TESTBED", BUILD / "testbed")).resolve()
APPS = ROOT / "tests/apps"
ARCHITECTURE = {"x86_64": "x64", "aarch64": "arm64"}[platform.machine()]

# Any other full version that NuGet has, such as "10.0.0", names a runtime too.
RUNTIMES = {"6": "6.0.36", "8": "8.0.31", "9": "9.0.20", "10": "10.0.12", "11": "11.0.0"}
SDK_MAJOR = 10
TOOLS = {
    "dotnet-trace": ("dotnet-trace", "10.0.750501"),
    "dotnet-trace-9": ("dotnet-trace", "9.0.661903"),
    "dotnet-stack": ("dotnet-stack", "10.0.750501"),
    "dotnet-counters": ("dotnet-counters", "10.0.750501"),
    "dotnet-gcdump": ("dotnet-gcdump", "10.0.750501"),
    "dotnet-dump": ("dotnet-dump", "10.0.750501"),
    "pwsh": ("PowerShell", "7.6.10"),
}
TRACE_EVENT = "4.0.0"
OLD_TRACE_EVENT = "3.1.8"

BUILD_ENVIRONMENT = {
    "DOTNET_CLI_TELEMETRY_OPTOUT": "1",
    "DOTNET_NOLOGO": "1",
    "DOTNET_GENERATE_ASPNET_CERTIFICATE": "false",
    "DOTNET_TieredPGO": "0",
    "MSBUILDDISABLENODEREUSE": "1",
    "UseSharedCompilation": "false",
    "NuGetAudit": "false",
}


def run(*command: object, cwd: Path | None = None) -> str:
    """Runs a build step, and shows what it printed only if it fails."""
    words = [str(word) for word in command]
    result = subprocess.run(words, cwd=cwd, env=os.environ | BUILD_ENVIRONMENT, text=True, umask=0o022,
                            stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    if result.returncode != 0:
        raise RuntimeError(f"{' '.join(words)[:200]} failed:\n{result.stdout}")
    return result.stdout


def files_in(folder: Path, pattern: str = "*") -> list[Path]:
    return sorted(path for path in folder.rglob(pattern) if path.is_file())


def built(name: str, build: Callable[[Path], object], sources: Iterable[Path] = (),
          recipe: object = "") -> Path:
    """The folder that build() fills, made again only when the sources' content or the recipe differs."""
    digest = hashlib.sha256(repr(recipe).encode())
    for source in sources:
        digest.update(source.name.encode() + hashlib.sha256(source.read_bytes()).digest())
    folder = BED / f"{name}-{digest.hexdigest()[:10]}"
    done = BED / "stamps" / f"{folder.name}.done"
    if done.exists() and folder.exists():
        return folder
    done.parent.mkdir(parents=True, exist_ok=True)
    with done.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (done.exists() and folder.exists()):
            print(f"test bed: building {name}", file=sys.stderr, flush=True)
            done.unlink(missing_ok=True)
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            build(folder)
            run("chmod", "-R", "a+rX", folder)
            done.touch()
    return folder


@contextlib.contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(dir=BED, prefix="scratch-") as folder:
        yield Path(folder)


def sdk_root() -> Path:
    dotnet = shutil.which("dotnet")
    if not dotnet:
        raise RuntimeError("the .NET SDK is not on PATH: run the tests through `make check`")
    return Path(dotnet).resolve().parent


def full_version(runtime: str) -> str:
    return RUNTIMES.get(runtime, runtime)


def package(name: str, version: str) -> Path:
    """One unpacked NuGet package, without its dependencies."""
    def build(folder: Path) -> None:
        with scratch() as work:
            (work / "fetch.csproj").write_text(
                '<Project Sdk="Microsoft.NET.Sdk">'
                "<PropertyGroup><TargetFramework>net10.0</TargetFramework></PropertyGroup>"
                f'<ItemGroup><PackageDownload Include="{name}" Version="[{version}]" /></ItemGroup>'
                "</Project>")
            run("dotnet", "restore", "--packages", folder, cwd=work)
    return built(f"{name}-{version}", build) / name.lower() / version


def runtime(version: str = "10") -> Path:
    """An installation that holds just this runtime. Returns its `dotnet` host."""
    version = full_version(version)
    platform_name = f"linux-{ARCHITECTURE}"

    def build(folder: Path) -> None:
        pack = package(f"Microsoft.NETCore.App.Runtime.{platform_name}", version) / "runtimes"
        framework = folder / "shared/Microsoft.NETCore.App" / version
        resolver = folder / "host/fxr" / version
        framework.mkdir(parents=True)
        resolver.mkdir(parents=True)
        for file in files_in(pack):
            shutil.copy(file, resolver if file.name == "libhostfxr.so" else framework)
        shutil.copy(sdk_root() / "dotnet", folder)
    return built(f"runtime-{version}-{platform_name}", build) / "dotnet"


def tool(name: str) -> list[str]:
    """The command that runs a stock tool."""
    package_name, version = TOOLS[name]
    program = "pwsh" if name == "pwsh" else package_name
    folder = built(f"{package_name}-{version}", lambda folder: run(
        "dotnet", "tool", "install", package_name, "--version", version, "--tool-path", folder, cwd=BED))
    assembly = max(path for path in folder.rglob(f"{program}.dll") if path.parent.name != "win")
    return [str(runtime()), "--roll-forward", "Major", str(assembly)]


def compiler() -> list[str]:
    """The command that runs the SDK's C# compiler."""
    assembly = max(sdk_root().glob("sdk/10.*/Roslyn/bincore/csc.dll"))
    return [str(sdk_root() / "dotnet"), str(assembly), "-nologo"]


def compile_program(assembly: Path, sources: Iterable[Path], oldest_runtime: str = "8",
                    options: Iterable[str] = (), framework: str = "Microsoft.NETCore.App") -> None:
    """Makes a program that runs on any runtime from the given one on. MSBuild would take thrice as long."""
    version = full_version(oldest_runtime)
    references = files_in(package("Microsoft.NETCore.App.Ref", version) / "ref", "*.dll")
    run(*compiler(), "-optimize", "-unsafe", "-deterministic", "-debug:portable", f"-out:{assembly}",
        *options, *(f"-r:{reference}" for reference in references), *sources)
    assembly.with_suffix(".runtimeconfig.json").write_text(json.dumps({"runtimeOptions": {
        "rollForward": "LatestMajor",
        "framework": {"name": framework, "version": f"{version.split('.')[0]}.0.0"},
        "configProperties": {"System.Globalization.Invariant": True},
    }}))


def helper_library() -> Path:
    """libhelper.so, from tests/apps/native."""
    flags = ["-O2", "-g", "-shared", "-fPIC", "-pthread", "-D_GNU_SOURCE", "-Wall", "-Werror"]
    sources = files_in(APPS / "native", "*.c")
    return built("helper", lambda folder: run("cc", *flags, "-o", folder / "libhelper.so", *sources),
                 files_in(APPS / "native"), flags) / "libhelper.so"


def scenarios() -> Path:
    """Scenarios.dll, from tests/apps/scenarios, with libhelper.so beside it."""
    sources = files_in(APPS / "scenarios", "*.cs")
    helper = helper_library()

    def build(folder: Path) -> None:
        compile_program(folder / "Scenarios.dll", sources)
        shutil.copy(helper, folder)
    return built("scenarios", build, sources, helper.parent.name) / "Scenarios.dll"


def publish(name: str, project: Path, properties: dict[str, str], more_sources: Iterable[Path] = ()) -> Path:
    """The output of `dotnet publish` for the project in a folder, which stays free of build files."""
    sources = files_in(project) + list(more_sources)

    def build(folder: Path) -> None:
        with scratch() as work:
            shutil.copytree(project, work, dirs_exist_ok=True)
            for source in more_sources:
                shutil.copy(source, work)
            run("dotnet", "publish", "--output", folder,
                *(f"-p:{key}={value}" for key, value in properties.items()), cwd=work)
    return built(name, build, sources, properties)


def reader(version: str = TRACE_EVENT) -> list[str]:
    """The command that dumps a trace as JSON, as this version of TraceEvent sees it."""
    folder = publish(f"reader-{version}", ROOT / "tests/reader", {"TraceEventVersion": version})
    return [str(runtime()), str(folder / "Reader.dll")]
