"""The groups from which training draws its sounds, and the answers that are right for each."""

from dataclasses import dataclass

from streamer.analysis.labels import ACTIVITIES, SOUND_CLASSES
from training.data.clips import WORDLESS_LABELS, Clip


@dataclass(frozen=True)
class Group:
    share: float  # Of the windows, relative to the other groups.
    classes: tuple[str, ...]  # Any of these is a right answer.
    activities: tuple[str, ...] = ("event",)
    speeds: tuple[float, float] = (0.7, 1.4)  # The range of resampling factors.
    rendering_factor: int = 1  # Groups with few recordings get more renderings of each.

    @property
    def is_voice(self) -> bool:
        return self.activities == _VOICE


_VOICE, _CONTINUOUS = ("voice",), ("event", "background")
_SPOKEN, _WORDLESS = (0.87, 1.15), (0.82, 1.22)
GROUPS = {
    "speech": Group(36, ("speech",), _VOICE, _SPOKEN),
    "talk": Group(9, ("speech",), _VOICE, _SPOKEN),
    "word": Group(6, ("speech",), _VOICE, _SPOKEN),
    "cry": Group(8, ("cry",), _VOICE, _WORDLESS),
    "infant": Group(0.4, ("cry", "scream"), _VOICE, _WORDLESS),
    "scream": Group(4.5, ("scream",), _VOICE, _WORDLESS, 2),
    "synthetic scream": Group(1.2, ("scream",), _VOICE),
    "laugh": Group(4.5, ("laugh",), _VOICE, _WORDLESS),
    "sigh": Group(4.5, ("sigh",), _VOICE, _WORDLESS),
    "ambiguous": Group(0.7, ("cry", "scream", "sigh", "laugh"), _VOICE, _WORDLESS),
    "singing": Group(1, ("music", "speech"), ACTIVITIES),
    "cough": Group(2.5, ("cough",), speeds=(0.8, 1.25), rendering_factor=2),
    "throat clearing": Group(0.9, ("cough", "sneeze")),
    "sneeze": Group(1, ("sneeze",), rendering_factor=12),
    "synthetic sneeze": Group(0.9, ("sneeze", "cough")),
    "snore": Group(1, ("snore",), rendering_factor=12),
    "synthetic snore": Group(3.5, ("snore",)),
    "breath": Group(0.5, ("snore", "other"), rendering_factor=6),
    "cat": Group(2.8, ("animal",), rendering_factor=2),
    "dog": Group(1.2, ("animal",), rendering_factor=2),
    "animal": Group(2.4, ("animal",), rendering_factor=6),
    "household": Group(3.2, ("other",), rendering_factor=2),
    "tonal": Group(2.2, ("other",), _CONTINUOUS, rendering_factor=3),
    "creak": Group(0.7, ("other",)),
    "siren": Group(0.6, ("other",)),
    "ringing": Group(0.9, ("other", "music")),
    "beeps": Group(0.3, ("other", "music")),
    "knocks": Group(0.7, ("other",)),
    "music": Group(1.2, ("music",), _CONTINUOUS, rendering_factor=2),
    "tune": Group(1, ("music",), _CONTINUOUS),
    "steady": Group(0.8, ("other",), _CONTINUOUS),
    "room tone": Group(0.4, ("other",), ("background",)),
    "fan": Group(0.2, ("other",), ("background",)),
    "rumble": Group(0.2, ("other",), ("background",)),
}
SPOKEN_GROUPS = ("speech", "talk", "word")
assert all(set(group.classes) <= set(SOUND_CLASSES) for group in GROUPS.values())

# Recordings of the kind `none` get their group from their label. The default is `household`.
_LABELS_BY_GROUP = {
    "steady": "rain sea_waves helicopter fire_crackling pink_noise white_noise doing_the_dishes "
    "clock_tick none wind airplane engine train vacuum_cleaner air_conditioner washing_machine "
    "running_tap exercise_bike jackhammer thunderstorm",
    "cat": "cat",
    "dog": "dog dog_bark",
    "animal": "animal rooster cow sheep pig hen crow frog chirping_birds",
    "tonal": "siren car_horn chainsaw door_wood_creaks insects crickets alarm clock_alarm "
    "church_bells drilling",
    "sneeze": "sneeze person_sneeze",
    "snore": "snore snoring",
    "breath": "breathing",
    "music": "music",
    "ambiguous": "dude_miaowing",  # A man imitates a cat.
}
_GROUP_BY_LABEL = {
    label: group for group, labels in _LABELS_BY_GROUP.items() for label in labels.split()
}


def get_group_name(clip: Clip) -> str:
    """Return the group of a recording. Short utterances move to `word` once they are measured."""
    if clip.kind == "wordless":
        return WORDLESS_LABELS[clip.label]
    return _GROUP_BY_LABEL.get(clip.label, "household") if clip.kind == "none" else clip.kind
