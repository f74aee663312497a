"""Decoding of audio and video files."""

import io
import logging
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from itertools import chain, groupby
from os import PathLike
from typing import TYPE_CHECKING

import numpy as np

from streamer import SAMPLE_RATE
from streamer.arrays import FloatArray
from streamer.audio.mixer import Mixer
from streamer.audio.truncation import WAV_MAGIC, LengthStatus, check_length
from streamer.errors import TonewatchError
from streamer.text import escape_line

if TYPE_CHECKING:
    from av import AudioFrame
    from av.container import InputContainer

log = logging.getLogger(__name__)

BLOCK_SAMPLES = 81_920  # Sixteen hops.
# FFmpeg's default packets are so small that reading costs more than analysis. It probes the first
# 32 of them for a compressed stream, and one of these packets holds as much.
_WAV_OPTIONS = {"max_size": str(32 * 4096), "max_probe_packets": "1"}
_LARGE_WAV_BYTES = 1 << 20  # Below it, probing one large packet costs more than reading small ones.


def reject_url(path: str | PathLike[str]) -> None:
    """Raise if `path` is a URL. The error omits it, because it may hold a password."""
    if "://" in str(path) and not os.path.exists(path):
        raise TonewatchError("a URL is not a file; listen to a stream with `serve --input URL`")


@contextmanager
def open_media(path: str | PathLike[str]) -> Iterator[InputContainer]:
    """Open `path` (`-` is standard input). Errors while opening or reading name the file."""
    with _open_container(path) as (container, _):
        yield container


@contextmanager
def _open_container(path: str | PathLike[str]) -> Iterator[tuple[InputContainer, LengthStatus]]:
    import av

    reject_url(path)
    try:
        with nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as file:
            length_status = check_length(file)
            is_wav = isinstance(file, io.BufferedReader) and file.peek(4).startswith(WAV_MAGIC)
            # Otherwise a playlist could make the decoder open other files or hosts.
            options = {"protocol_whitelist": "none"}
            if is_wav:
                options |= _WAV_OPTIONS
                if 0 < os.fstat(file.fileno()).st_size < _LARGE_WAV_BYTES:  # A pipe's size is 0.
                    options["max_size"] = "4096"
            if length_status is LengthStatus.UNDECLARED:
                options["ignore_length"] = "1"
            with av.open(file, "r", container_options=options) as media:
                yield media, length_status
    except av.FFmpegError as error:
        raise TonewatchError(f"{path}: not audio, or damaged ({error.strerror})") from error
    except OSError as error:
        raise TonewatchError(f"{path}: {error.strerror}") from error


def read_blocks(
    path: str | PathLike[str], on_length: Callable[[float], None] | None = None
) -> Iterator[FloatArray]:
    """Yield the audio of `path` as blocks of 16 kHz mono.

    `on_length` is first called with the duration in seconds, if the file declares one.
    """
    import av

    with _open_container(path) as (container, length_status):
        if not container.streams.audio:
            raise TonewatchError(f"{path}: has no sound track")
        if on_length and container.duration and length_status is not LengthStatus.UNDECLARED:
            on_length(container.duration / av.time_base)
        mixer = Mixer(SAMPLE_RATE)
        for block in _resample_frames(_decode_frames(container, length_status, str(path))):
            shape = block.samples, block.layout.nb_channels
            if len(mono := mixer(np.ndarray(shape, np.float32, memoryview(block.planes[0])))):
                yield mono
        if len(rest := mixer.flush()):
            yield rest


def read_file(path: str | PathLike[str]) -> FloatArray:
    """Return the audio of `path` as 16 kHz mono float32."""
    return np.concatenate(list(read_nonempty_blocks(path)))


def read_nonempty_blocks(path: str | PathLike[str]) -> Iterator[FloatArray]:
    """Like `read_blocks`, but raise immediately if the file is invalid or empty."""
    blocks = read_blocks(path)
    if (first := next(blocks, None)) is None:
        raise TonewatchError(f"{path}: holds no samples")
    return chain([first], blocks)


def _decode_frames(
    container: InputContainer, length_status: LengthStatus, name: str
) -> Iterator[AudioFrame]:
    """Yield the decodable frames of the default track, and log a warning if any are missing."""
    import av

    best, tracks = container.streams.best("audio"), container.streams.audio
    stream = next((track for track in tracks if track is best), tracks[0])
    seconds, is_truncated = 0.0, length_status is LengthStatus.TRUNCATED
    failure: av.FFmpegError | None = None
    try:
        for packet in container.demux(stream):
            # Without a declared length, a short last packet is normal.
            is_truncated |= packet.is_corrupt and length_status is not LengthStatus.UNDECLARED
            try:
                for frame in packet.decode():
                    seconds += frame.samples / frame.sample_rate
                    yield frame
            except av.InvalidDataError as error:
                failure = error
    except av.FFmpegError as error:
        failure = error
    if failure and not seconds:
        raise failure
    declared = float((stream.duration or 0) * (stream.time_base or 0))
    # A pipe's header has no valid length. If a file's has none, FFmpeg estimates it from the size.
    size = max(container.size or 0, 0)
    is_estimated = not size or abs(declared * (stream.cctx.bit_rate or 0) / 8 / size - 1) < 0.05
    if failure or is_truncated or (not is_estimated and declared > seconds * 1.02 + 0.3):
        message = "%s: truncated or damaged; read the %.2f s that it holds"
        log.warning(message, escape_line(name), seconds)


def _resample_frames(frames: Iterator[AudioFrame]) -> Iterator[AudioFrame]:
    """Resample each run separately: concatenated files may differ in rate or channels."""
    import av

    for _, run in groupby(frames, lambda f: (f.sample_rate, f.layout.nb_channels, f.format.name)):
        resampler = av.AudioResampler("flt", rate=SAMPLE_RATE, frame_size=BLOCK_SAMPLES)
        for frame in run:
            yield from resampler.resample(frame)
        yield from resampler.resample(None)
