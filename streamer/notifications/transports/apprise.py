"""The transport for every service that Apprise supports."""

import asyncio
import logging
import re
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import parse_qsl, unquote, urlencode

from apprise import Apprise, AppriseAsset, NotifyFormat, NotifyType

from streamer.errors import TonewatchError
from streamer.notifications.budget import NO_QUOTA, ServerLimits
from streamer.notifications.transports.base import (
    SEND_TIMEOUT_SECONDS,
    DeliveryError,
    Notification,
    Transport,
    Urgency,
    describe_status,
)

# Their log records contain URLs. Apprise's are read only from the result of `notify`.
_apprise_logger = logging.getLogger("apprise")
_apprise_logger.setLevel(logging.DEBUG)
_apprise_logger.propagate = False
logging.getLogger("urllib3").setLevel(logging.CRITICAL)

_TYPES = {
    "urgent": NotifyType.FAILURE,
    "high": NotifyType.WARNING,
    "normal": NotifyType.WARNING,
    "low": NotifyType.INFO,
    "quiet": NotifyType.INFO,
}
# Apprise cannot cancel an emergency, so `expire` is the interval before the repeat.
_PUSHOVER_OPTIONS = {
    "urgent": {"priority": "emergency", "interval": "30", "expire": "120"},
    "high": {"priority": "high"},
    "normal": {"priority": "high"},
    "low": {"priority": "normal"},
    "quiet": {"priority": "moderate"},
}
# Any other service, such as e-mail or SMS, is assumed to limit or to charge for each message.
_UNMETERED_SCHEMES = ("pover", "tgram", "slack", "discord", "gotify", "gotifys", "json", "jsons")
_UNKNOWN_FAILURE = "service_refused", "the service refused it, or is out of reach"
_MIN_SECRET_LENGTH, _MAX_REASON_LENGTH = 4, 160


class AppriseTransport(Transport):
    def __init__(self, url: str) -> None:
        self._url, scheme = url, url.partition("://")[0].lower()
        self.quota = NO_QUOTA if scheme in _UNMETERED_SCHEMES else None
        self._is_pushover = scheme == "pover"
        if self._is_pushover:
            self.server, self.limits = scheme, ServerLimits(max_connections=2, min_retry_seconds=5)
        # A call that timed out still occupies its thread, and must not block the next call.
        self._executor = ThreadPoolExecutor(8, "apprise")
        if not self._create_client("urgent"):
            raise TonewatchError("its url is not one that Apprise knows, or a part of it is wrong")

    async def send_notification(self, notification: Notification) -> None:
        loop = asyncio.get_running_loop()
        await loop.run_in_executor(self._executor, self._send_blocking, notification)

    def _send_blocking(self, notification: Notification) -> None:
        client, kind = self._create_client(notification.urgency), _TYPES[notification.urgency]
        body, title = notification.body, notification.title
        with client.notify(body, title, kind, NotifyFormat.TEXT, log_level=logging.DEBUG) as result:
            if not result:
                raise self._parse_error("\n".join(entry.message for entry in result.logs()))

    def _parse_error(self, log_text: str) -> DeliveryError:
        """Apprise gives the status, the response and a socket's error only as log messages."""
        status_match = re.search(r"error=(\d{3})\b", log_text)
        status = int(status_match[1]) if status_match else None
        code, reason = describe_status(status) if status else _UNKNOWN_FAILURE
        patterns = (
            r'Response Details:.*?"(?:errors?|description|message)": ?\[?"([^"]+)',
            r"Response Details:\s+b'([^'<{]+)",
            r"Exception: .*?\[Errno -?\d+\] ([\w ]+)",
            r"Exception: \(\d{3}, b'([^']+)",  # SMTP.
        )
        if match := next(filter(None, (re.search(p, log_text, re.DOTALL) for p in patterns)), None):
            reason += f" ({self._redact_secrets(match[1])[:_MAX_REASON_LENGTH]})"
        is_permanent = self._is_pushover and status in range(400, 500)
        return DeliveryError(code, reason, status=status, is_permanent=is_permanent)

    def _redact_secrets(self, text: str) -> str:
        parts = map(unquote, re.split(r"[:/@?&=,]", self._url.partition("://")[2]))
        for part in sorted(parts, key=len, reverse=True):
            if len(part) >= _MIN_SECRET_LENGTH:
                text = text.replace(part, "…")
        return text

    def _create_client(self, urgency: Urgency) -> Apprise:
        url = self._url
        if self._is_pushover:
            url, _, query = url.partition("?")
            custom, defaults = dict(parse_qsl(query)), _PUSHOVER_OPTIONS[urgency]
            url += "?" + urlencode(defaults | custom if urgency == "urgent" else custom | defaults)
        asset = AppriseAsset(app_id="Tonewatch", async_mode=False, http_redirects=False)
        client = Apprise(asset=asset)
        client.add([url])  # A bare string would be split at its commas.
        for service in client:  # The defaults are 4 s, after which a retry would be a duplicate.
            service.socket_connect_timeout = service.socket_read_timeout = SEND_TIMEOUT_SECONDS
        return client
