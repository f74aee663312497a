"""Stores a station's beds and their open alerts, because a broker may lose its retained messages.

The field names are stored JSON keys.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from streamer.executor import ThreadExecutor
from streamer.pipeline.faults import ActiveFaults
from streamer.protocol.codec import DecodeError, encode, from_object, parse_object
from streamer.protocol.details import describe_error
from streamer.protocol.messages import Alert, Number
from streamer.protocol.requests import STATION
from streamer.protocol.times import Time
from streamer.system.private_file import write_private_file

FILE_NAME = "station.json"


@dataclass(frozen=True)
class ReportedAlert:
    alert: Alert
    instance_id: str | None  # Of the monitor process that last reported it.


@dataclass(frozen=True, kw_only=True)
class PendingAcknowledgement:
    """An acknowledgement that the monitor has not yet confirmed, with what the carer had seen."""

    id: str
    reminders: int
    time: Time
    by: str = STATION
    sounding: int | None = None
    seen_seconds: Number | None = None


@dataclass(frozen=True)
class StoredMonitor:
    bed: str
    instance_id: str | None  # None for the first monitor with that bed name.
    alerts: tuple[ReportedAlert, ...]
    pending: tuple[PendingAcknowledgement, ...]


@dataclass(frozen=True)
class Roster:
    # By bed and alert id: the `reminders` of each pending acknowledgement, as in release 0.2.
    beds: Mapping[str, Mapping[str, int]]
    lost: tuple[Alert, ...] = ()  # The station's alerts for lost monitors.
    monitors: tuple[StoredMonitor, ...] = ()  # Those that have open alerts.


def read_roster(directory: Path) -> Roster:
    """Raise `OSError` or `DecodeError` if the file exists but cannot be read."""
    try:
        return from_object(Roster, parse_object((directory / FILE_NAME).read_bytes()))
    except FileNotFoundError:
        return Roster({})


class RosterFile:
    def __init__(self, directory: Path, faults: ActiveFaults) -> None:
        self._path = directory / FILE_NAME
        self._faults = faults
        self._executor = ThreadExecutor("roster")
        self._stored = Roster({})

    def load(self) -> Roster:
        try:
            self._stored = read_roster(self._path.parent)
        except (OSError, DecodeError) as error:
            self._faults.set_fault("roster", describe_error(error))
        return self._stored

    async def save(self, roster: Roster) -> None:
        if roster == self._stored:
            return
        try:
            await self._executor(write_private_file, self._path, encode(roster))
        except OSError as error:
            self._faults.set_fault("roster", describe_error(error))
        else:
            self._stored = roster
            self._faults.set_fault("roster", None)
