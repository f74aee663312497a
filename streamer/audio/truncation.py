"""Detects unfinished recordings in the formats for which FFmpeg does not report them."""

import os
import re
from enum import Enum, auto
from typing import BinaryIO

WAV_MAGIC = (b"RIFF", b"RF64")
_OGG_PAGE, _OGG_MAX_PAGE_BYTES, _OGG_LAST_PAGE = b"OggS\0", 65_307, 4
_MATROSKA, _MATROSKA_SEGMENT = b"\x1a\x45\xdf\xa3", 0x08538067


class LengthStatus(Enum):
    AS_DECLARED = auto()
    TRUNCATED = auto()
    UNDECLARED = auto()  # The audio may continue past the length in the header.


def check_length(file: BinaryIO) -> LengthStatus:
    if not file.seekable():  # A writer to a pipe cannot seek back to complete its header.
        return LengthStatus.UNDECLARED
    start, size = file.tell(), file.seek(0, os.SEEK_END)
    try:
        magic = _read_at(file, 0, 4)
        if magic in WAV_MAGIC and _wav_exceeds_length(file, size):
            return LengthStatus.UNDECLARED
        if magic == b"OggS" and _is_ogg_truncated(file, size):
            return LengthStatus.TRUNCATED
        if magic == _MATROSKA and _is_matroska_truncated(file, size):
            return LengthStatus.TRUNCATED
        return LengthStatus.AS_DECLARED
    finally:
        file.seek(start)


def _wav_exceeds_length(file: BinaryIO, size: int) -> bool:
    """Whether the `data` chunk is followed by more samples, rather than by a chunk or a tag."""
    position, rf64_length = 12, None
    while (name := _read_at(file, position, 4)) != b"data":
        if not _is_chunk(file, position, size):
            return False
        if name == b"ds64":
            rf64_length = _read_uint(file, position + 16, 8)
        length = _read_uint(file, position + 4, 4)
        position += 8 + length + length % 2
    length = _read_uint(file, position + 4, 4) if rf64_length is None else rf64_length
    end = position + 8 + length
    # An odd length should be padded, but some writers omit the padding.
    return end + 8 < size and not any(
        _is_chunk(file, at, size) or _read_at(file, at, 8).startswith((b"ID3", b"TAG", b"APETAGEX"))
        for at in (end, end + length % 2)
    )


def _is_chunk(file: BinaryIO, position: int, size: int) -> bool:
    has_name = re.fullmatch(rb"[\w ]{4}", _read_at(file, position, 4))
    return bool(has_name) and position + 8 + _read_uint(file, position + 4, 4) <= size


def _is_ogg_truncated(file: BinaryIO, size: int) -> bool:
    """A complete stream ends with a complete page that has the end-of-stream flag."""
    tail = _read_at(file, max(size - _OGG_MAX_PAGE_BYTES, 0), _OGG_MAX_PAGE_BYTES)
    _, found, page = tail.rpartition(_OGG_PAGE)
    if not found or len(page) < 22:
        return True
    flags, body = page[0], 22 + page[21]
    return not flags & _OGG_LAST_PAGE or len(page) < body + sum(page[22:body])


def _is_matroska_truncated(file: BinaryIO, size: int) -> bool:
    """Whether an element extends past `size`. The scan descends into one of unknown length."""
    position = 0
    while position < size:
        name, position = _read_vint(file, position)
        length, position = _read_vint(file, position)
        position += length or 0
        if name == _MATROSKA_SEGMENT and length:
            break
    return position > size


def _read_vint(file: BinaryIO, position: int) -> tuple[int | None, int]:
    """Return the variable-length integer at `position` (None for "unknown"), and its end."""
    width = 9 - _read_uint(file, position, 1).bit_length()
    unknown = (1 << 7 * width) - 1
    value = int.from_bytes(_read_at(file, position, width), "big") & unknown
    return None if value == unknown else value, position + width


def _read_uint(file: BinaryIO, position: int, width: int) -> int:
    return int.from_bytes(_read_at(file, position, width), "little")


def _read_at(file: BinaryIO, position: int, count: int) -> bytes:
    file.seek(position)
    return file.read(count)
