"""Encodes export rows as CSV or JSON Lines.

An export has millions of `second` rows, so each is three reusable fragments: `time_prefix` plus
the timestamp, the result of `encode_record`, and the result of `encode_sound`.
"""

import csv
import io
import json
from collections.abc import Iterable, Mapping

from streamer.text import escape_formula

COLUMNS = (
    *("time", "bed", "record", "type", "tone", "distress", "level_db"),
    *("id", "kind", "state", "event", "seconds", "reason"),
    *("cause", "ended", "reminders", "acknowledged", "wait_seconds", "by"),
    *("action", "what", "count"),
    *("verdict", "note", "verdict_by", "contact", "ok", "last_by"),
    *("day", "needed", "not_needed", "television", "needed_share", "unanswered"),
    *("median_wait_seconds", "longest_wait_seconds"),
)

type Row = Mapping[str, object]
type Encoder = CsvEncoder | JsonLinesEncoder


def encode_csv_line(cells: Iterable[object], end: str = "\r\n") -> str:
    csv.writer(line := io.StringIO()).writerow(cells)
    return line.getvalue().removesuffix("\r\n") + end


class CsvEncoder:
    header, time_prefix = encode_csv_line(COLUMNS), ""

    def encode_row(self, row: Row) -> str:
        return encode_csv_line(map({k: escape_formula(v) for k, v in row.items()}.get, COLUMNS))

    def encode_record(self, bed: str, record_id: int) -> str:
        return "," + encode_csv_line([escape_formula(bed), record_id, "second"], end=",")

    def encode_sound(self, sound: Row) -> str:
        return encode_csv_line(map(sound.get, COLUMNS[COLUMNS.index("tone") :]))


class JsonLinesEncoder:
    header, time_prefix = "", '{"type": "second", "time": "'

    def encode_row(self, row: Row) -> str:
        return json.dumps(row) + "\n"

    def encode_record(self, bed: str, record_id: int) -> str:
        return f'", "bed": {json.dumps(bed)}, "record": {record_id}, '

    def encode_sound(self, sound: Row) -> str:
        return self.encode_row(sound).removeprefix("{")
