"""The alert log, the summary, the exports and the spreadsheet give the same figures."""

import csv
import re
from collections import Counter
from datetime import UTC

import pytest

from streamer.protocol.catalogue import format_duration, get_label
from streamer.protocol.times import format_timestamp
from streamer.reports import pages
from streamer.reports.period import Period
from streamer.storage.spreadsheet import export_spreadsheet
from tests.support.estimates import SAD, SCREAM, SCREAM_SECONDS
from tests.support.simulated import SimulatedMonitor


@pytest.fixture
def monitor(tmp_path):
    return SimulatedMonitor(tmp_path)


def read_spreadsheet(monitor):
    content = b"".join(export_spreadsheet([monitor.get_record_reader()], 0, 2**32, UTC))
    return list(csv.DictReader(content.decode("utf-8-sig").splitlines()))


def test_an_unanswered_second_sounding_has_its_wait_in_every_view(monitor):
    monitor.feed_audio(SCREAM_SECONDS, **SCREAM).feed_audio(5)
    monitor.execute_request("acknowledge", by="Ann")
    monitor.feed_audio(5).feed_audio(SCREAM_SECONDS, **SCREAM).feed_audio(180)
    monitor.execute_request("visitors", seconds=0)  # Flushes the history.
    first, second = monitor.export_rows("sounding")
    assert (first["by"], first["unanswered"], second["unanswered"]) == ("Ann", "0", "1")
    assert 180 <= (seconds := int(second["wait_seconds"])) <= 182
    ((_, log_text),) = monitor.get_alert_log()
    assert re.match(
        rf"After \d s by Ann Again at .*: No, waiting for {format_duration(seconds)}", log_text
    )
    day = monitor.export_rows("day")[-1]
    assert (day["unanswered"], day["longest_wait_seconds"]) == ("1", str(seconds))
    summary = monitor.render_summary()
    assert "1 unanswered" in summary and f"longest {format_duration(seconds)}" in summary
    (row,) = (row for row in read_spreadsheet(monitor) if row["Type"] == "Sounded again")
    assert (row["Acknowledged after (s)"], row["By"]) == (str(seconds), "Nobody answered")

    monitor.restart(60, kill=True).execute_request("acknowledge", by="Bob")
    total = monitor.get_period().statistics[-1]
    assert (total.unanswered, total.longest_wait_seconds) == (0, seconds + 60)
    assert f"After {format_duration(seconds + 60)} by Bob" in monitor.get_alert_log()[0][1]


def test_an_alert_that_cleared_unanswered_shows_its_wait(monitor):
    monitor.fail_input(30).feed_audio(1)
    assert monitor.get_alert_log() == [("30 s", "No, it waited 30 s")]


def test_the_sentence_and_the_column_give_one_length(monitor):
    monitor.feed_audio(50, **SAD).feed_audio(100)
    ((length, _),) = monitor.get_alert_log()
    assert f"over {length}," in monitor.get_period().alerts[0].reason


def test_the_minutes_of_the_spreadsheet_add_up_to_the_summary(monitor):
    for _ in range(20):
        monitor.feed_audio(0.64, **SAD).feed_audio(2).feed_audio(0.32, **SCREAM).feed_audio(2)
    sums = Counter()
    for row in read_spreadsheet(monitor):
        if row["Type"] == "Minute":
            sums[row["What"]] += float(row["Seconds"])
    totals = {get_label("tones", tone): s for tone, s in monitor.get_period().totals.items() if s}
    assert sums == pytest.approx(totals) and len(totals) == 3


def test_time_before_the_record_began_is_not_downtime(monitor):
    monitor.feed_audio(200).execute_request("new_patient")
    began_at = monitor.clock.now()
    monitor.execute_request("missed_event", time=began_at - 3600)
    monitor.feed_audio(30).restart(100).feed_audio(30)
    period = monitor.get_period(12 * 3600)
    assert period.stopped_seconds == pytest.approx(100, abs=5)
    assert (
        f"This record began at {period.format_time(began_at, 'minute')}" in monitor.render_summary()
    )
    assert "record began" not in monitor.render_summary(60)


def test_a_missed_event_without_an_id_is_corrected_by_its_time(monitor):
    for note in "first", "second":
        monitor.feed_audio(1).execute_request("missed_event", note=note)
    time = monitor.get_period().missed_events[0].time
    monitor.execute_request("missed_event", id=format_timestamp(time), time=time, note="changed")
    assert [event.note for event in monitor.get_period().missed_events] == ["changed", "second"]


@pytest.mark.parametrize("actor", ["this machine", "paired device", "station"])
def test_an_unnamed_device_is_translated(monitor, actor):
    monitor.feed_audio(SCREAM_SECONDS, **SCREAM).execute_request("acknowledge", by=actor)
    monitor.execute_request("missed_event", by=actor)
    monitor.execute_request("pause", seconds=60, by=actor)
    record, now = monitor.get_record_reader(), monitor.clock.now()
    summary = pages.render_shift_summary(Period(record, now - 600, now, UTC, "pt"))
    spreadsheet = b"".join(export_spreadsheet([record], 0, 2**32, UTC, "pt")).decode()
    for text in summary, spreadsheet:
        assert actor not in text and text.count(get_label("actors", actor, "pt")) == 3
