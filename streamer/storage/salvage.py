"""Copies the rows that SQLite can read from a damaged history, and keeps the damaged file."""

import contextlib
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from streamer.protocol.codec import DecodeError, decode
from streamer.protocol.tone import TONES
from streamer.storage import format1, schema
from streamer.storage.changes import MACHINE_RECORD_ID
from streamer.storage.database import Database, open_connection

ESSENTIAL_TABLES = ("records", "clock", "alerts", "open_alerts")  # For a restart, in both formats.
# A trigger rebuilds `minutes`.
_ALL_TABLES = (*ESSENTIAL_TABLES, "actions", "messages", "heard", "seconds", "displaced_seconds")
_MAX_DAMAGED_FILES = 3
_BATCH_SIZE, _MAX_KEY = 4096, 2**40
_MAX_ROWS_PER_PAGE = 400
_COUNT_SECONDS = "SELECT count(*) FROM seconds"  # It fails if any page of the table is lost.

type Row = dict[str, Any]


def replace_damaged_file(path: Path) -> Path:
    """Replace `path` with a salvaged copy, and return the new path of the damaged file."""
    new_path = path.with_suffix(".new")
    try:
        try:
            _rebuild_file(path, new_path, _ALL_TABLES)
        except sqlite3.OperationalError:  # The disk may have no space for two copies.
            _rebuild_file(path, new_path, ESSENTIAL_TABLES)
        kept_path = path.with_suffix(f".damaged-{time.time_ns() // 1_000_000}{path.suffix}")
        path.rename(kept_path)
        Path(f"{path}-journal").unlink(missing_ok=True)
        new_path.rename(path)
    finally:
        with contextlib.suppress(OSError):
            new_path.unlink()
    for older in [p for p in list_damaged_files(path) if p != kept_path][: 1 - _MAX_DAMAGED_FILES]:
        older.unlink()
    return kept_path


def list_damaged_files(path: Path | str) -> list[Path]:
    """Return the damaged files that were kept beside `path`, oldest first."""
    if not isinstance(path, Path):
        return []
    return sorted(path.parent.glob(f"{path.stem}.damaged-*{path.suffix}"))


def salvage_tables(path: Path | str, target: Database, tables: Sequence[str]) -> None:
    """Copy `tables` from `path` into the empty `target`. Unreadable rows are skipped."""
    with contextlib.closing(open_connection(path)) as source:
        source.row_factory = sqlite3.Row
        source.execute("PRAGMA writable_schema = ON")  # Allows reading a truncated file.
        columns = _try_query(source, "PRAGMA table_info(records)") or []
        with target.transaction() as db:
            if is_format1 := "status" in [column["name"] for column in columns]:
                format1.recreate_tables(db)
            for table in tables:
                _copy_table(source, db, table, is_format1)
            if is_format1:
                format1.migrate_database(db)


def _rebuild_file(path: Path, new_path: Path, tables: Sequence[str]) -> None:
    new_path.unlink(missing_ok=True)
    try:
        with contextlib.closing(Database(new_path)) as database:
            salvage_tables(path, database, tables)
    finally:
        Path(f"{new_path}-journal").unlink(missing_ok=True)


def _copy_table(
    source: sqlite3.Connection, db: sqlite3.Connection, table: str, is_format1: bool
) -> None:
    if not (names := [column[1] for column in db.execute(f"PRAGMA table_info({table})")]):
        return
    record_ids = {row[0] for row in db.execute("SELECT id FROM records")} | {MACHINE_RECORD_ID}
    scans = [("rowid", "1")]
    if table == "seconds":  # It has no rowid.
        scans = [("time", f"record = {record_id}") for record_id in record_ids]
    insert = f"INSERT OR IGNORE INTO {table} VALUES ({', '.join('?' * len(names))})"
    rows: Iterator[Row] = (r for key, where in scans for r in _scan_rows(source, table, key, where))
    if table == "seconds" and not is_format1 and not _try_query(source, _COUNT_SECONDS):
        rows = chain(rows, _scan_orphaned_seconds(source))
    for row in rows:
        with contextlib.suppress(DecodeError, KeyError, TypeError, sqlite3.IntegrityError):
            # An orphaned row could be neither shown nor erased.
            if ("record" not in names or row["record"] in record_ids) and _VALIDATORS[table](row):
                db.execute(insert, [row[name] for name in names])


def _scan_rows(source: sqlite3.Connection, table: str, key: str, where: str) -> Iterator[Row]:
    """Scan forwards and then backwards, skipping damage in doubling steps. Yield each row once."""
    copied: list[tuple[int, int]] = []  # The key ranges that the forward scan has read completely.
    for sign, operator, order in (1, ">", "ASC"), (-1, "<", "DESC"):
        select = f"SELECT {key} AS _key, * FROM {table} WHERE {where} AND {key} {operator} ?"
        start = cursor = -1 if sign > 0 else _MAX_KEY
        limit, skip, is_intact = _BATCH_SIZE, 1, True
        while -1 <= cursor <= _MAX_KEY:
            rows = _try_query(source, f"{select} ORDER BY {key} {order} LIMIT ?", cursor, limit)
            if rows == []:
                break
            keys = [row["_key"] for row in rows or ()]
            if rows and all(type(k) is int and sign * (k - cursor) > 0 for k in keys):
                unseen = (row for row in rows if not any(a < row["_key"] <= b for a, b in copied))
                yield from map(dict, unseen if sign < 0 else rows)
                cursor, limit, skip = keys[-1], min(2 * limit, _BATCH_SIZE), 1
            elif limit > 1:
                limit = 1
            else:
                if sign > 0 and cursor > start:
                    copied.append((start, cursor))
                start = cursor = cursor + sign * skip
                skip, is_intact = 2 * skip, False
        if is_intact:
            return
        copied.append((start, cursor))


def _scan_orphaned_seconds(source: sqlite3.Connection) -> Iterator[Row]:
    """Yield the rows of pages that have lost their parent, as after a truncation.

    SQLite reads any page that the schema names as the table's root. Each such edit is rolled back.
    """
    _try_query(source, "PRAGMA journal_mode = MEMORY")
    for (page_count,) in _try_query(source, "PRAGMA page_count") or ():
        for page in range(2, page_count + 1):
            _try_query(source, "BEGIN")
            _try_query(source, "UPDATE sqlite_schema SET rootpage = ? WHERE name = 'seconds'", page)
            source.execute("PRAGMA writable_schema = RESET")  # Reloads the schema.
            source.execute("PRAGMA writable_schema = ON")
            rows = _try_query(source, "SELECT * FROM seconds LIMIT ?", _MAX_ROWS_PER_PAGE) or []
            source.rollback()
            # An index has fewer columns, and `minutes` has only multiples of 60.
            rows = [r for r in rows if type(r["time"]) is type(r["voice_milliseconds"]) is int]
            if any(row["time"] % 60 for row in rows):
                yield from map(dict, rows)


def _try_query(source: sqlite3.Connection, sql: str, *values: int) -> list[sqlite3.Row] | None:
    try:
        return source.execute(sql, values).fetchall()
    except (sqlite3.Error, UnicodeDecodeError, MemoryError) as error:
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:  # A lock is not damage.
            raise
        return None


def _validate_second(row: Row) -> bool:
    if row.get("voice_milliseconds") is None:  # Format 1 counted whole seconds.
        row["voice_milliseconds"] = 1000 * (row["tone"] >= format1.FIRST_VOICE_TONE)
    is_bounded = all(value is None or abs(value) < _MAX_KEY for value in row.values())
    return is_bounded and row["tone"] in range(len(TONES))


def _validate_time(row: Row) -> bool:
    return bool(0 <= row["time"] < 1e11)


# A row is invalid if its validator raises or returns a false value.
_VALIDATORS: dict[str, Callable[[Row], object]] = {
    "records": lambda row: isinstance(row["bed"], str) and isinstance(row.get("key", ""), str),
    "clock": lambda row: schema.parse_clock_row([row[name] for name in schema.CLOCK_FIELDS]),
    "alerts": lambda row: schema.parse_alert_row("", [row[name] for name in schema.ALERT_FIELDS]),
    "open_alerts": lambda row: decode(row["message"]),
    "messages": lambda row: _validate_time(row) and decode(row["message"]),
    "actions": _validate_time,
    "heard": _validate_time,
    "seconds": _validate_second,
    "displaced_seconds": _validate_second,
}
