"""Runs all periodic checks together, because a wake-up costs more CPU than the checks do."""

import asyncio
import time
from collections.abc import Callable

from streamer.pipeline.supervisor import Supervisor

# Two hops take 0.64 s, so while a bed delivers audio the checks need no wake-up of their own.
MIN_INTERVAL_SECONDS, MAX_INTERVAL_SECONDS = 0.5, 0.7


class PeriodicChecks:
    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor, self._loop = supervisor, asyncio.get_running_loop()
        self._checks: list[tuple[str, Callable[[], None]]] = []
        self._timer: asyncio.TimerHandle | None = None
        self._last_run_at = 0.0

    def add(self, component: str, check: Callable[[], None]) -> None:
        self._checks.append((component, check))

    def start(self) -> None:
        self._last_run_at = time.monotonic()
        self._timer = self._loop.call_later(MAX_INTERVAL_SECONDS, self._run_checks)

    def stop(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = None

    def run_if_due(self) -> None:
        """Call it when the loop is awake anyway."""
        if self._timer and time.monotonic() - self._last_run_at >= MIN_INTERVAL_SECONDS:
            self._run_checks()

    def _run_checks(self) -> None:
        self.stop()
        for component, check in self._checks:
            self._supervisor.call_guarded(component, check)
        self.start()
