"""Each sounding has its own wait, and an acknowledgement answers only what the carer had seen."""

import pytest

from streamer.protocol.refusals import Refusal
from tests.support.estimates import SAD, SCREAM, SCREAM_SECONDS


def feed_scream(monitor, quiet_seconds=8):
    monitor.feed_audio(SCREAM_SECONDS, **SCREAM).feed_audio(quiet_seconds)
    return get_alert(monitor)


def get_alert(monitor):
    (alert,) = monitor.get_period().alerts
    return alert


@pytest.mark.parametrize("restart_options", [{}, {"kill": True, "reboot": True}])
def test_each_sounding_has_its_own_wait(monitor, restart_options):
    feed_scream(monitor)
    monitor.execute_request("acknowledge", by="Ann")
    feed_scream(monitor)
    monitor.restart(100, **restart_options).feed_audio(80)
    monitor.execute_request("acknowledge", by="Bob")
    first, second = get_alert(monitor).waits
    assert (first.by, first.seconds) == ("Ann", pytest.approx(8, abs=SCREAM_SECONDS))
    assert (second.by, second.seconds) == ("Bob", pytest.approx(first.seconds + 180, abs=1))
    assert second.acknowledged - second.since == pytest.approx(second.seconds, abs=0.01)


def test_reminder_does_not_restart_the_wait(monitor):
    monitor.configure(reminder_seconds=60).feed_audio(200, **SAD).execute_request("acknowledge")
    alert = get_alert(monitor)
    assert alert.reminders >= 2
    assert [sounding.seconds for sounding in alert.waits] == [alert.wait_seconds]


def test_sounding_that_is_cleared_unanswered_has_its_wait(monitor):
    monitor.fail_input(30).feed_audio(0.32)
    (sounding,) = get_alert(monitor).waits
    assert (sounding.acknowledged, sounding.seconds) == (None, pytest.approx(30.32))


@pytest.mark.parametrize("request_type", ["acknowledge", "verdict"])
def test_answer_to_an_earlier_sounding_leaves_the_alert_raised(monitor, request_type):
    fields = {"verdict": "needed"} if request_type == "verdict" else {}
    alert = feed_scream(monitor)
    monitor.execute_request("acknowledge", id=alert.id, sounding=1)
    feed_scream(monitor)
    monitor.execute_request(request_type, id=alert.id, sounding=1, **fields)
    assert monitor.get_raised_causes() == ["scream"]
    monitor.execute_request(request_type, id=alert.id, sounding=2, **fields)
    assert monitor.get_raised_causes() == []


@pytest.mark.parametrize("has_recurred", [False, True])
@pytest.mark.parametrize("delay_seconds", [8, 120])
@pytest.mark.parametrize("names_seen_seconds", [False, True])
def test_delayed_acknowledgement_does_not_answer_a_later_scream(
    monitor, has_recurred, delay_seconds, names_seen_seconds
):
    seen, acknowledged_at = feed_scream(monitor), monitor.clock.elapsed()
    if has_recurred:
        feed_scream(monitor)
    monitor.feed_audio(delay_seconds).restart(kill=True)
    fields = {"age_seconds": monitor.clock.elapsed() - acknowledged_at}
    if names_seen_seconds:
        fields = {"seen_seconds": seen.seconds}
    for _ in range(1 + has_recurred):  # A retry must not answer the new sounding either.
        monitor.execute_request("acknowledge", id=seen.id, sounding=1, by="Ann", **fields)
    first, *others = get_alert(monitor).waits
    assert monitor.get_raised_causes() == ["scream"] * has_recurred
    assert (first.by, len(others)) == ("Ann", has_recurred)
    if not names_seen_seconds:
        assert first.seconds == pytest.approx(8, abs=SCREAM_SECONDS)
    if has_recurred:
        assert others[0].since - seen.since == pytest.approx(8 + SCREAM_SECONDS, abs=1)


def test_alert_has_one_length_from_its_first_sound(monitor):
    alert = get_alert(monitor.feed_audio(52, **SAD).feed_audio(70))
    assert alert.rounded_seconds == round(alert.seconds) == alert.values["seconds"]
    assert alert.seconds == pytest.approx(52, abs=2)


@pytest.mark.parametrize("request_type", ["missed_event", "new_patient"])
def test_request_for_an_ended_record_is_refused(monitor, request_type):
    record = monitor.status.record
    assert monitor.restart().feed_audio(1).status.record == record
    monitor.execute_request("new_patient", record=record)
    with pytest.raises(Refusal, match="record has ended"):
        monitor.execute_request(request_type, record=record)
    monitor.execute_request(request_type, record=monitor.status.record)
