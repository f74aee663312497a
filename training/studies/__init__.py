"""Published methods, evaluated by their papers' protocols and on unseen speakers.

A study's module defines `build_tables(corpora, seed)`, and optionally
`write_extras(table, runner, output_directory)`. No model from a study is shipped.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Study:
    description: str
    corpora: tuple[str, ...]  # The paper's, or their substitutes.
    module: str = ""  # By default, the study's name.
    videos: bool = False


STUDIES = {
    "thesis": Study(
        "Santos 2022: a small CNN on STFT, mel and MFCC, then a deeper one with TESS",
        ("ravdess", "tess"),
    ),
    "alink": Study(
        "The Alink tutorial: softmax regression, Conv1D and Conv2D on MFCC", ("ravdess", "emodb")
    ),
    "classic": Study(
        "Kim 2011: nearest class mean and an SVM on 20 MFCC, then across languages",
        ("emodb", "ravdess", "nemo"),
    ),
    "acrnn": Study(
        "Chen et al. 2018: CNN, LSTM and attention on log-mel with its deltas", ("emodb",)
    ),
    "multimodal": Study(
        "Face, voice and words from video, joined by attention",
        ("java-sed",),
        "multimodal.study",
        videos=True,
    ),
}
