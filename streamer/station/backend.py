"""The backend of a station: the beds of all monitors on a broker."""

import asyncio
import contextlib
import logging
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from streamer.domain.clock import Clock
from streamer.mqtt.broker import Broker
from streamer.pipeline.backend import BedBackend, Runtime
from streamer.pipeline.beds import BedHandler
from streamer.pipeline.history import MAX_VIEW_SECONDS, HistoryViews
from streamer.protocol.messages import Alert, Delivery, Event, Message, Notice
from streamer.protocol.requests import Request, Response
from streamer.station.history import CACHE_SECONDS, RemoteHistory
from streamer.station.history_client import HistoryRpcClient
from streamer.station.monitors import MonitorRegistry
from streamer.station.roster import RosterFile
from streamer.storage.async_reader import AsyncRecordReader
from streamer.storage.database import Database
from streamer.storage.recorder import Recorder
from streamer.storage.store import Store
from streamer.storage.writer import Writer

log = logging.getLogger(__name__)

_ROSTER_SAVE_SECONDS = 0.5


class MqttBackend(BedBackend):
    history_seconds, model, local_beds = MAX_VIEW_SECONDS, None, None

    def __init__(self, runtime: Runtime, broker: Broker, data_directory: Path) -> None:
        self._runtime, self._broker = runtime, broker
        self.clock = clock = Clock()
        self._recorder, store = Recorder(clock), Store(Database(":memory:"), data_directory)
        self._writer = Writer(store, clock.take_snapshot(), CACHE_SECONDS)
        self._monitors = MonitorRegistry(runtime, clock, self._recorder)
        self._roster_file = RosterFile(data_directory, runtime.faults)
        self._alert_changed = asyncio.Event()
        self._history_client = HistoryRpcClient()
        cache = HistoryViews(AsyncRecordReader(self._recorder.get_record, self._writer), clock)
        self._history = RemoteHistory(self._monitors, self._history_client, cache.read, clock)
        self.read_history = self._history.read

    def start(self) -> None:
        runtime = self._runtime
        runtime.hub.listeners.append(self._on_message)
        runtime.faults.subscribe(lambda *_: self._display_faults())
        self._display_faults()
        self._monitors.restore(self._roster_file.load())
        runtime.checks.add("timer", self._tick)
        self._writer_thread = runtime.supervisor.start_thread("history", self._writer.run)

    async def run(self) -> None:
        supervise = self._runtime.supervisor.run_with_restart
        await asyncio.gather(
            supervise("roster", self._save_roster_periodically),
            supervise("MQTT link", partial(self._monitors.run, self._broker)),
            supervise("link to the histories", partial(self._history_client.run, self._broker)),
        )

    def close(self) -> None:
        self._writer.stop()
        self._writer_thread.join(3)

    def check_progress(self) -> bool:
        return True

    async def execute[R: Request](self, request: R, handler: BedHandler[R]) -> Response:
        return await self._monitors.execute(request)  # The monitor runs its own `handler`.

    async def describe_monitors(self) -> Sequence[object]:
        return await self._history.describe_monitors()

    def record_delivery(self, delivery: Delivery) -> None:
        if monitor := self._monitors.by_name.get(delivery.bed):
            monitor.publish_station_outputs([delivery])

    def _display_faults(self) -> None:
        self._runtime.hub.set_problems(self._runtime.faults.problems)

    def _tick(self) -> None:
        self._monitors.tick()
        self._recorder.emit_seconds()
        self._submit()

    def _submit(self, urgent: bool = False) -> None:
        self._writer.submit_changes(
            self._recorder.drain_changes(), self.clock.take_snapshot(), urgent
        )

    def _on_message(self, message: Message, text: str) -> None:
        if isinstance(message, Alert):
            self._alert_changed.set()
        if isinstance(message, Alert | Event | Delivery):  # Clients will now request the log.
            self._submit(urgent=True)
        elif isinstance(message, Notice):
            log.info("%s", message.notice or "The station has no faults.")

    async def _save_roster_periodically(self) -> None:
        while True:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._alert_changed.wait(), _ROSTER_SAVE_SECONDS)
            self._alert_changed.clear()
            await self._roster_file.save(self._monitors.get_roster())
