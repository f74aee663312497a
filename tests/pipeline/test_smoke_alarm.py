"""A smoke alarm alerts in every mode but a privacy pause."""

from datetime import datetime

import pytest

from streamer.analysis.alarm_bursts import AlarmBurst
from streamer.protocol.refusals import Refusal


def sound_alarm(monitor, burst_count=2):
    for _ in range(burst_count):
        offset = monitor.feed_audio(3.84)._offsets[monitor.beds.feeds[monitor.name]]
        monitor.feed_audio(0.32, alarm_burst=AlarmBurst(3, 3125, offset - 3, offset - 0.5, -30, 30))
    return monitor


def enter_mode(monitor, mode):
    if mode == "off_hours":
        hour = datetime.fromtimestamp(monitor.clock.now()).hour
        monitor.configure(monitoring_hours=f"{(hour + 3) % 24}:00-{(hour + 4) % 24}:00")
        assert monitor.status.state == "off_hours"
    elif mode == "snooze":
        monitor.execute_request("snooze", cause="noise", seconds=600)
    elif mode == "visitors":
        monitor.execute_request("visitors", seconds=600)


@pytest.mark.parametrize("mode", ["listening", "visitors", "snooze", "off_hours"])
def test_alarm_alerts_reminds_and_ends(monitor, mode):
    enter_mode(monitor, mode)
    (alert,) = sound_alarm(monitor).hub.get_open_alerts()
    assert (alert.cause, alert.kind, alert.priority) == ("smoke_alarm", "distress", "high")
    monitor.execute_request("acknowledge")
    assert sound_alarm(monitor, 25).get_raised_causes() == []
    assert sound_alarm(monitor, 6).get_raised_causes() == ["smoke_alarm"]
    monitor.execute_request("acknowledge")
    assert monitor.feed_audio(65).hub.get_open_alerts() == []


@pytest.mark.parametrize("mode", ["listening", "off_hours"])
def test_only_a_pause_or_the_setting_stops_the_alert(monitor, mode):
    enter_mode(monitor, mode)
    monitor.execute_request("pause", seconds=20)
    assert sound_alarm(monitor, 4).get_raised_causes() == []
    assert sound_alarm(monitor.feed_audio(4)).get_raised_causes() == ["smoke_alarm"]
    with pytest.raises(Refusal, match="cannot be snoozed"):
        monitor.execute_request("snooze", cause="smoke_alarm", seconds=60)
    monitor.execute_request("acknowledge")
    monitor.feed_audio(65).configure(alert_smoke_alarm=False)
    assert sound_alarm(monitor, 4).hub.get_open_alerts() == []
