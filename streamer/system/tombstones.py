"""Remembers revoked tokens and erased records, so that restoring a backup cannot bring them back.

Each tombstone is an empty file, named by a digest of the token or of the record's key.
"""

import hashlib
from pathlib import Path

from streamer.system.private_file import write_private_file


def add_tombstone(directory: Path, value: str) -> None:
    write_private_file(_get_path(directory, value), b"")


def remove_tombstone(directory: Path, value: str) -> None:
    _get_path(directory, value).unlink(missing_ok=True)


def has_tombstone(directory: Path, value: str) -> bool:
    return _get_path(directory, value).exists()


def _get_path(directory: Path, value: str) -> Path:
    return directory / f"{hashlib.sha256(value.encode()).hexdigest()[:32]}.tombstone"
