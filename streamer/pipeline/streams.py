"""Matches the streams in the settings to the beds that exist."""

from collections.abc import Sequence

from streamer.config.settings import BedSettings


def resolve_stream_urls(settings: BedSettings, bed_names: Sequence[str]) -> dict[str, str]:
    """Return each stream's URL by its bed's name, which may differ from its table's.

    The first of `bed_names` that uses a table gets its stream. An unused table names a new bed.
    """
    if not (urls := settings.bed_inputs):
        return {}
    names = {settings.get_table_name(name): name for name in reversed(bed_names)}
    return {names.get(table, table): url for table, url in urls.items()}
