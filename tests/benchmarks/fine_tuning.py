"""How much audio does fine-tuning need, and what does it cost elsewhere? Tried on dev alone.

python -m tests.benchmarks.fine_tuning [RUN]

One simulated site speaks Spanish. Another has only moans and coughs, the least that can be given.
"""

import contextlib
import csv
import io
import os
import random
import sys
import tempfile
from pathlib import Path

import numpy as np

from streamer.analysis import Model, Summary
from streamer.bundled import get_bundled_path
from training.cache import load_audio
from training.cli import main
from training.data.corpora import find_clips
from training.scoring.evaluate import compute_corpus_uar, score_coughs
from training.simulation.scene import analyze_samples

START = Path(sys.argv[1]) if sys.argv[1:] else get_bundled_path("models")


def fine_tune(directory, train, dev=()):
    directory.mkdir()
    with open(manifest := directory / "site.csv", "w") as file:
        rows = csv.writer(file)
        rows.writerow(["path", "kind", "speaker", "label", "split"])
        for split, clips in ("train", train), ("dev", dev):
            rows.writerows([c.path, c.kind, c.speaker, c.label, split] for c in clips)
    with contextlib.redirect_stdout(io.StringIO()):
        assert not main(["fit", str(manifest), "--fine-tune", str(START), "--out", str(directory)])
        assert not main(["quantize", str(directory)])
    return Model.load(directory)


def analyze_clips(model, clips):
    return {clip: analyze_samples(model, audio[clip]) for clip in clips}


def format_duration(clips):
    return f"{sum(len(audio[clip]) for clip in clips) / 16_000 / 60:.0f} min"


def measure_spanish_site(directory):
    clips = [clip for clip in audio if clip.corpus == "spanish"]
    people = sorted({clip.speaker for clip in clips})
    train, dev, unseen = (
        [clip for clip in clips if clip.speaker in some]
        for some in (people[:4], people[4:5], people[5:])
    )
    english = [clip for clip in audio if clip.corpus == "crema-d"]
    for some in [], random.Random(0).sample(train, len(train) // 4), train:
        model = fine_tune(directory / str(len(some)), some, dev) if some else Model.load(START)
        scores = [
            compute_corpus_uar(group, analyze_clips(model, group)) for group in (unseen, english)
        ]
        print(
            f"{format_duration(some)} of Spanish: UAR {scores[0]} on others, {scores[1]} on CREMA-D"
        )


def measure_moaning_site(directory):
    voices = [clip for clip in audio if clip.corpus == "emogator"]
    own = sorted({clip.speaker for clip in voices})[::2]
    moans = [clip for clip in voices if clip.label in ("pain", "sadness")]
    coughs = [clip for clip in audio if clip.kind == "cough"]
    train = [clip for clip in moans if clip.speaker in own] + coughs[::3]
    groups = {
        "other people's moans": [clip for clip in moans if clip.speaker not in own],
        "laughs": [clip for clip in voices if clip.label == "amusement"],
        "noises": [clip for clip in audio if clip.kind == "none"],
    }
    for some in [], train:
        model = fine_tune(directory / "moans", some) if some else Model.load(START)
        estimates = analyze_clips(model, [*voices, *groups["noises"], *set(coughs) - set(train)])
        shares = {
            name: f"{np.mean([(Summary(estimates[c]).distress or 0) > 0.5 for c in clips]):.0%}"
            for name, clips in groups.items()
        }
        print(
            f"{format_duration(some)} of moans and coughs: distress in {shares}",
            score_coughs(estimates),
        )


if __name__ == "__main__":
    corpora = Path(os.environ["TONEWATCH_CORPORA"])
    all_clips = find_clips([corpora / "manifest.csv", corpora / "more.csv"])
    with tempfile.TemporaryDirectory() as cache_directory:
        audio = load_audio(
            [clip for clip in all_clips if clip.split == "dev"], Path(cache_directory)
        )
        measure_spanish_site(Path(cache_directory))
        measure_moaning_site(Path(cache_directory))
