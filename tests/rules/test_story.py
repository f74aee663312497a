import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamer.rules import Bout
from tests.support.estimates import SCREAM, STEP_LAG_SECONDS
from tests.support.segments import (
    BANG,
    COUGH,
    GROAN,
    LAUGH,
    MEOW,
    SENTENCE,
    SNORE,
    WORD,
    create_pause,
    get_bouts,
    repeat_segment,
    run_rules,
)

SEGMENTS = {
    "talk": SENTENCE,
    "call": WORD,
    "cry": GROAN,
    "scream": (1.3, SCREAM),
    "laugh": (1, LAUGH),
    "cough": (0.6, COUGH),
    "animal": (1, MEOW),
    "noise": (0.3, BANG),
}


@pytest.mark.parametrize("what", SEGMENTS)
def test_each_sound_has_its_kind_time_and_length(what):
    [bout] = get_bouts(create_pause(8), SEGMENTS[what], create_pause(20))
    assert (bout.what, bout.count) == (what, 1)
    assert (bout.offset, bout.seconds) == pytest.approx((8, SEGMENTS[what][0]), abs=0.35)


def test_a_bout_has_its_count_length_and_level():
    cough = SEGMENTS["cough"]
    first, second = get_bouts(
        create_pause(8), *repeat_segment(cough, 5, 3.2), create_pause(20), cough
    )
    assert first == Bout("cough", 8 - STEP_LAG_SECONDS, 16.0, 5, -25)
    assert second.count == 1


def test_snoring_is_one_bout_and_one_snore_is_none():
    [bout] = get_bouts(create_pause(60), *repeat_segment((1, SNORE), 50, 3))
    assert (bout.what, bout.count) == ("snore", 50)
    assert get_bouts(create_pause(60), (1, SNORE), create_pause(20)) == []


def test_a_word_in_a_conversation_is_talk():
    assert [
        bout.what for bout in get_bouts(create_pause(5), *repeat_segment(SENTENCE, 2, 2), WORD)
    ] == ["talk"]


@given(st.lists(st.tuples(st.sampled_from(list(SEGMENTS)), st.integers(0, 14)), max_size=15))
def test_every_bout_is_reported_once_and_within_ten_seconds(sounds):
    segments = [part for what, gap in sounds for part in (SEGMENTS[what], create_pause(gap))]
    ends = {}
    for offset, bout in run_rules(create_pause(5), *segments):
        if isinstance(bout, Bout):
            assert bout.count >= 1
            assert (
                ends.get(bout.what, 0) <= bout.offset < bout.offset + bout.seconds <= offset + 0.02
            )
            assert offset - bout.offset - bout.seconds <= 10
            ends[bout.what] = bout.offset + bout.seconds
