import pytest

from streamer.domain.causes import RECURRENCE_SECONDS
from streamer.protocol.priorities import CAUSE_PRIORITIES
from streamer.rules import Finding


def report_distress(monitor, cause):
    bed = monitor.beds.beds[monitor.name]
    monitor.beds._commit(bed, bed.alerts.report_distress(Finding(cause, 1, 1.0, -30, 20)))
    monitor.advance_time(0)


def get_priority(monitor):
    (alert,) = monitor.hub.get_open_alerts()
    return alert.priority


def test_every_cause_has_a_priority():
    assert CAUSE_PRIORITIES.keys() == RECURRENCE_SECONDS.keys()


@pytest.mark.parametrize(
    ("cause", "expected"),
    [
        ("scream", ["high", "high", "high"]),
        ("calling", ["medium", "high", "high"]),
        ("coughing", ["low", "medium", "high"]),
    ],
)
def test_waiting_distress_moves_up_across_a_restart_in_one_sounding(monitor, cause, expected):
    report_distress(monitor, cause)
    priorities = [get_priority(monitor.feed_audio(118))]
    priorities.append(get_priority(monitor.restart(3, kill=True).feed_audio(1)))
    priorities.append(get_priority(monitor.feed_audio(120)))
    (alert,) = monitor.get_period().alerts
    assert priorities == expected
    assert (alert.priority, len(alert.waits), alert.reminders) == ("high", 1, 0)


def test_a_new_sounding_starts_from_the_priority_of_its_cause(monitor):
    for _ in range(3):
        report_distress(monitor, "calling")
        monitor.feed_audio(45)
    assert get_priority(monitor) == "high"
    monitor.execute_request("acknowledge")
    report_distress(monitor, "calling")
    assert monitor.get_raised_causes() == ["calling"] and get_priority(monitor) == "medium"


def test_a_fault_is_medium_only_if_the_bed_cannot_hear(monitor):
    monitor.faults.set_fault("certificate", {"error": "expired"})
    alerts = monitor.fail_input(298).hub.get_open_alerts()
    assert {a.cause: a.priority for a in alerts} == {"certificate": "low", "source": "medium"}


def test_an_unanswered_fault_moves_up_once_and_a_test_never(monitor):
    monitor.faults.set_fault("certificate", {"error": "expired"})
    monitor.execute_request("test_alert")
    for seconds in 301, 900:
        alerts = monitor.fail_input(0).advance_time(seconds, step=1).hub.get_open_alerts()
        priorities = {alert.cause: alert.priority for alert in alerts}
        assert priorities == {"certificate": "medium", "source": "high", "test": "medium"}
