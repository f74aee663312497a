"""Fetches documents from monitors, on a separate connection so that no alert waits behind one."""

import asyncio
import contextlib
import secrets
import zlib
from dataclasses import replace
from urllib.parse import urlencode

from streamer.errors import TonewatchError
from streamer.executor import ThreadExecutor
from streamer.mqtt import wire
from streamer.mqtt.broker import Broker, aiomqtt, parse_topic
from streamer.mqtt.wire import ChunkHeader, HistoryRequest
from streamer.protocol.codec import DecodeError, encode
from streamer.protocol.refusals import Refusal
from streamer.reports.document import Document, HistoryUnavailable, Query

CHUNK_TIMEOUT_SECONDS = 4.0
FETCH_TIMEOUT_SECONDS = 25.0  # Below the 30 s timeout of an HTTP request.
MAX_DOCUMENT_BYTES = 48 * 10**6


class FetchError(Refusal, HistoryUnavailable):
    """A station could not get a document from a monitor."""


class HistoryRpcClient:
    def __init__(self) -> None:
        self._station_id, self._executor = secrets.token_hex(6), ThreadExecutor("decompression")
        self._client: aiomqtt.Client | None = None
        self._connected = asyncio.Event()
        # By bed and `ref`.
        self._responses: dict[tuple[str, str], asyncio.Queue[tuple[ChunkHeader, bytes]]] = {}

    async def run(self, broker: Broker) -> None:
        await broker.run_with_reconnect(self._run_session, lambda _: self._connected.clear(), 0.3)

    async def fetch(self, bed: str, instance_id: str | None, path: str, query: Query) -> Document:
        request = HistoryRequest(
            station=self._station_id,
            ref=secrets.token_hex(8),
            path=path,
            query=urlencode(query, errors="replace"),
            monitor=instance_id,
        )
        if len(encode(request)) > wire.MAX_REQUEST_BYTES - 100:
            raise TonewatchError("the query is too long")
        self._responses[bed, request.ref] = asyncio.Queue(4)
        try:
            async with asyncio.timeout(FETCH_TIMEOUT_SECONDS):
                media_type, data = await self._fetch_chunks(bed, request)
            return Document(media_type, await self._executor(_decompress, data))
        except TimeoutError as error:
            raise FetchError("monitor_slow", name=bed) from error
        except zlib.error as error:
            raise FetchError("monitor_garbled", name=bed) from error
        finally:
            del self._responses[bed, request.ref]

    async def _fetch_chunks(self, bed: str, request: HistoryRequest) -> tuple[str, bytearray]:
        data = bytearray()
        while True:
            header, chunk = await self._fetch_chunk(bed, replace(request, offset=len(data)))
            if header.state == wire.REFUSED:
                raise TonewatchError(header.reason)
            if header.state not in (wire.READY, wire.WORKING):
                raise HistoryUnavailable(header.reason)
            if header.state == wire.READY:
                if header.offset != len(data) or header.size > MAX_DOCUMENT_BYTES:
                    raise FetchError("monitor_garbled", name=bed)
                data += chunk
                if len(data) >= header.size:
                    return header.kind, data

    async def _fetch_chunk(self, bed: str, request: HistoryRequest) -> tuple[ChunkHeader, bytes]:
        try:
            async with asyncio.timeout(CHUNK_TIMEOUT_SECONDS):
                await self._connected.wait()
                assert self._client
                topic = wire.get_history_topic(bed, wire.REQUEST_LEVEL)
                await self._client.publish(topic, encode(request))
                return await self._responses[bed, request.ref].get()
        except (TimeoutError, aiomqtt.MqttError) as error:
            raise FetchError("monitor_mute", name=bed) from error

    async def _run_session(self, client: aiomqtt.Client) -> None:
        await client.subscribe(f"tonewatch/+/history/{self._station_id}")
        self._client = client
        self._connected.set()
        async for message in client.messages:
            bed, _ = parse_topic(message.topic.value.rpartition("/")[0])
            with contextlib.suppress(DecodeError, KeyError, asyncio.QueueFull):
                header, chunk = ChunkHeader.unpack(message.payload)
                self._responses[bed, header.ref].put_nowait((header, chunk))


def _decompress(data: bytearray) -> bytes:
    decompressor = zlib.decompressobj()
    body = decompressor.decompress(data, MAX_DOCUMENT_BYTES)
    if not decompressor.eof:
        raise zlib.error("the document is truncated or exceeds MAX_DOCUMENT_BYTES")
    return body
