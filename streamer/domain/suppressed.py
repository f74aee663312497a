"""Groups the findings that Visitors or TV, or a snooze, suppressed into episodes."""

from collections.abc import Collection
from dataclasses import dataclass, field

from streamer.domain.causes import EPISODE_GAP_SECONDS
from streamer.domain.episode_totals import EpisodeTotals
from streamer.domain.state import Output
from streamer.protocol.catalogue import format_reason
from streamer.protocol.messages import Event, HeldBack, Values
from streamer.rules import Finding


@dataclass
class _Episode:
    start_time: float
    totals: EpisodeTotals = field(default_factory=EpisodeTotals)
    values: Values = field(default_factory=dict)
    quiet_seconds: float = 0.0


class SuppressedEpisodes:
    """Each episode yields one `held_back` event, when it ends."""

    def __init__(self, is_snoozed: bool = False) -> None:
        self._is_snoozed = is_snoozed
        self._episodes: dict[str, _Episode] = {}  # By cause.

    @property
    def ongoing_causes(self) -> Collection[str]:
        return self._episodes.keys()

    @property
    def latest(self) -> HeldBack | None:
        """The ongoing episode that began last."""
        if not (cause := next(reversed(self._episodes), None)):
            return None
        since = self._episodes[cause].start_time
        return HeldBack(cause=cause, since=since, snoozed=self._is_snoozed)

    def add_finding(self, finding: Finding, now: float) -> None:
        episode = self._episodes.setdefault(finding.cause, _Episode(now))
        episode.values = episode.totals.add_finding(finding, episode.quiet_seconds)
        episode.quiet_seconds = 0.0

    def advance_time(self, seconds: float, bed: str) -> list[Output]:
        outputs: list[Output] = []
        for cause, episode in list(self._episodes.items()):
            episode.quiet_seconds += seconds
            if episode.quiet_seconds >= EPISODE_GAP_SECONDS:
                outputs += self.end_episode(cause, bed)
        return outputs

    def end_episode(self, cause: str, bed: str) -> list[Output]:
        if not (episode := self._episodes.pop(cause, None)):
            return []
        event = Event(
            bed=bed,
            event="held_back",
            time=episode.start_time,
            cause=cause,
            values=episode.values,
            reason=format_reason(cause, episode.values),
            snoozed=self._is_snoozed,
        )
        return [event]

    def flush(self, bed: str) -> list[Output]:
        return self.advance_time(EPISODE_GAP_SECONDS, bed)
