"""The entry point of the rules, and the mode Visitors or TV."""

from collections.abc import Collection, Container
from dataclasses import replace
from functools import partial
from math import inf

from streamer.analysis import Estimate
from streamer.analysis.decision import Decision
from streamer.rules.findings import Bout, Finding
from streamer.rules.noise_floor import NoiseFloor
from streamer.rules.programme import ProgrammeTracker
from streamer.rules.rule_set import RuleSet
from streamer.rules.smoke_alarm import SmokeAlarmRule

_FOREGROUND_MARGIN_DB = 8.0
_ACTIVITY_LAG_HOPS, _CLASS_LAG_HOPS = 1, 3  # How long the network's outputs follow a loud hop.
_RESTART_RISE_DB = 6.0


class Detector:
    """Takes every estimate of one stream, and returns findings and the bouts that have ended."""

    def __init__(
        self, decision: Decision, sensitivity: str = "normal", snoozed: Container[str] = ()
    ) -> None:
        """`snoozed` is a live view of the causes whose findings reach nobody."""
        self._create_rules = partial(RuleSet, decision, snoozed=snoozed)
        self._sensitivity = sensitivity
        self._noise_floor, self._programme = NoiseFloor(), ProgrammeTracker()
        self._rules = self._create_rules(sensitivity)
        self._foreground_rules: RuleSet | None = None  # These get only what exceeds the programme.
        self._hops_since_foreground = _CLASS_LAG_HOPS
        self._programme_db = -inf
        self._smoke_alarm = SmokeAlarmRule()

    def process_estimate(
        self, estimate: Estimate, ongoing: Collection[str] = (), is_visitors_mode: bool = False
    ) -> list[Finding | Bout]:
        """`ongoing` holds the causes whose episodes are open."""
        floor_db = self._noise_floor.update(estimate)
        self._programme.update(estimate)
        findings = self._rules.process_estimate(estimate, floor_db, ongoing)
        if is_visitors_mode:
            findings = self._hold_back(findings, estimate, floor_db, ongoing)
        else:
            self._foreground_rules = None
        findings += self.detect_smoke_alarm(estimate)  # Visitors or TV never holds this back.
        return [*findings, *self._rules.story.pop_ended_bouts(estimate.offset)]

    def detect_smoke_alarm(self, estimate: Estimate) -> list[Finding]:
        """Run only that rule, which needs no inference. `process_estimate` includes it."""
        finding = estimate.alarm_burst and self._smoke_alarm.process_burst(estimate.alarm_burst)
        return [finding] if finding else []

    def flush(self, ongoing: Collection[str] = ()) -> list[Finding | Bout]:
        """End the stream: return the findings of its last sound, and its open bouts."""
        findings = self._rules.flush(ongoing)
        if self._foreground_rules:
            findings = self._foreground_rules.flush(ongoing)
        return [*findings, *self._rules.story.pop_ended_bouts(inf)]

    def set_sensitivity(self, sensitivity: str) -> None:
        """Restart the rules, after `flush`. The noise floor and the programme's level stay."""
        self._sensitivity = sensitivity
        self._rules, self._foreground_rules = self._create_rules(sensitivity), None

    def _hold_back(
        self, findings: list[Finding], estimate: Estimate, floor_db: float, ongoing: Collection[str]
    ) -> list[Finding]:
        programme_db = self._programme.level_db
        # When the programme's level rises, the evidence so far came from its beginning.
        if not self._foreground_rules or programme_db > self._programme_db + _RESTART_RISE_DB:
            self._foreground_rules = self._create_rules(self._sensitivity)
        self._programme_db = programme_db
        foreground = self._mask_programme(estimate, programme_db + _FOREGROUND_MARGIN_DB)
        if estimate.voice >= 0.5 > foreground.voice:
            self._foreground_rules.observer.mark_masked_voice(estimate.offset)
        passed = self._foreground_rules.process_estimate(foreground, floor_db, ongoing)
        reported = {*ongoing, *(finding.cause for finding in passed)}
        return passed + [replace(f, held=True) for f in findings if f.cause not in reported]

    def _mask_programme(self, estimate: Estimate, min_db: float) -> Estimate:
        self._hops_since_foreground = (
            0 if estimate.band_db >= min_db else self._hops_since_foreground + 1
        )
        if self._hops_since_foreground > _CLASS_LAG_HOPS:
            return Estimate(estimate.offset, estimate.level_db, estimate.clipped, estimate.band_db)
        if self._hops_since_foreground > _ACTIVITY_LAG_HOPS:
            return replace(estimate, voice_steps=(0.0, 0.0), event_steps=(0.0, 0.0))
        return estimate
