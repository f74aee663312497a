"""A monitor and a station, wired as `Application` wires them, but with no ports and no threads."""

import asyncio
import contextlib
from datetime import datetime

from streamer.app.commands import COMMANDS
from streamer.config.settings import load_settings
from streamer.errors import TonewatchError
from streamer.mqtt.broker import Broker
from streamer.mqtt.publisher import Publisher
from streamer.notifications.service import NotificationService
from streamer.pipeline.backend import Runtime
from streamer.pipeline.faults import ActiveFaults
from streamer.pipeline.feed import FeedResult
from streamer.pipeline.hub import Hub
from streamer.pipeline.periodic import PeriodicChecks
from streamer.pipeline.supervisor import Supervisor
from streamer.station.backend import MqttBackend
from streamer.system.clocks import SystemClocks
from tests.chain.virtual_time import Host, get_time
from tests.support.estimates import HOP_SECONDS, create_estimate
from tests.support.simulated import SimulatedMonitor

EPOCH = 1_800_000_000
BROKER_URL = "mqtt://broker.invalid"
SHIFT_CHANGE_SECONDS = 600  # Since the start of a run, Cy is on duty in place of Ann and Bob.


def format_hours(start_seconds, end_seconds):
    times = (datetime.fromtimestamp(EPOCH + seconds) for seconds in (start_seconds, end_seconds))
    return "-".join(f"{time:%H:%M}" for time in times)


STATION_SETTINGS = f"""
[[contacts]]
name = "Ann"
url = "ntfy://push.invalid/Ann"
hours = "{format_hours(-3600, SHIFT_CHANGE_SECONDS)}"

[[contacts]]
name = "Bob"
url = "ntfy://push.invalid/Bob"
after_seconds = 120
hours = "{format_hours(-3600, SHIFT_CHANGE_SECONDS)}"

[[contacts]]
name = "Cy"
url = "ntfy://push.invalid/Cy"
hours = "{format_hours(SHIFT_CHANGE_SECONDS, 36_000)}"
"""


class RecordingSupervisor(Supervisor):
    def __init__(self, crashes):
        super().__init__()
        self._crashes = crashes

    def report_crash(self, component, error):
        self._crashes.append(error)

    def start_thread(self, component, function):
        """The station's only thread writes its fallback cache, which no step reads."""


class MonitorHost(Host, SimulatedMonitor):
    def __init__(self, directory, name, crashes):
        self._crashes = crashes
        SimulatedMonitor.__init__(self, directory, name, system_clocks=VirtualClocks())
        self.database.close()

    async def boot(self):
        self.is_running = True
        await self.spawn(self._start_process())

    async def kill(self):
        await self.cancel_tasks()
        self.database.close()

    def process_hop(self, **fields):
        feed = self.beds.feeds[self.name]
        offset = self._offsets[feed] = self._offsets.get(feed, 0) + HOP_SECONDS
        estimates = [create_estimate(offset, **fields)]
        self.beds.process_result(FeedResult(feed, feed.patient_index, estimates, has_audio=True))
        self._flush_writer()

    async def rename(self, name):
        self.beds.rename_primary_bed(name)
        self.name = name
        self._flush_writer()

    async def execute(self, request):
        name = self.hub.resolve_request(request)
        self.beds.execute(name, request, COMMANDS[type(request)].handler, lambda: None)
        self._flush_writer()
        return request.create_reply(name)

    async def _start_process(self):
        self.start(self._create_publisher)
        self._publisher.clear_retired_beds()
        self.process_hop()
        self.spawn(self._tick_periodically())

    def _create_publisher(self):
        supervisor, broker = RecordingSupervisor(self._crashes), Broker(BROKER_URL, None)
        self._publisher = Publisher(broker, self.hub, supervisor, self.beds, self.execute, None)

    async def _tick_periodically(self):
        while True:
            await asyncio.sleep(0.7)
            try:
                self.beds.tick()
                self._flush_writer()
            except Exception as error:
                self._crashes.append(error)


class StationHost(Host):
    def __init__(self, directory, crashes, listener):
        self.directory, self._crashes, self._listener = directory, crashes, listener
        directory.mkdir()
        (directory / "settings.toml").write_text(STATION_SETTINGS)

    async def boot(self):
        self.is_running = True
        await self.spawn(self._start_process())

    async def kill(self):
        self._checks.stop()
        await self.cancel_tasks()

    async def execute(self, request):
        return await self._backend.execute(request, None)

    async def _start_process(self):
        self.hub, faults, supervisor = Hub(), ActiveFaults(), RecordingSupervisor(self._crashes)
        self.hub.listeners.append(self._listener)
        self._checks = PeriodicChecks(supervisor)
        runtime = Runtime(self.hub, faults, supervisor, self._checks)
        backend = self._backend = MqttBackend(runtime, Broker(BROKER_URL, None), self.directory)
        notifications = self.notifications = NotificationService(
            load_settings(None, {}, self.directory),
            hub=self.hub,
            clock=backend.clock,
            supervisor=supervisor,
            acknowledge=lambda request: self.spawn(self._acknowledge(request)),
            set_fault=faults.set_fault,
            record_delivery=backend.record_delivery,
            is_station=True,
        )
        backend.start()
        self._checks.start()
        for service in backend, notifications:
            self.spawn(service.run())

    async def _acknowledge(self, request):
        with contextlib.suppress(TonewatchError):
            await self.execute(request)


class VirtualClocks(SystemClocks):
    true_time = property(lambda _: EPOCH + get_time())

    def get_boot_id(self):
        return "boot"

    def get_uptime(self):
        return get_time()

    def get_time(self):
        return EPOCH + get_time()
