"""The dependencies that `NotificationService` passes to its planners."""

from collections.abc import Callable
from dataclasses import dataclass

from streamer.domain.clock import Clock
from streamer.pipeline.hub import Hub
from streamer.pipeline.supervisor import SupervisedTasks
from streamer.protocol.messages import Delivery, Problem, Route, Values
from streamer.protocol.requests import Acknowledge
from streamer.system.clocks import SystemClocks


@dataclass(frozen=True, kw_only=True)
class Context:
    hub: Hub
    clock: Clock  # For timestamps.
    system_clocks: SystemClocks  # For every delay, repeat and budget.
    tasks: SupervisedTasks
    is_station: bool
    acknowledge: Callable[[Acknowledge], None]  # It never blocks or raises.
    set_fault: Callable[[str, Values | None], None]  # (code, values); None clears the fault.
    record_delivery: Callable[[Delivery], None]
    report_test: Callable[[Route, Problem | None, str | None], None]  # (route, failure, bed)
    wake_scheduler: Callable[[], None]
