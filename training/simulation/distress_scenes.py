"""Scenes that should alert."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import islice, product
from math import inf

from streamer.analysis.labels import DISTRESS_EMOTIONS
from training.data.clips import Clip
from training.simulation.conditions import CLEAN, CONDITIONS
from training.simulation.scene import Label, Scene, draw_condition, play_in_condition
from training.simulation.stage import TALK_GAPS, Stage, group_by_person, mix_recordings

CALL_DB, SCREAM_DB = (-35, -35), (-22, -22)
CALL_GAPS, MOAN_GAPS = (4, 12), (8, 15)
MOAN_LABELS = ("pain", "sadness", "moan")
EPISODE_SECONDS = 20
AMID = "amid other sounds"
_WORD_CORPORA = ("emospeech",)
_MAX_PHRASE_SECONDS = 2.2


def select_words(stage: Stage, *labels: str) -> list[Clip]:
    clips = stage.select_clips("speech", labels)
    return [clip for clip in clips if clip.corpus in _WORD_CORPORA]


def group_callers(stage: Stage) -> list[list[Clip]]:
    """Return the words of each person in each manner: calm, or frightened."""
    return [
        own
        for label in ("neutral", "fearful")
        for own in group_by_person(select_words(stage, label), 1)
    ]


def group_moaners(stage: Stage) -> list[list[Clip]]:
    return group_by_person(stage.select_clips("wordless", MOAN_LABELS))


def group_distressed_speakers(stage: Stage) -> list[list[Clip]]:
    """Return the sentences of each person in each distress emotion."""
    return [
        own
        for label in DISTRESS_EMOTIONS
        for own in group_by_person(stage.select_clips("speech", [label]), 2)
        if own[0].corpus not in _WORD_CORPORA
    ]


def generate_calls(stage: Stage, count: int) -> Iterator[Scene]:
    return _generate_series(stage, count, "six calls", "calling", group_callers(stage), CALL_GAPS)


def generate_moans(stage: Stage, count: int) -> Iterator[Scene]:
    return _generate_series(stage, count, "six moans", "crying", group_moaners(stage), MOAN_GAPS)


def _generate_series(
    stage: Stage, count: int, row: str, rule: str, people: list[list[Clip]], gaps: tuple[int, int]
) -> Iterator[Scene]:
    for condition in CONDITIONS:
        for clips in islice(stage.cycle_shuffled(people), count):
            series = islice(stage.cycle_shuffled(clips), 6)
            recording = play_in_condition(stage, condition, series, gaps, CALL_DB)
            yield Scene(Label((f"{row}: {condition}",), rule), recording)


def generate_screams(stage: Stage, count: int) -> Iterator[Scene]:
    """Each scream is played once in each condition."""
    screams = stage.select_clips("wordless", ["scream"])
    collected = [clip for clip in screams if not clip.speaker] or screams
    clips = list(islice(stage.cycle_shuffled(collected), min(3 * count, len(collected))))
    for condition, clip in product(CONDITIONS, clips):
        rows = [f"one scream: {condition}", *[f"one scream: {clip.corpus}"] * (condition == CLEAN)]
        recording = play_in_condition(stage, condition, [clip], (0, 0), SCREAM_DB)
        yield Scene(Label(tuple(rows), "scream"), recording)


def generate_lone_calls(stage: Stage, count: int) -> Iterator[Scene]:
    for label, row, rule in (
        ("fearful", "one frightened call", "lone_call"),
        ("neutral", "one calm word", None),
    ):
        words = select_words(stage, label)
        for clip in islice(stage.cycle_shuffled(words), min(count, len(words))):
            recording = stage.play([clip], (0, 0), stage.draw_room((-30, -20)), lead_seconds=65)
            yield Scene(Label((row,), rule, tolerated_rule="calling"), recording)


def generate_distressed_speech(
    stage: Stage, count: int, trained_corpora: Collection[str]
) -> Iterator[Scene]:
    """A language counts as trained if its corpus is."""
    speakers = group_distressed_speakers(stage)
    for language in "trained", "unseen":
        some = [s for s in speakers if (s[0].corpus in trained_corpora) == (language == "trained")]
        for clips in islice(stage.cycle_shuffled(some), 2 * count):
            row = f"distressed speech, {language} language"
            rows = row, f"{row}: {clips[0].label}", f"{row}: {clips[0].corpus}"
            recording = stage.play(
                stage.cycle_shuffled(clips), TALK_GAPS, stage.draw_room(), EPISODE_SECONDS
            )
            yield Scene(Label(rows, "speech"), recording)


def generate_distress_amid_sounds(stage: Stage, count: int) -> Iterator[Scene]:
    """Distress beside a pet, a snorer, a cough or music, which must not hide it."""
    distractors = [
        clips
        for clips in (
            stage.select_clips("none", ["cat", "dog_bark"]),
            stage.select_clips("none", ["snoring"]),
            stage.select_clips("cough"),
            stage.select_clips("wordless", ["relief", "sigh", "amusement"]),
            stage.select_clips("broadcast", ["music"]),
        )
        if clips
    ]
    screams = [[clip] for clip in stage.select_clips("wordless", ["scream"])]
    for row, rule, people, length, gaps, levels_db in (
        ("six calls", "calling", group_callers(stage), 6, CALL_GAPS, CALL_DB),
        ("six moans", "crying", group_moaners(stage), 6, MOAN_GAPS, CALL_DB),
        ("one scream", "scream", screams, 1, MOAN_GAPS, SCREAM_DB),
    ):
        pairs = zip(stage.cycle_shuffled(people), stage.cycle_shuffled(distractors), strict=False)
        for clips, others in islice(pairs, count):
            room = stage.draw_room(levels_db)
            patient = stage.play(
                islice(stage.cycle_shuffled(clips), length), gaps, room, lead_seconds=25
            )
            other_room = replace(room, level_db=-41, noise_db=-inf)
            background = stage.play(
                stage.cycle_shuffled(others), (3, 12), other_room, patient.seconds
            )
            yield Scene(Label((f"{row}: {AMID}",), rule), mix_recordings(patient, background))


def generate_called_phrases(stage: Stage, count: int) -> Iterator[Scene]:
    """Short sentences stand in for calls such as "can somebody come, please"."""
    for manner, labels in ("calm", ["neutral"]), ("distressed", DISTRESS_EMOTIONS):
        phrases = [
            clip
            for clip in stage.select_clips("speech", labels)
            if clip.corpus not in _WORD_CORPORA and stage.get_seconds(clip) < _MAX_PHRASE_SECONDS
        ]
        for clips in islice(stage.cycle_shuffled(group_by_person(phrases)), count):
            series = islice(stage.cycle_shuffled(clips), 6)
            recording = stage.play(series, CALL_GAPS, stage.draw_room(CALL_DB))
            yield Scene(Label((f"six {manner} phrases",), "calling"), recording)


def generate_hurried_calls(stage: Stage, count: int) -> Iterator[Scene]:
    people = group_by_person(select_words(stage, "fearful"), 1)
    for clips in islice(stage.cycle_shuffled(people), count // 2):
        series = islice(stage.cycle_shuffled(clips), 8)
        recording = play_in_condition(stage, draw_condition(stage), series, (0.6, 2), CALL_DB)
        yield Scene(Label(("eight hurried, frightened calls",), "calling"), recording)
