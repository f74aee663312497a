"""Writes the history of a twelve-bed home, with a different last night in each bed."""

import random
from contextlib import closing

from streamer.domain.clock import ClockSnapshot
from streamer.domain.state import BedState
from streamer.protocol.catalogue import format_reason
from streamer.protocol.messages import Alert, Consent, Heard, Sounding
from streamer.protocol.tone import TONES
from streamer.storage.changes import Entry, Record, SecondRow
from streamer.storage.database import Database
from streamer.storage.store import Store

HOUR, DAY = 3600, 86_400
BEDS = [f"Room {number}" for number in range(1, 13)]
# By bed: (hours before the end, cause, wait in seconds, whether it was answered).
LAST_NIGHT_ALERTS = {
    "Room 2": [(9, "calling", 40, True)],
    "Room 4": [(7, "calling", 840, True), (4, "crying", 35, True)],
    "Room 7": [(5, "scream", 400, False)],
    "Room 9": [(hours, "calling", 20 * hours, True) for hours in (10, 8, 6, 3, 2)],
    "Room 11": [(3, "scream", 25, True)],
}
COUGHING_BEDS, FAULTY_BED, BED_WITHOUT_CONSENT = ("Room 4", "Room 6"), "Room 10", "Room 3"
WORST_FIRST = [f"Room {number}" for number in (7, 11, 9, 4, 2, 6, 10, 1, 3, 5, 8, 12)]


def create_alert(bed, time, cause, wait_seconds, is_answered=True, **fields):
    values = dict(count=4, seconds=30, level_db=-30, above_db=25)
    answer = dict(acknowledged=time + wait_seconds, by="Ana") if is_answered else {}
    return Alert(
        **dict(bed=bed, id=f"{cause}{time}", kind="distress", cause=cause, state="cleared"),
        **dict(values=values, reason=format_reason(cause, values), seconds=30),
        **dict(time=time + wait_seconds, since=time, ended=time + 30),
        waits=(Sounding(since=time, seconds=wait_seconds, **answer),),
        **fields,
    )


def create_bout(bed, time, what, count=1):
    return Heard(bed=bed, time=time, offset=0, what=what, seconds=5, count=count, level_db=-30)


def write_care_home(path, end, day_count=15):
    """Write `minutes` directly, since the `seconds` of twelve beds would take minutes to write."""
    end, generator = int(end) // 60 * 60, random.Random(0)
    start = end - day_count * DAY
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(Database(path)) as database:
        for record_id, bed in enumerate(BEDS, 1):
            consent = Consent(given_by="Family", given_on="2027-01-01")
            consent = None if bed == BED_WITHOUT_CONSENT else consent
            items = [BedState(bed=bed, source="network", consent=consent), SecondRow(start - 1, 0)]
            for time in range(start + HOUR // 2, end, HOUR):
                factor = 3 if bed in COUGHING_BEDS and time > end - 12 * HOUR else 1
                items.append(create_bout(bed, time, "cough", factor * generator.randint(2, 4)))
                if time < end - DAY and generator.random() < 0.2:
                    items.append(create_alert(bed, time, "calling", generator.randint(5, 200)))
            for hours, *description in LAST_NIGHT_ALERTS.get(bed, ()):
                items.append(create_alert(bed, end - hours * HOUR + 97 * record_id, *description))
            changes = [Entry(Record(bed, bed), item) for item in items]
            Store(database).write_changes(changes, ClockSnapshot("", 0, end, end))
            fault = range(end - 6 * HOUR, end - 6 * HOUR + 2400) if bed == FAULTY_BED else ()
            rows = (
                (record_id, time, TONES.index("fault" if time in fault else "quiet"))
                for time in range(start, end, 60)
            )
            with database.transaction() as db:
                db.executemany("INSERT INTO minutes VALUES (?, ?, ?, 60, 0, 60000, 0)", rows)
