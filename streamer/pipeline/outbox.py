"""Delays each message until it is stored, without blocking its bed."""

from collections import deque
from collections.abc import Callable, Sequence
from typing import NamedTuple

from streamer.protocol.messages import EstimateMessage, Message

MAX_WAIT_SECONDS = 1.0  # After this long, a message is published even if it is not yet stored.

type CallLater = Callable[[float, Callable[[], None]], object]


class _Batch(NamedTuple):
    messages: Sequence[Message]
    ticket: int
    on_published: Callable[[], None] | None


class Outbox:
    """A bed's messages keep their order, except that its estimates are never delayed."""

    def __init__(self, publish: Callable[[Sequence[Message]], None], call_later: CallLater) -> None:
        self._publish, self._call_later = publish, call_later
        self._pending: dict[str, deque[_Batch]] = {}  # By bed.
        self._released_ticket = 0

    def post(
        self,
        bed: str,
        messages: Sequence[Message],
        ticket: int = 0,
        on_published: Callable[[], None] | None = None,
    ) -> None:
        """Publish `messages` once the writer's `ticket` is released."""
        if bed not in self._pending and ticket <= self._released_ticket:
            self._publish_batch(messages, on_published)
            return
        self._publish([message for message in messages if isinstance(message, EstimateMessage)])
        delayed = [message for message in messages if not isinstance(message, EstimateMessage)]
        if delayed or on_published:
            self._pending.setdefault(bed, deque()).append(_Batch(delayed, ticket, on_published))
        if ticket > self._released_ticket:
            self._call_later(MAX_WAIT_SECONDS, lambda: self.release(ticket))

    def release(self, ticket: int) -> None:
        """Publish everything that waits for `ticket` or an earlier one."""
        self._released_ticket = max(self._released_ticket, ticket)
        for bed in list(self._pending):
            while bed in self._pending and self._pending[bed][0].ticket <= self._released_ticket:
                batch = self._pending[bed].popleft()
                if not self._pending[bed]:
                    del self._pending[bed]
                self._publish_batch(batch.messages, batch.on_published)

    def _publish_batch(
        self, messages: Sequence[Message], on_published: Callable[[], None] | None
    ) -> None:
        self._publish(messages)
        if on_published:
            on_published()
