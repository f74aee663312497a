"""Queries the history for views and exports. Every range is [`start`, `end`), in Unix time."""

import functools
import math
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from operator import itemgetter
from typing import Any, NamedTuple

from streamer.domain.causes import EPISODE_GAP_SECONDS
from streamer.protocol.codec import DecodeError, decode
from streamer.protocol.messages import CLEARED, Alert, Heard, Message
from streamer.protocol.tone import TONES
from streamer.storage.changes import MACHINE_RECORD, MACHINE_RECORD_ID, Action, Record, SecondRow
from streamer.storage.database import Database
from streamer.storage.durations import split_milliseconds
from streamer.storage.format1 import KEY_PREFIX, VOICE_MILLISECONDS
from streamer.storage.recovery_markers import RecoveryMarkers
from streamer.storage.schema import ALERT_COLUMNS, parse_alert_row

# Rows per query. A query holds the database's lock, and an export holds one page per record.
_PAGE_SIZE, _MINUTES_PAGE_SIZE, _SECONDS_PAGE_SIZE = 200, 1000, 5000
_CLOCK_TOLERANCE_SECONDS = 60
_BAD_SECOND = "a second cannot be read"
_IN_RANGE = "record = ?1 AND time >= ?2 AND time < ?3"
# Packs tone, distress and level into one integer. The last two have four digits each; 0 is NULL.
_PACKED_SOUND = (
    "tone * 100000000 + ifnull(distress_percent + 5000, 0) * 10000 + ifnull(level_db + 5000, 0)"
)


def unpack_sound(packed: str) -> tuple[int, int | None, int | None]:
    """Return the tone, distress and level of a `_PACKED_SOUND` value."""
    if not packed.isdigit() or (number := int(packed)) // 10**8 >= len(TONES):
        raise DecodeError(_BAD_SECOND)
    distress, level = (n - 5000 if n else None for n in divmod(number % 10**8, 10**4))
    return number // 10**8, distress, level


class Bucket(NamedTuple):
    """The sums over the seconds of one tone in one column of a timeline."""

    column: int
    tone: int
    distress_milliseconds: float  # Of the voice, in rows whose mean distress is at least 50%.
    milliseconds: int
    voice_milliseconds: int


class RecordReader:
    def __init__(self, database: Database, record: Record, unwritten: Iterable[Alert] = ()) -> None:
        """The `unwritten` alerts are still queued in the writer, and override the stored rows."""
        self._query, self._detect_damage = database.query, database.detect_damage
        self._unwritten = {alert.id: alert for alert in unwritten}
        self._parse_alert = functools.cache(functools.partial(parse_alert_row, record.bed))
        rows = self._query("SELECT id FROM records WHERE key = ?", record.key)
        self.record_id: int = (
            MACHINE_RECORD_ID if record == MACHINE_RECORD else rows[0][0] if rows else 0
        )
        self.bed = record.bed

    def read_last_write_time(self) -> float:
        return float(self._query("SELECT ifnull(max(time), 0) FROM clock")[0][0])

    def find_start_time(self) -> float:
        """Return the time of the record's first row, or 0 if it has none."""
        ((time,),) = self._query(  # A missed event may be dated before the record began.
            "SELECT ifnull(min(time), 0) FROM ("
            " SELECT min(time) AS time FROM seconds WHERE record = ?1 UNION ALL SELECT * FROM ("
            "  SELECT time FROM messages WHERE record = ?1 AND NOT instr(message, ?2)"
            "  ORDER BY time LIMIT 1))",
            *(self.record_id, '"missed_event"'),
        )
        return float(time)

    def find_end_time(self) -> float:
        """Return the end of the record's last second, or 0 if it has none."""
        select = "SELECT ifnull(max(time) + 1, 0) FROM seconds WHERE record = ?"
        return float(self._query(select, self.record_id)[0][0])

    def has_consent(self) -> bool:
        select = (
            "SELECT 1 FROM records WHERE id = ? AND CASE WHEN json_valid(state)"
            " THEN json_extract(state, '$.consent.given_by') NOT NULL END"
        )
        return bool(self._query(select, self.record_id))

    def read_alert(self, alert_id: str) -> Alert | None:
        select = f"SELECT {ALERT_COLUMNS} FROM alerts WHERE record = ? AND id = ?"
        if alert_id in self._unwritten:
            return self._unwritten[alert_id]
        with self._detect_damage():
            rows = self._query(select, self.record_id, alert_id)
            return self._parse_alert(rows[0]) if rows else None

    def read_alerts(self, start: float, end: float) -> list[Alert]:
        """Return every alert that was open at any time in the range, oldest first."""
        # An alert that is dated in the future belongs to every range that includes the present.
        last_write = self.read_last_write_time()
        includes_present = end >= last_write - _CLOCK_TOLERANCE_SECONDS
        future = last_write + _CLOCK_TOLERANCE_SECONDS if includes_present else math.inf
        select = f"SELECT rowid, {ALERT_COLUMNS} FROM alerts WHERE record = ?1 AND"
        rows = self._query(
            f"{select} time >= ?2 AND (since BETWEEN ?3 AND ?4) IS NOT TRUE"
            f" UNION {select} state != 'cleared' ORDER BY 1",
            *(self.record_id, start, end, future),
        )
        with self._detect_damage():
            stored = [self._parse_alert(row[1:]) for row in rows]
        alerts = ({alert.id: alert for alert in stored} | self._unwritten).values()
        raised = (alert for alert in alerts if not end <= alert.since <= future)
        overlapping = (alert for alert in raised if _get_clear_time(alert, last_write) >= start)
        return sorted(overlapping, key=lambda alert: alert.since)

    def iterate_seconds(
        self, start: float, end: float, table: str = "seconds"
    ) -> Iterator[SecondRow]:
        columns = f"tone, distress_percent, level_db, milliseconds, {VOICE_MILLISECONDS}"
        tiebreaker = "tone" if table == "seconds" else "rowid"
        for page in self._read_pages(table, tiebreaker, columns, start, end, _SECONDS_PAGE_SIZE):
            yield from self._validate_rows([SecondRow(time, *rest) for time, _, *rest in page])

    def find_first_second(self, start: float, end: float) -> int | None:
        select = f"SELECT min(time) FROM seconds WHERE {_IN_RANGE}"
        with self._detect_damage():
            ((time,),) = self._query(select, self.record_id, start, end)
            if not isinstance(time, int | None):
                raise DecodeError(_BAD_SECOND)
        return time

    def read_sounds(self, times: range, encode: Callable[[str], str]) -> list[str]:
        """Return `encode(packed_sound)` for each of `times`, or "" where there is no row."""
        # `group_concat` is three times as fast as fetching the rows.
        ((row_count, offsets, sounds),) = self._query(
            f"SELECT count(*), group_concat(time - ?2), group_concat({_PACKED_SOUND})"
            f" FROM seconds WHERE {_IN_RANGE}",
            *(self.record_id, times.start, times.stop),
        )
        with self._detect_damage():
            texts = list(map(encode, sounds.split(","))) if sounds else []
            if len(texts) != row_count or "." in (offsets or ""):
                raise DecodeError(_BAD_SECOND)
        if row_count == len(times):
            return texts
        by_offset = dict(zip(map(int, offsets.split(",")), texts, strict=True)) if texts else {}
        return [by_offset.get(offset, "") for offset in range(len(times))]

    def iterate_minutes(self, start: int, end: float) -> Iterator[tuple[int, int, int, int]]:
        """Yield (time, tone, milliseconds, voice_milliseconds) for each tone of each minute."""
        columns = f"milliseconds, {VOICE_MILLISECONDS}"
        for page in self._read_pages("minutes", "tone", columns, start, end, _MINUTES_PAGE_SIZE):
            yield from self._validate_rows(page)

    def read_buckets(self, start: int, end: float, column_seconds: int) -> list[Bucket]:
        is_aligned = column_seconds % 60 == 0 and start % 60 == 0
        table, count = ("minutes", "seconds") if is_aligned else ("seconds", "1")
        rows = self._query(
            "SELECT (time - ?2) / ?4, tone,"
            f" total({VOICE_MILLISECONDS} * (distress_percent >= 50 * {count})), sum(milliseconds),"
            f" sum({VOICE_MILLISECONDS}) FROM {table} WHERE {_IN_RANGE} GROUP BY 1, 2",
            *(self.record_id, start, end, column_seconds),
        )
        return [Bucket(*row) for row in self._validate_rows(rows)]

    def read_downtime(self, start: int, end: float) -> tuple[float, dict[str, int]]:
        """Return the milliseconds that are stored, and those not monitored by reason."""
        # Filters are five times as fast as `GROUP BY tone`, which sorts the rows.
        paused, fault = TONES.index("paused"), TONES.index("fault")
        ((total, fault_total, *paused_totals),) = self._query(
            "SELECT total(milliseconds), total(milliseconds) FILTER (WHERE tone = ?4),"
            " total(milliseconds) FILTER (WHERE tone = ?5),"
            f" total({VOICE_MILLISECONDS}) FILTER (WHERE tone = ?5) FROM minutes WHERE {_IN_RANGE}",
            *(self.record_id, start, end, fault, paused),
        )
        return total, split_milliseconds(paused, *paused_totals) | {"fault": fault_total}

    def read_monitored_seconds(self, start: int, end: int) -> tuple[float, float]:
        """Return the monitored seconds: all, and those from a release that logs bouts."""
        # A long range has a resolution of one minute, like its timeline.
        table = "minutes" if start % 60 == 0 and end - start >= 3 * 3600 else "seconds"
        logs_bouts = "1"
        is_migrated = f"SELECT 1 FROM records WHERE id = ? AND key GLOB '{KEY_PREFIX}*'"
        if self._query(is_migrated, self.record_id):  # The subquery reads every page of `seconds`.
            logs_bouts = (
                "SELECT voice_milliseconds NOT NULL FROM seconds"
                " WHERE record = summed.record AND time >= summed.time ORDER BY time LIMIT 1"
            )
        ((total, with_bouts),) = self._query(
            f"SELECT total(milliseconds), total(milliseconds * ({logs_bouts})) FROM {table} summed"
            f" WHERE {_IN_RANGE} AND tone NOT IN (?4, ?5)",
            *(self.record_id, start, end, TONES.index("paused"), TONES.index("fault")),
        )
        return total / 1000, with_bouts / 1000

    def iterate_tones(
        self, start: int, end: int, exact: bool
    ) -> Iterator[tuple[int, int, str, int]]:
        """Yield (start, end, tone, milliseconds) for each entirely quiet minute, in order.

        Other minutes yield their seconds: all if `exact`, or else only those next to a fault.
        """
        step = 3600 if exact else 86_400  # A day of seconds would take several megabytes.
        for first in range(start // step * step, end, step):
            rows = self._query(
                "WITH summary AS (SELECT time AS minute, max(tone = ?5) AS has_fault,"
                "  max(tone = ?4) AS has_quiet,"
                "  min(tone = ?4 AND (seconds = 60 OR milliseconds >= 59500))"
                "   AND time >= ?2 AND time + 60 <= ?3 AS is_quiet"
                "  FROM minutes WHERE record = ?1 AND time > ?2 - 60 AND time < ?3 GROUP BY time)"
                " SELECT minute, ?4, 60, 1000 FROM summary WHERE is_quiet UNION ALL"
                " SELECT time, tone, 1, milliseconds FROM summary CROSS JOIN seconds"
                "  WHERE NOT is_quiet AND (?6 OR (has_fault AND has_quiet)) AND record = ?1"
                "  AND time >= max(minute, ?2) AND time < min(minute + 60, ?3) ORDER BY 1",
                *(self.record_id, max(first, start), min(first + step, end)),
                *(TONES.index("quiet"), TONES.index("fault"), exact),
            )
            for time, tone, length, milliseconds in self._validate_rows(rows):
                yield time, time + length, TONES[tone], milliseconds

    def iterate_messages(self, start: float, end: float, containing: str = "") -> Iterator[Message]:
        """Yield the messages, as they were sent, whose JSON has the substring `containing`."""
        for page in self._read_pages("messages", "id", "message", start, end, match=containing):
            with self._detect_damage():
                messages = [decode(str(text), overrides={"bed": self.bed}) for _, _, text in page]
            yield from messages

    def read_messages_of_type[T: Message](self, kind: type[T], start: float, end: float) -> list[T]:
        return [
            m for m in self.iterate_messages(start, end, f'"{kind.type}"') if isinstance(m, kind)
        ]

    def read_actions(self, start: float, end: float) -> list[Action]:
        pages = self._read_pages("actions", "rowid", 'action, "by", id, seconds, erase', start, end)
        return [
            Action(bed=self.bed, time=t, action=name, by=by, id=id_, seconds=s, erase=bool(erase))
            for t, _, name, by, id_, s, erase in chain.from_iterable(pages)
        ]

    def read_bouts(self, start: float, end: float) -> list[Heard]:
        return list(self.iterate_bouts(start, end))

    def iterate_bouts(self, start: float, end: float) -> Iterator[Heard]:
        columns = "offset, what, seconds, count, level_db"
        pages = self._read_pages("heard", "rowid", columns, start, end)
        return (
            Heard(bed=self.bed, time=t, offset=offset, what=what, seconds=s, count=n, level_db=db)
            for t, _, offset, what, s, n, db in chain.from_iterable(pages)
        )

    def _validate_rows(self, rows: list[Any]) -> list[Any]:
        """Each row must begin with an integer and a tone, and end with two integers."""
        types = set(map(type, chain.from_iterable(map(itemgetter(0, -2, -1), rows))))
        if not types <= {int} or not set(map(itemgetter(1), rows)) <= set(range(len(TONES))):
            with self._detect_damage():
                raise DecodeError(_BAD_SECOND)
        return rows

    def _read_pages(
        self,
        table: str,
        tiebreaker: str,
        columns: str,
        start: float,
        end: float,
        page_size: int = _PAGE_SIZE,
        match: str = "",
    ) -> Iterator[list[Any]]:
        """Yield pages of (time, `tiebreaker`, `columns`). `match` filters on a single column."""
        condition, parameters = (f"instr({columns}, ?)", [match]) if match else ("1", [])
        select = (
            f"SELECT time, {tiebreaker}, {columns} FROM {table} WHERE {condition} AND record = ?"
            f" AND (time, {tiebreaker}) > (?, ?) AND time < ? ORDER BY time, {tiebreaker} LIMIT ?"
        )
        cursor = start, -1
        while page := self._query(select, *parameters, self.record_id, *cursor, end, page_size):
            yield page
            cursor = page[-1][:2]


def _get_clear_time(alert: Alert, last_write: float) -> float:
    """If the clock was ahead only when `alert` cleared, derive the time from its durations."""
    if alert.state != CLEARED:
        return math.inf
    if alert.since <= last_write + _CLOCK_TOLERANCE_SECONDS < alert.time:
        waited_seconds = sum(sounding.seconds or 0 for sounding in alert.soundings)
        return alert.since + max(alert.seconds or 0, waited_seconds) + EPISODE_GAP_SECONDS
    return alert.time


class StoredRecord(NamedTuple):
    record: Record
    record_id: int
    is_open: bool


def list_records(database: Database, with_pending: bool = False) -> list[StoredRecord]:
    """Return the records, oldest first. `with_pending` includes those that await erasure."""
    endings = RecoveryMarkers(database.path).get_endings()
    rows = database.query("SELECT key, bed, id, open FROM records ORDER BY id")
    return [
        StoredRecord(Record(key, bed), record_id, bool(is_open) and key not in endings)
        for key, bed, record_id, is_open in rows
        if with_pending or not endings.get(key)
    ]
