"""Runs a study's fits, in parallel, and caches features and results on disk."""

import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import BrokenExecutor
from dataclasses import dataclass
from itertools import repeat
from pathlib import Path
from typing import Any

import joblib
import keras
import numpy as np
from tqdm import tqdm

from streamer.errors import TonewatchError
from training.cache import compute_digest, store
from training.data.clips import Clip
from training.studies.design import (
    Examples,
    FeatureExtractor,
    FitTask,
    Fold,
    Method,
    Table,
    compute_data_digest,
)

CACHE_VERSION = 2  # Increment this when `FoldResult` changes, since results are pickled.
CLIPS_PER_BATCH = 8
DEFAULT_JOBS = min(joblib.cpu_count(), 4)  # Each worker loads its own TensorFlow and features.


@dataclass(frozen=True)
class FoldResult:
    """The result of one method on one fold."""

    predictions: list[int]
    seconds: float
    curves: list[dict[str, float]]
    parameters: int | None


FoldResults = dict[tuple[str, str], list[FoldResult]]  # By protocol and method.


@dataclass(frozen=True)
class FitJob:
    """One method on one fold. Files are identified by digest, so that they may be moved."""

    method: Method
    rows: list[tuple[str, int, int]]  # Each clip's file digest, class index and speaker index.
    fold: Fold


@dataclass(frozen=True)
class Runner:
    cache_directory: Path
    seed: int = 0
    epochs: int | None = None
    jobs: int = 1

    def run(self, tables: Sequence[Table]) -> list[FoldResults]:
        digests = {clip.path: compute_digest(clip.path) for table in tables for clip in table.clips}
        plans = [_plan_fits(table, digests) for table in tables]
        fits = (fit for plan in plans for group in plan.values() for fit in group)
        pending = {path: fit for fit in fits if not (path := self._get_result_path(fit)).exists()}
        paths = {file_digest: path for path, file_digest in digests.items()}
        required = {
            (f.method.extract_features, row[0]): None for f in pending.values() for row in f.rows
        }
        self._extract_missing_features(
            (extractor, paths[file_digest], file_digest) for extractor, file_digest in required
        )
        self._run_in_parallel(
            "fits", self._run_fit, [(fit, path) for path, fit in pending.items()], 1
        )
        return [
            {
                key: [joblib.load(self._get_result_path(fit)) for fit in group]
                for key, group in plan.items()
            }
            for plan in plans
        ]

    def load_features(self, extractor: FeatureExtractor, paths: Sequence[Path]) -> list[Any]:
        """Return the features of each path, extracting those that are not cached."""
        digests = list(map(compute_digest, paths))
        self._extract_missing_features(zip(repeat(extractor), paths, digests))
        return [
            joblib.load(self._get_features_path(extractor, file_digest)) for file_digest in digests
        ]

    def get_checkpoint_path(self, name: str, table: Table) -> Path:
        """Return the checkpoint path of a fit on all clips of `table`."""
        key = compute_digest(compute_data_digest(table.clips), self.seed, self.epochs)
        return self.cache_directory / "fits" / f"{name}-{key}.checkpoint"

    def _get_features_path(self, extractor: FeatureExtractor, file_digest: str) -> Path:
        module = extractor.__module__.rpartition(".")[2]
        return self.cache_directory / f"{module}-{extractor.__name__}" / f"{file_digest}.joblib"

    def _get_result_path(self, fit: FitJob) -> Path:
        method, settings = fit.method, (fit.rows, fit.fold, self.seed, self.epochs)
        name = compute_digest(
            CACHE_VERSION, method.extract_features.__module__, method.learner, *settings
        )
        return self.cache_directory / "fits" / f"{method.name}-{name}.joblib"

    def _extract_missing_features(
        self, required: Iterable[tuple[FeatureExtractor, Path, str]]
    ) -> None:
        jobs = {
            self._get_features_path(extractor, file_digest): (extractor, path)
            for extractor, path, file_digest in required
        }
        missing = [
            (*job, cache_path) for cache_path, job in jobs.items() if not cache_path.exists()
        ]
        self._run_in_parallel("features", _store_features, missing, CLIPS_PER_BATCH)

    def _run_fit(self, fit: FitJob, cache_path: Path) -> None:
        def load_examples(members: list[int]) -> Examples:
            group = [fit.rows[member] for member in members]
            paths = (self._get_features_path(fit.method.extract_features, row[0]) for row in group)
            labels, speakers = (np.array([row[column] for row in group]) for column in (1, 2))
            features, normalize = list(map(joblib.load, paths)), fit.method.normalize
            return Examples(
                normalize(features, speakers) if normalize else features, labels, speakers
            )

        keras.backend.clear_session()
        checkpoint = cache_path.with_suffix(".checkpoint")
        class_count = len({row[1] for row in fit.rows})
        training_sets = load_examples(fit.fold.train), load_examples(fit.fold.validation)
        fitted = fit.method.learner.fit(
            FitTask(*training_sets, class_count, self.seed, self.epochs, checkpoint)
        )
        predictions = fitted.predict(load_examples(fit.fold.test).features).tolist()
        store(
            cache_path,
            FoldResult(predictions, fitted.training_seconds, fitted.curves, fitted.parameter_count),
        )
        checkpoint.unlink(missing_ok=True)

    def _run_in_parallel(
        self, name: str, function: Callable[..., None], jobs: list[tuple[Any, ...]], batch_size: int
    ) -> None:
        if not jobs:
            return
        thread_count = str(max(joblib.cpu_count() // self.jobs, 1))
        os.environ.setdefault("TF_NUM_INTRAOP_THREADS", thread_count)  # joblib limits the others.
        pool = joblib.Parallel(self.jobs, batch_size=batch_size, return_as="generator_unordered")
        completed = pool(joblib.delayed(function)(*job) for job in jobs)
        try:
            for _ in tqdm(completed, name, len(jobs), mininterval=2, smoothing=0):
                pass
        except BrokenExecutor as error:
            raise TonewatchError(
                "a worker was killed, perhaps for lack of memory; resume with --jobs 1"
            ) from error


def _plan_fits(table: Table, digests: dict[Path, str]) -> dict[tuple[str, str], list[FitJob]]:
    _validate_table(table, digests)
    classes, speakers = table.classes, sorted({clip.person for clip in table.clips})
    rows = [
        (digests[c.path], classes.index(c.label), speakers.index(c.person)) for c in table.clips
    ]
    return {
        (protocol, method.name): [FitJob(method, rows, fold) for fold in folds]
        for method in table.methods
        for protocol, folds in table.protocols.items()
    }


def _store_features(extractor: FeatureExtractor, path: Path, cache_path: Path) -> None:
    store(cache_path, extractor(path))


def _validate_table(table: Table, digests: dict[Path, str]) -> None:
    for protocol, folds in table.protocols.items():
        if any(len({table.clips[row].label for row in fold.train}) < 2 for fold in folds):
            raise TonewatchError(
                f"{table.title}, {protocol}: a fold would be trained on a single label; "
                "more speakers need clips of several labels"
            )
    clips_by_digest: dict[str, Clip] = {}
    for clip in table.clips:
        if (first := clips_by_digest.setdefault(digests[clip.path], clip)).person != clip.person:
            raise TonewatchError(
                f"{first.path} and {clip.path} are identical, but have different speakers"
            )
