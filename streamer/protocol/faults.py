"""The fault registry. Each code also needs its sentence under `reasons` in the catalogue."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto

from streamer.protocol.messages import Problem, Values


class Severity(Enum):
    CRITICAL = auto()  # Distress could go undetected: the state `fault` and a technical alert.
    WARNING = auto()  # A technical alert, while the bed keeps listening.
    INFO = auto()  # Listed in the status only.


class Scope(Enum):
    BED = auto()  # Set on one bed.
    SERVER = auto()  # Shown on every local bed, or in a `notice` where there is none.
    DELIVERY = auto()  # As SERVER, but /healthz and therefore the heartbeat ignore it.


class Persistence(Enum):
    PROCESS = auto()  # Cleared by a restart, unless the new process detects it again.
    STORED = auto()  # Restored after a restart, until the bed's input shows that it is over.
    UNTIL_ACKNOWLEDGED = auto()  # A past event, whose alert is cleared by acknowledging it.


@dataclass(frozen=True)
class Fault:
    code: str
    severity: Severity
    scope: Scope
    persistence: Persistence = Persistence.PROCESS
    fails_update: bool = False  # The installer rolls back an update after which it appears.


# Ordered by precedence: a status lists its problems in this order.
_REGISTRY = (
    Fault("analysis_stopped", Severity.CRITICAL, Scope.SERVER, fails_update=True),
    Fault("analysis_stalled", Severity.CRITICAL, Scope.SERVER, fails_update=True),
    Fault("analysis_crashed", Severity.CRITICAL, Scope.SERVER, fails_update=True),
    Fault("station_cut_off", Severity.CRITICAL, Scope.SERVER),
    Fault("monitor_offline", Severity.CRITICAL, Scope.BED, Persistence.STORED),
    Fault("monitor_silent", Severity.CRITICAL, Scope.BED, Persistence.STORED),
    Fault("monitor_awaited", Severity.CRITICAL, Scope.BED),
    Fault("cut_off", Severity.CRITICAL, Scope.BED),
    Fault("source", Severity.CRITICAL, Scope.BED, Persistence.STORED),
    Fault("microphone_changed", Severity.CRITICAL, Scope.BED, Persistence.STORED),
    Fault("dead_input", Severity.CRITICAL, Scope.BED, Persistence.STORED),
    Fault("faint_input", Severity.CRITICAL, Scope.BED, Persistence.STORED),
    Fault("stuck_input", Severity.CRITICAL, Scope.BED, Persistence.STORED),
    Fault("hum", Severity.CRITICAL, Scope.BED, Persistence.STORED),
    Fault("static", Severity.CRITICAL, Scope.BED, Persistence.STORED),
    Fault("slow_input", Severity.CRITICAL, Scope.BED, Persistence.STORED),
    Fault("ended", Severity.INFO, Scope.BED),
    Fault("flapping", Severity.WARNING, Scope.BED),
    Fault("station_flapping", Severity.WARNING, Scope.SERVER),
    Fault("skipping", Severity.WARNING, Scope.BED, Persistence.STORED),
    Fault("storage", Severity.WARNING, Scope.SERVER, fails_update=True),
    Fault("pause_unsaved", Severity.WARNING, Scope.BED),
    Fault("tokens", Severity.WARNING, Scope.SERVER, fails_update=True),
    Fault("certificate", Severity.WARNING, Scope.SERVER),
    Fault("roster", Severity.WARNING, Scope.SERVER),
    Fault("broker_refuses", Severity.WARNING, Scope.BED, fails_update=True),
    Fault("name_clash", Severity.WARNING, Scope.BED),
    Fault("crashed", Severity.WARNING, Scope.SERVER, fails_update=True),
    Fault("clipping", Severity.WARNING, Scope.BED, Persistence.STORED),
    Fault("relay", Severity.WARNING, Scope.DELIVERY, fails_update=True),
    Fault("contact", Severity.WARNING, Scope.DELIVERY),
    Fault("webhook", Severity.WARNING, Scope.DELIVERY),
    Fault("contacts_removed", Severity.WARNING, Scope.DELIVERY),
    Fault("history_damaged", Severity.WARNING, Scope.SERVER, Persistence.UNTIL_ACKNOWLEDGED, True),
    Fault("rules_left_behind", Severity.WARNING, Scope.BED, Persistence.UNTIL_ACKNOWLEDGED),
    Fault("sender_replaced", Severity.WARNING, Scope.BED, Persistence.UNTIL_ACKNOWLEDGED),
    Fault("erasing", Severity.INFO, Scope.BED),
    Fault("gap", Severity.INFO, Scope.BED),
    Fault("broker", Severity.INFO, Scope.BED),
    Fault("heartbeat", Severity.INFO, Scope.DELIVERY),
)
FAULTS = {fault.code: fault for fault in _REGISTRY}
# Each stands for many short outages, which together have used up the grace period of a fault.
FLAPPING_CODES = ("flapping", "station_flapping")


class FaultSet:
    """The active faults of one bed or one server, each with the values of its sentence."""

    def __init__(self, active: Mapping[str, Values] | None = None) -> None:
        self.active = dict(active or {})

    def __contains__(self, code: str) -> bool:
        return code in self.active

    @property
    def problems(self) -> tuple[Problem, ...]:
        return tuple(Problem(code, self.active[code]) for code in FAULTS if code in self.active)

    def set_fault(self, code: str, values: Values | None) -> bool:
        """Activate a fault, or clear it if `values` is None. Return whether anything changed."""
        if self.active.get(FAULTS[code].code) == values:  # An unregistered code raises KeyError.
            return False
        if values is None:
            del self.active[code]
        else:
            self.active[code] = values
        return True
