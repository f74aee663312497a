"""The table of scores, which the terminal and the report share."""

from collections.abc import Mapping
from typing import NamedTuple

from streamer.evaluation.intervals import Statistic
from streamer.evaluation.scoring import Recall, Scores
from streamer.protocol.catalogue import format_entry, format_number
from streamer.text import escape_line


class ScoreRow(NamedTuple):
    title: str
    cells: list[str]  # By sensitivity.
    is_indented: bool = False


def create_score_rows(scores: Mapping[str, Scores], language: str) -> list[ScoreRow]:
    def translate(code: str) -> str:
        return format_entry("report", code, language=language)

    def format_statistic(statistic: Statistic | None, digits: int, unit: str = "") -> str:
        if statistic is None:
            return "-"
        value, *bounds = (
            format_number(round(number * (100 if unit == "%" else 1), digits), language)
            for number in (statistic.value, *(statistic.interval or ()))
        )
        return f"{value}{unit} ({'-'.join(bounds)})" if bounds else f"{value}{unit}"

    def format_recall(recall: Recall | None) -> str:
        if recall is None:
            return "-"
        share = format_statistic(recall.share, 0, "%")
        return f"{recall.detected_count}/{recall.label_count} = {share}"

    columns = list(scores.values())
    return [
        ScoreRow(translate("recall"), [format_recall(item.recall) for item in columns]),
        *(
            ScoreRow(
                escape_line(name),
                [format_recall(item.recall_by_label[name]) for item in columns],
                is_indented=True,
            )
            for name in columns[0].recall_by_label
        ),
        ScoreRow(translate("false_alerts"), [str(item.false_alert_count) for item in columns]),
        ScoreRow(
            translate("false_alerts_per_hour"),
            [format_statistic(item.false_alerts_per_hour, 2) for item in columns],
        ),
        ScoreRow(
            translate("time_to_alert"),
            [format_statistic(item.seconds_to_alert, 1) for item in columns],
        ),
    ]
