"""Uses SO_RCVLOWAT to read a sender's small frames with one wake-up for each hop."""

import asyncio
import contextlib
import socket
import time

_GRACE_SECONDS = 0.1  # If the expected bytes are this late, whatever has arrived is read.
# After such a timeout batching is off for this long, as the sender may be waiting for a pong.
_COOLDOWN_SECONDS = 10.0


class SocketReadBatcher:
    def __init__(self, transport: asyncio.Transport) -> None:
        self._socket, self._loop = transport.get_extra_info("socket"), asyncio.get_running_loop()
        self._low_watermark = 1
        self._timer: asyncio.TimerHandle | None = None
        self._disabled_until = 0.0

    def defer_read(self, byte_count: int, expected_seconds: float) -> None:
        """Defer reading until `byte_count` bytes arrive, which should take `expected_seconds`."""
        if time.monotonic() >= self._disabled_until:
            timer = self._loop.call_later(expected_seconds + _GRACE_SECONDS, self._on_timeout)
            self._set_low_watermark(byte_count, timer)

    def reset(self) -> None:
        self._set_low_watermark(1, None)

    async def flush(self) -> None:
        """Let the event loop read everything that the kernel has buffered."""
        self.reset()
        await asyncio.sleep(0.01)  # The loop reads its sockets before it runs a timer.

    def _on_timeout(self) -> None:
        self._disabled_until = time.monotonic() + _COOLDOWN_SECONDS
        self.reset()

    def _set_low_watermark(self, byte_count: int, timer: asyncio.TimerHandle | None) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = timer
        if byte_count != self._low_watermark:
            self._low_watermark = byte_count
            with contextlib.suppress(OSError):  # The socket may just have been closed.
                self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, byte_count)
