"""Turns a failure to load a pretrained model into one error message."""

from collections.abc import Iterator
from contextlib import contextmanager

from streamer.errors import TonewatchError


@contextmanager
def translate_load_errors(description: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The hub's client has no common base for its errors.
        cause = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"
        raise TonewatchError(f"cannot load {description} ({cause})") from error
