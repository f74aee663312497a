"""The backend of a monitor: beds that are analysed and stored on this machine."""

import asyncio
from functools import partial

from streamer.analysis import Model
from streamer.audio.sources import SourceFactory
from streamer.config.settings import Settings
from streamer.domain.clock import Clock
from streamer.pipeline.backend import BedBackend, Runtime
from streamer.pipeline.beds import BedHandler, BedManager
from streamer.pipeline.feed import FeedResult
from streamer.pipeline.history import HistoryViews
from streamer.pipeline.supervisor import ANALYSIS
from streamer.pipeline.watchdog import Watchdog
from streamer.pipeline.worker import InferenceWorker
from streamer.protocol.messages import Alert, Delivery, Problem
from streamer.protocol.refusals import Refusal
from streamer.protocol.requests import Request, Response, Verdict
from streamer.storage.async_reader import AsyncRecordReader
from streamer.storage.database import FILE_NAME, STORAGE_ERRORS, Database
from streamer.storage.restart import load_previous_run
from streamer.storage.store import Store
from streamer.storage.writer import Writer


class LocalBackend(BedBackend):
    def __init__(
        self,
        runtime: Runtime,
        settings: Settings,
        model: Model,
        create_source: SourceFactory | None,
    ) -> None:
        """`create_source` makes the primary bed's input. Without it, only senders have beds."""
        self._runtime, self._settings = runtime, settings
        self.model, self.history_seconds = model, settings.retention_days * 86_400
        loop, database = asyncio.get_running_loop(), Database(settings.data_dir / FILE_NAME)
        self._previous_run = load_previous_run(database)
        self.clock = Clock(self._previous_run.snapshot)
        self._writer = Writer(
            Store(database, settings.data_dir),
            self.clock.take_snapshot(),
            self.history_seconds,
            on_flushed=partial(loop.call_soon_threadsafe, self._on_history_flushed),
        )
        self._worker = InferenceWorker(self._on_results)
        self._watchdog = Watchdog(self._worker, runtime.faults)
        self._beds = self.local_beds = BedManager(
            model=model,
            settings=settings,
            clock=self.clock,
            writer=self._writer,
            hub=runtime.hub,
            faults=runtime.faults,
            call_later=loop.call_later,
            on_source_event=self._worker.notify,
        )
        self._source = create_source(self._beds.handle_source_update) if create_source else None
        self._reader = AsyncRecordReader(self._beds.get_record, self._writer)
        self.read_history = HistoryViews(self._reader, self.clock).read

    def start(self) -> None:
        beds, runtime = self._beds, self._runtime
        beds.open(self._settings.primary_bed, self._source, self._previous_run)
        self._report_orphaned_rules()
        runtime.checks.add(ANALYSIS, lambda: self._worker.poll(beds.feeds.values()))
        runtime.checks.add("timer", beds.tick)
        self._writer_thread = runtime.supervisor.start_thread("history", self._writer.run)
        runtime.supervisor.start_thread(ANALYSIS, self._worker.run)
        if self._source:
            runtime.supervisor.start_thread("capture", self._source.run)

    async def run(self) -> None:
        await self._watchdog.run()

    def close(self) -> None:
        self._worker.stop()
        self._beds.close()
        self._writer.stop()
        self._writer_thread.join(3)
        if self._source:
            self._source.stop()

    def check_progress(self) -> bool:
        return self._watchdog.check_progress()

    async def execute[R: Request](self, request: R, handler: BedHandler[R]) -> Response:
        name, stored_alert = self._runtime.hub.resolve_request(request), None
        if isinstance(request, Verdict):
            stored_alert = await self._load_cleared_alert(name, request.id or "")
        published = asyncio.Event()
        self._beds.execute(name, request, handler, published.set, stored_alert)
        await published.wait()
        return request.create_reply(name)

    async def describe_monitors(self) -> None:
        return None

    def record_delivery(self, delivery: Delivery) -> None:
        self._beds.record_delivery(delivery)

    async def _load_cleared_alert(self, name: str, alert_id: str) -> Alert | None:
        beds = self._beds
        if not (key := beds.get_record_key(name)) or alert_id in beds.beds[name].alerts.open:
            return None
        try:
            alert = await self._reader.read(name, lambda record: record.read_alert(alert_id))
        except STORAGE_ERRORS as error:
            raise Refusal("history_unreadable", str(error)) from error
        return alert if beds.get_record_key(name) == key else None  # The patient may have changed.

    def _on_results(self, results: list[FeedResult]) -> None:
        for result in results:
            self._beds.process_result(result)
        self._runtime.checks.run_if_due()

    def _on_history_flushed(self) -> None:
        self._beds.sync_with_writer()

    def _report_orphaned_rules(self) -> None:
        """A record follows a bed that was renamed in the settings, but its table does not."""
        beds = self._beds
        previous_names = {saved.record.key: saved.record.bed for saved in self._previous_run.beds}
        previous_name = previous_names.get(beds.get_record_key(beds.primary_name) or "")
        if previous_name and (table := self._settings.find_orphaned_table(previous_name)):
            beds.report_incident(beds.primary_name, Problem("rules_left_behind", {"table": table}))
