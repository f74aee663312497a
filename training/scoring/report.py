"""Runs an evaluation and writes it down."""

import re
from pathlib import Path
from typing import Any

from streamer.analysis import Model
from streamer.analysis.model import FORMAT
from streamer.errors import TonewatchError
from streamer.rules import SENSITIVITIES
from training.cache import load_audio
from training.run import Run, read_json, write_json
from training.scoring.clip_trials import select_kinds
from training.scoring.evaluate import (
    compute_corpus_uar,
    evaluate_alerts,
    evaluate_clips,
    group_by_corpus,
)
from training.scoring.plots import plot_confusion, plot_curves
from training.simulation.scene import analyze_samples
from training.simulation.stage import Stage


def write_report(
    run: Run, data: list[Path], cache_directory: Path, split: str, output_directory: Path
) -> dict[str, Any]:
    model, record = Model.load(run.int8_model), run.read_record()
    audio = load_audio(run.find_clips(data, split, default_split="test"), cache_directory)
    if not (acted := select_kinds(audio, "speech")):
        raise TonewatchError(f"no speech in the {split} split; with two speakers, try --split dev")
    results = evaluate_clips(model, audio, split)
    results |= evaluate_alerts(model, Stage(audio, split), record["corpora"])
    float_model = _convert_float_model(run) if run.read_format() == FORMAT else None
    output_directory.mkdir(parents=True, exist_ok=True)
    for corpus, clips in group_by_corpus(acted).items():
        scores = results["corpora"][corpus]
        if float_model:
            estimates = {clip: analyze_samples(float_model, audio[clip]) for clip in clips}
            scores["float_uar"] = compute_corpus_uar(clips, estimates)
        path = output_directory / f"confusion-{re.sub(r'[^a-z0-9]', '-', corpus)}.png"
        plot_confusion(scores["confusion"], f"{corpus}, {split}: UAR {scores['uar']}", path)
    plot_curves(record["curves"], output_directory / "curves.png")
    write_json(output_directory / "results.json", results)
    return results


def describe_results(results: dict[str, Any]) -> str:
    lines = []
    for corpus, scores in results["corpora"].items():
        low, high = scores["interval"]
        lines += [
            f"{corpus}: UAR {scores['uar']} ({low} to {high}, {scores['speakers']} speakers), "
            f"float {scores.get('float_uar', 'not run')}, {_format_pairs(scores['conditions'])}",
            f"  {'':10}precision  recall      F1",
            *(
                f"  {name:10}{row['precision']:9}{row['recall']:8}{row['f1']:8}"
                for name, row in scores["classes"].items()
            ),
        ]
        if "named" in scores:
            lines.append(
                f"  {scores['named']}% of estimates name an emotion, {scores['named_right']}% of "
                f"those rightly; calibration error {scores['calibration_error']}"
            )
    for key, title in (
        ("false_voice", "Estimates that hear a voice where there is none, %"),
        ("voice_heard", "Clips whose voice is heard, %"),
        ("talk_says", "What the speech estimates of ordinary talk say, %"),
        ("speech_delay_seconds", "Seconds from distressed speech to its alert"),
        ("coughs_found", "Coughs found at 1% of other sounds, %"),
        ("wordless_auc", "Wordless distress, AUC"),
    ):
        if (value := results.get(key, {})) != {}:
            lines.append(f"{title}: {_format_pairs(value) if isinstance(value, dict) else value}")
    if results["alerts"]:
        lines.append(
            f"{'Scenes that alert, %':74}trials" + "".join(f"{s:>8}" for s in SENSITIVITIES)
        )
    for row, figures in results["alerts"].items():
        lines.append(f"  {row:70}" + "".join(f"{figure:8}" for figure in figures.values()))
    return "\n".join(lines)


def _format_pairs(values: dict[str, float]) -> str:
    return ", ".join(f"{name} {value}" for name, value in values.items())


def _convert_float_model(run: Run) -> Model:
    from training.exporting.export import convert_network
    from training.fitting.network import load_network

    return Model(convert_network(load_network(run.float_model)), read_json(run.metadata))
