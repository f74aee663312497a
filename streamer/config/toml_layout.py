"""The edits of TOML text for which tomlkit would move or drop a comment."""

import json
import re
import tomllib
from collections.abc import Callable, MutableSequence, Sequence
from contextlib import suppress
from typing import Any

# The comments before a header, except those that directly follow a key and precede a blank line.
_COMMENTED_HEADER = re.compile(
    r"""(?mix)
    (?P<comments>
        (?:(?<=\n\n)(?:[ \t]*\#.*\n+)+) | (?:^[ \t]*\#.*\n)+
    )
    (?P<header>[ \t]*\[[\[ \t"']*(?:contacts|beds)\b.*)"""
)
_MARKED_HEADER = re.compile(r"(?m)^(.*) #\ue000(\d+)$")  # U+E000 is for private use.
_KEY = re.compile(r"""("(?:[^"\\\n]|\\.)*"|'[^'\n]*'|[A-Za-z0-9_-]+)(?=[ \t]*[].=])""")


class HeaderComments:
    """tomlkit gives the comments above a header to the previous table, so they are set aside."""

    def __init__(self) -> None:
        self._comments: list[str] = []

    def detach(self, text: str) -> str:
        """Replace each header's comments by a marker at the end of its line."""

        def mark_header(match: re.Match[str]) -> str:
            self._comments.append(match["comments"])
            return f"{match['header']} #\ue000{len(self._comments) - 1}"

        return _COMMENTED_HEADER.sub(mark_header, text)

    def attach(self, text: str) -> str:
        return _MARKED_HEADER.sub(lambda match: self._comments[int(match[2])] + match[1], text)


def rename_subtable(text: str, table: str, old_key: str, new_key: str) -> str:
    """Replace the key `table.old_key` wherever it is written, and no other character."""

    def read_renamed(candidate: str) -> object:
        return tomllib.loads(candidate)[table].get(new_key)

    quoted_key = json.dumps(new_key, ensure_ascii=False)
    for match in reversed(list(_KEY.finditer(text))):
        with suppress(tomllib.TOMLDecodeError, KeyError):
            if old_key in tomllib.loads(f"{match[0]} = 0"):
                candidate = text[: match.start()] + quoted_key + text[match.end() :]
                if read_renamed(candidate) != read_renamed(text):  # Not so in a comment or a value.
                    text = candidate
    return text


def update_list(
    items: MutableSequence[Any], new_items: Sequence[Any], normalize: Callable[[Any], object]
) -> None:
    """Delete and append only the items that differ, so that the others keep their comments."""
    new_keys = list(map(normalize, new_items))
    for index in reversed(range(len(items))):
        if normalize(items[index]) not in new_keys:
            del items[index]
    for item, key in zip(new_items, new_keys, strict=True):
        if key not in map(normalize, items):
            items.append(item)
