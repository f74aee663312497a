"""Exports are assembled from fragments and pages. They must equal a plain sort of the rows."""

import csv
import io
import json
import random
from contextlib import closing
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from streamer.domain.clock import ClockSnapshot
from streamer.protocol.messages import Heard
from streamer.protocol.times import format_timestamp
from streamer.protocol.tone import TONES
from streamer.storage import export, reader
from streamer.storage.changes import Entry, Record, SecondRow
from streamer.storage.database import Database, DatabaseDamaged
from streamer.storage.export_formats import COLUMNS
from streamer.storage.reader import RecordReader, list_records
from streamer.storage.spreadsheet import export_spreadsheet
from streamer.storage.store import Store

LISBON = ZoneInfo("Europe/Lisbon")
START = int(datetime(2026, 10, 25, 1, 55, 17, tzinfo=LISBON).timestamp())  # Summer time ends at 2.
BEDS = '{a}, "b"\n\\', "São João 😀", "Bed 1", "Bed 1"


@pytest.fixture
def database(monkeypatch):
    monkeypatch.setattr(export, "_ROWS_PER_BATCH", 250)
    monkeypatch.setattr(reader, "_SECONDS_PAGE_SIZE", 3)
    with closing(Database(":memory:")) as opened:
        yield opened


def write_record(database, index, items):
    record = Record(str(index), BEDS[index])
    Store(database).write_changes(
        [Entry(record, item) for item in items], ClockSnapshot("", 0, START, START)
    )
    return RecordReader(database, record)


def make_bout(bed, time, count=1):
    return Heard(bed=bed, time=time, offset=0, what="talk", seconds=1, count=count, level_db=-9.5)


def export_text(records, start=0, end=2**40, export_format="jsonl"):
    export.export_records(records, start, end, export_format, output := io.StringIO())
    return output.getvalue()


@pytest.mark.parametrize("seed", range(6))
def test_rows_are_ordered_by_time_then_record_with_gaps_and_displaced_seconds(database, seed):
    rng, records, rows = random.Random(seed), [], []
    for index, bed in enumerate(BEDS):
        first, density = START + rng.choice([0, 0, 130, 90_000]), rng.choice([1, 1, 0.7])
        times = [time for time in range(first, first + 300) if rng.random() < density]
        sounds = range(len(TONES)), (None, 0, 7, 100), (None, -120, 0, 3)
        seconds = [SecondRow(time, *map(rng.choice, sounds)) for time in times + 3 * times[70:75]]
        bout_times = (first + rng.randrange(-20, 320) + rng.choice([0, 0.5]) for _ in range(40))
        bouts = [make_bout(bed, time) for time in bout_times]
        records.append(write_record(database, index, seconds + bouts))
        for time, tone, percent, level, _, _ in seconds:
            distress = None if percent is None else percent / 100
            rows.append((time, bed, index + 1, "second", TONES[tone], distress, level))
        rows += [(bout.time, bed, index + 1, "heard", None, None, -9.5) for bout in bouts]
    rows.sort(key=lambda row: row[0])
    columns = COLUMNS[:7]
    for start, end in (0, 2**40), (START + 70.5, START + 200.5):
        expected = [[format_timestamp(time), *rest] for time, *rest in rows if start <= time < end]
        lines = map(json.loads, export_text(records, start, end).splitlines())
        assert [list(map(line.get, columns)) for line in lines] == expected
        _, *table = csv.reader(io.StringIO(export_text(records, start, end, "csv")))
        as_text = [["" if cell is None else str(cell) for cell in row] for row in expected]
        assert [row[:7] for row in table] == as_text


@pytest.mark.parametrize(
    "corruption", ["tone = 99", "tone = -1", "level_db = 0.5", "time = time + 0.5"]
)
@pytest.mark.parametrize("time", [START, START + 1])
def test_an_unreadable_second_raises_damaged(database, corruption, time):
    record = write_record(database, 0, [SecondRow(START + n, 0) for n in range(3)])
    database.query(f"UPDATE seconds SET {corruption} WHERE time = ?", time)
    with pytest.raises(DatabaseDamaged):
        export_text([record])


def test_a_spreadsheet_loses_no_row_between_pages_or_at_the_end_of_summer_time(database):
    minute = START // 60 * 60
    seconds = [SecondRow(minute + 60 * n + tone, tone) for n in range(70) for tone in range(3)]
    records = [
        write_record(
            database, n, seconds + [make_bout(BEDS[n], minute + 300, count) for count in range(210)]
        )
        for n in (1, 2)
    ]
    text = b"".join(export_spreadsheet(records, 0, 2**40, LISBON)).decode("utf-8-sig")
    _, *rows = csv.reader(io.StringIO(text))
    local_times = [f"01:{n}" for n in range(55, 60)] + [
        f"{1 + n // 60:02}:{n % 60:02}" for n in range(65)
    ]
    assert [(row[0], row[1], row[6]) for row in rows] == [
        (f"2026-10-25 {time}:00", bed, str(count))
        for n, time in enumerate(local_times)
        for bed in BEDS[1:3]
        for count in ["", "", "", *range(210 if n == 5 else 0)]
    ]


def test_erasing_several_records_rewrites_the_file_once(database, monkeypatch):
    records = [write_record(database, index, [SecondRow(START, 0)]) for index in range(3)]
    statements, query = [], database.query
    monkeypatch.setattr(database, "query", lambda *sql: statements.append(sql[0]) or query(*sql))
    Store(database).erase_records(*(stored.record for stored in list_records(database)[:2]))
    assert statements.count("VACUUM") == 1
    assert [stored.record_id for stored in list_records(database)] == [3]
    assert json.loads(export_text(records))["record"] == 3
