"""State that must survive a restart although the database may not have it yet.

Each marker is an empty file, `history.NAME.KIND`, because a full disk still accepts a new name.
"""

import contextlib
import hashlib
import math
import re
from collections.abc import Collection, Iterable, Mapping
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from streamer.system.private_file import sync_directory


class Marker(StrEnum):
    ENDED = "ended"  # NAME is the key of a record to close,
    ERASE = "erase"  # or to close and erase.
    UNSTORED_EVENT = "unstored"  # NAME is KEY-EVENT: a bed's removal, or the end of a mode.
    UNSTORED_ALERT = "waiting"  # NAME is an `UnstoredAlert`.
    UNSTORED_PAUSE = "paused"  # NAME is a digest of the bed's name, "+", and the steady end time.
    UNREPORTED_DAMAGE = "untold"  # NAME identifies a damaged file that has no stored alert yet.


class UnstoredAlert(NamedTuple):
    """An unacknowledged distress alert that could not be written."""

    record_key: str
    id: str
    cause: str
    since: int


class RecoveryMarkers:
    def __init__(self, database_path: Path | str) -> None:
        """A `str` is an in-memory database, for which every method does nothing."""
        self._path = database_path if isinstance(database_path, Path) else None

    def add_marker(self, kind: Marker, name: str) -> None:
        with contextlib.suppress(OSError):  # The database's own error is the one to report.
            if self._path and not (path := self._path.with_suffix(f".{name}.{kind}")).exists():
                path.touch(0o600)
                sync_directory(path.parent)

    def remove_marker(self, kind: Marker, name: str) -> None:
        if self._path:
            self._path.with_suffix(f".{name}.{kind}").unlink(missing_ok=True)

    def remove_markers(self, kind: Marker, except_names: Collection[str] = ()) -> None:
        for name in set(self.list_names(kind)).difference(except_names):
            self.remove_marker(kind, name)

    def list_names(self, kind: Marker) -> list[str]:
        with contextlib.suppress(OSError):
            if self._path:
                paths = self._path.parent.glob(f"{self._path.stem}.*.{kind}")
                return [path.stem.rpartition(".")[2] for path in paths]
        return []

    def get_endings(self) -> dict[str, bool]:
        """Map the key of each record that must be closed to whether it must also be erased."""
        kinds = Marker.ENDED, Marker.ERASE
        return {key: kind is Marker.ERASE for kind in kinds for key in self.list_names(kind)}

    def set_unstored_alerts(self, alerts: Iterable[UnstoredAlert]) -> None:
        self._set_names(Marker.UNSTORED_ALERT, {"+".join(map(str, alert)) for alert in alerts})

    def set_unstored_pauses(self, ends_at: Mapping[str, float]) -> None:
        """`ends_at` is by bed name, as the database may not have the bed's present record."""
        names = {f"{_hash_name(bed)}+{math.ceil(end)}" for bed, end in ends_at.items()}
        self._set_names(Marker.UNSTORED_PAUSE, names)

    def get_unstored_pause(self, bed: str) -> int | None:
        pattern = re.compile(rf"{_hash_name(bed)}\+(\d+)")
        matches = map(pattern.fullmatch, self.list_names(Marker.UNSTORED_PAUSE))
        return max((int(match[1]) for match in matches if match), default=None)

    def get_unstored_alerts(self) -> list[UnstoredAlert]:
        pattern = re.compile(r"(.+)\+(.+)\+(.+)\+(\d+)")
        matches = map(pattern.fullmatch, self.list_names(Marker.UNSTORED_ALERT))
        return [UnstoredAlert(m[1], m[2], m[3], int(m[4])) for m in matches if m]

    def _set_names(self, kind: Marker, names: Collection[str]) -> None:
        for name in names:
            self.add_marker(kind, name)
        with contextlib.suppress(OSError):
            self.remove_markers(kind, names)


def _hash_name(bed: str) -> str:
    return hashlib.sha256(bed.encode()).hexdigest()[:16]
