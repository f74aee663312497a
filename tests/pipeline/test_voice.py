"""Learn this voice, from the request to the disk."""

import copy
from dataclasses import replace

import pytest

from streamer.errors import TonewatchError
from streamer.protocol.messages import EstimateMessage, VoiceStatus
from tests.support.estimates import CHAT, SAD, SUSTAINED_SECONDS


def is_shifted(monitor):
    estimates = [
        m for m in monitor.feed_audio(0.32, **CHAT).messages if isinstance(m, EstimateMessage)
    ]
    return estimates[-1].probabilities["calm"] > 2 * CHAT["probabilities"]["calm"]


def learn_voice(monitor):
    monitor.execute_request("learn_voice")
    assert monitor.feed_audio(16, **CHAT).feed_audio(5).status.voice == VoiceStatus(progress=0.5)
    assert not is_shifted(monitor)
    assert monitor.feed_audio(15, **CHAT).status.voice == VoiceStatus(learnt=True)
    assert is_shifted(monitor)


def test_voice_survives_a_restart_and_applies_only_to_its_model(monitor):
    learn_voice(monitor)
    assert is_shifted(monitor.advance_time(4).restart(kill=True))
    original_model, monitor.model = monitor.model, copy.copy(monitor.model)
    monitor.model.digest = "another"
    assert not is_shifted(monitor.restart())
    assert monitor.status.voice == VoiceStatus()
    monitor.model = original_model
    assert is_shifted(monitor.restart())


@pytest.mark.parametrize("kind", ["forget_voice", "new_patient"])
def test_forgotten_voice_is_removed_from_disk(monitor, kind):
    learn_voice(monitor)
    assert b"shift" in monitor.advance_time(4).read_all_files()
    monitor.execute_request(kind)
    assert b"shift" not in monitor.read_all_files()
    assert not is_shifted(monitor)
    assert not is_shifted(monitor.restart(kill=True))


def test_alerts_continue_during_sampling_and_a_distressed_sample_is_rejected(monitor):
    monitor.execute_request("learn_voice")
    assert monitor.feed_audio(SUSTAINED_SECONDS, **SAD).get_raised_causes() == ["speech"]
    assert monitor.feed_audio(16, **SAD).status.voice == VoiceStatus(refused="distressed")


def test_timeout_or_cancellation_keeps_the_previous_voice(monitor):
    learn_voice(monitor)
    monitor.execute_request("learn_voice")
    monitor.feed_audio(3, **CHAT).feed_audio(180)
    assert monitor.status.voice == VoiceStatus(learnt=True, refused="too_short")
    monitor.execute_request("learn_voice")
    monitor.execute_request("cancel_learning")
    assert monitor.status.voice == VoiceStatus(learnt=True)


def test_learning_is_rejected_during_a_pause_or_with_an_old_model(monitor):
    monitor.execute_request("learn_voice")
    monitor.execute_request("pause", seconds=5)
    assert monitor.status.voice == VoiceStatus()
    with pytest.raises(TonewatchError, match="privacy pause"):
        monitor.execute_request("learn_voice")
    monitor.model = copy.copy(monitor.model)
    monitor.model.calibration = replace(monitor.model.calibration, usual_scores=())
    with pytest.raises(TonewatchError, match="too old"):
        monitor.restart(away=10).execute_request("learn_voice")
