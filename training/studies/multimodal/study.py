"""Each modality, each pair, and all three with and without attention, on unseen actors."""

from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np

from training.studies.design import Corpora, Examples, FitTask, Fold, Method, Table
from training.studies.multimodal import MODALITIES
from training.studies.multimodal.classifier import VideoClassifier, plot_attention
from training.studies.multimodal.embedding import embed_video
from training.studies.multimodal.network import make_learner
from training.studies.multimodal.video import read_frame_times
from training.studies.protocols import UNSEEN_SPEAKERS_PROTOCOL, make_speaker_folds
from training.studies.report import ReportExtras
from training.studies.runner import Runner

MODALITY_SUBSETS = [
    modalities for size in (1, 2, 3) for modalities in combinations(MODALITIES, size)
]


def build_tables(corpora: Corpora, seed: int) -> list[Table]:
    clips = [clip for corpus_clips in corpora.values() for clip in corpus_clips]
    for clip in clips:  # Reject an invalid file before minutes of embedding.
        read_frame_times(clip.path)
    names = {"+".join(modalities): modalities for modalities in MODALITY_SUBSETS}
    methods = [
        Method(
            name,
            embed_video,
            make_learner(modalities, True),
            baseline="" if name == "voice" else "voice",
        )
        for name, modalities in names.items()
    ]
    full_method = methods.pop()
    methods += [
        replace(full_method, published="precision 57, recall 58, on its own corpus"),
        Method(
            "no-attention", embed_video, make_learner(MODALITIES, False), baseline=full_method.name
        ),
    ]
    # No epoch is selected and actors are few, so none is held out for validation.
    folds = [Fold(f.train + f.validation, [], f.test) for f in make_speaker_folds(clips, seed)]
    return [Table(" with ".join(corpora), clips, methods, {UNSEEN_SPEAKERS_PROTOCOL: folds})]


def write_extras(table: Table, runner: Runner, output_directory: Path) -> ReportExtras:
    """Train on every actor, for `--label`, and plot that model's attention for one clip."""
    embeddings = runner.load_features(embed_video, [clip.path for clip in table.clips])
    missing_counts = {
        m: sum(m not in embedding.vectors for embedding in embeddings) for m in MODALITIES
    }
    remark = ", ".join(f"{name} {count}" for name, count in missing_counts.items())
    result = ReportExtras([f"Clips that lack a modality: {remark}."])
    models, method_names = {}, {method.name for method in table.methods}
    labels = np.array([table.classes.index(clip.label) for clip in table.clips])
    for modalities in MODALITY_SUBSETS:
        if "+".join(modalities) in method_names and all(
            missing_counts[m] < len(embeddings) for m in modalities
        ):
            training_set, validation_set = (
                Examples(embeddings[:n], labels[:n], labels[:0]) for n in (None, 0)
            )
            # The checkpoint is not deleted, so that a second run skips this training.
            checkpoint = runner.get_checkpoint_path("+".join(modalities), table)
            task = FitTask(
                training_set,
                validation_set,
                len(table.classes),
                runner.seed,
                runner.epochs,
                checkpoint,
            )
            models[modalities] = make_learner(modalities, True).train(task)[0]
    if models:
        (classifier := VideoClassifier(table.classes, models)).save(output_directory)
        example_index = max(range(len(embeddings)), key=lambda row: len(embeddings[row].vectors))
        if classifier.select_modalities(embeddings[example_index]):
            plot_attention(
                classifier.classify(embeddings[example_index]), output_directory / "attention.png"
            )
            clip = table.clips[example_index]
            caption = f"Attention in {clip.path.name} ({clip.label}), a clip it was trained on"
            result.figures["attention.png"] = caption
    return result
