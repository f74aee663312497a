"""What Learn this voice changes, for speakers of a language that the model was not trained on."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import islice

from streamer.analysis import Model
from streamer.analysis.labels import DISTRESS_EMOTIONS
from streamer.analysis.voice import Voice, VoiceRefused, VoiceSample
from training.data.clips import Clip
from training.simulation.distress_scenes import EPISODE_SECONDS
from training.simulation.scene import Label, Trial, analyze_samples
from training.simulation.stage import TALK_GAPS, Room, Stage, group_by_person

_SAMPLE_SECONDS, _ROUND_COUNT = 36, 20
_ROW_BY_LABEL = dict.fromkeys(DISTRESS_EMOTIONS, "distressed") | {
    "neutral": "neutral",
    "happy": "happy",
}


def run_learnt_voice_trials(
    model: Model, stage: Stage, trained_corpora: Collection[str]
) -> Iterator[Trial]:
    """Half of a speaker's neutral clips teach the voice. The other clips are scored both ways."""
    stage.reseed("learnt voice")
    clips = [
        c for c in stage.select_clips("speech", _ROW_BY_LABEL) if c.corpus not in trained_corpora
    ]
    for own in islice(stage.cycle_shuffled(group_by_person(clips)), _ROUND_COUNT):
        neutral = [clip for clip in own if clip.label == "neutral"]
        if len(neutral) < 2:
            continue
        room, sample_clips = (
            stage.draw_room(),
            list(islice(stage.cycle_shuffled(neutral), len(neutral) // 2)),
        )
        voice = _learn_voice(model, stage, sample_clips, room)
        for label, row in _ROW_BY_LABEL.items():
            if some := [clip for clip in own if clip.label == label and clip not in sample_clips]:
                recording = stage.play(stage.cycle_shuffled(some), TALK_GAPS, room, EPISODE_SECONDS)
                estimates = analyze_samples(model, recording.samples)
                trial = Trial(
                    Label((f"Learn this voice: {row}, before",)), recording.spans, estimates
                )
                yield trial
                shifted = [voice.apply(estimate, model.calibration) for estimate in estimates]
                yield replace(
                    trial, label=Label((f"Learn this voice: {row}, after",)), estimates=shifted
                )


def _learn_voice(model: Model, stage: Stage, clips: Sequence[Clip], room: Room) -> Voice:
    """A refused sample leaves the scores as they are."""
    sample = VoiceSample(model.calibration)
    recording = stage.play(stage.cycle_shuffled(clips), TALK_GAPS, room, _SAMPLE_SECONDS)
    for estimate in analyze_samples(model, recording.samples):
        sample.add(estimate)
    try:
        return sample.compute_voice()
    except VoiceRefused:
        return Voice((0.0,) * len(sample.scores))
