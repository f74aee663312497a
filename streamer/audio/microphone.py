"""The capture thread: opens the microphone, monitors it, and reopens it after a failure."""

import contextlib
import os
import time
from collections import deque
from pathlib import Path
from typing import Any

from streamer import SAMPLE_RATE
from streamer.audio.devices import Device, DeviceBusy, NoSuchDevice, find_device, load_portaudio
from streamer.audio.overruns import OverrunMeter
from streamer.audio.probe import probe_device
from streamer.audio.reasons import Reason
from streamer.audio.ring import RingBuffer
from streamer.audio.routing import AcceptedRoute, Route, SoundServer
from streamer.audio.sources import Source, UpdateListener
from streamer.errors import TonewatchError

# One hop. It is halved when resampling, because the resampler delays samples to the next block.
BLOCK_SECONDS = 0.32
RETRY_SECONDS = 1.5


class MicrophoneSource(Source):
    kind = "microphone"
    stall_reason = Reason(
        "microphone_stalled",
        "The microphone has stopped delivering audio. Check its cable and the sound server.",
    )

    def __init__(
        self,
        name: str | None,
        name_path: Path | None = None,
        route_path: Path | None = None,
        on_update: UpdateListener | None = None,
    ) -> None:
        """Raise if no device matches `name`, unless the file `name_path` shows that one did before.

        That tells a typo from an unplugged microphone. `route_path` stores the accepted route.
        """
        super().__init__(on_update)
        self._name, self._name_path, self._route_path = name, name_path, route_path
        self._new_names: deque[str | None] = deque(maxlen=1)  # Consumed by `run`.
        self._bound_name: str | None = None
        self._accepted = AcceptedRoute(name, route_path)
        self._new_route: Route | None = None  # Where the sound server has moved the stream.
        self._approved_route: Route | None = None  # Set by the event loop, and applied by `run`.
        if name is not None and _read_saved_name(name_path) != os.fsencode(name):
            with contextlib.suppress(DeviceBusy):
                find_device(name)

    def accept_reroute(self) -> None:
        if not self.is_rerouted:
            super().accept_reroute()
        self._approved_route = self._new_route

    def select_device(self, device: str | None) -> None:
        self._new_names.append(device)

    def run(self) -> None:
        if self.is_suspended:
            self._wait_for_device()
        while not self._stopping.is_set():
            if self._new_names:
                self._name, self._bound_name = self._new_names.pop(), None
                self._accepted = AcceptedRoute(self._name, self._route_path)
            try:
                self._capture_audio(self._find_device())
            except Exception as error:  # `PortAudioError` cannot be imported without PortAudio.
                self.error = _get_reason(error)
            self.is_rerouted = False
            self.report_update()
            self._wait_for_device()

    def _wait_for_device(self) -> None:
        while (self.is_suspended or not self._new_names) and not self._stopping.wait(RETRY_SECONDS):
            try:
                if not self.is_suspended and probe_device(self._bound_name or self._name):
                    return
            except DeviceBusy as error:
                self.error = _get_reason(error)

    def _find_device(self) -> Device:
        """After the first capture, accept no other device: it could be in another room."""
        if self._bound_name is None:
            return find_device(self._name)
        with contextlib.suppress(NoSuchDevice):
            if (device := find_device(self._bound_name)).name == self._bound_name:
                return device
        raise NoSuchDevice(f"The microphone {self._bound_name!r} has gone. Plug it in again.")

    def _bind_device(self, device: Device) -> None:
        if self._bound_name is None and self._name and self._name_path:
            with contextlib.suppress(OSError):
                self._name_path.write_bytes(os.fsencode(self._name))
        self._bound_name = device.name

    def _check_route(self, route: Route | None) -> bool:
        """Whether `route` is the accepted one. An unknown route keeps the previous result."""
        accepted = self._accepted.route
        if route is None:
            return not self.is_rerouted
        if accepted is None or route == self._approved_route:
            self._accepted.accept_route(route)
        elif route.name != accepted.name:
            self._new_route, self._approved_route, self.is_rerouted = route, None, True
            is_ambiguous = route.description == accepted.description
            old, new = (r.name if is_ambiguous else r.description for r in (accepted, route))
            self.error = Reason(
                "microphone_moved",
                f"The sound server has moved the input from {old!r} to {new!r}, "
                "which may be in another room.",
            )
            self.report_update()
            return False
        self._approved_route = None
        return True

    def _capture_audio(self, device: Device) -> None:
        sd = load_portaudio()
        # The voice may be on either channel of a stereo device.
        channels = min(device.channels, 2)
        options = {"device": device.index, "channels": channels, "dtype": "float32"}

        def supports_rate(rate: int) -> bool:
            try:
                sd.check_input_settings(samplerate=rate, **options)
            except sd.PortAudioError:
                return False
            return True

        rate = SAMPLE_RATE if supports_rate(SAMPLE_RATE) else device.rate
        ring, overruns, is_live = RingBuffer(rate, channels), OverrunMeter(), True
        called_at, is_route_accepted = 0.0, False

        def handle_block(block: Any, frames: int, times: Any, status: Any) -> None:
            nonlocal is_live, called_at
            # Blocks that arrive after a stall are stale.
            now = time.monotonic()
            is_live = is_live and now - called_at < self.stall_timeout_seconds
            if not is_live:
                return
            called_at, lost = now, overruns.measure_loss(frames / rate, now, status.input_overflow)
            if is_route_accepted and not self.is_suspended:
                self.lost_seconds += lost
                ring.write(block)
                self.error, self.is_rerouted = None, False
                self.report_update()

        blocksize = round(rate * BLOCK_SECONDS / (1 if rate == SAMPLE_RATE else 2))
        stream = sd.RawInputStream(rate, blocksize, callback=handle_block, **options)
        try:
            called_at = ring.last_write = time.monotonic()
            self.rings.append(ring)
            stream.start()
            self._bind_device(device)
            # A stream stays open when its named device disappears, so poll the device if it
            # can be opened twice.
            should_poll = self._name is not None and supports_rate(rate)
            with contextlib.closing(SoundServer()) as server:
                is_route_accepted = self._check_route(server.get_route())
                while not (self._stopping.is_set() or self.is_suspended or self._new_names):
                    has_changed = server.wait_for_change(0.5 if should_poll else 1)
                    is_stalled = time.monotonic() - called_at > self.stall_timeout_seconds
                    if is_stalled or (should_poll and not supports_rate(rate)):
                        self.error, self.is_rerouted = self.stall_reason, False
                        return
                    if has_changed or not is_route_accepted:
                        is_route_accepted = self._check_route(server.get_route())
        finally:
            is_live = False
            self.report_update()
            stream.close()


def _get_reason(error: Exception) -> Reason:
    if isinstance(error, NoSuchDevice):
        return Reason("microphone_missing", str(error))
    if isinstance(error, DeviceBusy):
        return Reason("microphone_busy", str(error))
    if isinstance(error, TonewatchError):
        return Reason("microphone_unusable", str(error))
    text = f"The microphone cannot be opened; is it in use? ({error})"
    return Reason("microphone_unusable", text)


def _read_saved_name(name_path: Path | None) -> bytes | None:
    try:
        return name_path.read_bytes() if name_path else None
    except OSError:
        return None
