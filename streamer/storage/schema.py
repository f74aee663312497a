"""The format 2 schema. The field names of `Alert` and `ClockSnapshot` are its column names."""

import json
import sqlite3
from collections.abc import Iterable
from dataclasses import astuple, fields, replace
from typing import Any

from streamer.domain.clock import ClockSnapshot
from streamer.protocol.codec import DecodeError, from_object, parse_object, to_object
from streamer.protocol.messages import Alert
from streamer.protocol.times import format_timestamp

VERSION = 2

MESSAGES_TABLE = (
    """CREATE TABLE messages (  -- Every status, alert, event and delivery as it was sent.
        id INTEGER PRIMARY KEY, record INTEGER, time REAL, message TEXT)""",
    "CREATE INDEX messages_by_time ON messages (record, time)",
)
# Format 1 had these four tables, with fewer columns.
FORMAT1_TABLES = (
    """CREATE TABLE records (
        id INTEGER PRIMARY KEY AUTOINCREMENT, bed TEXT NOT NULL,
        state TEXT,  -- What a restart needs, while the record is open.
        key TEXT, open INTEGER NOT NULL DEFAULT 1, former_names TEXT NOT NULL DEFAULT '[]')""",
    """CREATE TABLE seconds (
        record INTEGER, time INTEGER, tone INTEGER NOT NULL,
        distress_percent INTEGER, level_db INTEGER,
        milliseconds INTEGER NOT NULL DEFAULT 1000,
        voice_milliseconds INTEGER,  -- Null from format 1, which counted whole seconds.
        PRIMARY KEY (record, time)) WITHOUT ROWID""",
    """CREATE TABLE minutes (  -- The sums of the seconds, for long timelines.
        record INTEGER, time INTEGER, tone INTEGER, seconds INTEGER, distress_percent INTEGER,
        milliseconds INTEGER, voice_milliseconds INTEGER,
        PRIMARY KEY (record, time, tone)) WITHOUT ROWID""",
    *MESSAGES_TABLE,
)
FORMAT2_ADDITIONS = (
    "CREATE UNIQUE INDEX records_by_key ON records (key)",
    """CREATE TRIGGER by_minute AFTER INSERT ON seconds BEGIN
        INSERT INTO minutes VALUES (
            new.record, new.time / 60 * 60, new.tone, 1, ifnull(new.distress_percent, 0),
            new.milliseconds, new.voice_milliseconds)
        ON CONFLICT (record, time, tone) DO UPDATE SET
            seconds = seconds + 1,
            distress_percent = distress_percent + excluded.distress_percent,
            milliseconds = milliseconds + excluded.milliseconds,
            voice_milliseconds = voice_milliseconds + excluded.voice_milliseconds;
    END""",
    """CREATE TABLE displaced_seconds (  -- Rows replaced after the clock stepped back.
        record INTEGER, time INTEGER, tone INTEGER, distress_percent INTEGER, level_db INTEGER,
        milliseconds INTEGER, voice_milliseconds INTEGER)""",
    """CREATE TABLE alerts (  -- A column for each field of the `alert` message.
        record INTEGER, id TEXT, kind TEXT, cause TEXT, "values" TEXT, state TEXT, reason TEXT,
        time REAL, since REAL, offset REAL, last_heard REAL, ended REAL, seconds REAL,
        reminder INTEGER, reminders INTEGER, acknowledged REAL, wait_seconds REAL, "by" TEXT,
        last_by TEXT, verdict TEXT, note TEXT, verdict_by TEXT,
        test INTEGER, deaf INTEGER, missed INTEGER, extra TEXT,
        UNIQUE (record, id))""",
    "CREATE INDEX alerts_by_time ON alerts (record, time)",
    "CREATE INDEX open_alerts_by_record ON alerts (record) WHERE state != 'cleared'",
    """CREATE TABLE heard (
        record INTEGER, time REAL, offset REAL, what TEXT, seconds REAL, count INTEGER,
        level_db REAL)""",
    "CREATE INDEX heard_by_time ON heard (record, time)",
    """CREATE TABLE actions (
        record INTEGER, time REAL, action TEXT, "by" TEXT, id TEXT, seconds REAL, erase INTEGER)""",
    "CREATE INDEX actions_by_time ON actions (record, time)",
    """CREATE TABLE clock (  -- One row: the clocks at the last write, and the date for expiry.
        id INTEGER PRIMARY KEY, boot TEXT, uptime REAL, time REAL, elapsed REAL,
        trusted_time REAL, doubted_seconds REAL DEFAULT 0, doubted_jump REAL DEFAULT 0)""",
    f"PRAGMA user_version = {VERSION}",
)
RECORD_TABLES = (
    "seconds",
    "displaced_seconds",
    "minutes",
    "messages",
    "alerts",
    "heard",
    "actions",
)

# These are stored in `extra`, where release 0.2 keeps them too, so that an update can be undone.
_EXTRA_FIELDS = ("waits", "priority")
ALERT_FIELDS = [field.name for field in fields(Alert) if field.name not in ("bed", *_EXTRA_FIELDS)]
_JSON_FIELDS, _FLAG_FIELDS = ("values", "extra"), ("reminder", "test", "deaf", "missed")
_TIME_FIELDS = ("time", "since", "last_heard", "ended", "acknowledged")
CLOCK_FIELDS = [field.name for field in fields(ClockSnapshot)]
ALERT_COLUMNS = ", ".join(f'"{name}"' for name in ALERT_FIELDS)
_UPSERT_ALERT = (
    f"INSERT INTO alerts (record, {ALERT_COLUMNS}) VALUES (?{', ?' * len(ALERT_FIELDS)})"
    f" ON CONFLICT (record, id) DO UPDATE SET ({ALERT_COLUMNS}) = ("
    + ", ".join(f'excluded."{name}"' for name in ALERT_FIELDS)
    + ")"
)


def upsert_alert(db: sqlite3.Connection, record: int, alert: Alert) -> None:
    row = {name: getattr(alert, name) for name in ALERT_FIELDS}
    message = to_object(alert)
    row["extra"] = {**alert.extra, **{key: message[key] for key in _EXTRA_FIELDS if key in message}}
    row |= {name: json.dumps(dict(row[name])) for name in _JSON_FIELDS}
    db.execute(_UPSERT_ALERT, (record, *row.values()))


def parse_alert_row(bed: str, columns: Iterable[object]) -> Alert:
    """Raise `DecodeError` if `columns` is corrupt."""
    row: dict[str, Any] = dict(zip(ALERT_FIELDS, columns, strict=True))
    times = {name: row[name] for name in _TIME_FIELDS if row[name] is not None}
    try:
        row |= {name: parse_object(row[name]) for name in _JSON_FIELDS}
        row |= {name: format_timestamp(time) for name, time in times.items()}
    except (TypeError, ValueError, OverflowError, OSError) as error:
        raise DecodeError("an alert cannot be read") from error
    row |= {name: bool(row[name]) for name in _FLAG_FIELDS if row[name] is not None}
    extra = row.pop("extra")
    return replace(from_object(Alert, extra | row | {"bed": bed}), **times)


def parse_clock_row(columns: Iterable[object]) -> ClockSnapshot:
    """Raise `DecodeError` if `columns` is corrupt."""
    snapshot = from_object(ClockSnapshot, dict(zip(CLOCK_FIELDS, columns, strict=True)))
    if not 0 <= snapshot.time < 1e11:
        raise DecodeError("the time of the last write is out of range")
    return snapshot


def upsert_clock(db: sqlite3.Connection, snapshot: ClockSnapshot) -> None:
    db.execute(
        "INSERT INTO clock (id, boot, uptime, time, elapsed, trusted_time)"
        " VALUES (1, ?1, ?2, ?3, ?4, ?3)"
        " ON CONFLICT (id) DO UPDATE SET boot = ?1, uptime = ?2, time = ?3, elapsed = ?4",
        astuple(snapshot),
    )
