"""A recording with its right answer, and the estimates that the analyzer makes of it."""

import os
import threading
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from streamer.analysis import Analyzer, Estimate, Model
from streamer.arrays import FloatArray
from training.data.clips import Clip
from training.simulation.conditions import CLEAN, CONDITIONS
from training.simulation.stage import LEAD_SECONDS, Range, Recording, Room, Stage

_NOISE_DB = -62


@dataclass(frozen=True)
class Label:
    rows: tuple[str, ...]  # Of the results. The first is the most general.
    rule: str | None = None  # The rule that should alert, or None if no alert is right.
    # A rule whose sounds this scene holds, though too few of them to alert.
    tolerated_rule: str | None = None
    is_visitors_mode: bool = False


@dataclass(frozen=True)
class Scene:
    label: Label
    recording: Recording


@dataclass(frozen=True)
class Trial:
    label: Label
    spans: Sequence[Range]
    estimates: Sequence[Estimate]


def analyze_samples(model: Model, samples: FloatArray) -> list[Estimate]:
    analyzer = Analyzer(model)
    return analyzer.feed(samples) + analyzer.flush()


def run_scenes(model: Model, scenes: Iterable[Scene]) -> Iterator[Trial]:
    """Analyze `scenes` in order. Inference releases the GIL, so two threads share the work."""
    local = threading.local()

    def run_scene(scene: Scene) -> Trial:
        if not hasattr(local, "model"):
            local.model = model.clone()
        estimates = analyze_samples(local.model, scene.recording.samples)
        return Trial(scene.label, scene.recording.spans, estimates)

    with ThreadPoolExecutor(min(os.process_cpu_count() or 1, 2)) as pool:
        yield from pool.map(run_scene, scenes, buffersize=4)


def play_in_condition(
    stage: Stage,
    condition_name: str,
    clips: Iterable[Clip],
    gaps: Range,
    levels_db: Range,
    seconds: float | None = None,
    lead_seconds: float = 3 * LEAD_SECONDS,
) -> Recording:
    """A condition adds noise at fixed levels, so the room's own noise is then fixed too."""
    condition, room = CONDITIONS[condition_name], stage.draw_room(levels_db)
    if condition_name != CLEAN:
        room = condition.alter_room(stage.rng, Room(room.response, room.level_db, _NOISE_DB))
    recording = stage.play(clips, gaps, room, seconds, lead_seconds)
    return Recording(condition.alter_samples(stage.rng, recording), recording.spans)


def draw_condition(stage: Stage) -> str:
    """Return the clean condition half of the time, and otherwise any other."""
    return CLEAN if stage.rng.random() < 0.5 else str(stage.rng.choice([*CONDITIONS][1:]))
