"""Data that release 0.1 stored is migrated without loss."""

import json
import re
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from streamer.storage.database import Database
from streamer.storage.restart import load_previous_run
from tests.support.servers import parse_json_lines, run_tonewatch
from tests.support.simulated import parse_log_rows
from tests.support.sounds import create_noise, to_pcm

# Kills itself after argv[2] statements. The tiny cache makes SQLite spill to the file before that.
KILL_DURING_MIGRATION = """
import os, sqlite3, sys
from pathlib import Path
from streamer.storage import database
connect, remaining = database.open_connection, [int(sys.argv[2])]
def count_statement(statement):
    remaining[0] -= 1
    if not remaining[0]:
        os.kill(os.getpid(), 9)
def connect_with_trace(path):
    db = connect(path)
    db.execute("PRAGMA cache_spill = 1")
    db.set_trace_callback(count_statement)
    return db
database.open_connection, migrate = connect_with_trace, database.format1.migrate_database
database.format1.migrate_database = lambda db: (db.execute("PRAGMA cache_size = 1"), migrate(db))
database.Database(Path(sys.argv[1])).query("SELECT 1")
"""


def dump_database(path):
    with closing(sqlite3.connect(path)) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        return list(db.iterdump())


def export_rows(directory, **options):
    return parse_json_lines(
        run_tonewatch("export", "--data-dir", directory, "--format", "jsonl", **options).stdout
    )


def test_a_data_directory_opens_with_its_alerts_tokens_and_settings(
    release, serve, talk_file, tmp_path
):
    release.write_history(directory := tmp_path / "data")
    settings = 'bed = "Room 4"\nhost = "0.0.0.0"\nretention-days = 7'
    old = serve("--input", talk_file, settings=settings, **release.options)
    token = {
        "Authorization": f"Bearer {json.loads((directory / 'tokens.json').read_text())['control']}"
    }
    client = old.connect_client(additional_headers=token)
    old.connect_sender("Bay 2", additional_headers=token).socket.send(
        to_pcm(create_noise(1)).tobytes()
    )
    client.wait_for("alert", bed="Bay 2")
    client.send("acknowledge", bed="Bay 2")
    client.send("pause", bed="Room 4", seconds=600)
    paused = client.wait_for("status", state="paused")
    old.stop()
    assert "cause" not in json.dumps(client.messages)
    before = export_rows(directory, **release.options)

    server = serve("--input", talk_file)
    messages = server.connect_client(additional_headers=token).receive_for(1)
    assert messages[0]["history_seconds"] == 7 * 86_400
    assert {(m["id"], m["state"]) for m in messages if m["type"] == "alert"} == {
        (m["id"], m["state"]) for m in {m["id"]: m for m in client.get_messages("alert")}.values()
    }
    status = next(m for m in messages if m["type"] == "status" and m["bed"] == "Room 4")
    assert status["paused_until"][:18] == paused["paused_until"][:18]
    log = parse_log_rows(server.get("/report?bed=Room+4", **token)[1])
    assert log[:2] == [("2 min 30 s", "After 9 s 1 reminder"), ("21 s", "No")]
    after = export_rows(directory)
    assert len(before) > 400
    for row in before:
        assert any(row.items() <= new.items() for new in after if new["time"] == row["time"]), row


def test_an_interrupted_episode_gets_its_length_from_the_seconds(release, tmp_path):
    with closing(Database(release.write_history(tmp_path))) as database:
        (bed,) = load_previous_run(database).beds
    (alert,) = bed.alerts
    assert (alert.cause, alert.seconds) == ("speech", pytest.approx(88, abs=1))


def test_a_kill_at_any_step_of_the_migration_loses_nothing(release, tmp_path):
    path = release.write_history(tmp_path / "killed")
    (uninterrupted := tmp_path / "whole.sqlite").write_bytes(original := path.read_bytes())
    before, modified_count = dump_database(path), 0
    for step in range(8, 200, 9):
        result = subprocess.run([sys.executable, "-c", KILL_DURING_MIGRATION, path, str(step)])
        if result.returncode != -signal.SIGKILL:
            break
        modified_count += path.read_bytes() != original
        assert dump_database(path) == before
    assert (result.returncode, modified_count >= 3) == (0, True)
    with closing(Database(uninterrupted)) as database:
        database.query("SELECT 1")
    assert dump_database(path) == dump_database(uninterrupted)


def test_a_migrated_file_has_the_tables_of_a_new_one(release, tmp_path):
    def read_tables(path):
        with closing(Database(path)) as database:
            names = database.query("SELECT name FROM sqlite_master")
            return {n: database.query(f"PRAGMA table_info({n})") for (n,) in names}

    assert read_tables(release.write_history(tmp_path)) == read_tables(tmp_path / "new.sqlite")


def test_an_export_does_not_migrate_the_file(release, tmp_path):
    before = (path := release.write_history(tmp_path)).read_bytes()
    assert len(re.findall(",alert,", run_tonewatch("export", "--data-dir", tmp_path).stdout)) == 4
    assert path.read_bytes() == before


def test_open_alerts_are_restored_on_a_disk_too_full_to_migrate(
    release, serve, small_disk, talk_file
):
    release.write_history(small_disk.path / "data")
    small_disk.fill()
    server = serve("--input", talk_file, "--bed", "Room 4", subdirectory="disk/data")
    client = server.connect_client()
    alert = client.wait_for("alert", kind="distress")
    client.wait_for("alert", cause="storage")
    client.send("acknowledge", id=alert["id"])
    small_disk.free()
    client.wait_for("alert", cause="storage", state="cleared")
    rows = [row for row in export_rows(server.directory) if row["type"] == "alert_log"]
    assert [row["state"] for row in rows if row["id"] == alert["id"]] == ["cleared"]
