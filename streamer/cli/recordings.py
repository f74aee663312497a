"""Finds recordings and reads them into estimates, for `analyze` and `evaluate`."""

import logging
import os
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from streamer.analysis import Analyzer, Estimate, Model
from streamer.analysis.voice import Voice, VoiceRefused, learn_voice
from streamer.audio.discovery import MEDIA_SUFFIXES, find_audio_files
from streamer.audio.files import read_blocks, reject_url
from streamer.errors import TonewatchError
from streamer.text import escape_line

log = logging.getLogger(__name__)


def find_recordings(name: str) -> list[str]:
    """Return the recordings in the directory `name`, or else `name` itself."""
    reject_url(name)
    files = list(map(str, find_audio_files(Path(name)))) if os.path.isdir(name) else [name]
    if not files:
        raise TonewatchError(f"{name}: holds no recordings")
    return files


def read_estimates(file: str, model: Model, show_progress: bool = False) -> Iterator[Estimate]:
    analyzer, description = Analyzer(model), escape_line(Path(file).name)
    with create_progress_bar(desc=description, unit="s") if show_progress else nullcontext() as bar:
        on_duration = None if bar is None else lambda seconds: bar.reset(round(seconds))
        for block in read_blocks(file, on_duration):
            yield from analyzer.feed(block)
            if bar is not None:
                bar.update(int(analyzer.offset) - bar.n)
    yield from analyzer.flush()
    if not analyzer.offset:
        log.warning("%s: holds no samples", escape_line(file))


def create_progress_bar(**options: Any) -> Any:
    from tqdm import tqdm

    return tqdm(leave=False, mininterval=0.5, **options)


def learn_voice_from_file(file: str, model: Model) -> Voice:
    try:
        return learn_voice(read_estimates(file, model), model.calibration)
    except VoiceRefused as refusal:
        raise TonewatchError(f"{file}: {refusal}") from refusal


def check_report_path(path: Path, input_files: list[str]) -> None:
    """Fail before hours of audio are analysed, and never overwrite a recording or its labels."""
    is_input = path.exists() and any(map(path.samefile, filter(os.path.exists, input_files)))
    if is_input or path.suffix.lower() in MEDIA_SUFFIXES:
        raise TonewatchError(
            f"{path} is a recording's name, or an input's; --report takes that of the page to write"
        )
    if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise TonewatchError(f"{path}: cannot be written")
