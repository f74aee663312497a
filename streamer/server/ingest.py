"""/ingest: receives a bed's audio over a WebSocket, from at most one sender at a time."""

import asyncio
import contextlib
from typing import NamedTuple

from websockets import ConnectionClosed
from websockets.asyncio.server import ServerConnection

from streamer.audio.convert import check_rate
from streamer.audio.sources import NetworkSource
from streamer.config.settings import check_bed_name
from streamer.errors import TonewatchError
from streamer.pipeline.beds import BedManager
from streamer.protocol.messages import NO_VALUES, Problem
from streamer.protocol.refusals import Refusal
from streamer.reports.document import Query
from streamer.server.ingest_stream import IngestStream
from streamer.server.read_batcher import SocketReadBatcher

PING_TIMEOUT_SECONDS = 1.0
CLASH_TIMEOUT_SECONDS = 10.0  # Since the last refusal. A refused sender retries every second.


class _Sender(NamedTuple):
    connection: ServerConnection
    batcher: SocketReadBatcher


class IngestHandler:
    def __init__(self, beds: BedManager, max_speed: float) -> None:
        self._beds, self._max_speed = beds, max_speed
        self._senders: dict[NetworkSource, _Sender] = {}
        self._clash_timers: dict[str, asyncio.TimerHandle] = {}  # By bed.

    async def handle_connection(self, connection: ServerConnection, query: Query) -> None:
        name = check_bed_name(query.get("bed", ""))
        if not (rate := query.get("rate", "16000")).isdecimal() or len(rate) > 9:
            raise TonewatchError("rate must be a whole number of Hz")
        check_rate(int(rate))
        if not (channel_count := {"1": 1, "2": 2}.get(query.get("channels", "1"))):
            raise TonewatchError("channels must be 1 or 2")
        while previous := self._senders.get(source := self._beds.open_network_source(name)):
            if await _is_alive(previous, source):
                self._report_clash(name)
                raise Refusal("has_sender", name=name)
            self._abort_sender(source, previous)  # This is probably the same sender, reconnecting.
        if name in self._clash_timers:  # This may be the sender that was refused.
            self._beds.report_incident(name, Problem("sender_replaced"))
        self._beds.set_sender(name, "page" if query.get("sender") == "page" else None)
        batcher = SocketReadBatcher(connection.transport)
        sender = self._senders[source] = _Sender(connection, batcher)
        ring = source.connect(int(rate), channel_count, lambda: self._abort_sender(source, sender))
        stream = IngestStream(source, ring, self._max_speed, batcher)
        try:
            async for frame in connection:
                if isinstance(frame, str):
                    raise TonewatchError(
                        "audio must come as binary frames of 16-bit little-endian samples"
                    )
                await stream.write_frame(frame, lambda: self._senders.get(source) is sender)
        finally:
            stream.close()
            if self._senders.get(source) is sender:
                del self._senders[source]
                source.disconnect()

    def _report_clash(self, name: str) -> None:
        if timer := self._clash_timers.get(name):
            timer.cancel()
        call_later = asyncio.get_running_loop().call_later
        self._clash_timers[name] = call_later(CLASH_TIMEOUT_SECONDS, self._clear_clash, name)
        self._beds.set_bed_fault(name, "name_clash", NO_VALUES)

    def _clear_clash(self, name: str) -> None:
        del self._clash_timers[name]
        self._beds.set_bed_fault(name, "name_clash", None)

    def _abort_sender(self, source: NetworkSource, sender: _Sender) -> None:
        if self._senders.get(source) is sender:
            del self._senders[source]
        sender.connection.transport.abort()


async def _is_alive(sender: _Sender, source: NetworkSource) -> bool:
    """Ping `sender`, because the socket of an unplugged machine stays open."""
    await sender.batcher.flush()  # Frames that were already buffered must not count as activity.
    if (stream_seconds := source.get_stream_seconds()) is None:
        return False
    with contextlib.suppress(TimeoutError, ConnectionClosed):
        async with asyncio.timeout(PING_TIMEOUT_SECONDS):
            await (await sender.connection.ping())
        return True
    # The pong may be queued behind audio, which also shows that the sender is alive.
    return source.get_stream_seconds() not in (stream_seconds, None)
