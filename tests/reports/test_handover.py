"""The handover's lines and order, and what the lists and the chart put first."""

import re
from contextlib import closing

import pytest

from streamer.domain.clock import ClockSnapshot
from streamer.protocol.tone import TONES
from streamer.reports import pages
from streamer.reports.chart import Chart
from streamer.reports.handover import create_handover
from streamer.reports.period import Period
from streamer.reports.ward import BedSummary, merge_handovers, render_ward_page
from streamer.storage.changes import Entry, Record, SecondRow
from streamer.storage.database import Database
from streamer.storage.reader import RecordReader
from streamer.storage.store import Store
from tests.support.care_home import BEDS, WORST_FIRST, create_alert, create_bout, write_care_home
from tests.support.night import EVENING, MORNING, ZONE


@pytest.fixture(scope="module")
def get_period(tmp_path_factory):
    write_care_home(path := tmp_path_factory.mktemp("home") / "history.sqlite", MORNING)
    with closing(Database(path)) as database:
        yield lambda bed, language="en": Period(
            RecordReader(database, Record(bed, bed)), EVENING, MORNING, ZONE, language
        )


def create_period(items):
    database, record = Database(""), Record("key", "bed")
    snapshot = ClockSnapshot("", 0, MORNING, MORNING)
    Store(database).write_changes([Entry(record, item) for item in items], snapshot)
    return Period(RecordReader(database, record), EVENING, MORNING, ZONE)


@pytest.mark.parametrize(
    ("bed", "language", "expected"),
    [
        (
            "Room 4",
            "en",
            "2 episodes, 00:06 and 03:06; longest wait 14 min;"
            " coughing 3 times the usual (against 14 nights)",
        ),
        ("Room 7", "en", "1 episode, 02:11; screamed; 1 unanswered; longest wait 7 min"),
        ("Room 9", "pt", "5 episódios, de 21:14 a 05:14; maior espera 3 min 20 s"),
        ("Room 10", "en", "No episodes; not heard for 40 min"),
        ("Room 1", "pt", "Nenhum episódio"),
    ],
)
def test_a_line_tells_the_night(get_period, bed, language, expected):
    assert create_handover(get_period(bed, language)).text == expected


def test_beds_are_ordered_worst_first_and_an_unreachable_bed_is_not_last(get_period):
    found = {bed: create_handover(get_period(bed)) for bed in BEDS}
    order = list(merge_handovers(found, {"Lost": "Out of reach."}))
    assert order == [WORST_FIRST[0], "Lost", *WORST_FIRST[1:]]


def test_a_smoke_alarm_is_named_and_is_not_displaced_from_the_log():
    calls = [create_alert("bed", EVENING + 60 * n, "calling", 5) for n in range(10, 120)]
    period = create_period([create_alert("bed", EVENING + 60, "smoke_alarm", 5), *calls])
    assert "; smoke or carbon monoxide alarm;" in create_handover(period).text
    assert pages.get_logged_alerts(period)[-1].cause == "smoke_alarm"


def test_a_bed_that_was_not_heard_is_not_called_quiet():
    handover = create_handover(create_period([SecondRow(EVENING - 60, 0)]))
    assert (handover.category, handover.text) == ("unknown", "Not listened to; not heard for 12 h")


def test_a_summary_from_release_0_2_still_has_a_line():
    durations = dict(fault_seconds=0, paused_seconds=0, stopped_seconds=0)
    page = render_ward_page({"<a>": BedSummary(section="Old", episodes=2, **durations)}, {})
    assert "&lt;a&gt;" in page and "Episodes: 2." in page and "Old" in page


def test_the_comparison_says_how_many_nights_it_used(get_period):
    assert "within the range of 14 earlier nights" in pages.render_timeline(get_period("Room 1"))
    assert "on 14 earlier nights: coughing 3 times" in pages.render_timeline(get_period("Room 6"))


def test_coughs_displace_no_call_or_scream_from_a_list():
    items = [create_bout("bed", EVENING + 1, "scream"), create_bout("bed", EVENING + 9, "call")]
    items.append(create_alert("bed", EVENING + 1, "scream", 5))
    for time in range(EVENING + 100, MORNING, 300):
        items += [create_bout("bed", time, "cough"), create_alert("bed", time, "coughing", 5)]
    period = create_period(items)
    listed = re.findall("<li>[^<]*<b>(.*?)</b>", pages.render_shift_summary(period))
    assert listed == ["Screams", "Calls", *["Coughs"] * (pages.MAX_LISTED_BOUTS - 2)]
    alerts = pages.get_logged_alerts(period)
    assert (len(alerts), alerts[-1].cause) == (pages.MAX_LOG_ROWS, "scream")


def test_the_distress_bar_grows_with_the_time_in_distress():
    def create_seconds(offset, length, tone, distress):
        times = range(EVENING + offset, EVENING + offset + length)
        return [SecondRow(time, TONES.index(tone), distress, -30, 1000, 1000) for time in times]

    misheard = create_seconds(0, 2, "wordless_distress", 99)
    crying = create_seconds(4800, 120, "wordless_distress", 70)
    talk = create_seconds(9600, 240, "neutral", 25)
    for items, expected in (misheard, [1.7]), (misheard + crying + talk, [1, 50]):
        bars = Chart(create_period(items)).get_bars()
        assert [round(bar.height, 1) for bar in bars if bar.style == "distress"] == expected


def test_emotions_come_last_and_collapsed():
    happy = [SecondRow(EVENING + n, TONES.index("happy"), 5, -30, 1000, 1000) for n in range(60)]
    page = pages.render_shift_summary(
        create_period([*happy, create_alert("bed", EVENING, "crying", 5)])
    )
    markers = (
        "1 episode, 19:00",
        "Crying or sounds",
        "<svg class=",
        '<details class="tones">',
        "100%</td>",
    )
    indexes = [page.index(marker) for marker in markers]
    assert indexes == sorted(indexes)


def test_a_night_in_a_privacy_pause_is_not_called_quiet():
    rows = [
        SecondRow(t, TONES.index("paused"), milliseconds=60_000)
        for t in range(EVENING, MORNING, 60)
    ]
    handover = create_handover(create_period(rows))
    assert (handover.category, handover.text) == ("unknown", "Not listened to; paused for 12 h")
