"""How long each sounding of an alert waited, as every view shows it."""

from dataclasses import dataclass

from streamer.protocol.messages import RAISED, Alert, Integer
from streamer.protocol.times import Time


@dataclass(frozen=True)
class Wait:
    since: Time
    seconds: Integer | None  # None if unknown, as for an unanswered alert of release 0.2.
    by: str | None
    is_answered: bool
    is_unanswered: bool  # Both are false if a station missed the end of the alert.
    is_open: bool

    def overlaps(self, start: float, end: float) -> bool:
        return self.since < end and (self.is_open or self.since + (self.seconds or 0) >= start)


def get_waits(alert: Alert, now: float) -> list[Wait]:
    """Return one entry for each sounding. An open one has waited until `now`."""
    waits = []
    for sounding in alert.soundings:
        seconds = sounding.seconds
        is_answered = sounding.acknowledged is not None
        is_open = not is_answered and alert.state == RAISED
        if is_open and alert.waits:
            seconds = max(now - sounding.since, 0)
        waits.append(
            Wait(
                since=sounding.since,
                seconds=None if seconds is None else round(seconds),
                by=sounding.by,
                is_answered=is_answered,
                is_unanswered=not is_answered and not alert.missed,
                is_open=is_open,
            )
        )
    return waits
