"""One line about a bed's period, and the order in which a ward's lines are read."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from streamer.protocol.catalogue import format_duration, format_entry, format_number
from streamer.protocol.messages import DISTRESS, Number
from streamer.reports.baseline import Comparison, Deviation
from streamer.reports.period import Period
from streamer.reports.selection import URGENT_CAUSES
from streamer.storage.waits import Wait

_MAX_LISTED_EPISODES = 3
_MIN_DOWNTIME_SECONDS = 300
_MIN_USUAL_COUNT = 1  # Below this, a ratio to the usual count is meaningless.
UNANSWERED, UNKNOWN, EPISODES, NOTABLE, QUIET = CATEGORIES = (
    "unanswered",
    "unknown",
    "episodes",
    "notable",
    "quiet",
)  # Worst first.


@dataclass(frozen=True)
class Handover:
    text: str
    category: str
    severity: tuple[Number, ...] = ()  # Orders one category. The greatest is the worst.


def create_handover(period: Period) -> Handover:
    alerts = [alert for alert in period.alerts if alert.kind == DISTRESS]
    waits = [wait for alert in alerts for wait in period.get_waits(alert)]
    longest_wait = max((wait.seconds or 0 for wait in waits), default=0)
    unanswered_count = sum(wait.is_unanswered for wait in waits)
    urgent_causes = [c for c in URGENT_CAUSES if any(alert.cause == c for alert in alerts)]
    downtime = period.totals["fault"] + period.stopped_seconds
    deviations = period.comparison.deviations if period.comparison else ()
    if unanswered_count:
        category = UNANSWERED
    elif downtime + period.totals["paused"] > period.recorded_seconds / 2:
        category = UNKNOWN
    elif alerts:
        category = EPISODES
    else:
        is_notable = deviations or period.missed_events or downtime >= _MIN_DOWNTIME_SECONDS
        category = NOTABLE if is_notable else QUIET
    severity = (
        *(unanswered_count, len(urgent_causes), period.episode_count, longest_wait),
        *(len(period.missed_events), len(deviations), int(downtime // _MIN_DOWNTIME_SECONDS)),
    )
    phrases = [
        *_describe_episodes(period, waits, urgent_causes),
        *_describe_context(period, downtime),
    ]
    return Handover("; ".join(phrases), category, severity)


def sort_worst_first(handovers: Mapping[str, Handover]) -> dict[str, Handover]:
    """Beds that tie keep their order. A newer monitor's category sorts as `UNKNOWN`."""

    def get_sort_key(item: tuple[str, Handover]) -> tuple[float, ...]:
        category = item[1].category if item[1].category in CATEGORIES else UNKNOWN
        return CATEGORIES.index(category), *(-value for value in item[1].severity)

    return dict(sorted(handovers.items(), key=get_sort_key))


def describe_comparison(comparison: Comparison, language: str) -> str:
    """Return a sentence for any outcome, with the number of nights that it is based on."""
    code = "usual" if comparison.has_baseline else "no_baseline"
    values = {
        "count": comparison.night_count,
        "changes": _describe_deviations(comparison, language),
    }
    return format_entry("handover", "unusual" if comparison.deviations else code, values, language)


def _translate(period: Period, code: str, **values: object) -> str:
    return format_entry("handover", code, values, period.language)


def _describe_episodes(
    period: Period, waits: list[Wait], urgent_causes: list[str]
) -> Iterator[str]:
    if not (starts := period.episode_starts):
        yield _translate(period, "no_episodes" if period.has_listened else "not_listened")
        return
    date_format = "minute" if period.seconds <= 86_400 + 60 else "day_minute"
    *earlier, last = (period.format_time(start, date_format) for start in starts)
    if len(starts) > _MAX_LISTED_EPISODES:
        yield _translate(period, "episode_range", count=len(starts), first=earlier[0], last=last)
    else:
        times = _translate(period, "list", earlier=", ".join(earlier), last=last)
        yield _translate(period, "episodes", count=len(starts), times=times if earlier else last)
    yield from (_translate(period, cause) for cause in urgent_causes)
    if count := sum(wait.is_unanswered for wait in waits):
        yield format_entry("report", "unanswered", {"count": count}, period.language)
    if seconds := max(wait.seconds or 0 for wait in waits):
        yield _translate(period, "longest_wait", duration=_format_rounded(seconds, period.language))


def _describe_context(period: Period, downtime: float) -> Iterator[str]:
    language = period.language
    if period.missed_events:
        yield _translate(period, "missed_events", count=len(period.missed_events))
    if count := sum(e.event == "snoozed" and bool(e.seconds) for e in period.mode_changes):
        yield _translate(period, "snoozes", count=count)
    if (comparison := period.comparison) and comparison.deviations:
        changes = _describe_deviations(comparison, language)
        yield _translate(period, "changes", changes=changes, count=comparison.night_count)
    durations = {code: period.totals[code] for code in ("paused", "off_hours")}
    for code, seconds in {"downtime": downtime, **durations}.items():
        if seconds >= _MIN_DOWNTIME_SECONDS:
            yield _translate(period, code, duration=_format_rounded(seconds, language))
    if period.record_start:
        time = period.format_time(period.record_start, "day_minute")
        yield _translate(period, "record_began", time=time)


def _describe_deviations(comparison: Comparison, language: str) -> str:
    return ", ".join(_describe_deviation(item, language) for item in comparison.deviations)


def _describe_deviation(deviation: Deviation, language: str) -> str:
    count, usual_count = deviation.count, deviation.usual_count
    values = {
        "measure": format_entry("handover", deviation.measure, language=language),
        "number": count,
        "usual": round(usual_count),
    }
    if count > usual_count >= _MIN_USUAL_COUNT:
        values["ratio"] = format_number(round(count / usual_count), language)
    return format_entry("handover", "ratio" if "ratio" in values else "counts", values, language)


def _format_rounded(seconds: float, language: str) -> str:
    """Omit the seconds from 5 minutes on."""
    return format_duration(seconds if seconds < 300 else round(seconds / 60) * 60, language)
