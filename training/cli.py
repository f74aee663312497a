"""The `tonewatch-train` command."""

import argparse
import os
from collections.abc import Sequence
from pathlib import Path

from streamer.bundled import get_bundled_path
from streamer.cli.running import create_integer_type, run_command
from streamer.errors import TonewatchError
from training.fitting.recipe import Recipe
from training.run import Run
from training.studies import STUDIES

_DATA = "a CSV manifest, a downloaded corpus, or speaker/emotion/file directories"


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser("tonewatch-train", description="Train Tonewatch's model.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    fit = commands.add_parser("fit", help="train a float model; run it again to resume")
    fit.add_argument("data", nargs="+", type=Path, help=_DATA)
    fit.add_argument(
        "--out", type=Path, default=Path("runs/model"), help="the run's directory (runs/model)"
    )
    fit.add_argument(
        "--epochs", type=create_integer_type(1, 10_000), help="45, or 10 when fine-tuning"
    )
    fit.add_argument("--seed", type=create_integer_type(0, 2**31), default=0)
    fit.add_argument(
        "--takes",
        type=create_integer_type(1, 64),
        default=8,
        help="cached renderings of a clip (8)",
    )
    fit.add_argument(
        "--teacher", metavar="NAME", help="distil from Whisper, such as openai/whisper-small"
    )
    fit.add_argument(
        "--batch-size", type=create_integer_type(8, 4096), default=64, help="windows in a step (64)"
    )
    fit.add_argument(
        "--tagger", type=Path, metavar="FILE", help="distil from YAMNet's .tflite file"
    )
    fit.add_argument(
        "--soundfont", type=Path, help="a General MIDI .sf2, for more examples of music"
    )
    fit.add_argument(
        "--hard-negatives", type=Path, metavar="FILE", help="draw the clips from `mine` more often"
    )
    fit.add_argument(
        "--fine-tune",
        nargs="?",
        type=Path,
        const=get_bundled_path("models"),
        metavar="RUN",
        help="start from a run's float model, by default the shipped one",
    )
    fit.set_defaults(command=_run_fit)

    quantize = commands.add_parser("quantize", help="make the int8 model, calibrated on dev")
    quantize.add_argument("run", nargs="?", type=Path, default=Path("runs/model"))
    quantize.add_argument("--name", help="what clients are told; by default the directory's name")
    quantize.set_defaults(command=_run_quantize)

    tune = commands.add_parser("tune", help="fit the alert rules to the int8 model")
    tune.add_argument("run", nargs="?", type=Path, default=Path("runs/model"))
    tune.set_defaults(command=_run_tune)

    mine = commands.add_parser("mine", help="list the training sounds that mislead the monitor")
    mine.add_argument("run", nargs="?", type=Path, default=Path("runs/model"))
    mine.set_defaults(command=_run_mine)

    evaluate = commands.add_parser("evaluate", help="score the int8 model through the analyzer")
    evaluate.add_argument("run", nargs="?", type=Path, default=Path("runs/model"))
    evaluate.add_argument("--split", choices=("dev", "test"), default="test")
    evaluate.add_argument("--out", type=Path, help="where the results go (RUN/SPLIT)")
    evaluate.set_defaults(command=_run_evaluate)

    study = commands.add_parser("study", help="reproduce a published method; run again to resume")
    _add_study_options(study)

    for command in quantize, tune, mine, evaluate:
        command.add_argument(
            "--data", nargs="+", type=Path, help=f"{_DATA}; by default that of fit"
        )
    for command in fit, quantize, tune, mine, evaluate, study:
        command.add_argument(
            "--cache", type=Path, help="for decoded audio and features (RUN/cache)"
        )
    options = parser.parse_args(arguments)
    return run_command(parser.prog, _dispatch, options)


def _add_study_options(study: argparse.ArgumentParser) -> None:
    study.add_argument("name", nargs="?", choices=STUDIES, metavar="NAME", help=", ".join(STUDIES))
    study.add_argument("data", nargs="*", type=Path, help=f"{_DATA} ($TONEWATCH_CORPORA)")
    study.add_argument("--list", action="store_true", help="say what each study is")
    study.add_argument("--out", type=Path, help="the run's directory (runs/NAME)")
    study.add_argument("--corpus", nargs="+", default=(), help="in place of the paper's corpora")
    study.add_argument("--only", nargs="+", default=(), metavar="METHOD", help="skip the others")
    study.add_argument(
        "--draws", type=create_integer_type(1, 10), default=1, help="random splits to pool (1)"
    )
    study.add_argument(
        "--folds", type=create_integer_type(1, 1000), help="run only so many of each protocol"
    )
    study.add_argument("--epochs", type=create_integer_type(1, 10_000), help="for every network")
    study.add_argument("--seed", type=create_integer_type(0, 2**31), default=0)
    study.add_argument(
        "--jobs", type=create_integer_type(1, 64), help="fits at once (one a core, up to 4)"
    )
    study.add_argument(
        "--label", nargs="+", type=Path, metavar="VIDEO", help="ask a trained multimodal model"
    )
    study.add_argument("--plot", type=Path, metavar="PNG", help="with --label: draw the attention")
    study.set_defaults(command=_run_study)


def _dispatch(options: argparse.Namespace) -> int:
    try:
        return options.command(options) or 0
    except ModuleNotFoundError as error:
        extra = "multimodal" if getattr(options, "name", "") == "multimodal" else "train"
        raise TonewatchError(
            f"{error.name} is missing: install '.[{extra}]', as docs/training.md describes"
        ) from error


def _run_fit(options: argparse.Namespace) -> None:
    from training.fitting.plan import plan_fit

    start, run = options.fine_tune and Run(options.fine_tune), Run(options.out)
    recipe = Recipe(
        epochs=options.epochs or (10 if start else Recipe.epochs),
        seed=options.seed,
        takes=options.takes,
        batch_size=options.batch_size,
        teacher=options.teacher,
        tagger=options.tagger,
        soundfont=options.soundfont,
        hard_negatives=options.hard_negatives,
    )
    plan = plan_fit(options.data, run, start, recipe, options.cache or options.out / "cache")

    from training.fitting.fit import fit  # A broken TensorFlow fails here, before any decoding.

    fit(plan)
    print(f"Wrote {run.float_model}. Next: tonewatch-train quantize {options.out}")


def _run_quantize(options: argparse.Namespace) -> None:
    run = Run(options.run)
    data, cache = run.get_locations(options.data, options.cache)

    from training.exporting.quantize import quantize

    calibration = quantize(run, data, cache, options.name or run.directory.resolve().name)
    print(f"Wrote {run.int8_model}: {calibration}")


def _run_tune(options: argparse.Namespace) -> None:
    from training.tuning.tune import tune_rules

    run = Run(options.run)
    for name, rule in tune_rules(run, *run.get_locations(options.data, options.cache)).items():
        print(f"{name}: {rule}")
    print(f"Wrote {run.metadata}")


def _run_mine(options: argparse.Namespace) -> None:
    from training.tuning.mining import mine_hard_negatives

    run = Run(options.run)
    count, total = mine_hard_negatives(run, *run.get_locations(options.data, options.cache))
    print(f"Wrote {run.hard_negatives}: {count} of {total} clips")


def _run_evaluate(options: argparse.Namespace) -> None:
    from training.scoring.report import describe_results, write_report

    run = Run(options.run)
    output_directory = options.out or run.directory / options.split
    results = write_report(
        run, *run.get_locations(options.data, options.cache), options.split, output_directory
    )
    print(f"{describe_results(results)}\nWrote {output_directory}")


def _run_study(options: argparse.Namespace) -> int:
    if options.list:
        for name, study in STUDIES.items():
            print(f"{name:12}{study.description} [{', '.join(study.corpora)}]")
        return 0
    if not options.name:
        raise TonewatchError(f"name a study ({', '.join(STUDIES)}), or give --list")
    output_directory = options.out or Path("runs", options.name)
    if options.label or options.plot:
        if options.name != "multimodal" or not options.label:
            raise TonewatchError("--label is for study multimodal, and --plot goes with it")
        from training.studies.multimodal.command import label_videos

        return label_videos(output_directory, options.label, options.plot)
    corpora = os.environ.get("TONEWATCH_CORPORA")
    if not (options.data or corpora):
        raise TonewatchError(f"say where the recordings are: study {options.name} DATA")

    from training.studies.study_run import StudyOptions, run_study

    study_options = StudyOptions(
        name=options.name,
        data_paths=options.data or [Path(str(corpora))],
        output_directory=output_directory,
        cache_directory=options.cache or output_directory / "cache",
        corpora=options.corpus,
        method_names=options.only,
        draw_count=options.draws,
        fold_count=options.folds,
        epochs=options.epochs,
        seed=options.seed,
        job_count=options.jobs,
    )
    print(f"{run_study(study_options)}\nWrote {output_directory / 'index.html'}")
    return 0
