"""Synthetic non-voice sounds, for the classes of which the corpora have few recordings."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from scipy import fft, signal

from streamer import SAMPLE_RATE
from streamer.arrays import FloatArray
from training.augment.sampling import draw_item, draw_log_uniform
from training.augment.signals import (
    apply_low_pass,
    apply_resonances,
    change_speed,
    make_drift,
    make_envelope,
    make_pulse_train,
    normalize_rms,
)


def make_throat_clearing(
    rng: Generator, coughs: Sequence[FloatArray], voices: Sequence[FloatArray]
) -> FloatArray:
    """A fit of coughs, or a cleared throat: bursts of air that end in a short, rough voice."""
    speed, voice_gain = rng.uniform(0.7, 1.3), draw_log_uniform(rng, 0.3, 3)
    source, clearing = int(rng.integers(1 << 30)), rng.random() < 0.4
    voice = voices[source % len(voices)]
    peak = int(np.argmax(np.abs(voice)))
    parts: list[FloatArray] = []
    for _ in range(rng.integers(1, 5)):
        sample_count = int(rng.uniform(0.1, 0.42) * SAMPLE_RATE)
        burst = apply_resonances(rng, rng.standard_normal(sample_count)) * np.exp(
            -np.linspace(0, rng.uniform(1, 6), sample_count)
        )
        if coughs and not clearing:
            burst = change_speed(coughs[(source + int(rng.integers(4))) % len(coughs)], speed)
            sample_count = len(burst)
        burst = normalize_rms(burst)
        if clearing or rng.random() < 0.5:
            vowel = voice[max(peak - rng.integers(3000), 0) :][
                : int(sample_count * rng.uniform(0.3, 0.9))
            ]
            vowel = normalize_rms(vowel) * np.exp(
                make_drift(rng, len(vowel), 90) * rng.uniform(0.1, 0.7)
            )
            start = rng.integers(sample_count - len(vowel) + 1)
            shape = make_envelope(rng, len(vowel), 0.1, 0.4)
            burst[start : start + len(vowel)] += vowel * shape * voice_gain
        parts += [
            burst * draw_log_uniform(rng, 0.4, 1),
            np.zeros(int(draw_log_uniform(rng, 200, 5000))),
        ]
    return normalize_rms(np.concatenate(parts))


def make_beeps(rng: Generator) -> FloatArray:
    """A pump's alarm, or a ringing telephone."""
    sample_count = int(draw_log_uniform(rng, 0.06, 1.5) * SAMPLE_RATE)
    time = np.arange(sample_count) / SAMPLE_RATE
    partials = rng.random(rng.integers(1, 9)) ** 2
    partials[0] = 1
    base, ratio = draw_log_uniform(rng, 250, 3200), rng.choice([1.0, 1.0, rng.uniform(0.6, 1.7)])
    warble = np.sin(2 * np.pi * draw_log_uniform(rng, 1, 30) * time)
    warble = rng.choice([0, 0, 0.12]) * (np.sign(warble) if rng.random() < 0.6 else warble)
    shape = make_envelope(rng, sample_count, 0.02, 0.05) * np.exp(-time * rng.choice([0, 3, 10]))
    gap = np.zeros(int(draw_log_uniform(rng, 300, 9000)))
    parts: list[FloatArray] = []
    for _ in range(rng.integers(1, 7)):
        frequency_hz = base * 2 ** (rng.choice([0, 0, 0, 2, 4, -5]) / 12)
        phase = 2 * np.pi * np.cumsum(frequency_hz * (1 + warble)) / SAMPLE_RATE
        multiples = 1 + ratio * np.arange(len(partials))
        audible = partials * (frequency_hz * multiples < 7000)
        parts += [audible @ np.sin(np.outer(multiples, phase)) * shape, gap]
    return normalize_rms(np.concatenate(parts)[: 4 * SAMPLE_RATE])


def make_siren(rng: Generator) -> FloatArray:
    """A wail, a yelp or a motor: as high and as long as a scream, but without a throat's tremor."""
    sample_count = int(rng.uniform(1.5, 5) * SAMPLE_RATE)
    cycle = (
        np.arange(sample_count) / SAMPLE_RATE * draw_log_uniform(rng, 0.08, 6) + rng.random()
    ) % 1
    turning_point = rng.uniform(0.2, 0.8)
    sweep = np.minimum(cycle / turning_point, (1 - cycle) / (1 - turning_point)) ** rng.uniform(
        0.4, 1
    )
    if rng.random() < 0.2:
        sweep = np.round(sweep) * 0.4
    frequency_hz = draw_log_uniform(rng, 250, 1100) * 2 ** (sweep * rng.uniform(0.1, 1.3))
    tone = make_pulse_train(np.cumsum(frequency_hz) / SAMPLE_RATE, frequency_hz.max())
    sound = apply_resonances(rng, apply_low_pass(tone, draw_log_uniform(rng, 300, 4000)))
    return normalize_rms(
        sound
        * np.exp(make_drift(rng, sample_count, draw_log_uniform(rng, 1, 20)) * rng.uniform(0, 0.4))
    )


def make_ringing(rng: Generator) -> FloatArray:
    """A hammered bell, or a whining machine: tones that never waver, over a rattle."""
    sample_count = int(rng.uniform(0.8, 4) * SAMPLE_RATE)
    time = np.arange(sample_count) / SAMPLE_RATE
    strikes = np.exp(-(time * draw_log_uniform(rng, 8, 60) % 1) * rng.uniform(0, 5))
    lowest = draw_log_uniform(rng, 300, 2200)
    if rng.random() < 0.6:
        frequency_hz = lowest * np.append(1, rng.uniform(1.05, 7000 / lowest, rng.integers(2, 9)))
        frequency_hz[1] = lowest * rng.uniform(1.05, 1.5)  # Telephones have two bells.
        gains = np.exp(rng.uniform(-2, 0, len(frequency_hz))) * (
            lowest / frequency_hz
        ) ** rng.uniform(0, 1)
        tones = gains @ np.sin(2 * np.pi * np.outer(frequency_hz, time))
    else:
        drift = np.exp(make_drift(rng, sample_count, 0.5) * rng.choice([0, 0.003, 0.01]))
        tones = apply_resonances(
            rng, make_pulse_train(np.cumsum(drift) * lowest / 2 / SAMPLE_RATE, lowest / 1.9)
        )
    rattle = (
        apply_resonances(rng, rng.standard_normal(sample_count))
        * strikes
        * draw_log_uniform(rng, 0.1, 2.5)
    )
    beating = np.exp(
        make_drift(rng, sample_count, draw_log_uniform(rng, 2, 30)) * rng.uniform(0, 0.4)
    )
    sound = normalize_rms(tones) * beating * (1 + strikes * rng.uniform(0, 1)) + rattle
    return normalize_rms(sound * make_envelope(rng, sample_count, 0.01, rng.uniform(0.02, 0.5)))


def make_knocks(rng: Generator) -> FloatArray:
    """A slammed door, footsteps, keys or crockery."""
    sample_count = int(draw_log_uniform(rng, 0.05, 0.9) * SAMPLE_RATE)
    time = np.arange(sample_count) / SAMPLE_RATE
    impact = normalize_rms(
        apply_low_pass(rng.standard_normal(sample_count), draw_log_uniform(rng, 100, 7000))
    )
    for _ in range(rng.integers(0, 7)):
        impact += np.sin(2 * np.pi * draw_log_uniform(rng, 70, 7000) * time) * draw_log_uniform(
            rng, 0.1, 3
        )
    impact *= np.exp(-np.linspace(0, rng.uniform(5, 12), sample_count))
    starts = np.cumsum(
        rng.uniform(0.6, 1.4, rng.choice([1, 1, 3, 9])) * draw_log_uniform(rng, 500, 6000)
    )
    sound = np.zeros(int(starts[-1] - starts[0]) + sample_count + 1)
    for start in (starts - starts[0]).astype(int):
        sound[start : start + sample_count] += impact * rng.uniform(0.3, 1)
    return normalize_rms(sound)


def make_room_tone(rng: Generator) -> FloatArray:
    """Hiss, ventilation and mains hum."""
    sample_count = 5 * SAMPLE_RATE
    sound = normalize_rms(
        apply_low_pass(rng.standard_normal(sample_count), draw_log_uniform(rng, 60, 7900))
    )
    if rng.random() < 0.4:
        sound = apply_resonances(rng, sound)
    if rng.random() < 0.35:
        frequency_hz = rng.choice([50, 60, 100, 120, draw_log_uniform(rng, 40, 400)])
        cycle = np.arange(sample_count) * frequency_hz / SAMPLE_RATE % 1
        sound += apply_resonances(rng, cycle - 0.5) * draw_log_uniform(rng, 0.1, 5)
    return normalize_rms(
        sound
        * np.exp(
            make_drift(rng, sample_count, draw_log_uniform(rng, 0.3, 8)) * rng.choice([0, 0.1, 0.5])
        )
    )


def make_sneeze(rng: Generator, voices: Sequence[FloatArray]) -> FloatArray:
    """An optional voiced intake, a closure, a fricative burst and a short, falling vowel."""
    voice = draw_item(rng, voices)
    peak = int(np.argmax(np.abs(voice)))
    vowel = np.resize(voice[max(peak - 800, 0) :], SAMPLE_RATE)
    sample_count = int(rng.uniform(0.25, 0.6) * SAMPLE_RATE)
    position = np.linspace(0, 1, sample_count)
    hiss = np.diff(rng.standard_normal(sample_count + 1))
    burst = apply_resonances(rng, hiss) * np.exp(-position * rng.uniform(2, 7))
    pace = np.linspace(rng.uniform(1.1, 1.6), rng.uniform(0.7, 1), sample_count)
    tail = np.interp(np.cumsum(pace), np.arange(len(vowel)), vowel)
    tail = normalize_rms(tail) * make_envelope(rng, sample_count, rng.uniform(0.2, 0.5), 0.5)
    sneeze = normalize_rms(burst) + tail * draw_log_uniform(rng, 0.2, 2)
    if rng.random() < 0.5:
        return normalize_rms(sneeze)
    intake = change_speed(vowel[: int(rng.uniform(0.1, 0.35) * SAMPLE_RATE)], rng.uniform(1, 1.4))
    intake = normalize_rms(intake) * make_envelope(rng, len(intake), 0.6, 0.1)
    closure = np.zeros(int(rng.uniform(0.03, 0.15) * SAMPLE_RATE))
    return normalize_rms(np.concatenate([intake * draw_log_uniform(rng, 0.1, 1), closure, sneeze]))


def make_creak(rng: Generator) -> FloatArray:
    """A hinge or a bed frame: stick-slip pulses at a drifting rate, through fixed resonances."""
    sample_count = int(draw_log_uniform(rng, 0.3, 2.5) * SAMPLE_RATE)
    octaves = make_drift(rng, sample_count, draw_log_uniform(rng, 1, 8)) * rng.uniform(0.05, 0.6)
    octaves += np.round(make_drift(rng, sample_count, 3) * rng.uniform(0, 0.6))  # Mode jumps.
    rate_hz = np.minimum(draw_log_uniform(rng, 25, 1100) * 2**octaves, 3000)
    pulses = make_pulse_train(np.cumsum(rate_hz) / SAMPLE_RATE, rate_hz.max())
    decay = np.exp(-np.linspace(0, 6, int(draw_log_uniform(rng, 60, 900))))
    body = signal.fftconvolve(pulses, rng.standard_normal(len(decay)) * decay)[:sample_count]
    amplitude = np.exp(make_drift(rng, sample_count, 12) * rng.uniform(0.1, 0.7))
    envelope = make_envelope(rng, sample_count, 0.1, 0.1)
    return normalize_rms(apply_resonances(rng, body) * amplitude * envelope)


def make_rumble(rng: Generator, sample_count: int = 5 * SAMPLE_RATE) -> FloatArray:
    """Noise below about 100 Hz, whose level varies by 12 dB from second to second."""
    low_pass = signal.butter(rng.integers(2, 7), rng.uniform(70, 110), fs=SAMPLE_RATE, output="sos")
    knots_db = rng.uniform(-6, 6, sample_count // SAMPLE_RATE + 2)
    gain_db = np.interp(np.arange(sample_count) / SAMPLE_RATE, np.arange(len(knots_db)), knots_db)
    noise = signal.sosfilt(low_pass, rng.standard_normal(sample_count))
    return normalize_rms(noise * 10 ** (gain_db / 20))


def make_colored_noise(rng: Generator, sample_count: int, exponent: float) -> FloatArray:
    """Noise whose power falls as frequency to the power `exponent` above 20 Hz; 1 is pink."""
    size = fft.next_fast_len(sample_count, real=True)
    gains = np.maximum(fft.rfftfreq(size, 1 / SAMPLE_RATE), 20) ** (-exponent / 2)
    spectrum = fft.rfft(rng.standard_normal(size, np.float32)) * gains.astype(np.float32)
    return normalize_rms(fft.irfft(spectrum, size)[:sample_count])
