"""Tracks which microphone PulseAudio or PipeWire connects to this process's stream.

Both can move a stream without notice to another microphone, which could be in another room.
"""

import contextlib
import json
import os
import time
from pathlib import Path
from typing import Any, NamedTuple


class Route(NamedTuple):
    name: str
    description: str


class SoundServer:
    """Without a sound server, or if the stream bypasses it, `get_route` returns None."""

    def __init__(self) -> None:
        self._client: Any = None
        self._has_changed = False
        try:
            import pulsectl
        except OSError:  # Without libpulse.
            return
        self._errors = (pulsectl.PulseError, pulsectl.PulseDisconnected)
        self._client = pulsectl.Pulse("tonewatch", connect=False)
        try:
            self._client.connect(autospawn=False)
            self._client.event_callback_set(self._handle_event)
            self._client.event_mask_set("source", "source_output")
        except self._errors:
            self.close()

    def wait_for_change(self, timeout_seconds: float) -> bool:
        """Return whether the route may have changed since the last `get_route`."""
        if self._client is None:
            time.sleep(timeout_seconds)
        elif not self._has_changed:
            try:
                self._client.event_listen(timeout_seconds)
            except self._errors:
                self.close()
        return self._has_changed

    def _handle_event(self, event: object) -> None:
        self._has_changed = True
        self._client.event_listen_stop()

    def get_route(self) -> Route | None:
        self._has_changed = False
        if self._client is None:
            return None
        with contextlib.suppress(*self._errors):
            for stream in self._client.source_output_list():
                if stream.proplist.get("application.process.id") == str(os.getpid()):
                    source = self._client.source_info(stream.source)
                    return Route(source.name, source.description)
        return None

    def close(self) -> None:
        if self._client is not None:
            self._client.close()
        self._client = None


class AcceptedRoute:
    """The first route that was captured, until a carer accepts another. Persisted in `path`."""

    def __init__(self, device: str | None, path: Path | None) -> None:
        self._device, self._path = device, path
        self.route: Route | None = None
        with contextlib.suppress(OSError, ValueError, TypeError):
            if path:
                saved_device, *route = json.loads(path.read_bytes())
                self.route = Route(*route) if saved_device == device else None

    def accept_route(self, route: Route) -> None:
        self.route = route
        with contextlib.suppress(OSError):
            if self._path:
                self._path.write_text(json.dumps([self._device, *route]))
