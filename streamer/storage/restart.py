"""Loads the state that a restart resumes: the beds, their open alerts and the clock."""

import math
from contextlib import closing, suppress
from dataclasses import replace
from typing import NamedTuple

from streamer.audio.sources import NetworkSource
from streamer.domain.alerts import create_raised_alert
from streamer.domain.causes import RECURRENCE_SECONDS
from streamer.domain.clock import ClockSnapshot
from streamer.domain.modes import PAUSED
from streamer.domain.state import BedState
from streamer.protocol.codec import DecodeError, from_object, parse_object
from streamer.protocol.messages import DISTRESS, RAISED, Alert, Problem
from streamer.storage.changes import EndRecord, Record, create_record
from streamer.storage.database import STORAGE_ERRORS, Database, DatabaseDamaged
from streamer.storage.reader import RecordReader
from streamer.storage.recovery_markers import Marker, RecoveryMarkers
from streamer.storage.salvage import ESSENTIAL_TABLES, salvage_tables
from streamer.storage.schema import parse_clock_row


class SavedBed(NamedTuple):
    record: Record
    state: BedState
    alerts: tuple[Alert, ...] = ()


class PreviousRun(NamedTuple):
    snapshot: ClockSnapshot | None = None
    beds: tuple[SavedBed, ...] = ()  # Ordered by their latest message.
    endings: tuple[EndRecord, ...] = ()  # From recovery markers; the caller must submit them again.


def load_previous_run(database: Database) -> PreviousRun:
    """Never raise: monitoring must start on any disk, and the writer reports the error."""
    markers = RecoveryMarkers(database.path)
    with suppress(*STORAGE_ERRORS):
        return _read_last_run(database, markers)
    if database.damage:  # Salvaging the other tables can take minutes, so the writer does that.
        with suppress(*STORAGE_ERRORS), closing(Database(":memory:")) as salvaged:
            salvage_tables(database.path, salvaged, ESSENTIAL_TABLES)
            return _read_last_run(salvaged, markers)
    # A full disk has no space for a migration, but an in-memory copy can be migrated.
    with suppress(*STORAGE_ERRORS), closing(Database(database.path, read_only=True)) as copy:
        return _read_last_run(copy, markers)
    endings = markers.get_endings().items()
    return PreviousRun(endings=tuple(EndRecord(Record(key, ""), erase) for key, erase in endings))


def _read_last_run(database: Database, markers: RecoveryMarkers) -> PreviousRun:
    endings, unstored = markers.get_endings(), markers.list_names(Marker.UNSTORED_EVENT)
    rows = database.query(
        "SELECT key, bed, state, open FROM records r"
        " ORDER BY (SELECT max(id) FROM messages WHERE record = r.id), id"
    )
    beds, names = [], {key: bed for key, bed, _, _ in rows}
    open_beds = {bed for key, bed, _, is_open in rows if is_open and key not in endings}
    for key, bed, state_json, is_open in rows:
        if not is_open or f"{key}-removed" in unstored:
            continue
        record, state = Record(key, bed), _parse_state(database, bed, state_json)
        if key not in endings:
            modes = {m: at for m, at in state.mode_ends_at.items() if f"{key}-{m}" not in unstored}
            alerts = _read_open_alerts(database, record, markers)
            snoozes = tuple(s for s in state.snoozes if f"{key}-snoozed_{s.cause}" not in unstored)
            state = replace(state, mode_ends_at=modes, snoozes=snoozes)
            beds.append(SavedBed(record, state, alerts))
        elif bed not in open_beds:  # The bed's next record was never written.
            beds.append(SavedBed(create_record(bed), BedState(bed=bed, source=state.source)))
    with database.detect_damage():
        if not all(isinstance(text, str) for text in (*names, *names.values())):
            raise DecodeError("a record has no name")
        clock_rows = database.query("SELECT boot, uptime, time, elapsed FROM clock")
        snapshot = parse_clock_row(clock_rows[0]) if clock_rows else None
    pending = (EndRecord(Record(key, names.get(key, "")), erase) for key, erase in endings.items())
    return PreviousRun(snapshot, tuple(_add_pause(bed, markers) for bed in beds), tuple(pending))


def _add_pause(saved: SavedBed, markers: RecoveryMarkers) -> SavedBed:
    if (ends_at := markers.get_unstored_pause(saved.record.bed)) is None:
        return saved
    modes = {**saved.state.mode_ends_at, PAUSED: ends_at}
    return saved._replace(state=replace(saved.state, mode_ends_at=modes))


def _read_open_alerts(
    database: Database, record: Record, markers: RecoveryMarkers
) -> tuple[Alert, ...]:
    alerts = {a.id: a for a in RecordReader(database, record).read_alerts(math.inf, math.inf)}
    for key, alert_id, cause, since in markers.get_unstored_alerts():
        if key == record.key and cause in RECURRENCE_SECONDS:
            unstored = create_raised_alert(record.bed, alert_id, DISTRESS, Problem(cause), since)
            alerts[alert_id] = replace(alerts.get(alert_id, unstored), state=RAISED)
    return tuple(alerts.values())


def _parse_state(database: Database, bed: str, state_json: object) -> BedState:
    """If `state_json` is corrupt, return a default, so that the bed and its alerts survive."""
    if state_json is None:
        return BedState(bed=bed)
    try:
        with database.detect_damage():
            return replace(from_object(BedState, parse_object(str(state_json))), bed=bed)
    except DatabaseDamaged:
        return BedState(bed=bed, source=NetworkSource.kind)  # Faults until a sender connects.
