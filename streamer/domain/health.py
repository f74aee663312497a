"""The active faults of a bed: those detected in its audio, and those reported to it."""

from collections import deque
from collections.abc import Iterable

from streamer.analysis import Estimate
from streamer.analysis.analyzer import HOP_SECONDS
from streamer.domain.flapping import FlappingCheck
from streamer.domain.input_checks import SIGNAL_FAULTS, SignalFaultDebouncer, ThroughputCheck
from streamer.protocol.faults import FAULTS, FaultSet, Persistence, Severity
from streamer.protocol.messages import NO_VALUES, Alert, Values

GAP_NOTICE_SECONDS = 30
SOURCE_FAULTS = ("source", "microphone_changed")  # Cleared as soon as audio arrives.
_CLIPPING_WINDOW_HOPS = round(10 / HOP_SECONDS)


class BedHealth(FaultSet):
    """Each method that can change the active faults returns whether it did."""

    def __init__(self, dead_input_seconds: float) -> None:
        super().__init__()
        self._signal, self._throughput = SignalFaultDebouncer(dead_input_seconds), ThroughputCheck()
        self._flapping = FlappingCheck()
        self._clipped_hops: deque[bool] = deque(maxlen=_CLIPPING_WINDOW_HOPS)
        self.gap_seconds = self._last_gap_at = 0.0

    @property
    def is_critical(self) -> bool:
        return any(FAULTS[code].severity is Severity.CRITICAL for code in self.active)

    @property
    def has_broken_input(self) -> bool:
        return any(code in self for code in (*SOURCE_FAULTS, *SIGNAL_FAULTS))

    def restore(self, open_alerts: Iterable[Alert]) -> None:
        for alert in open_alerts:
            fault = FAULTS.get(alert.cause or "")
            if fault and fault.persistence is Persistence.STORED and alert.ended is None:
                self.set_fault(fault.code, alert.values)
        self._signal.active_fault = next((code for code in SIGNAL_FAULTS if code in self), None)
        self._clipped_hops.extend(["clipping" in self] * _CLIPPING_WINDOW_HOPS)

    def set_dead_input_timeout(self, seconds: float) -> None:
        self._signal.set_dead_input_timeout(seconds)

    def check_signal(self, estimate: Estimate) -> bool:
        self._signal.add_hop(estimate.signal_fault)
        self._clipped_hops.append(estimate.clipped)
        may_change = bool(self.active or self._signal.active_fault or estimate.clipped)
        return may_change and self._update_signal_faults()

    def set_source_fault(self, code: str | None, values: Values = NO_VALUES) -> bool:
        """Activate one of `SOURCE_FAULTS`, or none if `code` is None."""
        return any([self.set_fault(c, values if c == code else None) for c in SOURCE_FAULTS])

    def end_input(self, values: Values) -> bool:
        """An input that has ended normally has no faults."""
        has_changed = self.set_fault("ended", values)
        return any([has_changed, self.reset_signal(), self.set_source_fault(None)])

    def reset_signal(self) -> bool:
        self._signal.reset()
        self._clipped_hops.clear()
        return self._update_signal_faults()

    def add_gap(self, seconds: float, elapsed: float) -> bool:
        self.gap_seconds += seconds
        self._last_gap_at = elapsed
        self._throughput.add_gap(seconds, elapsed)
        return self.set_fault("gap", {"seconds": round(self.gap_seconds, 1)})

    def tick(self, elapsed: float, stream_seconds: float | None) -> bool:
        throughput = self._throughput
        throughput.update(stream_seconds, elapsed)
        self._flapping.update(self.is_critical, elapsed)
        flags = {
            "slow_input": throughput.is_slow,
            "skipping": throughput.is_skipping,
            "flapping": self._flapping.is_flapping,
        }
        if not (self.active or any(flags.values())):
            return False
        has_changed = self._set_flags(flags)
        is_gap_expired = elapsed - self._last_gap_at > GAP_NOTICE_SECONDS
        return (is_gap_expired and self.set_fault("gap", None)) or has_changed

    def _update_signal_faults(self) -> bool:
        threshold = _CLIPPING_WINDOW_HOPS * (0.1 if "clipping" in self else 0.5)
        flags = {code: code == self._signal.active_fault for code in SIGNAL_FAULTS}
        return self._set_flags(flags | {"clipping": sum(self._clipped_hops) > threshold})

    def _set_flags(self, flags: dict[str, bool]) -> bool:
        return any([self.set_fault(code, NO_VALUES if flags[code] else None) for code in flags])
