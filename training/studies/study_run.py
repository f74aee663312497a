"""Runs one study, from the recordings to its report."""

import importlib
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from streamer.errors import TonewatchError
from training.data.corpora import find_clips
from training.run import read_json
from training.studies import STUDIES, Study
from training.studies.design import Corpora, Fold, Method, Table, compute_data_digest
from training.studies.protocols import RANDOM_PROTOCOL

MIN_CLIPS, MAX_CLIPS, MAX_CLASSES = 8, 20_000, 32


@dataclass(frozen=True)
class StudyOptions:
    name: str
    data_paths: Sequence[Path]
    output_directory: Path
    cache_directory: Path
    corpora: Sequence[str]
    method_names: Sequence[str]
    draw_count: int
    fold_count: int | None
    epochs: int | None
    seed: int
    job_count: int | None


def run_study(options: StudyOptions) -> str:
    """Write the report, and return its summary."""
    study, output_directory = STUDIES[options.name], options.output_directory
    corpora = _select_corpora(options, study)
    data_digest = compute_data_digest(
        clip for corpus_clips in corpora.values() for clip in corpus_clips
    )
    _prepare_output_directory(output_directory, options.name, data_digest)

    # Imported after validation, because Keras takes seconds to load.
    from training.studies.report import ReportExtras, format_summary, write_report
    from training.studies.runner import DEFAULT_JOBS, Runner
    from training.studies.scores import score_table

    module = importlib.import_module(f"training.studies.{study.module or options.name}")
    tables = _filter_tables(module.build_tables(corpora, options.seed), options)
    for table in tables:
        print(
            f"{table.title}: {len(table.clips)} clips of {', '.join(table.classes)}",
            file=sys.stderr,
        )
    runner = Runner(
        options.cache_directory, options.seed, options.epochs, options.job_count or DEFAULT_JOBS
    )
    fold_results = runner.run(tables)
    extras = (
        module.write_extras(tables[0], runner, output_directory)
        if hasattr(module, "write_extras")
        else ReportExtras()
    )
    requested = {"folds": options.fold_count, "epochs": options.epochs}
    limits = {name: value for name, value in requested.items() if value}
    remarks = [f"This run has --{name} {value}." for name, value in limits.items()]
    results = {
        "study": options.name,
        "about": study.description,
        "data": data_digest,
        "seed": options.seed,
        "remarks": remarks + extras.remarks,
        "figures": extras.figures,
        "tables": list(map(score_table, tables, fold_results, strict=True)),
    }
    write_report(results, output_directory)
    return format_summary(results)


def _select_corpora(options: StudyOptions, study: Study) -> Corpora:
    """Return `options.corpora`, else the paper's if all are available, else all acted corpora."""
    available: Corpora = {}
    for clip in dict.fromkeys(find_clips(options.data_paths, any_label=True, videos=study.videos)):
        if clip.kind in ("speech", "other"):
            available.setdefault(clip.corpus, []).append(clip)
    if not available:
        raise TonewatchError("the data contains no speech clip with an emotion label")
    paper_corpora = study.corpora
    default_corpora = (
        paper_corpora
        if set(paper_corpora) <= set(available)
        else sorted(available, key=lambda n: n not in paper_corpora)
    )
    corpora = {}
    for name in [name.lower() for name in options.corpora] or default_corpora:
        if name not in available:
            raise TonewatchError(
                f"no corpus {name!r} in the data, which has {', '.join(available)}"
            )
        corpora[name] = clips = sorted(available[name], key=lambda c: (c.person, c.label, c.path))
        for count, minimum, maximum, quantity in (
            (len({clip.person for clip in clips}), 2, MAX_CLIPS, "speakers"),
            (len({clip.label for clip in clips}), 2, MAX_CLASSES, "labels"),
            (len(clips), MIN_CLIPS, MAX_CLIPS, "clips"),
        ):
            if not minimum <= count <= maximum:
                bound = f"at least {minimum}" if count < minimum else f"at most {maximum}"
                raise TonewatchError(f"a study needs {bound} {quantity}, and {name} has {count}")
    if omitted := [name for name in available if name not in corpora and not options.corpora]:
        print(f"Skipping {', '.join(omitted)}; --corpus selects other corpora", file=sys.stderr)
    return corpora


def _prepare_output_directory(output_directory: Path, name: str, data_digest: str) -> None:
    """Create the directory. Refuse it if it has a report of another study or other data."""
    if (output_directory / "results.json").exists():
        previous_results = read_json(output_directory / "results.json")
        can_overwrite = (
            isinstance(previous_results, dict)
            and previous_results.get("study") == name
            and previous_results.get("data") == data_digest
        )
    else:
        can_overwrite = not (output_directory / "index.html").exists()
    if not can_overwrite:
        raise TonewatchError(
            f"{output_directory} contains the results of another run; choose another --out"
        )
    output_directory.mkdir(parents=True, exist_ok=True)


def _filter_tables(tables: Sequence[Table], options: StudyOptions) -> list[Table]:
    def limit_folds(protocol: str, folds: Sequence[Fold]) -> Sequence[Fold]:
        draw_count = options.draw_count if protocol.startswith(RANDOM_PROTOCOL) else None
        return folds[:draw_count][: options.fold_count]

    def is_selected(method: Method) -> bool:
        return method.name in options.method_names if options.method_names else method.is_default

    method_names = dict.fromkeys(method.name for table in tables for method in table.methods)
    for name in options.method_names:
        if name not in method_names:
            raise TonewatchError(
                f"{options.name} has no method {name!r}, only {', '.join(method_names)}"
            )
    return [
        replace(
            table,
            methods=methods,
            protocols={name: limit_folds(name, folds) for name, folds in table.protocols.items()},
        )
        for table in tables
        if (methods := [*filter(is_selected, table.methods)])
    ]
