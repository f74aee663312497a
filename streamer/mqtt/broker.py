"""The connection to a broker, and the names of topics."""

import asyncio
import logging
import random
import re
import secrets
import socket
from collections.abc import Awaitable, Callable
from pathlib import Path
from urllib.parse import unquote, urlsplit

from streamer.errors import TonewatchError
from streamer.protocol.details import classify_error
from streamer.protocol.messages import Values
from streamer.system.tls import create_client_context

try:
    import aiomqtt as aiomqtt  # Re-exported, so that only this module checks for the extra.
except ImportError as error:
    raise TonewatchError(
        "MQTT needs the `mqtt` extra: install '.[mqtt]' from the checkout"
    ) from error


KEEPALIVE_SECONDS = 5
HEARTBEAT_SECONDS = 2.0
RETAINED_TYPES = ("status", "open_alerts", "availability")
TEST_RECEIPT = b'{"type":"test_received"}'  # A station sends it for a test alert.
_LOGIN_REFUSALS = (134, 135)  # The reason codes for a bad password and for "not authorized".
_DISABLED_LOGGER = logging.getLogger("streamer.aiomqtt")
_DISABLED_LOGGER.disabled = True


def get_topic(bed: str, message_type: str) -> str:
    """Return a bed's topic. Characters that are special in MQTT are percent-encoded."""
    level = re.sub("[%/+#]", lambda match: f"%{ord(match[0]):02X}", bed)
    return f"tonewatch/{level}/{message_type}"


def parse_topic(topic: str) -> tuple[str, str]:
    _, bed, message_type = topic.split("/")
    return unquote(bed), message_type


async def ping_broker(client: aiomqtt.Client) -> None:
    """Raise unless the broker responds. An access list cannot forbid UNSUBSCRIBE."""
    await client.unsubscribe("tonewatch/nothing")


def _describe_error(error: Exception) -> Values:
    is_login_refused = isinstance(error, aiomqtt.MqttCodeError) and error.rc in _LOGIN_REFUSALS
    return {
        "error": re.sub(r"^\[.*?\] ", "", str(error)),  # Without the numeric code.
        "detail_code": "broker_password" if is_login_refused else classify_error(error),
    }


class Broker:
    def __init__(self, url: str, ca_file: Path | None) -> None:
        self._url = urlsplit(url)
        self._tls = create_client_context(ca_file) if self._url.scheme == "mqtts" else None

    async def run_with_reconnect(
        self,
        session: Callable[[aiomqtt.Client], Awaitable[None]],
        on_disconnect: Callable[[Values], None],
        retry_seconds: float,
        will_topic: str | None = None,
    ) -> None:
        """Run `session` again after every outage, until it returns."""
        # Reusing the identifier ends the old session, so its will cannot be published later.
        url, identifier = self._url, f"tonewatch{secrets.token_hex(6)}"
        while True:
            client = aiomqtt.Client(
                url.hostname or "",
                url.port or (8883 if self._tls else 1883),
                username=url.username and unquote(url.username),
                password=url.password and unquote(url.password),
                identifier=identifier,
                will=aiomqtt.Will(will_topic, "offline", 1, True) if will_topic else None,
                tls_context=self._tls,
                keepalive=KEEPALIVE_SECONDS,
                timeout=KEEPALIVE_SECONDS,
                socket_options=[(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)],
                logger=_DISABLED_LOGGER,
            )
            try:
                async with client:
                    await session(client)
                    return
            except* aiomqtt.MqttError as errors:
                on_disconnect({"host": url.hostname, **_describe_error(errors.exceptions[0])})
            await asyncio.sleep(retry_seconds * random.uniform(0.7, 1.3))
