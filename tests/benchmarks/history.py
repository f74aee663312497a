"""The time and memory of the history's commands and views, on a day and 30 days of twelve beds."""

import json
import random
import shutil
import sqlite3
import tempfile
import time
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import psutil

from streamer.domain.clock import ClockSnapshot
from streamer.protocol.messages import Status
from streamer.protocol.times import format_timestamp
from streamer.storage.changes import Entry
from streamer.storage.database import Database
from streamer.storage.reader import list_records
from streamer.storage.store import Store
from tests.benchmarks.timing import time_command
from tests.support.care_home import create_alert, create_bout
from tests.support.mosquitto import Mosquitto
from tests.support.scripted import fill_history, write_open_alert
from tests.support.servers import Server, wait_until

BEDS, DAY = 12, 86_400
ALERTS_PER_DAY, COUGH_BOUTS_PER_DAY, STATUSES_PER_DAY = 24, 96, 240


def copy_rows(db, table, where, **changed):
    names = [row[1] for row in db.execute(f"PRAGMA table_info({table})")]
    columns = ", ".join(changed.get(name, f'"{name}"') for name in names)
    db.execute(f"INSERT INTO {table} SELECT {columns} FROM {table} WHERE {where}")


@contextmanager
def open_for_bulk_insert(path):
    """Yield a connection without the `by_minute` trigger, so that minutes can be copied."""
    with closing(sqlite3.connect(path)) as db, db:
        ((trigger,),) = db.execute("SELECT sql FROM sqlite_schema WHERE name = 'by_minute'")
        db.execute("DROP TRIGGER by_minute")
        db.create_function("jitter", 1, partial(random.Random(1).gauss, sigma=4))
        yield db
        db.execute(trigger)


def write_events(path, record, start, end):
    """Write alerts, coughs and statuses at regular intervals."""

    def get_times(count_per_day):
        return range(int(start) + 30, int(end) - 900, DAY // count_per_day)

    status = Status(bed=record.bed, time=start, state="listening")
    items = [
        *(create_alert(record.bed, t, "calling", 20 + t % 97) for t in get_times(ALERTS_PER_DAY)),
        *(create_bout(record.bed, t, "cough", 3) for t in get_times(COUGH_BOUTS_PER_DAY)),
        *(replace(status, time=t) for t in get_times(STATUSES_PER_DAY)),
    ]
    with closing(Database(path)) as database:
        changes = [Entry(record, item) for item in items]
        Store(database).write_changes(changes, ClockSnapshot("", 0, end, end))


def fill_ward(path, days):
    """Write twelve identical beds: hourly talk with a bout per minute, and `write_events`."""
    now = time.time() // 60 * 60
    record = fill_history(path, second_day := now - (days - 1) * DAY, DAY, "Bed 1")
    with open_for_bulk_insert(path) as db:
        # In a real room consecutive seconds are rarely equal.
        db.execute("UPDATE seconds SET level_db = round(jitter(iif(distress_percent, -30, -55)))")
        db.execute(
            "UPDATE seconds SET distress_percent = round(jitter(distress_percent))"
            " WHERE distress_percent"
        )
        for day in range(1, days):
            for table in "seconds", "minutes":
                where = f"record = 1 AND time < {second_day}"
                copy_rows(db, table, where, time=f"time + {day * DAY}")
        db.execute("UPDATE clock SET trusted_time = ?", (now,))
    write_events(path, record, now - days * DAY, now)
    write_open_alert(path, now - 500, "Bed 1")
    with open_for_bulk_insert(path) as db:
        db.execute("UPDATE records SET state = json_set(state, '$.source', 'network')")
        db.execute(
            "INSERT INTO heard SELECT 1, time + jitter(30), 0, 'talk', round(jitter(40), 2), 8,"
            " round(jitter(-30), 1) FROM minutes WHERE voice_milliseconds GROUP BY time"
        )
        for bed in range(2, BEDS + 1):
            copy_rows(db, "records", "id = 1", id=str(bed), key=f"'{bed}'", bed=f"'Bed {bed}'")
            for table in "seconds", "minutes", "heard", "alerts":
                copy_rows(db, table, "record = 1", record=str(bed))
            copy_rows(db, "messages", "record = 1", id="NULL", record=str(bed))


@contextmanager
def time_block(description, servers=()):
    """Print the elapsed time, and the CPU time of `servers`."""

    def get_cpu_seconds():
        return sum(sum(psutil.Process(server.process.pid).cpu_times()[:2]) for server in servers)

    start, cpu_start = time.perf_counter(), get_cpu_seconds()
    yield (notes := [])
    cpu = [f"{get_cpu_seconds() - cpu_start:.2f} s of CPU"] if servers else []
    print(f"{description}: {time.perf_counter() - start:.2f} s", *cpu, *notes, sep=", ", flush=True)


@contextmanager
def measure_memory_growth(server, notes):
    """Append the rise of the peak resident memory of `server` to `notes`."""
    directory = Path("/proc", str(server.process.pid))

    def read_peak_megabytes():
        return int((directory / "status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6

    (directory / "clear_refs").write_text("5")  # Resets the peak to the current size.
    before = read_peak_megabytes()
    yield
    notes.append(f"memory {before:.0f} MB + {read_peak_megabytes() - before:.0f} MB")


def measure_views(servers, days, label):
    """Query the last of `servers`. A ward's export is of the shift that fits its size limit."""
    server, full_range, now = servers[-1], f"seconds={days * DAY}", time.time()
    since = f"format=spreadsheet&from={format_timestamp(now - days * DAY)}"
    for description, path in {
        # First, because memory that an earlier view has freed would hide some of its own.
        "ward's export of 12 hours": f"/ward-export?from={format_timestamp(now - DAY // 2)}",
        "timeline of 10 minutes": "/timeline?bed=Bed+1",
        "timeline of 12 hours": f"/timeline?bed=Bed+1&seconds={DAY // 2}",
        "timeline": f"/timeline?bed=Bed+1&{full_range}",
        "summary of 12 hours": "/report?bed=Bed+1",
        "summary": f"/report?bed=Bed+1&{full_range}",
        "handover of 12 hours, with the changed night": "/handover",
        "handover": f"/handover?{full_range}",
        "response report": f"/response-report?{full_range}",
        "ward's summary of 12 hours": "/ward-report",
        "ward's summary": f"/ward-report?{full_range}",
        "ward's spreadsheet": f"/ward-export?{since}",
        "export of a day": "/export?bed=Bed+1",
        "export of a day as JSON Lines": "/export?bed=Bed+1&format=jsonl",
        "spreadsheet": f"/export?bed=Bed+1&{since}",
        "metrics": "/metrics",
    }.items():
        with (
            time_block(f"{label}, {description}", servers) as notes,
            measure_memory_growth(server, notes),
        ):
            status, body, _ = server.get(path)
            assert status == 200, body
            notes.append(f"{len(body) / 1e6:.2f} MB")
    alert_id = json.loads(server.get(f"/timeline?bed=Bed+1&{full_range}")[1])["alerts"][-1]["id"]
    with time_block(f"{label}, verdict on an old alert", servers):
        client = server.connect_client()
        client.send("verdict", bed="Bed 1", id=alert_id, verdict="needed")
        client.wait_for("reply")


def start_server(label, *arguments, **options):
    with time_block(f"{label}, from launch until it has every bed"):
        server = Server(*arguments, **options)
        wait_until(lambda: len(json.loads(server.get("/healthz")[1])["beds"]) == BEDS, 60)
    return server


def measure_history(directory, days):
    label, data = f"{days} days of {BEDS} beds", directory / "data"
    fill_ward(path := data / "history.sqlite", days)
    print(f"{label}: {path.stat().st_size / 1e6:.0f} MB")
    for export_format in "csv", "jsonl", "spreadsheet":
        time_command(
            f"{label}, export as {export_format}",
            "export",
            "--data-dir",
            data,
            "--format",
            export_format,
        )
    time_command(
        f"{label}, backup", "backup", backup := directory / "backup.zip", "--data-dir", data
    )
    time_command(f"{label}, restore", "restore", backup, "--data-dir", directory / "restored")
    with ExitStack() as stack:
        stack.callback((broker := Mosquitto(directory)).stop)
        servers = []
        for role, where, arguments, command in (
            ("monitor", data, ["--no-microphone"], "serve"),
            ("station", directory / "station", [], "station"),
        ):
            name = f"{label}, {role}"
            server = start_server(name, where, *arguments, "--mqtt", broker.url, command=command)
            servers.append(stack.enter_context(server))
            measure_views(servers, days, name)
    with closing(Database(path)) as database:
        with time_block(f"{label}, doctor's check of the history"):
            list_records(database)
        for description, seconds in {"10 minutes": 600, "half a day": DAY // 2}.items():
            (now,), (oldest,) = database.query(
                "SELECT trusted_time FROM clock UNION ALL"
                " SELECT min(time) FROM seconds WHERE record = 1"
            )
            with time_block(f"{label}, expiry of {description}"):
                Store(database).expire_rows(now, 0, now - oldest - seconds)
        database.query("UPDATE records SET open = 0 WHERE id = 2")
    time_command(f"{label}, erasing one record", "erase", "--record", "2", "--data-dir", data)
    shutil.rmtree(directory)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        for days in 1, 30:
            measure_history(Path(name, f"{days} days"), days)
