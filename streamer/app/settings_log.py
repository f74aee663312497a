"""Detects which settings have changed since they were last applied, for the history."""

import contextlib
import hashlib
import json

from streamer.config.settings import KEYS, Contact, Overrides, Settings
from streamer.protocol.codec import DecodeError, parse_object
from streamer.storage.changes import Action
from streamer.system.private_file import write_private_file

FILE_NAME = "settings-in-force.json"
SETTINGS_FILE_ACTOR = "settings file"  # The `by` of a manual edit.


def detect_changed_settings(settings: Settings, time: float, by: str) -> list[Action]:
    """Return an action for each key that differs from the previous call. It does file I/O.

    Some values are secrets, so the file holds only digests and the actions hold only keys.
    """
    path, previous = settings.data_dir / FILE_NAME, None
    current = {key: _compute_digest(getattr(settings, key)) for key in KEYS}
    with contextlib.suppress(OSError, DecodeError):
        previous = parse_object(path.read_bytes())
    if previous != current:
        with contextlib.suppress(OSError):  # The history writer reports a failing disk.
            write_private_file(path, json.dumps(current))
    changed = [key for key in KEYS if previous and previous.get(key, current[key]) != current[key]]
    return [Action(bed="", time=time, action="settings", by=by, id=key) for key in changed]


def _list_contact_values(contact: Contact) -> tuple[object, ...]:
    """Without a duty, a contact keeps the digest that release 0.2 stored."""
    duty = contact.hours, contact.beds, contact.kinds
    return (
        contact.name,
        contact.url,
        contact.after_seconds,
        contact.language,
        *(duty if any(duty) else ()),
    )


def _include_urls(item: object) -> object:
    """The `repr` of a contact or of a bed's table omits its URL."""
    if isinstance(item, Contact):
        return _list_contact_values(item)
    return (item, item.input) if isinstance(item, Overrides) and item.input else item


def _compute_digest(value: object) -> str:
    """Stored digests depend on the `repr` of `Hours` and `Overrides`."""
    if isinstance(value, tuple):
        value = list(map(_include_urls, value))
    return hashlib.sha256(repr(value).encode(errors="replace")).hexdigest()[:8]
