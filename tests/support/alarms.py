"""Smoke and carbon monoxide alarms, and other beeps, with an RMS of 1 while they are on."""

import numpy as np

from tests.support.sounds import RATE

# The pulse count, then the seconds of a pulse, of a gap and of the pause after the last pulse.
THREE_PULSES, FOUR_PULSES = (3, 0.5, 0.5, 1.5), (4, 0.1, 0.1, 5.0)
# The page's rhythms: the start of each pulse of 0.2 s, and the seconds between bursts.
PAGE_TONES = [
    ((0, 0.25, 0.5, 1, 1.25, 2, 2.25, 2.5, 3, 3.25), 6),
    ((0, 0.32, 0.64), 6),
    ((0, 0.32, 0.64), 15),
    ((0, 0.32), 8),
]


def synthesize_pulses(seconds, frequency_hz, starts, pulse_seconds, cycle_seconds, warble_hz=0):
    """Return a square wave without aliases, pulsed at `starts` in each cycle."""
    time = np.arange(round(pulse_seconds * RATE)) / RATE
    phase = 2 * np.pi * frequency_hz * time + warble_hz / 7 * np.sin(2 * np.pi * 7 * time)
    pulse = sum(np.sin(n * phase) / n for n in range(1, int(RATE / 2 / frequency_hz) + 1, 2))
    pulse *= np.minimum(np.minimum(time, time[::-1]) / 0.004, 1) / pulse.std()
    cycle = np.zeros(round(cycle_seconds * RATE), np.float32)
    for start in starts:
        cycle[round(start * RATE) :][: len(pulse)] = pulse
    return np.resize(cycle, round(seconds * RATE))


def synthesize_alarm(seconds, pattern=THREE_PULSES, frequency_hz=3150, scales=1, warble_hz=0):
    """`scales` multiplies the pattern's three durations, together or one by one."""
    pulse_count, *durations = pattern
    pulse, gap, pause = np.multiply(durations, scales)
    starts = np.arange(pulse_count) * (pulse + gap)
    cycle_seconds = starts[-1] + pulse + pause
    return synthesize_pulses(seconds, frequency_hz, starts, pulse, cycle_seconds, warble_hz)
