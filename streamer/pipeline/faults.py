"""The server-wide faults. Any component reports them here, and the backend displays them."""

from collections.abc import Callable

from streamer.protocol.faults import FaultSet
from streamer.protocol.messages import Problem, Values

type FaultListener = Callable[[str, Values | None], None]


class ActiveFaults:
    def __init__(self) -> None:
        self._faults = FaultSet()
        self._listeners: list[FaultListener] = []

    @property
    def problems(self) -> tuple[Problem, ...]:
        return self._faults.problems

    def subscribe(self, listener: FaultListener) -> None:
        self._listeners.append(listener)

    def set_fault(self, code: str, values: Values | None) -> None:
        """Activate a fault, or clear it if `values` is None."""
        if self._faults.set_fault(code, values):
            for listener in self._listeners:
                listener(code, values)
