"""How much of the network a fit may change."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from streamer.analysis.labels import EMOTIONS
from streamer.errors import TonewatchError
from training.data.clips import Clip


@dataclass(frozen=True)
class Scope:
    """A site's few recordings cannot maintain all that a model knows, so they tune last layers."""

    trains_all_layers: bool = True
    emotions: tuple[str, ...] = EMOTIONS  # Those that are trained; none freezes their layers.
    trains_sounds: bool = True  # The sound class and the activity.
    trains_wordless_classes: bool = True  # Which wordless voices are distress.


def choose_fine_tuning_scope(train: Sequence[Clip], known_corpora: Collection[str]) -> Scope:
    kinds = {clip.kind for clip in train}
    if "wordless" in kinds and set(known_corpora) <= {clip.corpus for clip in train}:
        return Scope()
    labels = {clip.label for clip in train if clip.kind == "speech"}
    if "talk" in kinds or "neutral" in labels:
        labels |= {"neutral", "calm"}
    # Given one emotion alone, the network would predict it for everything.
    has_contrast = len(labels - {"calm"}) >= 2
    scope = Scope(
        trains_all_layers=False,
        emotions=tuple(name for name in EMOTIONS if name in labels and has_contrast),
        trains_sounds=bool(kinds & {"wordless", "cough"}),
        trains_wordless_classes={0, 1} <= {c.distress for c in train if c.kind == "wordless"},
    )
    if not scope.emotions and not scope.trains_sounds:
        raise TonewatchError(
            "nothing to learn from: give speech of two emotions or more, wordless sounds or coughs"
        )
    return scope
