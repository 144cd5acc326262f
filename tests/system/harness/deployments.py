"""The scenario program in each of the forms in which .NET programs are shipped."""

import shutil
from pathlib import Path

from harness import testbed

SELF_CONTAINED = {"SelfContained": "true"}
PUBLISHED = {
    "framework-dependent": {"SelfContained": "false"},
    "self-contained": SELF_CONTAINED,
    "single-file": SELF_CONTAINED | {"PublishSingleFile": "true"},
    "single-file-compressed": SELF_CONTAINED | {"PublishSingleFile": "true",
                                                "EnableCompressionInSingleFile": "true"},
    "ready-to-run": SELF_CONTAINED | {"PublishReadyToRun": "true"},
    "composite": SELF_CONTAINED | {"PublishReadyToRun": "true", "PublishReadyToRunComposite": "true"},
    "musl": SELF_CONTAINED | {"RuntimeIdentifier": f"linux-musl-{testbed.ARCHITECTURE}"},
    "native-aot": {"PublishAot": "true", "StripSymbols": "false"},
    "native-aot-stripped": {"PublishAot": "true", "StripSymbols": "true"},
    "native-aot-no-debugger": {"PublishAot": "true", "StripSymbols": "false", "DebuggerSupport": "false"},
    "native-aot-events": {"PublishAot": "true", "StripSymbols": "false", "EventSourceSupport": "true"},
}

# Loads the runtime into itself when it is told to, as a game engine or a web server with a plug-in does.
LATE_HOST = """
import ctypes, glob, os, sys
print("waiting", flush=True)
sys.stdin.readline()
host, *arguments = [os.fsencode(word) for word in sys.argv[1:]]
root = os.path.dirname(host)
resolver = ctypes.CDLL(os.fsdecode(glob.glob(root + b"/host/fxr/*/libhostfxr.so")[0]))
argv = (ctypes.c_char_p * (1 + len(arguments)))(host, *arguments)
resolver.hostfxr_main_startupinfo(len(argv), argv, host, root, host + b".dll")
"""


def publish(name: str, runtime: str, properties: dict[str, str], sources: list[Path]) -> Path:
    version = testbed.full_version(runtime)
    pins = {
        # The SDK cannot target a newer framework, but a program for its own runs on the newer packs.
        "PinnedMajor": str(min(int(version.split(".")[0]), testbed.SDK_MAJOR)),
        "PinnedVersion": version,
        "RuntimeIdentifier": f"linux-{testbed.ARCHITECTURE}",
    }
    return testbed.publish(f"{name}-{version}", testbed.APPS / "deployment", pins | properties, sources)


def published(deployment: str, runtime: str) -> Path:
    sources = [*testbed.files_in(testbed.APPS / "scenarios", "*.cs"), testbed.helper_library()]
    return publish(deployment, runtime, PUBLISHED[deployment], sources) / "Scenarios"


def guest(runtime: str, library: bool = False) -> Path:
    """tests/apps/guest, compiled by NativeAOT: far quicker to build than the scenarios."""
    properties = PUBLISHED["native-aot"] | {"AssemblyName": "Guest"}
    if library:
        properties |= {"OutputType": "Library", "NativeLib": "Shared"}
    folder = publish("guest", runtime, properties, testbed.files_in(testbed.APPS / "guest"))
    return next(folder.glob("*Guest.so")) if library else folder / "Guest"


def host() -> Path:
    """The C program of tests/apps/host, which loads runtimes as it is told to."""
    source = testbed.APPS / "host/host.c"
    flags = ["-O2", "-g", "-pthread", "-D_GNU_SOURCE", "-Wall", "-Werror"]
    return testbed.built("host", lambda folder: testbed.run("cc", *flags, "-o", folder / "host", source),
                         [source], flags) / "host"


def old_runtime_program(runtime: str) -> Path:
    """Only the basic scenarios: the others use what .NET 8 added."""
    sources = [testbed.APPS / "scenarios" / name for name in ("Program.cs", "Basic.cs")]
    return testbed.built("basic-scenarios", lambda folder: testbed.compile_program(
        folder / "Scenarios.dll", sources, runtime), sources, runtime) / "Scenarios.dll"


def musl_libraries() -> Path:
    """The compiler's own libstdc++ and libgcc_s, fitted to musl."""
    source = testbed.APPS / "musl/glibc_symbols.c"

    def build(folder: Path) -> None:
        archive, unwinder = (testbed.run("g++", f"-print-file-name={name}").strip()
                             for name in ("libstdc++.a", "libgcc_s.so.1"))
        shutil.copy(unwinder, folder)
        testbed.run("musl-gcc", "-O2", "-D_GNU_SOURCE", "-shared", "-fPIC", "-Wl,--eh-frame-hdr",
                    "-o", folder / "libstdc++.so.6", source, "-Wl,--whole-archive", archive,
                    "-Wl,--no-whole-archive", folder / "libgcc_s.so.1")
    return testbed.built("musl-libraries", build, [source])


def command(deployment: str = "shared", runtime: str = "10") -> list[str]:
    """The command to which a scenario's name is added. "shared" is `dotnet Scenarios.dll`, and is quick."""
    if deployment == "shared":
        is_old = int(runtime.split(".")[0]) < 8
        program = old_runtime_program("6") if is_old else testbed.scenarios()
        return [str(testbed.runtime(runtime)), str(program)]
    program = str(published(deployment, runtime))
    if deployment == "framework-dependent":
        return ["env", f"DOTNET_ROOT={testbed.runtime(runtime).parent}", "DOTNET_ROLL_FORWARD=Major", program]
    if deployment == "musl":
        return ["env", f"LD_LIBRARY_PATH={musl_libraries()}", program]
    return [program]
