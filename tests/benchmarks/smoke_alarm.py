"""How many simulated smoke alarms alert within 20 s, and how many other sounds do.

python -m tests.benchmarks.smoke_alarm [SPLIT]
"""

import os
import sys
import tempfile
from collections import defaultdict
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
from scipy import signal

from streamer.analysis import Model
from streamer.audio.files import read_file
from streamer.rules import Detector, Finding
from tests.benchmarks.ward_day import load_split
from tests.support import alarms
from tests.support.sounds import RATE, create_noise, encode_audio
from training.augment.rooms import apply_reverberation, make_diffuse_response
from training.simulation.conditions import CONDITIONS
from training.simulation.scene import analyze_samples
from training.simulation.stage import Recording, Stage, compute_rms

LEAD_SECONDS, DEADLINE_SECONDS = 5, 20
SOUNDERS_HZ = {"3 kHz": (2900, 3500), "520 Hz": (468, 572)}
PATTERNS = {"three pulses": alarms.THREE_PULSES, "four pulses": alarms.FOUR_PULSES}
ALARM_CONDITIONS = (*CONDITIONS, "G.711 camera", "talk", "television", "another room", "clipping")
LOOKALIKES = "beeps, alarm clocks and telephones"


def play_in_room(room, samples):
    """Return `samples`, whose RMS is 1, after `LEAD_SECONDS` of the room's noise."""
    wet = apply_reverberation(samples, room.response)[: len(samples)] * 10 ** (room.level_db / 20)
    noise = create_noise(LEAD_SECONDS + len(wet) / RATE, 10 ** (room.noise_db / 20), len(wet))
    noise[-len(wet) :] += wet
    return noise


def pass_through_camera(stage, samples):
    samples = CONDITIONS["gain control"].alter_samples(stage.rng, Recording(samples, ()))
    with tempfile.TemporaryDirectory() as directory:
        return read_file(encode_audio(Path(directory, "camera.wav"), samples, "pcm_mulaw", 8000))


def play_alarm(stage, pattern, frequencies_hz, condition):
    """An alarm gives 85 dB at 3 m and talk about 60 dB, but here talk is as loud as the alarm."""
    rng, room = stage.rng, stage.draw_room((-35, -15))
    scales, warble_hz = rng.uniform(0.9, 1.1, 3), rng.uniform(0, 0.005) * frequencies_hz[0]
    seconds = DEADLINE_SECONDS + rng.random()
    alarm = alarms.synthesize_alarm(
        seconds, pattern, rng.uniform(*frequencies_hz), scales, warble_hz
    )
    alarm = np.pad(alarm, (len(alarm) - DEADLINE_SECONDS * RATE, 0))[: len(alarm)]
    if condition == "another room":  # Two rooms' echoes, and a door that muffles high pitches.
        alarm = apply_reverberation(alarm, make_diffuse_response(rng, 0.6, 10))[: len(alarm)]
        alarm = signal.sosfilt(signal.butter(1, 1500, fs=RATE, output="sos"), alarm)
        room = replace(room, level_db=room.noise_db + 15)
    if condition in CONDITIONS:
        room = CONDITIONS[condition].alter_room(rng, room)
    if condition == "clipping":
        room = replace(room, level_db=rng.uniform(0, 30))
        return play_in_room(room, alarm).clip(-1, 1)
    samples = play_in_room(room, alarm)
    if condition in ("talk", "television"):
        clips = stage.select_clips("talk" if condition == "talk" else "broadcast")
        programme = stage.play(
            stage.cycle_shuffled(clips), (0, 0.5), room, len(samples) / RATE, lead_seconds=0
        )
        return samples + programme.samples
    if condition == "G.711 camera":
        return pass_through_camera(stage, samples)
    if condition in CONDITIONS:
        return CONDITIONS[condition].alter_samples(rng, Recording(samples, ()))
    return samples


def generate_alarms(stage, count):
    """Yield each recording with its rows. It ends `DEADLINE_SECONDS` after the alarm begins."""
    stage.reseed("alarms")
    for condition, pattern, sounder, _ in product(
        ALARM_CONDITIONS, PATTERNS, SOUNDERS_HZ, range(count)
    ):
        samples = play_alarm(stage, PATTERNS[pattern], SOUNDERS_HZ[sounder], condition)
        yield ("all alarms", f"{pattern} at {sounder}", condition), samples


def generate_other_sounds(stage, audio, repeat_count):
    """Each clip is repeated for 30 s. Pauses of up to 3 s give some the cycle of an alarm."""
    stage.reseed("other sounds")
    for clip, samples in audio.items():
        if clip.corpus == "beeps" or clip.label in ("clock_alarm", "phone"):
            row, count = LOOKALIKES, repeat_count
        elif clip.corpus in ("esc", "esc50", "music", "cats") or clip.label == "music":
            row, count = "music" if clip.label == "music" else "household sounds and animals", 1
        else:
            continue
        for index in range(count):
            pause = np.zeros(round(stage.rng.uniform(0, 3) * RATE) if index else 0, np.float32)
            repeated = np.resize(np.append(samples, pause), 30 * RATE) / compute_rms(samples)
            recording = play_in_room(stage.draw_room((-35, -15)), repeated)
            yield (row,), recording
            if row == LOOKALIKES and index < 2:  # The RMS is 20 dB over full scale before clipping.
                yield (f"{row}, clipping",), (10 * recording / compute_rms(recording)).clip(-1, 1)
    for (starts, cycle_seconds), _ in product(alarms.PAGE_TONES, range(repeat_count)):
        tones = alarms.synthesize_pulses(46, 520, starts, 0.2, cycle_seconds)
        yield ("the page's rhythms, at 520 Hz",), play_in_room(stage.draw_room((-35, -15)), tones)


def generate_talk(stage, seconds=600):
    """Every clip of talk, television and wordless voices, with pauses like an alarm's."""
    clips = [clip for clip in stage.clips if clip.kind in ("talk", "broadcast", "wordless")]
    supply = stage.cycle_shuffled(clips)
    for _ in range(round(sum(stage.get_seconds(clip) + 1 for clip in clips) / seconds)):
        recording = stage.play(supply, (0, 2), stage.draw_room(), seconds)
        yield ("ten minutes of talk, television and wordless voices",), recording.samples


def has_alert(model, samples):
    detector = Detector(model.decision)
    return any(
        isinstance(result, Finding) and result.cause == "smoke_alarm"
        for estimate in analyze_samples(model, samples)
        for result in detector.process_estimate(estimate)
    )


def measure_alert_counts(recordings):
    """Return each row's count of alerts, and of recordings."""
    model, results = Model.load(), defaultdict(list)
    for rows, samples in recordings:
        result = has_alert(model, samples)
        for row in rows:
            results[row].append(result)
    return {row: (sum(values), len(values)) for row, values in results.items()}


if __name__ == "__main__":
    split = sys.argv[1] if len(sys.argv) > 1 else "test"
    audio = load_split(Path(os.environ["TONEWATCH_CORPORA"]), split)
    stage = Stage(audio, split)
    for recordings in (
        generate_alarms(stage, 10),
        generate_other_sounds(stage, audio, 8),
        generate_talk(stage),
    ):
        for row, (alert_count, count) in measure_alert_counts(recordings).items():
            print(f"{row}: {alert_count} of {count} alert ({alert_count / count:.1%})", flush=True)
