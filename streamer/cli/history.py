"""`export` and `erase`, which open the history whether or not its monitor is running."""

import argparse
import os
import sqlite3
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

from streamer.cli.options import get_settings_file
from streamer.errors import TonewatchError
from streamer.protocol.catalogue import ENGLISH
from streamer.protocol.requests import THIS_MACHINE
from streamer.protocol.times import get_time_zone, parse_time
from streamer.storage.changes import MACHINE_RECORD, Action
from streamer.storage.database import FILE_NAME, Database
from streamer.storage.export import export_records
from streamer.storage.reader import RecordReader, list_records
from streamer.storage.spreadsheet import export_spreadsheet
from streamer.storage.store import Store
from streamer.text import escape_line, normalize_name


def run_export(options: argparse.Namespace) -> None:
    start = _parse_time_option(options.start, "--from", 0)
    end = _parse_time_option(options.end, "--to", 2**40)
    if end < start:
        raise TonewatchError("--to is before --from")
    if options.zone is not None and options.format != "spreadsheet":
        raise TonewatchError("--zone is for --format spreadsheet; the other formats are in UTC")
    zone = None if options.zone is None else get_time_zone(options.zone)
    with _open_history(options, read_only=True) as database:
        records = [
            RecordReader(database, stored.record)
            for stored in list_records(database)
            if options.bed is None
            or normalize_name(options.bed) == normalize_name(stored.record.bed)
        ]
        if options.bed is not None and not records:
            raise TonewatchError(f"the history has no bed named {options.bed!r}")
        if options.bed is None:
            records.append(RecordReader(database, MACHINE_RECORD))
        if options.format == "spreadsheet":
            language = get_settings_file(options).load().language or ENGLISH
            sys.stdout.buffer.writelines(export_spreadsheet(records, start, end, zone, language))
        else:
            export_records(records, start, end, options.format, sys.stdout)


def _parse_time_option(text: str | None, flag: str, default: float) -> float:
    try:
        return default if text is None else parse_time(text)
    except (ValueError, OverflowError) as error:
        raise TonewatchError(f"{flag} {text!r} is not a time like 2027-01-02T07:00") from error


def run_erase(options: argparse.Namespace) -> None:
    with _open_history(options, read_only=False) as database:
        matches = [
            stored
            for stored in list_records(database, with_pending=True)
            if options.record == stored.record_id
            or normalize_name(options.name or "") == normalize_name(stored.record.bed)
        ]
        if not matches:
            raise TonewatchError("the history has no such record; `tonewatch export` shows them")
        if not (ended := [stored for stored in matches if not stored.is_open]):
            raise TonewatchError("that is the current patient's record; New patient erases it")
        user = os.environ.get("SUDO_USER") or os.environ.get("USER")
        by = f"{user} on {THIS_MACHINE}" if user else THIS_MACHINE
        store = Store(database, Path(database.path).parent)
        store.erase_records(*(stored.record for stored in ended))
        for stored in ended:
            action = Action(bed="", time=time.time(), action="erase", by=by, erase=True)
            store.write_action(replace(action, id=str(stored.record_id)))
            print(escape_line(f"Erased record {stored.record_id} of bed {stored.record.bed!r}."))


@contextmanager
def _open_history(options: argparse.Namespace, read_only: bool) -> Iterator[Database]:
    path = get_settings_file(options).load().data_dir / FILE_NAME
    if not path.exists():
        raise TonewatchError(f"there is no history at {path}; give the monitor's --data-dir")
    try:
        with closing(Database(path, read_only)) as database:
            yield database
    except sqlite3.Error as error:
        raise TonewatchError(f"{path}: {error}") from error
