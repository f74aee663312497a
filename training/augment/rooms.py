"""Simulated rooms, with the talker anywhere from beside the microphone to across the room."""

import numpy as np
from numpy.random import Generator
from scipy import signal

from streamer import SAMPLE_RATE
from streamer.arrays import FloatArray


def simulate_rooms(count: int, seed: int) -> list[FloatArray]:
    """Return impulse responses from the image method. Different seeds share no room."""
    rng = np.random.default_rng([seed, 1])
    return [_simulate_room(rng) for _ in range(count)]


def _simulate_room(rng: Generator) -> FloatArray:
    import pyroomacoustics

    size = rng.uniform((2.5, 2.5, 2.3), (7, 6, 3.3))
    absorption, order = pyroomacoustics.inverse_sabine(rng.uniform(0.17, 0.7), size)
    room = pyroomacoustics.ShoeBox(
        size, SAMPLE_RATE, materials=pyroomacoustics.Material(absorption), max_order=min(order, 36)
    )
    talker, far_point = rng.uniform(0.4, size - 0.4, (2, 3))
    room.add_source(talker)
    room.add_microphone(talker + (far_point - talker) * rng.uniform(0.15, 1))
    room.compute_rir()
    return np.asarray(room.rir[0][0], np.float32)


def make_diffuse_response(
    rng: Generator, rt60_seconds: float, reverberation_db: float
) -> FloatArray:
    """Return a direct impulse, then decaying noise with `reverberation_db` more energy."""
    seconds = np.arange(round(rt60_seconds * SAMPLE_RATE)) / SAMPLE_RATE
    response: FloatArray = rng.standard_normal(len(seconds)) * 10 ** (-3 * seconds / rt60_seconds)
    response[: rng.integers(30, 200)] = 0
    response *= 10 ** (reverberation_db / 20) / np.linalg.norm(response)
    response[0] = 1
    return response.astype(np.float32)


def apply_reverberation(samples: FloatArray, response: FloatArray) -> FloatArray:
    """Return the sound in the room, with the same timing and energy, and 0.5 s of its tail."""
    start = int(np.argmax(np.abs(response) > 0.5 * np.abs(response).max()))
    wet = signal.fftconvolve(samples, response)[start : start + len(samples) + SAMPLE_RATE // 2]
    result: FloatArray = wet * np.sqrt(np.sum(samples**2) / (np.sum(wet**2) + 1e-20))
    return result.astype(np.float32)
