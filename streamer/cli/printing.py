"""Formats the output of `analyze` as a table, JSON Lines or CSV."""

import csv
import json
from typing import TextIO

import msgspec

from streamer.analysis import Estimate
from streamer.analysis.labels import EMOTIONS
from streamer.protocol.catalogue import format_duration, format_entry
from streamer.protocol.codec import to_object
from streamer.protocol.messages import Alert, EstimateMessage, Event, Heard, SummaryMessage
from streamer.protocol.tone import get_tone
from streamer.text import escape_formula, escape_line

_ESTIMATE_COLUMNS = ("seq", "offset", "sound", "emotion", "confidence", "distress", "level_db")
_SUMMARY_COLUMNS = ("seconds", "voice_seconds", "emotion", "distress", "alerts")
_COUNT_COLUMNS = (  # A summary has these last.
    *("distress_alerts", "technical_alerts", "coughs", "coughs_per_hour", "longest_quiet_seconds"),
)
_CLASS_COLUMNS = ("scream", "cough")  # An estimate has these last.
_PRINTED_EVENTS = ("episode_ended", "held_back")
_encode_json = msgspec.json.Encoder().encode  # Several times faster than `json`.
_Printable = Alert | EstimateMessage | Event | Heard | SummaryMessage


class Printer:
    """JSON Lines has every message; a table has alerts and bouts between rows; CSV, rows."""

    def __init__(self, output_format: str, summary: bool, stream: TextIO) -> None:
        self._format, self._summary, self._stream = output_format, summary, stream
        self._columns = _SUMMARY_COLUMNS if summary else _ESTIMATE_COLUMNS
        self._last_columns = _COUNT_COLUMNS if summary else _CLASS_COLUMNS
        self._csv = csv.writer(stream)

    def print_header(self) -> None:
        if self._format == "csv":
            self._csv.writerow(("file", *self._columns, *EMOTIONS, *self._last_columns))
        elif self._format == "table" and self._summary:
            self._stream.write(
                "  seconds    voice  emotion    distress  distress alerts  technical alerts"
                "  bouts  coughs  an hour  longest quiet  file\n"
            )

    def print_message(self, file: str, message: object, estimate: Estimate | None = None) -> None:
        """Print `message`, which `estimate` gave, if the format includes its type."""
        if not isinstance(message, _Printable):
            return
        if isinstance(message, Event) and message.event not in _PRINTED_EVENTS:
            return
        if isinstance(message, SummaryMessage) != self._summary:
            if isinstance(message, SummaryMessage) and self._format == "table" and message.seconds:
                self._stream.write(_format_statistics(message) + "\n")
            return
        if self._format == "jsonl":
            fields = to_object(message)
            if isinstance(message, Event):
                fields["offset"] = message.time
            text = msgspec.json.format(_encode_json(fields), indent=0).decode()
            # msgspec refuses the surrogates that stand for a file name's invalid bytes.
            self._stream.write(f'{text.removesuffix("}")}, "file": {json.dumps(file)}}}\n')
        elif self._format == "table":
            self._stream.write(_format_table_row(file, message) + "\n")
        elif isinstance(message, EstimateMessage | SummaryMessage):
            cells = [getattr(message, column) for column in self._columns]
            probabilities = message.probabilities or dict.fromkeys(EMOTIONS)
            if self._summary:
                last_cells = [getattr(message, column) for column in _COUNT_COLUMNS]
            else:
                last_cells = [round(getattr(estimate, column), 4) for column in _CLASS_COLUMNS]
            self._csv.writerow((escape_formula(file), *cells, *probabilities.values(), *last_cells))


def _format_statistics(message: SummaryMessage) -> str:
    bouts = ", ".join(f"{what} {count}" for what, count in message.bouts.items()) or "none"
    rate = "" if message.coughs_per_hour is None else f" ({message.coughs_per_hour} an hour)"
    quiet = format_duration(message.longest_quiet_seconds)
    return f"Bouts: {bouts}. Coughs: {message.coughs}{rate}. Longest quiet: {quiet}."


def _format_table_row(file: str, message: _Printable) -> str:
    if isinstance(message, Heard):
        duration = format_duration(message.seconds)
        values = {"count": message.count, "duration": duration, "level": round(message.level_db)}
        return f"{message.offset:9.2f}  -- {message.what}: {format_entry('report', 'bout', values)}"
    if isinstance(message, Event):
        return f"{message.time:9.2f}  ** {message.event.replace('_', ' ')}: {message.reason}"
    if isinstance(message, Alert):
        return f"{message.offset:9.2f}  ** {message.kind} alert {message.state}: {message.reason}"
    tone = get_tone("speech", message.emotion, message.distress)
    emotion = tone if message.probabilities else "-"
    distress = _format_probability(message.distress)
    if isinstance(message, SummaryMessage):
        cough_rate = "-" if message.coughs_per_hour is None else message.coughs_per_hour
        return (
            f"{message.seconds:9.2f}{message.voice_seconds:9.2f}  {emotion:11}{distress:>8}"
            f"{message.distress_alerts:17}{message.technical_alerts:18}"
            f"{sum(message.bouts.values()):7}{message.coughs:8}{cough_rate:>9}"
            f"{message.longest_quiet_seconds:15.2f}  {escape_line(file)}"
        )
    row = (
        f"{message.offset:9.2f}  {message.sound:10}{emotion:11}"
        f"{_format_probability(message.confidence):>10}{distress:>10}{message.level_db:10.1f}"
    )
    header = "  seconds  sound     emotion    confidence  distress  level dB"
    return row if message.seq else f"{escape_line(file)}\n{header}\n{row}"


def _format_probability(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f}"
