"""The response report, read from a monitor's records through its history views."""

import asyncio
import csv
import html
import re
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from streamer.domain.clock import ClockSnapshot
from streamer.pipeline.history import ENDED_PARAMETER, WARD_EXPORT_PARAMETER, HistoryViews
from streamer.protocol.codec import from_object, parse_object
from streamer.protocol.messages import Sounding
from streamer.reports.document import HistoryUnavailable
from streamer.reports.responses import ResponseData, read_response_data, render_response_page
from streamer.storage.async_reader import AsyncRecordReader
from streamer.storage.changes import EndRecord, Entry, Record, SecondRow
from streamer.storage.database import Database
from streamer.storage.reader import RecordReader
from streamer.storage.store import Store
from tests.support.care_home import HOUR, create_alert
from tests.support.estimates import SCREAM, SCREAM_SECONDS
from tests.support.night import EVENING, MORNING, ZONE
from tests.support.simulated import SimulatedMonitor


@pytest.fixture
def monitor(tmp_path):
    return SimulatedMonitor(tmp_path)


def read_view(monitor, path, **query):
    reader = AsyncRecordReader(monitor.beds.get_record, monitor.writer)
    return asyncio.run(HistoryViews(reader, monitor.clock).read(monitor.name, path, query)).body


def read_data(monitor):
    return from_object(ResponseData, parse_object(read_view(monitor, "/responses")))


def parse_table(page, table_id):
    table = page.partition(f'id="{table_id}"')[2].partition("</table>")[0]
    rows = (re.findall("<t[dh].*?>(.*?)</t[dh]>", row) for row in table.split("<tr>")[2:])
    return [[html.unescape(re.sub("<.*?>", "", cell)) for cell in row] for row in rows]


def test_waits_causes_hours_and_verdicts_are_counted_and_no_carer_is_named():
    alerts = [
        create_alert("<b>", EVENING + 60 * n, "calling", 10 * n, verdict="needed", note="Private")
        for n in range(1, 21)
    ]
    alerts.append(create_alert("<b>", EVENING + 8 * HOUR, "scream", 900, is_answered=False))
    database, record = Database(""), Record("key", "<b>")
    Store(database).write_changes(
        [Entry(record, item) for item in alerts], ClockSnapshot("", 0, MORNING, MORNING)
    )
    data = read_response_data([RecordReader(database, record)], EVENING, MORNING, MORNING)
    page = render_response_page({"<b>": data}, {"Lost": "Lost is out of reach."}, ZONE, "en")
    figures = ["21", "1 min 45 s", "3 min", "15 min", "1"]
    assert parse_table(page, "by-bed") == [["<b>", *figures], ["Every bed", *figures]]
    assert parse_table(page, "by-cause")[1] == ["Scream", "1", "\u2013", "\u2013", "15 min", "1"]
    assert parse_table(page, "unanswered") == [["Tue 12 Jan 03:00:00", "<b>", "Scream", "15 min"]]
    assert parse_table(page, "verdict-counts")[-1] == ["All", "20", "0", "0", "1"]
    hours = {hour: count for count, hour in re.findall(r"<b>([1-9]\d*)</b>.*</svg>(\d+)", page)}
    assert hours == {"03": "1", "19": "20"}
    assert "Lost is out of reach." in page
    assert not re.search("Ana|Private", page + repr(data))


def test_an_alert_from_before_the_period_counts_with_its_waits_in_the_period():
    def create_sounding(since, seconds):
        return Sounding(since=since, seconds=seconds, acknowledged=since + seconds, by="Ana")

    soundings = [create_sounding(EVENING - 200, 10), create_sounding(EVENING + HOUR, 70)]
    soundings.append(create_sounding(MORNING + 5, 20))
    repeated = create_alert("Bay", EVENING - 200, "calling", 10)
    unanswered = create_alert("Bay", EVENING - 60, "scream", 900, is_answered=False)
    alerts = (
        replace(repeated, waits=tuple(soundings), time=MORNING + 90),
        replace(create_alert("Bay", EVENING - 90, "crying", 10), time=EVENING + 50),
        create_alert("Bay", EVENING - 30, "speech", 45),
        unanswered,
    )
    database, record, now = Database(""), Record("key", "Bay"), MORNING + HOUR
    changes = [Entry(record, alert) for alert in alerts]
    Store(database).write_changes(changes, ClockSnapshot("", 0, now, now))
    data = read_response_data([RecordReader(database, record)], EVENING, MORNING, now)
    waits = {o.cause: [wait.seconds for wait in o.waits] for o in data.beds[0].outcomes}
    assert waits == {"calling": [70], "speech": [45], "scream": [900]}
    page = render_response_page({"Bay": data}, {}, ZONE, "en")
    assert parse_table(page, "unanswered") == [["Mon 11 Jan 18:59:00", "Bay", "Scream", "15 min"]]


@pytest.mark.parametrize(("away_seconds", "clock_step"), [(9 * 86_400, 0), (1, -3 * 86_400)])
def test_an_open_alert_is_reported_whenever_it_was_raised(monitor, away_seconds, clock_step):
    monitor.feed_audio(5).feed_audio(SCREAM_SECONDS, **SCREAM).restart(away_seconds)
    monitor.system_clocks.error += clock_step
    ((wait,),) = [outcome.waits for outcome in read_data(monitor.feed_audio(10)).beds[0].outcomes]
    assert wait.is_open


def test_monitors_with_one_bed_name_are_listed_under_the_stations_names(monitor):
    found = dict.fromkeys(["local", "local (1f3a)"], read_data(monitor.feed_audio(5)))
    rows = parse_table(render_response_page(found, {}, UTC, "en"), "by-bed")
    assert [row[0] for row in rows] == [*found, "Every bed"]


def test_an_ended_record_is_included_until_it_is_erased(monitor):
    def count_screams():
        query = {WARD_EXPORT_PARAMETER: "true", ENDED_PARAMETER: "true"}
        export = read_view(monitor, "/export", **query).decode()
        rows = [r for r in csv.DictReader(export.splitlines()) if r["type"] == "alert"]
        (bed,) = read_data(monitor).beds
        assert len(bed.outcomes) == len([row for row in rows if row["cause"] == "scream"])
        return len(bed.outcomes)

    for erase in False, True:
        monitor.feed_audio(5).feed_audio(SCREAM_SECONDS, **SCREAM).feed_audio(5)
        monitor.execute_request("new_patient", erase=erase)
    assert count_screams() == 1
    monitor.restart(kill=True)
    assert count_screams() == 1
    assert b"scream" not in read_view(monitor, "/export")
    monitor.database.full = True  # The erasure must wait, but the record is hidden at once.
    monitor.execute_request("erase_earlier")
    assert count_screams() == 0


def test_a_damaged_history_is_explained_in_the_requested_language(monitor):
    monitor.feed_audio(5).database.close()
    monitor.database.path.write_bytes(b"not a database" * 100)
    with pytest.raises(HistoryUnavailable, match=r"'local': o arquivo está danificado\.$"):
        read_view(monitor, "/responses", language="pt")


def test_a_removed_bed_is_reported(monitor):
    monitor.feed_audio(10)
    record, time = Record("removed", "Bay 2"), monitor.clock.now() - 100
    items = (
        SecondRow(int(time), 0),
        SecondRow(int(time) + 9, 0),
        create_alert("Bay 2", time, "crying", 5),
    )
    changes = [*(Entry(record, item) for item in items), EndRecord(record, erase=False)]
    with closing(Database(monitor.database.path)) as database:
        Store(database).write_changes(changes, monitor.clock.take_snapshot())
    page = render_response_page({"local": read_data(monitor)}, {}, UTC, "en")
    assert [row[:2] for row in parse_table(page, "by-bed")[:2]] == [
        ["local", "0"],
        ["Bay 2 (removed)", "1"],
    ]
    assert "No consent is recorded for: local." in page


def test_time_not_monitored_is_split_by_reason(monitor):
    monitor.feed_audio(20).execute_request("pause", seconds=60)
    monitor.feed_audio(80).fail_input(40).feed_audio(10).restart(100).feed_audio(20)
    downtime = dict(read_data(monitor).beds[0].downtime_seconds)
    assert downtime.pop("no_record") == pytest.approx(7 * 86_400 - 270, abs=65)
    expected = dict(off_hours=0, paused=60, fault=40, not_running=100)
    assert downtime == pytest.approx(expected, abs=5)


def test_time_outside_the_monitoring_hours_is_neither_a_pause_nor_downtime(monitor):
    hour = datetime.fromtimestamp(monitor.clock.now()).hour
    hours = [f"{(hour + 3) % 24:02}:00-{(hour + 6) % 24:02}:00"]
    monitor.feed_audio(10).configure(monitoring_hours=hours).feed_audio(40)
    monitor.execute_request("pause", seconds=20)
    monitor.feed_audio(50).restart(0).feed_audio(30)
    downtime = read_data(monitor).beds[0].downtime_seconds
    totals = monitor.get_period().totals
    for figures in downtime, totals:
        assert (figures["off_hours"], figures["paused"]) == pytest.approx((100, 20), abs=5)
    assert (downtime["not_running"], monitor.get_period().voice_seconds) == (0, 0)
    assert {row["tone"] for row in monitor.export_rows("second")} == {"quiet", "paused"}
    assert "Outside monitoring hours</dt>" in monitor.render_summary()
