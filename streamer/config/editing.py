"""Edits the settings file, preserving its comments, layout and file attributes."""

import codecs
import copy
import errno
import os
import re
import stat
import tomllib
from collections.abc import Callable, Mapping, MutableMapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from streamer.config.hours import parse_hours
from streamer.config.settings import (
    FILE_NAME,
    KEYS,
    Settings,
    find_settings_file,
    load_settings,
    match_name,
    normalize_key,
)
from streamer.config.toml_layout import HeaderComments, rename_subtable, update_list
from streamer.errors import TonewatchError
from streamer.protocol.details import describe_error
from streamer.protocol.refusals import Refusal
from streamer.system.private_file import get_owner, open_atomic
from streamer.text import normalize_name, read_text

type Table = MutableMapping[str, Any]
type Edit = Callable[[Table], None]  # It must treat plain dicts and tomlkit tables alike.

_EMPTY_CONTACT_HEADER = re.compile(
    r"""(?mi)^[ \t]*\[\[\W*contacts\W*?\]\].*\n(?=(?:[ \t]*(?:#.*)?\n)*[ \t]*(?:\[|\Z))"""
)


@dataclass(frozen=True)
class Draft:
    """A validated change that is not yet saved."""

    path: Path
    original_text: str
    text: str
    before: Settings  # The file's current settings, including any manual edits.
    after: Settings

    def check_complete(self, known_text: str, running: Settings) -> None:
        """Refuse a file that was truncated since it held `known_text`, or that lost a route."""
        is_truncated = known_text.startswith(self.original_text) and (
            tomllib.loads(known_text) != tomllib.loads(self.original_text)
        )
        if is_truncated or not _get_route_names(running) <= _get_route_names(self.before):
            raise Refusal("settings_truncated", path=str(self.path))

    def save(self) -> None:
        """Replace the file atomically, keeping its symlink, owner, mode, BOM and line endings."""
        path, data = self.path.resolve(), self.text.encode()
        mode, owner, has_secrets = 0o600, None, self.after.contacts or self.after.bed_inputs
        try:
            if path.exists():
                if not path.is_file():
                    raise OSError(errno.EINVAL, "it is not a regular file")
                mode, owner = stat.S_IMODE(path.stat().st_mode), get_owner(path)
                if not (mode & 0o222 and os.access(path, os.W_OK)):
                    raise OSError(errno.EACCES, "it is read-only")
                original = path.read_bytes()
                data = data.replace(b"\n", b"\r\n") if b"\r\n" in original else data
                data = codecs.BOM_UTF8 * original.startswith(codecs.BOM_UTF8) + data
            with open_atomic(path, owner) as file:
                file.write(data)
                with suppress(PermissionError):  # FAT has no file modes.
                    os.fchmod(file.fileno(), mode & ~0o007 if has_secrets else mode)
        except OSError as error:
            raise Refusal("unwritable", path=str(self.path), **describe_error(error)) from error


@dataclass(frozen=True)
class SettingsFile:
    config: Path | None
    flags: Mapping[str, Any]
    default_dir: Path

    @property
    def fixed_keys(self) -> list[str]:
        """The keys that a command-line flag overrides."""
        return [key for key in KEYS if self.flags.get(key) is not None]

    def load(self) -> Settings:
        return load_settings(self.config, self.flags, self.default_dir)

    def load_for_edit(self) -> Settings:
        try:
            return self.load()
        except TonewatchError as error:
            raise Refusal("settings_mistake", str(error), **describe_error(error)) from error

    def create_draft(self, edit: Edit, rewrite_text: Callable[[str], str] = str) -> Draft:
        """`rewrite_text` is applied first, for a change that tomlkit cannot make in place."""
        before, path, original_text = self.load_for_edit(), self._find_path(), self.read_text()
        text = apply_edit(rewrite_text(original_text), edit, path)
        after = load_settings(path, self.flags, self.default_dir, text)
        return Draft(path, original_text, text, before, after)

    def read_text(self) -> str:
        return read_text(path) if (path := self._find_path()).is_file() else ""

    def _find_path(self) -> Path:
        return self.config or find_settings_file(self.default_dir) or self.default_dir / FILE_NAME


def _get_route_names(settings: Settings) -> set[str]:
    endpoints = {key for key in ("webhook_url", "heartbeat_url") if getattr(settings, key)}
    return endpoints | {f"contact {contact.name}" for contact in settings.contacts}


def apply_edit(text: str, edit: Edit, path: Path) -> str:
    """The result is parsed again and verified, in case tomlkit mishandles an unusual layout."""
    import tomlkit

    with suppress(ValueError, tomlkit.exceptions.TOMLKitError):
        edit(expected := tomllib.loads(text))
        comments, text = HeaderComments(), text.removesuffix("\n") + "\n" if text else ""
        edit(document := tomlkit.parse(comments.detach(text)))
        text = _EMPTY_CONTACT_HEADER.sub("", comments.attach(tomlkit.dumps(document)))
        if _drop_empty_values(tomllib.loads(text)) == _drop_empty_values(expected):
            return text
    raise Refusal("uneditable", path=str(path))


def set_values(table: Table, values: Mapping[str, Any]) -> None:
    """A value of None removes the key, which restores its default."""
    for key, value in values.items():
        previous = table.get(raw_key := _find_raw_key(table, key))
        if value is None:
            table.pop(raw_key, None)
        elif isinstance(value, list) and isinstance(previous, list):
            update_list(previous, value, _normalize_item)
        elif value != previous:
            table[raw_key] = copy.copy(value)


def merge_lists(values: Mapping[str, Any], shown: object, current: object) -> dict[str, Any]:
    """Return `values`, with the manual edits that made each list of `shown` that of `current`."""
    merged = dict(values)
    for key, value in values.items():
        shown_items, current_items = getattr(shown, key), getattr(current, key)
        if isinstance(shown_items, tuple) and shown_items != current_items:
            items = value if isinstance(value, list) else [value] if value else []
            removed = {*map(_normalize_item, shown_items)} - {*map(_normalize_item, items)}
            known = {*map(_normalize_item, shown_items + current_items)}
            merged[key] = [
                *(str(item) for item in current_items if _normalize_item(item) not in removed),
                *(item for item in items if _normalize_item(item) not in known),
            ]
    return merged


def set_bed_values(document: Table, bed: str, values: Mapping[str, Any]) -> None:
    beds = document.get(beds_key := _find_raw_key(document, "beds"))
    new_table = {key: value for key, value in values.items() if value is not None}
    if beds is None:
        document[beds_key] = {bed: new_table}
    elif (name := _find_raw_key(beds, bed, normalize_name)) not in beds:
        beds[name] = new_table
    else:
        set_values(beds[name], values)


def rename_bed_table(text: str, old_name: str, new_name: str) -> str:
    document = tomllib.loads(text)
    beds = document.get(beds_key := _find_raw_key(document, "beds"), {})
    if new_name == old_name:
        return text
    if match_name(new_name, set(map(normalize_name, beds)) - {old_name}):
        raise Refusal("other_rules", name=new_name)  # A removed bed may leave its table.
    return rename_subtable(text, beds_key, _find_raw_key(beds, old_name, normalize_name), new_name)


def rename_primary_bed(document: Table, old_name: str, new_name: str) -> None:
    """Change `bed`, and the name in each contact's `beds`."""
    set_values(document, {"bed": new_name})
    for contact in document.get(_find_raw_key(document, "contacts"), []):
        value = contact.get(raw_key := _find_raw_key(contact, "beds"), [])
        is_list = isinstance(value, list)
        names = [normalize_name(str(name)) for name in (value if is_list else [value])]
        if (match := match_name(old_name, names)) and is_list:
            value[names.index(match)] = new_name
        elif match:
            contact[raw_key] = new_name


def add_contact(document: Table, values: Mapping[str, Any]) -> None:
    if contacts := document.get(key := _find_raw_key(document, "contacts")):
        contacts.append(dict(values))
    else:
        document.pop(key, None)
        document[key] = [dict(values)]


def change_contact(document: Table, name: str, values: Mapping[str, Any]) -> None:
    contacts, index = _find_contact(document, name)
    set_values(contacts[index], values)


def move_contact(document: Table, name: str, new_index: int) -> None:
    contacts, index = _find_contact(document, name)
    contacts.insert(new_index, contacts.pop(index))


def remove_contact(document: Table, name: str) -> None:
    from tomlkit.items import AoT

    contacts, index = _find_contact(document, name)
    if isinstance(contacts, AoT):  # Emptying the table keeps the comments around its keys.
        set_values(contacts[index], dict.fromkeys(map(normalize_key, contacts[index])))
    else:
        del contacts[index]


def _find_contact(document: Table, name: str) -> tuple[Any, int]:
    contacts = document.get(_find_raw_key(document, "contacts"), [])
    for index, table in enumerate(contacts):
        if normalize_name(table[_find_raw_key(table, "name")]) == normalize_name(name):
            return contacts, index
    raise Refusal("no_contact", name=name)


def _find_raw_key(table: Table, key: str, normalize: Callable[[str], str] = normalize_key) -> str:
    """Return `key` as it is spelt in `table`, or unchanged if it is absent."""
    return next((raw_key for raw_key in table if normalize(raw_key) == key), key)


def _normalize_item(item: object) -> str:
    """Return a key that is equal for each spelling of one range of hours, bed or kind."""
    with suppress(Refusal):
        return str(*parse_hours("hours", str(item), 24))
    return normalize_name(str(item)).casefold()


def _drop_empty_values(table: Table) -> dict[str, Any]:
    return {key: value for key, value in table.items() if value not in ([], {})}
