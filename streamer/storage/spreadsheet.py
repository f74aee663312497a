"""Exports the history as localised CSV, with dates and text that a spreadsheet opens correctly."""

import codecs
import csv
import functools
import heapq
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, tzinfo
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from streamer.protocol.catalogue import (
    ENGLISH,
    describe_mode,
    explain_alert,
    explain_held_back,
    format_number,
    get_label,
    load_catalogue,
)
from streamer.protocol.messages import Alert, Event, Heard
from streamer.storage.durations import LOGGED_MODES, split_milliseconds
from streamer.storage.reader import RecordReader
from streamer.storage.waits import get_waits
from streamer.text import escape_formula

_FIRST_COLUMNS = ("time", "bed", "record")
# Text that a spreadsheet could convert to a number, a date or a boolean.
_AMBIGUOUS_TEXT = re.compile(
    r"\s*([.,($€£]|R\$)?\s*\d|(true|false|verdadeiro|falso)\s*$"
    r"|(jan|fe[bv]|mar|a[bp]r|ma[iy]|ju[ln]|aug|ago|se[pt]|o[cu]t|nov|de[cz])\w*[ ./-]*\d",
    re.IGNORECASE,
)


# A time, the encoded columns of the record, and the remaining columns of each row at that time.
type _Lines = tuple[float, bytes, Sequence[bytes]]
type _Minute = tuple[tuple[int, int, int], ...]  # (tone, milliseconds, voice_milliseconds)


class _Row(NamedTuple):
    """The columns after `_FIRST_COLUMNS`. The field names are catalogue keys."""

    type: str = ""
    what: str = ""
    seconds: float | None = None
    count: int | None = None  # type: ignore[assignment]
    level_db: float | None = None
    wait_seconds: int | None = None
    by: str | None = None
    verdict: str | None = None
    note: str | None = None


def export_spreadsheet(
    records: Iterable[RecordReader],
    start: float,
    end: float,
    zone: tzinfo | None,
    language: str = ENGLISH,
) -> Iterator[bytes]:
    """Yield the file line by line. Dates are in `zone`, or in local time if that is None."""
    texts = load_catalogue(language)["spreadsheet"]
    format_cell = functools.lru_cache(4096, typed=True)(
        functools.partial(_format_cell, language=language)
    )
    buffer = io.StringIO()
    writer = csv.writer(buffer, delimiter=texts["separator"])

    def encode_line(cells: Iterable[object]) -> bytes:
        buffer.seek(0)
        buffer.truncate()
        writer.writerow(cells)
        return buffer.getvalue().encode(errors="replace")

    def encode_row(row: Iterable[object]) -> bytes:
        return encode_line(map(format_cell, row))

    @functools.lru_cache(4096)  # Most minutes differ only in time.
    def encode_minute(minute: _Minute) -> list[bytes]:
        return [
            encode_row(_Row(texts["minute"], get_label("tones", tone, language), length / 1000))
            for tone, length in _sum_milliseconds(minute).items()
            if length
        ]

    @functools.lru_cache(1)  # Every record has a row for the same minute.
    def format_time(time: float) -> bytes:
        return datetime.fromtimestamp(time, zone).isoformat(" ")[:19].encode()

    def read_streams(record: RecordReader) -> list[Iterator[_Lines]]:
        prefix = encode_row(["", record.bed, record.record_id, ""]).removesuffix(b"\r\n")
        minutes = groupby(record.iterate_minutes(int(start) // 60 * 60, end), itemgetter(0))
        get_durations = itemgetter(1, 2, 3)
        events = record.read_messages_of_type(Event, start, end)
        alerts, now = record.read_alerts(start, end), record.read_last_write_time()
        alert_rows = (row for alert in alerts for row in _get_alert_rows(alert, now, language))
        others: tuple[Iterable[tuple[float, _Row | None]], ...] = (
            (
                (bout.time, _get_bout_row(bout, language))
                for bout in record.iterate_bouts(start, end)
            ),
            sorted(alert_rows, key=itemgetter(0)),
            ((event.time, _get_event_row(event, language)) for event in events),
        )
        return [
            ((time, prefix, encode_minute((*map(get_durations, rows),))) for time, rows in minutes),
            *(((time, prefix, [encode_row(row)]) for time, row in rows if row) for rows in others),
        ]

    yield codecs.BOM_UTF8 + encode_line(texts[name] for name in (*_FIRST_COLUMNS, *_Row._fields))
    streams = [rows for record in records for rows in read_streams(record)]
    is_empty = True
    for time, prefix, lines in heapq.merge(*streams, key=itemgetter(0)):
        first_columns = format_time(time) + prefix
        for line in lines:
            is_empty = False
            yield first_columns + line
    if is_empty:
        yield encode_line([texts["empty"]])


def _sum_milliseconds(minute: _Minute) -> Counter[str]:
    totals: Counter[str] = Counter()
    for durations in minute:
        totals.update(split_milliseconds(*durations))
    return totals


def _get_bout_row(bout: Heard, language: str) -> _Row:
    return _Row(
        type=load_catalogue(language)["spreadsheet"]["heard"],
        what=get_label("bouts", bout.what, language),
        seconds=bout.seconds,
        count=bout.count,
        level_db=bout.level_db,
    )


def _get_alert_rows(alert: Alert, now: float, language: str) -> Iterator[tuple[float, _Row]]:
    """Yield the alert's row, which has its first wait, and a row for each later sounding."""
    texts = load_catalogue(language)["spreadsheet"]
    kind = get_label("kinds", "test" if alert.test else alert.kind, language)
    row = _Row(
        type=texts["alert"].format(kind=kind),
        what=explain_alert(alert, language, with_detail=True),
        seconds=alert.rounded_seconds,
        verdict=alert.verdict and get_label("verdicts", alert.verdict, language),
        note=alert.note,
    )
    for wait in get_waits(alert, now):
        by = texts["nobody"] if wait.is_unanswered and wait.seconds is not None else wait.by
        by = by and get_label("actors", by, language)
        yield wait.since, row._replace(wait_seconds=wait.seconds, by=by)
        row = _Row(type=texts["sounded_again"], what=row.what)


def _get_event_row(event: Event, language: str) -> _Row | None:
    texts = load_catalogue(language)["report"]
    row = _Row(by=event.by and get_label("actors", event.by, language), note=event.note)
    if event.event in LOGGED_MODES:
        what = texts["began" if event.seconds else "ended"]
        mode = describe_mode(event, language)
        return row._replace(type=mode, what=what, seconds=event.seconds or None)
    if event.event == "held_back":
        return row._replace(
            type=texts["held_back"], what=explain_held_back(event, language, with_detail=True)
        )
    return row._replace(type=texts["missed_event"]) if event.event == "missed_event" else None


def _format_cell(value: object, language: str) -> object:
    if isinstance(value, float):
        return format_number(value, language)
    if isinstance(value, str) and _AMBIGUOUS_TEXT.match(value):
        return f"'{value}"
    return escape_formula(value)
