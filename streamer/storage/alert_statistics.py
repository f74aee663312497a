"""Verdict counts and response times of distress alerts."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, tzinfo

from streamer.protocol.messages import DISTRESS, Alert
from streamer.protocol.times import Time
from streamer.storage.waits import Wait, get_waits

ALL_CAUSES = "all"


@dataclass(frozen=True)
class AlertOutcome:
    """What the statistics need of an alert. It holds no name and no note."""

    since: Time
    cause: str
    verdict: str | None
    waits: tuple[Wait, ...]

    @property
    def answered_seconds(self) -> list[int]:
        return [w.seconds for w in self.waits if w.is_answered and w.seconds is not None]


@dataclass(frozen=True)
class AlertStatistics:
    cause: str
    count: int
    needed: int
    not_needed: int
    television: int
    unanswered: int
    median_wait_seconds: float | None
    longest_wait_seconds: float | None

    @property
    def verdict_count(self) -> int:
        return self.needed + self.not_needed + self.television

    @property
    def needed_share(self) -> float | None:
        """The fraction of the alerts with a verdict that were needed."""
        return round(self.needed / self.verdict_count, 3) if self.verdict_count else None


def summarize_by_cause(alerts: Iterable[Alert], now: float) -> list[AlertStatistics]:
    """Return one entry per cause and a last one for all causes, or [] without distress alerts."""
    outcomes = [get_outcome(alert, now) for alert in alerts if alert.kind == DISTRESS]
    causes: defaultdict[str, list[AlertOutcome]] = defaultdict(list)
    for outcome in outcomes:
        causes[outcome.cause].append(outcome)
    per_cause = [summarize_outcomes(cause, causes[cause]) for cause in sorted(causes)]
    return [*per_cause, summarize_outcomes(ALL_CAUSES, outcomes)] if outcomes else []


def summarize_by_day(
    alerts: Iterable[Alert], zone: tzinfo | None, now: float
) -> dict[date, list[AlertStatistics]]:
    """Group by the date in `zone`, or in local time if `zone` is None."""
    days: defaultdict[date, list[Alert]] = defaultdict(list)
    for alert in alerts:
        if alert.kind == DISTRESS:
            days[datetime.fromtimestamp(alert.since, zone).date()].append(alert)
    return {day: summarize_by_cause(days[day], now) for day in sorted(days)}


def get_outcome(alert: Alert, now: float) -> AlertOutcome:
    waits = tuple(replace(wait, by=None) for wait in get_waits(alert, now))
    return AlertOutcome(alert.since, alert.cause or DISTRESS, alert.verdict, waits)


def summarize_outcomes(cause: str, outcomes: Sequence[AlertOutcome]) -> AlertStatistics:
    import statistics  # Its imports take 1 MB, which monitoring does not need.

    verdicts = Counter(outcome.verdict for outcome in outcomes)
    waits = [wait for outcome in outcomes for wait in outcome.waits]
    seconds = [wait.seconds for wait in waits if wait.seconds is not None]
    answered = [value for outcome in outcomes for value in outcome.answered_seconds]
    return AlertStatistics(
        cause=cause,
        count=len(outcomes),
        needed=verdicts["needed"],
        not_needed=verdicts["not_needed"],
        television=verdicts["television"],
        unanswered=sum(wait.is_unanswered for wait in waits),
        median_wait_seconds=statistics.median(answered) if answered else None,
        longest_wait_seconds=max(seconds, default=None),
    )
