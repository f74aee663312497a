"""The network's outputs, and their classes."""

from collections.abc import Mapping, Sequence

EMOTIONS = ("neutral", "calm", "happy", "sad", "angry", "fearful", "disgust", "surprised")
DISTRESS_EMOTIONS = ("sad", "angry", "fearful")
# `sigh` is any wordless voice that is neither distress nor laughter. `other` includes silence.
SOUND_CLASSES = (
    *("speech", "scream", "cry", "laugh", "sigh"),
    *("cough", "sneeze", "snore", "animal", "music", "other"),
)
ACTIVITIES = ("background", "voice", "event")  # An event is a distinct sound that is no voice.

# Each output of a current model, and what its logits stand for.
OUTPUTS = {
    "emotion": EMOTIONS,
    "distress": ("other", "distress"),
    "sound_class": SOUND_CLASSES,
    "first_step": ACTIVITIES,
    "second_step": ACTIVITIES,
}


def get_output_slices(outputs: Mapping[str, Sequence[str]]) -> dict[str, slice]:
    """Return where each output lies when they are concatenated in order."""
    slices, start = {}, 0
    for name, classes in outputs.items():
        slices[name] = slice(start, start := start + len(classes))
    return slices
