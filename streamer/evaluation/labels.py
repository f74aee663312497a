"""Reads Audacity's label files: on each line a start, an end and a name, with tabs between."""

import re
from pathlib import Path
from typing import NamedTuple

from streamer.errors import TonewatchError
from streamer.text import normalize_name, read_text

UNNAMED = "(no name)"
_SECONDS = re.compile(r"(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d{1,2})?")
_SEPARATOR = re.compile(r"[\t;]")  # A spreadsheet may save semicolons, and quotes around cells.
_PADDING = ' \t";'
_MAX_OVERSHOOT_SECONDS = 5.0  # A label may end after its recording, as when its time is rounded up.


class Label(NamedTuple):
    """An event that should raise an alert. A point label has `start` equal to `end`."""

    start: float
    end: float
    name: str
    line_number: int


def find_label_file(recording: str) -> Path:
    """Return night.wav.txt if it exists, and otherwise night.txt."""
    appended = Path(f"{recording}.txt")
    path = appended if appended.exists() else Path(recording).with_suffix(".txt")
    if not path.exists():
        raise TonewatchError(
            f"{recording}: its label file {path} is missing;"
            " create an empty one if nothing in the recording should alert"
        )
    return path


def read_labels(path: Path) -> list[Label]:
    """Return the labels in order of time. Names are compared without regard to case or spacing."""
    return sorted(
        _parse_label(line.rstrip(), path, line_number)
        for line_number, line in enumerate(read_text(path).split("\n"), 1)
        # After a label with a spectral selection, a line with a backslash gives its frequencies.
        if line.strip().strip(_PADDING) and not line.lstrip().startswith("\\")
    )


def check_labels_fit(labels: list[Label], path: Path, recording_seconds: float) -> None:
    """A label after the end would count as a miss, or its window would hide false alerts."""
    for label in labels:
        if label.start > recording_seconds + 1:  # Decoders differ in the padding that they keep.
            problem = f"starts at {label.start:g} s"
        elif label.end > recording_seconds + _MAX_OVERSHOOT_SECONDS:
            problem = f"ends at {label.end:g} s"
        else:
            continue
        raise TonewatchError(
            f"{path}, line {label.line_number}: the label {problem},"
            f" but the recording ends at {recording_seconds:g} s"
        )


def _parse_label(line: str, path: Path, line_number: int) -> Label:
    cells = (
        _SEPARATOR.split(line, maxsplit=2) if _SEPARATOR.search(line) else line.split(maxsplit=2)
    )
    start_text, end_text, name = (cell.strip(_PADDING) for cell in [*cells, "", ""][:3])
    if not name and end_text[:1].isalpha():  # A point label may give its time only once.
        end_text, name = "", end_text
    times = start_text, end_text or start_text
    # After an empty cell, a leading number may be either the end or a part of the name.
    is_ambiguous = not end_text and _SECONDS.fullmatch(re.split(r'[\s;"]', name)[0])
    if is_ambiguous or not all(map(_SECONDS.fullmatch, times)):
        raise TonewatchError(
            f"{path}, line {line_number}: expected a start and an end in seconds, then a name,"
            f" with tabs between them, but found {line[:60]!r}"
        )
    start, end = (float(text.replace(",", ".")) for text in times)
    if end < start:
        raise TonewatchError(
            f"{path}, line {line_number}: the end, {end:g} s, is before the start, {start:g} s"
        )
    return Label(start, end, normalize_name(" ".join(name.split())).lower() or UNNAMED, line_number)
