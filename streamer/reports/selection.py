"""Shortens a list of sounds or alerts, so that frequent minor ones displace no serious one."""

from collections.abc import Callable, Sequence

from streamer.protocol.messages import SMOKE_ALARM

URGENT_CAUSES = (SMOKE_ALARM, "scream")
# By bout kind or alert cause. A greater rank is kept first, and anything else has rank 0.
_RANKS = dict.fromkeys(URGENT_CAUSES, 2) | dict.fromkeys(
    ("call", "cry", "calling", "crying", "speech"), 1
)


def select_most_serious[T](
    items: Sequence[T], limit: int, get_kind: Callable[[T], str | None]
) -> list[T]:
    """Return at most `limit` of `items`, in their order. Within a rank, the last are kept."""
    indexes = sorted(range(len(items)), key=lambda i: _RANKS.get(get_kind(items[i]) or "", 0))
    return [items[index] for index in sorted(indexes[-limit:])]
