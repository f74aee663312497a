"""Logs the distress alerts that a real bed raises on a recording."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from streamer.analysis import Estimate
from streamer.domain.causes import RECURRENCE_SECONDS
from streamer.domain.playback import Playback
from streamer.domain.state import Output
from streamer.protocol.messages import DISTRESS, Alert, Event


class Detection(NamedTuple):
    offset: float
    cause: str


@dataclass
class AlertLog:
    """`detections` has each time that a rule raised an alert or kept its episode going.

    `recurrences` has the detections that would raise an acknowledged alert again.
    """

    alerts: list[Detection] = field(default_factory=list)
    detections: list[Detection] = field(default_factory=list)
    recurrences: list[Detection] = field(default_factory=list)


class AlertLogger:
    def __init__(self, playback: Playback) -> None:
        self.playback, self.log = playback, AlertLog()
        self._last_heard: dict[str, float | None] = {}  # By the alert id of each open episode.

    def process_estimate(self, estimate: Estimate) -> list[Output]:
        return self._update_log(self.playback.process_estimate(estimate))

    def finish(self) -> list[Output]:
        return self._update_log(self.playback.finish())

    def run(self, estimates: Iterable[Estimate]) -> AlertLog:
        """Process a whole recording."""
        for estimate in estimates:
            self.process_estimate(estimate)
        self.finish()
        return self.log

    def _update_log(self, outputs: list[Output]) -> list[Output]:
        offset = self.playback.clock.now()
        for output in outputs:
            if (
                isinstance(output, Alert)
                and output.kind == DISTRESS
                and output.id not in self._last_heard
            ):
                self.log.alerts.append(Detection(offset, output.cause or ""))
                self._last_heard[output.id] = None
        # An episode that goes on sends no message, so this reads the alerts themselves.
        for alert_id, last_heard in self._last_heard.items():
            alert = self.playback.open_alerts[alert_id]
            if alert.last_heard != last_heard:
                detection = Detection(offset, alert.cause or "")
                self.log.detections.append(detection)
                if last_heard and offset - last_heard >= RECURRENCE_SECONDS[detection.cause]:
                    self.log.recurrences.append(detection)
                self._last_heard[alert_id] = alert.last_heard
        for output in outputs:
            if isinstance(output, Event) and output.event == "episode_ended":
                del self._last_heard[output.id or ""]
        return outputs
