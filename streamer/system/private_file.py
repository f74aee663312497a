"""Atomic, durable writes of files that only their owner can read."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

type Owner = tuple[int, int]  # A uid and a gid.


@contextmanager
def open_atomic(path: Path, owner: Owner | None = None) -> Iterator[BinaryIO]:
    """Yield a temporary file that replaces `path` on success.

    When root writes it, it is given to `owner`, by default the owner of its directory.
    """
    try:
        descriptor, temporary_path = tempfile.mkstemp(".partial", ".", path.parent)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    try:
        with open(descriptor, "wb") as file:
            yield file
            file.flush()
            os.fsync(descriptor)
            set_owner(descriptor, owner or get_owner(path.parent))
        os.replace(temporary_path, path)
    except BaseException:
        os.unlink(temporary_path)
        raise
    sync_directory(path.parent)


def write_private_file(path: Path, content: str | bytes, owner: Owner | None = None) -> None:
    with open_atomic(path, owner) as file:
        file.write(content.encode() if isinstance(content, str) else content)


def get_owner(path: Path) -> Owner:
    status = path.stat()
    return status.st_uid, status.st_gid


def get_invoking_user() -> Owner:
    """Return the user who ran the command, even under sudo."""
    return int(os.getenv("SUDO_UID", os.getuid())), int(os.getenv("SUDO_GID", os.getgid()))


def set_owner(file: Path | int, owner: Owner) -> None:
    if os.geteuid() == 0:
        with suppress(PermissionError):  # FAT has no file owners.
            os.chown(file, *owner)


@contextmanager
def open_directory(directory: Path) -> Iterator[int]:
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def sync_directory(directory: Path) -> None:
    with open_directory(directory) as descriptor:
        os.fsync(descriptor)
