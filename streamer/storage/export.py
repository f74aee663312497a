"""Exports records as CSV or JSON Lines, ordered by time and then by record."""

import bisect
import functools
import heapq
import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from datetime import date, datetime
from operator import attrgetter
from typing import NamedTuple, TextIO

from streamer.protocol.codec import to_object
from streamer.protocol.messages import Alert
from streamer.protocol.times import format_timestamp, parse_time
from streamer.protocol.tone import TONES
from streamer.storage.alert_statistics import summarize_by_day
from streamer.storage.export_formats import CsvEncoder, Encoder, JsonLinesEncoder, Row
from streamer.storage.reader import RecordReader, unpack_sound
from streamer.storage.waits import get_waits

FORMATS: dict[str, Encoder] = {"csv": CsvEncoder(), "jsonl": JsonLinesEncoder()}
_DAY_SECONDS = 86_400
_ROWS_PER_BATCH = 20_000
_FRAGMENTS_PER_ROW = 3
_SECOND_SUFFIXES = [format_timestamp(second).rpartition(":")[2] for second in range(60)]


class _Line(NamedTuple):
    """An encoded row that is not from the `seconds` table."""

    timestamp: str
    preceding_records: int  # The `second` rows of so many records precede it at an equal time.
    text: str


class _Batch(NamedTuple):
    """The `second` rows for each of `times` and `record_indexes`. A gap has empty fragments."""

    times: range
    record_indexes: list[int]
    fragments: list[str]

    def find_insert_index(self, line: _Line) -> int:
        time, column = parse_time(line.timestamp), len(self.record_indexes)
        row_count = (math.floor(time) - self.times.start) * column
        if time.is_integer():
            column = bisect.bisect_left(self.record_indexes, line.preceding_records)
        return _FRAGMENTS_PER_ROW * (row_count + column)


def export_records(
    records: Sequence[RecordReader],
    start: float,
    end: float,
    export_format: str,
    output: TextIO,
    is_continuation: bool = False,
) -> None:
    """Write the rows in [`start`, `end`) and, unless `is_continuation`, alerts open at `start`."""
    encoder, streams = FORMATS[export_format], []
    for index, record in enumerate(records):
        streams.append(_encode_rows(_read_displaced(record, start, end), record, index, encoder))
        for rows in _read_other_rows(record, start, end, export_format, is_continuation):
            streams.append(_encode_rows(rows, record, index + 1, encoder))
    lines = heapq.merge(*streams, key=attrgetter("timestamp"))
    output.write(encoder.header)
    line = next(lines, None)
    for batch in _read_batches(records, start, end, encoder):
        written = 0
        while line and (index := max(batch.find_insert_index(line), written)) < len(
            batch.fragments
        ):
            output.write("".join(batch.fragments[written:index]))
            output.write(line.text)
            line, written = next(lines, None), index
        output.write("".join(batch.fragments[written:]))
    if line:
        output.write(line.text)
        output.writelines(remaining.text for remaining in lines)


def _encode_rows(
    rows: Iterator[Row], record: RecordReader, preceding_records: int, encoder: Encoder
) -> Iterator[_Line]:
    for row in rows:
        text = encoder.encode_row({**row, "record": record.record_id})
        yield _Line(str(row["time"]), preceding_records, text)


def _read_batches(
    records: Sequence[RecordReader], start: float, end: float, encoder: Encoder
) -> Iterator[_Batch]:
    """For speed, each distinct fragment is encoded once, and is placed by slice assignment."""
    encode_sound = functools.lru_cache(2**15)(
        lambda packed: encoder.encode_sound(_get_sound_fields(*unpack_sound(packed)))
    )
    for times, record_indexes in _find_batch_ranges(records, start, end):
        timestamps = _format_timestamps(encoder.time_prefix, times)
        stride = _FRAGMENTS_PER_ROW * len(record_indexes)
        fragments = [""] * (stride * len(times))
        for column, record in enumerate(records[index] for index in record_indexes):
            sounds = record.read_sounds(times, encode_sound)
            names = [encoder.encode_record(record.bed, record.record_id)] * len(times)
            has_gaps = not all(sounds)
            for offset, texts in enumerate(
                (timestamps, names, sounds), _FRAGMENTS_PER_ROW * column
            ):
                if has_gaps:
                    texts = [sound and text for sound, text in zip(sounds, texts, strict=True)]
                fragments[offset::stride] = texts
        yield _Batch(times, record_indexes, fragments)


def _find_batch_ranges(
    records: Sequence[RecordReader], start: float, end: float
) -> Iterator[tuple[range, list[int]]]:
    """Yield each time range that has `second` rows, with the indexes of the records in it."""
    next_times = {
        index: record.find_first_second(start, end) for index, record in enumerate(records)
    }
    while pending := {index: time for index, time in next_times.items() if time is not None}:
        first = min(pending.values())
        stop = math.ceil(min(first + min(max(_ROWS_PER_BATCH // len(pending), 60), 3600), end))
        indexes = [index for index, time in pending.items() if time < stop]
        yield range(first, stop), indexes
        next_times |= {index: records[index].find_first_second(stop, end) for index in indexes}


def _format_timestamps(prefix: str, times: range) -> list[str]:
    skipped = times.start % 60
    minutes = range(times.start - skipped, times.stop, 60)
    heads = (
        prefix + format_timestamp(minute).removesuffix(_SECOND_SUFFIXES[0]) for minute in minutes
    )
    return [head + suffix for head in heads for suffix in _SECOND_SUFFIXES][skipped:][: len(times)]


def _get_sound_fields(tone: int, distress_percent: int | None, level_db: int | None) -> Row:
    distress = None if distress_percent is None else distress_percent / 100
    return {"tone": TONES[tone], "distress": distress, "level_db": level_db}


def _read_displaced(record: RecordReader, start: float, end: float) -> Iterator[Row]:
    for second in record.iterate_seconds(start, end, "displaced_seconds"):
        row = {"type": "second", "time": format_timestamp(second.time), "bed": record.bed}
        yield {**row, "record": record.record_id, **_get_sound_fields(*second[1:4])}


def _read_other_rows(
    record: RecordReader, start: float, end: float, export_format: str, is_continuation: bool
) -> list[Iterator[Row]]:
    is_csv = export_format == "csv"  # CSV has one row per alert. JSON Lines also has its messages.
    alerts = [a for a in record.read_alerts(start, end) if not is_continuation or a.since >= start]
    now = record.read_last_write_time()
    soundings = [row for alert in alerts for row in _get_sounding_rows(alert, now)]
    return [
        (_get_alert_row(alert, "alert" if is_csv else "alert_log") for alert in alerts),
        iter(sorted(soundings, key=lambda row: str(row["time"]))),
        _read_day_rows(record, start, end, is_continuation),
        (
            to_object(m)
            for m in record.iterate_messages(start, end)
            if not (is_csv and isinstance(m, Alert))
        ),
        map(to_object, record.iterate_bouts(start, end)),
        ({"type": "action"} | to_object(action) for action in record.read_actions(start, end)),
    ]


def _read_day_rows(
    record: RecordReader, start: float, end: float, is_continuation: bool
) -> Iterator[Row]:
    """Each row covers a whole local day, so an export fetched in parts has each day once."""
    first = _get_midnight(date.fromtimestamp(min(max(start, _DAY_SECONDS), 1e11)))
    alerts = [a for a in record.read_alerts(first, end + _DAY_SECONDS + 3600) if a.since >= first]
    for day, causes in summarize_by_day(alerts, None, record.read_last_write_time()).items():
        time = _get_midnight(day)
        if time < end and (time >= start or not is_continuation):
            row = {"type": "day", "time": format_timestamp(max(time, start)), "bed": record.bed}
            for cause in causes:
                yield row | asdict(cause) | {"day": str(day), "needed_share": cause.needed_share}


def _get_midnight(day: date) -> float:
    return datetime(day.year, day.month, day.day).timestamp()


def _get_sounding_rows(alert: Alert, now: float) -> Iterator[Row]:
    """Release 0.2 stored only the first wait, which the alert's own row has."""
    for wait in get_waits(alert, now) if alert.waits else ():
        row = {"type": "sounding", "time": format_timestamp(wait.since), "bed": alert.bed}
        yield (
            row
            | {"id": alert.id, "kind": alert.kind, "cause": alert.cause}
            | {
                "wait_seconds": wait.seconds,
                "by": wait.by,
                "unanswered": int(wait.is_unanswered),
            }
        )


def _get_alert_row(alert: Alert, row_type: str) -> Row:
    """Return `alert` with the time and durations that the alert log shows."""
    durations = {"seconds": alert.rounded_seconds, "wait_seconds": alert.rounded_wait_seconds}
    row = to_object(alert) | {"type": row_type, "time": format_timestamp(alert.since)}
    return row | durations | {"reminders": alert.reminders}
