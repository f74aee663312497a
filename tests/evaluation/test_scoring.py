import numpy as np
import pytest

from streamer.evaluation.alert_log import AlertLog, Detection
from streamer.evaluation.intervals import compute_median, compute_proportion, compute_rate
from streamer.evaluation.labels import Label
from streamer.evaluation.scoring import compute_scores, list_mistakes, match_recording
from streamer.rules import SENSITIVITIES


def match_offsets(labels, alert_offsets, later_offsets=(), seconds=3600):
    alerts, detections = (
        [Detection(offset, "scream") for offset in sorted(offsets)]
        for offsets in (alert_offsets, [*alert_offsets, *later_offsets])
    )
    labels = [Label(*label, line_number) for line_number, label in enumerate(labels, 1)]
    logs = dict.fromkeys(SENSITIVITIES, AlertLog(alerts, detections)) | {"low": AlertLog()}
    return match_recording("a.wav", seconds, labels, logs)


@pytest.mark.parametrize(
    ("end", "offset", "delay_seconds"),
    [
        (100, 97.9, None),
        (100, 98, 0),
        (100, 130, 30),
        (100, 131, None),
        (160, 170, 70),
        (160, 171, None),
    ],
)
def test_an_alert_is_either_in_a_labels_window_or_false(end, offset, delay_seconds):
    matches = match_offsets([(100, end, "cry")], [offset]).matches["normal"]
    assert matches.results[0].delay_seconds == delay_seconds
    assert len(matches.false_alerts) == (delay_seconds is None)


def test_a_label_within_an_open_episode_counts_only_if_it_is_heard():
    labels = [(100, 101, "scream"), (140, 141, "scream"), (180, 181, "scream")]
    matches = match_offsets(labels, [100.5], later_offsets=[141]).matches["normal"]
    assert [result.delay_seconds for result in matches.results] == [0.5, 1, None]


def test_overlapping_windows_count_once_and_end_with_the_recording():
    labels = [(0, 100, "cry"), (20, 21, "scream"), (105, 105, "scream"), (990, 999, "cry")]
    assert match_offsets(labels, [], seconds=1000).unlabelled_seconds == 1000 - 135 - 12


def test_scores_sum_over_recordings_and_mistakes_name_their_sensitivities():
    first = match_offsets([(100, 101, "scream"), (500, 520, "cry")], [101, 900], seconds=1864)
    scores = compute_scores([first, match_offsets([], [5, 99], seconds=1800)])
    normal = scores["normal"]
    recalls = {name: item.share.value for name, item in normal.recall_by_label.items()}
    assert (recalls, normal.recall.share.value) == ({"cry": 0, "scream": 1}, 0.5)
    assert (normal.false_alerts_per_hour.value, normal.seconds_to_alert) == (3, (1, None))
    assert scores["low"].seconds_to_alert is None
    assert list_mistakes(first) == [
        (100, True, "scream", ["low"]),
        (500, True, "cry", ["low", "normal", "high"]),
        (900, False, "scream", ["normal", "high"]),
    ]


def test_intervals_agree_with_the_tables():
    assert compute_proportion(8, 10).interval == pytest.approx((0.490, 0.943), abs=0.001)
    assert compute_proportion(0, 10).interval == pytest.approx((0, 0.278), abs=0.001)
    assert compute_rate(0, 1).interval == pytest.approx((0, 3.689), rel=0.01)
    assert compute_rate(10, 2).interval == pytest.approx((4.795 / 2, 18.39 / 2), rel=0.01)
    assert compute_median(range(1, 21)) == (10.5, (6, 15))
    assert [compute_median(range(count)).interval for count in (5, 6)] == [None, (0, 5)]


def test_the_interval_of_a_median_covers_the_true_one():
    samples = np.random.default_rng(0).exponential(size=(1000, 30)).tolist()
    intervals = [compute_median(sample).interval for sample in samples]
    assert 0.94 <= np.mean([low <= np.log(2) <= high for low, high in intervals]) <= 0.98
