import numpy as np

from training.scoring.metrics import MISSED, choose_class, compute_calibration_error, compute_uar


def test_calm_counts_as_neutral_only_where_a_corpus_has_no_calm():
    probabilities = [0.2, 0.15, 0, 0.25, 0, 0, 0, 0.4]
    assert choose_class(probabilities, ["neutral", "sad"]) == "neutral"
    assert choose_class(probabilities, ["neutral", "calm", "sad"]) == "sad"


def test_each_class_weighs_the_same_and_a_missed_clip_is_wrong():
    assert choose_class(None, ["sad"]) == MISSED
    assert compute_uar(["sad"] * 4 + ["happy"], ["sad"] * 3 + [MISSED, "sad"]) == 37.5


def test_calibration_error_is_the_mean_gap_within_bins():
    assert (
        compute_calibration_error(
            np.array([0.95, 0.95, 0.5, 0.5]), np.array([True, False, True, False])
        )
        == 0.225
    )
