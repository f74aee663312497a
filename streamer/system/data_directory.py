"""Locates and locks the directory that holds the history, settings, tokens and log."""

import contextlib
import fcntl
import json
import os
import socket
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from platformdirs import user_data_path

from streamer.errors import TonewatchError
from streamer.system.private_file import get_owner, set_owner

SERVICE_DIRECTORY = Path("/var/lib/tonewatch")
_ROLES = ("monitor", "station")


class RestartRequired(BaseException):
    """The data directory is being restored, so the process must execute itself again."""


class Address(NamedTuple):
    host: str
    port: int
    tls: bool

    @property
    def url(self) -> str:
        host = self.host
        if host in ("0.0.0.0", "::"):
            host = socket.gethostname() + ".local" * ("." not in socket.gethostname())
        host = f"[{host}]" if ":" in host else host
        return f"{'https' if self.tls else 'http'}://{host}:{self.port}/"


def get_user_data_directory() -> Path:
    return user_data_path("tonewatch")


def get_active_data_directory() -> Path:
    """Return the installed service's directory, unless the user's own server is running."""
    if not SERVICE_DIRECTORY.exists() or find_running_server(get_user_data_directory()):
        return get_user_data_directory()
    if not os.access(SERVICE_DIRECTORY, os.R_OK | os.X_OK):
        raise TonewatchError(
            f"the service's data is in {SERVICE_DIRECTORY}: use sudo, or give --data-dir"
        )
    return SERVICE_DIRECTORY


def lock_for_server(directory: Path, role: str, address: Address) -> None:
    """Lock `directory` until the process exits, and write `address` to the lock file.

    A full or read-only disk must not prevent monitoring. The history writer reports those.
    """
    path = directory / f"{role}.lock"
    try:
        directory.mkdir(0o700, parents=True, exist_ok=True)
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    except (FileExistsError, NotADirectoryError) as error:
        raise TonewatchError(
            f"cannot use the data directory {directory} ({error.strerror}); give another --data-dir"
        ) from error
    except OSError:
        try:
            descriptor = os.open(path, os.O_RDONLY)
        except OSError:
            return
    with contextlib.suppress(OSError):
        if not _try_lock(descriptor):
            raise TonewatchError(
                f"another Tonewatch is using {directory}; give this one its own --data-dir"
            )
        os.ftruncate(descriptor, os.write(descriptor, json.dumps(address).encode()))


@contextlib.contextmanager
def lock_if_unused(directory: Path) -> Iterator[bool]:
    """Yield whether `directory` was unused. If so, no server can start within the block."""
    directory.mkdir(0o700, parents=True, exist_ok=True)
    with contextlib.ExitStack() as stack:
        for role in _ROLES:
            flags = os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW
            descriptor = os.open(directory / f"{role}.lock", flags, 0o600)
            stack.callback(os.close, descriptor)
            set_owner(descriptor, get_owner(directory))
            if not (is_locked := _try_lock(descriptor)):
                stack.close()
                break
            os.ftruncate(descriptor, 0)
        yield is_locked


def find_running_server(directory: Path) -> Address | None:
    for role in _ROLES:
        with contextlib.suppress(OSError, ValueError), open(directory / f"{role}.lock") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return Address(*json.load(file))
    return None


def _try_lock(descriptor: int) -> bool:
    for _ in range(5):  # `find_running_server` briefly holds a shared lock.
        with contextlib.suppress(BlockingIOError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
        time.sleep(0.02)
    return False
