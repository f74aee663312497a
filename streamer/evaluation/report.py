"""The page of `tonewatch evaluate --report`."""

from collections.abc import Mapping, Sequence

from streamer.evaluation.scoring import RecordingResult, Scores, list_mistakes
from streamer.evaluation.tables import create_score_rows
from streamer.protocol.catalogue import format_entry
from streamer.reports import pages
from streamer.reports.recording import RecordingReport


def render_recording(result: RecordingResult, report: RecordingReport, language: str) -> str:
    """Return a recording's section: its labels and false alerts, above its timeline."""
    with report.read_period(language) as period:
        values = {"result": result, "period": period, "mistakes": list_mistakes(result)}
        return pages.render_template("evaluation-recording.html", language, **values)


def render_evaluation(scores: Mapping[str, Scores], sections: Sequence[str], language: str) -> str:
    values = {"sensitivities": list(scores), "rows": create_score_rows(scores, language)}
    summary = pages.render_template("evaluation-scores.html", language, **values)
    title = format_entry("report", "evaluation", language=language)
    return pages.render_page(title, [summary, *sections], language)
