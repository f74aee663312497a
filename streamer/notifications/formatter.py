"""Builds each kind of notification from the catalogue, in a contact's language."""

from collections.abc import Iterable, Sequence
from datetime import date, datetime
from typing import NamedTuple

from streamer.notifications.policy import TEST, DeliveryState
from streamer.notifications.transports.base import Button, Notification, Urgency
from streamer.protocol.catalogue import explain_alert, format_entry
from streamer.protocol.messages import DISTRESS, Alert
from streamer.protocol.priorities import HIGH, LOW, MEDIUM, get_priority, select_highest
from streamer.protocol.requests import ANONYMOUS_ACTORS
from streamer.text import escape_line

MAX_LISTED_BEDS = 3
MAX_TEXT_LENGTH = 400  # Pushover's limit is 1,024 characters in total, and ntfy's 4,096 bytes.
_URGENCIES: dict[str, Urgency] = {HIGH: "urgent", MEDIUM: "normal", LOW: "low"}


class NotificationFormatter(NamedTuple):
    language: str
    hostname: str  # Replaces the bed's name in a server-wide notification.

    def format_alerts(
        self, kind: str, alerts: Sequence[Alert], raised_time: float, sequence_id: str, reply: str
    ) -> Notification:
        first = alerts[0]
        description = escape_line(explain_alert(first, self.language))[:MAX_TEXT_LENGTH]
        return Notification(
            self._translate(kind, beds=self._format_beds(alert.bed for alert in alerts)),
            self._translate("body", what=description, time=_format_local_time(raised_time)),
            _select_urgency(kind, select_highest(*map(get_priority, alerts))),
            sequence_id,
            Button(self._translate("acknowledge"), reply),
        )

    def format_withdrawal(self, delivery: DeliveryState) -> Notification:
        name = delivery.acknowledged_by
        if name is None:
            code = "closed" if delivery.kind == DISTRESS else "over"
        else:
            code = "taken_at_a_screen" if name in ANONYMOUS_ACTORS else "taken"
        title = self._translate("withdrawn", beds=self._format_beds(delivery.beds))
        body = self._translate(code, name=escape_line(name or "")[:MAX_TEXT_LENGTH])
        return Notification(title, body, "quiet")

    def format_probe(self) -> Notification:
        title = self._translate("from", machine=self.hostname)
        return Notification(title, self._translate("back"), "quiet")

    def format_test(self, reply: str) -> Notification:
        title = self._translate("test", beds=self.hostname)
        button = Button(self._translate("it_rang"), reply, dismisses=True)
        return Notification(title, self._translate("trial"), "urgent", button=button)

    def _format_beds(self, beds: Iterable[str]) -> str:
        names = [escape_line(bed or self.hostname)[:64] for bed in dict.fromkeys(beds)]
        listed, omitted = ", ".join(names[:MAX_LISTED_BEDS]), len(names) - MAX_LISTED_BEDS
        return self._translate("more_beds", beds=listed, count=omitted) if omitted > 0 else listed

    def _translate(self, code: str, **values: object) -> str:
        return format_entry("notifications", code, values, self.language)


def _select_urgency(kind: str, priority: str) -> Urgency:
    """A call or a cry must wake a carer at once, whereas a fault first gets time to move up."""
    if kind == TEST:
        return "urgent"
    return "high" if (kind, priority) == (DISTRESS, MEDIUM) else _URGENCIES[priority]


def _format_local_time(time: float) -> str:
    local = datetime.fromtimestamp(time).astimezone()
    return f"{local:%H:%M %Z}" if local.date() == date.today() else f"{local:%Y-%m-%d %H:%M %Z}"
