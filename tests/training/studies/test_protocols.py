from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamer.errors import TonewatchError
from training.data.clips import Clip
from training.data.corpora import find_clips
from training.studies.protocols import (
    make_cross_corpus_folds,
    make_random_splits,
    make_speaker_folds,
)


def make_clips(speaker_count, corpus="own"):
    return [
        Clip(Path(f"{n}.wav"), corpus, str(n % speaker_count), "sad")
        for n in range(4 * speaker_count)
    ]


def get_speakers(clips, rows):
    return {clips[row].person for row in rows}


@given(st.integers(8, 3000), st.integers(0, 99))
def test_random_draws_use_every_clip_once_and_test_none_twice(count, seed):
    folds = make_random_splits(count, (0.7, 0.1, 0.2), seed)
    for fold in folds:
        assert sorted(fold.train + fold.validation + fold.test) == list(range(count))
        assert abs(len(fold.test) - 0.2 * count) < 1
        assert abs(len(fold.validation) - 0.1 * count) < 1
    test_rows = [row for fold in folds for row in fold.test]
    assert len(set(test_rows)) == len(test_rows)


@given(st.integers(2, 40), st.integers(0, 12), st.integers(0, 99))
def test_each_speaker_is_tested_once_and_excluded_from_that_folds_training(
    first_count, second_count, seed
):
    clips = make_clips(first_count) + make_clips(second_count, "other")
    folds = make_speaker_folds(clips, seed)
    assert sorted(row for fold in folds for row in fold.test) == list(range(len(clips)))
    for fold in folds:
        assert fold.train
        assert fold.validation
        assert not set(fold.train) & set(fold.validation)
        training_speakers = get_speakers(clips, fold.train + fold.validation)
        assert not training_speakers & get_speakers(clips, fold.test)
        assert len(training_speakers) == 1 or not get_speakers(clips, fold.train) & get_speakers(
            clips, fold.validation
        )


def test_ravdess_takes_the_six_folds_of_the_manifest(corpora):
    clips = [clip for clip in find_clips([corpora]) if clip.corpus == "ravdess"]
    fold_names = [{clips[row].fold for row in fold.test} for fold in make_speaker_folds(clips, 0)]
    assert fold_names == [{number} for number in "123456"]


def test_folds_that_share_a_speaker_or_leave_one_out_are_refused():
    clips = [replace(clip, fold=clip.speaker) for clip in make_clips(3)]
    with pytest.raises(TonewatchError, match="in both fold '0' and '2'"):
        make_speaker_folds([*clips, replace(clips[0], fold="2")], 0)
    with pytest.raises(TonewatchError, match="some have none"):
        make_speaker_folds([*clips, replace(clips[0], speaker="new", fold="")], 0)


def test_a_cross_corpus_fold_trains_on_one_corpus_only():
    clips = make_clips(5, "german") + make_clips(5, "polish")
    (fold,) = make_cross_corpus_folds(clips, "polish", 0)
    assert sorted(fold.train + fold.validation) == list(range(20, 40))
    assert fold.test == list(range(20))
