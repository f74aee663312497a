"""Keeps the people, and the recordings, of train, dev and test apart."""

import hashlib
import random
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from streamer.arrays import FloatArray
from streamer.errors import TonewatchError
from training.data.clips import Clip

Speakers = dict[str, dict[str, list[str]]]  # split -> corpus -> speakers
HELD_OUT_SHARE = 0.15


def assign_splits(
    clips: Sequence[Clip], known: Speakers, seed: int = 0, default_split: str | None = None
) -> list[Clip]:
    """Give a split to each clip that has none, and refuse splits that share a speaker.

    People whom an earlier training run has assigned (`known`) stay there. Others go to
    `default_split`, or are drawn at random, corpus by corpus.
    """
    earlier = {
        (corpus, speaker): split
        for split, corpora in known.items()
        for corpus, speakers in corpora.items()
        for speaker in speakers
    }
    assigned = earlier | {clip.person: clip.split for clip in clips if clip.split and clip.speaker}
    unassigned = defaultdict(list)
    for person in sorted({clip.person for clip in clips if clip.speaker} - set(assigned)):
        unassigned[person[0]].append(person)
    for people in unassigned.values():
        random.Random(seed).shuffle(people)
        held_out_count = max(round(len(people) * HELD_OUT_SHARE), 1)
        order = (
            ["train", *["dev"] * held_out_count, *["test"] * held_out_count]
            + ["train"] * len(people)
        )[: len(people)]
        assigned |= {
            person: default_split or split for person, split in zip(people, order, strict=True)
        }
    result = [
        replace(c, split=c.split or assigned.get(c.person, default_split or "train")) for c in clips
    ]
    seen = {person: split for person, split in earlier.items() if split != "test"}
    for clip in result:
        if clip.speaker and seen.setdefault(clip.person, clip.split) != clip.split:
            raise TonewatchError(
                f"speaker {clip.speaker!r} of {clip.corpus} is in both {seen[clip.person]} and "
                f"{clip.split}; a speaker must stay in one split"
            )
    return result


def refuse_shared_audio(audio: Mapping[Clip, FloatArray]) -> None:
    seen: dict[bytes, Clip] = {}
    for clip, samples in audio.items():
        first = seen.setdefault(hashlib.sha256(samples.tobytes()).digest(), clip)
        if first.split != clip.split and samples.any():
            raise TonewatchError(
                f"{first.path} ({first.split}) and {clip.path} ({clip.split}) hold identical audio"
            )


def collect_speakers(clips: Iterable[Clip], known: Speakers) -> Speakers:
    """Return `known` with the people of these clips added."""
    result = {split: dict(corpora) for split, corpora in known.items()}
    for split, (corpus, speaker) in sorted({(c.split, c.person) for c in clips if c.speaker}):
        corpora = result.setdefault(split, {})
        corpora[corpus] = sorted({*corpora.get(corpus, ()), speaker})
    return result
