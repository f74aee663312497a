"""Serves one bed's history to stations over MQTT, chunk by chunk."""

import asyncio
import re
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from urllib.parse import parse_qsl

from streamer.errors import TonewatchError
from streamer.executor import ThreadExecutor
from streamer.mqtt import wire
from streamer.mqtt.wire import CHUNK_BYTES, ChunkHeader, HistoryRequest
from streamer.pipeline.supervisor import SupervisedTasks
from streamer.protocol.codec import DecodeError, from_object, parse_object
from streamer.protocol.refusals import Refusal
from streamer.reports.document import DocumentReader, HistoryUnavailable

MAX_PENDING_RESPONSES = 16
PROGRESS_SECONDS = 1.0  # After this long, a request gets a `working` response.
EXPIRY_SECONDS = 6.0  # A document that is not requested for this long is dropped.

_compression_executor = ThreadExecutor("compression")


@dataclass
class _PendingResponse:
    task: asyncio.Task[tuple[ChunkHeader, bytes]]
    expiry_timer: asyncio.TimerHandle | None = None
    is_awaited: bool = False


class HistoryRpcServer:
    def __init__(
        self,
        bed: str,
        instance_id: str,
        read_history: DocumentReader,
        tasks: SupervisedTasks,
        publish: Callable[[str, bytes], None],
    ) -> None:
        self._bed, self._instance_id, self._read_history = bed, instance_id, read_history
        self._tasks, self._publish = tasks, publish
        self._pending: dict[str, _PendingResponse] = {}  # By `ref`.

    def handle_request(self, payload: bytes) -> None:
        try:
            request = from_object(HistoryRequest, parse_object(payload[: wire.MAX_REQUEST_BYTES]))
        except DecodeError:
            return
        is_addressed = request.monitor in (None, self._instance_id)
        if not (is_addressed and re.fullmatch("[0-9a-f]{8,32}", request.station)):
            return
        ref = request.ref
        if not (pending := self._pending.get(ref)):
            if request.offset or len(self._pending) >= MAX_PENDING_RESPONSES:
                language = dict(parse_qsl(request.query)).get("language", "")
                reason = Refusal("monitor_busy", name=self._bed).translate(language)
                self._respond(request, ChunkHeader(ref=ref, state=wire.UNAVAILABLE, reason=reason))
                return
            task = asyncio.create_task(self._prepare_document(request))
            pending = self._pending[ref] = _PendingResponse(task)
        if pending.expiry_timer:
            pending.expiry_timer.cancel()
        pending.expiry_timer = pending.task.get_loop().call_later(EXPIRY_SECONDS, self._drop, ref)
        if not pending.is_awaited:
            pending.is_awaited = True
            self._tasks.start(partial(self._send_chunk, request, pending))

    async def _prepare_document(self, request: HistoryRequest) -> tuple[ChunkHeader, bytes]:
        ref, query = request.ref, dict(parse_qsl(request.query))
        try:
            document = await self._read_history(self._bed, request.path, query)
        except TonewatchError as error:
            state = wire.UNAVAILABLE if isinstance(error, HistoryUnavailable) else wire.REFUSED
            return ChunkHeader(ref=ref, state=state, reason=str(error)), b""
        data = await _compression_executor(zlib.compress, document.body, 3)
        header = ChunkHeader(ref=ref, state=wire.READY, size=len(data), kind=document.media_type)
        return header, data

    async def _send_chunk(self, request: HistoryRequest, pending: _PendingResponse) -> None:
        await asyncio.wait([pending.task], timeout=PROGRESS_SECONDS)
        pending.is_awaited = False
        if not pending.task.done() or pending.task.cancelled():
            self._respond(request, ChunkHeader(ref=request.ref, state=wire.WORKING))
            return
        (header, data), end = pending.task.result(), request.offset + CHUNK_BYTES
        self._respond(request, replace(header, offset=request.offset), data[request.offset : end])
        if end >= len(data):
            self._drop(request.ref)

    def _respond(self, request: HistoryRequest, header: ChunkHeader, chunk: bytes = b"") -> None:
        self._publish(wire.get_history_topic(self._bed, request.station), header.pack(chunk))

    def _drop(self, ref: str) -> None:
        if pending := self._pending.pop(ref, None):
            pending.task.cancel()
            if pending.expiry_timer:
                pending.expiry_timer.cancel()
