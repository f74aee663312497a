"""The features from which the fitted rules decide. None of them depends on a decision."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

from streamer.analysis import Estimate
from streamer.analysis.analyzer import HOP_SECONDS
from streamer.analysis.probability import logit
from streamer.analysis.scores import ClassScores
from streamer.rules.evidence import DecayingSum
from streamer.rules.findings import Span
from streamer.rules.sounds import Sound, SoundSegmenter

_WORD_SECONDS, _PHRASE_SECONDS, _MAX_CALL_SECONDS = 1.3, 2.2, 3.0
_SENTENCE_WEIGHT = 5.0
_FULL_SOUND_SECONDS = 0.4  # A shorter sound may be a fragment, and counts in part.
_HURRY_DISCOUNT = 0.8
_COUNTER_WEIGHT = 0.2  # How much a sound of another kind counts against calls or moans.
_MIN_WAIT_SECONDS, _MAX_WAIT_SECONDS = 1.8, 3.5  # A pause within talk, and one for an answer.
_CONTEXT_HALF_LIFE_SECONDS, _CONVERSATION_HALF_LIFE_SECONDS = 45, 15
_MAX_CONVERSATION = 6.0  # Seconds. However long a visit was, calls count again a minute after it.
_SCREAM_HOPS, _MIN_SCREAM, _MIN_SCREAM_ABOVE_DB = 2, 0.05, 6.0
_LONE_CALL_QUIET_SECONDS, _LONE_CALL_ABOVE_DB = 60.0, 18.0
# The fit may only let these features raise a rule's probability, and `duration` go either way. All
# others may only lower it. So a clearer call or cry than any that was fitted never counts less.
SUPPORTING_FEATURES = ("scream", "outcry", "word", "distress", "fear")
NEUTRAL_FEATURES = ("duration",)


@dataclass(frozen=True, slots=True)
class Observation:
    """One hop or one sound, as one rule sees it."""

    rule: str
    features: dict[str, float]
    span: Span
    # These multiply its evidence for an alert, and against one. The first is 0 unless clients saw
    # such a voice in the estimates.
    positive_scale: float = 1.0
    negative_scale: float = 1.0
    sound: Sound | None = None


class Observer:
    """Turns a stream of estimates into sounds and observations."""

    def __init__(self) -> None:
        self._voices, self._events = SoundSegmenter(), SoundSegmenter()
        self._recent_hops: deque[Estimate] = deque(maxlen=_SCREAM_HOPS)
        self._conversation = DecayingSum(_CONVERSATION_HALF_LIFE_SECONDS, maximum=_MAX_CONVERSATION)
        self._context = {
            name: DecayingSum(_CONTEXT_HALF_LIFE_SECONDS)
            for name in ("recent_animal", "recent_body", "recent_laugh_or_sigh", "recent_music")
        }
        self._last_voice_end = self._last_speech_end = -math.inf
        self.first_offset: float | None = None

    def process_estimate(
        self, estimate: Estimate, floor_db: float
    ) -> tuple[list[Observation], Sound | None]:
        """Return the observations that this hop completes, and any sound that was no voice."""
        if self.first_offset is None:
            self.first_offset = estimate.offset
        self._recent_hops.append(estimate)
        observations = []
        if estimate.sound == "speech":
            observations.append(_observe_speech(estimate, floor_db))
        elif estimate.is_outcry:
            observations += self._observe_scream(estimate, floor_db)
        voice = self._voices.process_hop(estimate, estimate.voice_steps, floor_db)
        event = self._events.process_hop(estimate, estimate.event_steps, floor_db)
        return observations + self._observe_sounds(voice, event), event

    def flush(self) -> tuple[list[Observation], Sound | None]:
        voice, event = self._voices.flush(), self._events.flush()
        return self._observe_sounds(voice, event), event

    def mark_masked_voice(self, offset: float) -> None:
        """Record a voice that the estimates omit, so that the next call is not a lone one."""
        self._last_voice_end = offset

    def _observe_sounds(self, voice: Sound | None, event: Sound | None) -> list[Observation]:
        observations = self._observe_voice(voice) if voice else []
        for sound in voice, event:
            if sound:
                self._update_context(sound)
        return observations

    def _observe_scream(self, estimate: Estimate, floor_db: float) -> list[Observation]:
        hops = self._recent_hops
        columns = zip(*[hop.classes for hop in hops], strict=True)
        classes = ClassScores._make(sum(scores) / _SCREAM_HOPS for scores in columns)
        above_db = max(hop.band_db for hop in hops) - floor_db
        if classes.scream < _MIN_SCREAM or above_db < _MIN_SCREAM_ABOVE_DB:
            return []
        level_db = max(hop.level_db for hop in hops)
        span = Span(
            estimate.offset - _SCREAM_HOPS * HOP_SECONDS, estimate.offset, level_db, above_db
        )
        features = {"scream": logit(classes.scream), "speech": _log(classes.speech)}
        # Of the context, only an animal counts: a scream may well follow coughs or heavy breaths.
        features["recent_animal"] = self._describe_context(span.end)["recent_animal"]
        return [Observation("scream", features | _describe_rivals(classes), span)]

    def _observe_voice(self, sound: Sound) -> list[Observation]:
        span, classes, seconds = sound.span, sound.classes, sound.active_seconds
        wait_seconds = span.start - self._last_speech_end
        quiet_seconds = span.start - max(self._last_voice_end, self.first_offset or 0)
        self._last_voice_end = span.end
        if classes.speech >= 0.5:
            self._last_speech_end = span.end
        outcry, speech_hops = min(classes.cry + classes.scream, 1), _get_speech_hops(sound)
        common = (
            _describe_rivals(classes)
            | self._describe_context(span.end)
            | {
                "duration": math.log(seconds),
                "conversation": math.log1p(self._conversation.get_value(span.end)),
            }
        )
        distress = _mean([hop.distress or 0 for hop in speech_hops])
        word = logit(min(classes.speech + outcry / 2, 1))  # A shouted word is partly a cry.
        # A call waits for an answer, unless it is distressed.
        waited = (wait_seconds - _MIN_WAIT_SECONDS) / (_MAX_WAIT_SECONDS - _MIN_WAIT_SECONDS)
        hurry = (1 - min(max(waited, 0), 1)) * min(2 - 2 * max(distress, outcry), 1)
        hurry *= min(seconds / _WORD_SECONDS, 1) ** 2  # One short word is seldom a turn in talk.
        is_call = seconds <= _MAX_CALL_SECONDS and (bool(speech_hops) or _has_outcry(sound))
        # Calm speech without pauses is conversation, however short its pieces are.
        talk_seconds = _measure_sentence(sound) + classes.speech * hurry * min(
            seconds, _WORD_SECONDS
        )
        self._conversation.add(span.end, talk_seconds)
        scale = min(seconds / _FULL_SOUND_SECONDS, 1)
        against_calls = _COUNTER_WEIGHT * classes.speech + talk_seconds
        cry = common | {"outcry": logit(outcry), "speech": _log(classes.speech)}
        # The answers of a telephone call are spaced like calls, but they are calmer.
        call = common | {"word": word, "distress": math.sqrt(distress)}
        observations = [
            Observation("crying", cry, span, scale * _has_outcry(sound), _COUNTER_WEIGHT, sound),
            Observation(
                "calling",
                call,
                span,
                scale * is_call * (1 - _HURRY_DISCOUNT * hurry),
                against_calls,
                sound,
            ),
        ]
        if (
            is_call
            and classes.speech >= 0.5
            and quiet_seconds >= _LONE_CALL_QUIET_SECONDS
            and span.above_db >= _LONE_CALL_ABOVE_DB
        ):
            fear = _mean([hop.probabilities["fearful"] for hop in speech_hops if hop.probabilities])
            lone = {"distress": logit(distress), "fear": logit(fear)} | _describe_rivals(classes)
            lone["recent_music"] = common["recent_music"]  # A song's first words are no call.
            observations.append(Observation("lone_call", lone, span, sound=sound))
        return observations

    def _describe_context(self, offset: float) -> dict[str, float]:
        return {name: math.log1p(total.get_value(offset)) for name, total in self._context.items()}

    def _update_context(self, sound: Sound) -> None:
        classes, offset = sound.classes, sound.span.end
        for name, score in (
            ("recent_animal", classes.animal),
            ("recent_body", classes.cough + classes.sneeze + classes.snore),
            ("recent_laugh_or_sigh", classes.laugh + classes.sigh),
            ("recent_music", classes.music),
        ):
            self._context[name].add(offset, score)


def _observe_speech(estimate: Estimate, floor_db: float) -> Observation:
    end = estimate.offset
    span = Span(end - HOP_SECONDS, end, estimate.level_db, estimate.band_db - floor_db)
    emotions = estimate.probabilities or {}
    features = {
        "distress": logit(estimate.distress or 0),
        "neutral": logit(min(emotions["neutral"] + emotions["calm"], 1)),
        "happy": _log(emotions["happy"]),
    }
    return Observation("speech", features, span, HOP_SECONDS, HOP_SECONDS)


def _describe_rivals(classes: ClassScores) -> dict[str, float]:
    """Return the evidence for each harmless source."""
    return {
        "laugh": _log(classes.laugh),
        "sigh": _log(classes.sigh),
        "body": _log(classes.cough + classes.sneeze + classes.snore),
        "animal": _log(classes.animal),
    }


def _measure_sentence(sound: Sound) -> float:
    """Return the seconds of speech by which `sound` is longer than "help me, please"."""
    return _SENTENCE_WEIGHT * sound.classes.speech * max(sound.active_seconds - _PHRASE_SECONDS, 0)


def _get_speech_hops(sound: Sound) -> list[Estimate]:
    return [hop for hop in sound.hops if hop.sound == "speech"]


def _has_outcry(sound: Sound) -> bool:
    return any(hop.is_outcry for hop in sound.hops)


def _log(probability: float) -> float:
    """Return 0 for a probability of 0, so that an absent class adds nothing."""
    return math.log1p(100 * probability)


def _mean(values: Sequence[float]) -> float:
    return sum(values) / len(values) if values else 0.0
