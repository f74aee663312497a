"""Persists the delivery log in the data directory. No notification waits for the write."""

import asyncio
import logging
from copy import replace
from pathlib import Path

import msgspec

from streamer.domain.clock import ClockSnapshot
from streamer.executor import ThreadExecutor
from streamer.notifications.delivery_log import Snapshot
from streamer.system.private_file import write_private_file

log = logging.getLogger(__name__)

FILE_NAME = "deliveries.json"
RETRY_SECONDS = 5


class DeliveryLogFile:
    def __init__(self, directory: Path) -> None:
        self.path, self._executor = directory / FILE_NAME, ThreadExecutor("deliveries")
        self._last_saved: Snapshot | None = None
        self.error: OSError | None = None  # Of the last save.
        self.exists = False

    def load_snapshot(self) -> Snapshot:
        """If the file is unreadable, return an empty snapshot: every open alert is sent again."""
        try:
            snapshot = msgspec.json.decode(self.path.read_bytes(), type=Snapshot)
            self.exists = True
            return snapshot
        except FileNotFoundError:
            pass
        except (OSError, ValueError) as error:
            log.warning("%s cannot be read, so notifications may repeat: %s", FILE_NAME, error)
        return Snapshot()

    async def save_snapshot(self, snapshot: Snapshot, clock: ClockSnapshot) -> bool:
        """Return whether `snapshot` is on disk. A failure returns after `RETRY_SECONDS`."""
        if snapshot == self._last_saved:
            return True
        try:
            content = msgspec.json.encode(replace(snapshot, clock=clock))
            await self._executor(write_private_file, self.path, content)
        except OSError as error:
            if not self.error:
                log.warning("%s cannot be written: %s", FILE_NAME, error.strerror)
            self.error = error
            await asyncio.sleep(RETRY_SECONDS)
            return False
        self._last_saved, self.error, self.exists = snapshot, None, True
        return True
