"""Checks and amends a backup's files in `staging`, before they replace those in `directory`."""

from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from streamer.analysis import Model
from streamer.config import editing
from streamer.config.settings import load_settings
from streamer.domain.state import BedState
from streamer.errors import TonewatchError
from streamer.notifications.channel import create_channels
from streamer.server import tokens
from streamer.server.listener import create_listener, load_tls_context
from streamer.storage.changes import Entry, create_record
from streamer.storage.database import FILE_NAME as HISTORY_FILE
from streamer.storage.database import Database
from streamer.storage.reader import list_records
from streamer.storage.recovery_markers import RecoveryMarkers
from streamer.storage.restart import load_previous_run
from streamer.storage.store import Store
from streamer.system.data_directory import find_running_server
from streamer.system.tls import create_client_context
from streamer.system.tombstones import has_tombstone


def check_settings(staging: Path, directory: Path) -> None:
    """Raise `TonewatchError` for whatever in the backup's settings would stop a server's start."""

    def resolve_path(path: Path | None) -> Path | None:
        """Return where the file that `path` will name after the restore is now."""
        if path and path.is_relative_to(staging):
            path = directory / path.relative_to(staging)
        if path and path.is_relative_to(directory):
            staged_path = staging / path.relative_to(directory)
            return staged_path if staged_path.exists() else path
        return path

    staging, directory = staging.absolute(), directory.absolute()
    settings = load_settings(None, {}, staging)
    certificate, key = resolve_path(settings.tls_cert), resolve_path(settings.tls_key)
    load_tls_context(replace(settings, tls_cert=certificate, tls_key=key))
    if settings.mqtt_ca:
        create_client_context(resolve_path(settings.mqtt_ca))
    if settings.model:
        Model.load(resolve_path(settings.model))
    create_channels(settings)
    if find_running_server(directory):  # Otherwise `host` can still be edited before a start.
        create_listener(settings.host, 0).close()


def apply_tombstones(staging: Path, directory: Path) -> list[str]:
    """Remove the tokens, contact addresses and records that were withdrawn in `directory`.

    Return the names of the contacts that the backup loses by that.
    """
    if (staging / tokens.FILE_NAME).exists():
        with suppress(TonewatchError):  # A damaged file admits nobody.
            tokens.remove_revoked(staging, directory)
    if (staging / HISTORY_FILE).exists():
        _remove_erased_records(staging, directory)
    return _replace_withdrawn_contacts(staging, directory)


def _remove_erased_records(staging: Path, directory: Path) -> None:
    pending_erasures = RecoveryMarkers(directory / HISTORY_FILE).get_endings()
    with closing(Database(staging / HISTORY_FILE, read_only=True)) as database:
        records = [stored.record for stored in list_records(database)]
    erased = [r for r in records if has_tombstone(directory, r.key) or pending_erasures.get(r.key)]
    if not erased:
        return
    with closing(Database(directory / HISTORY_FILE, read_only=True)) as database:
        present = load_previous_run(database)
    present_beds = {saved.record.bed for saved in present.beds}
    with closing(Database(staging / HISTORY_FILE)) as database:
        backup, store = load_previous_run(database), Store(database)
        store.erase_records(*erased)
        # An open record also says that its bed is expected, unless that has been removed since.
        empty_records = [
            Entry(create_record(state.bed), BedState(bed=state.bed, source=state.source))
            for record, state, _ in backup.beds
            if record in erased and (record.bed in present_beds or not present.snapshot)
        ]
        if backup.snapshot:
            store.write_changes(empty_records, backup.snapshot)


def _replace_withdrawn_contacts(staging: Path, directory: Path) -> list[str]:
    """Give each contact whose address was withdrawn its present one, or else remove it."""
    file, urls = editing.SettingsFile(None, {}, staging), {}
    with suppress(TonewatchError):
        urls = {item.name: item.url for item in load_settings(None, {}, directory).contacts}
    removed_names = []
    for contact in file.load().contacts:
        if has_tombstone(directory, contact.url):
            edit: editing.Edit = partial(editing.remove_contact, name=contact.name)
            if url := urls.get(contact.name):
                edit = partial(editing.change_contact, name=contact.name, values={"url": url})
            else:
                removed_names.append(contact.name)
            file.create_draft(edit).save()
    return removed_names
