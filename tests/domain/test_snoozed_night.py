"""A night of calls every 8 to 35 s, with screams, with and without a snooze at each answer."""

import random
from collections import Counter

import numpy as np
import pytest

from streamer import SAMPLE_RATE
from streamer.analysis import Analyzer
from streamer.audio.files import read_file
from streamer.config.settings import BedSettings
from streamer.domain.bed import Bed
from streamer.domain.clock import RecordingClock
from streamer.domain.state import BedState
from streamer.protocol.messages import Alert
from streamer.protocol.requests import Acknowledge, Snooze
from tests.support.estimates import CHAT, HOP_SECONDS, SCREAM, SCREAM_SECONDS, create_estimate
from tests.support.scripted import get_scripted_model
from tests.support.segments import create_pause
from tests.support.sounds import create_noise


def play_night(model, estimates, snooze_seconds):
    """Answer each alert at once. Return them, and how many interrupted a snooze of their cause."""
    bed = Bed(BedState(bed="a"), BedSettings(), model, clock := RecordingClock())
    alerts, snoozed_until, interruptions = [], {}, Counter()
    for estimate in estimates:
        clock.offset = estimate.offset
        for alert in bed.process_estimate(estimate) + bed.tick():
            if not (isinstance(alert, Alert) and alert.is_waiting_distress):
                continue
            alerts.append(alert)
            if clock.offset < snoozed_until.get(alert.cause, 0):
                interruptions[alert.cause, snoozed_until[alert.cause]] += 1
            if snooze_seconds and alert.cause != "scream":
                bed.snooze_cause(Snooze(cause=alert.cause, seconds=snooze_seconds))
                snoozed_until[alert.cause] = clock.offset + snooze_seconds
            else:
                bed.alerts.acknowledge(Acknowledge(id=alert.id))
    return alerts, interruptions.total()


def get_scream_offsets(alerts):
    return [alert.offset for alert in alerts if alert.cause == "scream"]


def test_a_simulated_night_interrupts_once_for_each_snooze_and_keeps_every_scream():
    rng, hours, segments = random.Random(0), 8, [create_pause(30)]
    while sum(seconds for seconds, _ in segments) < hours * 3600 - 60:
        call = 0.6, CHAT | dict(level_db=rng.uniform(-37, -33))
        sound = (SCREAM_SECONDS, SCREAM) if rng.random() < 0.02 else call
        segments += [sound, create_pause(rng.uniform(8, 35))]
    hops = [fields for seconds, fields in segments for _ in range(round(seconds / HOP_SECONDS))]
    estimates = [create_estimate(HOP_SECONDS * n, **fields) for n, fields in enumerate(hops, 1)]
    plain, _ = play_night(get_scripted_model(), estimates, 0)
    snoozed, interruption_count = play_night(get_scripted_model(), estimates, 3600)
    screams = get_scream_offsets(snoozed)
    assert screams == get_scream_offsets(plain)
    assert len(screams) == sum(fields is SCREAM for _, fields in segments) > 10
    assert interruption_count == 0 and len(snoozed) - len(screams) == hours
    assert len(plain) > 300


@pytest.mark.parametrize("seed", range(3))
def test_recorded_calls_are_snoozed_and_recorded_screams_are_not(model, corpora, seed):
    rng, seconds = random.Random(seed), 1200
    paths = sorted((corpora / "emospeech").glob("*_help_fearful_*"))
    speakers = Counter(path.name.partition("_")[0] for path in paths if "anon" not in path.name)
    speaker = speakers.most_common(3)[seed][0]
    calls = [path for path in paths if path.name.startswith(f"{speaker}_")]
    screams = sorted(path for path in (corpora / "screams").rglob("*") if path.is_file())
    samples, offset = create_noise(seconds + 30, 0.0008), 30.0
    while offset < seconds:
        is_scream = rng.random() < 0.1
        clip = read_file(rng.choice(screams if is_scream else calls))[: 5 * SAMPLE_RATE]
        gain = 10 ** ((-22 if is_scream else rng.uniform(-37, -33)) / 20) / np.std(clip)
        samples[round(offset * SAMPLE_RATE) :][: len(clip)] += gain * clip
        offset += rng.uniform(8, 35)
    estimates = Analyzer(model).feed(samples)
    plain, _ = play_night(model, estimates, 0)
    snoozed, _ = play_night(model, estimates, 3600)
    assert get_scream_offsets(snoozed) == get_scream_offsets(plain) != []
    scream_count = len(get_scream_offsets(plain))
    assert len(snoozed) - scream_count <= (len(plain) - scream_count) / 3
