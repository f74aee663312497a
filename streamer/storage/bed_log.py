"""The beds' entries in the log files: states and faults, never how a patient sounded."""

import logging
import os
from collections.abc import Iterable
from pathlib import Path

from streamer.protocol.messages import Status
from streamer.text import escape_line

log = logging.getLogger(__name__)


class BedLog:
    def __init__(self, directory: Path | None) -> None:
        self._directory = directory
        self._last_lines: dict[str, str] = {}

    def write_status(self, status: Status) -> None:
        line = escape_line(f"{status.state}: {status.reason}" if status.reason else status.state)
        if self._last_lines.get(status.bed) != line:
            self._last_lines[status.bed] = line
            log.info("%s%s", _format_prefix(status.bed), line)

    def erase_beds(self, beds: Iterable[str]) -> None:
        """Remove the lines of `beds` in place, which needs no free disk space."""
        prefixes = [_format_prefix(bed).encode() for bed in beds]
        for path in self._directory.glob("*.log*") if self._directory else ():
            if path.name.partition(".")[0] not in ("monitor", "station"):
                continue
            with path.open("r+b") as file:
                lines = file.readlines()
                size = file.tell()
                kept = b"".join(line for line in lines if not any(p in line for p in prefixes))
                if len(kept) < size:
                    file.seek(0)
                    file.write(kept.ljust(size, b"\0"))
                    file.flush()
                    os.fsync(file.fileno())
                    file.truncate(len(kept))


def _format_prefix(bed: str) -> str:
    return escape_line(f"bed {bed!r}: ")
