"""The changes that the event loop submits to the history thread.

A record is one patient's stay in one bed. The event loop generates its key, so that a record can
begin and end while the disk is unwritable.
"""

import os
from dataclasses import dataclass
from typing import NamedTuple

from streamer.domain.state import AlertRevision, BedState
from streamer.protocol.messages import BedMessage
from streamer.protocol.times import Time


class Record(NamedTuple):
    key: str
    bed: str


# The pseudo-record for actions that outlive every record, such as erasures and settings changes.
MACHINE_RECORD, MACHINE_RECORD_ID = Record("machine", ""), -1


def create_record(bed: str) -> Record:
    return Record(os.urandom(8).hex(), bed)


class SecondRow(NamedTuple):
    """A row of `seconds`. `time` is wall-clock time, and the durations are measured in audio."""

    time: int
    tone: int  # An index into TONES.
    distress_percent: int | None = None
    level_db: int | None = None
    milliseconds: int = 1000
    voice_milliseconds: int = 0


@dataclass(frozen=True, kw_only=True)
class Action:
    """A request that was executed."""

    bed: str
    time: Time
    action: str
    by: str | None = None
    id: str | None = None
    seconds: float | None = None
    erase: bool = False


Item = SecondRow | BedMessage | AlertRevision | BedState | Action


class Entry(NamedTuple):
    record: Record
    item: Item


class EndRecord(NamedTuple):
    record: Record
    erase: bool


class RenameBed(NamedTuple):
    """Rename the bed of `record`, and of its earlier records, from `old_name` to `record.bed`."""

    record: Record
    old_name: str


class EraseEarlier(NamedTuple):
    """Erase every other record of the bed of `record`."""

    record: Record


Change = Entry | EndRecord | RenameBed | EraseEarlier
