"""Snoring and animals are logged, but are not reported as the patient's voice."""

from unittest import mock

import pytest

from streamer.domain.sound_statistics import QuietIntervals, compute_sound_statistics
from streamer.protocol.catalogue import load_catalogue
from streamer.protocol.messages import BOUT_KINDS, Heard
from streamer.rules import Bout
from tests.support.estimates import HOP_SECONDS
from tests.support.scripted import ScriptedBed


@pytest.mark.parametrize(
    ("kind", "expected"), [("snore", "call"), ("animal", "call"), ("laugh", "laugh")]
)
def test_last_heard_skips_background_sounds(kind, expected):
    with mock.patch("streamer.domain.bed.Detector") as rules:
        rules.return_value.process_estimate.return_value = [
            Bout(k, 0, 1, 1, -30) for k in ("call", kind)
        ]
        script = ScriptedBed().feed_audio(HOP_SECONDS)
    assert [bout["what"] for bout in script.get_messages("heard")] == ["call", kind]
    assert script.get_messages("status")[-1]["last_heard"]["what"] == expected


@pytest.mark.parametrize(("kind", "expected"), [("snore", 100), ("animal", 100), ("laugh", 60)])
def test_longest_quiet_spans_background_sounds(kind, expected):
    quiet = QuietIntervals()
    quiet.add_interval(0, 100, "quiet")
    bout = Heard(bed="a", time=30, offset=30, what=kind, seconds=10, count=3, level_db=-30)
    story = compute_sound_statistics([bout], 100, quiet)
    assert (story.quiet_seconds, story.kinds) == (expected, [kind])


def test_every_bout_kind_has_a_label():
    assert tuple(load_catalogue()["bouts"]) == BOUT_KINDS
