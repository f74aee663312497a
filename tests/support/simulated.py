"""A monitor's real beds and real SQLite file, on clocks and a disk that the test controls."""

import contextlib
import csv
import html
import io
import re
import sqlite3
import threading
from datetime import UTC

from streamer.app.commands import COMMANDS
from streamer.audio.reasons import Reason
from streamer.audio.sources import Source
from streamer.config.settings import parse_bed_settings
from streamer.domain.clock import Clock
from streamer.pipeline.beds import BedManager
from streamer.pipeline.faults import ActiveFaults
from streamer.pipeline.feed import FeedResult
from streamer.pipeline.hub import Hub
from streamer.protocol.messages import Alert
from streamer.protocol.requests import REQUEST_TYPES
from streamer.reports import pages
from streamer.reports.period import Period
from streamer.reports.ward import BedSummary
from streamer.storage.database import FILE_NAME, Database
from streamer.storage.export import export_records
from streamer.storage.reader import RecordReader
from streamer.storage.restart import load_previous_run
from streamer.storage.store import Store
from streamer.storage.writer import BATCH_SECONDS, Writer
from streamer.system.clocks import SystemClocks
from tests.support.estimates import HOP_SECONDS, create_estimate
from tests.support.scripted import get_scripted_model

DAY = 86_400


class FakeSystemClocks(SystemClocks):
    def __init__(self):
        self.true_time, self.error, self.boots = 1_800_000_000.0, 0.0, 0
        self._booted_at = self.true_time - 30

    def reboot(self):
        self.boots, self._booted_at = self.boots + 1, self.true_time

    def get_boot_id(self):
        return f"boot {self.boots}"

    def get_uptime(self):
        return self.true_time - self._booted_at

    def get_time(self):
        return self.true_time + self.error


class FullDiskDatabase(Database):
    """While it is full, each transaction fails at its end, as SQLite's do, and is rolled back."""

    full = False

    def _get_connection(self):
        db = super()._get_connection()
        db.execute("PRAGMA synchronous = OFF")  # No test here cuts the power.
        return db

    @contextlib.contextmanager
    def transaction(self):
        with super().transaction() as db:
            yield db
            if self.full:
                raise sqlite3.OperationalError("database or disk is full")


class Microphone(Source):
    kind = "microphone"


class SimulatedMonitor:
    """The test's thread does the work of the event loop, the worker and the writer."""

    def __init__(self, directory, name="local", model=None, system_clocks=None, **settings):
        directory.mkdir(parents=True, exist_ok=True)
        self.directory, self.name = directory, name
        self.system_clocks = system_clocks or FakeSystemClocks()
        self.model, self._settings = model or get_scripted_model(), parse_bed_settings(settings)
        self.messages, self.database = [], None
        self.start()

    def start(self, before_open=lambda: None):
        was_full = bool(self.database and self.database.full)
        self.database = FullDiskDatabase(self.directory / FILE_NAME)
        self.database.full = was_full
        previous_run = load_previous_run(self.database)
        self.clock, self.hub = Clock(previous_run.snapshot, self.system_clocks), Hub()
        self.hub.listeners.append(lambda message, _: self.messages.append(message))
        self.writer = Writer(
            Store(self.database, self.directory), self.clock.take_snapshot(), 30 * DAY
        )
        self.faults = ActiveFaults()
        self.beds = BedManager(
            model=self.model,
            settings=self._settings,
            clock=self.clock,
            writer=self.writer,
            hub=self.hub,
            faults=self.faults,
            call_later=lambda seconds, callback: None,
            on_source_event=lambda feed: None,
        )
        before_open()
        self.beds.open(self.name, Microphone(), previous_run)
        self._offsets, self._written_at = {}, self.system_clocks.true_time
        self._flush_writer()

    def restart(self, away=1.0, kill=False, reboot=False, name=None):
        if not kill:
            self.beds.close()
            self.writer.flush_changes()
        self.database.close()
        self.system_clocks.true_time += away
        if reboot:
            self.system_clocks.reboot()
        self.name = name or self.name
        self.start()
        return self

    def configure(self, **settings):
        self._settings = parse_bed_settings(settings)
        self.beds.configure(self._settings)
        self._flush_writer()
        return self

    def feed_audio(self, seconds, bed=None, **fields):
        feed = self.beds.feeds[bed or self.name]
        for _ in range(round(seconds / HOP_SECONDS)):
            self.system_clocks.true_time += HOP_SECONDS
            offset = self._offsets[feed] = self._offsets.get(feed, 0) + HOP_SECONDS
            estimates = [create_estimate(offset, **fields)]
            self.beds.process_result(
                FeedResult(feed, feed.patient_index, estimates, has_audio=True)
            )
            self.beds.tick()
            self._flush_writer()
        return self

    def fail_input(self, seconds, detail="Unplugged.", bed=None):
        feed, reason = self.beds.feeds[bed or self.name], Reason("unknown", str(detail))
        self.beds.process_result(FeedResult(feed, feed.patient_index, fault=reason))
        return self.advance_time(seconds)

    def advance_time(self, seconds, step=0.5):
        self._flush_writer()
        for _ in range(round(seconds / step)):
            self.system_clocks.true_time += step
            self.beds.tick()
            self._flush_writer()
        return self

    def execute_request(self, kind, bed=None, **fields):
        name, published = bed or self.name, threading.Event()
        request = REQUEST_TYPES[kind](bed=name, **fields)
        try:
            self.beds.execute(name, request, COMMANDS[type(request)].handler, published.set)
        finally:
            self._flush_writer()
        assert published.is_set()

    def _flush_writer(self):
        is_batch_due = self.system_clocks.true_time - self._written_at >= BATCH_SECONDS
        while (
            is_batch_due
            or self.writer.submit_changes([], self.clock.take_snapshot())
            > self.writer.flushed_ticket
        ):
            is_batch_due, self._written_at = False, self.system_clocks.true_time
            self.writer.flush_changes()
            self.beds.sync_with_writer()

    @property
    def status(self):
        return self.hub.statuses[self.name]

    def get_alert_states(self, kind=None):
        """Return the cause and state of each alert message so far."""
        published = (m for m in self.messages if isinstance(m, Alert) and kind in (None, m.kind))
        return [(alert.cause, alert.state) for alert in published]

    def get_raised_causes(self):
        return sorted(
            alert.cause for alert in self.hub.get_open_alerts() if alert.state == "raised"
        )

    def get_record_reader(self, bed=None):
        record = self.beds.get_record(bed or self.name)
        return RecordReader(self.database, record, self.writer.get_unwritten_alerts(record))

    def get_period(self, seconds=DAY, bed=None):
        return Period(
            self.get_record_reader(bed), self.clock.now() - seconds, self.clock.now(), UTC
        )

    def get_alert_log(self, seconds=DAY):
        """Return each alert's duration and wait as the page shows them, oldest first."""
        return parse_log_rows(pages.render_alert_log(self.get_period(seconds)))[::-1]

    def render_summary(self, seconds=DAY):
        return BedSummary.from_period(self.get_period(seconds)).section

    def export_rows(self, kind, start=0):
        export_records([self.get_record_reader()], start, 2**40, "csv", stream := io.StringIO())
        return [
            row for row in csv.DictReader(io.StringIO(stream.getvalue())) if row["type"] == kind
        ]

    def read_all_files(self):
        return b"".join(path.read_bytes() for path in self.directory.iterdir())


def parse_log_rows(markup):
    """Return the last two cells of each row of an alert log."""
    rows = (re.findall(r"<td.*?>(.*?)</td>", row, re.S) for row in markup.split("<tr"))
    return [
        tuple(html.unescape(re.sub("<.*?>", "", cell)).strip() for cell in cells[2:])
        for cells in rows
        if len(cells) == 4
    ]
