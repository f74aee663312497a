"""The interface between the application and the beds, whether they are local or behind MQTT."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from streamer.analysis import Model
from streamer.domain.clock import Clock
from streamer.pipeline.beds import BedHandler, BedManager
from streamer.pipeline.faults import ActiveFaults
from streamer.pipeline.hub import Hub
from streamer.pipeline.periodic import PeriodicChecks
from streamer.pipeline.supervisor import Supervisor
from streamer.protocol.messages import Delivery
from streamer.protocol.requests import Request, Response
from streamer.reports.document import DocumentReader


@dataclass(frozen=True)
class Runtime:
    """The services that the application gives to its backend."""

    hub: Hub
    faults: ActiveFaults
    supervisor: Supervisor
    checks: PeriodicChecks


class BedBackend(Protocol):
    """Publishes the messages of its beds to the hub, and displays the active faults."""

    clock: Clock
    history_seconds: float
    model: Model | None
    local_beds: BedManager | None
    read_history: DocumentReader

    def start(self) -> None:
        """Restore the stored beds and start any threads."""

    async def run(self) -> None:
        """Run until cancelled. Raise if only a new process can recover."""

    def close(self) -> None:
        """Store what is pending and stop the threads."""

    def check_progress(self) -> bool:
        """Return whether the backend is making progress. It is called periodically."""

    async def execute[R: Request](self, request: R, handler: BedHandler[R]) -> Response:
        """Have `handler` run where the bed is. Return after its messages have been published."""

    async def describe_monitors(self) -> Sequence[object] | None:
        """Return the entries of /monitors, or None if the backend has no such route."""

    def record_delivery(self, delivery: Delivery) -> None: ...


type BackendFactory = Callable[[Runtime], BedBackend]
