"""Embeds one video with the frozen encoders."""

from dataclasses import dataclass
from pathlib import Path

from streamer.analysis import Model
from streamer.arrays import FloatArray
from training.simulation.scene import analyze_samples
from training.studies.multimodal.faces import crop_faces
from training.studies.multimodal.video import read_video


@dataclass(frozen=True)
class VideoEmbedding:
    vectors: dict[str, FloatArray]  # (STEP_COUNT, width) for each modality that the clip has.
    transcript: str
    seconds: float


def embed_video(path: Path) -> VideoEmbedding:
    video = read_video(path)

    # Imported after validation, because PyTorch takes seconds to load.
    from training.studies.multimodal import encoders

    vectors, transcript = {}, ""
    if faces := crop_faces(video.images):
        vectors["face"] = encoders.embed_faces(faces)
    if len(video.samples):
        vectors["voice"], transcript = encoders.embed_audio(
            video.samples, video.seconds, _contains_speech(video.samples)
        )
    if any(character.isalnum() for character in transcript):
        vectors["words"] = encoders.embed_text(transcript)
    return VideoEmbedding(vectors, transcript, video.seconds)


def _contains_speech(samples: FloatArray) -> bool:
    """Use the bedside model, because Whisper transcribes noise as words."""
    return any(estimate.sound == "speech" for estimate in analyze_samples(Model.load(), samples))
