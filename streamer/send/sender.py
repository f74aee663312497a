"""Streams current audio from a source to a monitor, until the source ends."""

import threading
import time
from collections.abc import Callable

import numpy as np

from streamer.arrays import FloatArray
from streamer.audio.convert import Resampler
from streamer.audio.mixer import Mixer
from streamer.audio.ring import RingBuffer
from streamer.audio.sources import Source, SourceFactory
from streamer.errors import TonewatchError
from streamer.send.connection import (
    Destination,
    IngestConnection,
    IngestError,
    IngestRejected,
    open_ingest,
)

MAX_AGE_SECONDS = 1.5
RETRY_SECONDS = 1.0
SENDING_STATUS = "Sending audio"


class PcmReader:
    """Reads a source's unread audio, unless stale, as 16 kHz mono PCM."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._ring: RingBuffer | None = None

    def read_pcm(self, is_last: bool) -> bytes:
        rings = self._source.rings
        while len(rings) > 1:  # Earlier rings belong to failed streams.
            rings.popleft()
        if not rings:
            return b""
        ring = rings[0]
        block, skipped = ring.read(ring.unread_frames, MAX_AGE_SECONDS)
        if skipped or ring is not self._ring:
            self._ring, self._mixer, self._resample = ring, Mixer(ring.rate), Resampler(ring.rate)
        mono = self._mixer(block)
        if is_last:
            mono = np.concatenate([mono, self._mixer.flush()])
        return _encode_pcm(self._resample(mono, is_last))


def _encode_pcm(samples: FloatArray) -> bytes:
    scaled: FloatArray = np.clip(np.rint(samples * 32768), -32768, 32767)
    return scaled.astype("<i2").tobytes()


class Sender:
    """Sends nothing while `source` has a fault, so that the monitor raises the alert."""

    def __init__(
        self,
        create_source: SourceFactory,
        destination: Destination,
        on_status: Callable[[str], None],
    ) -> None:
        self._destination, self._on_status = destination, on_status
        self._wake_event = threading.Event()
        self.source = create_source(lambda _: self._wake_event.set())
        self._reader = PcmReader(self.source)
        self._status, self._has_connected = "", False

    def run(self) -> None:
        """Return when the source ends. A rejection is fatal only before the first connection."""
        while True:
            try:
                with open_ingest(self._destination) as connection:
                    self._has_connected = True
                    return self._stream_audio(connection)
            except IngestError as error:
                if isinstance(error, IngestRejected) and not self._has_connected:
                    raise
                if self.source.end_reason:
                    raise TonewatchError(f"{error} {self.source.end_reason}") from error
                self._report_status(f"{error} Trying again.")
            time.sleep(RETRY_SECONDS)

    def _stream_audio(self, connection: IngestConnection) -> None:
        connection.check_refusal(0.2)
        while True:
            self._wake_event.clear()
            ended = bool(self.source.end_reason)  # Read before the samples, so that none is lost.
            connection.send_audio(audio := self._reader.read_pcm(ended))
            if ended:
                return
            if audio:
                self._report_status(f"{SENDING_STATUS} from the {self.source.kind}.")
            elif fault := self.source.get_fault():
                self._report_status(fault.text)
            self._wake_event.wait(0.5)

    def _report_status(self, status: str) -> None:
        if status != self._status:
            self._status = status
            self._on_status(status)
