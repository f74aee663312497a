import numpy as np
import pytest

from streamer.analysis import Analyzer
from streamer.api import Alert, Listener
from streamer.audio.files import read_file
from streamer.rules import Detector, Finding
from tests.support.alarms import (
    FOUR_PULSES,
    PAGE_TONES,
    THREE_PULSES,
    synthesize_alarm,
    synthesize_pulses,
)
from tests.support.sounds import RATE, create_noise, encode_audio, synthesize_long_speech

LEAD_SECONDS = 5


def place_in_room(sound, gain=0.05):
    """Return `sound` with 0.5 s of echo, after `LEAD_SECONDS` of the room's noise."""
    response = create_noise(0.5, 0.03, seed=1) * np.logspace(0, -3, RATE // 2)
    response[0] = 1
    size = 1 << (len(sound) + len(response)).bit_length()
    wet = np.fft.irfft(np.fft.rfft(sound, size) * np.fft.rfft(response, size))[: len(sound)]
    samples = np.pad(gain * wet, (LEAD_SECONDS * RATE, 0))
    return samples + create_noise(len(samples) / RATE)


def find_offsets(model, samples, is_visitors_mode=False, is_inference_enabled=True):
    """Return the offset of each smoke alarm finding, in seconds after `LEAD_SECONDS`."""
    analyzer, detector = Analyzer(model), Detector(model.decision)
    analyzer.enable_inference(is_inference_enabled)
    return [
        estimate.offset - LEAD_SECONDS
        for estimate in analyzer.feed(samples)
        for result in detector.process_estimate(estimate, (), is_visitors_mode)
        if isinstance(result, Finding) and result.cause == "smoke_alarm" and not result.held
    ]


@pytest.mark.parametrize("pattern", [THREE_PULSES, FOUR_PULSES])
@pytest.mark.parametrize(
    ("frequency_hz", "scales"), [(3150, 0.9), (3450, 1.1), (520, (1.1, 0.9, 1))]
)
def test_each_pattern_is_found_within_the_tolerances(model, pattern, frequency_hz, scales):
    assert find_offsets(model, place_in_room(synthesize_alarm(12, pattern, frequency_hz, scales)))


@pytest.mark.parametrize("pattern", [THREE_PULSES, FOUR_PULSES])
def test_visitors_or_tv_does_not_hold_back_an_alarm_under_speech(model, pattern):
    samples = place_in_room(synthesize_alarm(18, pattern), gain=0.02)
    speech = synthesize_long_speech(len(samples) / RATE)
    assert find_offsets(model, samples + speech, is_visitors_mode=True)


@pytest.mark.parametrize("pattern", [THREE_PULSES, FOUR_PULSES])
@pytest.mark.parametrize("frequency_hz", [520, 2950, 3150, 3350])
def test_an_alarm_that_clips_the_input_is_found(model, pattern, frequency_hz):
    samples = place_in_room(synthesize_alarm(18, pattern, frequency_hz), gain=10).clip(-1, 1)
    assert find_offsets(model, samples, is_inference_enabled=False)


def test_a_g711_camera_passes_the_alarm(model, tmp_path):
    samples = place_in_room(synthesize_alarm(10)).astype(np.float32)
    file = encode_audio(tmp_path / "camera.wav", samples, "pcm_mulaw", 8000)
    assert find_offsets(model, read_file(file))


def test_a_faint_alarm_never_becomes_the_noise_floor_even_without_inference(model):
    samples = place_in_room(synthesize_alarm(180), gain=0.002)
    offsets = find_offsets(model, samples, is_inference_enabled=False)
    assert np.diff([0, *offsets, 180]).max() < 10


def test_a_carbon_monoxide_alarm_that_slows_to_a_burst_a_minute_is_still_found(model):
    slow = synthesize_alarm(70, (4, 0.1, 0.1, 60))
    samples = place_in_room(np.concatenate([synthesize_alarm(5.7, FOUR_PULSES), slow]))
    assert find_offsets(model, samples) == pytest.approx([9.8, 70.5], abs=0.5)


@pytest.mark.parametrize(
    ("frequency_hz", "starts", "pulse_seconds", "cycle_seconds"),
    [
        pytest.param(3150, [0], 0.5, 1, id="reversing lorry"),
        pytest.param(3150, [0, 1, 2], 0.1, 4, id="three short beeps"),
        pytest.param(3150, [0, 1, 2, 3], 0.5, 5.5, id="four long beeps"),
        pytest.param(3150, [0, 1, 2], 0.5, 30, id="microwave oven"),
        pytest.param(3150, [0, 0.2, 0.4, 0.6], 0.1, 1.2, id="alarm clock"),
        pytest.param(3150, [0], 0.7, 5.7, id="one long beep"),
        pytest.param(2000, [0, 1, 2], 0.5, 4, id="another pitch"),
        *[(520, starts, 0.2, cycle_seconds) for starts, cycle_seconds in PAGE_TONES],
    ],
)
def test_other_beeps_are_no_alarm(model, frequency_hz, starts, pulse_seconds, cycle_seconds):
    beeps = synthesize_pulses(21, frequency_hz, starts, pulse_seconds, cycle_seconds)
    assert find_offsets(model, place_in_room(beeps), is_inference_enabled=False) == []


@pytest.mark.parametrize(
    ("starts", "pulse_seconds", "cycle_seconds"), [([0], 0.7, 5.7), ([0, 0.2, 0.4, 0.6], 0.1, 1.2)]
)
def test_a_clipped_long_beep_or_alarm_clock_is_no_alarm(
    model, starts, pulse_seconds, cycle_seconds
):
    beeps = synthesize_pulses(21, 3150, starts, pulse_seconds, cycle_seconds)
    samples = place_in_room(beeps, gain=10).clip(-1, 1)
    assert find_offsets(model, samples, is_inference_enabled=False) == []


@pytest.mark.parametrize(("step_hz", "expected"), [(0, True), (12, False)])
def test_syllables_whose_pitch_wanders_are_no_burst(model, step_hz, expected):
    time = np.arange(RATE // 5) / RATE
    pulses = [
        np.sin(2 * np.pi * (490 + step_hz * index) * time) * (time < 0.1) for index in range(4)
    ]
    samples = place_in_room(np.concatenate([*pulses, np.zeros(5 * RATE)]))
    assert any(estimate.alarm_burst for estimate in Analyzer(model).feed(samples)) == expected


def test_bursts_do_not_depend_on_the_blocks(model):
    samples, analyzer = place_in_room(synthesize_alarm(12, FOUR_PULSES)), Analyzer(model)
    estimates = [item for block in np.array_split(samples, 71) for item in analyzer.feed(block)]
    assert estimates == Analyzer(model).feed(samples)
    starts = [item.alarm_burst.start for item in estimates if item.alarm_burst]
    assert starts == pytest.approx([5, 10.7], abs=0.1)


def test_a_listener_raises_one_high_priority_alert(model):
    messages = Listener(model=model).feed(place_in_room(synthesize_alarm(17)))
    (alert,) = [m for m in messages if isinstance(m, Alert) and m.cause == "smoke_alarm"]
    assert (alert.priority, alert.values["count"]) == ("high", 2)
