"""The mode Visitors or TV."""

from functools import partial

import pytest

from streamer.rules import Finding
from tests.support import segments
from tests.support.estimates import CHAT, SAD, SCREAM
from tests.support.segments import LAUGH, ROOM_DB, SNORE, create_pause, repeat_segment, run_rules

TELEVISION_DB = -40
get_causes = partial(segments.get_causes, is_visitors_mode=True)


def create_speech(seconds, fields=CHAT, level_db=TELEVISION_DB):
    pause = 0.3, fields | dict(level_db=ROOM_DB)
    return [(2.6, fields | dict(level_db=level_db)), pause] * round(seconds / 2.9)


def test_distress_at_the_level_of_the_television_is_held_back_and_listed():
    scene = *create_speech(60), *create_speech(20, SAD)
    assert get_causes(*scene, is_visitors_mode=False) == ["speech"]
    assert get_causes(*scene) == []
    assert get_causes(*scene, held=True) == ["speech"]


def test_what_is_clearly_above_the_television_still_alerts():
    above = dict(level_db=TELEVISION_DB + 12)
    for patient, cause in (
        (create_speech(10, SAD, TELEVISION_DB + 12), "speech"),
        ([(1.3, SCREAM | above)], "scream"),
        ([(0.6, CHAT | above), *create_speech(8)] * 5, "calling"),
    ):
        assert get_causes(*create_speech(60), *patient) == [cause]


def test_a_peak_of_the_programme_is_not_a_lone_call():
    peak = 0.6, segments.FRIGHT | dict(level_db=TELEVISION_DB + 12)
    assert get_causes(create_pause(90), peak, create_pause(2)) == ["calling"]
    assert get_causes(*create_speech(90), peak, create_pause(2)) == []


def test_a_patients_long_distress_never_becomes_the_background():
    results = run_rules(
        *create_speech(60), *create_speech(900, SAD, TELEVISION_DB + 12), is_visitors_mode=True
    )
    offset, last = [(at, result) for at, result in results if isinstance(result, Finding)][-1]
    assert offset > 900
    assert not last.held


@pytest.mark.parametrize("before", [[], repeat_segment((2, SNORE), 30, 1), create_speech(6)])
def test_distress_in_a_silent_room_alerts_whatever_came_before(before):
    assert get_causes(create_pause(5), *before, create_pause(5), *create_speech(20, SAD)) == [
        "speech"
    ]


def test_distress_that_goes_on_is_no_programme_at_any_level():
    assert get_causes(*create_speech(300), *create_speech(60, SAD)) == ["speech"]


def test_a_comedy_that_is_switched_on_does_not_alert():
    comedy = [*create_speech(6), *create_speech(3, LAUGH), *create_speech(3, SAD)] * 10
    assert get_causes(create_pause(60), *comedy) == []


def test_the_level_is_forgotten_once_the_room_is_quiet():
    assert get_causes(*create_speech(60), create_pause(100), *create_speech(10, SAD)) == ["speech"]
