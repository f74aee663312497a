"""Broken inputs and quiet rooms, from 16-bit samples to a bed's alerts."""

import csv

import numpy as np
import pytest
import soxr

from streamer.analysis import Analyzer
from streamer.analysis.analyzer import HOP_SECONDS
from streamer.audio.files import read_file
from tests.support.estimates import CHAT, DEAD, SAD, SUSTAINED_SECONDS, create_estimate
from tests.support.scripted import ScriptedBed
from tests.support.sounds import (
    RATE,
    create_noise,
    synthesize_long_speech,
    synthesize_speech,
    to_pcm,
)

SECONDS = 70
TIME = np.arange(SECONDS * RATE) / RATE
STEP = 2**-15


def scale_to_db(db, samples):
    return samples * 10 ** (db / 20) / samples.std()


def create_tone(hz, db):
    return scale_to_db(db, np.sin(2 * np.pi * hz * TIME))


def create_mains_hum(hz, db):
    """Real mains drift by hundredths of a hertz, and by a few percent in voltage."""
    phase = 2 * np.pi * np.cumsum(hz + 0.05 * np.sin(TIME / 5)) / RATE
    buzz = sum(np.sin(n * phase) / n**1.5 for n in range(1, 10))
    return scale_to_db(db, buzz * (1 + 0.02 * np.sin(TIME)))


def create_filtered_noise(db, slope=0.0, rate=RATE):
    """White, or with a slope of 0.5 pink, or with 1 a rumble."""
    spectrum = np.fft.rfft(create_noise(SECONDS * rate / RATE))
    hz = np.maximum(np.arange(len(spectrum)) / SECONDS, 20)
    return scale_to_db(db, np.fft.irfft(spectrum / hz**slope))


def repeat_samples(samples, rate=RATE):
    return np.resize(samples, SECONDS * rate)


def repeat_every(seconds, sound):
    return repeat_samples(np.pad(sound, (0, round(seconds * RATE) - len(sound))))


def create_one_bit_noise(values):
    return np.random.default_rng(0).choice(values, len(TIME)) * STEP


def analyze_samples(model, samples, rate=RATE):
    """These faults do not depend on the model, so inference is off."""
    script, analyzer = ScriptedBed(), Analyzer(model, rate)
    analyzer.enable_inference(False)
    for estimate in analyzer.feed(to_pcm(samples)):
        script.clock.offset = estimate.offset
        script.process_estimate(estimate)
    return script


BROKEN_INPUTS = {
    "20 ms of speech": ("stuck_input", lambda: repeat_samples(synthesize_speech()[8000:8320])),
    "160 ms of speech": ("stuck_input", lambda: repeat_samples(synthesize_speech()[8000:10_560])),
    "20 ms of a quiet room": ("stuck_input", lambda: repeat_samples(create_noise(0.02))),
    "160 ms of a quiet room": ("stuck_input", lambda: repeat_samples(create_noise(0.16))),
    "an odd buffer at 44.1 kHz": (
        "stuck_input",
        lambda: repeat_samples(create_noise(1, 0.05)[:4096], 44_100),
    ),
    "50 Hz": ("hum", lambda: create_tone(50, -30)),
    "faint hum, off pitch": ("hum", lambda: create_tone(49.93, -65)),
    "60 Hz with harmonics": (
        "hum",
        lambda: create_tone(60.02, -20) + create_tone(180.06, -30) + 0.1,
    ),
    "50 Hz that wanders": ("hum", lambda: create_mains_hum(50, -30)),
    "60 Hz that wanders": ("hum", lambda: create_mains_hum(60, -45)),
    "hum with clicks": (
        "hum",
        lambda: create_tone(50, -30) + create_tone(100, -40) + repeat_every(3, [0.8]),
    ),
    "wandering hum with clicks": (
        "hum",
        lambda: create_mains_hum(60, -45) + repeat_every(3, [0.8]),
    ),
    "a buffer with clicks": (
        "stuck_input",
        lambda: repeat_samples(create_noise(0.16)) + repeat_every(3, [0.8]),
    ),
    "speech with pops": (
        "stuck_input",
        lambda: (
            repeat_samples(synthesize_speech()[8000:8320])
            + repeat_every(3, create_noise(0.05, 0.1))
        ),
    ),
    "one bit": ("faint_input", lambda: create_one_bit_noise([-1, 0, 1])),
    "one bit, never zero": ("faint_input", lambda: create_one_bit_noise([-1, 1]) + 0.01),
    "one bit with clicks": (
        "faint_input",
        lambda: create_one_bit_noise([-1, 0, 1]) + repeat_every(7, [0.5]),
    ),
    "zeros with clicks": ("dead_input", lambda: repeat_every(7, [0.5])),
    "steps between levels": (
        "dead_input",
        lambda: np.repeat(
            np.random.default_rng(0).choice([-0.875, 0.875], len(TIME) // 1280), 1280
        ),
    ),
    "zeros with pops": ("dead_input", lambda: repeat_every(7, create_noise(0.1, 0.1))),
}


@pytest.mark.parametrize("name", BROKEN_INPUTS)
def test_broken_input_raises_one_fault_within_a_minute(model, name):
    cause, create_samples = BROKEN_INPUTS[name]
    samples = create_samples()
    script = analyze_samples(model, samples, len(samples) // SECONDS)
    assert script.get_alert_states("cause") == [(cause, "raised")]
    assert script.get_messages("alert")[0]["offset"] < 60
    assert script.get_messages("status")[-1]["state"] == "fault"
    assert script.feed_audio(5).get_alert_states("cause")[1:] == [(cause, "cleared")]


@pytest.mark.parametrize(("slope", "rate"), [(0, RATE), (0.5, RATE), (0, 48_000)])
def test_loud_static_alerts(model, slope, rate):
    assert analyze_samples(model, create_filtered_noise(-20, slope, rate), rate).get_alert_states(
        "cause"
    ) == [("static", "raised")]


def test_static_beside_a_silent_channel_alerts(model):
    stereo = np.stack([create_filtered_noise(-20), np.zeros(len(TIME))], axis=1)
    assert analyze_samples(model, stereo).get_alert_states("cause") == [("static", "raised")]


ROOMS = {
    "a faint floor": lambda: create_filtered_noise(-84),
    "a faint rumble": lambda: create_filtered_noise(-80, 1),
    "a fridge": lambda: create_tone(50, -45) + create_tone(100, -50) + create_filtered_noise(-80),
    "a fridge on wandering mains": lambda: (
        create_mains_hum(50, -40) + create_filtered_noise(-82, 0.5)
    ),
    "a fridge and a drip": lambda: (
        create_tone(50, -45)
        + create_filtered_noise(-80)
        + repeat_every(3, create_noise(0.01, 0.05))
    ),
    "a fan": lambda: create_filtered_noise(-38, 0.5) + create_tone(137, -45),
    "a clock": lambda: repeat_every(1, create_noise(0.01, 0.05)) + create_filtered_noise(-80),
    "a clock at the lowest gain": lambda: (
        repeat_every(1, create_noise(0.01, 0.01)) + create_filtered_noise(-92)
    ),
    "loud talk": lambda: scale_to_db(-15, synthesize_long_speech(SECONDS)),
    "talk after resampling": lambda: soxr.resample(synthesize_long_speech(SECONDS), RATE, 8000),
}


@pytest.mark.parametrize("name", ROOMS)
def test_synthetic_room_raises_no_alert(model, name):
    samples = ROOMS[name]()
    assert analyze_samples(model, samples, len(samples) // SECONDS).get_alert_states() == []


@pytest.mark.parametrize(
    "label", ["exercise_bike", "clock_tick", "washing_machine", "rain", "snoring"]
)
def test_recorded_room_raises_no_alert(model, corpora, label):
    manifests = (path.read_text().splitlines() for path in corpora.glob("m*.csv"))
    rows = (row for lines in manifests for row in csv.DictReader(lines))
    clips = sorted(row["path"] for row in rows if (row["split"], row["label"]) == ("dev", label))
    room = repeat_samples(np.concatenate([read_file(corpora / clip) for clip in clips[:8]]))
    for db in -40, -65:
        assert (
            analyze_samples(
                model, scale_to_db(db, room) + create_filtered_noise(-84)
            ).get_alert_states()
            == []
        )


def test_pause_reports_input_faults_and_nothing_else():
    script = ScriptedBed()
    script.set_mode("paused", 600)
    script.feed_audio(5, **CHAT).feed_audio(10, **DEAD).feed_audio(1, **CHAT)
    assert script.get_alert_states("cause") == [("dead_input", "raised"), ("dead_input", "cleared")]
    statuses = script.get_messages("status")
    assert [status["state"] for status in statuses] == ["paused", "fault", "paused"]
    assert all(status["paused_until"] for status in statuses)
    assert script.get_messages("estimate") == []


def simulate_throughput(*segments):
    """Each segment is (seconds, audio speed, fraction of the audio that is skipped)."""
    script, stream_seconds = ScriptedBed(), 0.0
    for seconds, speed, skipped in segments:
        for _ in range(seconds // 2):
            script.clock.offset += 2
            stream_seconds += 2 * (speed or 0)
            if skipped:
                script.record_outputs(script.bed.report_gap(2 * skipped))
            script.record_outputs(script.bed.tick(None if speed is None else stream_seconds))
    return script.get_alert_states("cause")


@pytest.mark.parametrize(
    ("speed", "skipped", "cause"),
    [(0.1, 0, "slow_input"), (1 / 3, 0, "slow_input"), (1, 0.5, "skipping")],
)
def test_slow_or_skipped_audio_alerts_until_it_recovers(speed, skipped, cause):
    assert simulate_throughput((34, speed, skipped)) == [(cause, "raised")]
    assert simulate_throughput((120, speed, skipped), (34, 1, 0)) == [
        (cause, "raised"),
        (cause, "cleared"),
    ]


@pytest.mark.parametrize("cause", ["static", "slow_input"])
def test_distress_still_alerts_during_static_or_slow_audio(cause):
    script, signal_fault = ScriptedBed(), "static" if cause == "static" else None
    speed = 1 if signal_fault else 0.5

    def feed_audio(seconds, **fields):
        for _ in range(round(seconds / HOP_SECONDS)):
            script.clock.offset += HOP_SECONDS / speed
            script.record_outputs(script.bed.tick(stream_seconds := script.clock.offset * speed))
            script.process_estimate(
                create_estimate(stream_seconds, signal_fault=signal_fault, **fields)
            )

    feed_audio(62)
    script.acknowledge(None, None)
    feed_audio(SUSTAINED_SECONDS, **SAD)
    assert script.get_messages("status")[-1]["state"] == "fault"
    assert script.get_alert_states("cause") == [
        (cause, "raised"),
        (cause, "acknowledged"),
        ("speech", "raised"),
    ]


def test_jitter_an_outage_and_a_fast_sender_are_not_slow():
    assert (
        simulate_throughput(
            (60, 0.99, 0), (2, 0, 0), (4, 1, 1), (60, None, 0), (60, 50, 0), (60, 1, 0)
        )
        == []
    )
