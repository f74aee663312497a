"""Declares, loads and validates the settings: defaults, then one TOML file, then flags."""

import functools
import logging
import os
import re
import socket
import tomllib
from collections.abc import Callable, Collection, Mapping
from dataclasses import MISSING, dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from streamer.bundled import get_bundled_path
from streamer.config.hours import Hours, find_span, get_longest_run_minutes, parse_hours
from streamer.config.origins import normalize_origin
from streamer.config.stream_urls import check_stream_url, has_host
from streamer.errors import TonewatchError
from streamer.protocol.messages import DISTRESS, TECHNICAL
from streamer.protocol.refusals import Refusal
from streamer.text import escape_line, is_printable, normalize_name, read_text

log = logging.getLogger(__name__)

FILE_NAME = "settings.toml"
DEFAULT_BED = "local"
MAX_NAME_LENGTH = 64
MAX_CONTACTS = 20
MAX_VISIT_HOURS = 12
SENSITIVITY_NAMES = ("low", "normal", "high")
KINDS = (DISTRESS, TECHNICAL)


@dataclass(frozen=True)
class Declaration:
    """The constraints on a setting. Without any, it is a non-empty string."""

    range: tuple[int, int] | None = None
    is_integer: bool = False
    choices: tuple[str, ...] = ()
    schemes: tuple[str, ...] = ()
    is_list: bool = False  # Of `choices`, or else of bed names.
    is_path: bool = False
    is_boolean: bool = False
    max_hours: int = 0  # Makes it a list of daily ranges, each at most this long.
    is_secret: bool = False  # It may contain a password, so it is never printed or logged.
    is_live: bool = False  # A running server applies a new value.


def setting(default: Any = MISSING, **constraints: Any) -> Any:
    declaration = Declaration(**constraints)
    metadata = {"declaration": declaration}
    return field(default=default, repr=not declaration.is_secret, metadata=metadata)


@dataclass(frozen=True)
class Overrides:
    """One `[beds."NAME"]` table."""

    bed: str
    values: dict[str, Any]
    input: str | None = field(default=None, repr=False)  # A stream's URL, with any password.


@dataclass(frozen=True, kw_only=True)
class BedSettings:
    """The settings that control alerts."""

    sensitivity: str = setting("normal", choices=SENSITIVITY_NAMES, is_live=True)
    reminder_seconds: float = setting(120.0, range=(10, 3600), is_live=True)
    dead_input_seconds: float = setting(8.0, range=(1, 86_400), is_live=True)
    alert_calling: bool = setting(True, is_boolean=True, is_live=True)
    alert_coughing: bool = setting(False, is_boolean=True, is_live=True)
    alert_noise: bool = setting(False, is_boolean=True, is_live=True)
    voice_hours: tuple[Hours, ...] = setting((), max_hours=24, is_live=True)
    visitors_hours: tuple[Hours, ...] = setting((), max_hours=MAX_VISIT_HOURS, is_live=True)
    monitoring_hours: tuple[Hours, ...] = setting((), max_hours=24, is_live=True)
    alert_smoke_alarm: bool = setting(True, is_boolean=True, is_live=True)
    beds: tuple[Overrides, ...] = setting((), is_live=True)

    @property
    def bed_inputs(self) -> dict[str, str]:
        """The URL of each bed that listens to a stream."""
        return {table.bed: table.input for table in self.beds if table.input}

    def is_alert_enabled(self, cause: str, time: float | None = None) -> bool:
        """Whether a finding of `cause` raises an alert. `time` is None if the clock is not set."""
        if cause == "voice":
            return bool(self.voice_hours if time is None else find_span(self.voice_hours, time))
        return getattr(self, f"alert_{cause}", True)

    def get_bed_settings(self, name: str) -> BedSettings:
        return replace(self, **self.get_overrides(name))

    def get_overrides(self, name: str) -> dict[str, Any]:
        table_name = self.get_table_name(name)
        return next((table.values for table in self.beds if table.bed == table_name), {})

    def get_table_name(self, name: str) -> str:
        """Return the name of the table that holds, or would hold, the overrides of bed `name`."""
        return self._find_table(name := normalize_name(name)) or name

    def _find_table(self, name: str) -> str | None:
        return match_name(name, [table.bed for table in self.beds])


@dataclass(frozen=True, kw_only=True)
class Contact:
    name: str = setting()
    url: str = setting(is_secret=True)
    after_seconds: float = setting(0.0, range=(0, 86_400))  # Since the alert was raised.
    language: str | None = setting(None)
    # Each of these is unrestricted while it is empty.
    hours: tuple[Hours, ...] = setting((), max_hours=24)
    beds: tuple[str, ...] = setting((), is_list=True)
    kinds: tuple[str, ...] = setting((), is_list=True, choices=KINDS)


_HTTP = ("http", "https")


@dataclass(frozen=True, kw_only=True)
class Settings(BedSettings):
    data_dir: Path = setting(is_path=True)
    bed: str | None = setting(None)
    device: str | None = setting(None)
    model: Path | None = setting(None, is_path=True)
    host: str = setting("127.0.0.1")
    port: int = setting(8765, range=(0, 65_535), is_integer=True)
    tls: str | None = setting(None, choices=("auto",))
    tls_cert: Path | None = setting(None, is_path=True)
    tls_key: Path | None = setting(None, is_path=True)
    allowed_origins: tuple[str, ...] = setting(())
    retention_days: float = setting(30.0, range=(1, 3650))
    language: str | None = setting(None)
    contacts: tuple[Contact, ...] = setting((), is_live=True)
    webhook_url: str | None = setting(None, schemes=_HTTP, is_secret=True, is_live=True)
    webhook_repeat_seconds: float = setting(30.0, range=(1, 3600), is_live=True)
    heartbeat_url: str | None = setting(None, schemes=_HTTP, is_secret=True, is_live=True)
    heartbeat_seconds: float = setting(30.0, range=(1, 3600), is_live=True)
    mqtt: str | None = setting(None, schemes=("mqtt", "mqtts"), is_secret=True)
    mqtt_ca: Path | None = setting(None, is_path=True)
    # GPIO 0 to 8 are pulled high by default, which could hold the relay with nothing running.
    relay_pin: int | None = setting(None, range=(9, 27), is_integer=True)
    ingest_max_speed: float = setting(50.0, range=(2, 10_000))

    @property
    def primary_bed(self) -> str:
        """The name of the bed that this machine's own microphone or input file feeds."""
        return self.bed or (_get_host_name() if self.mqtt else DEFAULT_BED)

    def get_table_name(self, name: str) -> str:
        """An unnamed bed keeps its table when enabling or disabling MQTT renames it."""
        name = normalize_name(name)
        table = self._find_aliased_table(name) if name == self.primary_bed else None
        return table or super().get_table_name(name)

    def find_orphaned_table(self, previous_name: str) -> str | None:
        """Return the primary bed's table under `previous_name`, if its rules no longer apply."""
        previous_name = normalize_name(previous_name)
        table = self._find_aliased_table(previous_name)
        if previous_name == self.primary_bed or not table:
            return None
        is_equivalent = self.get_bed_settings(table) == self.get_bed_settings(self.primary_bed)
        return None if is_equivalent else table

    def _find_aliased_table(self, name: str) -> str | None:
        """The two default names of an unnamed bed are aliases."""
        aliases = DEFAULT_BED, _get_host_name()
        candidates = (name, *aliases) if name in aliases else (name,)
        return next(filter(None, map(self._find_table, candidates)), None)


def match_name(name: str, candidates: Collection[str]) -> str | None:
    """Return `name` if it is in `candidates`, or else the first that differs only in case."""
    matches = (candidate for candidate in candidates if candidate.casefold() == name.casefold())
    return name if name in candidates else next(matches, None)


@functools.cache  # A bed keeps its name until the next start, even if the host is renamed.
def _get_host_name() -> str:
    return normalize_name(socket.gethostname())


def _get_declarations(cls: Any) -> dict[str, Declaration]:
    return {member.name: member.metadata["declaration"] for member in fields(cls)}


DECLARATIONS = _get_declarations(Settings)
KEYS = tuple(DECLARATIONS)
BED_DECLARATIONS = {k: v for k, v in _get_declarations(BedSettings).items() if k != "beds"}
CONTACT_DECLARATIONS = _get_declarations(Contact)


def load_settings(
    config: Path | None, flags: Mapping[str, Any], default_dir: Path, text: str | None = None
) -> Settings:
    """`config` defaults to the data directory's file. `text` replaces that file's content."""
    flag_values = {
        key: _parse_value(key, flags[key], DECLARATIONS[key], Path())
        for key in KEYS
        if flags.get(key) is not None
    }
    config = config or find_settings_file(flag_values.get("data_dir", default_dir))
    file_values = _read_file(config, text) if config else {}
    values: dict[str, Any] = {"data_dir": default_dir, **file_values, **flag_values}
    values["beds"] = tuple(  # Flags also take precedence over a bed's table.
        replace(table, values={k: v for k, v in table.values.items() if k not in flag_values})
        for table in values.get("beds", ())
    )
    settings = Settings(**values)
    if bool(settings.tls_cert) != bool(settings.tls_key):
        raise TonewatchError("TLS needs both tls_cert and tls_key")
    if settings.tls and settings.tls_cert:
        raise TonewatchError('tls = "auto" makes its own certificate; remove it or tls_cert')
    return settings


def is_settings_file_name(name: str) -> bool:
    """An editor may have changed the case or appended an extension."""
    return name.lower() in (FILE_NAME, f"{FILE_NAME}.txt", f"{FILE_NAME}.toml")


def find_settings_file(directory: Path) -> Path | None:
    standard_path = directory / FILE_NAME
    try:
        paths = sorted(path for path in directory.iterdir() if is_settings_file_name(path.name))
    except OSError:
        paths = [standard_path] if os.path.exists(standard_path) else []
    if not paths:
        return None
    selected = standard_path if standard_path in paths else paths[0]
    for path in paths:
        if path != selected:
            log.warning("%s is ignored, as there is also %s", escape_line(str(path)), selected.name)
        elif path.name != FILE_NAME:
            log.warning("%s is used as %s; rename it", escape_line(str(path)), FILE_NAME)
    return selected


def check_bed_name(name: str) -> str:
    return check_name(name, "a bed's")


def check_name(name: str, owner: str) -> str:
    """Return `name` normalised. `owner` is a possessive for the error message."""
    name = normalize_name(name)
    if not name or len(name) > MAX_NAME_LENGTH or not all(map(is_printable, name)):
        reason = f"{owner} name must have 1 to {MAX_NAME_LENGTH} printable characters"
        raise Refusal("bad_name", reason, most=str(MAX_NAME_LENGTH))
    return name


def check_visit_length(ranges: Collection[Hours]) -> None:
    """Only a request is refused: a monitor must still start with a file that it accepted before."""
    if get_longest_run_minutes(ranges, max_gap_minutes=15) > 60 * MAX_VISIT_HOURS:
        raise Refusal("long_hours", most=str(MAX_VISIT_HOURS))


def normalize_key(key: str) -> str:
    return key.lower().replace("-", "_")


def parse_bed_settings(table: Mapping[str, Any]) -> BedSettings:
    declarations = _get_declarations(BedSettings)
    if server_keys := table.keys() & (DECLARATIONS.keys() - declarations.keys()):
        raise TonewatchError(f"{min(server_keys)} is not a setting of a bed")
    return BedSettings(**_parse_table(table, declarations, Path()))


def parse_contacts(tables: Any) -> tuple[Contact, ...]:
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise TonewatchError("each contact must begin with the line [[contacts]]")
    if len(tables) > MAX_CONTACTS:
        raise Refusal("too_many_contacts", most=str(MAX_CONTACTS))
    contacts: dict[str, Contact] = {}
    for number, table in enumerate(tables, 1):
        try:
            values = _parse_table(table, CONTACT_DECLARATIONS, Path())
            if not {"name", "url"} <= values.keys():
                raise TonewatchError("it needs a name and a url")
            if (name := check_name(values["name"], "its")) in contacts:
                raise TonewatchError(f"another contact is named {name!r} too")
        except TonewatchError as error:
            raise TonewatchError(f"contact {number}: {error}") from error
        contacts[name] = replace(Contact(**values), name=name)
    return tuple(contacts.values())


def check_contact_values(values: Mapping[str, Any]) -> None:
    """Raise the error of an invalid value, without the file's name. None is a valid default."""
    table = {key: value for key, value in values.items() if value is not None}
    _parse_table(table, CONTACT_DECLARATIONS, Path())


def _read_file(path: Path, text: str | None) -> dict[str, Any]:
    text = read_text(path) if text is None else text
    try:
        return _parse_table(tomllib.loads(text), DECLARATIONS, path.parent)
    except (TonewatchError, ValueError, RecursionError) as error:
        raise TonewatchError(f"{path}: {error}") from error


def _parse_table(
    table: Mapping[str, Any], declarations: Mapping[str, Declaration], base_directory: Path
) -> dict[str, Any]:
    values = {}
    for raw_key, value in table.items():
        key = normalize_key(raw_key)
        if key not in declarations and key in KEYS:
            table_name = "[beds] table" if declarations is BED_DECLARATIONS else "[[contacts]]"
            raise TonewatchError(f"{key} must stand above the first {table_name}")
        if key == "input":
            raise TonewatchError('input belongs in a bed\'s table, such as [beds."Room 4"], once')
        if key not in declarations:
            import difflib

            hints = (f"; is it {name}?" for name in difflib.get_close_matches(key, declarations, 1))
            raise TonewatchError(f"unknown key {raw_key!r}{''.join(hints)}")
        if key in values:
            raise TonewatchError(f"{key} is set twice")
        values[key] = _parse_value(key, value, declarations[key], base_directory)
    return values


def _parse_beds(tables: Any) -> tuple[Overrides, ...]:
    if not isinstance(tables, dict) or not all(isinstance(t, dict) for t in tables.values()):
        raise TonewatchError('a bed\'s own settings must begin with a line like [beds."Room 4"]')
    beds: dict[str, Overrides] = {}
    for raw_name, table in tables.items():
        try:
            if (name := check_bed_name(raw_name)) in beds:
                raise TonewatchError("it has two tables")
            rules = dict(table)
            input_key = next((key for key in rules if normalize_key(key) == "input"), None)
            url = check_stream_url(rules.pop(input_key)) if input_key else None
            beds[name] = Overrides(name, _parse_table(rules, BED_DECLARATIONS, Path()), url)
        except TonewatchError as error:
            raise TonewatchError(f"bed {raw_name!r}: {error}") from error
    return tuple(beds.values())


def _parse_language(text: str) -> str:
    language = text.strip().lower().replace("_", "-")
    if not re.fullmatch("[a-z]{2,3}(-[a-z0-9]{2,4})?", language):
        raise TonewatchError(f"language must be a code such as en or pt, not {text!r}")
    if not (get_bundled_path("web") / f"{language.partition('-')[0]}.json").exists():
        log.warning("Tonewatch has no translation for language %r, so it uses English", language)
    return language


def _parse_origins(value: Any) -> tuple[str, ...]:
    sites = [value] if isinstance(value, str) else value
    if not isinstance(sites, list) or not all(isinstance(site, str) for site in sites):
        raise TonewatchError('allowed_origins must be a list, such as ["https://desk.local:8123"]')
    try:
        return tuple(map(normalize_origin, sites))
    except TonewatchError as error:
        raise TonewatchError(f"allowed_origins: {error}") from error


_STRUCTURE_PARSERS: dict[str, Callable[[Any], object]] = {
    "allowed_origins": _parse_origins,
    "contacts": parse_contacts,
    "beds": _parse_beds,
}


def _parse_value(key: str, value: Any, declaration: Declaration, base_directory: Path) -> Any:
    if declaration.is_list:
        items = value if isinstance(value, list) else [value]
        item_key = key if declaration.choices else "bed"
        item_type = replace(declaration, is_list=False)
        return tuple(dict.fromkeys(_parse_value(item_key, i, item_type, Path()) for i in items))
    if key in _STRUCTURE_PARSERS:
        return _STRUCTURE_PARSERS[key](value)
    if declaration.max_hours:
        return parse_hours(key, value, declaration.max_hours)
    if declaration.is_boolean:
        if not isinstance(value, bool):
            raise TonewatchError(f"{key} must be true or false, without quotes, not {value!r}")
        return value
    if declaration.range:
        minimum, maximum = declaration.range
        types = (int,) if declaration.is_integer else (int, float)
        if type(value) not in types or not minimum <= value <= maximum:
            raise TonewatchError(
                f"{key} must be a number from {minimum} to {maximum}, without quotes, not {value!r}"
            )
        return value
    if key in ("bed", "device") and type(value) is int:
        value = str(value)
    if not isinstance(value, str) or not value.strip() or "\0" in value:
        raise TonewatchError(f"{key} must be text in quotes, and not empty")
    if key == "language":
        return _parse_language(value)
    if declaration.is_path:
        return base_directory / os.path.expanduser(value)
    if (schemes := declaration.schemes) and not _is_url(value.strip(), schemes):
        raise TonewatchError(f"{key} must be a URL that starts with {':// or '.join(schemes)}://")
    if (choices := declaration.choices) and (value := value.strip().lower()) not in choices:
        raise TonewatchError(f"{key} must be one of {', '.join(choices)}, not {value!r}")
    return check_bed_name(value) if key == "bed" else value.strip()


def _is_url(text: str, schemes: tuple[str, ...]) -> bool:
    return text.partition("://")[0].lower() in schemes and has_host(text)
