"""Keeps the results of slow steps on disk, so that an interrupted run resumes."""

import functools
import hashlib
from collections.abc import Callable, Iterable, Sequence
from itertools import batched
from pathlib import Path
from typing import Any

import joblib
from tqdm import tqdm

from streamer.arrays import FloatArray
from streamer.audio.files import read_file
from training.data.clips import Clip

SHARD_SIZE = 250
_MIN_PARALLEL_SHARDS = 4  # Starting the worker processes costs as much as a few shards.


def compute_fingerprint(clips: Iterable[Clip], *settings: object) -> str:
    """Return a short name that changes with any clip's content or label, or any setting."""
    return compute_digest(
        *(part for c in clips for part in (c.path, c.kind, c.label, c.person)), *settings
    )


def compute_digest(*values: object) -> str:
    """Return a short name for `values`. A path counts by its content, and not by its location."""
    parts = [
        _hash_file(value, value.stat().st_mtime_ns) if isinstance(value, Path) else value
        for value in values
    ]
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


@functools.cache
def _hash_file(path: Path, _modified_at: int) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def store(path: Path, value: object) -> None:
    """Write `value` atomically."""
    path.parent.mkdir(parents=True, exist_ok=True)
    joblib.dump(value, partial_path := path.with_suffix(".partial"))
    partial_path.replace(path)


def load_or_compute[T](path: Path, compute: Callable[[], T]) -> T:
    """Return the value at `path`. If there is none, compute and store it first."""
    if not path.exists():
        store(path, compute())
    result: T = joblib.load(path)
    return result


def compute_shards[T](
    name: str, tasks: dict[Path, Callable[[], list[T]]], is_parallel: bool = True
) -> list[T]:
    """Run the tasks whose paths do not exist yet, on all cores. Return all results in order."""
    pending = [joblib.delayed(_run_task)(*item) for item in tasks.items() if not item[0].exists()]
    job_count = -1 if is_parallel and len(pending) >= _MIN_PARALLEL_SHARDS else 1
    finished = joblib.Parallel(job_count, return_as="generator_unordered", max_nbytes=None)(pending)
    for _ in tqdm(finished, name, len(pending), unit="shard", disable=not pending, mininterval=2):
        pass
    return [result for path in tasks for result in joblib.load(path)]


def compute_by_clip[T](
    cache_directory: Path,
    name: str,
    clips: Sequence[Clip],
    make_task: Callable[[Sequence[Clip]], Callable[[], list[T]]],
    *settings: object,
    is_parallel: bool = True,
) -> list[T]:
    """Return one result for each clip. A task is sent to a worker with all that it refers to."""
    tasks = {
        cache_directory
        / f"{name}-{compute_fingerprint(shard, index, *settings)}.joblib": make_task(shard)
        for index, shard in enumerate(batched(clips, SHARD_SIZE, strict=False))
    }
    return compute_shards(name, tasks, is_parallel)


def load_audio(clips: Sequence[Clip], cache_directory: Path) -> dict[Clip, FloatArray]:
    """Decode the clips."""
    decoded = compute_by_clip(
        cache_directory, "audio", clips, lambda shard: functools.partial(_decode_clips, shard)
    )
    return dict(zip(clips, decoded, strict=True))


def _decode_clips(clips: Sequence[Clip]) -> list[FloatArray]:
    return [read_file(clip.path) for clip in clips]


def _run_task(path: Path, task: Callable[[], Any]) -> None:
    store(path, task())
