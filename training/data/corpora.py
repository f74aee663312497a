"""Finds labelled clips: in a manifest, a downloaded corpus, or speaker/emotion/file directories."""

import csv
import io
import re
from collections.abc import Iterable
from pathlib import Path

from streamer.analysis.labels import EMOTIONS
from streamer.audio.discovery import find_audio_files
from streamer.errors import TonewatchError
from streamer.text import read_text
from training.data.clips import KINDS, SPLITS, WORDLESS_LABELS, Clip, normalize_label

OWN_CORPUS = "own"
_VIDEO_SUFFIXES = {".avi", ".flv", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".webm", ".wmv"}
_REQUIRED = ("path", "speaker", "label")
_COLUMNS = {"file": "path", "filename": "path", "emotion": "label", "gender": "sex"}

_CREMA = dict(ANG="angry", DIS="disgust", FEA="fearful", HAP="happy", NEU="neutral", SAD="sad")
_EMODB = dict(W="angry", L="bored", E="disgust", A="fearful", F="happy", T="sad", N="neutral")
_EMODB_WOMEN = ("08", "09", "13", "14", "16")
_JAVA = ("neutral", "sad", "happy", "surprised", "fearful", "angry")
_RAVDESS = {f"{number:02}": name for number, name in enumerate(EMOTIONS, 1)}
_FILE_NAME_PATTERNS: dict[str, tuple[str, dict[str, str]]] = {
    "ravdess": (r"03-01-(?P<label>0[1-8])-\d\d-\d\d-\d\d-(?P<speaker>\d\d)", _RAVDESS),
    "crema-d": (rf"(?P<speaker>1\d{{3}})_[A-Z]{{3}}_(?P<label>{'|'.join(_CREMA)})_\w+", _CREMA),
    "emodb": (r"(?P<speaker>\d\d)[ab]\d\d(?P<label>[WLEAFTN])[a-z]", _EMODB),
    "tess": (r"(?P<speaker>[OY]A)F?_[a-z]+_(?P<label>[a-z]+)", {}),
    "nemo": (r"(?P<speaker>[A-Z]{2}\d)_(?P<label>[a-z]+)_\d+", {}),
}


def find_clips(
    sources: Iterable[Path], any_label: bool = False, videos: bool = False
) -> list[Clip]:
    """Return the clips of every source: a CSV manifest, or a directory with or without one.

    With `videos`, a corpus that has a clip both as sound and as video gives the video.
    """
    clips: list[Clip] = []
    for source in sources:
        if (source / "manifest.csv").is_file():
            source /= "manifest.csv"
        try:
            if source.is_dir():
                found = _read_directory(source, any_label, videos)
            else:
                found = _read_manifest(source, any_label)
        except csv.Error as error:
            raise TonewatchError(f"{source}: not a CSV file ({error})") from error
        if not found:
            raise TonewatchError(f"{source}: no labelled recordings found")
        clips += found
    return clips


def _read_directory(directory: Path, any_label: bool, videos: bool) -> list[Clip]:
    paths = find_audio_files(directory)
    # Java-SED's names look like dates, so they count only where there are no others.
    java = [re.fullmatch(r"(\d\d)-0[1-4]-0([1-6])_0\d", path.stem) for path in paths]
    if all(java):
        return [
            Clip(p, "java-sed", m[1], _JAVA[int(m[2]) - 1])
            for p, m in zip(paths, java, strict=True)
            if m
        ]
    clips: dict[object, Clip] = {}
    for path in paths:
        # RAVDESS's videos with sound begin with 01, where the sound alone has 03.
        stem = re.sub(r"^01(?=(-\d\d){6}$)", "03", path.stem) if videos else path.stem
        if clip := _parse_file_name(path, stem):
            # Popular downloads hold each corpus file twice, and CREMA-D's holds three formats.
            is_preferred = path.suffix in _VIDEO_SUFFIXES if videos else path.suffix == ".wav"
            if (clip.corpus, stem) not in clips or is_preferred:
                clips[clip.corpus, stem] = clip
        elif not re.fullmatch(r"(\d\d-){6}\d\d", stem):  # RAVDESS's songs and videos
            clips[path] = _validate_clip(
                _parse_directories(path, directory), path.parent, any_label
            )
    return list(clips.values())


def _parse_file_name(path: Path, stem: str) -> Clip | None:
    for corpus, (pattern, codes) in _FILE_NAME_PATTERNS.items():
        if match := re.fullmatch(pattern, stem):
            label = normalize_label(codes.get(match["label"], match["label"]), corpus)
            if label not in (*EMOTIONS, "bored"):
                continue
            speaker, sex = match["speaker"], ""
            if corpus == "tess":
                speaker, sex = speaker + "F", "f"
            elif corpus == "ravdess":
                sex = "fm"[int(speaker) % 2]
            elif corpus == "emodb":
                sex = "f" if speaker in _EMODB_WOMEN else "m"
            return Clip(path, corpus, speaker, label, sex=sex)
    return None


def _parse_directories(path: Path, root: Path) -> Clip:
    if len(path.relative_to(root).parts) < 3:
        raise TonewatchError(f"{path}: neither a known corpus's name nor in speaker/emotion/")
    return Clip(
        path, OWN_CORPUS, path.parent.parent.name, normalize_label(path.parent.name, OWN_CORPUS)
    )


def _read_manifest(manifest: Path, any_label: bool) -> list[Clip]:
    text = read_text(manifest)
    for delimiter in ",;\t":
        rows = csv.reader(io.StringIO(text), delimiter=delimiter)
        for row in rows:  # Spreadsheets put titles and empty rows above the header.
            header = [_COLUMNS.get(name := cell.strip().lower(), name) for cell in row]
            if set(_REQUIRED) <= set(header):
                return [
                    _parse_row(header, cells, manifest, rows.line_num, any_label)
                    for cells in rows
                    if "".join(cells).strip()
                ]
    raise TonewatchError(f"{manifest}: no header row with the columns {', '.join(_REQUIRED)}")


def _parse_row(
    header: list[str], cells: list[str], manifest: Path, line: int, any_label: bool
) -> Clip:
    location = f"{manifest}, line {line}"
    row = {name: cell.strip() for name, cell in zip(header, cells, strict=False)}
    kind = row.get("kind", "").lower()
    if kind and kind not in KINDS:
        raise TonewatchError(f"{location}: kind {kind!r} is not one of {', '.join(KINDS)}")
    if kind and kind not in ("speech", "wordless"):  # The kind says all that there is to say.
        row["label"] = row.get("label") or kind
    for name in "path", "label":
        if not row.get(name):
            raise TonewatchError(f"{location}: no {name}")
    split, age = row.get("split", "").lower(), row.get("age", "")
    if split and split not in SPLITS:
        raise TonewatchError(f"{location}: split {split!r} is not one of {', '.join(SPLITS)}")
    try:
        years = int(float(age.replace(",", "."))) if age else None
    except (ValueError, OverflowError) as error:
        raise TonewatchError(f"{location}: age {age!r} is not a number") from error
    corpus = row.get("corpus", "").lower() or OWN_CORPUS
    clip = Clip(
        path=manifest.parent / row["path"].replace("\\", "/"),
        corpus=corpus,
        speaker=row.get("speaker", ""),
        label=normalize_label(row["label"], corpus, kind),
        split=split,
        sex=row.get("sex", "").lower()[:1],
        age=years,
        fold=row.get("fold", "").removesuffix(".0"),
        stated_kind=kind,
    )
    is_spoken = clip.kind in ("speech", "talk") or (any_label and clip.kind == "other")
    if is_spoken and not clip.speaker:
        raise TonewatchError(f"{location}: no speaker")
    if not clip.path.is_file():
        raise TonewatchError(f"{location}: {clip.path} does not exist")
    return _validate_clip(clip, location, any_label)


def _validate_clip(clip: Clip, location: Path | str, any_label: bool) -> Clip:
    if clip.kind == "other" and clip.label != "bored" and not any_label:
        known = ", ".join((*EMOTIONS, "talk", "cough", "none"))
        raise TonewatchError(f"{location}: label {clip.label!r} is not one of {known}")
    if clip.kind == "wordless" and clip.label not in WORDLESS_LABELS:
        known = ", ".join(WORDLESS_LABELS)
        raise TonewatchError(
            f"{location}: a wordless label must be one of {known}, not {clip.label!r}"
        )
    return clip
