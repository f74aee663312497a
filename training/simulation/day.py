"""A noisy day without distress, in stretches of ten minutes."""

from collections.abc import Iterator

from training.data.clips import Clip
from training.simulation import harmless_scenes as harmless
from training.simulation.distress_scenes import select_words
from training.simulation.scene import Label, Scene
from training.simulation.stage import Range, Stage
from training.simulation.television_scenes import play_television

STRETCH_SECONDS = 600
TELEVISION = "television, in Visitors or TV"
_TELEVISION_STRETCHES = 24
_LEVELS_DB = (-45, -25)


def _plan_day(stage: Stage) -> dict[str, tuple[int, list[Clip], Range]]:
    """Return each kind's stretch count, its clips, and the seconds between them."""
    sounds: dict[str | None, list[Clip]] = {}
    for clip in stage.clips:
        sounds.setdefault(harmless.classify_harmless_sound(clip), []).append(clip)
    cats, household, body, coughs = (
        sounds.get(row, [])
        for row in (harmless.CATS, harmless.HOUSEHOLD, harmless.BODY_SOUNDS, harmless.COUGHS)
    )
    words = set(select_words(stage, "neutral"))
    neutral = [clip for clip in stage.select_clips("speech", ["neutral"]) if clip not in words]
    return {
        "talk": (12, harmless.select_sentences(stage), (0.3, 1)),
        "acted neutral speech": (6, neutral, (0.2, 0.6)),
        "telephone calls": (3, harmless.select_telephone_calls(stage), (60, 120)),
        "snoring": (24, stage.select_clips("none", ["snoring"]), (1.5, 4)),
        "coughs, sneezes, sighs and laughs": (8, coughs + body, (0.3, 10)),
        "music and songs": (8, [clip for clip in stage.clips if clip.label == "music"], (0, 2)),
        "household sounds and animals": (8, household, (0, 5)),
        "a cat": (2, cats, (5, 40)),
        "a hospital corridor": (3, stage.select_clips("broadcast", ["hospital"]), (0, 5)),
        "a lone sound now and then": (18, household + cats + body + coughs, (60, 180)),
        "quiet": (28, [], (0, 0)),
    }


def generate_day(stage: Stage, stretch_seconds: float = STRETCH_SECONDS) -> Iterator[Scene]:
    """Yield 144 stretches. Every clip of a kind is played before any is played again."""
    stage.reseed("day")
    for kind, (stretch_count, clips, gaps) in _plan_day(stage).items():
        supply = stage.cycle_shuffled(clips)
        for _ in range(stretch_count):
            yield Scene(
                Label((kind,)),
                stage.play(supply, gaps, stage.draw_room(_LEVELS_DB), stretch_seconds),
            )
    for _ in range(_TELEVISION_STRETCHES):
        recording = play_television(stage, stage.draw_room(_LEVELS_DB), stretch_seconds)
        yield Scene(Label((TELEVISION,), is_visitors_mode=True), recording)
