"""The ntfy transport. The button posts to a second topic, so the monitor opens no port."""

import asyncio
import contextlib
import json
import random
import re
from collections.abc import Awaitable, Callable
from http import HTTPStatus
from urllib.parse import parse_qsl, unquote, urlsplit

from streamer.errors import TonewatchError
from streamer.notifications.budget import NO_QUOTA, Quota, ServerLimits
from streamer.notifications.transports import base
from streamer.notifications.transports.http import read_lines, send_request
from streamer.protocol.codec import DecodeError, parse_object

REPLY_SUFFIX = "-reply"
_TOPIC_PATTERN = re.compile(r"[-\w]{1,58}", re.ASCII)  # ntfy's limit is 64, with `REPLY_SUFFIX`.
# Only 5 passes Do Not Disturb, on an iPhone and with the documented steps for Android.
_PRIORITIES = {"urgent": 5, "high": 5, "normal": 4, "low": 3, "quiet": 2}
_READ_TIMEOUT_SECONDS = 80  # The server sends a keepalive every 45 s.
_UNMETERED_LIMIT = 17_280  # Without a quota, ntfy reports the requests that its rate allows a day.
_URL_ERROR = (
    "an ntfy address is ntfys://HOST/TOPIC, with USER:PASSWORD@ or TOKEN@ before the host if that"
    " is needed, and a topic of up to 58 letters, digits, - and _"
)


class NtfyTransport(base.Transport):
    supports_replies = True
    # ntfy's default burst is 60 per IP address. The remainder is for the phones behind it.
    limits = ServerLimits(burst=50, requests_per_second=1 / 5)

    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url)
            has_valid_host = parts.hostname and parts.port != 0
        except ValueError:
            raise TonewatchError(_URL_ERROR) from None
        userinfo, _, host = parts.netloc.rpartition("@")
        parent_path, _, self._topic = parts.path.rstrip("/").rpartition("/")
        query = dict(parse_qsl(parts.query))
        login = query.pop("token", unquote(userinfo))
        if parent_path or query or not has_valid_host or not _TOPIC_PATTERN.fullmatch(self._topic):
            raise TonewatchError(_URL_ERROR)
        # ntfy accepts an access token as the password of an empty user name.
        user, _, password = (login if ":" in login else f":{login}").partition(":")
        self._auth = (user, password) if login else None
        self.server = f"{'https' if parts.scheme == 'ntfys' else 'http'}://{host.lower()}"
        self._reply_url = f"{self.server}/{self._topic}{REPLY_SUFFIX}"

    async def send_notification(self, notification: base.Notification) -> None:
        message: dict[str, object] = {
            "topic": self._topic,
            "title": notification.title,
            "message": notification.body,
            "priority": _PRIORITIES[notification.urgency],
        }
        if notification.sequence_id:
            message["sequence_id"] = notification.sequence_id
        if button := notification.button:
            # The action has no credentials, as every subscriber can read it. An alert's has no
            # `clear`: the monitor clears the notification, which confirms that the reply arrived.
            action = {"action": "http", "label": button.label, "url": self._reply_url}
            message["actions"] = [action | {"body": button.reply, "clear": button.dismisses}]
        body = json.dumps(message)
        await _retry_if_forbidden(lambda: send_request("POST", self.server, body, self._auth))

    async def clear_notification(self, sequence_id: str) -> None:
        url = f"{self.server}/{self._topic}/{sequence_id}/clear"
        await send_request("PUT", url, auth=self._auth)

    async def fetch_quota(self) -> Quota | None:
        lines: list[str] = []
        await read_lines(
            f"{self.server}/v1/account", lines.append, _READ_TIMEOUT_SECONDS, self._auth
        )
        with contextlib.suppress(DecodeError):
            match parse_object("".join(lines)):
                case {
                    "limits": {"messages": int(limit)},
                    "stats": {"messages_remaining": int(remaining)},
                }:
                    return NO_QUOTA if limit >= _UNMETERED_LIMIT else Quota(limit, remaining)
        return None

    async def subscribe_to_replies(
        self, on_open: Callable[[], None], on_reply: base.ReplyHandler
    ) -> None:
        opened_time = 0  # On the server's clock, like the time of each reply.

        def handle_line(line: str) -> None:
            nonlocal opened_time
            with contextlib.suppress(DecodeError):
                match parse_object(line):
                    case {"event": "open", "time": int(time)}:
                        opened_time = time
                        on_open()
                    case {"message": str(reply), "time": int(time)}:
                        # Times are whole seconds, and a press must never be dated too early.
                        on_reply(reply, max(opened_time - time - 1, 0))

        url = f"{self._reply_url}/json?since=all"
        await read_lines(url, handle_line, _READ_TIMEOUT_SECONDS, self._auth)

    async def check_replies(self) -> None:
        try:
            for _ in range(2):  # ntfy may attribute one to a concurrent authenticated request.
                await _sleep_with_jitter()
                await send_request("POST", self._reply_url, "test")
            poll_url = f"{self._reply_url}/json?poll=1"
            await _retry_if_forbidden(lambda: send_request("GET", poll_url, auth=self._auth))
        except base.DeliveryError as error:
            raise base.DeliveryError(
                "reply_forbidden" if error.status else error.detail_code,
                f"{error}; everyone must be allowed to write to the topic that ends in"
                f" {REPLY_SUFFIX}, and the monitor to read it",
                status=error.status,
            ) from None


async def _retry_if_forbidden(request: Callable[[], Awaitable[None]]) -> None:
    """Retry once on HTTP 403: ntfy can confuse the users of concurrent requests from one IP."""
    try:
        await request()
    except base.DeliveryError as error:
        if error.status != HTTPStatus.FORBIDDEN:
            raise
        await _sleep_with_jitter()
        await request()


async def _sleep_with_jitter() -> None:
    await asyncio.sleep(random.uniform(0.05, 0.15))
