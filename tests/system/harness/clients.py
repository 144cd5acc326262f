"""The stock clients, run as their users run them."""

import json
import re
from pathlib import Path
from typing import Any, NamedTuple

from harness import testbed
from harness.lab import Lab

TOP_N_ROW = re.compile(r"^\d+\.\s+(.+?)\s+([\d.]+)%\s+([\d.]+)%\s*$", re.MULTILINE)


class Row(NamedTuple):
    name: str
    inclusive: float
    exclusive: float


def collect(lab: Lab, socket: Path, seconds: int, *arguments: object, tool: str = "dotnet-trace",
            **options: Any) -> Path:
    output = lab.tmpdir / lab.path(".nettrace").name
    lab.run([*testbed.tool(tool), "collect", "--diagnostic-port", f"{socket},connect",
             "--duration", f"00:00:{seconds:02}", "--output", output, *arguments], **options)
    return output


def top_n(lab: Lab, trace: Path, *arguments: object, count: int = 20,
          tool: str = "dotnet-trace") -> list[Row]:
    """The rows of `dotnet-trace report topN`, hottest first. The tool cuts long names short."""
    output = lab.run([*testbed.tool(tool), "report", trace, "topN", "-n", count, *arguments]).stdout
    return [Row(name, float(inclusive), float(exclusive))
            for name, inclusive, exclusive in TOP_N_ROW.findall(output)]


def speedscope(lab: Lab, trace: Path, tool: str = "dotnet-trace") -> dict:
    output = lab.path()
    lab.run([*testbed.tool(tool), "convert", trace, "--format", "speedscope", "--output", output])
    return json.loads(output.with_suffix(".speedscope.json").read_text())


def stack_report(lab: Lab, runtime_dir: Path, pid: int, **options: Any) -> str:
    """dotnet-stack prefers the target's own TMPDIR, so start the target with env={"TMPDIR": None}."""
    return lab.run([*testbed.tool("dotnet-stack"), "report", "-p", pid], env={"TMPDIR": str(runtime_dir)},
                   **options).stdout


def counters(lab: Lab, socket: Path, seconds: int, *arguments: object) -> list[dict]:
    output = lab.path(".json")
    lab.run([*testbed.tool("dotnet-counters"), "collect", "--diagnostic-port", f"{socket},connect",
             "--duration", f"00:00:{seconds:02}", "--format", "json", "--output", output, *arguments])
    return json.loads(output.read_text())["Events"]
