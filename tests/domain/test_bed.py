import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.estimates import (
    CHAT,
    CLIPPED,
    DEAD,
    MOAN,
    SAD,
    SCREAM,
    SCREAM_SECONDS,
    SUSTAINED_SECONDS,
)
from tests.support.scripted import ScriptedBed

RAISED = ("distress", "raised")


def acknowledge_last_alert(script):
    script.acknowledge(script.get_messages("alert")[-1]["id"], "Ann")


@pytest.mark.parametrize("sound", [SAD, MOAN])
def test_only_sustained_distress_alerts(sound):
    script = ScriptedBed()
    for _ in range(10):
        script.feed_audio(1, **sound).feed_audio(180)
    assert script.get_alert_states() == []
    assert script.feed_audio(SUSTAINED_SECONDS, **sound).get_alert_states() == [RAISED]


def test_loud_scream_alerts_immediately_but_a_faint_one_does_not():
    assert ScriptedBed().feed_audio(SCREAM_SECONDS, **SCREAM).get_alert_states() == [RAISED]
    assert (
        ScriptedBed().feed_audio(SCREAM_SECONDS, **SCREAM | {"level_db": -60}).get_alert_states()
        == []
    )


def test_higher_sensitivity_alerts_sooner():
    high, normal, low = (
        ScriptedBed(sensitivity=name).feed_audio(30, **SAD).get_messages("alert")[0]["offset"]
        for name in ("high", "normal", "low")
    )
    assert high < normal < low


def test_ongoing_episode_keeps_its_id_and_gets_reminders():
    script = ScriptedBed().feed_audio(SUSTAINED_SECONDS, **SAD)
    acknowledge_last_alert(script)
    for _ in range(7):
        script.feed_audio(5, **CHAT).feed_audio(SUSTAINED_SECONDS, **SAD)
    alerts = script.get_messages("alert")
    assert [(a["state"], a.get("reminder")) for a in alerts] == [
        ("raised", None),
        ("acknowledged", None),
        ("raised", True),
    ]
    assert len({alert["id"] for alert in alerts}) == 1


def test_alert_stays_until_acknowledged_and_a_new_episode_gets_a_new_id():
    script = (
        ScriptedBed()
        .feed_audio(SUSTAINED_SECONDS, **SAD)
        .feed_audio(61)
        .feed_audio(SUSTAINED_SECONDS, **SAD)
        .feed_audio(600)
    )
    assert script.get_alert_states() == [RAISED] * 4  # Each is promoted once.
    acknowledge_last_alert(script)
    assert script.get_alert_states()[4:] == [("distress", "acknowledged"), ("distress", "cleared")]
    assert len(script.bed.alerts.open) == 1


def test_acknowledged_episode_does_not_mask_distress_after_an_outage():
    script = ScriptedBed().feed_audio(SUSTAINED_SECONDS, **SAD)
    acknowledge_last_alert(script)
    script.advance_time(3600)
    assert script.feed_audio(SUSTAINED_SECONDS, **SAD).get_alert_states()[-2:] == [
        ("distress", "cleared"),
        RAISED,
    ]


def test_fast_sender_gets_the_same_alerts_as_real_time():
    script = ScriptedBed()
    script.advance_time = lambda seconds: None
    script.feed_audio(SUSTAINED_SECONDS, **SAD).feed_audio(61).feed_audio(SUSTAINED_SECONDS, **SAD)
    assert script.get_alert_states() == [RAISED, RAISED]


def test_test_alerts_never_evict_distress():
    script = ScriptedBed().feed_audio(SUSTAINED_SECONDS, **SAD).feed_audio(61)
    for _ in range(600):
        script.bed.alerts.raise_test_alert()
    kinds = [alert.kind for alert in script.bed.alerts.open.values()]
    assert (len(kinds), kinds[0]) == (500, "distress")


def test_visitors_mode_suppresses_distress_but_not_faults_and_expires():
    script = ScriptedBed()
    script.set_mode("visitors", 80)
    script.feed_audio(38, **CHAT).feed_audio(12, **SAD)
    assert script.feed_audio(10, **DEAD).get_alert_states() == [("technical", "raised")]
    assert (
        script.feed_audio(21).feed_audio(SUSTAINED_SECONDS, **SAD).get_alert_states()[-1] == RAISED
    )


def test_pause_emits_no_estimates_and_expires():
    script = ScriptedBed()
    script.set_mode("paused", 30)
    assert (
        script.feed_audio(29, **SCREAM).get_messages("estimate") == script.get_alert_states() == []
    )
    assert [status["state"] for status in script.feed_audio(2).get_messages("status")] == [
        "paused",
        "listening",
    ]


def test_dead_input_seconds_allows_for_a_noise_gate():
    assert ScriptedBed(dead_input_seconds=600).feed_audio(500, **DEAD).get_alert_states() == []


def test_sustained_clipping_alerts_without_masking_a_later_fault():
    script = ScriptedBed().feed_audio(2, **CLIPPED).feed_audio(20)
    assert script.get_alert_states() == []
    assert "clipping" in script.feed_audio(8, **CLIPPED).get_messages("status")[-1]["reason"]
    acknowledge_last_alert(script)
    script.record_outputs(script.bed.set_fault("source", {"detail": "Unplugged."}))
    assert script.get_alert_states()[-1] == ("technical", "raised")


@given(
    st.lists(
        st.tuples(
            st.sampled_from([SAD, CHAT, SCREAM, DEAD, {}]), st.integers(1, 70), st.booleans()
        ),
        max_size=12,
    )
)
def test_distress_clears_only_when_acknowledged_and_every_fault_has_an_alert(steps):
    script = ScriptedBed()
    for sound, seconds, acknowledges in steps:
        alerts = script.feed_audio(seconds, **sound).bed.alerts
        assert (script.get_messages("status")[-1]["state"] == "fault") == (
            "dead_input" in [alert.cause for alert in alerts.open.values()]
        )
        for alert_id in list(alerts.open) if acknowledges else ():
            script.acknowledge(alert_id, "Ann")
    last_states = {}
    for alert in script.get_messages("alert"):
        assert last_states.get(alert["id"]) != "cleared"
        if (alert["kind"], alert["state"]) == ("distress", "cleared"):
            assert last_states[alert["id"]] == "acknowledged"
        last_states[alert["id"]] = alert["state"]
