import argparse
import sys
from pathlib import Path

from streamer.analysis import Model
from streamer.cli.batch import AnalysisJob, run_batch
from streamer.cli.options import get_settings_file
from streamer.cli.printing import Printer
from streamer.cli.recordings import check_report_path, find_recordings, learn_voice_from_file
from streamer.cli.running import print_error
from streamer.errors import TonewatchError
from streamer.protocol.catalogue import ENGLISH, format_entry


def run(options: argparse.Namespace) -> int:
    settings = get_settings_file(options, prefer_service=False).load()
    exit_code, sections = 0, []
    # With a report, a terminal gets the progress bar and the summary, not thousands of rows.
    options.summary |= bool(options.report) and options.format == "table"
    model = Model.load(settings.model)
    voice = None if options.voice is None else learn_voice_from_file(options.voice, model)
    job = AnalysisJob(
        model,
        settings,
        voice,
        options.visitors,
        options.format,
        options.summary,
        bool(options.report),
    )
    if options.report:
        check_report_path(Path(options.report), [*options.files, options.voice or ""])
    files = []
    for name in options.files:
        try:
            files += find_recordings(name)
        except TonewatchError as error:
            print_error(error)
            exit_code = 1
    Printer(options.format, options.summary, sys.stdout).print_header()
    for result in run_batch(job, files):
        if isinstance(result, TonewatchError):
            print_error(result)
            exit_code = 1
        elif result:
            sections.append(result)
    if sections:
        from streamer.reports import pages

        language = settings.language or ENGLISH
        title = format_entry("report", "recordings", language=language)
        Path(options.report).write_text(pages.render_page(title, sections, language), "utf-8")
    return exit_code
