"""Applies changes to the database, and erases, expires and repairs it."""

import json
import sqlite3
from collections.abc import Iterable
from pathlib import Path

from streamer.domain.clock import ClockSnapshot
from streamer.domain.state import AlertRevision, BedState
from streamer.protocol.codec import encode
from streamer.protocol.messages import Alert, Delivery, Event, Heard, Status, Values
from streamer.storage import schema
from streamer.storage.bed_log import BedLog
from streamer.storage.changes import (
    MACHINE_RECORD,
    MACHINE_RECORD_ID,
    Action,
    Change,
    EndRecord,
    Entry,
    Item,
    Record,
    RenameBed,
    SecondRow,
)
from streamer.storage.database import DAMAGED, Database
from streamer.storage.expiry import TrustedTime
from streamer.storage.format1 import VOICE_MILLISECONDS
from streamer.storage.recovery_markers import Marker, RecoveryMarkers
from streamer.storage.salvage import list_damaged_files, replace_damaged_file
from streamer.system.tombstones import add_tombstone


class Store:
    def __init__(self, database: Database, log_directory: Path | None = None) -> None:
        self.database = database
        self.markers = RecoveryMarkers(database.path)
        self.bed_log = BedLog(log_directory)

    def write_changes(self, changes: Iterable[Change], snapshot: ClockSnapshot) -> None:
        """Store `changes` in one transaction."""
        ids: dict[Record, int] = {}
        with self.database.transaction() as db:
            for change in changes:
                if isinstance(change, Entry):
                    if change.record not in ids:
                        ids[change.record] = _get_or_create_record_id(db, change.record)
                    _write_item(db, ids[change.record], change.item)
                elif isinstance(change, EndRecord):
                    _end_record(db, change.record, snapshot)
                elif isinstance(change, RenameBed):
                    _rename_bed(db, change.old_name, change.record.bed)
            schema.upsert_clock(db, snapshot)

    def write_action(self, action: Action) -> None:
        """Store an `action` of a CLI command in the machine record, without updating `clock`."""
        with self.database.transaction() as db:
            _write_item(db, MACHINE_RECORD_ID, action)

    def repair_database(self) -> Values:
        """Replace a damaged file, and return the values for the `history_damaged` alert."""
        database = self.database
        error = database.damage
        with database.lock_for_replacement():
            damaged_path = replace_damaged_file(Path(database.path))
        self.markers.add_marker(Marker.UNREPORTED_DAMAGE, damaged_path.stem.rpartition(".")[2])
        return _describe_damage(error, damaged_path)

    def get_unreported_damage(self) -> list[Values]:
        """Return the values of the `history_damaged` alerts that an earlier run did not store."""
        names, path = self.markers.list_names(Marker.UNREPORTED_DAMAGE), Path(self.database.path)
        paths = [path.with_suffix(f".{name}{path.suffix}") for name in names]
        return [_describe_damage("found before a restart", path) for path in paths]

    def get_other_keys(self, record: Record) -> set[str]:
        """Return the keys of the other records of this bed, by its current or its stored name."""
        rows = self.database.query(
            "SELECT key FROM records WHERE key != ?1"
            " AND bed IN (?2, (SELECT bed FROM records WHERE key = ?1))",
            *record,
        )
        return {key for (key,) in rows}

    def erase_records(self, *records: Record) -> None:
        """Erase `records` with one rewrite of the file. Safe to repeat after an interruption."""
        for record in records:
            self.markers.add_marker(Marker.ERASE, record.key)
        self.bed_log.erase_beds([record.bed for record in records])
        for damaged in list_damaged_files(self.database.path):  # They cannot be erased selectively.
            damaged.unlink()
        select = "SELECT id, bed, former_names FROM records WHERE key = ?"
        rows = [row for record in records for row in self.database.query(select, record.key)]
        for record_id, bed, former_names in rows:
            self.bed_log.erase_beds([bed, *json.loads(former_names)])
            with self.database.transaction() as db:
                for table in schema.RECORD_TABLES:
                    db.execute(f"DELETE FROM {table} WHERE record = ?", (record_id,))
                db.execute("UPDATE records SET open = 0, state = NULL WHERE id = ?", (record_id,))
        if rows:
            self.database.query("VACUUM")  # Rows that moved have left copies in their old pages.
        for record_id, _, _ in rows:
            self.database.query("DELETE FROM records WHERE id = ?", record_id)
        for record in records:
            if isinstance(path := self.database.path, Path):
                add_tombstone(path.parent, record.key)
            self.markers.remove_marker(Marker.ENDED, record.key)
            self.markers.remove_marker(Marker.ERASE, record.key)

    def expire_rows(self, now: float, elapsed_seconds: float, retention_seconds: float) -> None:
        """Delete expired rows. `elapsed_seconds` is the uptime since the previous call."""
        columns = "trusted_time, doubted_seconds, doubted_jump"
        for row in self.database.query(f"SELECT {columns} FROM clock"):
            trusted = TrustedTime(*row).add_uptime(elapsed_seconds, now)
            self.database.query(f"UPDATE clock SET ({columns}) = (?, ?, ?)", *trusted)
            for damaged in list_damaged_files(self.database.path):
                if damaged.stat().st_mtime < trusted.time - retention_seconds:
                    damaged.unlink()
            for (record,) in [(MACHINE_RECORD_ID,), *self.database.query("SELECT id FROM records")]:
                with self.database.transaction() as db:
                    _delete_expired(db, record, trusted.time - retention_seconds)


def _describe_damage(error: str | None, path: Path) -> Values:
    return {"error": error, "detail_code": DAMAGED, "path": str(path)}


def _get_or_create_record_id(db: sqlite3.Connection, record: Record) -> int:
    if record == MACHINE_RECORD:
        return MACHINE_RECORD_ID
    if row := db.execute("SELECT id FROM records WHERE key = ?", (record.key,)).fetchone():
        return int(row[0])
    return db.execute("INSERT INTO records (key, bed) VALUES (?, ?)", record).lastrowid or 0


def _write_item(db: sqlite3.Connection, record: int, item: Item) -> None:
    match item:
        case SecondRow():
            insert = "INSERT OR IGNORE INTO seconds VALUES (?,?,?,?,?,?,?)"
            if not db.execute(insert, (record, *item)).rowcount:
                _displace_second(db, record, item.time)
                db.execute(insert, (record, *item))
        case BedState():
            db.execute("UPDATE records SET state = ? WHERE id = ?", (encode(item), record))
        case AlertRevision():
            schema.upsert_alert(db, record, item.alert)
        case Action():
            action = (item.time, item.action, item.by, item.id, item.seconds, item.erase)
            db.execute("INSERT INTO actions VALUES (?,?,?,?,?,?,?)", (record, *action))
        case Heard():
            heard = (item.time, item.offset, item.what, item.seconds, item.count, item.level_db)
            db.execute("INSERT INTO heard VALUES (?,?,?,?,?,?,?)", (record, *heard))
        case Alert() | Event() | Status() | Delivery():
            if isinstance(item, Alert):
                schema.upsert_alert(db, record, item)
            elif isinstance(item, Event) and item.event.startswith("missed_event") and item.id:
                _delete_missed_event(db, record, item.id)
            db.execute(
                "INSERT INTO messages VALUES (NULL,?,?,?)", (record, item.time, encode(item))
            )


def _delete_missed_event(db: sqlite3.Connection, record: int, event_id: str) -> None:
    """An event that has no `id` is identified by its `time`."""
    db.execute(
        "DELETE FROM messages WHERE record = ?"
        " AND CASE WHEN instr(message, ?) AND json_valid(message)"
        " THEN json_extract(message, '$.event') = 'missed_event'"
        " AND ifnull(json_extract(message, '$.id'), json_extract(message, '$.time')) = ? END",
        (record, '"missed_event"', event_id),
    )


def _displace_second(db: sqlite3.Connection, record: int, time: int) -> None:
    """Move the row at `time` to `displaced_seconds`, after the clock has stepped back."""
    old = "FROM seconds WHERE record = ?1 AND time = ?2"
    for statement in (
        f"INSERT INTO displaced_seconds SELECT * {old}",
        "UPDATE minutes SET (seconds, distress_percent, milliseconds, voice_milliseconds) = ("
        " SELECT minutes.seconds - 1, minutes.distress_percent - ifnull(distress_percent, 0),"
        " minutes.milliseconds - milliseconds,"
        f" minutes.voice_milliseconds - {VOICE_MILLISECONDS} {old})"
        f" WHERE record = ?1 AND time = ?2 / 60 * 60 AND tone = (SELECT tone {old})",
        f"DELETE {old}",
    ):
        db.execute(statement, (record, time))


def _end_record(db: sqlite3.Connection, record: Record, snapshot: ClockSnapshot) -> None:
    db.execute("UPDATE records SET open = 0, state = NULL WHERE key = ?", (record.key,))
    # Its alerts were cleared when it ended, but a kill on a full disk may have lost that write.
    db.execute(
        "UPDATE alerts SET state = 'cleared', time = ?2, ended = coalesce(ended, last_heard, ?2)"
        " WHERE state != 'cleared' AND record = (SELECT id FROM records WHERE key = ?1)",
        (record.key, snapshot.time),
    )


def _rename_bed(db: sqlite3.Connection, old_name: str, bed: str) -> None:
    rows = db.execute("SELECT id, former_names FROM records WHERE bed = ?", (old_name,)).fetchall()
    for record, names in rows:
        db.execute(
            "UPDATE records SET bed = ?, former_names = ? WHERE id = ?",
            (bed, json.dumps(sorted({*json.loads(names), old_name})), record),
        )


def _delete_expired(db: sqlite3.Connection, record: int, cutoff: float) -> None:
    for table in schema.RECORD_TABLES:
        unless_open = " AND state = 'cleared'" if table == "alerts" else ""
        db.execute(
            f"DELETE FROM {table} WHERE record = ? AND time < ?{unless_open}",
            (record, cutoff - 60 if table == "minutes" else cutoff),
        )
