"""Finds the dashboard and the shipped model."""

from pathlib import Path


def get_bundled_path(name: str) -> Path:
    """Return `web` or `models`: inside the package when installed, beside it in a checkout."""
    package = Path(__file__).parent
    return package / name if (package / name).is_dir() else package.parent / name
