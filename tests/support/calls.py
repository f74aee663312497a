"""Synthetic calls for help, which raise a `calling` alert."""

import numpy as np

from tests.support.sounds import create_noise, synthesize_long_speech, synthesize_speech


def synthesize_calls(count=7):
    """Each call follows 6 s of the room's noise."""
    return np.concatenate([create_noise(6), synthesize_speech("Help me please")] * count)


def synthesize_talk_then_calls():
    """The calls are no louder than the talk, so Visitors or TV holds them back."""
    parts = synthesize_long_speech(11), create_noise(25), 0.5 * synthesize_calls(8), create_noise(2)
    return np.concatenate(parts)
