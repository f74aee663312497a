"""The /about view, in which a monitor describes itself to a station."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from streamer import get_version
from streamer.executor import ThreadExecutor
from streamer.pipeline.backend import BedBackend
from streamer.protocol.codec import encode
from streamer.protocol.times import Time
from streamer.reports.document import JSON, Document, Query

ABOUT_PATH = "/about"


@dataclass(frozen=True, kw_only=True)
class About:
    version: str
    model: str
    uptime_seconds: int  # Of the process.
    disk_free_bytes: int | None
    time: Time


class AboutView:
    """Serves `ABOUT_PATH`, and delegates every other path to the backend's history."""

    def __init__(self, backend: BedBackend, data_directory: Path) -> None:
        self._backend = backend
        self._directory = data_directory
        self._executor = ThreadExecutor("disk")
        self._version, self._started_at = get_version(), backend.clock.elapsed()

    async def read(self, bed: str, path: str, query: Query) -> Document:
        backend = self._backend
        if path != ABOUT_PATH:
            return await backend.read_history(bed, path, query)
        try:
            free_bytes = (await self._executor(shutil.disk_usage, self._directory)).free
        except OSError:
            free_bytes = None
        about = About(
            version=self._version,
            model=backend.model.name if backend.model else "",
            uptime_seconds=int(backend.clock.elapsed() - self._started_at),
            disk_free_bytes=free_bytes,
            time=backend.clock.now(),
        )
        return Document(JSON, encode(about).encode())
