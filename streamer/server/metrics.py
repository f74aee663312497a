"""The hub's state in Prometheus's format."""

from collections.abc import Iterator

from prometheus_client import PROCESS_COLLECTOR, generate_latest
from prometheus_client.core import CounterMetricFamily as Counter
from prometheus_client.core import GaugeMetricFamily as Gauge
from prometheus_client.core import HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from streamer.pipeline.counters import WAIT_BUCKETS
from streamer.pipeline.hub import Hub
from streamer.protocol.messages import WORKING_STATES


class _HubCollector(Collector):
    def __init__(self, hub: Hub, client_count: int) -> None:
        self._hub, self._client_count = hub, client_count

    def collect(self) -> Iterator[Metric]:
        families: list[Metric] = []

        def declare[M: Metric](cls: type[M], name: str, description: str, *labels: str) -> M:
            family = cls(f"tonewatch_{name}", description, labels=["bed", *labels])  # type: ignore[call-arg]
            families.append(family)
            return family

        states = declare(Gauge, "state", "1 for the bed's current state", "state")
        open_alerts = declare(Gauge, "open_alerts", "Alerts not yet cleared", "kind")
        estimates = declare(Counter, "estimates", "Estimates sent")
        gaps = declare(Counter, "gap_seconds", "Audio that was skipped")
        alerts = declare(Counter, "alerts", "Alerts raised", "kind", "cause")
        verdicts = declare(Counter, "verdicts", "Verdicts given", "verdict")
        missed_events = declare(Counter, "missed_events", "Missed events logged")
        deliveries = declare(Counter, "deliveries", "Notifications of alerts", "contact", "ok")
        waits = declare(HistogramMetricFamily, "wait_seconds", "From distress to acknowledgement")
        for bed, status in self._hub.statuses.items():
            counters = self._hub.counters[bed]
            open_kinds = [alert.kind for alert in self._hub.get_open_alerts(bed)]
            for state in *WORKING_STATES, "fault", "ended":
                states.add_metric([bed, state], status.state == state)
            for kind in "distress", "technical":
                open_alerts.add_metric([bed, kind], open_kinds.count(kind))
            estimates.add_metric([bed], counters.estimates)
            gaps.add_metric([bed], status.gap_seconds or 0)
            for (kind, cause), count in counters.alerts.items():
                alerts.add_metric([bed, kind, cause], count)
            for verdict, count in counters.verdicts.items():
                verdicts.add_metric([bed, verdict], count)
            missed_events.add_metric([bed], counters.missed_events)
            for (contact, ok), count in counters.deliveries.items():
                deliveries.add_metric([bed, contact, str(ok).lower()], count)
            buckets = [(str(b).replace("inf", "+Inf"), counters.waits[b]) for b in WAIT_BUCKETS]
            waits.add_metric([bed], buckets, counters.total_wait_seconds)
        yield from families
        yield Gauge("tonewatch_clients", "Clients of /ws", self._client_count)
        yield from PROCESS_COLLECTOR.collect()


def render_metrics(hub: Hub, client_count: int) -> bytes:
    return generate_latest(_HubCollector(hub, client_count))
