"""Matches alerts with labels, and sums the results of recordings."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from streamer.evaluation.alert_log import AlertLog, Detection
from streamer.evaluation.intervals import (
    Statistic,
    compute_median,
    compute_proportion,
    compute_rate,
)
from streamer.evaluation.labels import Label
from streamer.rules import SENSITIVITIES

_EARLY_SECONDS = 2.0  # People place a label a moment after its sound begins.
_LATE_SECONDS = 10.0  # A rule may decide only after the sound ends.
_MIN_SECONDS = 30.0  # A point label marks only the start of sounds that must add up.


class Window(NamedTuple):
    """The offsets between which an alert is right."""

    start: float
    end: float

    def find_first_offset(self, detections: Sequence[tuple[float, str]]) -> float | None:
        """`detections` are offsets and causes, in order of time."""
        index = bisect_left(detections, (self.start,))
        is_inside = index < len(detections) and detections[index][0] <= self.end
        return detections[index][0] if is_inside else None


class LabelResult(NamedTuple):
    label: Label
    delay_seconds: float | None  # None for a miss.


@dataclass(frozen=True)
class Matches:
    """One recording at one sensitivity."""

    results: Sequence[LabelResult]
    false_alerts: Sequence[Detection]

    @property
    def misses(self) -> list[Label]:
        return [label for label, delay_seconds in self.results if delay_seconds is None]


@dataclass(frozen=True)
class RecordingResult:
    file: str
    seconds: float
    unlabelled_seconds: float  # Outside every label's window, where an alert would be false.
    matches: Mapping[str, Matches]  # By sensitivity.


class Mistake(NamedTuple):
    offset: float
    is_miss: bool  # Otherwise it is a false alert.
    name: str  # The label's name, or the alert's cause.
    sensitivities: list[str]


@dataclass(frozen=True)
class Recall:
    detected_count: int
    label_count: int
    share: Statistic


@dataclass(frozen=True)
class Scores:
    """All recordings at one sensitivity. A statistic is None if nothing could be measured."""

    recall: Recall | None
    recall_by_label: Mapping[str, Recall]
    false_alert_count: int
    false_alerts_per_hour: Statistic | None
    seconds_to_alert: Statistic | None  # The median.


def get_window(label: Label) -> Window:
    end = max(label.end + _LATE_SECONDS, label.start + _MIN_SECONDS)
    return Window(label.start - _EARLY_SECONDS, end)


def match_recording(
    file: str, seconds: float, labels: Sequence[Label], logs: Mapping[str, AlertLog]
) -> RecordingResult:
    """`labels` are in order of time, and `logs` are by sensitivity."""
    labelled_seconds = position = 0.0
    for window in map(get_window, labels):
        start, position = max(window.start, position), max(min(window.end, seconds), position)
        labelled_seconds += max(position - start, 0)
    matches = {sensitivity: _match_alerts(labels, log) for sensitivity, log in logs.items()}
    return RecordingResult(file, seconds, round(seconds - labelled_seconds, 3), matches)


def _match_alerts(labels: Sequence[Label], log: AlertLog) -> Matches:
    windows, results = list(map(get_window, labels)), []
    for label, window in zip(labels, windows, strict=True):
        offset = window.find_first_offset(log.detections)
        delay_seconds = None if offset is None else round(max(offset - label.start, 0), 2)
        results.append(LabelResult(label, delay_seconds))
    false_alerts = [
        alert
        for alert in sorted([*log.alerts, *log.recurrences])
        if not any(window.start <= alert.offset <= window.end for window in windows)
    ]
    return Matches(results, false_alerts)


def list_mistakes(recording: RecordingResult) -> list[Mistake]:
    """Return the misses and false alerts in order of time, each with its sensitivities."""
    sensitivities: dict[tuple[float, bool, str, int], list[str]] = {}
    for sensitivity, matches in recording.matches.items():
        keys = [(label.start, True, label.name, label.line_number) for label in matches.misses]
        keys += [(offset, False, cause, 0) for offset, cause in matches.false_alerts]
        for key in keys:
            sensitivities.setdefault(key, []).append(sensitivity)
    return [Mistake(*key[:3], names) for key, names in sorted(sensitivities.items())]


def compute_scores(recordings: Sequence[RecordingResult]) -> dict[str, Scores]:
    """Return the scores by sensitivity."""
    hours = sum(recording.unlabelled_seconds for recording in recordings) / 3600
    return {
        sensitivity: _sum_matches([item.matches[sensitivity] for item in recordings], hours)
        for sensitivity in SENSITIVITIES
    }


def _sum_matches(matches: Sequence[Matches], unlabelled_hours: float) -> Scores:
    results = [result for item in matches for result in item.results]
    delays = [seconds for _, seconds in results if seconds is not None]
    false_alert_count = sum(len(item.false_alerts) for item in matches)
    return Scores(
        recall=_compute_recall(results) if results else None,
        recall_by_label={
            name: _compute_recall([result for result in results if result.label.name == name])
            for name in sorted({result.label.name for result in results})
        },
        false_alert_count=false_alert_count,
        false_alerts_per_hour=(
            compute_rate(false_alert_count, unlabelled_hours) if unlabelled_hours else None
        ),
        seconds_to_alert=compute_median(delays) if delays else None,
    )


def _compute_recall(results: Sequence[LabelResult]) -> Recall:
    detected_count = sum(result.delay_seconds is not None for result in results)
    return Recall(detected_count, len(results), compute_proportion(detected_count, len(results)))
