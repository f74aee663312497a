"""The response to a query on a bed's history, whether that is local or remote."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple

from streamer.errors import TonewatchError

Query = dict[str, str]
JSON = "application/json"


class Document(NamedTuple):
    media_type: str
    body: bytes


class HistoryUnavailable(TonewatchError):
    """The query is valid, but cannot be served now."""


DocumentReader = Callable[[str, str, Query], Awaitable[Document]]  # (bed, view path, query)
