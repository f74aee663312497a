"""Keeps the relay energised while all is well, so that any failure calls the nurse."""

import asyncio
import contextlib

from streamer.domain.clock import Clock
from streamer.errors import TonewatchError
from streamer.executor import ThreadExecutor
from streamer.notifications.policy import GRACE_SECONDS
from streamer.pipeline.faults import ActiveFaults
from streamer.pipeline.hub import Hub
from streamer.protocol.details import create_route_result, describe_error
from streamer.protocol.faults import FAULTS, FLAPPING_CODES, Severity
from streamer.protocol.messages import RAISED, SUPERSEDED, Alert, Message, Problem, Route
from streamer.relay.pin import RelayPin

MIN_CALL_SECONDS = 3.0  # The length of a test, and the least for which any call lasts.
CALL_GAP_SECONDS = 1.0  # Between two calls, for an input that reacts only to an edge.
_TICK_SECONDS = 0.5
_RETRY_SECONDS = 10.0

type _Call = tuple[str, str, int]  # A bed, an alert's id or a fault's code, and a sounding.


class RelayService:
    """The relay is released while distress, or a lasting fault, is unacknowledged.

    A call point may have been reset meanwhile, so a further call is preceded by a short gap.
    """

    routes = (Route("relay"),)

    def __init__(
        self, pin: RelayPin, hub: Hub, faults: ActiveFaults, clock: Clock, is_station: bool
    ) -> None:
        self._pin, self._hub, self._faults = pin, hub, faults
        self._clock, self._is_station = clock, is_station
        self._executor, self._changed = ThreadExecutor("relay"), asyncio.Event()
        self._is_energized: bool | None = None  # None while the pin's state is unknown.
        self._failure: Problem | None = None
        self._released_until = self._gap_until = self._retry_at = 0.0
        self._calls: set[_Call] = set()
        self._fault_seen_at: dict[tuple[str, str], float] = {}  # By bed and code.
        self._tested_beds: set[str] = set()
        self._is_running = False  # Before `run`, a test alert is one that a restart restored.
        hub.listeners.append(self._handle_message)

    async def run(self) -> None:
        self._is_running = True
        try:
            while True:
                self._changed.clear()
                await self.update_pin()
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._changed.wait(), _TICK_SECONDS)
        except Exception:  # The process survives and restarts `run`, which may fail again.
            await self._switch_pin(is_energized=False)
            self._released_until = self._clock.elapsed() + MIN_CALL_SECONDS
            raise

    async def close(self) -> None:
        await self._switch_pin(is_energized=False)

    async def update_pin(self) -> None:
        now, tested_beds, self._tested_beds = self._clock.elapsed(), self._tested_beds, set()
        previous_calls, self._calls = self._calls, self._find_calls(now)
        if (tested_beds or self._calls - previous_calls) and now >= self._released_until:
            needs_gap = self._is_energized is False and bool(previous_calls)
            self._gap_until = now + CALL_GAP_SECONDS * needs_gap
            self._released_until = self._gap_until + MIN_CALL_SECONDS
        elif tested_beds:
            self._released_until = max(self._released_until, now + MIN_CALL_SECONDS)
        is_idle = not self._calls and now >= self._released_until
        is_energized = is_idle or now < self._gap_until
        if tested_beds or (is_energized != self._is_energized and now >= self._retry_at):
            await self._switch_pin(is_energized)
            self._faults.set_fault("relay", self._failure.values if self._failure else None)
        for bed in tested_beds & self._hub.alerts.keys():
            result = create_route_result(bed, Route("relay"), self._failure, self._is_station)
            self._hub.publish([result])

    async def _switch_pin(self, is_energized: bool) -> None:
        try:
            await self._executor(self._pin.set_energized, is_energized)
            self._is_energized, self._failure = is_energized, None
        except TonewatchError as error:
            self._is_energized, self._failure = None, Problem("relay", describe_error(error))
            self._retry_at = self._clock.elapsed() + _RETRY_SECONDS

    def _find_calls(self, now: float) -> set[_Call]:
        """A fault is one that stops a bed, or a whole station, from detecting distress."""
        raised = [alert for alert in self._hub.get_open_alerts() if alert.state == RAISED]
        faults = [(alert.bed, alert.cause or "") for alert in raised if alert.deaf]
        for problem in self._hub.problems:
            if FAULTS[problem.code].severity is Severity.CRITICAL:
                faults.append(("", problem.code))
        self._fault_seen_at = {key: self._fault_seen_at.get(key, now) for key in faults}
        return {
            *((*key, 0) for key, at in self._fault_seen_at.items() if now - at >= GRACE_SECONDS),
            *(("", item.code, 0) for item in self._hub.problems if item.code in FLAPPING_CODES),
            *(
                (alert.bed, alert.id, len(alert.soundings))
                for alert in raised
                if alert.is_waiting_distress or alert.cause in FLAPPING_CODES
            ),
        }

    def _handle_message(self, message: Message, text: str) -> None:
        if isinstance(message, Alert) and SUPERSEDED not in message.extra:
            if message.is_waiting_test and self._is_running:
                self._tested_beds.add(message.bed)
            self._changed.set()
