"""Reads, normalises and escapes user-supplied text."""

import re
import unicodedata
from pathlib import Path

from streamer.errors import TonewatchError


def read_text(path: Path) -> str:
    """Return a UTF-8 file's text, with any line endings and with or without a BOM."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line_number = len(error.object[: error.end].splitlines())
        raise TonewatchError(
            f"{path}: line {line_number} is not UTF-8 text; save it as UTF-8"
        ) from error
    except OSError as error:
        raise TonewatchError(f"{path}: {error.strerror}") from error


def is_printable(character: str) -> bool:
    """Accept printable characters, joiners and spaces; reject controls and surrogates."""
    category = unicodedata.category(character)
    return character.isprintable() or category == "Zs" or character in "\u200c\u200d"


def normalize_name(name: str) -> str:
    """Return `name` in NFC, trimmed, with each run of spaces replaced by one U+0020."""
    spaced = "".join(" " if unicodedata.category(c) == "Zs" else c for c in name)
    return re.sub(" +", " ", unicodedata.normalize("NFC", spaced)).strip()


def escape_line(text: str) -> str:
    """Escape line breaks and control codes, for a log or a terminal."""
    return "".join(c if is_printable(c) else ascii(c)[1:-1] for c in text)


def escape_formula(value: object) -> object:
    """Return a CSV cell that a spreadsheet will not run as a formula."""
    is_formula = isinstance(value, str) and value.lstrip(" ").startswith(
        ("=", "+", "-", "@", "\t", "\r")
    )
    return f"'{value}" if is_formula else value
