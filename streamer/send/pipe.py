"""Standard input as a source of live audio."""

import fcntl
import io
import os
import re
import select
import stat
import sys
import termios
import time
import wave
from contextlib import suppress

import numpy as np

from streamer import SAMPLE_RATE
from streamer.audio.convert import MAX_CHANNELS, check_rate, to_float32
from streamer.audio.mixer import STEP_SECONDS
from streamer.audio.reasons import Reason
from streamer.audio.ring import RingBuffer
from streamer.audio.sources import Source, UpdateListener
from streamer.errors import TonewatchError

_MAX_LAG_SECONDS = 1.5
# A recorder's clock may run fast, and its first second is buffered in the pipe during startup.
_MAX_SPEED, _LEAD_SECONDS = 1.02, 1.0
# Live raw audio at `SAMPLE_RATE` never gets further ahead of the clock than these allow.
_MAX_UNDECLARED_SPEED, _MAX_UNDECLARED_LEAD_SECONDS = 1.1, 5.0
_PIPE_BYTES = 1 << 20
# A live writer's backlog from before the start arrives within this time, and fits in the pipe.
_BACKLOG_ARRIVAL_SECONDS, _MAX_BACKLOG_SECONDS = 1.0, 30.0
# The signatures of FLAC, Ogg, MP3, AIFF, Matroska, MP4, CAF, AU, AMR, ASF, WavPack and other WAVs.
_CONTAINER_SIGNATURE = re.compile(
    rb"fLaC|OggS|ID3|FORM|\x1aE\xdf\xa3|....ftyp|caff|\.snd|#!AMR|0&\xb2u|wvpk|RF64|RIFX|riff",
    re.DOTALL,
)
_BEHIND = Reason("no_audio", "Standard input is behind, so its audio is dropped.")
_FORMAT_ADVICE = "convert it first, as with `ffmpeg -i FILE -f wav - | tonewatch send ...`"


def is_piped() -> bool:
    """Whether standard input is a pipe, a file or a socket, rather than a terminal or /dev/null."""
    try:
        mode = os.fstat(0).st_mode
    except OSError:
        return False
    return stat.S_ISFIFO(mode) or stat.S_ISREG(mode) or stat.S_ISSOCK(mode)


class Pacer:
    """Limits a file to real time, and detects the backlog of a live stream."""

    def __init__(self) -> None:
        self._capture_time: float | None = None
        self._stalled = False

    def get_capture_time(self, seconds: float, requested_at: float, arrived_at: float) -> float:
        """Return the capture time of a block of `seconds`, from the start and end of its read."""
        # A block whose read waited is live, but the first after a stall may begin a backlog.
        stalled = arrived_at - requested_at > _MAX_LAG_SECONDS and not self._stalled
        waited = arrived_at - requested_at > seconds / 4
        if waited:
            self._stalled = stalled
        if self._capture_time is None or (waited and not stalled):
            self._capture_time = arrived_at
        else:
            self._capture_time += seconds / _MAX_SPEED
        return self._capture_time


class UndeclaredRateCheck:
    """Raw audio has no header, so only its speed can show that its rate is `SAMPLE_RATE`."""

    def __init__(self) -> None:
        self._started_at, self._byte_count = time.monotonic(), 0
        self._backlog_seconds = 0.0
        self._is_file = stat.S_ISREG(os.fstat(0).st_mode)
        if sys.platform == "linux":
            with suppress(OSError):  # A writer that is too fast must have room to get ahead.
                fcntl.fcntl(0, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)

    def check_block(self, byte_count: int) -> None:
        self._byte_count += byte_count
        unread_bytes = int.from_bytes(fcntl.ioctl(0, termios.FIONREAD, bytes(4)), sys.byteorder)
        audio_seconds = (self._byte_count + unread_bytes) / 2 / SAMPLE_RATE
        elapsed = time.monotonic() - self._started_at
        lead_seconds = audio_seconds - elapsed * _MAX_UNDECLARED_SPEED
        if elapsed < _BACKLOG_ARRIVAL_SECONDS:
            is_recording = lead_seconds > _MAX_BACKLOG_SECONDS or _has_writer_closed()
            self._backlog_seconds = 0 if is_recording else max(lead_seconds, 0)
        if self._is_file or lead_seconds > self._backlog_seconds + _MAX_UNDECLARED_LEAD_SECONDS:
            raise TonewatchError(
                f"is neither a WAV nor live raw audio at {SAMPLE_RATE} Hz. For raw 16-bit mono,"
                f" give --rate; for another format, {_FORMAT_ADVICE}"
            )


def _has_writer_closed() -> bool:
    (poller := select.poll()).register(0, select.POLLHUP)
    return bool(poller.poll(0))


class PipeSource(Source):
    """Reads 16-bit samples: a WAV, or raw little-endian mono at `rate`, if that is declared."""

    kind = "pipe"
    stall_reason = Reason("no_audio", "No audio is arriving on standard input.")

    def __init__(self, rate: int | None, on_update: UpdateListener) -> None:
        super().__init__(on_update)
        self._rate = rate
        self.failure: TonewatchError | None = None

    def run(self) -> None:
        try:
            # Not sys.stdin: Python needs its lock in order to exit.
            with open(0, "rb", closefd=False) as stream:
                self._read_samples(stream, *self._read_format(stream))
        except (TonewatchError, OSError) as error:
            self.failure = TonewatchError(f"standard input: {error}")
        self.end_reason = Reason("file_ended", "Standard input has ended.")
        self.report_update()

    def _read_format(self, stream: io.BufferedReader) -> tuple[int | None, int]:
        """Return the declared rate, if any, and the number of channels."""
        if not (start := stream.peek(4)):
            raise TonewatchError("holds no samples; to send a microphone, name it with --device")
        if _CONTAINER_SIGNATURE.match(start):
            raise TonewatchError(f"is neither a WAV nor raw audio; {_FORMAT_ADVICE}")
        if not start.startswith(b"RIFF"):
            return self._rate, 1
        try:
            with wave.open(stream) as header:
                if header.getsampwidth() == 2 and header.getnchannels() <= MAX_CHANNELS:
                    return check_rate(header.getframerate()), header.getnchannels()
        except wave.Error, EOFError:
            pass
        raise TonewatchError("a WAV must hold plain 16-bit samples, as from `arecord -f S16_LE`")

    def _read_samples(self, stream: io.BufferedReader, rate: int | None, channels: int) -> None:
        rate_check, rate = None if rate else UndeclaredRateCheck(), rate or SAMPLE_RATE
        ring, pacer, frame_bytes = RingBuffer(rate, channels), Pacer(), 2 * channels
        self.rings.append(ring)
        while True:
            requested_at = time.monotonic()
            data = stream.read(round(rate * STEP_SECONDS) * frame_bytes)
            if not (frames := len(data) // frame_bytes):
                return
            if rate_check:
                rate_check.check_block(len(data))
            capture_time = pacer.get_capture_time(frames / rate, requested_at, time.monotonic())
            if self._stopping.wait(capture_time - _LEAD_SECONDS - time.monotonic()):
                return
            is_late = time.monotonic() - capture_time > _MAX_LAG_SECONDS
            self.error = _BEHIND if is_late else None
            if not is_late:
                samples = to_float32(np.frombuffer(data, "<i2", frames * channels))
                ring.write(samples.reshape(frames, channels))
                self.report_update()
