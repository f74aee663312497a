"""Plays clips in simulated rooms."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle

import numpy as np
from scipy import signal

from streamer import SAMPLE_RATE
from streamer.arrays import FloatArray
from training.augment.rooms import apply_reverberation, simulate_rooms
from training.augment.sampling import draw_item
from training.data.activity import trim_silence
from training.data.clips import Clip

type Range = tuple[float, float]
VOICE_DB, LOUD_DB = (-42, -25), (-30, -15)
TALK_GAPS = (0.3, 1.2)
LEAD_SECONDS = 1.0  # Every recording begins with the room alone.
_ROOM_SEEDS = {"train": 2**40, "dev": 2**40 + 1, "test": 2**40 + 2}  # No fit uses these.
_ROOM_COUNT = 12
_NOISE_FILTER = np.array([[1, 0], [1, -0.7]], np.float32)  # A gentle low-pass.


@dataclass(frozen=True)
class Room:
    response: FloatArray
    level_db: float  # The RMS level of each sound, against full scale.
    noise_db: float


@dataclass(frozen=True)
class Recording:
    samples: FloatArray
    spans: Sequence[Range]  # The start and end of each sound, in seconds.

    @property
    def seconds(self) -> float:
        return len(self.samples) / SAMPLE_RATE


def compute_rms(samples: FloatArray) -> float:
    return float(np.sqrt(np.mean(samples**2))) + 1e-9


def make_unseen_responses(audio: Mapping[Clip, FloatArray], split: str) -> list[FloatArray]:
    """Return the split's measured responses and rooms simulated for it alone, half and half."""
    measured = [samples for clip, samples in audio.items() if clip.kind == "response"]
    repeats = _ROOM_COUNT // max(len(measured), 1)
    return simulate_rooms(_ROOM_COUNT, _ROOM_SEEDS[split]) + measured * repeats


class Stage:
    def __init__(self, audio: Mapping[Clip, FloatArray], split: str) -> None:
        self.clips, self.rng = list(audio), np.random.default_rng(0)
        self._audio = {clip: trim_silence(samples) for clip, samples in audio.items()}
        self._responses = make_unseen_responses(audio, split)

    def reseed(self, *keys: str | int) -> None:
        """Make what follows independent of the scenes that were made before."""
        self.rng = np.random.default_rng([*repr(keys).encode()])

    def draw_room(self, levels_db: Range = VOICE_DB) -> Room:
        """Draw a response, the level of the sounds, and noise that is 20 to 35 dB below it."""
        level_db = self.rng.uniform(*levels_db)
        return Room(
            draw_item(self.rng, self._responses), level_db, level_db - self.rng.uniform(20, 35)
        )

    def play(
        self,
        clips: Iterable[Clip],
        gaps: Range,
        room: Room,
        seconds: float | None = None,
        lead_seconds: float = LEAD_SECONDS,
    ) -> Recording:
        """Play `clips` in order: for `seconds` after the lead, or to 2 s after the last."""
        start, sounds = lead_seconds, []
        for clip in clips:
            if seconds is not None and start >= lead_seconds + seconds:
                break
            sounds.append((start, self._audio[clip]))
            start += self.get_seconds(clip) + self.rng.uniform(*gaps)
        spans = [(start, start + len(sound) / SAMPLE_RATE) for start, sound in sounds]
        end = spans[-1][1] + 2 if seconds is None else lead_seconds + seconds
        white = self.rng.standard_normal(round(end * SAMPLE_RATE), np.float32)
        samples = signal.lfilter(*_NOISE_FILTER, white)
        samples *= 10 ** (room.noise_db / 20) / compute_rms(samples)
        for start, sound in sounds:
            target = samples[round(start * SAMPLE_RATE) :]
            wet = apply_reverberation(sound, room.response)[: len(target)]
            target[: len(wet)] += wet * (10 ** (room.level_db / 20) / compute_rms(sound))
        return Recording(samples, spans)

    def get_seconds(self, clip: Clip) -> float:
        return len(self._audio[clip]) / SAMPLE_RATE

    def cycle_shuffled[T](self, items: Sequence[T]) -> Iterator[T]:
        return cycle([items[index] for index in self.rng.permutation(len(items))])

    def select_clips(self, kind: str, labels: Collection[str] = ()) -> list[Clip]:
        return [c for c in self.clips if c.kind == kind and (not labels or c.label in labels)]


def group_by_person(clips: Iterable[Clip], min_count: int = 3) -> list[list[Clip]]:
    people = defaultdict(list)
    for clip in clips:
        if clip.speaker:
            people[clip.person].append(clip)
    return [own for own in people.values() if len(own) >= min_count]


def mix_recordings(foreground: Recording, background: Recording) -> Recording:
    """Add `background`, cut to the length of `foreground`, whose spans are kept."""
    samples = foreground.samples.copy()
    samples[: len(background.samples)] += background.samples[: len(samples)]
    return Recording(samples, foreground.spans)
