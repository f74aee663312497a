import json
from dataclasses import asdict

import numpy as np
import pytest
from scipy.special import softmax

from streamer.analysis import Analyzer, Model, mfcc
from streamer.analysis.estimate import Calibration
from streamer.bundled import get_bundled_path
from tests.benchmarks.ward_day import load_split
from tests.support.sounds import synthesize_long_speech
from training.data.features import compute_clip_power, make_mfcc
from training.exporting.export import convert_network, make_metadata
from training.fitting.network import load_network
from training.run import Run
from training.scoring.alerts import find_alerts, score_alerts
from training.scoring.evaluate import evaluate_clips
from training.simulation.scene import run_scenes
from training.simulation.stage import Stage
from training.simulation.suite import generate_scenes


def test_new_runs_have_the_features_of_the_shipped_model(model):
    for name in "mel", "dct", "scales":
        np.testing.assert_allclose(getattr(make_mfcc(), name), getattr(model.mfcc, name), atol=1e-6)


def test_streaming_matches_the_float_network_on_each_window_in_one_piece(model):
    network = load_network(get_bundled_path("models") / "model.keras")
    graph = convert_network(network)
    decision = {name: asdict(rule) for name, rule in model.decision.items()}
    streaming = Model(
        graph,
        make_metadata(graph, model.mfcc, Calibration(1, 0, 0, 0), name="float", decision=decision),
    )
    samples = synthesize_long_speech(9.6)
    rows, energy = model.mfcc.compute_rows(compute_clip_power(model.mfcc, samples), 0)
    estimates = Analyzer(streaming).feed(samples)
    for hop in range(14, 30):
        end = (hop + 1) * mfcc.HOP_FRAMES
        window = [
            rows[None, end - 200 - mfcc.CONTEXT_FRAMES : end],
            mfcc.normalize_energy(energy[end - 200 : end])[None],
        ]
        whole = softmax(network(window)[0][0])
        assert list(estimates[hop].probabilities.values()) == pytest.approx(whole, abs=2e-4)


def test_the_published_figures_come_from_the_shipped_file(model, corpora):
    published = json.loads((get_bundled_path("models") / "test" / "results.json").read_text())
    audio = load_split(corpora, "test")
    measured = evaluate_clips(model, audio, "test")
    assert measured["model"] == published["model"]
    card = (get_bundled_path("models") / "README.md").read_text()
    # Other CPUs round an int8 step differently, which moves a few clips.
    for corpus, scores in published["corpora"].items():
        assert f"{scores['uar']:.1f}" in card
        for figure in "uar", "conditions", "named", "named_right":
            assert measured["corpora"][corpus][figure] == pytest.approx(scores[figure], abs=2)
    for figure, tolerance in (
        ("false_voice", 1.5),
        ("talk_says", 1),
        ("coughs_found", 3),
        ("wordless_auc", 0.015),
    ):
        assert measured[figure] == pytest.approx(published[figure], abs=tolerance)
    # `script/long ward_day` recomputes the other families, which take ten times as long.
    families = "screams", "distressed speech", "telephone calls", "hurried calls"
    trained_corpora = Run(get_bundled_path("models")).read_record()["corpora"]
    trials = run_scenes(
        model, generate_scenes(Stage(audio, "test"), trained_corpora, families=families)
    )
    for row, shares in score_alerts(find_alerts(t, model.decision) for t in trials)[
        "alerts"
    ].items():
        two_trials = 200 / shares["trials"]
        assert shares == pytest.approx(published["alerts"][row], abs=max(two_trials, 2)), row
    assert measured["corpora"]["crema-d"]["uar"] >= 60
    assert measured["corpora"]["ravdess"]["uar"] >= 58
