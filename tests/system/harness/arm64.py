"""The arm64 half of the test bed: Debian's packages, runtimes and test programs, all prepared on the host."""

import os
import shutil
from pathlib import Path

from harness import deployments, machines, testbed

PLATFORM = "linux-arm64"
COMPILER = "aarch64-linux-gnu-gcc"
UNPACK = testbed.ROOT / "scripts/unpack-arm64"
BUILD = os.path.relpath(testbed.BUILD, testbed.ROOT)
GLIBC_LOADER, MUSL_LOADER = Path("/lib/ld-linux-aarch64.so.1"), Path("/lib/ld-musl-aarch64.so.1")
# Where an application host holds the name of its assembly, until the SDK writes that in.
APP_HOST_PLACEHOLDER = b"c3ab8ff13720e8ad9047dd39466b3c8974e592c2fa383d4a3960714caef0c4f2"


def make(*arguments: str) -> None:
    machines.make(f"--jobs={os.cpu_count()}", f"BUILD={BUILD}", *arguments)


def cross_build(*test_programs: str) -> Path:
    """The folder that holds the two programs, and these of mk/replay.mk."""
    make("arm64", f"ARM64_PROGRAMS={' '.join(test_programs)}")
    return testbed.BUILD / "arm64"


def make_for_host(program: str) -> Path:
    make(f"{BUILD}/{program}")
    return testbed.BUILD / program


def pack(name: str, runtime: str) -> Path:
    return testbed.package(f"{name}.{PLATFORM}", testbed.full_version(runtime)) / "runtimes" / PLATFORM


def installation(runtime: str, web: bool = False) -> Path:
    """What DOTNET_ROOT names. NuGet has no `dotnet` for arm64, so each program gets a host of its own."""
    version = testbed.full_version(runtime)

    def build(folder: Path) -> None:
        for name in ["Microsoft.NETCore.App", *(["Microsoft.AspNetCore.App"] if web else [])]:
            for file in testbed.files_in(pack(f"{name}.Runtime", version)):
                place = folder / ("host/fxr" if file.name == "libhostfxr.so" else f"shared/{name}") / version
                place.mkdir(parents=True, exist_ok=True)
                shutil.copy(file, place)
    return testbed.built(f"{'web-' if web else ''}runtime-{version}-{PLATFORM}", build)


def helper_library() -> Path:
    """libhelper.so. It signs its return addresses, as the libraries of newer distributions do."""
    flags = ["-O2", "-g", "-shared", "-fPIC", "-pthread", "-D_GNU_SOURCE", "-mbranch-protection=standard"]
    sources = testbed.files_in(testbed.APPS / "native", "*.c")
    return testbed.built(f"helper-{PLATFORM}", lambda folder: testbed.run(
        COMPILER, *flags, "-o", folder / "libhelper.so", *sources), sources, flags) / "libhelper.so"


def hosted(assembly: Path) -> Path:
    """A copy of a program's folder, with the stock host that starts it on arm64. Returns that host."""
    helper = helper_library()

    def build(folder: Path) -> None:
        shutil.copytree(assembly.parent, folder, dirs_exist_ok=True)
        shutil.copy(helper, folder)
        host = (pack("Microsoft.NETCore.App.Host", "10") / "native/apphost").read_bytes()
        name = assembly.name.encode().ljust(len(APP_HOST_PLACEHOLDER), b"\0")
        (folder / assembly.stem).write_bytes(host.replace(APP_HOST_PLACEHOLDER, name))
        (folder / assembly.stem).chmod(0o755)
    return testbed.built(f"hosted-{PLATFORM}", build,
                         recipe=(assembly.parent.name, helper.parent.name)) / assembly.stem


def scenarios(deployment: str = "shared", runtime: str = "10", **variables: object) -> list[str]:
    """The command to which a scenario's name is added, as in harness.deployments."""
    env = ["env", *(f"{name}={value}" for name, value in variables.items())]
    if deployment == "shared":
        return [*env, f"DOTNET_ROOT={installation(runtime)}", str(hosted(testbed.scenarios()))]
    sources = [*testbed.files_in(testbed.APPS / "scenarios", "*.cs"), helper_library()]
    properties = deployments.PUBLISHED[deployment] | {"RuntimeIdentifier": PLATFORM}
    if "PublishAot" in properties:
        properties |= {"SysRoot": str(sysroot()), "ObjCopyName": "llvm-objcopy"}
    folder = deployments.publish(f"{deployment}-{PLATFORM}", runtime, properties, sources)
    return [*env, str(folder / "Scenarios")]


def sysroot() -> Path:
    return testbed.built(f"sysroot-{PLATFORM}", lambda folder: testbed.run(
        UNPACK, folder, "libc6-dev", "libgcc-12-dev", "zlib1g-dev"), [UNPACK])


def musl() -> Path:
    """Debian's musl as `libc.so`, with what lets the runtimes for glibc and the C++ library run on it."""
    sources = testbed.files_in(testbed.APPS / "musl")

    def build(folder: Path) -> None:
        with testbed.scratch() as root:
            testbed.run(UNPACK, root, "musl-dev", "libstdc++6")
            shutil.copy(root / "usr/lib/aarch64-linux-musl/libc.so", folder)
            for name in "libstdc++.so.6", "libgcc_s.so.1":
                shutil.copy(root / "usr/lib/aarch64-linux-gnu" / name, folder)
            # Each library asks for glibc's loader, so the missing symbols come under its name.
            testbed.run(COMPILER, "-O2", "-D_GNU_SOURCE", "-shared", "-fPIC", "-nostdinc", "-nostdlib",
                        f"-I{root}/usr/include/aarch64-linux-musl", "-o", folder / GLIBC_LOADER.name,
                        *sources)
    return testbed.built(f"musl-{PLATFORM}", build, sources)


def on_musl(command: list[str]) -> list[str]:
    """The same program with musl for its loader. The machine needs a link from MUSL_LOADER to musl()."""
    *env, program = command

    def build(folder: Path) -> None:
        shutil.copytree(Path(program).parent, folder, dirs_exist_ok=True)
        loader = bytes(MUSL_LOADER).ljust(len(bytes(GLIBC_LOADER)), b"\0")
        patched = Path(program).read_bytes().replace(bytes(GLIBC_LOADER), loader)
        (folder / Path(program).name).write_bytes(patched)
    copy = testbed.built(f"on-musl-{PLATFORM}", build, recipe=Path(program).parent.name) / Path(program).name
    # The runtimes for musl ask for larger stacks than its default by themselves.
    return [*env, f"LD_LIBRARY_PATH={musl()}", f"LD_PRELOAD={musl() / GLIBC_LOADER.name}",
            "DOTNET_DefaultStackSize=800000", "DOTNET_Thread_DefaultStackSize=800000", str(copy)]
