"""The interface of a live audio source, and the sources that need no device."""

import threading
import time
from collections import deque
from collections.abc import Callable

from streamer import SAMPLE_RATE
from streamer.audio.files import read_nonempty_blocks
from streamer.audio.reasons import Reason
from streamer.audio.ring import RingBuffer
from streamer.errors import TonewatchError

STARTUP_SECONDS = 3  # The time allowed for opening the input.
_SEARCHING = Reason("microphone_searching", "The microphone is being looked for.")
_NO_SENDER = Reason("no_sender", "No sender is connected for this bed.")
_DISCONNECTED = Reason(
    "sender_disconnected", "The sender has disconnected. Check the sender and its network."
)

type UpdateListener = Callable[[Source], None]  # Called from any thread. It must not block.
type SourceFactory = Callable[[UpdateListener], Source]


class Source:
    """Fills a ring buffer. Each new stream, possibly at another rate, gets a new ring."""

    kind = "none"
    stall_timeout_seconds = 2.0
    stall_reason = Reason("no_audio", "No audio is arriving.")

    def __init__(self, on_update: UpdateListener | None = None) -> None:
        self.rings: deque[RingBuffer] = deque()  # The reader removes old rings once drained.
        self.error: Reason | None = None
        self.end_reason: Reason | None = None
        self.is_rerouted = False  # `error` is that the sound server switched microphones.
        self.lost_seconds = 0.0  # Audio that never reached the ring.
        self.is_suspended = False  # Another source replaces it, so it neither captures nor probes.
        self._on_update = on_update
        self._created_at = time.monotonic()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self.run, name=self.kind, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """Join with a timeout, because a frozen sound server can block the thread."""
        self._stopping.set()
        if self._thread.is_alive():
            self._thread.join(1)

    def report_update(self) -> None:
        """Tell the listener that there is new audio or a new state."""
        if self._on_update:
            self._on_update(self)

    def get_fault(self) -> Reason | None:
        """Return why no audio is arriving, including a timeout since the last write."""
        if self.error or self.end_reason:
            return self.error
        return self.stall_reason if time.monotonic() > self.stall_deadline else None

    @property
    def stall_deadline(self) -> float:
        """The `time.monotonic` value at which `get_fault` reports a timeout."""
        last = self.rings[-1].last_write if self.rings else self._created_at + STARTUP_SECONDS
        return last + self.stall_timeout_seconds

    def get_stream_seconds(self) -> float | None:
        """Return the current stream's duration, including lost audio, or None if it is not live."""
        if not self.rings or self.end_reason or self.get_fault():
            return None
        return self.rings[-1].seconds_written + self.lost_seconds

    def accept_reroute(self) -> None:
        raise TonewatchError("no other microphone has taken this one's place")

    def select_device(self, device: str | None) -> None:
        raise TonewatchError("this monitor was started without a microphone")

    def suspend(self) -> None:
        """Release the device. The source is faulty until it resumes and captures again."""
        self.is_suspended, self.error = True, self.error or _SEARCHING
        self.report_update()

    def run(self) -> None:
        """Fill the ring. Only a source that needs a thread overrides this."""


class NoSource(Source):
    def __init__(self, reason: Reason) -> None:
        super().__init__()
        self.end_reason = reason


class NetworkSource(Source):
    """Filled by the handler of the sender's connection."""

    kind = "network"
    stall_timeout_seconds = 2.5
    stall_reason = Reason(
        "sender_stalled", "The sender has stopped sending audio. Check the sender and its network."
    )

    def __init__(
        self, on_update: UpdateListener | None = None, is_connecting: bool = False
    ) -> None:
        super().__init__(on_update)
        self._close_connection: Callable[[], None] | None = None
        self.error = None if is_connecting else _NO_SENDER

    def connect(
        self, rate: int, channels: int = 1, close_connection: Callable[[], None] | None = None
    ) -> RingBuffer:
        """Start a sender's stream. The source outlives it, and `stop` closes the latest."""
        self._close_connection = close_connection
        self.rings.append(ring := RingBuffer(rate, channels, "<i2"))
        self.error = None
        return ring

    def stop(self) -> None:
        if self._close_connection:
            self._close_connection()

    def disconnect(self) -> None:
        self.error = _DISCONNECTED
        self.report_update()


class FileSource(Source):
    """Plays a file in real time, as if it were the microphone."""

    kind = "file"
    _BLOCK_SAMPLES = SAMPLE_RATE * 32 // 100  # A hop.

    def __init__(self, path: str, on_update: UpdateListener) -> None:
        super().__init__(on_update)
        self._blocks = read_nonempty_blocks(path)

    def run(self) -> None:
        self.rings.append(ring := RingBuffer(SAMPLE_RATE))
        due_at = time.monotonic()
        try:
            for block in self._blocks:
                for start in range(0, len(block), self._BLOCK_SAMPLES):
                    chunk = block[start : start + self._BLOCK_SAMPLES]
                    due_at += len(chunk) / SAMPLE_RATE
                    if self._stopping.wait(due_at - time.monotonic()):
                        return
                    ring.write(chunk)
                    self.report_update()
            self.end_reason = Reason("file_ended", "The file has ended.")
        except TonewatchError as error:
            self.error = Reason("file_damaged", str(error))
        self.report_update()
