import pytest

from streamer.analysis import Analyzer
from streamer.config.settings import BedSettings
from streamer.domain.playback import Playback
from streamer.evaluation.alert_log import AlertLogger
from streamer.evaluation.labels import Label
from streamer.evaluation.scoring import match_recording
from tests.support.alarms import synthesize_alarm
from tests.support.sounds import RATE, create_noise


def test_an_unlabelled_recurrence_within_an_episode_is_a_false_alert(model):
    samples = create_noise(80)
    for start in 5, 58:
        samples[start * RATE :][: 16 * RATE] += 0.05 * synthesize_alarm(16)
    logger = AlertLogger(Playback("local", BedSettings(), model, None))
    log = logger.run(Analyzer(model).feed(samples))
    result = match_recording("night.wav", 80, [Label(5, 21, "alarm", 1)], {"normal": log})
    assert result.matches["normal"].false_alerts == [(pytest.approx(62, abs=1), "smoke_alarm")]
    assert log.alerts == [(pytest.approx(13, abs=1), "smoke_alarm")]
