"""Sends a station's requests to monitors over MQTT, and matches the responses."""

import asyncio
import contextlib
import secrets
from dataclasses import replace

from streamer.mqtt.broker import RETAINED_TYPES, TEST_RECEIPT, aiomqtt, get_topic
from streamer.mqtt.wire import RECORD_LEVEL, StationRecord, get_history_topic
from streamer.pipeline.supervisor import SupervisedTasks
from streamer.protocol.codec import encode
from streamer.protocol.refusals import Refusal
from streamer.protocol.requests import Request, Response

RESPONSE_TIMEOUT_SECONDS = 5


class RequestForwarder:
    def __init__(self, tasks: SupervisedTasks) -> None:
        self.client: aiomqtt.Client | None = None  # None while disconnected.
        self._tasks = tasks
        self._pending: dict[object, asyncio.Future[Response]] = {}  # By this station's `ref`.

    async def forward(self, bed: str, request: Request) -> Response:
        ref = secrets.token_hex(8)
        self._pending[ref] = asyncio.get_running_loop().create_future()
        try:
            await self._publish(get_topic(bed, "request"), encode(request, bed=bed, ref=ref))
            response = await asyncio.wait_for(self._pending[ref], RESPONSE_TIMEOUT_SECONDS)
        except TimeoutError as error:
            raise Refusal("no_answer") from error
        finally:
            del self._pending[ref]
        return replace(response, ref=request.ref)

    def handle_response(self, response: Response) -> None:
        if (future := self._pending.get(response.ref)) and not future.done():
            future.set_result(response)

    async def clear_retained_topics(self, bed: str) -> None:
        """Remove a lost bed from the broker, and so from every station."""
        for message_type in RETAINED_TYPES:
            await self._publish(get_topic(bed, message_type), b"", retain=True)

    def send_test_receipt(self, bed: str) -> None:
        self._publish_in_background(get_topic(bed, "request"), TEST_RECEIPT)

    def send_record(self, bed: str, record: StationRecord) -> None:
        self._publish_in_background(get_history_topic(bed, RECORD_LEVEL), encode(record))

    async def _publish(self, topic: str, payload: str | bytes, retain: bool = False) -> None:
        if not self.client:
            raise Refusal("no_broker")
        try:
            await self.client.publish(topic, payload, 1, retain)
        except aiomqtt.MqttError as error:
            raise Refusal("no_broker") from error

    def _publish_in_background(self, topic: str, payload: str | bytes) -> None:
        async def publish() -> None:
            with contextlib.suppress(Refusal):
                await self._publish(topic, payload)

        if self.client:
            self._tasks.start(publish)
