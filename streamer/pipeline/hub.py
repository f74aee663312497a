"""The event bus. It also caches the latest status and the open alerts of every bed."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from streamer.errors import TonewatchError
from streamer.pipeline.counters import BedCounters
from streamer.protocol.catalogue import describe_problems
from streamer.protocol.codec import encode
from streamer.protocol.faults import FAULTS, Scope
from streamer.protocol.messages import (
    CLEARED,
    WORKING_STATES,
    Alert,
    Delivery,
    EstimateMessage,
    Event,
    Message,
    Notice,
    Problem,
    Status,
)
from streamer.protocol.refusals import AlertNotOpen, Refusal
from streamer.protocol.requests import AlertRequest, Request
from streamer.text import normalize_name

type Listener = Callable[[Message, str], None]  # Receives a message and its JSON. Must not block.


class Hub:
    def __init__(self) -> None:
        self.statuses: dict[str, Status] = {}
        self.alerts: dict[str, dict[str, Alert]] = {}  # The open alerts, by bed and id.
        self.counters: defaultdict[str, BedCounters] = defaultdict(BedCounters)
        self.listeners: list[Listener] = []
        self.problems: list[Problem] = []  # Those of the latest `notice`.
        self._expected_beds: set[str] = set()

    @property
    def notice(self) -> str | None:
        return describe_problems(self.problems)

    @property
    def is_healthy(self) -> bool:
        """Whether a bed is being monitored, and neither a bed nor the server has failed."""
        states = {status.state for status in self.statuses.values()}
        is_server_ok = all(FAULTS[p.code].scope is Scope.DELIVERY for p in self.problems)
        return bool(states & set(WORKING_STATES)) and "fault" not in states and is_server_ok

    def publish(self, messages: Iterable[Message]) -> None:
        for message in messages:
            text = encode(message)
            self._update_cache(message)
            for listener in self.listeners:
                listener(message, text)

    def get_open_alerts(self, bed: str | None = None) -> list[Alert]:
        """Return the open alerts of `bed`, or of all beds if it is None."""
        beds = self.alerts.values() if bed is None else [self.alerts.get(bed, {})]
        return [alert for alerts in beds for alert in alerts.values()]

    def set_problems(self, problems: Sequence[Problem]) -> None:
        """Publish a `notice` of these server-wide problems, if they have changed."""
        if list(problems) != self.problems:
            self.problems = list(problems)
            self.publish([Notice(notice=self.notice, problems=tuple(problems))])

    def expect_bed(self, name: str) -> None:
        """Make `name` resolvable before its first status."""
        self._expected_beds.add(name)

    def resolve_request(self, request: Request) -> str:
        alert_id = request.id if isinstance(request, AlertRequest) else None
        return self.resolve_bed(request.bed, alert_id)

    def resolve_bed(self, name: str | None, alert_id: str | None = None) -> str:
        """Return the bed with `name`, or else with the open `alert_id`, or else the only bed."""
        beds = self.statuses.keys() | self._expected_beds
        if name is None:
            if len(beds) == 1:
                return beds.pop()
            if alert_id is None:
                raise TonewatchError("say which bed") if beds else Refusal("no_beds")
            for bed, alerts in self.alerts.items():
                if alert_id in alerts:
                    return bed
            raise AlertNotOpen(alert_id)
        if name in beds:
            return name
        for bed in beds:
            if normalize_name(bed) == normalize_name(name):
                return bed
        raise Refusal("no_bed", name=name)

    def _update_cache(self, message: Message) -> None:
        match message:
            case EstimateMessage():
                self.counters[message.bed].estimates += 1
            case Status():
                self.statuses[message.bed] = message
            case Alert():
                alerts = self.alerts.setdefault(message.bed, {})
                self.counters[message.bed].count_alert(message, alerts.get(message.id))
                alerts[message.id] = message
                if message.state == CLEARED:
                    del alerts[message.id]
            case Delivery():
                self.counters[message.bed].deliveries[message.contact, message.ok] += 1
            case Event(event="missed_event"):
                self.counters[message.bed].count_missed_event(message.id)
            case Event(event="episode_grew" | "episode_ended"):
                if alert := self.alerts.get(message.bed, {}).get(message.id or ""):
                    self.alerts[message.bed][alert.id] = alert.apply_episode(message)
            case Event(event="removed"):
                self._expected_beds.discard(message.bed)
                for table in self.statuses, self.alerts, self.counters:
                    table.pop(message.bed, None)
