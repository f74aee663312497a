"""All the short scenes that a split's clips allow."""

from collections.abc import Callable, Collection, Iterator
from functools import partial

from training.simulation import distress_scenes as distress
from training.simulation import harmless_scenes as harmless
from training.simulation.scene import Scene
from training.simulation.stage import Stage
from training.simulation.television_scenes import generate_television_scenes

SCENE_COUNT = 60  # In a typical row.


def generate_scenes(
    stage: Stage,
    trained_corpora: Collection[str],
    count: int = SCENE_COUNT,
    families: Collection[str] = (),
) -> Iterator[Scene]:
    """Yield the scenes of `families`, or of all. Each family has its own random generator."""
    generators: dict[str, Callable[[Stage, int], Iterator[Scene]]] = {
        "calls": distress.generate_calls,
        "hurried calls": distress.generate_hurried_calls,
        "called phrases": distress.generate_called_phrases,
        "lone calls": distress.generate_lone_calls,
        "moans": distress.generate_moans,
        "screams": distress.generate_screams,
        "distressed speech": partial(
            distress.generate_distressed_speech, trained_corpora=trained_corpora
        ),
        "distress amid sounds": distress.generate_distress_amid_sounds,
        "repeated sounds": harmless.generate_repeated_sounds,
        "telephone calls": harmless.generate_telephone_calls,
        "calm speech": partial(harmless.generate_calm_speech, trained_corpora=trained_corpora),
        "stray sounds": harmless.generate_stray_sounds,
        "television": generate_television_scenes,
    }
    for family in families or generators:
        stage.reseed(family)
        yield from generators[family](stage, count)
