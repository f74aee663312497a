"""A configured destination: its transport, with timeouts."""

import asyncio
from collections.abc import Awaitable

from streamer.config.settings import Settings
from streamer.errors import TonewatchError
from streamer.notifications.transports import create_transport, select_transport
from streamer.notifications.transports.base import (
    SEND_TIMEOUT_SECONDS,
    DeliveryError,
    Notification,
    create_timeout_error,
)
from streamer.protocol.messages import Route
from streamer.protocol.refusals import Refusal


class Channel:
    def __init__(self, transport_name: str, url: str) -> None:
        self.url, self.transport = url, create_transport(transport_name, url)

    async def send_notification(self, notification: Notification) -> DeliveryError | None:
        return await catch_error(
            self.transport.send_notification(notification), SEND_TIMEOUT_SECONDS
        )


async def catch_error(request: Awaitable[None], timeout: float | None) -> DeliveryError | None:
    """Await `request`, and return its error, if any."""
    try:
        await asyncio.wait_for(request, timeout)
    except TimeoutError:
        return create_timeout_error()
    except DeliveryError as error:
        return error
    return None


def create_channels(settings: Settings) -> dict[Route, Channel]:
    """Raise `Refusal` for an invalid URL. Imports can take seconds, so call it off the loop."""
    channels = {}
    for contact in settings.contacts:
        url = contact.url.strip()
        try:
            channels[Route("contact", contact.name)] = Channel(select_transport(url), url)
        except TonewatchError as error:
            reason = f"contact {contact.name!r}: {error}"
            raise Refusal("bad_address", reason, name=contact.name) from error
    endpoints = {"webhook": settings.webhook_url, "heartbeat": settings.heartbeat_url}
    return channels | {Route(name): Channel(name, url) for name, url in endpoints.items() if url}
