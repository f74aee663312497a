"""After any damage to the file, the monitor starts, raises an alert, and keeps readable rows."""

import os
import random
import sqlite3
from contextlib import closing, suppress

import pytest

from streamer.storage.database import FILE_NAME, Database, DatabaseDamaged
from streamer.storage.restart import load_previous_run
from streamer.storage.salvage import list_damaged_files, replace_damaged_file
from tests.support.estimates import DEAD, SAD, SUSTAINED_SECONDS
from tests.support.scripted import fill_history
from tests.support.simulated import DAY, SimulatedMonitor

PAGE_SIZE = 4096


@pytest.fixture
def monitor(tmp_path):
    simulated = (
        SimulatedMonitor(tmp_path / "data").feed_audio(SUSTAINED_SECONDS, **SAD).advance_time(4)
    )
    simulated.path = simulated.directory / FILE_NAME
    yield simulated
    simulated.database.close()


def flip_bit(path, position, bit):
    with path.open("r+b") as file:
        file.seek(position)
        byte = file.read(1)[0]
        file.seek(position)
        file.write(bytes([byte ^ 1 << bit]))


def count_rows(path, table):
    with closing(sqlite3.connect(path)) as db:
        return db.execute(f"SELECT count(*) FROM {table}").fetchone()[0]


def test_a_flipped_bit_in_a_stored_state_loses_neither_alert_nor_record(monitor):
    monitor.database.close()
    flip_bit(monitor.path, monitor.path.read_bytes().index(b'"saved_at"'), 7)
    assert monitor.restart(kill=True).feed_audio(1).get_raised_causes() == [
        "history_damaged",
        "speech",
    ]
    assert len(monitor.export_rows("second")) >= SUSTAINED_SECONDS
    assert monitor.restart().feed_audio(1).get_raised_causes() == ["history_damaged", "speech"]
    monitor.execute_request("acknowledge")
    assert monitor.get_alert_states("technical")[-1] == ("history_damaged", "cleared")
    assert len(list_damaged_files(monitor.path)) == 1


def test_a_truncated_history_raises_an_alert_and_a_running_monitor_restores_its_alerts(monitor):
    os.truncate(monitor.path, 0)
    assert monitor.feed_audio(10).get_raised_causes() == ["history_damaged", "speech"]
    assert monitor.restart(kill=True).get_raised_causes() == ["history_damaged", "speech"]
    os.truncate(monitor.path, 0)
    assert monitor.restart(kill=True).feed_audio(1).get_raised_causes() == ["history_damaged"]


def test_a_history_deleted_under_a_running_monitor_raises_an_alert(monitor):
    monitor.path.unlink()
    assert monitor.feed_audio(10).get_raised_causes() == ["history_damaged", "speech"]
    assert monitor.restart(kill=True).get_raised_causes() == ["history_damaged", "speech"]
    assert b"it was deleted" in monitor.path.read_bytes()


def test_a_damaged_file_is_deleted_by_any_erasure_and_by_expiry(monitor):
    flip_bit(monitor.path, 0, 0)
    monitor.restart(kill=True).execute_request("new_patient", erase=True)
    assert b"sounded distressed" not in monitor.read_all_files()
    flip_bit(monitor.path, 0, 0)
    (damaged_path,) = list_damaged_files(monitor.restart(kill=True).path)
    os.utime(damaged_path, (0, monitor.clock.now() - 29 * DAY))
    assert list_damaged_files(monitor.advance_time(70, step=10).path) == [damaged_path]
    os.utime(damaged_path, (0, monitor.clock.now() - 31 * DAY))
    assert list_damaged_files(monitor.advance_time(700, step=50).path) == []


def read_seconds(path):
    with closing(sqlite3.connect(path)) as db:
        return set(db.execute("SELECT * FROM seconds"))


def find_readable_times(path, times):
    """Return those of `times` whose row SQLite can fetch by its primary key."""
    readable = set()
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA writable_schema = ON")
        for time in times:
            with suppress(sqlite3.DatabaseError):
                select = "SELECT time FROM seconds WHERE record = 1 AND time = ?"
                readable.update(db.execute(select, (time,)).fetchone() or ())
    return readable


@pytest.mark.parametrize(
    ("corruption", "row_count", "minimum"),
    [
        ("a middle page", 40_000, 39_700),
        ("the first page", 40_000, 39_700),
        ("truncation", 20_000, 7000),
        ("truncation", 40_000, 18_000),  # The interior pages of this B-tree are in the lost half.
    ],
)
def test_every_second_that_sqlite_can_read_is_kept(tmp_path, corruption, row_count, minimum):
    fill_history(path := tmp_path / FILE_NAME, end := 1_800_000_000, row_count)
    data, original = bytearray(path.read_bytes()), read_seconds(path)
    if corruption == "truncation":
        del data[len(data) // 2 :]
    else:
        second = end - (20_000 if corruption == "a middle page" else 39_990)
        start = data.index(second.to_bytes(4)) // PAGE_SIZE * PAGE_SIZE
        data[start : start + PAGE_SIZE] = bytes(PAGE_SIZE)
    path.write_bytes(data)
    expected = find_readable_times(path, range(end - row_count, end))
    assert len(expected) < row_count
    assert replace_damaged_file(path).read_bytes() == data
    with closing(sqlite3.connect(path)) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        recovered = {time for (time,) in db.execute("SELECT time FROM seconds")}
        assert db.execute("SELECT total(seconds) FROM minutes").fetchone()[0] == len(recovered)
    assert expected <= recovered < set(range(end - row_count, end))
    assert len(recovered) >= minimum and read_seconds(path) < original


def test_a_lost_root_page_costs_no_other_table_and_the_damaged_file_is_kept(monitor):
    ((root,),) = monitor.database.query("SELECT rootpage FROM sqlite_master WHERE name = 'seconds'")
    monitor.database.close()
    expected = {
        table: count_rows(monitor.path, table) for table in ("records", "alerts", "messages")
    }
    with monitor.path.open("r+b") as file:
        file.seek((root - 1) * PAGE_SIZE)
        file.write(bytes(PAGE_SIZE))
    damaged = monitor.path.read_bytes()
    assert replace_damaged_file(monitor.path).read_bytes() == damaged
    assert {table: count_rows(monitor.path, table) for table in expected} == expected
    assert all(expected.values()) and count_rows(monitor.path, "seconds") == 0


def test_a_damaged_history_of_release_0_1_keeps_its_open_alert(release, tmp_path):
    path = release.write_history(tmp_path)
    seconds = count_rows(path, "seconds")
    flip_bit(path, path.read_bytes().index(b"TRIGGER by_minute"), 0)
    with closing(Database(path)) as database:
        (bed,) = load_previous_run(database).beds
        assert database.damage
    assert "speech" in [alert.cause for alert in bed.alerts]
    replace_damaged_file(path)
    assert count_rows(path, "seconds") == seconds


def test_no_flipped_bit_prevents_startup_or_permanently_stops_writing(monitor):
    monitor.feed_audio(10, **DEAD).fail_input(1).execute_request("visitors", seconds=600)
    monitor.database.close()
    intact, rng = monitor.path.read_bytes(), random.Random(0)
    nonzero_positions = [position for position, byte in enumerate(intact) if byte]
    for position in *rng.sample(nonzero_positions, 60), *range(16, 24):
        monitor.database.close()
        for damaged_path in list_damaged_files(monitor.path):
            damaged_path.unlink()
        monitor.path.write_bytes(intact)
        flip_bit(monitor.path, position, rng.randrange(8))
        monitor.restart(kill=True).feed_audio(1)
        for _ in range(2):  # Some damage is detected only by a read, or after a write.
            with suppress(DatabaseDamaged):
                monitor.render_summary()
            monitor.advance_time(31, step=31).feed_audio(1)
        monitor.execute_request("test_alert")
        assert (monitor.status.state, monitor.writer.fault_values) == ("listening", None), position
        try:
            summary = monitor.render_summary()
        except DatabaseDamaged:  # A bad cell pointer can stay hidden until any later read.
            assert not list_damaged_files(monitor.path), position
            summary = monitor.advance_time(31, step=31).render_summary()
        assert "This is a test" in summary
