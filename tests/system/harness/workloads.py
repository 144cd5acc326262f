"""Real programs: an ASP.NET Core service under wrk, PowerShell and the C# compiler.

Each start_ function takes the options of Lab.spawn().
"""

import re
from typing import Any, NamedTuple

from harness import testbed
from harness.lab import Lab
from harness.processes import PATIENCE, Process

MILLISECONDS = {"us": 0.001, "ms": 1, "s": 1000}
POWERSHELL_OFFLINE = {"POWERSHELL_TELEMETRY_OPTOUT": "1", "POWERSHELL_UPDATECHECK": "Off"}


class Load(NamedTuple):
    requests_per_second: float
    p99_ms: float


def start_web(lab: Lab, **options: Any) -> tuple[Process, str]:
    """The service, and a URL for start_load()."""
    program = testbed.publish("web", testbed.APPS / "web", {}) / "Web.dll"
    service = lab.spawn([testbed.sdk_root() / "dotnet", program], **options)
    address = service.read_line()
    service.expect("ready")
    return service, f"{address}/orders/7"


def start_load(lab: Lab, url: str, seconds: int, connections: int = 16, pause_ms: int = 0) -> Process:
    """Each connection pauses for `pause_ms` before each request."""
    script = lab.path(".lua")
    script.write_text(f"function delay() return {pause_ms} end\n")
    return lab.spawn(["wrk", "--threads", 1, "--connections", connections, "--duration", f"{seconds}s",
                      "--timeout", "30s", "--latency", *(["--script", script] if pause_ms else []), url])


def finish_load(wrk: Process, timeout: float = PATIENCE) -> Load:
    output = wrk.output(timeout)
    assert wrk.wait() == 0 and "Non-2xx" not in output, output
    p99, unit = re.search(r"99%\s+([\d.]+)(\w+)", output).groups()
    return Load(float(re.search(r"Requests/sec:\s+([\d.]+)", output)[1]), float(p99) * MILLISECONDS[unit])


def start_powershell(lab: Lab, seconds: int = 120, env: dict | None = None, **options: Any) -> Process:
    """Returns once the script has begun."""
    variables = POWERSHELL_OFFLINE | {"HOME": str(lab.tmpdir), "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT": "1"}
    shell = lab.spawn([*testbed.tool("pwsh"), "-NoProfile", "-NonInteractive", "-File",
                       testbed.APPS / "workloads/pipelines.ps1", seconds],
                      env=variables | (env or {}), **options)
    shell.expect("ready")
    return shell


def start_compiler(lab: Lab, copies: int = 100, **options: Any) -> Process:
    """The SDK's compiler on many copies of the demo's source. It starts at once and takes some seconds."""
    source = "".join(file.read_text() for file in testbed.files_in(testbed.APPS / "demo", "*.cs"))
    usings = sorted(set(re.findall(r"^using [\w.]+;$", source, re.MULTILINE)))
    body = re.sub(r"^(using|namespace) [\w.]+;$", "", source, flags=re.MULTILINE)
    project = lab.path()
    project.mkdir()
    for copy in range(copies):
        (project / f"{copy}.cs").write_text("\n".join([*usings, f"namespace Copy{copy};", body]))
    references = testbed.files_in(max(testbed.sdk_root().glob("packs/Microsoft.NETCore.App.Ref/10.*/ref")),
                                  "*.dll")
    return lab.spawn([*testbed.compiler(), "-optimize", "-target:library", "-nowarn:9236",
                      f"-out:{project}/Copies.dll",
                      *(f"-r:{reference}" for reference in references), f"-recurse:{project}/*.cs"],
                     **options)
