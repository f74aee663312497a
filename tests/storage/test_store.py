import csv
import io
import sqlite3
from collections import Counter
from contextlib import closing
from datetime import UTC

import pytest

from streamer.domain.clock import ClockSnapshot
from streamer.errors import TonewatchError
from streamer.protocol.messages import Event, Heard
from streamer.reports.period import Period
from streamer.storage import writer
from streamer.storage.changes import Entry, Record, SecondRow
from streamer.storage.database import Database
from streamer.storage.expiry import TrustedTime
from streamer.storage.export import export_records
from streamer.storage.reader import RecordReader, list_records
from streamer.storage.restart import load_previous_run
from streamer.storage.store import Store
from tests.support.estimates import CHAT, SAD, SUSTAINED_SECONDS
from tests.support.scripted import ScriptedBed, fill_history
from tests.support.simulated import SimulatedMonitor

DAY = 86_400
END = 20_000 * DAY


@pytest.fixture
def database(tmp_path):
    with closing(Database(tmp_path / "history.sqlite")) as opened:
        yield opened


def store_script(database, script):
    script.recorder.emit_seconds(finish=True)
    Store(database).write_changes(script.recorder.drain_changes(), script.clock.take_snapshot())
    return RecordReader(database, script.recorder.get_record(script.bed.name))


def test_a_period_has_each_tones_total_and_each_alerts_final_state(database):
    script = ScriptedBed(END).feed_audio(16).feed_audio(16, **SAD).feed_audio(16, **CHAT)
    script.acknowledge(None, "Ann")
    period = Period(store_script(database, script.feed_audio(80)), END, END + 200, UTC)
    heard = {tone: seconds for tone, seconds in period.totals.items() if seconds}
    assert heard == pytest.approx({"quiet": 96, "sad": 16, "neutral": 16}, abs=1)
    (alert,) = period.alerts
    assert (alert.ended - END, alert.acknowledged - END) == pytest.approx((32, 48), abs=0.1)
    assert (
        alert == script.messages[max(n for n, m in enumerate(script.messages) if m.type == "alert")]
    )


def test_minutes_agree_with_seconds(database):
    record = RecordReader(database, fill_history(database.path, END, DAY))
    by_minute, by_second = Counter(), Counter()
    for totals, width in (by_minute, 60), (by_second, 59):
        for bucket in record.read_buckets(END - DAY, END, width):
            totals.update({(bucket.tone, n): amount for n, amount in enumerate(bucket[2:])})
    assert by_minute == by_second
    assert sum(amount for (_, n), amount in by_minute.items() if n == 1) == 1000 * DAY
    assert database.path.stat().st_size * 30 < 200e6


def test_expired_rows_are_deleted(database):
    record = RecordReader(database, fill_history(database.path, END, 7200))
    Store(database).expire_rows(END, 0, retention_seconds=3600)
    assert next(record.iterate_seconds(0, END)).time == END - 3600
    assert record.read_buckets(0, END - 3660, 60) == []


def test_a_brief_clock_jump_is_not_accepted_with_a_confirmed_one():
    trusted = TrustedTime(END).add_uptime(0, END + 3600)
    trusted = trusted.add_uptime(DAY - 600, END + 3600 + DAY - 600).add_uptime(600, END + 40 * DAY)
    assert trusted.time == END + 3600 + DAY


def test_an_export_is_in_order_and_keeps_names_as_text(database):
    name = "=1+1'; DROP TABLE seconds; --"
    script = ScriptedBed(END, name=name).feed_audio(SUSTAINED_SECONDS, **SAD)
    script.acknowledge(None, "=cmd()")
    script.recorder.record_item(
        Heard(bed=name, time=END + 9, offset=9, what="cry", seconds=4, count=2, level_db=-30)
    )
    export_records(
        [store_script(database, script.feed_audio(14))],
        END + 1,
        END + 21,
        "csv",
        output := io.StringIO(),
    )
    rows = list(csv.DictReader(io.StringIO(output.getvalue())))
    assert Counter(row["type"] for row in rows) == {
        "second": 20,
        "alert": 1,
        "sounding": 1,
        "heard": 1,
        "day": 2,
    }
    assert [row["time"] for row in rows] == sorted(row["time"] for row in rows)
    assert {row["bed"] for row in rows} == {f"'{name}"}
    assert {row["by"] for row in rows} == {"", "'=cmd()"}


def test_a_long_disk_outage_drops_seconds_but_no_alert(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "MAX_PENDING", 60)
    monitor = SimulatedMonitor(tmp_path).feed_audio(4)
    monitor.database.full = True
    for _ in range(3):
        monitor.feed_audio(32, **SAD).execute_request("acknowledge")
        monitor.feed_audio(70)
    log_during_outage = monitor.get_alert_log()
    assert len(monitor.writer._pending) <= 60
    monitor.database.full = False
    assert monitor.feed_audio(4).restart().get_alert_log()[1:] == log_during_outage[1:]
    assert len(log_during_outage) == 4


def test_an_unwritable_change_does_not_block_the_others(database):
    snapshot, record = ClockSnapshot("", 0, END, 0), Record("key", "local")
    history_writer = writer.Writer(Store(database), snapshot, DAY)
    history_writer.submit_changes(
        [Entry(record, SecondRow(time, 0)) for time in (1, 10**30, 3)], snapshot
    )
    with pytest.raises(OverflowError):
        history_writer.flush_changes()
    history_writer.flush_changes()
    assert [second.time for second in RecordReader(database, record).iterate_seconds(0, 9)] == [
        1,
        3,
    ]


def test_a_newer_format_is_not_modified(database):
    with closing(sqlite3.connect(database.path)) as db:
        db.execute("PRAGMA user_version = 99")
    before = database.path.read_bytes()
    with pytest.raises(TonewatchError, match="newer Tonewatch"):
        list_records(database)
    assert database.path.read_bytes() == before


@pytest.mark.parametrize("text", ["it's", "') OR 1 --", "?"])
def test_a_message_filter_is_a_literal_substring(database, text):
    record = Record("key", "local")
    events = [Event(bed="local", event="missed_event", time=END, note=n) for n in (text, "other")]
    Store(database).write_changes(
        [Entry(record, event) for event in events], ClockSnapshot("", 0, END, 0)
    )
    messages = RecordReader(database, record).iterate_messages(0, END + 1, containing=text)
    assert [message.note for message in messages] == [text]


@pytest.mark.parametrize("erase", [False, True])
@pytest.mark.parametrize("had_new_patient", [False, True])
def test_a_bed_removed_on_a_full_disk_stays_removed_after_a_restart(
    database, erase, had_new_patient
):
    script = ScriptedBed(END).feed_audio(2)
    store_script(database, script)
    assert len(load_previous_run(database).beds) == 1
    history_writer = writer.Writer(Store(database), script.clock.take_snapshot(), DAY)
    database.query("PRAGMA query_only = ON")  # Fails the next write, as a full disk would.
    for event in ["new_patient"] * had_new_patient + ["removed"]:
        script.recorder.record_item(
            Event(bed=script.bed.name, event=event, time=END + 3, erase=erase)
        )
    history_writer.submit_changes(script.recorder.drain_changes(), script.clock.take_snapshot())
    history_writer.flush_changes()
    assert history_writer.fault_values
    assert load_previous_run(database).beds == ()
