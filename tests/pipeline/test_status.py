"""The parts of a status that a page needs after a reload."""

from streamer.protocol.codec import decode, encode
from tests.support.estimates import CHAT, SAD, SCREAM, SCREAM_SECONDS, SUSTAINED_SECONDS


def test_held_back_is_published_at_once_and_lasts_until_the_visit_ends(monitor):
    monitor.execute_request("visitors", seconds=3600)
    monitor.feed_audio(38, **CHAT).feed_audio(12, **SAD)
    held_back = monitor.status.held_back
    assert (held_back.cause, held_back.ongoing, held_back.snoozed) == ("speech", True, False)
    assert decode(encode(monitor.status)).held_back == held_back
    assert not monitor.feed_audio(62).status.held_back.ongoing
    assert monitor.restart(kill=True).feed_audio(1).status.held_back.since == held_back.since
    monitor.execute_request("resume")
    assert monitor.status.held_back is None


def test_snoozed_sound_is_held_back_until_the_snooze_ends(monitor):
    monitor.execute_request("snooze", cause="speech", seconds=120)
    held_back = monitor.feed_audio(SUSTAINED_SECONDS, **SAD).status.held_back
    assert (held_back.cause, held_back.snoozed) == ("speech", True)
    assert monitor.feed_audio(120).status.held_back is None


def test_verdict_is_awaited_from_the_acknowledgement_and_across_a_restart(monitor):
    assert monitor.feed_audio(SCREAM_SECONDS, **SCREAM).status.awaiting_verdict is None
    monitor.execute_request("acknowledge", by="Ann")
    awaited = monitor.status.awaiting_verdict
    assert (awaited.cause, awaited.by, awaited.sounding) == ("scream", "Ann", 1)
    assert monitor.restart(kill=True).feed_audio(1).status.awaiting_verdict == awaited
    monitor.execute_request("verdict", id=awaited.id, verdict="needed")
    assert monitor.status.awaiting_verdict is None


def test_verdict_is_not_awaited_while_the_alert_sounds_again_or_for_a_new_patient(monitor):
    monitor.feed_audio(SCREAM_SECONDS, **SCREAM).execute_request("acknowledge")
    assert monitor.feed_audio(5).feed_audio(3, **SCREAM).status.awaiting_verdict is None
    monitor.execute_request("acknowledge")
    assert monitor.status.awaiting_verdict.sounding == 2
    monitor.execute_request("new_patient")
    assert monitor.status.awaiting_verdict is None


def test_status_follows_the_sensitivity(monitor):
    assert monitor.configure(sensitivity="high").status.sensitivity == "high"
