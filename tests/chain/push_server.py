"""An ntfy server in virtual time, with its default request limit, and the phones that it rings."""

import asyncio
import json
from collections import defaultdict
from dataclasses import dataclass
from urllib.parse import urlsplit

from streamer.notifications.transports.base import DeliveryError, describe_status
from tests.chain.virtual_time import get_time

BURST, SECONDS_PER_REQUEST = 60, 5


@dataclass
class Push:
    contact: str
    sent_at: float
    fields: dict
    alert_id: str | None = None
    is_cleared: bool = False


class SimulatedPushServer:
    """Each topic is named as its contact."""

    def __init__(self):
        self.is_running, self.pushes = True, []
        self._tokens, self._updated_at = BURST, 0.0
        self._replies, self._subscribers = defaultdict(list), {}

    def stop(self):
        self.is_running = False
        for queue in self._subscribers:
            queue.put_nowait(None)

    def exhaust_limit(self):
        """Another client behind the same address has used the whole burst."""
        self._tokens, self._updated_at = 0, get_time()

    def press_button(self, push):
        line = json.dumps({"message": push.fields["actions"][0]["body"], "time": int(get_time())})
        self._replies[topic := f"{push.contact}-reply"].append(line)
        for queue, subscribed_topic in self._subscribers.items():
            if subscribed_topic == topic:
                queue.put_nowait(line)

    async def send_request(self, method, url, body=None, auth=None):
        await self._admit_request()
        if method == "PUT":
            _, topic, sequence_id, _ = urlsplit(url).path.split("/")
            for push in self.pushes:
                key = push.contact, push.fields.get("sequence_id")
                push.is_cleared |= key == (topic, sequence_id)
        else:
            fields = json.loads(body)
            self.pushes.append(Push(fields["topic"], get_time(), fields))

    async def read_lines(self, url, on_line, read_timeout, auth=None):
        await self._admit_request()
        if url.endswith("/v1/account"):
            account = {"limits": {"messages": 17_280}, "stats": {"messages_remaining": 17_280}}
            return on_line(json.dumps(account))
        topic = self._subscribers[queue := asyncio.Queue()] = urlsplit(url).path.split("/")[1]
        try:
            for line in (
                json.dumps({"event": "open", "time": int(get_time())}),
                *self._replies[topic],
            ):
                on_line(line)
            while line := await queue.get():
                on_line(line)
        finally:
            del self._subscribers[queue]
        raise DeliveryError("unknown", "the connection failed")

    async def _admit_request(self):
        await asyncio.sleep(0.05)
        if not self.is_running:
            raise DeliveryError("unknown", "connection refused")
        refill, self._updated_at = (get_time() - self._updated_at) / SECONDS_PER_REQUEST, get_time()
        self._tokens = min(self._tokens + refill, BURST)
        if self._tokens < 1:
            raise DeliveryError(*describe_status(429), status=429)
        self._tokens -= 1
