"""Synthetic sounds for a simulated monitor, and a history that holds a typical night."""

from contextlib import closing
from dataclasses import replace
from datetime import datetime
from zoneinfo import ZoneInfo

from streamer.domain.clock import ClockSnapshot
from streamer.protocol.catalogue import format_reason
from streamer.protocol.messages import Alert, Delivery, Event, Heard
from streamer.protocol.tone import TONES
from streamer.storage.changes import Entry, Record, SecondRow
from streamer.storage.database import Database
from streamer.storage.reader import RecordReader
from streamer.storage.store import Store
from tests.support.segments import create_pause

ZONE = ZoneInfo("America/Sao_Paulo")
MORNING = int(datetime(2027, 1, 12, 7, tzinfo=ZONE).timestamp())
EVENING = MORNING - 12 * 3600


def play_segments(monitor, *segments, bed=None):
    for seconds, fields in segments:
        monitor.feed_audio(seconds, bed, **fields)
    return monitor


def play_after_quiet(monitor, *segments, bed=None):
    return play_segments(monitor, create_pause(5), *segments, bed=bed)


def write_nights(
    path, bed="Quarto São João", earlier=6, alerts=5, note="Água", has_background=False
):
    """Return a reader of the record. Earlier night N has two hours of quiet and N coughs.

    `has_background` adds four hours of snoring at the end of the night, laughter and an animal.
    """
    items = []
    for day in range(1, earlier + 1):
        start = EVENING - day * 86_400 + 3600
        items += [SecondRow(time, 0) for time in range(start, start + 7200)]
        items.append(_make_bout(bed, start + 1800, "cough", day))
    tones = (
        "neutral",
        "calm",
        "unsure",
        "sad",
        "happy",
        "wordless_distress",
        "fearful",
        "wordless",
    )
    for time in range(EVENING, MORNING):
        minute = (time - EVENING) // 60
        if minute % 40 < 2 and not 300 < minute < 500:
            items.append(SecondRow(time, TONES.index(tones[time % 8]), 40, -30, 1000, 1000))
        else:
            items.append(SecondRow(time, TONES.index("paused") if 90 <= minute < 110 else 0))
    for index, minute in enumerate((*range(0, 300, 10), *range(520, 720, 10))):
        what = ("talk", "cough", "call", "talk", "cry", "cough", "noise")[index % 7]
        items.append(_make_bout(bed, EVENING + 60 * minute, what, 1 + index % 5))
    if has_background:
        snores = (_make_bout(bed, MORNING - 60 * minute, "snore", 12) for minute in range(1, 241))
        items += [replace(snore, seconds=50) for snore in snores]
        items += [_make_bout(bed, EVENING + 900 * n, "laugh", 2) for n in (1, 2)]
        items += [_make_bout(bed, MORNING - 1000 * n, "animal", 5) for n in (1, 2, 3)]
    values = dict(count=4, seconds=40, level_db=-30, above_db=25)
    for index in range(alerts):
        time, cause = EVENING + 1200 + 300 * index, ("calling", "crying", "speech")[index % 3]
        description = dict(bed=bed, cause=cause, values=values, reason=format_reason(cause, values))
        times = dict(time=time + 99, since=time, ended=time + 30, seconds=30, wait_seconds=45)
        response = dict(by="Ana", verdict="needed", note=note)
        items.append(
            Alert(
                id=f"a{index}", kind="distress", state="cleared", **description, **times, **response
            )
        )
        items.append(Delivery(bed=bed, time=time + 1, id=f"a{index}", contact="Ana", ok=True))
    for mode, start, seconds in ("visitors", 0, 1100), ("paused", 5400, 1200):
        items.append(Event(bed=bed, event=mode, time=EVENING + start, seconds=seconds, by="Ana"))
        items.append(Event(bed=bed, event=mode, time=EVENING + start + seconds, seconds=0))
    items.append(Event(event="held_back", time=EVENING + 500, **description))
    record = Record("nights", bed)
    with closing(Database(path)) as database:
        Store(database).write_changes(
            [Entry(record, i) for i in items], ClockSnapshot("", 0, MORNING, MORNING)
        )
    return RecordReader(Database(path), record)


def _make_bout(bed, time, what, count):
    return Heard(bed=bed, time=time, offset=0, what=what, seconds=20.5, count=count, level_db=-31.5)
