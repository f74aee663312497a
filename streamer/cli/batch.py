"""Analyses files in order: in this process for a small batch, otherwise on every core."""

import gc
import multiprocessing
import os
import shutil
import signal
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import TextIO

from streamer.analysis import Model
from streamer.analysis.voice import Voice
from streamer.cli.printing import Printer
from streamer.cli.recordings import create_progress_bar, read_estimates
from streamer.config.settings import Settings
from streamer.domain.playback import Playback
from streamer.errors import TonewatchError
from streamer.protocol.catalogue import ENGLISH

Result = str | TonewatchError | None  # The report's section, or the file's error.
_PARALLEL_FILES, _PARALLEL_BYTES = 16, 2 << 20


@dataclass(frozen=True)
class AnalysisJob:
    model: Model
    settings: Settings
    voice: Voice | None
    is_visitors_mode: bool
    output_format: str
    summary: bool
    report: bool

    def analyze(self, file: str, stream: TextIO, show_progress: bool = False) -> Result:
        bed = self.settings.bed or "local"
        rules = self.settings.get_bed_settings(self.settings.primary_bed)
        printer = Printer(self.output_format, self.summary, stream)
        playback, report = Playback(bed, rules, self.model, self.voice), None
        playback.set_visitors_mode(self.is_visitors_mode)
        if self.report:
            from streamer.reports.recording import RecordingReport

            report = RecordingReport(bed, playback.clock)
        try:
            for estimate in chain(read_estimates(file, self.model, show_progress), [None]):
                outputs = playback.process_estimate(estimate) if estimate else playback.finish()
                for output in outputs:
                    printer.print_message(file, output, estimate)
                if report:
                    report.record_outputs(outputs)
        except TonewatchError as error:
            return error
        printer.print_message(file, playback.get_summary())
        return report.render_section(file, self.settings.language or ENGLISH) if report else None


def run_batch(job: AnalysisJob, files: list[str]) -> Iterator[Result]:
    # Freeing a large block raises glibc's mmap threshold. Otherwise each audio block's arrays are
    # unmapped and page-faulted again, which is a tenth of the cost of a night.
    bytes(8 << 20)
    gc.freeze()  # Objects created by imports live until exit, so collections can skip them.
    # A bar would interleave with rows that scroll on the same terminal.
    show_progress = sys.stderr.isatty() and (job.summary or not sys.stdout.isatty())
    worker_count = min(len(os.sched_getaffinity(0)) if sys.platform == "linux" else 1, len(files))
    if worker_count < 2 or not all(map(_can_reopen, files)) or not _is_large_batch(files):
        yield from (job.analyze(file, sys.stdout, show_progress) for file in files)
        return
    sys.stdout.flush()
    with (
        tempfile.TemporaryDirectory() as directory,
        multiprocessing.get_context("fork").Pool(worker_count, _initialize_worker, (job,)) as pool,
    ):
        # Output goes through files, so that memory stays flat however long a recording is.
        tasks = [(file, Path(directory, str(index))) for index, file in enumerate(files)]
        results = pool.imap(_analyze_to_file, tasks, min(len(files) // (8 * worker_count) + 1, 32))
        for (_, output_path), result in zip(
            tasks,
            create_progress_bar(iterable=results, total=len(files), unit="file")
            if show_progress
            else results,
            strict=True,
        ):
            with output_path.open(encoding="utf-8", errors="surrogateescape", newline="") as text:
                shutil.copyfileobj(text, sys.stdout)
            output_path.unlink()
            yield result


def _can_reopen(file: str) -> bool:
    """Standard input and pipes can be read only by this process."""
    is_regular = os.path.isfile(file) or not os.path.exists(file)
    return is_regular and file != "-" and not file.startswith("/dev/")


def _is_large_batch(files: list[str]) -> bool:
    total_bytes = sum(map(os.path.getsize, filter(os.path.exists, files)))
    return len(files) >= _PARALLEL_FILES or total_bytes >= _PARALLEL_BYTES


_job: AnalysisJob


def _initialize_worker(job: AnalysisJob) -> None:
    global _job
    _job = job
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _analyze_to_file(task: tuple[str, Path]) -> Result:
    with task[1].open("w", encoding="utf-8", errors="surrogateescape", newline="") as stream:
        return _job.analyze(task[0], stream)
