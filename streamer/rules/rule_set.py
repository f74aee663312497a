"""All rules on one stream of estimates, and how they share its sounds."""

from collections.abc import Collection, Container
from math import inf

from streamer.analysis import Estimate
from streamer.analysis.decision import Decision
from streamer.rules.findings import Finding, Span
from streamer.rules.observations import Observation, Observer
from streamer.rules.optional import OptionalRules
from streamer.rules.rule import FITTED_CAUSES, RULES, Rule
from streamer.rules.sounds import Sound
from streamer.rules.story import Story, classify_voice

# The open episodes that already cover a cause. Sobs between words are new, but cried calls are not.
_COVERED_BY = {"speech": ("calling",), "crying": ("calling",), "calling": ("speech", "crying")}


class RuleSet:
    def __init__(self, decision: Decision, sensitivity: str, snoozed: Container[str]) -> None:
        self._snoozed = snoozed
        self._rules = {
            name: Rule(spec, decision[name], decision[name].thresholds[sensitivity])
            for name, spec in RULES.items()
        }
        self.observer, self._optional, self.story = Observer(), OptionalRules(), Story()
        self._last_scream_end = -inf

    def process_estimate(
        self, estimate: Estimate, floor_db: float, ongoing: Collection[str]
    ) -> list[Finding]:
        observations, event = self.observer.process_estimate(estimate, floor_db)
        return self._process(observations, event, ongoing) if observations or event else []

    def flush(self, ongoing: Collection[str]) -> list[Finding]:
        return self._process(*self.observer.flush(), ongoing)

    def _process(
        self, observations: list[Observation], event: Sound | None, ongoing: Collection[str]
    ) -> list[Finding]:
        findings: list[Finding | None] = []
        voice, voice_weights = None, {}
        for observation in observations:
            if self._is_scream(observation.sound):
                continue
            rule = self._rules[observation.rule]
            weight = rule.compute_weight(observation)
            finding = rule.process_observation(observation, weight, rule.cause in ongoing)
            if observation.sound:
                voice, voice_weights[observation.rule] = observation.sound, weight
            if finding and finding.cause == "scream":
                self._last_scream_end = observation.span.end
                findings.append(self._log_sound("scream", observation.span, ongoing))
            if finding and not self._is_duplicate(finding, observation, ongoing, findings):
                findings.append(finding)
        if voice:
            causes = [finding.cause for finding in findings if finding]
            if what := classify_voice(voice, voice_weights, causes):
                findings.append(self._log_sound(what, voice.span, ongoing))
        if event and not self._is_scream(event) and (named := self.story.classify_event(event)):
            findings.append(self._log_sound(named[0], event.span, ongoing, named[1]))
        return [finding for finding in findings if finding]

    def _is_scream(self, sound: Sound | None) -> bool:
        """A sound that has alerted as a scream is neither a cry nor a call as well."""
        return sound is not None and sound.span.start < self._last_scream_end

    def _is_duplicate(
        self,
        finding: Finding,
        observation: Observation,
        ongoing: Collection[str],
        findings: list[Finding | None],
    ) -> bool:
        """Whether the same sounds already have an alert under another cause that is not snoozed."""
        if finding.cause in ongoing or finding.cause == "scream":
            return False
        causes = {other.cause for other in findings if other} & FITTED_CAUSES
        if any(cause not in self._snoozed for cause in causes):
            return True
        return any(
            cause in ongoing
            and cause not in self._snoozed
            and self._rules[cause].is_sustained(observation.span.end)
            for cause in _COVERED_BY[finding.cause]
        )

    def _log_sound(
        self, what: str, span: Span, ongoing: Collection[str], count: int = 1
    ) -> Finding | None:
        self.story.add_sound(what, span, count)
        first_offset = self.observer.first_offset or 0
        return self._optional.process_sound(what, span, count, ongoing, first_offset)
