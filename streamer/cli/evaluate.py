"""`tonewatch evaluate`: scores recordings against their label files."""

import argparse
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

from streamer.analysis import Model
from streamer.analysis.voice import Voice
from streamer.audio.files import reject_url
from streamer.cli.options import get_settings_file
from streamer.cli.recordings import (
    check_report_path,
    find_recordings,
    learn_voice_from_file,
    read_estimates,
)
from streamer.cli.running import print_error
from streamer.config.settings import Settings
from streamer.domain.playback import Playback
from streamer.errors import TonewatchError
from streamer.evaluation import report
from streamer.evaluation.alert_log import AlertLogger
from streamer.evaluation.labels import Label, check_labels_fit, find_label_file, read_labels
from streamer.evaluation.scoring import (
    RecordingResult,
    Scores,
    compute_scores,
    list_mistakes,
    match_recording,
)
from streamer.evaluation.tables import ScoreRow, create_score_rows
from streamer.protocol.catalogue import ENGLISH, format_duration
from streamer.reports.recording import RecordingReport
from streamer.rules import SENSITIVITIES
from streamer.text import escape_line


@dataclass(frozen=True)
class _Job:
    model: Model
    settings: Settings
    voice: Voice | None
    is_visitors_mode: bool
    has_report: bool

    def evaluate(
        self, file: str, label_file: Path, labels: list[Label]
    ) -> tuple[RecordingResult, str]:
        """Return the result, and the report's section if there is a report."""
        bed = self.settings.bed or "local"
        rules = self.settings.get_bed_settings(self.settings.primary_bed)
        loggers = {}
        for sensitivity in SENSITIVITIES:
            playback = Playback(
                bed, replace(rules, sensitivity=sensitivity), self.model, self.voice
            )
            playback.set_visitors_mode(self.is_visitors_mode)
            loggers[sensitivity] = AlertLogger(playback)
        shown = loggers[rules.sensitivity]  # The timeline is that of the bed's own sensitivity.
        timeline = RecordingReport(bed, shown.playback.clock) if self.has_report else None
        for estimate in chain(read_estimates(file, self.model, sys.stderr.isatty()), [None]):
            for logger in loggers.values():
                outputs = logger.process_estimate(estimate) if estimate else logger.finish()
                if timeline and logger is shown:
                    timeline.record_outputs(outputs)
        seconds = shown.playback.clock.now()
        check_labels_fit(labels, label_file, seconds)
        logs = {sensitivity: logger.log for sensitivity, logger in loggers.items()}
        result = match_recording(file, seconds, labels, logs)
        language = self.settings.language or ENGLISH
        return result, report.render_recording(result, timeline, language) if timeline else ""


def run(options: argparse.Namespace) -> int:
    settings = get_settings_file(options, prefer_service=False).load()
    files = [file for name in options.files for file in find_recordings(name)]
    label_files = _find_label_files(files, options.labels)
    labels = list(map(read_labels, label_files))  # Before hours of audio are analysed.
    if options.report:
        inputs = [*files, *map(str, label_files), options.voice or ""]
        check_report_path(Path(options.report), inputs)
    model = Model.load(settings.model)
    voice = None if options.voice is None else learn_voice_from_file(options.voice, model)
    job = _Job(model, settings, voice, options.visitors, bool(options.report))
    results, sections = [], []
    for arguments in zip(files, label_files, labels, strict=True):
        try:
            result, section = job.evaluate(*arguments)
        except TonewatchError as error:
            print_error(error)
        else:
            results.append(result)
            sections.append(section)
    if results:
        scores = compute_scores(results)
        _print_mistakes(results)
        _print_scores(results, scores)
        if options.report:
            page = report.render_evaluation(scores, sections, settings.language or ENGLISH)
            Path(options.report).write_text(page, "utf-8")
    return int(len(results) < len(files))


def _find_label_files(files: list[str], labels_option: str | None) -> list[Path]:
    if labels_option is None:
        if "-" in files:
            raise TonewatchError("standard input needs its label file in --labels")
        for file in files:
            Path(file).stat()  # A mistyped name is the recording's error, and not its labels'.
        return list(map(find_label_file, files))
    if len(files) > 1:
        raise TonewatchError(
            f"--labels is for one recording, not {len(files)}; put each one's NAME.txt beside it"
        )
    reject_url(labels_option)
    return [Path(labels_option)]


def _print_mistakes(results: Sequence[RecordingResult]) -> None:
    for result in results:
        if mistakes := list_mistakes(result):
            print(escape_line(result.file))
            for offset, is_miss, name, sensitivities in mistakes:
                minutes, seconds = divmod(int(offset), 60)
                print(
                    f"{offset:10.2f} s{minutes // 60:4}:{minutes % 60:02}:{seconds:02}"
                    f"  {'miss' if is_miss else 'false alert':13}{escape_line(name)}"
                    f" ({', '.join(sensitivities)})"
                )
            print()


def _print_scores(results: Sequence[RecordingResult], scores: Mapping[str, Scores]) -> None:
    rows = [ScoreRow("Sensitivity", list(scores)), *create_score_rows(scores, ENGLISH)]
    table = [["  " * row.is_indented + row.title, *row.cells] for row in rows]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for cells in table:
        print("   ".join(map(str.ljust, cells, widths, strict=True)).rstrip())
    total = format_duration(sum(result.seconds for result in results))
    unlabelled = format_duration(sum(result.unlabelled_seconds for result in results))
    print(f"\n{total} of audio, with {unlabelled} outside the labels. Brackets give 95% intervals.")
