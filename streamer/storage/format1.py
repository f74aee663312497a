"""Migrates the history of release 0.1, which stored only messages, to format 2."""

import sqlite3
from collections.abc import Iterable, Iterator
from dataclasses import replace

from streamer.domain.clock import ClockSnapshot
from streamer.domain.modes import PAUSED, VISITORS
from streamer.domain.state import BedState, EpisodeState
from streamer.protocol.codec import DecodeError, decode, encode
from streamer.protocol.messages import (
    ACKNOWLEDGED,
    CLEARED,
    DISTRESS,
    Alert,
    Event,
    Message,
    Status,
)
from streamer.protocol.tone import TONES, VOICE_TONES
from streamer.storage import schema

FIRST_VOICE_TONE = TONES.index(VOICE_TONES[0])
VOICE_MILLISECONDS = f"ifnull(voice_milliseconds, 1000 * (tone >= {FIRST_VOICE_TONE}))"
KEY_PREFIX = "first"  # Of the keys of migrated records.
# Causes by the prefix of `reason`. Any other reason came from the audio source.
_CAUSES = {
    "The voice has": "speech",
    "Crying or": "crying",
    "A scream": "scream",
    "This is a test": "test",
    "The analysis has stalled": "analysis_stalled",
    "The analysis has stopped": "analysis_stopped",
    "The input is exactly silent": "dead_input",
    "The input is clipping": "clipping",
    "The history cannot": "storage",
}
_TABLES = (
    "CREATE TABLE records (id INTEGER PRIMARY KEY AUTOINCREMENT, bed TEXT NOT NULL, status TEXT)",
    """CREATE TABLE seconds (
        record INTEGER, time INTEGER, tone INTEGER NOT NULL, distress_percent INTEGER,
        level_db INTEGER, PRIMARY KEY (record, time)) WITHOUT ROWID""",
    """CREATE TABLE minutes (
        record INTEGER, time INTEGER, tone INTEGER, seconds INTEGER, distress_percent INTEGER,
        PRIMARY KEY (record, time, tone)) WITHOUT ROWID""",
    """CREATE TRIGGER by_minute AFTER INSERT ON seconds BEGIN
        INSERT INTO minutes
        VALUES (new.record, new.time / 60 * 60, new.tone, 1, ifnull(new.distress_percent, 0))
        ON CONFLICT (record, time, tone) DO UPDATE SET
            seconds = seconds + 1, distress_percent = distress_percent + excluded.distress_percent;
    END""",
    *schema.MESSAGES_TABLE,
    "CREATE TABLE open_alerts (id TEXT PRIMARY KEY, record INTEGER, message TEXT)",
)
_ALTERATIONS = (
    "DROP TRIGGER by_minute",
    "ALTER TABLE records RENAME COLUMN status TO state",
    "ALTER TABLE records ADD COLUMN key TEXT",
    "ALTER TABLE records ADD COLUMN open INTEGER NOT NULL DEFAULT 1",
    "ALTER TABLE records ADD COLUMN former_names TEXT NOT NULL DEFAULT '[]'",
    f"UPDATE records SET key = '{KEY_PREFIX}' || id",
    "ALTER TABLE seconds ADD COLUMN milliseconds INTEGER NOT NULL DEFAULT 1000",
    "ALTER TABLE seconds ADD COLUMN voice_milliseconds INTEGER",
    "ALTER TABLE minutes ADD COLUMN milliseconds INTEGER",
    "ALTER TABLE minutes ADD COLUMN voice_milliseconds INTEGER",
    "UPDATE minutes SET milliseconds = 1000 * seconds,"
    f" voice_milliseconds = 1000 * seconds * (tone >= {FIRST_VOICE_TONE})",
)


def _apply_alert_message(earlier: Alert | None, message: Alert) -> Alert:
    """Return the alert row `earlier` updated by `message`. Idempotent."""
    if earlier is None:
        earlier = replace(message, cause=_infer_cause(message), reminder=False)
        if earlier.cause == "source":
            earlier = replace(earlier, values={"detail": message.reason})
    is_new_reminder = message.reminder and not (earlier.reminder and earlier.time == message.time)
    alert = replace(
        earlier,
        state=message.state,
        time=message.time,
        offset=message.offset,
        reason=message.reason,
        reminder=message.reminder,
        reminders=earlier.reminders + is_new_reminder,
    )
    age = round(max(message.time - message.since, 0), 3)
    if message.state == ACKNOWLEDGED and alert.acknowledged is None:
        return replace(alert, acknowledged=message.time, wait_seconds=age)
    if message.state == CLEARED and alert.ended is None:
        return replace(alert, ended=message.time, seconds=age)
    return alert


def recreate_tables(db: sqlite3.Connection) -> None:
    """Replace the tables of an empty history with those of format 1, as a target for salvage."""
    for table in *schema.RECORD_TABLES, "records", "clock":
        db.execute(f"DROP TABLE {table}")
    for statement in _TABLES:
        db.execute(statement)


def migrate_database(db: sqlite3.Connection) -> None:
    """Migrate to format 2. The caller's transaction makes it atomic."""
    for statement in *_ALTERATIONS, *schema.FORMAT2_ADDITIONS:
        db.execute(statement)
    records = db.execute("SELECT id, bed, state FROM records ORDER BY id").fetchall()
    newest = {bed: record for record, bed, _ in records}
    for record, bed, status in records:
        _migrate_record(db, record, bed, status, record == newest[bed])
    db.execute("DROP TABLE open_alerts")
    (last,) = db.execute(
        "SELECT max(max(ifnull((SELECT max(time) + 1 FROM seconds WHERE record = r.id), 0),"
        " ifnull((SELECT max(time) FROM messages WHERE record = r.id), 0))) FROM records r"
    ).fetchone()
    if last:  # Format 1 had only wall-clock time, so the monotonic clock starts from it.
        schema.upsert_clock(db, ClockSnapshot("", 0, last, last))


def _migrate_record(
    db: sqlite3.Connection, record: int, bed: str, status: str | None, is_newest: bool
) -> None:
    alerts: dict[str, Alert] = {}
    removed = False
    sent = db.execute("SELECT message FROM messages WHERE record = ? ORDER BY id", (record,))
    # The messages of an alert that is still open may have expired.
    still_open = db.execute("SELECT message FROM open_alerts WHERE record = ?", (record,))
    for message in _decode_messages(text for rows in (sent, still_open) for (text,) in rows):
        removed = isinstance(message, Event) and message.event == "removed"
        if isinstance(message, Alert):
            alerts[message.id] = _apply_alert_message(alerts.get(message.id), message)
        elif isinstance(message, Event) and message.id in alerts:
            alerts[message.id] = alerts[message.id].apply_episode(message)
    episodes = []
    for alert in alerts.values():
        if alert.kind == DISTRESS and alert.ended is None:
            last_heard_time = _find_last_heard(db, record, alert)
            alert = replace(
                alert, last_heard=last_heard_time, seconds=round(last_heard_time - alert.since, 3)
            )
            episodes.append(EpisodeState(alert.id, last_heard_time, alert.time))
        schema.upsert_alert(db, record, alert)
    state = BedState(
        bed=bed,
        raised_at={alert.id: alert.since for alert in alerts.values() if alert.state != CLEARED},
        episodes=tuple(episodes),
    )
    for last in _decode_messages([status] if status else []):
        if isinstance(last, Status):
            modes = {PAUSED: last.paused_until, VISITORS: last.visitors_until}
            ends = {mode: until for mode, until in modes.items() if until is not None}
            state = replace(
                state, source=last.source or "none", saved_at=last.time, mode_ends_at=ends
            )
    is_open = is_newest and not removed
    db.execute(
        "UPDATE records SET open = ?, state = ? WHERE id = ?",
        (is_open, encode(state) if is_open else None, record),
    )


def _find_last_heard(db: sqlite3.Connection, record: int, alert: Alert) -> float:
    """Derive the end of an interrupted episode from the `seconds` table."""
    (last,) = db.execute(
        "SELECT max(time) FROM seconds WHERE record = ? AND time >= ? AND distress_percent >= 50",
        (record, alert.since),
    ).fetchone()
    return float(last or alert.since)


def _decode_messages(texts: Iterable[str]) -> Iterator[Message]:
    for text in texts:
        try:
            yield decode(text)
        except DecodeError:
            continue  # The row remains in its table unchanged.


def _infer_cause(alert: Alert) -> str:
    known = (cause for start, cause in _CAUSES.items() if alert.reason.startswith(start))
    return next(known, "speech" if alert.kind == DISTRESS else "source")
