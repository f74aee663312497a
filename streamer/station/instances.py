"""Distinguishes a restarted monitor from a second monitor with the same bed name."""

from collections.abc import Callable
from dataclasses import dataclass, field

from streamer.domain.clock import Clock
from streamer.mqtt.broker import HEARTBEAT_SECONDS
from streamer.protocol.messages import Message
from streamer.station.remote_monitor import RemoteMonitor

RESOLVE_TIMEOUT_SECONDS = 1.5 * HEARTBEAT_SECONDS
MAX_INSTANCES = 16
_MAX_BUFFERED_MESSAGES = 1000


@dataclass
class _Candidate:
    first_seen_at: float
    messages: list[tuple[Message, bool]] = field(default_factory=list)  # With the retain flag.


class InstanceGroup:
    """The monitors that publish under one bed name. There is nearly always one.

    Messages with an unknown instance id are buffered. If all known monitors publish again, the id
    is a new monitor. If one stays silent for a heartbeat, the id is that monitor after a restart.
    """

    def __init__(
        self, first: RemoteMonitor, clock: Clock, add_monitor: Callable[[str], RemoteMonitor]
    ) -> None:
        self.monitors, self._clock, self._add_monitor = [first], clock, add_monitor
        self._candidates: dict[str, _Candidate] = {}  # By instance id.

    def add(self, instance_id: str) -> RemoteMonitor:
        self.monitors.append(monitor := self._add_monitor(instance_id))
        monitor.instance_id = instance_id
        return monitor

    def handle_message(self, instance_id: str | None, message: Message, retained: bool) -> None:
        known = next((m for m in self.monitors if m.instance_id == instance_id), None)
        if known or instance_id is None:
            (known or self.monitors[0]).handle_message(message, retained)
        elif instance_id in self._candidates or len(self._candidates) < MAX_INSTANCES:
            candidate = self._candidates.setdefault(instance_id, _Candidate(self._clock.elapsed()))
            if len(candidate.messages) < _MAX_BUFFERED_MESSAGES:
                candidate.messages.append((message, retained))
        self.resolve_candidates()

    def resolve_candidates(self) -> None:
        for instance_id, candidate in list(self._candidates.items()):
            vacant = [m for m in self.monitors if m.is_vacant]
            silent = [m for m in self.monitors if m.last_seen_at <= candidate.first_seen_at]
            age = self._clock.elapsed() - candidate.first_seen_at
            if not vacant and silent and age < RESOLVE_TIMEOUT_SECONDS:
                continue
            del self._candidates[instance_id]
            is_live = not all(retained for _, retained in candidate.messages)
            if replaceable := vacant + silent:
                monitor = replaceable[0]
            elif is_live and len(self.monitors) < MAX_INSTANCES:
                monitor = self.add(instance_id)
            else:
                continue
            monitor.instance_id = instance_id
            for message, retained in candidate.messages:
                monitor.handle_message(message, retained)
