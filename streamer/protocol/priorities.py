"""The three priorities of an alert, and the promotion of one that is not answered."""

from streamer.protocol.messages import DISTRESS, SMOKE_ALARM, Alert

HIGH, MEDIUM, LOW = PRIORITIES = ("high", "medium", "low")
PROMOTION_SECONDS = 120.0  # Unanswered distress moves up one priority after each such wait.
TECHNICAL_PROMOTION_SECONDS = 300.0  # An unanswered technical alert moves up once.
CAUSE_PRIORITIES = {
    SMOKE_ALARM: HIGH,
    "scream": HIGH,
    "calling": MEDIUM,
    "crying": MEDIUM,
    "speech": MEDIUM,
    "coughing": LOW,
    "noise": LOW,
    "voice": LOW,
}
SNOOZABLE_CAUSES = tuple(cause for cause, priority in CAUSE_PRIORITIES.items() if priority != HIGH)


def compute_priority(alert: Alert, wait_seconds: float = 0.0) -> str:
    """Return the priority of `alert` once its open sounding has waited for `wait_seconds`."""
    if alert.kind == DISTRESS:
        initial = CAUSE_PRIORITIES.get(alert.cause or "", MEDIUM)
        step_count = int(wait_seconds // PROMOTION_SECONDS)
    else:
        initial = LOW if alert.deaf is False else MEDIUM
        step_count = int(wait_seconds >= TECHNICAL_PROMOTION_SECONDS and not alert.test)
    return PRIORITIES[max(PRIORITIES.index(initial) - step_count, 0)]


def get_priority(alert: Alert) -> str:
    """Return `alert.priority`, or compute it for an alert from release 0.2, which has none."""
    return alert.priority if alert.priority in PRIORITIES else compute_priority(alert)


def select_highest(*priorities: str) -> str:
    return min(priorities, key=PRIORITIES.index)
