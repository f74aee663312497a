"""Where in a clean clip the voice is. These labels come from a rule, not from listeners."""

import numpy as np
from scipy import ndimage, signal

from streamer import SAMPLE_RATE
from streamer.arrays import FloatArray

FRAME_SAMPLES = SAMPLE_RATE // 50
_VOICE_BAND = signal.butter(2, (150, 5000), "bandpass", fs=SAMPLE_RATE, output="sos")


def find_active_frames(samples: FloatArray) -> FloatArray:
    """Return, for each 20 ms, whether it stands out from the clip's own background."""
    padded = np.pad(signal.sosfilt(_VOICE_BAND, samples), (0, -len(samples) % FRAME_SAMPLES))
    power = ndimage.uniform_filter1d(np.mean(padded.reshape(-1, FRAME_SAMPLES) ** 2, axis=1), 3)
    level = 10 * np.log10(np.maximum(power, 1e-12))
    floor, peak = np.percentile(level, (8, 98))
    active: FloatArray = level > min(max(peak - 28, floor + 7), peak - 6)
    return active


def trim_silence(samples: FloatArray, margin_frames: int = 8) -> FloatArray:
    """Return the clip without the quiet at its ends."""
    frames = np.flatnonzero(find_active_frames(samples))
    if not len(frames):
        return samples
    first, last = max(frames[0] - margin_frames, 0), frames[-1] + 1 + margin_frames
    return samples[first * FRAME_SAMPLES : last * FRAME_SAMPLES]
