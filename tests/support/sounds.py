"""Audio that the tests make for themselves."""

import functools
import subprocess
import tempfile
import wave
from pathlib import Path

import av
import numpy as np
import soxr

from streamer.audio.files import read_file

RATE = 16_000
SENTENCE = "Could somebody open the window a little, and bring me a glass of water please"


def create_noise(seconds, level=0.001, seed=0):
    return np.random.default_rng(seed).normal(0, level, round(seconds * RATE)).astype(np.float32)


@functools.cache
def synthesize_speech(text=SENTENCE, voice="en-gb", pitch=45, pace=160):
    """A synthetic voice over faint noise, on the 16-bit grid."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "speech.wav")
        options = ["-v", voice, "-p", str(pitch), "-s", str(pace), "-w", path]
        subprocess.run(["espeak-ng", *options, text], check=True)
        samples = read_file(path) * 0.5
    return to_pcm(samples + create_noise(len(samples) / RATE)).astype(np.float32) / 32768


def synthesize_long_speech(seconds):
    return np.resize(synthesize_speech(), round(seconds * RATE))


def synthesize_night(seconds, seed=0):
    """Room noise, with a voice for a tenth of the time.

    The bouts last from 1 to 30 s, most of them briefly, and begin at random within a sentence.
    The room is a fan's noise, strongest at low pitches, at -55 dBFS.
    """
    random, count = np.random.default_rng(seed), round(seconds * RATE)
    samples = np.convolve(
        create_noise(seconds, 0.0018, seed), np.full(8, 8**-0.5, np.float32), "same"
    )
    bouts = []
    while (left := count // 10 - sum(bouts)) > 0:
        bouts.append(min(round(RATE * 30 ** random.random()), left))
    pauses = random.dirichlet(np.ones(len(bouts) + 1)) * (count - sum(bouts))
    at = 0
    for bout, pause in zip(bouts, pauses, strict=False):
        at += int(pause)
        voice = np.resize(
            np.roll(synthesize_speech(), random.integers(len(synthesize_speech()))), bout
        )
        samples[at : at + bout] += voice * random.uniform(0.2, 1)
        at += bout
    return samples


def to_pcm(samples):
    return np.clip(np.rint(samples * 32768), -32768, 32767).astype("<i2")


def write_wav(path, samples, rate=RATE):
    path.parent.mkdir(parents=True, exist_ok=True)
    with wave.open(str(path), "wb") as file:
        file.setparams((samples.shape[1] if samples.ndim == 2 else 1, 2, rate, 0, "NONE", ""))
        file.writeframes(to_pcm(samples).tobytes())
    return path


def encode_audio(path, samples, codec, rate, container=None, silent_side=False):
    samples = soxr.resample(samples, RATE, rate)
    planes = np.stack([np.zeros_like(samples), samples] if silent_side else [samples])
    layout = "stereo" if silent_side else "mono"
    with av.open(str(path), "w", format=container) as file:
        stream = file.add_stream(codec, rate=rate, layout=layout)
        frame = av.AudioFrame.from_ndarray(planes, format="fltp", layout=layout)
        frame.sample_rate = rate
        file.mux(stream.encode(frame))
        file.mux(stream.encode(None))
    return path
