"""Opens an RTSP or HTTP stream, and decodes its audio into blocks of one hop."""

import errno
import ssl
import time
import warnings
from collections.abc import Iterator
from contextlib import suppress

import av
import numpy as np
from av.container import InputContainer
from av.stream import Discard

from streamer import SAMPLE_RATE
from streamer.arrays import FloatArray
from streamer.audio import stream_reasons as reasons
from streamer.audio.convert import MAX_CHANNELS, MAX_RATE, MIN_RATE
from streamer.audio.reasons import Reason, SourceError

BLOCK_SECONDS = 0.32
OPEN_TIMEOUT_SECONDS = 8.0  # FFmpeg probes 64 kB of a WAV, which takes 4 s at 8 kHz.
_MAX_JITTER_SECONDS = 0.2  # Of a camera's timestamps.
_OPTIONS = {
    # These also bind redirects and playlists, which could otherwise name local files.
    "protocol_whitelist": "http,https,tcp,tls",
    "format_whitelist": "rtsp,wav,ogg,aac,loas,mp3,flac,au,asf,flv,mpegts,mov,matroska",
    "rtsp_transport": "tcp",
    "allowed_media_types": "audio",  # RTSP then does not even request the video.
    # Probing decodes frames. No video decoder is listed, so it cannot decode video.
    "codec_whitelist": "aac,aac_latm,opus,libopus,mp3float,vorbis,flac,pcm_alaw,pcm_mulaw",
    "analyzeduration": "500000",  # In microseconds.
    "max_probe_packets": "1",
    "tls_verify": "1",
    "http_proxy": "",  # A proxy from the environment would receive the password and the audio.
}
# Each protocol uses only some of the options.
warnings.filterwarnings("ignore", category=av.error.UnusedOptionWarning, module=__name__)


def open_stream(url: str, read_timeout_seconds: float) -> InputContainer:
    """Raise `SourceError` instead of FFmpeg's errors, which contain `url`."""
    try:
        return _open_container(url, read_timeout_seconds)
    except av.FFmpegError as error:
        raise SourceError(_get_reason(error, url)) from None


def _open_container(url: str, read_timeout_seconds: float, **overrides: str) -> InputContainer:
    options = _OPTIONS | overrides
    if ca_file := ssl.get_default_verify_paths().cafile:
        options["ca_file"] = ca_file
    timeouts = OPEN_TIMEOUT_SECONDS, read_timeout_seconds
    return av.open(url, container_options=options, timeout=timeouts)


def _is_video_only(url: str) -> bool:
    with (
        suppress(av.FFmpegError),
        _open_container(url, OPEN_TIMEOUT_SECONDS, allowed_media_types="audio+video") as container,
    ):
        return not container.streams.audio
    return False


def _get_reason(error: av.FFmpegError, url: str) -> Reason:
    if isinstance(error, av.HTTPUnauthorizedError | av.HTTPForbiddenError):
        return reasons.WRONG_PASSWORD
    if isinstance(error, av.HTTPNotFoundError):
        return reasons.NOT_FOUND
    # An RTSP server refuses PLAY if no track was set up, with a status that has other causes too.
    is_refused = isinstance(error, av.HTTPServerError | av.HTTPOtherClientError)
    if is_refused and url.startswith("rtsp") and _is_video_only(url):
        return reasons.NO_AUDIO
    if isinstance(error, av.InvalidDataError | av.HTTPClientError) or error.errno == errno.EINVAL:
        return reasons.UNREADABLE
    # FFmpeg reports a failed name lookup and a failed TLS handshake alike.
    if error.errno == errno.EIO and url.startswith(("rtsps:", "https:")):
        return reasons.UNTRUSTED
    return reasons.UNREACHABLE


def decode_blocks(
    container: InputContainer, timeout_seconds: float
) -> Iterator[tuple[FloatArray, float]]:
    """Yield (frames, channels) at `SAMPLE_RATE`, until the stream ends, fails or stalls.

    Missing packets become silence. Each block comes with the fraction of it that was received.
    """
    fifo, resampler = av.AudioFifo(), av.AudioResampler("flt", rate=SAMPLE_RATE)
    expected_time: float | None = None
    is_received = bytearray()  # 0 or 1 for each sample in `fifo`.
    for frame in _decode_frames(container, timeout_seconds):
        rate, frame_time = frame.sample_rate, frame.time
        if frame_time is not None:
            gap_seconds = 0 if expected_time is None else frame_time - expected_time
            if _MAX_JITTER_SECONDS < gap_seconds < timeout_seconds:
                fifo.write(silence := _create_silence(frame, round(gap_seconds * rate)))
                is_received += bytes(silence.samples)
            if expected_time is None or abs(gap_seconds) > _MAX_JITTER_SECONDS:
                expected_time = frame_time
            expected_time += frame.samples / rate
        frame.pts = None  # The FIFO rejects timestamps that are not contiguous.
        fifo.write(frame)
        is_received += b"\1" * frame.samples
        while fifo.samples >= (size := round(rate * BLOCK_SECONDS)):
            if not MIN_RATE <= rate <= MAX_RATE or frame.layout.nb_channels > MAX_CHANNELS:
                raise SourceError(reasons.UNREADABLE)
            received_fraction = is_received.count(1, 0, size) / size
            del is_received[:size]
            for block in resampler.resample(fifo.read(size)):
                shape = block.samples, block.layout.nb_channels
                yield np.ndarray(shape, np.float32, memoryview(block.planes[0])), received_fraction


def _decode_frames(container: InputContainer, timeout_seconds: float) -> Iterator[av.AudioFrame]:
    if not container.streams.audio:
        raise SourceError(reasons.NO_AUDIO)
    audio = container.streams.audio[0]
    if audio.cctx is None:
        raise SourceError(reasons.UNREADABLE)
    for stream in container.streams:
        if stream is not audio:
            stream.discard = Discard.all
    deadline = time.monotonic() + timeout_seconds
    with suppress(av.FFmpegError):
        for packet in container.demux():
            if packet.stream is audio:
                with suppress(av.InvalidDataError):
                    for frame in audio.decode(packet):
                        yield frame
                        deadline = time.monotonic() + timeout_seconds
            if time.monotonic() > deadline:  # Other packets must not keep the stream open.
                return


def _create_silence(template: av.AudioFrame, sample_count: int) -> av.AudioFrame:
    frame = av.AudioFrame(template.format.name, template.layout.name, sample_count)
    frame.sample_rate, frame.time_base = template.sample_rate, template.time_base
    for plane in frame.planes:
        plane.update(bytes(plane.buffer_size))
    return frame
