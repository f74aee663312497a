"""Short scenes that should not alert."""

from collections.abc import Collection, Iterator, Sequence
from itertools import islice

from training.augment.groups import get_group_name
from training.data.clips import Clip
from training.simulation.distress_scenes import EPISODE_SECONDS, group_moaners, select_words
from training.simulation.scene import Label, Scene, draw_condition, play_in_condition
from training.simulation.stage import TALK_GAPS, Stage, group_by_person

_REPEAT_DB, _REPEAT_GAPS = (-40, -20), (5, 10)
_MAX_REPEATED_SECONDS, _MIN_CALL_SECONDS = 10, 20
_BODY_LABELS = ("person_sneeze", "sneeze", "sigh", "yawn", "relief", "laughing", "amusement")
TELEPHONE_CORPUS = "telephone"
_TURNS_PER_CALL, _TURN_GAPS = 7, (2, 10)

CATS, HOUSEHOLD = "four times: a cat", "four times: a household sound or another animal"
BODY_SOUNDS, COUGHS = "four times: a sneeze, yawn, sigh or laugh", "four times: a cough"
TELEPHONE_CALLS, LIVELY_TALK = "a real telephone call", "a minute of one talker"
NEUTRAL_SPEECH, HAPPY_SPEECH = "neutral speech", "happy speech"
STRAY_WORDS, STRAY_MOANS = "two words to oneself", "one groan"


def classify_harmless_sound(clip: Clip) -> str | None:
    """Return the row of a recording that is neither speech nor distress."""
    if clip.kind in ("none", "wordless") and clip.label in _BODY_LABELS:
        return BODY_SOUNDS
    if clip.kind == "cough" or clip.label == "clearthroat":
        return COUGHS
    if clip.kind != "none" or get_group_name(clip) in ("snore", "music", "ambiguous"):
        return None
    return CATS if clip.label == "cat" else HOUSEHOLD


def generate_repeated_sounds(stage: Stage, count: int) -> Iterator[Scene]:
    """One clip four times, in a random condition."""
    for row, factor in (CATS, 2), (HOUSEHOLD, 5), (BODY_SOUNDS, 3), (COUGHS, 1):
        clips = [
            clip
            for clip in stage.clips
            if classify_harmless_sound(clip) == row
            and stage.get_seconds(clip) < _MAX_REPEATED_SECONDS
        ]
        for clip in islice(stage.cycle_shuffled(clips), factor * count):
            condition = draw_condition(stage)
            yield Scene(
                Label((row,)),
                play_in_condition(stage, condition, [clip] * 4, _REPEAT_GAPS, _REPEAT_DB),
            )


def select_telephone_calls(stage: Stage) -> list[Clip]:
    """Return the recordings that hold a caller's whole side."""
    clips = [clip for clip in stage.clips if clip.corpus == TELEPHONE_CORPUS]
    return [clip for clip in clips if stage.get_seconds(clip) >= _MIN_CALL_SECONDS]


def select_sentences(stage: Stage) -> list[Clip]:
    return [clip for clip in stage.select_clips("talk") if clip.corpus != TELEPHONE_CORPUS]


def generate_telephone_calls(stage: Stage, count: int) -> Iterator[Scene]:
    for clip in islice(stage.cycle_shuffled(select_telephone_calls(stage)), count):
        yield Scene(Label((TELEPHONE_CALLS,)), stage.play([clip], (0, 0), stage.draw_room()))


def generate_joined_turns(stage: Stage, count: int) -> Iterator[Scene]:
    """Make telephone calls from single turns, which is all that the train split has of them."""
    callers = group_by_person(clip for clip in stage.clips if clip.corpus == TELEPHONE_CORPUS)
    for clips in islice(stage.cycle_shuffled(callers), count):
        turns = islice(stage.cycle_shuffled(clips), _TURNS_PER_CALL)
        yield Scene(Label(("joined turns",)), stage.play(turns, _TURN_GAPS, stage.draw_room()))


def generate_calm_speech(
    stage: Stage, count: int, trained_corpora: Collection[str]
) -> Iterator[Scene]:
    def generate(
        row: str, people: Sequence[list[Clip]], seconds: float, limit: int
    ) -> Iterator[Scene]:
        for clips in islice(stage.cycle_shuffled(people), limit):
            recording = stage.play(
                stage.cycle_shuffled(clips), TALK_GAPS, stage.draw_room(), seconds
            )
            yield Scene(Label((row,)), recording)

    yield from generate(LIVELY_TALK, group_by_person(select_sentences(stage)), 60, count // 2)
    words = set(select_words(stage, "neutral", "happy"))
    for row, label in (NEUTRAL_SPEECH, "neutral"), (HAPPY_SPEECH, "happy"):
        speakers = group_by_person(
            (c for c in stage.select_clips("speech", [label]) if c not in words), 2
        )
        trained = [clips for clips in speakers if clips[0].corpus in trained_corpora]
        unseen = [clips for clips in speakers if clips[0].corpus not in trained_corpora]
        yield from generate(f"{row}, trained language", trained, EPISODE_SECONDS, count)
        yield from generate(f"a minute of {row}, unseen language", unseen, 60, count // 2)


def generate_stray_sounds(stage: Stage, count: int) -> Iterator[Scene]:
    """Sounds of the kinds that alert, but too few: sleep talk, or a groan on turning over."""
    for row, rule, people, length in (
        (STRAY_WORDS, "calling", group_by_person(select_words(stage, "neutral"), 1), 2),
        (STRAY_MOANS, "crying", group_moaners(stage), 1),
    ):
        for clips in islice(stage.cycle_shuffled(people), count):
            recording = stage.play(
                islice(stage.cycle_shuffled(clips), length), (4, 12), stage.draw_room()
            )
            yield Scene(Label((row,), tolerated_rule=rule), recording)
