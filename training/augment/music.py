"""Random tunes on a General MIDI sound font: examples of the `music` class."""

from pathlib import Path

import numpy as np
from numpy.random import Generator

from streamer import SAMPLE_RATE
from streamer.arrays import FloatArray
from training.augment.sampling import draw_log_uniform

_SUNG = {52, 53, 54, 85, 91}  # Choirs and other sampled voices.
_PROGRAMS = [p for p in range(128) if p not in _SUNG] + [*range(40, 44), *range(56, 80)] * 2
_SCALE = np.array([0, 2, 4, 5, 7, 9, 11])
_DRUMS = 9


def render_tunes(soundfont: Path, count: int, rng: Generator) -> list[FloatArray]:
    """Return five-second pieces for one to four instruments."""
    import fluidsynth

    synth = fluidsynth.Synth(samplerate=SAMPLE_RATE, gain=0.6)
    font = synth.sfload(str(soundfont))
    tunes = []
    for _ in range(count):
        beat, key = draw_log_uniform(rng, 0.09, 0.45), rng.integers(12)
        channels = [*range(rng.choice([1, 1, 2, 3])), *[_DRUMS] * int(rng.random() < 0.3)]
        degrees = {channel: int(rng.integers(20, 44)) for channel in channels}
        for channel in channels:
            program = (128, 0) if channel == _DRUMS else (0, int(rng.choice(_PROGRAMS)))
            synth.program_select(channel, font, *program)
            synth.cc(channel, 1, int(rng.choice([0, 40, 127])))  # Vibrato.
        blocks: list[FloatArray] = []
        while sum(map(len, blocks)) < 5 * SAMPLE_RATE:
            for channel in channels:
                if blocks and rng.random() < 0.4:
                    continue
                synth.all_notes_off(channel)
                degrees[channel] = int(np.clip(degrees[channel] + rng.integers(-3, 4), 16, 48))
                octave, step = divmod(degrees[channel], 7)
                note = (
                    rng.integers(35, 60) if channel == _DRUMS else key + 12 * octave + _SCALE[step]
                )
                if not blocks or rng.random() < 0.88:
                    synth.noteon(channel, int(note), int(rng.integers(60, 127)))
            bend = rng.choice([0, 0, 0, rng.uniform(-4000, 4000)])  # Players slide into notes.
            for bend_share in (1, 0.6, 0.3, 0, 0, 0):
                synth.pitch_bend(0, int(bend * bend_share))
                blocks.append(synth.get_samples(int(beat * SAMPLE_RATE / 6))[::2])
        for channel in channels:
            synth.all_sounds_off(channel)
        tunes.append(np.concatenate(blocks).astype(np.float32) / 32768)
    synth.delete()
    return tunes
