"""The one loop that starts every delivery. Planners decide what is due, and it runs their jobs."""

import asyncio
import contextlib
import math
from collections.abc import Awaitable, Callable, Collection, Iterable, Sequence
from functools import partial
from typing import NamedTuple, Protocol

from streamer.notifications.channel import Channel
from streamer.pipeline.supervisor import RESTART_SECONDS, Supervisor
from streamer.protocol.messages import Message

COMPONENT_NAME = "link to the contacts"  # Shown to carers after a crash.


class Job(NamedTuple):
    """A channel runs one normal and one background job at a time, so neither delays the other."""

    channel: Channel
    run: Callable[[], Awaitable[None]]
    is_background: bool = False


class Plan(NamedTuple):
    jobs: Sequence[Job] = ()  # Highest priority first. A job whose slot is busy is dropped.
    timeout_seconds: float = math.inf  # Plan again by then, or when a job ends, or on `wake`.


class Planner(Protocol):
    def handle_message(self, message: Message) -> None: ...

    def create_plan(self) -> Plan: ...


class DeliveryScheduler:
    def __init__(self, supervisor: Supervisor, get_planners: Callable[[], Iterable[Planner]]):
        self._supervisor, self._get_planners = supervisor, get_planners
        self._tasks: dict[tuple[Channel, bool], asyncio.Task[bool]] = {}  # By slot.
        self._wake_event = asyncio.Event()

    def request_plan(self) -> None:
        self._wake_event.set()

    def cancel_jobs(self, channels: Collection[Channel]) -> None:
        for (channel, _), task in self._tasks.items():
            if channel in channels:
                task.cancel()

    async def run(self) -> None:
        while True:
            self._wake_event.clear()
            timeout = min(self._start_due_jobs(planner) for planner in self._get_planners())
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(None if timeout == math.inf else timeout):
                    await self._wake_event.wait()

    def _start_due_jobs(self, planner: Planner) -> float:
        """Return the plan's timeout. A planner that crashes does not stop the others."""
        plan = self._supervisor.call_guarded(COMPONENT_NAME, planner.create_plan)
        if plan is None:
            return RESTART_SECONDS
        for job in plan.jobs:
            if (slot := (job.channel, job.is_background)) not in self._tasks:
                task = asyncio.create_task(self._supervisor.run_once(COMPONENT_NAME, job.run))
                task.add_done_callback(partial(self._release_slot, slot))
                self._tasks[slot] = task
        return plan.timeout_seconds

    def _release_slot(self, slot: tuple[Channel, bool], task: object) -> None:
        del self._tasks[slot]
        self.request_plan()
