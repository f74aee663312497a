"""What a restart does to each fault of the registry."""

import pytest

from streamer.protocol.faults import FAULTS, Persistence, Scope, Severity

PROCESS_FAULTS = [
    fault
    for fault in FAULTS.values()
    if fault.persistence is Persistence.PROCESS and fault.severity is not Severity.INFO
]


@pytest.mark.parametrize("fault", PROCESS_FAULTS, ids=lambda fault: fault.code)
def test_a_restart_clears_a_process_fault(monitor, fault):
    if fault.scope is Scope.BED:
        monitor.beds.set_bed_fault("local", fault.code, {})
    else:
        monitor.faults.set_fault(fault.code, {})
    assert (fault.code, "raised") in monitor.feed_audio(1).get_alert_states()
    monitor.restart(kill=True).feed_audio(1)
    assert (monitor.hub.get_open_alerts(), monitor.status.problems) == ([], ())


def test_an_unregistered_code_is_rejected(monitor):
    with pytest.raises(KeyError, match="unregistered"):
        monitor.faults.set_fault("unregistered", {})


def test_short_outages_accumulate_into_one_lasting_alert(monitor):
    for _ in range(6):
        monitor.fail_input(41).feed_audio(2)
    flapping = [state for cause, state in monitor.get_alert_states() if cause == "flapping"]
    assert flapping == ["raised"]
    (alert,) = monitor.hub.get_open_alerts()
    assert monitor.clock.now() - alert.since == pytest.approx(4 * 43 + 2, abs=1)
    assert monitor.feed_audio(120).hub.get_open_alerts() == []


@pytest.mark.parametrize(("down_seconds", "up_seconds"), [(70, 10), (20, 400)])
def test_long_or_rare_outages_are_not_flapping(monitor, down_seconds, up_seconds):
    for _ in range(4):
        monitor.fail_input(down_seconds).feed_audio(up_seconds)
    assert {cause for cause, _ in monitor.get_alert_states()} == {"source"}
