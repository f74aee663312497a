"""The transports for `webhook_url` and `heartbeat_url`."""

from dataclasses import dataclass, field

from streamer.notifications.transports.base import Notification, Transport
from streamer.notifications.transports.http import send_request


@dataclass
class WebhookTransport(Transport):
    url: str = field(repr=False)

    async def send_notification(self, notification: Notification) -> None:
        await send_request("POST", self.url, notification.body)


@dataclass
class HeartbeatTransport(Transport):
    url: str = field(repr=False)

    async def send_notification(self, notification: Notification) -> None:
        await send_request("GET", self.url)
