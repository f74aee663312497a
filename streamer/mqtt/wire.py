"""The history RPC between a station and a monitor. The field names are the wire format."""

from dataclasses import dataclass
from typing import Self

from streamer.mqtt.broker import get_topic
from streamer.protocol.codec import encode, from_object, parse_object
from streamer.protocol.messages import Alert, Delivery

REQUEST_LEVEL, RECORD_LEVEL = "ask", "note"  # Topic levels of `HistoryRequest` and `StationRecord`.
CHUNK_BYTES = 1 << 14
MAX_REQUEST_BYTES = 8192
WORKING, READY, REFUSED, UNAVAILABLE = "working", "ready", "refused", "unavailable"


def get_history_topic(bed: str, recipient: str) -> str:
    """It is one level deeper than a bed's messages, so `tonewatch/+/+` does not match it."""
    return f"{get_topic(bed, 'history')}/{recipient}"


@dataclass(frozen=True, kw_only=True)
class HistoryRequest:
    """Requests the chunk of a document that starts at `offset`."""

    station: str  # The last level of the response topic.
    ref: str
    path: str
    query: str  # URL-encoded.
    offset: int = 0
    monitor: str | None = None  # Selects one of two monitors with one bed name.


@dataclass(frozen=True, kw_only=True)
class StationRecord:
    """A row that originates at a station, for the monitor to store in the patient's record."""

    record: str | None  # The record's key, if the station knows it.
    loss: Alert | None = None  # The station's alert for a lost monitor, once it has cleared.
    delivery: Delivery | None = None
    monitor: str | None = None


@dataclass(frozen=True, kw_only=True)
class ChunkHeader:
    """A line of JSON, followed by one chunk of the zlib-compressed document."""

    ref: str
    state: str
    offset: int = 0
    size: int = 0  # Of all chunks together.
    kind: str = ""  # The media type.
    reason: str = ""

    def pack(self, chunk: bytes = b"") -> bytes:
        return encode(self).encode() + b"\n" + chunk

    @classmethod
    def unpack(cls, payload: bytes) -> tuple[Self, bytes]:
        line, _, chunk = payload.partition(b"\n")
        return from_object(cls, parse_object(line)), chunk
