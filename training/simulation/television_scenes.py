"""Scenes in the mode Visitors or TV."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from math import inf

from training.data.clips import Clip
from training.simulation.distress_scenes import CALL_GAPS, group_callers, group_distressed_speakers
from training.simulation.scene import Label, Scene
from training.simulation.stage import TALK_GAPS, Recording, Room, Stage, mix_recordings

_ABOVE_TELEVISION_DB = 12
_LAUGH_LABELS = ("laughing", "amusement")


def play_television(
    stage: Stage, room: Room, seconds: float, lead_seconds: float = 1, is_comedy: bool = False
) -> Recording:
    """Broadcast speech and songs, with runs of acted distress, or of laughter and happy speech."""
    broadcast = stage.cycle_shuffled(stage.select_clips("broadcast", ["speech", "music"]))
    inserts = stage.select_clips("wordless", _LAUGH_LABELS) + stage.select_clips(
        "speech", ["happy"]
    )
    actors = stage.cycle_shuffled([inserts] if is_comedy else group_distressed_speakers(stage))

    def generate_clips() -> Iterator[Clip]:
        for actor in actors:
            yield from islice(broadcast, int(stage.rng.integers(*(1, 5) if is_comedy else (6, 31))))
            yield from islice(stage.cycle_shuffled(actor), 3)

    return stage.play(generate_clips(), (0, 0.6), room, seconds, lead_seconds)


def generate_television_scenes(stage: Stage, count: int) -> Iterator[Scene]:
    if not stage.select_clips("broadcast", ["speech"]):
        return
    speakers = stage.cycle_shuffled(group_distressed_speakers(stage))
    callers = stage.cycle_shuffled(group_callers(stage))
    snores = stage.cycle_shuffled(stage.select_clips("none", ["snoring"]))

    def make_scene(row: str, rule: str | None, recording: Recording) -> Scene:
        return Scene(Label((f"Visitors or TV: {row}",), rule, is_visitors_mode=True), recording)

    for _ in range(count // 2):
        room = stage.draw_room()
        other_room = replace(room, level_db=room.level_db - _ABOVE_TELEVISION_DB, noise_db=-inf)
        speech = stage.play(stage.cycle_shuffled(next(speakers)), TALK_GAPS, room, 40, 40)
        calls = stage.play(
            islice(stage.cycle_shuffled(next(callers)), 6), CALL_GAPS, room, None, 40
        )
        for row, rule, patient in (
            ("distressed speech", "speech", speech),
            ("six calls", "calling", calls),
        ):
            television = play_television(stage, other_room, patient.seconds)
            yield make_scene(
                f"{row}, 12 dB above the television", rule, mix_recordings(patient, television)
            )
        snoring = stage.play(snores, (1.5, 3), replace(room, noise_db=-inf), 25)
        after_snoring = mix_recordings(speech, snoring)
        yield make_scene("distressed speech after snoring", "speech", after_snoring)
        yield Scene(
            Label(("the same distressed speech, without the mode",), "speech"), after_snoring
        )
        yield make_scene(
            "a comedy is switched on", None, play_television(stage, room, 60, 20, is_comedy=True)
        )
