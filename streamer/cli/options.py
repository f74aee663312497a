"""Loads the settings that a command's flags select."""

import argparse
from pathlib import Path

from streamer.config.editing import SettingsFile
from streamer.system.data_directory import get_active_data_directory, get_user_data_directory


def get_settings_file(options: argparse.Namespace, prefer_service: bool = True) -> SettingsFile:
    """With `prefer_service`, the default data directory is the installed service's, if any."""
    flags = vars(options)
    config = Path(flags["config"]) if flags.get("config") else None
    get_default = get_active_data_directory if prefer_service else get_user_data_directory
    return SettingsFile(config, flags, Path(flags.get("data_dir") or get_default()).expanduser())
