"""The Tonewatch runtime."""

SAMPLE_RATE = 16_000


def get_version() -> str:
    from importlib import metadata  # It is slow to import, and few commands need it.

    return metadata.version("tonewatch")
