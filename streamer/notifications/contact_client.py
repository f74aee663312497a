"""Makes every request for one contact, and charges it to the budget of the contact's server."""

from collections.abc import Callable, Iterable
from http import HTTPStatus

from streamer.config.settings import Contact
from streamer.domain.clock import Clock
from streamer.notifications.budget import Priority, RequestBudget
from streamer.notifications.channel import Channel, catch_error
from streamer.notifications.transports.base import DeliveryError, Notification, ReplyHandler

MIN_STALL_SECONDS = 1.5
AUXILIARY_TIMEOUT_SECONDS = 3.0  # For the requests that notify nobody.
CHECK_REQUEST_COUNT = 3


class ContactClient:
    """Call `allows_request` first. The methods return their error instead of raising it."""

    def __init__(
        self, contact: Contact, channel: Channel, budget: RequestBudget, clock: Clock
    ) -> None:
        self.contact, self.channel, self.budget, self._clock = contact, channel, budget, clock
        self._send_start_times: list[float] = []
        self._last_latency = 0.0

    @property
    def is_stalled(self) -> bool:
        """Whether a pending send is slow enough for distress to fail over to the next contact."""
        threshold = max(MIN_STALL_SECONDS, 2 * self._last_latency)
        return any(self._clock.elapsed() - start > threshold for start in self._send_start_times)

    def allows_request(self, priority: Priority) -> bool:
        return self.budget.allows_request(priority, self._clock.elapsed())

    async def send_notification(
        self, notification: Notification, clear_ids: Iterable[str] = ()
    ) -> DeliveryError | None:
        """Clear first: on Android, a later clear would stop the sound of `notification`."""
        self._send_start_times.append(start := self._clock.elapsed())
        self.budget.connection_count += 1
        self.budget.consume_requests(start)
        try:
            for sequence_id in clear_ids:
                await self._clear_notification(sequence_id)
            sent_at = self._clock.elapsed()
            error = self._record_response(await self.channel.send_notification(notification))
        finally:
            self._send_start_times.remove(start)
            self.budget.connection_count -= 1
        if not error:
            self._last_latency = self._clock.elapsed() - sent_at
            self.budget.record_accepted()
        return error

    async def subscribe_to_replies(
        self, on_open: Callable[[], None], on_reply: ReplyHandler
    ) -> DeliveryError | None:
        """Return when the connection ends."""
        self.budget.consume_requests(self._clock.elapsed())
        request = self.channel.transport.subscribe_to_replies(on_open, on_reply)
        return self._record_response(await catch_error(request, None))

    async def check_replies(self) -> DeliveryError | None:
        """Return why the button would not work. The check is skipped if the budget is short."""
        if not self.channel.transport.supports_replies or not self.allows_request(
            Priority.HOUSEKEEPING
        ):
            return None
        self.budget.consume_requests(self._clock.elapsed(), CHECK_REQUEST_COUNT)
        request = self.channel.transport.check_replies()
        return self._record_response(await catch_error(request, AUXILIARY_TIMEOUT_SECONDS))

    async def refresh_quota(self) -> None:
        """Keep the previous quota if the request fails. ntfy does not count this request."""

        async def fetch_quota() -> None:
            self.budget.quota = await self.channel.transport.fetch_quota()

        await catch_error(fetch_quota(), AUXILIARY_TIMEOUT_SECONDS)

    async def _clear_notification(self, sequence_id: str) -> None:
        """A failure is ignored, because older servers cannot clear."""
        transport = self.channel.transport
        if sequence_id and transport.supports_replies and self.allows_request(Priority.INTERACTIVE):
            self.budget.consume_requests(self._clock.elapsed())
            request = transport.clear_notification(sequence_id)
            if not self._record_response(await catch_error(request, AUXILIARY_TIMEOUT_SECONDS)):
                self.budget.record_accepted()

    def _record_response(self, error: DeliveryError | None) -> DeliveryError | None:
        if error:
            error.retry_after = max(error.retry_after, self.budget.limits.min_retry_seconds)
            if error.status == HTTPStatus.TOO_MANY_REQUESTS:
                self.budget.pause_requests(self._clock.elapsed(), error.retry_after)
            elif error.status is None:  # Otherwise an outage would leave no budget for its end.
                self.budget.consume_requests(self._clock.elapsed(), -1)
        return error
