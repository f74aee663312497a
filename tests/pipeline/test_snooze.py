"""Snoozes, on a simulated monitor with the real rules."""

import pytest

from streamer.errors import TonewatchError
from streamer.protocol.messages import Event
from streamer.protocol.refusals import Refusal
from tests.support.estimates import CHAT, MOAN, SAD, SCREAM, SCREAM_SECONDS, SUSTAINED_SECONDS
from tests.support.night import play_segments
from tests.support.segments import GROAN, create_pause, repeat_segment

CALL = 0.6, CHAT | dict(level_db=-35)
CALLS = repeat_segment(CALL, 8, 10)


def get_events(monitor, name):
    return [item for item in monitor.messages if isinstance(item, Event) and item.event == name]


@pytest.fixture
def snoozed(monitor):
    assert play_segments(monitor, create_pause(30), *CALLS).get_raised_causes() == ["calling"]
    monitor.execute_request("snooze", cause="calling", seconds=900, by="Ann")
    return monitor


def test_a_snooze_acknowledges_is_logged_and_ends_by_itself(snoozed):
    (alert,), (snooze,) = snoozed.hub.get_open_alerts(), snoozed.status.snoozes
    assert (alert.state, alert.by, snooze.by) == ("acknowledged", "Ann", "Ann")
    assert snooze.until == pytest.approx(snoozed.clock.now() + 900, abs=0.01)
    play_segments(
        snoozed, *repeat_segment(CALL, 8, 30), create_pause(200), *CALLS, create_pause(70)
    )
    assert snoozed.get_alert_states()[1:] == [("calling", "acknowledged"), ("calling", "cleared")]
    assert [(e.cause, e.snoozed) for e in get_events(snoozed, "held_back")] == [("calling", True)]
    assert not snoozed.feed_audio(310).status.snoozes
    assert [(e.seconds, e.by) for e in get_events(snoozed, "snoozed")] == [(900, "Ann"), (0, None)]
    assert play_segments(snoozed, *CALLS).get_raised_causes() == ["calling"]


@pytest.mark.parametrize("has_restarted", [False, True])
@pytest.mark.parametrize(
    ("segments", "ended_by"),
    [
        ([(0.6, CHAT | dict(level_db=-31))], None),
        ([(0.6, CHAT | dict(level_db=-25))], "louder"),
        ([(0.6, SAD | dict(level_db=-35))], "more_distressed"),
        ([(4, MOAN | dict(level_db=-35)), create_pause(6), CALL], "more_distressed"),
    ],
)
def test_worse_sound_ends_the_snooze_and_alerts(snoozed, segments, ended_by, has_restarted):
    if has_restarted:
        snoozed.restart(kill=True)
    play_segments(snoozed, create_pause(10), *CALLS, *segments, create_pause(4))
    assert ("calling" in snoozed.get_raised_causes()) == bool(ended_by)
    assert bool(snoozed.status.snoozes) != bool(ended_by)
    assert get_events(snoozed, "snoozed")[-1].values.get("ended_by") == ended_by


@pytest.mark.parametrize(
    ("segments", "cause"),
    [
        ([(SCREAM_SECONDS, SCREAM)], "scream"),
        (repeat_segment(GROAN, 25, 8), "calling"),  # The rules keep it in the open episode.
        ([create_pause(200), (SUSTAINED_SECONDS, SAD)], "speech"),
    ],
)
def test_another_kind_of_sound_still_alerts(snoozed, segments, cause):
    assert cause in play_segments(snoozed, *segments, create_pause(4)).get_raised_causes()


def test_a_second_tap_keeps_the_baseline_and_an_unseen_sounding(snoozed):
    (alert,) = snoozed.hub.get_open_alerts()
    request = dict(cause="calling", seconds=900, id=alert.id, sounding=1)
    snoozed.execute_request("snooze", **request)
    play_segments(snoozed, (0.6, CHAT | dict(level_db=-20)), create_pause(4))
    assert snoozed.get_raised_causes() == ["calling"]
    with pytest.raises(Refusal, match="sounded again"):
        snoozed.execute_request("snooze", **request)
    assert snoozed.get_raised_causes() == ["calling"] and not snoozed.status.snoozes


def test_a_snooze_belongs_to_one_bed_and_one_patient(snoozed):
    snoozed.beds.open_network_source("Bay 2")
    play_segments(snoozed, create_pause(30), *CALLS, bed="Bay 2")
    assert [alert.bed for alert in snoozed.hub.get_open_alerts() if alert.is_waiting_distress] == [
        "Bay 2"
    ]
    snoozed.execute_request("new_patient")
    assert not snoozed.status.snoozes and not snoozed.restart().feed_audio(1).status.snoozes


def test_a_snooze_is_timed_across_a_restart_and_ends_if_the_downtime_is_unknown(snoozed):
    expected = snoozed.status.snoozes[0].until
    (snooze,) = snoozed.restart(300, kill=True).feed_audio(1).status.snoozes
    assert snooze.until == pytest.approx(expected, abs=0.01) and snooze.by == "Ann"
    snoozed.system_clocks.error = -7200
    assert not snoozed.restart(reboot=True).feed_audio(1).status.snoozes


def test_a_snooze_that_ended_on_a_full_disk_stays_ended(snoozed):
    snoozed.database.full = True
    snoozed.execute_request("snooze", cause="calling", seconds=0)
    assert not snoozed.restart(kill=True).feed_audio(1).status.snoozes


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        (dict(cause="scream", seconds=60), "scream"),
        (dict(cause="source", seconds=60), "needs a cause"),
        (dict(cause="calling", seconds=3601), "3600"),
        (dict(cause="calling"), "needs seconds"),
    ],
)
def test_invalid_snoozes_are_refused(monitor, fields, message):
    with pytest.raises(TonewatchError, match=message):
        monitor.execute_request("snooze", **fields)


def test_a_double_tap_logs_one_snooze(monitor):
    for by in "Ann", "Ann", "Bob":
        monitor.feed_audio(1).execute_request("snooze", cause="calling", seconds=600, by=by)
    events = [m for m in monitor.messages if getattr(m, "event", None) == "snoozed"]
    assert [event.by for event in events] == ["Ann", "Bob"]
