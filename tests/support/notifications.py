"""Monitors that raise an alert on request, and a `NotificationService` with a hub but no beds."""

import asyncio
import contextlib
import time
from dataclasses import replace

from streamer.config.settings import Settings
from streamer.domain.clock import Clock
from streamer.notifications.channel import create_channels
from streamer.notifications.service import NotificationService
from streamer.pipeline.faults import ActiveFaults
from streamer.pipeline.hub import Hub
from streamer.pipeline.supervisor import Supervisor
from streamer.protocol.messages import Alert
from streamer.system.clocks import SystemClocks
from tests.support.servers import SCREAM_CUE, get_patched_command


def get_scream_command(grace_seconds=60):
    """Return a command line on which `learn_voice` raises a scream alert, without the model."""
    set_grace = f"from streamer.notifications import policy; policy.GRACE_SECONDS = {grace_seconds}"
    return get_patched_command(f"{SCREAM_CUE}\n{set_grace}")


def trigger_scream(client, **fields):
    client.send("learn_voice", **fields)
    return client.wait_for("alert", kind="distress", state="raised")


def make_alert(alert_id="a", **fields):
    now = time.time()
    defaults = dict(bed="Room 4", kind="distress", cause="scream", reason="A scream was heard.")
    return Alert(**defaults | dict(id=alert_id, state="raised", time=now, since=now) | fields)


async def wait_until_async(predicate, timeout_seconds=15):
    async with asyncio.timeout(timeout_seconds):
        while not (result := predicate()):
            await asyncio.sleep(0.02)
    return result


class AdvancingClocks(SystemClocks):
    """The system's clocks, plus an `offset` that a test increases."""

    offset = 0.0

    def get_uptime(self):
        return super().get_uptime() + self.offset


class NotificationHarness:
    def __init__(self, data_directory, **settings):
        self.clocks = AdvancingClocks()
        self.hub, self.deliveries, faults = Hub(), [], ActiveFaults()
        faults.subscribe(lambda *_: self.hub.set_problems(faults.problems))
        self._settings = Settings(data_dir=data_directory, **settings)
        self.service = NotificationService(
            self._settings,
            hub=self.hub,
            clock=Clock(),
            supervisor=Supervisor(),
            acknowledge=self._acknowledge,
            set_fault=faults.set_fault,
            record_delivery=self.deliveries.append,
            system_clocks=self.clocks,
        )

    def advance(self, seconds):
        self.clocks.offset += seconds
        self.service.request_plan()

    def change_settings(self, **changes):
        self._settings = replace(self._settings, **changes)
        self.service.configure(self._settings, create_channels(self._settings))

    def _acknowledge(self, request):
        alert = self.hub.alerts[request.bed][request.id]
        self.hub.publish([alert.apply_acknowledgement(time.time(), 0, request.by)])


@contextlib.asynccontextmanager
async def run_notifications(data_directory, **settings):
    harness = NotificationHarness(data_directory, **settings)
    task = asyncio.create_task(harness.service.run())
    await asyncio.sleep(0)  # Lets `task` start.
    yield harness
    task.cancel()
