import json
import os
import random
import sqlite3
import time
import zipfile
from contextlib import closing, suppress
from pathlib import Path

import pytest

from streamer.app import restore
from streamer.app.backup import MANIFEST, extract_backup, write_backup
from streamer.app.process import finish_pending_restore
from streamer.config.settings import load_settings
from streamer.errors import TonewatchError
from streamer.server.listener import load_tls_context
from streamer.server.tokens import grant_token, load_tokens, read_tokens, revoke_token
from streamer.storage.database import FILE_NAME as HISTORY
from streamer.system.authority import Authority
from streamer.system.data_directory import RestartRequired
from tests.support.estimates import SCREAM, SCREAM_SECONDS
from tests.support.ntfy import format_contact_toml
from tests.support.scripted import fill_history
from tests.support.servers import (
    SCREAM_CUE,
    get_error_line,
    get_free_port,
    get_patched_command,
    parse_json_lines,
    run_tonewatch,
    wait_until,
)
from tests.support.simulated import SimulatedMonitor


@pytest.fixture
def data(tmp_path):
    fill_history((directory := tmp_path / "data") / HISTORY, time.time(), 60, "Room 4")
    (directory / "settings.toml").write_text('bed = "Room 4"  # By the window.\n')
    load_tokens(directory)
    Authority.load_or_create(directory)
    return directory


@pytest.fixture
def backup(data, tmp_path):
    write_backup(data, path := tmp_path / "night.zip")
    return path


def read_contents(directory):
    def read_file(path):
        if path.name != HISTORY:
            return path.read_bytes()
        with closing(sqlite3.connect(path)) as db:
            return list(db.iterdump())

    return {
        p.name: read_file(p)
        for p in directory.iterdir()
        if not p.name.endswith(("lock", "journal"))
    }


def export_rows(directory):
    return parse_json_lines(
        run_tonewatch("export", "--format", "jsonl", "--data-dir", directory).stdout
    )


def rewrite_backup(backup, files=(), **fields):
    with zipfile.ZipFile(backup) as archive:
        members = {name: archive.read(name) for name in archive.namelist()} | dict(files)
    members[MANIFEST] = json.dumps(json.loads(members[MANIFEST]) | fields)
    with zipfile.ZipFile(backup, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def test_backup_is_private_and_restores_to_a_new_directory(data, tmp_path):
    path, new_directory = tmp_path / "night.zip", tmp_path / "new"
    assert "not encrypted" in run_tonewatch("backup", path, "--data-dir", data).stdout
    assert run_tonewatch("restore", path, "--data-dir", new_directory).returncode == 0
    assert read_contents(new_directory) == read_contents(data)
    assert not any(
        item.stat().st_mode & 0o077 for item in (path, new_directory, *new_directory.iterdir())
    )


def test_restore_overwrites_only_with_replace(data, backup):
    original = read_contents(data)
    grant_token(data, "Ann", "view")
    (data / "settings.toml").write_text("garbled [")
    (data / "history.scripted.ended").touch()  # It would end the restored record.
    modified = read_contents(data)
    assert "--replace" in get_error_line(run_tonewatch("restore", backup, "--data-dir", data))
    assert read_contents(data) == modified
    assert run_tonewatch("restore", backup, "--data-dir", data, "--replace").returncode == 0
    assert read_contents(data) == original


def test_misnamed_settings_file_applies_after_a_restore(data, tmp_path):
    (data / "settings.toml").rename(data / "Settings.toml.txt")
    write_backup(data, path := tmp_path / "night.zip")
    (new_directory := tmp_path / "new").mkdir()
    (new_directory / "settings.toml").write_text('bed = "From the installer"')
    with pytest.raises(TonewatchError, match="--replace"):
        restore.stage_backup(path, new_directory, replace=False)
    restore.stage_backup(path, new_directory, replace=True)
    restore.apply_pending(new_directory)
    assert load_settings(None, {}, new_directory).bed == "Room 4"


def test_restore_keeps_the_current_delivery_log(data, tmp_path):
    (delivery_log := data / "deliveries.json").write_text("then")
    write_backup(data, path := tmp_path / "night.zip")
    delivery_log.write_text("now")
    restore.stage_backup(path, data, replace=True)
    restore.apply_pending(data)
    assert delivery_log.read_text() == "now"


def test_full_disk_is_reported_and_leaves_no_partial_backup(data, small_disk):
    small_disk.fill()
    path = small_disk.path / "night.zip"
    assert f"{path} is too full" in get_error_line(
        run_tonewatch("backup", path, "--data-dir", data)
    )
    assert [item.name for item in small_disk.path.iterdir()] == ["filler"]


def test_backup_and_restore_work_on_a_running_monitor(serve, data, talk_file, tmp_path):
    server, path = serve("--input", talk_file, port=get_free_port()), tmp_path / "night.zip"
    client = server.connect_client()
    client.wait_for("estimate", sound="speech")
    assert run_tonewatch("backup", path, "--data-dir", data).returncode == 0
    first = export_rows(data)[0]
    client.send("new_patient", bed="Room 4", erase=True)
    wait_until(lambda: first not in export_rows(data))
    assert not any(status["state"] == "fault" for status in client.get_messages("status"))
    restored = run_tonewatch("restore", path, "--data-dir", data, "--replace")
    assert "runs again" in restored.stdout, restored
    server.connect_client().wait_for("estimate", bed="Room 4")
    assert first not in export_rows(data) and server.process.poll() is None


def test_revoked_tokens_stay_revoked(data, tmp_path):
    kept, _ = (grant_token(data, name, "control") for name in ("Ann", "Lost phone"))
    write_backup(data, path := tmp_path / "night.zip")
    revoke_token(data, "Lost phone")
    for _ in range(2):
        restore.stage_backup(path, data, replace=True)
        restore.apply_pending(data)
        assert [holder.token for holder in read_tokens(data).named] == [kept.token]
    after_reset = load_tokens(data, reset=True)
    restore.stage_backup(path, data, replace=True)
    restore.apply_pending(data)
    assert read_tokens(data) == after_reset


def test_withdrawn_contact_addresses_do_not_come_back(serve, tmp_path):
    names = "Ann", "Bob", "Eve"
    port = get_free_port()
    settings = "".join(format_contact_toml(n, f"ntfy://127.0.0.1:{port}/{n}") for n in names)
    server = serve("--no-microphone", settings=settings)
    write_backup(server.directory, path := tmp_path / "night.zip")
    client = server.connect_client()
    for request, name in ("renew_contact", "Ann"), ("remove_contact", "Bob"):
        client.send(request, name=name)
        client.wait_for("reply", request=request)
    server.kill()
    expected = load_settings(None, {}, server.directory).contacts
    restore.stage_backup(path, server.directory, replace=True)
    restore.apply_pending(server.directory)
    assert load_settings(None, {}, server.directory).contacts == expected
    assert [contact.url.endswith(names) for contact in expected] == [False, True]


@pytest.mark.parametrize("is_disk_full", [False, True])
def test_erased_records_stay_erased_and_others_come_back(tmp_path, is_disk_full):
    monitor = SimulatedMonitor(tmp_path / "data").feed_audio(4)
    monitor.execute_request("missed_event", note="The kept patient")
    monitor.execute_request("new_patient")
    monitor.execute_request("missed_event", note="The erased patient")
    write_backup(monitor.directory, path := tmp_path / "night.zip")
    monitor.database.full = is_disk_full
    monitor.execute_request("new_patient", erase=True)
    monitor.database.close()
    for _ in range(2):
        restore.stage_backup(path, monitor.directory, replace=True)
        restore.apply_pending(monitor.directory)
        stored = monitor.read_all_files()
        assert b"The kept patient" in stored and b"The erased patient" not in stored


def test_a_contact_that_was_added_again_is_restored(serve, tmp_path):
    url = f"ntfy://127.0.0.1:{get_free_port()}/Bob"
    server = serve("--no-microphone", settings=format_contact_toml("Bob", url))
    client = server.connect_client()
    for request in "remove_contact", "add_contact":
        client.send(request, name="Bob", values={"url": url})
        client.wait_for("reply", request=request)
    write_backup(server.directory, path := tmp_path / "night.zip")
    server.kill()
    (server.directory / "settings.toml").write_text("")
    assert restore.stage_backup(path, server.directory, replace=True).removed_contacts == []
    restore.apply_pending(server.directory)
    assert [contact.url for contact in load_settings(None, {}, server.directory).contacts] == [url]


def test_a_bed_whose_record_was_erased_is_still_expected_unless_it_was_removed(tmp_path):
    monitor = SimulatedMonitor(tmp_path / "data").feed_audio(1)
    for name in "Kept", "Removed":
        monitor.beds.open_network_source(name).disconnect()
    write_backup(monitor.feed_audio(4).directory, path := tmp_path / "night.zip")
    monitor.execute_request("new_patient", bed="Kept", erase=True)
    monitor.execute_request("remove_bed", bed="Removed", erase=True)
    monitor.database.close()
    restore.stage_backup(path, monitor.directory, replace=True)
    restore.apply_pending(monitor.directory)
    monitor.start()
    assert monitor.beds.beds.keys() == {"local", "Kept"}
    assert monitor.hub.statuses["Kept"].state == "fault"
    monitor.database.close()


def test_a_waiting_alert_does_not_block_the_restore_of_settings_that_cannot_start(tmp_path):
    monitor = SimulatedMonitor(tmp_path / "data").feed_audio(4)
    (file := monitor.directory / "settings.toml").write_text('bed = "Room 4"')
    write_backup(monitor.directory, path := tmp_path / "night.zip")
    monitor.feed_audio(2, **SCREAM).feed_audio(2).database.close()
    arguments = "restore", path, "--data-dir", monitor.directory, "--replace"
    assert "alert is waiting" in get_error_line(run_tonewatch(*arguments))
    file.write_text('bed = "Ro')
    assert "was unanswered" in run_tonewatch(*arguments).stdout
    assert file.read_text() == 'bed = "Room 4"'


def test_restore_is_refused_while_a_distress_alert_waits(serve, data, backup, talk_file):
    server = serve("--input", talk_file, program=get_patched_command(SCREAM_CUE))
    (client := server.connect_client()).send("learn_voice")
    alert = client.wait_for("alert", cause="scream")
    arguments = "restore", backup, "--data-dir", data, "--replace"
    assert "alert is waiting" in get_error_line(run_tonewatch(*arguments))
    assert not restore.is_pending(data)
    client.send("acknowledge", id=alert["id"])
    client.wait_for("reply", request="acknowledge")
    assert not restore.is_blocked(data) and restore.stage_backup(backup, data, replace=True)


def test_staged_restore_waits_for_an_alert_that_was_raised_meanwhile(tmp_path):
    monitor = SimulatedMonitor(tmp_path / "data").feed_audio(4)
    write_backup(monitor.directory, path := tmp_path / "night.zip")
    restore.stage_backup(path, monitor.directory, replace=True)
    monitor.feed_audio(SCREAM_SECONDS, **SCREAM).feed_audio(2)
    assert finish_pending_restore(monitor.directory) and restore.is_pending(monitor.directory)
    monitor.execute_request("acknowledge")
    monitor.database.close()
    with pytest.raises(RestartRequired):
        finish_pending_restore(monitor.directory)


@pytest.mark.parametrize("is_absolute", [False, True])
def test_certificate_inside_the_backup_is_usable(data, certificate, tmp_path, is_absolute):
    paths = [path.rename(data / path.name) for path in certificate]
    cert, key = (path if is_absolute else path.name for path in paths)
    (data / "settings.toml").write_text(f'tls_cert = "{cert}"\ntls_key = "{key}"')
    write_backup(data, backup := tmp_path / "night.zip")
    for path in paths:
        path.unlink()
    restore.stage_backup(backup, data, replace=True)
    restore.apply_pending(data)
    assert load_tls_context(load_settings(None, {}, data))


def test_backup_overwrites_only_another_backup(data, backup, tmp_path):
    write_backup(data, backup)
    (notes := tmp_path / "notes.txt").write_text("Mine")
    for path in notes, data / HISTORY, data:
        with pytest.raises(TonewatchError, match="is not a backup"):
            write_backup(data, path)
    assert notes.read_text() == "Mine"


def test_backups_in_the_data_directory_exclude_each_other(data):
    assert write_backup(data, data / "1.zip").files == write_backup(data, data / "2.zip").files


def test_failed_backup_keeps_the_previous_one(data, small_disk):
    write_backup(data, path := small_disk.path / "night.zip")
    previous_backup = path.read_bytes()
    small_disk.fill()
    assert "too full" in get_error_line(run_tonewatch("backup", path, "--data-dir", data))
    small_disk.free()
    (data / HISTORY).write_bytes(b"garbled" * 1000)
    with pytest.raises(TonewatchError, match="cannot copy"):
        write_backup(data, path)
    assert [item.read_bytes() for item in small_disk.path.iterdir()] == [previous_backup]


def test_corruption_is_rejected_unless_the_content_is_unchanged(data, backup, tmp_path):
    original, generator, rejected_count = backup.read_bytes(), random.Random(0), 0
    for attempt in range(150):
        corrupted, index = bytearray(original), generator.randrange(len(original))
        corrupted[index] ^= 1 << generator.randrange(8)
        backup.write_bytes(corrupted if attempt % 5 else original[:index])
        (destination := tmp_path / str(attempt)).mkdir()
        try:
            extract_backup(backup, destination)
        except TonewatchError:
            rejected_count += 1
        else:
            assert read_contents(destination) == read_contents(data)
    assert rejected_count > 100


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"version": "99.0"}, "newer Tonewatch"),
        ({"format": 2, "novelty": True}, "newer Tonewatch"),
        ({"files": {"settings.toml": "novelty = 1"}}, "unknown key"),
        ({"files": {"settings.toml": 'tls_cert = "a.pem"\ntls_key = "b.pem"'}}, "a.pem"),
        ({"files": {"settings.toml": 'mqtt_ca = "ca.pem"'}}, "ca.pem"),
        ({"files": {"settings.toml": 'model = "mine.tflite"'}}, "mine"),
        ({"files": {HISTORY: "garbled" * 100}}, "damaged"),
    ],
)
def test_unusable_backup_changes_nothing(data, backup, change, cause):
    before = read_contents(data)
    rewrite_backup(backup, **change)
    with pytest.raises(TonewatchError, match=cause):
        restore.stage_backup(backup, data, replace=True)
    assert read_contents(data) == before


def test_newer_history_format_is_rejected(data, tmp_path):
    with closing(sqlite3.connect(data / HISTORY)) as db:
        db.execute("PRAGMA user_version = 99")
    write_backup(data, path := tmp_path / "night.zip")
    with pytest.raises(TonewatchError, match="newer Tonewatch"):
        restore.stage_backup(path, data, replace=True)


def test_restore_writes_nothing_outside_the_directory(data, tmp_path):
    manifest = {"format": 1, "version": "0", "time": 0, "files": ["../../../stray"]}
    with zipfile.ZipFile(path := tmp_path / "odd.zip", "w") as archive:
        archive.writestr(MANIFEST, json.dumps(manifest))
        archive.writestr("../../../stray", "")
    with pytest.raises(TonewatchError, match="outside"):
        restore.stage_backup(path, data, replace=True)
    assert not (tmp_path / "stray").exists()


@pytest.mark.parametrize("move_count", range(5))
def test_interrupted_restore_can_be_completed(data, backup, monkeypatch, move_count):
    original, replace, allowed = read_contents(data), Path.replace, iter(range(move_count))
    grant_token(data, "Ann", "view")
    restore.stage_backup(backup, data, replace=True)
    with monkeypatch.context() as patch, suppress(StopIteration):
        patch.setattr(
            Path,
            "replace",
            lambda old_directory, new_directory: (
                next(allowed),
                replace(old_directory, new_directory),
            ),
        )
        restore.apply_pending(data)
    assert restore.is_pending(data)
    restore.apply_pending(data)
    assert read_contents(data) == original


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_sudo_gives_the_backup_to_the_user_and_the_data_to_the_service(data, monkeypatch):
    monkeypatch.setenv("SUDO_UID", "1234")
    os.chown(data, 999, 999)
    write_backup(data, path := data.parent / "night.zip")
    restore.stage_backup(path, data, replace=True)
    restore.apply_pending(data)
    assert path.stat().st_uid == 1234
    assert {item.stat().st_uid for item in data.iterdir()} == {999}


def test_release_0_1_data_survives_backup_and_restore(release, tmp_path):
    old_directory, new_directory, path = tmp_path / "old", tmp_path / "new", tmp_path / "night.zip"
    release.write_history(old_directory)
    write_backup(old_directory, path)
    assert run_tonewatch("restore", path, "--data-dir", new_directory).returncode == 0
    assert read_contents(new_directory) == read_contents(old_directory) and export_rows(
        new_directory
    )
