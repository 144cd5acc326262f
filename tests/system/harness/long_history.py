"""Makes hours of history out of a few recorded segments, by repeating them at later times."""

import struct
import time
import zlib
from pathlib import Path

FILE_HEADER_SIZE = 12
CHUNK_HEADER = struct.Struct("<3scIIIQQ")
NS_PER_MS = 10**6


class Segment:
    def __init__(self, path: Path) -> None:
        self.history, contents = path.name.partition("-")[0], path.read_bytes()
        self.header, self.chunks, offset = contents[:FILE_HEADER_SIZE], [], FILE_HEADER_SIZE
        while offset < len(contents):
            magic, kind, packed_size, size, _, start, end = CHUNK_HEADER.unpack_from(contents, offset)
            offset += CHUNK_HEADER.size + packed_size
            self.chunks.append((magic, kind, size, start, end, contents[offset - packed_size:offset]))
        self.start, self.end = self.chunks[0][3], self.chunks[-1][4]
        self.description = zlib.decompress(self.chunks[0][5])
        self.unix_offset = struct.unpack_from("<q", self.description)[0]

    def covers(self, start_time: float, end_time: float) -> bool:
        """Whether any of it lies between those times of day."""
        start, end = (int(time * 1e9) - self.unix_offset for time in (start_time, end_time))
        return self.start < end and self.end > start

    def size_of(self, kind: bytes) -> int:
        return sum(CHUNK_HEADER.size + len(chunk[5]) for chunk in self.chunks if chunk[1] == kind)

    def write(self, folder: Path, start: int, unix_offset: int) -> None:
        contents, shift = self.header, start - self.start
        for magic, kind, size, first, last, packed in self.chunks:
            if kind == b"d":
                packed = zlib.compress(struct.pack("<q", unix_offset) + self.description[8:])
            fields = [magic, kind, len(packed), size, 0, first + shift, last + shift]
            fields[4] = zlib.crc32(CHUNK_HEADER.pack(*fields) + packed)
            contents += CHUNK_HEADER.pack(*fields) + packed
        (folder / f"{self.history}-{start:016x}.segment").write_bytes(contents)


def read_segments(folder: Path) -> list[Segment]:
    """Of a stopped daemon that recorded one process, oldest first."""
    return sorted(map(Segment, folder.glob("*.segment")), key=lambda segment: segment.start)


def repeated(segments: list[Segment], seconds: float) -> list[Segment]:
    lap = sum(segment.end - segment.start for segment in segments) / 1e9
    return segments * max(round(seconds / lap), 1)


def replace_history(folder: Path, segments: list[Segment]) -> list[float]:
    """Puts these end to end, up to a minute ago. Gives the time of day at which each starts."""
    for path in [*folder.glob("*.segment"), *folder.glob("progress.*")]:
        path.unlink()
    length = sum(segment.end - segment.start + NS_PER_MS for segment in segments)
    start = segments[0].start
    unix_offset = (time.time_ns() - 60 * 10**9 - length - start) // NS_PER_MS * NS_PER_MS
    times = []
    for previous, segment in zip([segments[0], *segments], segments):
        # Without a gap, a thread that the next segment lacks would stay as it was for ever.
        start += NS_PER_MS * (previous.end != segment.start)
        segment.write(folder, start, unix_offset)
        times.append((start + unix_offset) / 1e9)
        start += segment.end - segment.start
    return times
