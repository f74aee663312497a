"""Writes and extracts a consistent zip snapshot of a data directory, even while it is in use."""

import json
import os
import re
import shutil
import sqlite3
import tempfile
import time
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import closing
from dataclasses import asdict, dataclass
from fnmatch import fnmatch
from pathlib import Path, PurePosixPath

from streamer import get_version
from streamer.errors import TonewatchError
from streamer.notifications.delivery_log_file import FILE_NAME as DELIVERY_LOG_FILE
from streamer.storage import schema
from streamer.storage.database import FILE_NAME as HISTORY_FILE
from streamer.system.private_file import get_invoking_user, open_atomic

FORMAT = 1
MANIFEST = "tonewatch-backup.json"
# Files that are specific to this machine or process, and quarantined corrupt histories.
_EXCLUDED_PATTERNS = (
    *("*.lock", "*.partial", "*.pending", "*.log", "*.log.[0-9]", "lost+found", MANIFEST),
    *(HISTORY_FILE, f"{HISTORY_FILE}-*", "history.damaged-*", DELIVERY_LOG_FILE),
)
_CHUNK_BYTES = 1 << 20
_READ_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OverflowError, OSError)


@dataclass(frozen=True)
class Manifest:
    format: int
    version: str
    time: float
    files: list[str]


def is_backup(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return MANIFEST in archive.namelist()
    except (*_READ_ERRORS, ValueError):
        return False


def write_backup(directory: Path, path: Path) -> Manifest:
    if path.exists() and not (path.is_file() and is_backup(path)):
        raise TonewatchError(f"{path} exists and is not a backup; give the name of a new file")
    with (
        open_atomic(path, get_invoking_user()) as file,
        tempfile.TemporaryDirectory(".partial", ".", path.parent) as temporary_directory,
        zipfile.ZipFile(
            file, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False
        ) as archive,
    ):
        if not (names := _take_snapshot(directory, Path(temporary_directory))):
            raise TonewatchError(f"there is no data in {directory}; give the monitor's --data-dir")
        manifest = Manifest(FORMAT, get_version(), time.time(), names)
        for name in names:
            archive.write(Path(temporary_directory, name), name)
        archive.writestr(MANIFEST, json.dumps(asdict(manifest)))
    return manifest


def extract_backup(path: Path, destination: Path) -> Manifest:
    """Extract into an empty directory. Refuse a backup that this version cannot fully use."""
    with path.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                manifest = _read_manifest(archive, path)
                if (
                    sum(item.file_size for item in archive.filelist)
                    > shutil.disk_usage(destination).free
                ):
                    raise TonewatchError(
                        f"{destination.parent} has too little free space for {path}"
                    )
                for name in manifest.files:
                    (destination / name).parent.mkdir(0o700, parents=True, exist_ok=True)
                    with archive.open(name) as member, open_atomic(destination / name) as copy:
                        shutil.copyfileobj(member, copy, _CHUNK_BYTES)
            if (
                HISTORY_FILE in manifest.files
                and _verify_history(destination / HISTORY_FILE) > schema.VERSION
            ):
                raise _create_version_error(path, manifest.version)
        except (*_READ_ERRORS, ValueError, KeyError, TypeError, sqlite3.Error) as error:
            raise TonewatchError(
                f"{path} is damaged, or is not from `tonewatch backup` ({error})"
            ) from error
    return manifest


def _read_manifest(archive: zipfile.ZipFile, path: Path) -> Manifest:
    fields = json.loads(archive.read(MANIFEST))
    if fields["format"] > FORMAT or _parse_version(fields["version"]) > _parse_version(
        get_version()
    ):
        raise _create_version_error(path, fields["version"])
    manifest = Manifest(**fields)
    for name in map(PurePosixPath, manifest.files):
        if name.is_absolute() or ".." in name.parts:
            raise ValueError(f"{name} is outside the data directory")
    return manifest


def _create_version_error(path: Path, version: str) -> TonewatchError:
    return TonewatchError(f"{path} is from a newer Tonewatch ({version}); update this one first")


def _parse_version(release: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", release)[:3]]


def _take_snapshot(directory: Path, destination: Path) -> list[str]:
    if not (history := directory / HISTORY_FILE).exists():
        return _copy_files(directory, destination)
    # The copy blocks the monitor's writes, so load the file into the page cache first.
    with history.open("rb") as file:
        while file.read(_CHUNK_BYTES):
            pass
    try:
        with (
            closing(sqlite3.connect(history, timeout=60, isolation_level=None)) as source,
            closing(sqlite3.connect(destination / HISTORY_FILE)) as copy,
        ):
            copy.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
            # Marker files record pending changes, such as an erasure, so the history must not
            # change between their copy and its own.
            source.execute("BEGIN")
            if not source.execute("SELECT name FROM sqlite_schema").fetchall():
                raise sqlite3.DatabaseError("it is empty")
            names = _copy_files(directory, destination)
            source.backup(copy)
        _verify_history(destination / HISTORY_FILE)
    except sqlite3.Error as error:
        raise TonewatchError(f"cannot copy {history}: {error}") from error
    return [*names, HISTORY_FILE]


def _verify_history(history: Path) -> int:
    with closing(sqlite3.connect(history)) as db:
        if (result := db.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
            raise sqlite3.DatabaseError(f"the history is damaged: {result}")
        return int(db.execute("PRAGMA user_version").fetchone()[0])


def _copy_files(directory: Path, destination: Path) -> list[str]:
    names = []
    for path in _find_included_files(directory):
        name = path.relative_to(directory)
        (destination / name).parent.mkdir(parents=True, exist_ok=True)
        try:
            shutil.copyfile(path, destination / name)
        except FileNotFoundError:  # The monitor has just deleted it.
            continue
        names.append(str(name))
    return names


def _find_included_files(directory: Path) -> Iterator[Path]:
    for path in sorted(directory.iterdir()):
        if any(fnmatch(path.name, pattern) for pattern in _EXCLUDED_PATTERNS):
            continue
        if path.is_dir() and not os.path.islink(path):
            yield from _find_included_files(path)
        elif path.is_file() and not is_backup(path):
            yield path
