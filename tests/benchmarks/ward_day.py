"""Recall against false alerts a night, for the shipped model and for release 0.2 with its rules.

python -m tests.benchmarks.ward_day [shipped] [release] [gate]

`shipped` and `release` play the test split's scenes and its noisy day, and update
models/test/night.json and its plot. `gate` counts what skipping inference changes in that day.
"""

import json
import os
import pickle
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from functools import partial
from pathlib import Path

from streamer.analysis import Analyzer, Model
from streamer.bundled import get_bundled_path
from streamer.rules import SENSITIVITIES, Detector
from tests.support.release import Release
from training.cache import load_audio
from training.data.corpora import find_clips
from training.run import Run, write_json
from training.scoring.alerts import find_alerts, score_alerts
from training.scoring.plots import plot_recall
from training.simulation.day import generate_day
from training.simulation.scene import run_scenes
from training.simulation.stage import Stage
from training.simulation.suite import generate_scenes

MANIFESTS = ("manifest.csv", "more.csv", "field.csv")
RESULTS_PATH = get_bundled_path("models") / "test" / "night.json"
# This runs in the release's own code, and so uses that release's names.
RELEASE_WORKER = """
import pickle, sys
from streamer.analysis import Analyzer, Model
from streamer.rules import SENSITIVITIES
from tests.support.scripted import ScriptedBed
model = Model.load()
while request := pickle.load(sys.stdin.buffer):
    samples, is_visitors_mode = request
    analyzer, results = Analyzer(model), {}
    estimates = analyzer.feed(samples) + analyzer.flush()
    for level in SENSITIVITIES:
        script = ScriptedBed(sensitivity=level)
        if is_visitors_mode:
            script.bed.set_mode("visitors", 3600)
        script.bed._send = lambda message: None  # Only the alerts are recorded.
        for estimate in estimates:
            script.bed.hear(estimate)
        script.bed.flush()
        first = {alert["id"]: alert for alert in reversed(script.of_type("alert"))}
        alerts = [alert for alert in first.values() if alert["kind"] == "distress"]
        results[level] = sorted((alert["offset"], alert["cause"]) for alert in alerts)
    pickle.dump(results, sys.stdout.buffer)
    sys.stdout.flush()
"""


def load_split(corpora, split):
    clips = find_clips([corpora / name for name in MANIFESTS])
    clips = [clip for clip in clips if clip.split == split and clip.kind != "other"]
    with tempfile.TemporaryDirectory() as cache_directory:
        return load_audio(clips, Path(cache_directory))


def run_shipped(scenes):
    model = Model.load()
    return (find_alerts(trial, model.decision) for trial in run_scenes(model, scenes))


def run_release(directory, scenes):
    command, options = [sys.executable, "-c", RELEASE_WORKER], Release(directory, "4c1e6c1").options
    with subprocess.Popen(command, stdin=-1, stdout=-1, **options) as worker:
        for scene in scenes:
            pickle.dump((scene.recording.samples, scene.label.is_visitors_mode), worker.stdin)
            worker.stdin.flush()
            yield scene.label, scene.recording.spans, pickle.load(worker.stdout)
        pickle.dump(None, worker.stdin)


def measure_night(run, stage):
    trained_corpora = Run(get_bundled_path("models")).read_record()["corpora"]
    results = score_alerts(run(generate_scenes(stage, trained_corpora)))
    causes = defaultdict(lambda: {level: Counter() for level in SENSITIVITIES})
    for label, _, alerts in run(generate_day(stage)):
        for level, counts in causes[label.rows[0]].items():
            counts.update(cause for _, cause in alerts[level])
    totals = {level: sum(row[level].total() for row in causes.values()) for level in SENSITIVITIES}
    return results | {"false_alerts_in_a_day": totals, "day": causes}


def count_gate_changes(stage):
    """Return how many bouts and findings of the day the energy gate changes, and their total."""
    model, changed_count, total = Model.load(), 0, 0

    def collect_results(scene, use_energy_gate):
        analyzer, detector = (
            Analyzer(model, use_energy_gate=use_energy_gate),
            Detector(model.decision),
        )
        estimates, mode = analyzer.feed(scene.recording.samples), scene.label.is_visitors_mode
        return {r for estimate in estimates for r in detector.process_estimate(estimate, (), mode)}

    for scene in generate_day(stage):
        expected = collect_results(scene, False)
        changed_count += len(expected - collect_results(scene, True))
        total += len(expected)
    return changed_count, total


def update_results(name, results):
    print(name, json.dumps(results, indent=1))
    models = json.loads(RESULTS_PATH.read_text()) if RESULTS_PATH.exists() else {}
    write_json(RESULTS_PATH, models := models | {name: results})
    plot_recall(models, RESULTS_PATH.with_suffix(".png"))


if __name__ == "__main__":
    names = sys.argv[1:] or ("shipped", "release", "gate")
    stage = Stage(load_split(Path(os.environ["TONEWATCH_CORPORA"]), "test"), "test")
    if "release" in names:
        with tempfile.TemporaryDirectory() as directory:
            update_results(
                "tonewatch-2", measure_night(partial(run_release, Path(directory)), stage)
            )
    if "shipped" in names:
        update_results(Model.load().name, measure_night(run_shipped, stage))
    if "gate" in names:
        print(
            "The energy gate changes {} of {} bouts and findings.".format(
                *count_gate_changes(stage)
            )
        )
