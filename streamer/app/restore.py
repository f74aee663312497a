"""Replaces the files of a data directory with those of a backup.

The backup is extracted and verified in a temporary directory, which is then atomically renamed to
`PENDING`. Whichever process holds the lock moves the files in: the command, or a server at startup.
A running server therefore only restarts, and a power cut leaves either all old or all new files.
"""

import os
import shutil
import tempfile
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from streamer.config.settings import FILE_NAME as SETTINGS_FILE
from streamer.config.settings import is_settings_file_name
from streamer.errors import TonewatchError
from streamer.station.roster import read_roster
from streamer.storage.database import FILE_NAME as HISTORY_FILE
from streamer.storage.database import Database
from streamer.storage.restart import load_previous_run
from streamer.system.private_file import get_owner, set_owner, sync_directory

PENDING = "restore.pending"
BLOCKED_REASON = "nothing was restored, as a distress alert is waiting; acknowledge it on the page"
_OLD_HISTORY = "history.*"  # Includes the journal and markers, which would corrupt the new one.
_OLD_HISTORY_MARKER = "uncleared.partial"


class StagedBackup(NamedTuple):
    time: float  # When it was taken.
    removed_contacts: list[str]  # They have been withdrawn since.
    discards_alert: bool


def stage_backup(
    backup: Path, directory: Path, replace: bool, can_acknowledge: bool = True
) -> StagedBackup:
    """Make `backup` pending. A waiting alert prevents that only if somebody `can_acknowledge`."""
    from streamer.app.backup import extract_backup
    from streamer.app.restore_checks import apply_tombstones, check_settings

    with tempfile.TemporaryDirectory(".partial", ".", directory) as temporary_directory:
        (staging := Path(temporary_directory, "files")).mkdir(0o700)
        manifest = extract_backup(backup, staging)
        try:
            check_settings(staging, directory)
        except TonewatchError as error:
            cause = str(error).replace(f"{staging}/", "")
            raise TonewatchError(f"this version cannot use {backup}: {cause}") from error
        names = {*manifest.files}
        # A settings file with a non-standard name would be shadowed by the existing one.
        if SETTINGS_FILE not in names and (matches := sorted(filter(is_settings_file_name, names))):
            (staging / matches[0]).rename(staging / SETTINGS_FILE)
            names.add(SETTINGS_FILE)
        existing = {name for name in names if (directory / name).exists()}
        existing |= {p.name for pattern in (_OLD_HISTORY, PENDING) for p in directory.glob(pattern)}
        if existing and not replace:
            raise TonewatchError(
                f"{directory} already holds data ({', '.join(sorted(existing)[:4])}). To replace "
                "it with the backup's, add --replace; or give another --data-dir"
            )
        if (has_alert := _has_waiting_alert(directory)) and can_acknowledge:
            raise TonewatchError(BLOCKED_REASON)
        removed_contacts = apply_tombstones(staging, directory)
        (staging / _OLD_HISTORY_MARKER).touch()
        for path in staging, *staging.rglob("*"):
            set_owner(path, get_owner(directory))
        sync_directory(staging)
        shutil.rmtree(directory / PENDING, ignore_errors=True)
        staging.rename(directory / PENDING)
    sync_directory(directory)
    return StagedBackup(manifest.time, removed_contacts, has_alert)


def is_blocked(directory: Path) -> bool:
    """Whether an alert was raised after the backup was staged. A restore that has begun goes on."""
    has_begun = not (directory / PENDING / _OLD_HISTORY_MARKER).exists()
    return not has_begun and _has_waiting_alert(directory)


def is_ready(directory: Path) -> bool:
    return is_pending(directory) and not is_blocked(directory)


def discard_pending(directory: Path) -> None:
    with tempfile.TemporaryDirectory(".partial", ".", directory) as temporary_directory:
        (directory / PENDING).rename(Path(temporary_directory, PENDING))  # Atomic, unlike rmtree.


def is_pending(directory: Path) -> bool:
    return os.path.isdir(directory / PENDING)


def apply_pending(directory: Path) -> None:
    """Move the pending files into `directory`. It can be repeated after an interruption."""
    pending = directory / PENDING
    if (pending / _OLD_HISTORY_MARKER).exists():
        for path in directory.glob(_OLD_HISTORY):
            path.unlink()
        sync_directory(directory)
        (pending / _OLD_HISTORY_MARKER).unlink()
        sync_directory(pending)
    for path in sorted(pending.rglob("*")):
        target = directory / path.relative_to(pending)
        if path.is_dir():
            target.mkdir(0o700, exist_ok=True)
            set_owner(target, get_owner(directory))
        else:
            path.replace(target)
    sync_directory(directory)
    shutil.rmtree(pending)


def _has_waiting_alert(directory: Path) -> bool:
    """Data that cannot be read has no alerts: its damage may be the reason for the restore."""
    alerts = []
    with suppress(OSError, TonewatchError):
        for monitor in read_roster(directory).monitors:
            answered_ids = {pending.id for pending in monitor.pending}
            alerts += [item.alert for item in monitor.alerts if item.alert.id not in answered_ids]
    if (directory / HISTORY_FILE).exists():
        with closing(Database(directory / HISTORY_FILE, read_only=True)) as database:
            alerts += [alert for bed in load_previous_run(database).beds for alert in bed.alerts]
    return any(alert.is_waiting_distress for alert in alerts)
