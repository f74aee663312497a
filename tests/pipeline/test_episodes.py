"""Alert reasons, optional rules and bouts."""

import pytest

from streamer.protocol.messages import Alert, Event, Heard
from tests.support.estimates import CHAT, SAD, STEP_LAG_SECONDS
from tests.support.night import play_after_quiet, play_segments
from tests.support.segments import BANG, COUGH, WORD, create_pause, repeat_segment

CALLS, COUGHS, CRASH = (
    repeat_segment(WORD, 5, 5),
    repeat_segment((1, COUGH), 5, 2),
    [(0.4, BANG), create_pause(3)],
)
PROGRAMME = [(3, CHAT), create_pause(0.7)] * 12
DRAMA = [(3, SAD), create_pause(0.7)] * 4


def get_messages(monitor, kind):
    return [message for message in monitor.messages if isinstance(message, kind)]


def read_bouts(monitor):
    return [(bout.what, bout.count) for bout in monitor.get_record_reader().read_bouts(0, 2**40)]


def test_reason_is_updated_without_raising_the_alert_again(monitor):
    play_after_quiet(monitor, *repeat_segment(WORD, 15, 5), create_pause(20))
    (raised,), (stored,) = get_messages(monitor, Alert), monitor.get_period().alerts
    assert raised.reason == "Called out 4 times in 18 s, 28 dB above the room."
    assert stored.reason == "Called out 15 times in 1 min 21 s, 28 dB above the room."
    assert stored.reason == monitor.hub.get_open_alerts()[0].reason
    assert "Called out 15 times in 1 min 21 s." in monitor.render_summary()
    assert [event.event for event in get_messages(monitor, Event)] == ["episode_grew"] * 4


@pytest.mark.parametrize("interruption", ["lull", "restart", "sensitivity"])
def test_episode_count_continues_after_the_rule_resets(monitor, interruption):
    play_after_quiet(monitor, *CALLS)
    if interruption == "lull":
        play_segments(monitor, create_pause(40))
    elif interruption == "restart":
        monitor.restart()
    else:
        monitor.configure(sensitivity="high")
    play_after_quiet(monitor, *CALLS, create_pause(65))
    (alert,) = monitor.get_period().alerts
    assert (alert.values["count"], alert.ended is None) == (10, False)


@pytest.mark.parametrize(
    ("settings", "sounds", "by_default", "when_configured"),
    [
        ({"alert_calling": False}, CALLS, ["calling"], []),
        ({"alert_coughing": True}, COUGHS, [], ["coughing"]),
        ({"alert_noise": True}, CRASH, [], ["noise"]),
        (
            {"voice_hours": "00:00-24:00"},
            [create_pause(60), (3, CHAT), create_pause(2)],
            [],
            ["voice"],
        ),
    ],
)
def test_each_bed_has_its_own_rules(monitor, settings, sounds, by_default, when_configured):
    monitor.beds.open_network_source("Room 4")
    monitor.configure(beds={"Room  4": settings})
    for bed, expected in ("local", by_default), ("Room 4", when_configured):
        play_after_quiet(monitor, *sounds, create_pause(14), bed=bed)
        assert [
            a.cause for a in monitor.hub.get_open_alerts(bed) if a.kind == "distress"
        ] == expected
        assert monitor.get_record_reader(bed).read_bouts(0, 2**40)


def test_bout_is_published_stored_exported_and_restored(monitor):
    start = play_after_quiet(monitor).clock.now()
    play_segments(monitor, *COUGHS, create_pause(13))
    (bout,), (row,) = get_messages(monitor, Heard), monitor.export_rows("heard")
    assert (bout.what, bout.count, bout.time) == (
        "cough",
        10,
        pytest.approx(start - STEP_LAG_SECONDS, abs=0.02),
    )
    assert (row["what"], row["count"], len(monitor.export_rows("status"))) == ("cough", "10", 1)
    for status in monitor.status, monitor.restart(kill=True).feed_audio(1).status:
        assert (status.last_heard.what, status.coughs) == ("cough", 10)
        assert status.last_heard.time == pytest.approx(bout.time + bout.seconds, abs=0.01)


@pytest.mark.parametrize("end", ["pause", "stop", "unplug", "visit"])
def test_open_bout_is_stored_once_however_it_ends(monitor, end):
    play_after_quiet(monitor, *COUGHS)
    if end == "pause":
        monitor.execute_request("pause", seconds=5)
    elif end == "stop":
        monitor.restart()
    elif end == "unplug":
        assert read_bouts(monitor.fail_input(14)) == [("cough", 10)]
    else:
        monitor.execute_request("visitors", seconds=2)
        play_segments(monitor, *COUGHS)
    play_segments(monitor, create_pause(20))
    assert read_bouts(monitor) == [("cough", 20 if end == "visit" else 10)]


@pytest.mark.parametrize("erase", [False, True])
def test_new_patient_inherits_no_bouts_or_suppressed_episodes(monitor, erase):
    monitor.execute_request("visitors", seconds=3600)
    play_after_quiet(monitor, *PROGRAMME, *DRAMA, *COUGHS)
    first = monitor.get_record_reader()
    monitor.execute_request("new_patient", erase=erase)
    play_segments(monitor, create_pause(70))
    assert (read_bouts(monitor), monitor.get_period().held_back) == ([], [])
    assert (monitor.status.last_heard, monitor.status.coughs) == (None, 0)
    assert (
        bool(first.read_bouts(0, 2**40))
        == (b"The voice sounded distressed" in monitor.read_all_files())
        == (not erase)
    )


@pytest.mark.parametrize("change", [{}, {"sensitivity": "high"}])
def test_suppressed_episode_is_listed_once_using_the_earlier_level(monitor, change):
    play_after_quiet(monitor, *PROGRAMME).configure(**change).execute_request(
        "visitors", seconds=3600
    )
    play_segments(monitor, *DRAMA, create_pause(65))
    (suppressed,) = monitor.get_period().held_back
    assert (suppressed.cause, monitor.get_alert_states()) == ("speech", [])
    assert 9 <= suppressed.values["seconds"] <= 15
    sentence = f"The voice sounded distressed over {suppressed.values['seconds']} s."
    assert sentence in monitor.render_summary()


def test_new_settings_apply_and_keep_alerts_open(monitor):
    play_after_quiet(monitor, *CALLS).configure(reminder_seconds=10, dead_input_seconds=1)
    assert monitor.get_raised_causes() == ["calling"]
    play_segments(
        monitor, *repeat_segment(WORD, 1, 2), (2, dict(level_db=-120, signal_fault="dead_input"))
    )
    assert [alert.reminders for alert in monitor.hub.get_open_alerts()] == [1, 0]
