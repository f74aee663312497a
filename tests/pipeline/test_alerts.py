"""No alert is lost, and every view shows the same durations."""

import pytest

from streamer.protocol.catalogue import format_duration
from streamer.protocol.times import parse_time
from tests.support.estimates import CLIPPED, DEAD, SAD, SCREAM, SCREAM_SECONDS, SUSTAINED_SECONDS
from tests.support.simulated import DAY, parse_log_rows

RESTARTS = [{}, {"kill": True}, {"kill": True, "reboot": True}]


def feed_until_raised(monitor, sound=SAD):
    before = monitor.get_raised_causes()
    for _ in range(round(SUSTAINED_SECONDS / 0.32)):
        if monitor.feed_audio(0.32, **sound).get_raised_causes() != before:
            return monitor
    pytest.fail("nothing sounded")


@pytest.mark.parametrize("restart_options", RESTARTS)
def test_new_distress_alerts_after_a_restart_and_an_acknowledgement(monitor, restart_options):
    monitor.feed_audio(30, **SAD).feed_audio(61).restart(**restart_options).execute_request(
        "acknowledge"
    )
    assert monitor.hub.get_open_alerts() == []
    assert feed_until_raised(monitor).get_raised_causes() == ["speech"]


@pytest.mark.parametrize(("first", "second"), [(SAD, SCREAM), (SCREAM, SCREAM), (SAD, SAD)])
def test_recurring_distress_alerts_after_an_acknowledgement(monitor, first, second):
    feed_until_raised(monitor, first).execute_request("acknowledge")
    assert monitor.feed_audio(20).get_raised_causes() == []
    feed_until_raised(monitor, second)


def test_each_of_five_screams_alerts(monitor):
    feed_until_raised(monitor).execute_request("acknowledge")
    monitor.feed_audio(40)
    for _ in range(5):
        assert "scream" in monitor.feed_audio(SCREAM_SECONDS, **SCREAM).get_raised_causes()
        monitor.feed_audio(2).execute_request("acknowledge")


def test_continuous_distress_stays_acknowledged_until_its_reminder(monitor):
    feed_until_raised(monitor).execute_request("acknowledge")
    assert monitor.feed_audio(115, **SAD).get_raised_causes() == []
    assert monitor.feed_audio(6, **SAD).get_raised_causes() == ["speech"]


@pytest.mark.parametrize("restart_options", RESTARTS)
@pytest.mark.parametrize("quiet_seconds", [3.2, 70])
def test_episode_keeps_its_duration_across_a_restart(monitor, restart_options, quiet_seconds):
    feed_until_raised(monitor).feed_audio(88, **SAD).feed_audio(quiet_seconds).restart(
        **restart_options
    ).feed_audio(70).restart()
    ((duration, wait),) = monitor.get_alert_log()
    assert duration == "1 min 30 s" and wait.startswith("No, waiting for ")


def test_episode_continues_across_a_short_restart_but_not_a_long_one(monitor):
    feed_until_raised(monitor).restart(away=10).feed_audio(32, **SAD)
    assert len(monitor.hub.get_open_alerts()) == 1
    monitor.restart(away=600).feed_audio(32, **SAD)
    assert monitor.get_alert_log() == [
        ("44 s", "No, waiting for 11 min 14 s"),
        ("Goes on", "No, waiting for 30 s"),
    ]


def test_reminder_keeps_the_first_acknowledgement(monitor):
    feed_until_raised(monitor).feed_audio(9, **SAD).execute_request("acknowledge", by="Ann")
    monitor.feed_audio(130, **SAD)
    assert monitor.get_alert_log() == [
        ("Goes on", "After 9 s by Ann Again at 08:02:13: No, waiting for 10 s 1 reminder")
    ]
    monitor.execute_request("acknowledge", by="Bo")
    assert monitor.get_alert_log() == [
        ("Goes on", "After 9 s by Ann Again at 08:02:13: After 10 s by Bo 1 reminder")
    ]
    assert [row["by"] for row in monitor.export_rows("action")] == ["Ann", "Bo"]


def test_alert_that_predates_a_view_is_shown_identically(monitor):
    feed_until_raised(monitor).feed_audio(32, **SAD).feed_audio(700)
    assert (
        monitor.get_alert_log(600)
        == parse_log_rows(monitor.render_summary(600))
        == [("34 s", "No, waiting for 12 min 12 s")]
    )
    monitor.execute_request("acknowledge")
    expected = [("34 s", "After 12 min 12 s")]
    assert (
        monitor.get_alert_log(60)
        == monitor.get_alert_log(DAY)
        == parse_log_rows(monitor.render_summary(60))
        == expected
    )
    (row,) = monitor.export_rows("alert", start=monitor.clock.now() - 60)
    assert (row["seconds"], row["wait_seconds"]) == ("34", "732")
    assert monitor.feed_audio(130).get_alert_log(60) == []


def test_each_technical_cause_alerts_with_its_own_reason(monitor):
    monitor.database.full = True
    assert monitor.feed_audio(4).get_raised_causes() == ["storage"]
    monitor.execute_request("acknowledge")
    assert monitor.feed_audio(8, **CLIPPED).get_raised_causes() == ["clipping"]
    monitor.execute_request("acknowledge")
    assert monitor.feed_audio(12, **DEAD).get_raised_causes() == ["dead_input"]
    monitor.execute_request("acknowledge")
    assert monitor.fail_input(1, "The sender has disconnected.").get_raised_causes() == ["source"]
    reasons = {alert.cause: alert.reason for alert in monitor.hub.get_open_alerts()}
    assert reasons["source"] == "The sender has disconnected."
    assert "exactly silent" in reasons["dead_input"]
    assert [row[1].split()[0] for row in monitor.get_alert_log()] == ["After"] * 3 + ["No,"]


def test_fault_keeps_one_alert_whose_reason_is_updated(monitor):
    monitor.fail_input(5, "It has stopped.").execute_request("acknowledge")
    monitor.fail_input(5, "It has gone.").restart(away=0).fail_input(5, "It has gone.")
    (alert,) = monitor.hub.get_open_alerts()
    assert (alert.state, alert.reason) == ("acknowledged", "It has gone.")
    assert monitor.feed_audio(1).get_alert_log() == [("15 s", "After 5 s")]


@pytest.mark.parametrize("step", [-3600, 3600, -3 * DAY])
def test_durations_ignore_wall_clock_steps(monitor, step):
    monitor.system_clocks.error = step
    monitor.feed_audio(2).fail_input(9).execute_request("acknowledge")
    monitor.advance_time(11).feed_audio(4)
    assert monitor.get_alert_log() == [("20 s", "After 9 s")]
    assert monitor.get_period().totals["fault"] == pytest.approx(20, abs=1.5)


def test_csv_and_alert_log_agree_on_each_episode(monitor):
    feed_until_raised(monitor).feed_audio(34, **SAD).execute_request("acknowledge")
    feed_until_raised(monitor.feed_audio(70)).feed_audio(250, **SAD).feed_audio(70)
    short, long = rows = monitor.export_rows("alert")
    assert (short["seconds"], short["reminders"], long["reminders"]) == ("36", "0", "2")
    assert parse_time(short["ended"]) - parse_time(short["time"]) == pytest.approx(34, abs=0.2)
    assert [format_duration(int(row["seconds"])) for row in rows] == [
        row[0] for row in monitor.get_alert_log()
    ]
