"""What real rooms and cheap microphones do to a recording. Levels are dB against full scale."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from streamer import SAMPLE_RATE
from streamer.arrays import FloatArray
from training.augment.rooms import make_diffuse_response
from training.augment.synthetic_noises import make_colored_noise, make_rumble
from training.simulation.stage import Recording, Room

_GAIN_FRAME_SAMPLES, _PACKET_SAMPLES = SAMPLE_RATE // 50, SAMPLE_RATE // 10


@dataclass(frozen=True)
class Condition:
    alter_samples: Callable[[Generator, Recording], FloatArray] = lambda _, recording: (
        recording.samples
    )
    alter_room: Callable[[Generator, Room], Room] = lambda _, room: room


def _add_rumble(rng: Generator, recording: Recording) -> FloatArray:
    return recording.samples + make_rumble(rng, len(recording.samples)) * 10 ** (-35 / 20)


def _add_fan(rng: Generator, recording: Recording) -> FloatArray:
    return recording.samples + make_colored_noise(rng, len(recording.samples), 1) * 10 ** (-42 / 20)


def _apply_gain_control(_: Generator, recording: Recording) -> FloatArray:
    """Aim at -20 dB with at most 25 dB of gain, which falls at once and rises 10 dB a second."""
    samples = recording.samples
    frames = np.pad(samples, (0, -len(samples) % _GAIN_FRAME_SAMPLES)).reshape(
        -1, _GAIN_FRAME_SAMPLES
    )
    limit_db = np.minimum(-20 - 10 * np.log10(np.mean(frames**2, axis=1) + 1e-12), 25)
    ramp_db = 10 * np.arange(len(frames)) * _GAIN_FRAME_SAMPLES / SAMPLE_RATE
    gain_db = ramp_db + np.minimum.accumulate(limit_db - ramp_db)
    result: FloatArray = frames * (10 ** (gain_db / 20)).astype(np.float32)[:, None]
    return result.ravel()[: len(samples)]


def _drop_packets(rng: Generator, recording: Recording) -> FloatArray:
    samples = recording.samples
    is_received = rng.random(len(samples) // _PACKET_SAMPLES + 1) >= 0.1
    result: FloatArray = samples * is_received.repeat(_PACKET_SAMPLES)[: len(samples)]
    return result


def _apply_noise_gate(_: Generator, recording: Recording) -> FloatArray:
    """Open 60 ms after the level rises 10 dB above the noise, and hold for 0.1 s."""
    samples = recording.samples
    frames = np.pad(samples, (0, -len(samples) % _GAIN_FRAME_SAMPLES)).reshape(
        -1, _GAIN_FRAME_SAMPLES
    )
    power, indices = np.mean(frames**2, axis=1), np.arange(len(frames))
    last_loud = np.maximum.accumulate(np.where(power > 10 * np.quantile(power, 0.05), indices, -99))
    last_closed = np.maximum.accumulate(np.where(indices - last_loud > 5, indices, -1))
    result: FloatArray = frames * (indices - last_closed > 3)[:, None]
    return result.ravel()[: len(samples)]


def _move_microphone_away(rng: Generator, room: Room) -> Room:
    return replace(room, response=make_diffuse_response(rng, 0.8, 6), level_db=room.level_db - 10)


CLEAN = "clean"
CONDITIONS = {
    CLEAN: Condition(),
    "rumble": Condition(_add_rumble),
    "gain control": Condition(_apply_gain_control),
    "fan": Condition(_add_fan),
    "far microphone": Condition(alter_room=_move_microphone_away),
    "dropouts": Condition(_drop_packets),
    "noise gate": Condition(_apply_noise_gate),
}
