"""The state of one monitor, as a station displays it."""

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import replace

from streamer.domain.alerts import AlertTracker, select_answered_alerts
from streamer.domain.clock import Clock
from streamer.domain.flapping import FlappingCheck
from streamer.domain.state import AlertRevision, BedState, Output
from streamer.mqtt.broker import HEARTBEAT_SECONDS
from streamer.mqtt.wire import StationRecord
from streamer.pipeline.hub import Hub
from streamer.protocol.catalogue import format_reason
from streamer.protocol.messages import (
    CLEARED,
    Alert,
    BedMessage,
    Delivery,
    EstimateMessage,
    Event,
    Message,
    OpenAlerts,
    Problem,
    Status,
)
from streamer.protocol.requests import Acknowledge
from streamer.protocol.tone import TONES, get_tone
from streamer.station.remote_alerts import RemoteAlerts

_LOSS_CODES = ("monitor_offline", "monitor_silent")
MAX_PENDING_RECORDS = 500


class RemoteMonitor:
    def __init__(
        self, bed: str, name: str, hub: Hub, clock: Clock, publish: Callable[[Output], None]
    ) -> None:
        """`bed` is its name on the broker, and `name` its display name on this station."""
        self.bed, self.name = bed, name
        self._hub, self._clock, self._publish = hub, clock, publish
        self.instance_id: str | None = None  # The `monitor` field of its messages.
        self.last_seen_at = self.reconnected_at = clock.elapsed()
        self.is_unreachable = False  # It has not been seen since the station lost the broker.
        self.offline_at: float | None = None  # When its will arrived, until that is confirmed.
        self.alerts = RemoteAlerts(clock, publish)
        self.pending_records: deque[StationRecord] = deque(maxlen=MAX_PENDING_RECORDS)
        self._reported_status = Status(bed=name, time=clock.now(), state="listening")
        self._station_alerts, self._flapping = AlertTracker(name, clock), FlappingCheck()
        self._loss_code: str | None = None
        self._record_key: str | None = None
        self._deferred_snapshot: OpenAlerts | None = None  # Retained, and perhaps out of date.
        self._has_live_message = False  # As opposed to only retained ones.

    @property
    def is_lost(self) -> bool:
        return self.is_unreachable or self._loss_code is not None

    @property
    def is_live(self) -> bool:
        return self._has_live_message and not self.is_lost and self.offline_at is None

    @property
    def is_vacant(self) -> bool:
        """Whether a new instance id with its bed name is this monitor after a restart."""
        return self.instance_id is None or bool(self._loss_code) or self.offline_at is not None

    @property
    def is_synchronized(self) -> bool:
        """Whether it has been live for long enough to have sent any backlog."""
        return self.is_live and self._clock.elapsed() - self.reconnected_at > HEARTBEAT_SECONDS

    @property
    def loss_alert(self) -> Alert | None:
        return next((a for a in self._station_alerts.open.values() if a.cause in _LOSS_CODES), None)

    def restore_loss_alert(self, alert: Alert) -> None:
        """Resume the `loss_alert` of the station's previous process, in the same state."""
        if alert.cause in _LOSS_CODES:
            raised_at = {alert.id: self._clock.elapsed() - max(self._clock.now() - alert.since, 0)}
            state = BedState(bed=self.name, raised_at=raised_at)
            outputs, self._loss_code = self._station_alerts.restore(state, [alert]), alert.cause
            self._publish_lost_status(alert.cause)
            self.publish_station_outputs([alert, *outputs])

    def publish_station_outputs(self, outputs: Iterable[Output]) -> None:
        """Publish the station's own outputs, and queue them for the monitor to store."""
        for output in outputs:
            self._publish(output)
            if isinstance(output, Delivery):
                self.pending_records.append(StationRecord(record=self._record_key, delivery=output))
            elif isinstance(output, Alert) and output.state == CLEARED:
                self.pending_records.append(StationRecord(record=self._record_key, loss=output))

    def handle_message(self, message: Message | None, retained: bool) -> None:
        """`message` is None for the availability payload `online`."""
        if isinstance(message, BedMessage) and message.bed != self.name:
            message = replace(message, bed=self.name)
        if isinstance(message, Status):
            self._reported_status = message
        if not retained:  # A retained message does not show that the monitor is running.
            self._mark_live()
        self.publish_status()
        match message:
            case OpenAlerts() if retained and self.alerts.is_contradicted_by(message):
                self._deferred_snapshot = message
                self._handle_alerts(a for a in message.alerts if a.id not in self.alerts.reported)
            case OpenAlerts():
                self._reconcile_alerts(message)
            case Alert():
                self._deferred_snapshot = None  # A new snapshot follows every alert.
                self._handle_alerts([message])
            case EstimateMessage() if message.tone not in TONES:  # From a newer monitor.
                tone = get_tone(message.sound, message.emotion, message.distress)
                self._publish(replace(message, tone=tone))
            case Event():
                self._handle_event(message)
            case BedMessage() if not isinstance(message, Status):
                self._publish(message)

    def tick(self) -> None:
        self._flapping.update(self._loss_code is not None, self._clock.elapsed())
        self._sync_station_alerts()
        if self._deferred_snapshot and self.is_synchronized:
            self._reconcile_alerts(self._deferred_snapshot)

    def promote_waiting(self) -> None:
        self.alerts.promote_waiting()
        self.publish_station_outputs(self._station_alerts.promote_waiting())

    def mark_lost(self, code: str) -> None:
        self.offline_at = None
        if self._loss_code is None:
            self._loss_code = code
            self._publish_lost_status(code)
            self._sync_station_alerts()

    def mark_unreachable(self) -> None:
        """Raise no alert: the station reports its own disconnection once for all beds."""
        self.offline_at = None
        if not self.is_lost:
            self.is_unreachable = True
            self._publish_lost_status("cut_off")

    def acknowledge(self, request: Acknowledge) -> bool:
        """Acknowledge what the monitor cannot. Return whether `request` needs no forwarding."""
        own_alerts = self._station_alerts.open
        local_ids = own_alerts.keys() | self.alerts.orphan_ids
        is_known = self._has_live_message or self.instance_id is not None
        can_forward = is_known and not self.is_lost and self.offline_at is None
        if can_forward and request.id is not None and request.id not in local_ids:
            return False
        for alert in select_answered_alerts(self._hub.get_open_alerts(self.name), request):
            if alert.id in own_alerts:
                outputs = self._station_alerts.acknowledge(replace(request, id=alert.id))
                self.publish_station_outputs(outputs)
            elif alert.id in local_ids or not can_forward:
                self.alerts.acknowledge(alert, request)
        return not can_forward or request.id is not None

    def publish_status(self) -> None:
        status = self._reported_status
        if not self._has_live_message and status.state != "fault":
            status = _to_fault_status(status, "monitor_awaited")
        shown = self._hub.statuses.get(self.name)
        if self.is_lost and shown:  # A retained status may follow the news of the loss.
            status = self._add_lasting_fields(shown)
        if shown != status:
            self._publish(status)

    def _mark_live(self) -> None:
        self.last_seen_at = self._clock.elapsed()
        if not self.is_live:
            self.reconnected_at, self._has_live_message = self.last_seen_at, True
            self.is_unreachable, self._loss_code, self.offline_at = False, None, None
            self._sync_station_alerts()

    def _sync_station_alerts(self) -> None:
        codes = self._loss_code, "flapping" if self._flapping.is_flapping else None
        problems = [Problem(code) for code in codes if code]
        self.publish_station_outputs(self._station_alerts.sync_faults(problems))

    def _publish_lost_status(self, code: str) -> None:
        status = Status(bed=self.name, time=self._clock.now(), state="fault", lost=True)
        self._publish(self._add_lasting_fields(_to_fault_status(status, code)))
        self.alerts.raise_unseen()

    def _add_lasting_fields(self, lost_status: Status) -> Status:
        """Add what was last reported and does not depend on a running monitor."""
        reported = self._reported_status
        monitoring = replace(reported.monitoring, resumes=None) if reported.monitoring else None
        return replace(
            lost_status, consent=reported.consent, monitoring=monitoring, record=reported.record
        )

    def _handle_event(self, event: Event) -> None:
        if event.event in ("new_patient", "removed"):
            self._record_key = None
            self.alerts.clear_orphans()
        self._publish(event)
        if event.event == "removed":  # The hub has dropped the bed's alerts.
            self.alerts = RemoteAlerts(self._clock, self._publish)
        elif event.event in ("episode_grew", "episode_ended"):
            self.alerts.handle_episode_event(event)

    def _reconcile_alerts(self, snapshot: OpenAlerts) -> None:
        """Compensate for any messages that the station missed."""
        self._deferred_snapshot = None
        self.alerts.remove_absent({alert.id for alert in snapshot.alerts}, self.instance_id)
        if self._record_key and snapshot.record and snapshot.record != self._record_key:
            # The station's cache of that record is erased even if the monitor kept its own.
            now = self._clock.now()
            self._publish(Event(bed=self.name, event="new_patient", time=now, erase=True))
            for alert in self._hub.get_open_alerts(self.name):
                self._publish(AlertRevision(alert))
        self._record_key = snapshot.record
        self._handle_alerts(snapshot.alerts)

    def _handle_alerts(self, alerts: Iterable[Alert]) -> None:
        for alert in alerts:
            self.alerts.handle_alert(replace(alert, bed=self.name), self.instance_id)


def _to_fault_status(status: Status, code: str) -> Status:
    return replace(status, state="fault", reason=format_reason(code), problems=(Problem(code),))
