"""The interface that every transport implements."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Literal, NamedTuple

from streamer.notifications.budget import Quota, ServerLimits
from streamer.protocol.details import DetailedError

SEND_TIMEOUT_SECONDS = 10
_STATUS_REASONS = {
    401: ("password_refused", "it refused the password"),
    403: ("password_refused", "it refused the password, or wants one"),
    404: ("not_found", "it does not know this address"),
    429: ("quota_used", "its quota is used up"),
}

type Urgency = Literal["urgent", "high", "normal", "low", "quiet"]
type ReplyHandler = Callable[[str, float], None]  # Receives a reply and its age in seconds.


class DeliveryError(DetailedError):
    """A request failed. Carers read `reason`, so it must not contain the URL, which is a secret."""

    def __init__(
        self,
        detail_code: str,
        reason: str,
        retry_after: float = 0,
        status: int | None = None,
        is_permanent: bool = False,
    ) -> None:
        """`status` is None if no HTTP response arrived. `is_permanent` forbids a retry."""
        super().__init__(detail_code, reason)
        self.retry_after, self.status, self.is_permanent = retry_after, status, is_permanent


def create_timeout_error() -> DeliveryError:
    return DeliveryError("timeout", "it did not answer in time")


def describe_status(status: int) -> tuple[str, str]:
    """Return the `detail_code` and the `reason` of an HTTP status."""
    if 300 <= status < 400:
        return "redirect", "it redirects; give the final URL"
    code, reason = _STATUS_REASONS.get(status, ("http_error", "it answered with an error"))
    return code, f"{reason}, HTTP {status}"


class Button(NamedTuple):
    label: str
    reply: str  # Passed to the `ReplyHandler` when the button is pressed.
    dismisses: bool = False  # The app removes the notification at once.


class Notification(NamedTuple):
    title: str = ""
    body: str = ""
    urgency: Urgency = "normal"
    sequence_id: str | None = None  # Replaces an earlier notification with the same id.
    button: Button | None = None


class Transport(ABC):
    """Any method may raise `DeliveryError`. The caller sets the timeouts."""

    supports_replies = False  # And so `clear_notification`.
    server = ""  # The contacts with one non-empty value share a request budget.
    limits = ServerLimits()
    quota: Quota | None = None  # If it is known without `fetch_quota`.

    @abstractmethod
    async def send_notification(self, notification: Notification) -> None: ...

    async def clear_notification(self, sequence_id: str) -> None:
        return

    async def fetch_quota(self) -> Quota | None:
        return self.quota

    async def subscribe_to_replies(
        self, on_open: Callable[[], None], on_reply: ReplyHandler
    ) -> None:
        """Call `on_open` once connected, then `on_reply` for each stored and each new reply."""
        return

    async def check_replies(self) -> None:
        """Verify that a button's reply can be both posted and read, in three requests."""
        return
