"""Evaluation protocols: splits of clips into training, validation and test sets."""

from collections import defaultdict
from collections.abc import Collection, Sequence

import numpy as np

from streamer.errors import TonewatchError
from training.data.clips import Clip
from training.studies.design import Fold

RANDOM_PROTOCOL, UNSEEN_SPEAKERS_PROTOCOL = "random", "unseen speakers"
MAX_LEAVE_ONE_OUT_SPEAKERS, GROUPED_FOLD_COUNT = 10, 6
SpeakerKey = tuple[str, str]


def make_random_splits(
    clip_count: int, fractions: tuple[float, float, float], seed: int
) -> list[Fold]:
    """Return random splits with disjoint test sets. `fractions` is (train, validation, test)."""
    train, validation, test = (max(int(share * clip_count + 1e-6), 1) for share in fractions)
    if abs(sum(fractions) - 1) < 1e-6:
        train = clip_count - validation - test
    order, folds = np.random.default_rng(seed).permutation(clip_count), []
    for draw in range(clip_count // test):
        parts = np.split(np.roll(order, -draw * test), np.cumsum([test, validation, train]))
        folds.append(Fold(*(sorted(part.tolist()) for part in parts[2::-1])))
    return folds


def make_speaker_folds(clips: Sequence[Clip], seed: int) -> list[Fold]:
    """Return folds that test each speaker once, and validate on a disjoint set of speakers."""
    groups = _group_speakers(clips, seed)
    if len(groups) < 2:
        raise TonewatchError("unseen speakers need two speakers or more, in two folds or more")
    folds = []
    for fold_index, test_speakers in enumerate(groups):
        other_speakers = [
            speaker for group in groups[fold_index + 1 :] + groups[:fold_index] for speaker in group
        ]
        folds.append(_make_fold(clips, other_speakers, test_speakers, seed))
    return folds


def make_cross_corpus_folds(clips: Sequence[Clip], corpus: str, seed: int) -> list[Fold]:
    """Return one fold that trains on a corpus and tests on all the others."""
    speakers = sorted({clip.person for clip in clips})
    members = [speaker for speaker in speakers if speaker[0] == corpus]
    return [_make_fold(clips, members, set(speakers) - set(members), seed)]


def _make_fold(
    clips: Sequence[Clip],
    training_speakers: list[SpeakerKey],
    test_speakers: Collection[SpeakerKey],
    seed: int,
) -> Fold:
    def find_rows(speakers: Collection[SpeakerKey]) -> list[int]:
        return [row for row, clip in enumerate(clips) if clip.person in speakers]

    if len(training_speakers) == 1:  # Hold out a tenth of the clips for validation.
        members = np.random.default_rng(seed).permutation(find_rows(training_speakers)).tolist()
        if len(members) < 2:
            raise TonewatchError(
                f"speaker {training_speakers[0][1]!r} has one clip, too few to train on"
            )
        validation_count = max(len(members) // 10, 1)
        return Fold(
            members[validation_count:], members[:validation_count], find_rows(test_speakers)
        )
    validation_count = max(round(len(training_speakers) / 10), 1)
    return Fold(
        find_rows(training_speakers[validation_count:]),
        find_rows(training_speakers[:validation_count]),
        find_rows(test_speakers),
    )


def _group_speakers(clips: Sequence[Clip], seed: int) -> list[list[SpeakerKey]]:
    """Return each fold's speakers: those of the corpus with the most speakers come first."""
    fold_names_by_corpus: dict[str, dict[SpeakerKey, str]] = defaultdict(dict)
    for clip in clips:
        fold = fold_names_by_corpus[clip.corpus].setdefault(clip.person, clip.fold)
        if fold != clip.fold:
            raise TonewatchError(
                f"speaker {clip.speaker!r} of {clip.corpus} is in both fold {fold!r} and "
                f"{clip.fold!r}; a speaker must stay in one fold"
            )
    groups: dict[int, list[SpeakerKey]] = defaultdict(list)
    for corpus, folds in sorted(fold_names_by_corpus.items(), key=lambda item: -len(item[1])):
        speakers, names = sorted(folds), sorted(set(folds.values()))
        if all(names):
            fold_indices = [names.index(folds[speaker]) for speaker in speakers]
        elif any(names):
            raise TonewatchError(f"some speakers of {corpus} have a fold and some have none")
        elif len(speakers) <= MAX_LEAVE_ONE_OUT_SPEAKERS:
            fold_indices = list(range(len(speakers)))
        else:
            order = np.random.default_rng(seed).permutation(len(speakers))
            fold_indices = (order % GROUPED_FOLD_COUNT).tolist()
        for speaker, fold_index in zip(speakers, fold_indices, strict=True):
            groups[fold_index].append(speaker)
    return [groups[fold_index] for fold_index in sorted(groups)]
