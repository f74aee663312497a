"""A broker in virtual time, which behaves as Mosquitto does in tests/station/test_outages.py."""

import asyncio
from types import SimpleNamespace

import aiomqtt
from paho.mqtt.client import topic_matches_sub

from streamer.mqtt.broker import KEEPALIVE_SECONDS
from tests.chain.virtual_time import CURRENT_HOST

LATENCY_SECONDS = 0.002
FORBIDDEN = "forbidden"  # The access list refuses every bed name that contains this.


class SimulatedBroker:
    def __init__(self):
        self.is_running, self.clients, self.retained, self._saved = True, [], {}, {}

    def create_client(self, *_, identifier, will, **__):
        return SimulatedClient(self, identifier, will)

    def save_retained(self):
        self._saved = dict(self.retained)

    async def stop(self, is_graceful):
        """A graceful stop publishes the wills and saves. A kill rolls back to the last save."""
        if is_graceful:
            for client in [client for client in self.clients if client.will]:
                self.drop_client(client)
            self.save_retained()
            await asyncio.sleep(LATENCY_SECONDS)
        self.is_running, self.retained = False, dict(self._saved)
        for client in list(self.clients):
            self.drop_client(client, has_will=False)

    def drop_host(self, host):
        for client in [client for client in self.clients if client.host is host]:
            self.drop_client(client)

    def drop_client(self, client, has_will=True):
        if client in self.clients:
            self.clients.remove(client)
            client.inbox.put_nowait(None)
            if has_will and client.will:
                self.publish(client.will.topic, client.will.payload, client.will.retain)

    def publish(self, topic, payload, retain):
        if FORBIDDEN in topic:
            return
        payload = payload.encode() if isinstance(payload, str) else payload
        if retain:
            self.retained.pop(topic, None)
            self.retained |= {topic: payload} if payload else {}
        for client in self.clients:
            client.deliver(topic, payload, is_retained=False)


class SimulatedClient:
    """The part of `aiomqtt.Client` that Tonewatch uses."""

    def __init__(self, broker, identifier, will):
        self._broker, self.identifier, self.will = broker, identifier, will
        self.host, self.inbox, self._filters = CURRENT_HOST.get(), asyncio.Queue(), []
        self._has_lost_packets = False

    async def __aenter__(self):
        await self._wait_for_broker(is_connecting=True)
        for client in [c for c in self._broker.clients if c.identifier == self.identifier]:
            self._broker.drop_client(client)
        self._broker.clients.append(self)
        return self

    async def __aexit__(self, *_):
        if self.host.is_partitioned or self._has_lost_packets:
            self._has_lost_packets = True
            asyncio.get_running_loop().call_later(KEEPALIVE_SECONDS, self._broker.drop_client, self)
        else:
            self._broker.drop_client(self, has_will=False)

    async def subscribe(self, topics, qos=0):
        await self._wait_for_broker()
        self._filters += [topics] if isinstance(topics, str) else [topic for topic, _ in topics]
        for topic, payload in self._broker.retained.items():
            self.deliver(topic, payload, is_retained=True)

    async def unsubscribe(self, topic):
        await self._wait_for_broker()

    async def publish(self, topic, payload, qos=0, retain=False):
        await self._wait_for_broker()
        self._broker.publish(topic, payload, retain)

    @property
    def messages(self):
        return self

    def __aiter__(self):
        return self

    async def __anext__(self):
        if (message := await self.inbox.get()) is None:
            raise aiomqtt.MqttError("Disconnected during message iteration")
        return message

    def deliver(self, topic, payload, is_retained):
        if any(topic_matches_sub(item, topic) for item in self._filters):
            self._has_lost_packets |= self.host.is_partitioned
            if not self._has_lost_packets:
                topic = aiomqtt.Topic(topic)
                message = SimpleNamespace(topic=topic, payload=payload, retain=is_retained)
                self.inbox.put_nowait(message)

    async def _wait_for_broker(self, is_connecting=False):
        """As in TCP, nothing follows a lost packet on its connection."""
        await asyncio.sleep(LATENCY_SECONDS)
        if self.host.is_partitioned or self._has_lost_packets:
            self._has_lost_packets = True
            await asyncio.sleep(KEEPALIVE_SECONDS)
            raise aiomqtt.MqttError("Operation timed out")
        if not (self._broker.is_running if is_connecting else self in self._broker.clients):
            raise aiomqtt.MqttError("Connection refused")
