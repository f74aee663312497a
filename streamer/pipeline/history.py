"""Renders the views of a locally stored record, for HTTP routes and for stations."""

import io
from collections.abc import Callable
from datetime import tzinfo
from functools import partial

from streamer.domain.clock import Clock
from streamer.errors import TonewatchError
from streamer.protocol.catalogue import select_language
from streamer.protocol.codec import encode, parse_time_field, to_json, to_object
from streamer.protocol.details import describe_error
from streamer.protocol.refusals import Refusal
from streamer.protocol.times import get_time_zone
from streamer.reports import pages
from streamer.reports.document import JSON, Document, HistoryUnavailable, Query
from streamer.reports.handover import create_handover
from streamer.reports.period import Period
from streamer.reports.responses import read_response_data
from streamer.reports.ward import BedSummary
from streamer.storage.async_reader import AsyncRecordReader
from streamer.storage.database import STORAGE_ERRORS, DatabaseDamaged
from streamer.storage.export import FORMATS, export_records
from streamer.storage.reader import RecordReader
from streamer.storage.spreadsheet import export_spreadsheet

MAX_VIEW_SECONDS = 31 * 86_400
MAX_RESPONSE_REPORT_SECONDS = 366 * 86_400
MAX_EXPORT_SECONDS = 86_400
WARD_EXPORT_PARAMETER = "among_others"  # Marks one bed's part of a ward export.
ENDED_PARAMETER = "may_read_ended"  # The server sets it from the token's role.

type Records = list[RecordReader]  # A bed's ended records, and then its current one.


class HistoryViews:
    def __init__(self, reader: AsyncRecordReader, clock: Clock) -> None:
        self._reader, self._clock = reader, clock

    async def read(self, bed: str, path: str, query: Query) -> Document:
        if path not in _VIEWS:
            raise HistoryUnavailable(
                Refusal("monitor_old", name=bed).translate(get_language(query))
            )
        view = partial(_VIEWS[path], query=query, now=self._clock.now())
        try:
            return await self._reader.read_with_ended(bed, view)
        except STORAGE_ERRORS as error:
            if isinstance(error, TonewatchError) and not isinstance(error, DatabaseDamaged):
                raise
            refusal = Refusal("no_history", name=bed, **describe_error(error))
            raise HistoryUnavailable(refusal.translate(get_language(query))) from error


def get_language(query: Query) -> str:
    """Return the requested language, or the nearest one that has a catalogue."""
    return select_language(query.get("language", ""))


def get_zone(query: Query) -> tzinfo:
    return get_time_zone(query.get("zone", "UTC"))


def _parse_span(
    query: Query, now: float, default_seconds: int, max_seconds: int
) -> tuple[float, float]:
    end = parse_time_field(query["to"], "`to`") if "to" in query else now
    start = parse_time_field(query["from"], "`from`") if "from" in query else end - default_seconds
    if not 0 <= end - start <= max_seconds + 1:
        raise TonewatchError(
            f"`to` must be after `from`, by {max_seconds // 3600} hours at most; split the period"
        )
    return start, end


def _parse_past_span(
    query: Query, now: float, seconds: int, max_seconds: int
) -> tuple[float, float]:
    try:
        seconds = int(query.get("seconds", seconds))
    except ValueError:
        seconds = 0
    if not 60 <= seconds <= max_seconds:
        raise TonewatchError(f"seconds must be a whole number from 60 to {max_seconds}")
    start, end = _parse_span(query, now, seconds, max_seconds)
    if min(end, now) - start < 1:
        raise TonewatchError("`from` must be in the past, and before `to`")
    return start, end


def _parse_period(records: Records, query: Query, now: float, seconds: int) -> Period:
    """Return a period of the current record."""
    start, end = _parse_past_span(query, now, seconds, MAX_VIEW_SECONDS)
    return Period(records[-1], start, end, get_zone(query), get_language(query), now)


def _render_timeline(records: Records, query: Query, now: float) -> Document:
    period = _parse_period(records, query, now, 600)
    fields = {
        "handover": to_object(create_handover(period)),
        "chart": pages.render_timeline(period),
        "log": pages.render_alert_log(period),
        "alerts": [to_object(alert) for alert in pages.get_logged_alerts(period)],
    }
    return Document(JSON, to_json(fields).encode())


def _render_summary(records: Records, query: Query, now: float) -> Document:
    summary = BedSummary.from_period(_parse_period(records, query, now, 12 * 3600))
    return Document(JSON, encode(summary).encode())


def _render_handover(records: Records, query: Query, now: float) -> Document:
    handover = create_handover(_parse_period(records, query, now, 12 * 3600))
    return Document(JSON, encode(handover).encode())


def _render_responses(records: Records, query: Query, now: float) -> Document:
    start, end = _parse_past_span(query, now, 7 * 86_400, MAX_RESPONSE_REPORT_SECONDS)
    return Document(JSON, encode(read_response_data(records, start, min(end, now), now)).encode())


def _render_export(records: Records, query: Query, now: float) -> Document:
    if WARD_EXPORT_PARAMETER not in query or query.get(ENDED_PARAMETER) != "true":
        records = records[-1:]
    if (export_format := query.get("format", "csv")) == "spreadsheet":
        return _render_spreadsheet(records, query, now)
    start, end = _parse_span(query, now, MAX_EXPORT_SECONDS, MAX_EXPORT_SECONDS)
    if export_format not in FORMATS:
        raise TonewatchError(f"format must be {', '.join(FORMATS)} or spreadsheet")
    is_continued = query.get("continued") == "true"
    output = io.TextIOWrapper(io.BytesIO(), "utf-8", "replace", newline="")
    export_records(records, start, end, export_format, output, is_continued)
    media_type = "text/csv" if export_format == "csv" else "application/jsonl"
    return Document(media_type, output.detach().getvalue())


def _render_spreadsheet(records: Records, query: Query, now: float) -> Document:
    """In a ward export, omit the placeholder row of a bed that has no data."""
    start, end = _parse_span(query, now, 86_400, MAX_VIEW_SECONDS)
    arguments = start, end, get_zone(query), get_language(query)
    output = io.BytesIO()
    output.writelines(export_spreadsheet(records, *arguments))
    header, placeholder = export_spreadsheet([], *arguments)
    is_omitted = WARD_EXPORT_PARAMETER in query and output.getvalue() == header + placeholder
    return Document("text/csv", header if is_omitted else output.getvalue())


_VIEWS: dict[str, Callable[..., Document]] = {
    "/timeline": _render_timeline,
    "/summary": _render_summary,
    "/handover": _render_handover,
    "/responses": _render_responses,
    "/export": _render_export,
}
