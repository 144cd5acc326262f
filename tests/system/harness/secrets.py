"""Searches outputs and history for a text that must not be in them."""

import gzip
import zlib
from pathlib import Path

from harness.daemon import Daemon


def holds(data: bytes, text: str) -> bool:
    return text.encode() in data or text.encode("utf-16-le") in data


def contents(path: Path) -> bytes:
    return gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()


def unpacked_history(daemon: Daemon) -> bytes:
    """Every chunk of every segment, by the format of docs/reference/formats.md."""
    unpacked = b""
    for segment in daemon.state_dir.glob("*.segment"):
        data = segment.read_bytes()[12:]
        while data:
            end = 32 + int.from_bytes(data[4:8], "little")
            unpacked += zlib.decompress(data[32:end]) if end > 32 else b""
            data = data[end:]
    return unpacked
