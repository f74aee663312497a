"""Writes the options of `script/install` to a data directory, keeping all other settings."""

import re
import shlex
import tomllib
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from streamer.config.editing import apply_edit, set_values
from streamer.config.settings import (
    FILE_NAME,
    Settings,
    find_settings_file,
    load_settings,
    normalize_key,
)
from streamer.errors import TonewatchError
from streamer.storage.database import FILE_NAME as HISTORY_FILE
from streamer.system.private_file import write_private_file
from streamer.text import read_text

NETWORK_DEFAULTS = {"host": "0.0.0.0", "tls": "auto"}


def write_initial_settings(
    directory: Path, values: Mapping[str, str | int], template: Path | None
) -> Settings:
    """Only a new installation gets `NETWORK_DEFAULTS`: an update must keep a monitor's address."""
    path = find_settings_file(directory) or directory / FILE_NAME
    original = read_text(path) if path.exists() else ""
    load_settings(template, {}, directory)
    text = read_text(template) if template else original
    if template or not (path.exists() or (directory / HISTORY_FILE).exists()):
        keys = set(map(normalize_key, tomllib.loads(text)))
        keys |= {"tls"} if "tls_cert" in keys else set()
        values = {k: v for k, v in NETWORK_DEFAULTS.items() if k not in keys} | {**values}
    load_settings(template, values, directory)  # Reports an invalid value as an option.
    if (text := set_toml_values(text, values) if values else text) != original:
        write_private_file(path, text)
    return load_settings(None, {}, directory)


def set_toml_values(text: str, values: Mapping[str, str | int]) -> str:
    return apply_edit(text, partial(set_values, values=values), Path(FILE_NAME))


def read_environment(path: Path) -> dict[str, str]:
    """Parse a systemd EnvironmentFile."""
    try:
        assignments = shlex.split(read_text(path), comments=True) if path.exists() else []
        return dict(assignment.split("=", 1) for assignment in assignments)
    except ValueError as error:
        raise TonewatchError(f'{path}: each line must look like NAME="value"') from error


def write_environment(path: Path, values: Mapping[str, str]) -> None:
    quoted = {key: re.sub(r'["\\]', r"\\\g<0>", value) for key, value in values.items()}
    write_private_file(path, "".join(f'{key}="{value}"\n' for key, value in quoted.items()))
