"""`study multimodal --label`: one line of JSON for each video."""

import json
from collections.abc import Sequence
from pathlib import Path

from streamer.cli.running import print_error
from streamer.errors import TonewatchError
from training.studies.multimodal import MODEL_FILE


def label_videos(run_directory: Path, videos: Sequence[Path], plot: Path | None) -> int:
    """Report and skip each video that cannot be classified. Return the exit status."""
    if not (run_directory / MODEL_FILE).is_file():
        raise TonewatchError(
            f"{run_directory}: no {MODEL_FILE}; run the study first, or name its --out"
        )
    if plot and (len(videos) > 1 or plot.suffix.lower() != ".png"):
        raise TonewatchError("--plot takes the name of a .png file, for one video")

    from training.studies.multimodal.classifier import VideoClassifier, plot_attention
    from training.studies.multimodal.embedding import embed_video

    classifier, exit_status = VideoClassifier.load(run_directory), 0
    for video in videos:
        try:
            if not classifier.select_modalities(embedding := embed_video(video)):
                cause = (
                    f"only {' and '.join(embedding.vectors)}, which this model was not trained on"
                )
                raise TonewatchError(
                    f"{video}: {cause if embedding.vectors else 'no face and no sound'}"
                )
        except TonewatchError as error:
            print_error(error, "tonewatch-train")
            exit_status = 1
            continue
        prediction = classifier.classify(embedding)
        record = {
            "file": str(video),
            "emotion": prediction.label,
            "probabilities": {name: round(p, 3) for name, p in prediction.probabilities.items()},
            "used": prediction.used_modalities,
            "missing": prediction.missing_modalities,
            "transcript": embedding.transcript if "words" in embedding.vectors else None,
        }
        print(json.dumps(record, ensure_ascii=False), flush=True)
        if plot:
            plot_attention(prediction, plot)
    return exit_status
