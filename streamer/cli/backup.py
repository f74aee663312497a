"""`backup` and `restore`."""

import argparse
import errno
import time
from pathlib import Path

from streamer.app import restore
from streamer.app.backup import write_backup
from streamer.cli.options import get_settings_file
from streamer.config.editing import SettingsFile
from streamer.errors import TonewatchError
from streamer.system.data_directory import find_running_server, lock_if_unused
from streamer.text import escape_line

RESTART_TIMEOUT_SECONDS = 90


def run_backup(options: argparse.Namespace) -> None:
    directory, path = get_settings_file(options).load().data_dir, Path(options.file)
    try:
        write_backup(directory, path)
    except OSError as error:
        if error.errno != errno.ENOSPC:
            raise
        raise TonewatchError(f"the disk of {path} is too full for a backup") from error
    status = path.stat()
    print(escape_line(f"{path} holds the data of {directory}, in {status.st_size / 1e6:.1f} MB."))
    print("It has the patients' records and the keys to this monitor, and is not encrypted.")
    if status.st_mode & 0o077:
        print("That disk has no file permissions, so whoever has it can read the backup.")


def run_restore(options: argparse.Namespace) -> None:
    directory = _get_data_directory(get_settings_file(options))
    with lock_if_unused(directory) as is_locked:
        can_acknowledge = not is_locked or _can_start(directory)
        staged = restore.stage_backup(
            Path(options.file), directory, options.replace, can_acknowledge
        )
        if is_locked:
            restore.apply_pending(directory)
    formatted_time = time.strftime("%Y-%m-%d %H:%M", time.localtime(staged.time))
    suffix = "" if is_locked else f" Tonewatch runs again, at {_wait_for_server(directory)}"
    print(escape_line(f"{directory} is as it was on {formatted_time}.{suffix}"))
    for name in staged.removed_contacts:
        print(escape_line(f"The contact {name} was removed after the backup, and stays removed."))
    if staged.discards_alert:
        print("A distress alert was unanswered, and is gone now. Check on the patients.")


def _can_start(directory: Path) -> bool:
    """Whether the present settings would let a server start, and so offer its page."""
    from streamer.app.restore_checks import check_settings

    try:
        check_settings(directory, directory)
    except TonewatchError:
        return False
    return True


def _get_data_directory(file: SettingsFile) -> Path:
    try:
        return file.load().data_dir
    except TonewatchError:  # Damaged settings may be the very reason for the restore.
        if file.config:
            raise
        return file.default_dir


def _wait_for_server(directory: Path) -> str:
    deadline, stable_count = time.monotonic() + RESTART_TIMEOUT_SECONDS, 0
    while time.monotonic() < deadline:
        if restore.is_blocked(directory):
            restore.discard_pending(directory)
            raise TonewatchError(restore.BLOCKED_REASON)
        address = None if restore.is_pending(directory) else find_running_server(directory)
        # The process that moved the files in holds the lock until it restarts.
        stable_count = stable_count + 1 if address else 0
        if address and stable_count == 5:
            return address.url
        time.sleep(0.2)
    if restore.is_pending(directory):
        raise TonewatchError("the running Tonewatch has not applied the backup; restart it")
    raise TonewatchError("the backup is restored, but Tonewatch has not started again; see its log")
