"""Restarts crashed tasks and threads, and reports each crash as a fault.

A `component` is the name under which carers see a crash, so it is in plain words.
"""

import asyncio
import logging
import threading
import time
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from streamer.pipeline.faults import ActiveFaults
from streamer.protocol.messages import NO_VALUES

log = logging.getLogger(__name__)

ANALYSIS = "analysis"  # The component whose crash is critical.
SERVER = "server"  # The component of request handlers and event loop callbacks.
RESTART_SECONDS = 1.0
RECOVERY_SECONDS = 5.0  # A component's fault clears after this long without a crash.

type Job = Callable[[], Awaitable[None]]


class Supervisor:
    def __init__(self, faults: ActiveFaults | None = None) -> None:
        """Construct it on the event loop, whose exception handler it becomes."""
        self._faults, self._loop = faults or ActiveFaults(), asyncio.get_running_loop()
        self._recovery_timers: dict[str, asyncio.TimerHandle] = {}  # By component.
        self._loop.set_exception_handler(self._handle_loop_exception)

    async def run_with_restart(self, component: str, job: Job) -> None:
        """Run `job`, restarting it after each exception, until it returns."""
        while not await self.run_once(component, job):
            await asyncio.sleep(RESTART_SECONDS)

    async def run_once(self, component: str, job: Job) -> bool:
        """Run `job` once, and return whether it completed."""
        try:
            await job()
        except Exception as error:
            self.report_crash(component, error)
            return False
        return True

    def call_guarded[T](self, component: str, function: Callable[[], T]) -> T | None:
        """Return the result of `function`, or None if it raises."""
        try:
            return function()
        except Exception as error:
            self.report_crash(component, error)
            return None

    def start_thread(self, component: str, function: Callable[[], None]) -> threading.Thread:
        """Run `function` on a new thread, restarting it after each exception, until it returns."""

        def run_with_restarts() -> None:
            while True:
                try:
                    return function()
                except Exception as error:
                    self._loop.call_soon_threadsafe(self.report_crash, component, error)
                time.sleep(RESTART_SECONDS)

        thread = threading.Thread(target=run_with_restarts, name=component, daemon=True)
        thread.start()
        return thread

    def report_crash(self, component: str, error: Exception) -> None:
        log.error("The %s crashed", component, exc_info=error)
        if timer := self._recovery_timers.get(component):
            timer.cancel()
        else:
            self._loop.call_soon(self._update_faults)
        timer = self._loop.call_later(RECOVERY_SECONDS, self._on_recovered, component)
        self._recovery_timers[component] = timer

    def _handle_loop_exception(
        self, loop: asyncio.AbstractEventLoop, context: dict[str, object]
    ) -> None:
        error = context.get("exception")
        if isinstance(error, Exception) and not isinstance(error, OSError) and "handle" in context:
            self.report_crash(SERVER, error)
        else:  # A connection error, which that connection's handler deals with.
            loop.default_exception_handler(context)

    def _on_recovered(self, component: str) -> None:
        del self._recovery_timers[component]
        self._update_faults()

    def _update_faults(self) -> None:
        crashed = self._recovery_timers.keys()
        others = ", ".join(sorted(crashed - {ANALYSIS}))
        self._faults.set_fault("analysis_crashed", NO_VALUES if ANALYSIS in crashed else None)
        self._faults.set_fault("crashed", {"parts": others} if others else None)


class SupervisedTasks:
    """The supervised tasks of one component. The event loop keeps only weak references."""

    def __init__(self, supervisor: Supervisor, component: str) -> None:
        self._supervisor, self._component = supervisor, component
        self.running: set[asyncio.Task[Any]] = set()

    def start(self, job: Job) -> None:
        self._create_task(self._supervisor.run_once(self._component, job))

    def start_with_restart(self, job: Job) -> asyncio.Task[None]:
        return self._create_task(self._supervisor.run_with_restart(self._component, job))

    def _create_task[T](self, coroutine: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        self.running.add(task := asyncio.create_task(coroutine))
        task.add_done_callback(self.running.discard)
        return task
