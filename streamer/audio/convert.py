"""Sample format conversion and resampling."""

import numpy as np
from numpy.typing import ArrayLike

from streamer import SAMPLE_RATE
from streamer.arrays import FloatArray
from streamer.errors import TonewatchError

MIN_RATE, MAX_RATE = 8_000, 384_000
MAX_CHANNELS = 64
_MAX_VALUE = 2.0**16  # Above any audio, even unscaled PCM; its square is still finite.
_SCALES: dict[object, np.float32] = {
    np.dtype(np.int16): np.float32(2**-15),
    np.dtype(np.int32): np.float32(2**-31),
}


def to_float32(samples: ArrayLike) -> FloatArray:
    """Convert float or integer `samples`, mono or (frames, channels), to float32 of full scale 1.

    A single channel is returned as a 1-D array.
    """
    block = np.asarray(samples)
    if scale := _SCALES.get(block.dtype):
        block = block.astype(np.float32)
        block *= scale
    elif block.dtype.kind != "f":
        raise TonewatchError(f"samples must be floats, int16 or int32, not {block.dtype}")
    elif not float(np.vdot(block, block)) <= _MAX_VALUE**2:
        block = np.where(np.abs(block) <= _MAX_VALUE, block, 0)
    if block.ndim == 2 and block.shape[1] == 1:
        block = block[:, 0]
    elif block.ndim != 1 and not (block.ndim == 2 and 0 < block.shape[1] <= MAX_CHANNELS):
        raise TonewatchError(f"samples must be mono or (frames, channels), not {block.shape}")
    return block.astype(np.float32, copy=False)


def check_rate(rate: int) -> int:
    if not MIN_RATE <= rate <= MAX_RATE:
        raise TonewatchError(
            f"the sample rate must be from {MIN_RATE} to {MAX_RATE} Hz, not {rate}"
        )
    return rate


class Resampler:
    """Resamples a stream from `rate` to 16 kHz."""

    def __init__(self, rate: int) -> None:
        self._stream = None
        if check_rate(rate) != SAMPLE_RATE:
            import soxr

            self._stream = soxr.ResampleStream(rate, SAMPLE_RATE, 1)

    def __call__(self, samples: FloatArray, last: bool = False) -> FloatArray:
        if self._stream is None:
            return samples
        result: FloatArray = self._stream.resample_chunk(np.ascontiguousarray(samples), last)
        return result
