"""Converts between Unix time, used internally, and the ISO 8601 UTC of the wire."""

import functools
from datetime import UTC, datetime, tzinfo
from typing import Annotated
from zoneinfo import ZoneInfo

from streamer.errors import TonewatchError

Time = Annotated[float, "time"]


def format_timestamp(seconds: float) -> str:
    minutes, milliseconds = divmod(round(seconds * 1e6) // 1000, 60_000)
    return f"{_format_minute(minutes)}:{milliseconds / 1000:06.3f}Z"


@functools.lru_cache(16)
def _format_minute(minutes: int) -> str:
    """Cached, because calendar arithmetic would be a quarter of an estimate's encoding cost."""
    return datetime.fromtimestamp(60 * minutes, UTC).isoformat(timespec="minutes")[:-6]


def parse_time(text: str) -> float:
    """Return Unix time. A `text` without a zone is local time."""
    return datetime.fromisoformat(text).timestamp()


def get_time_zone(name: str) -> tzinfo:
    try:
        return UTC if name == "UTC" else ZoneInfo(name)
    except (KeyError, OSError, ValueError, TypeError, ImportError, RecursionError) as error:
        raise TonewatchError(f"there is no time zone named {name!r}") from error
