"""Makes a run's int8 model and its metadata."""

import random
from pathlib import Path

import numpy as np

from streamer.analysis import Model
from streamer.analysis.estimate import Calibration
from streamer.bundled import get_bundled_path
from training.augment.windows import WindowMixer
from training.cache import load_audio
from training.data.features import make_mfcc
from training.exporting.calibrate import calibrate_model
from training.exporting.export import convert_network, make_metadata
from training.fitting.dataset import prepare_sources
from training.fitting.network import load_network
from training.fitting.recipe import Recipe
from training.run import Run, read_json, write_json

_RANGE_CLIP_COUNT, _RANGE_WINDOW_COUNT = 240, 256  # From which the int8 ranges are measured.
_NON_COMMERCIAL = {"ravdess", "nemo", "tess", "esc", "esc50", "emospeech", "emotiontts", "ased"}


def quantize(run: Run, data: list[Path], cache_directory: Path, name: str) -> Calibration:
    """The result has the alert rules of the shipped model, until `tune` fits its own."""
    record = run.read_record()
    run.refuse_old_format()
    train, mfcc = run.find_clips(data, "train"), make_mfcc()
    sample = random.Random(0).sample(train, min(len(train), _RANGE_CLIP_COUNT))
    sources = prepare_sources(
        load_audio(sample, cache_directory), mfcc, Recipe(takes=2), cache_directory
    )
    windows = WindowMixer(sources, mfcc).mix_batch(np.random.default_rng(0), _RANGE_WINDOW_COUNT)
    graph = convert_network(load_network(run.float_model), windows)
    is_restricted = _NON_COMMERCIAL & set(record["corpora"])
    fields = {
        "name": name,
        "corpora": record["corpora"],
        "licence": "That of the training data"
        + ", some of which is non-commercial" * bool(is_restricted),
        "decision": read_json(Run(get_bundled_path("models")).metadata)["decision"],
    }
    model = Model(graph, make_metadata(graph, mfcc, Calibration(), **fields))
    dev = load_audio(run.find_clips(data, "dev"), cache_directory)
    calibration = calibrate_model(model, dev, record["kept_calibration"])
    run.int8_model.write_bytes(graph)
    write_json(run.metadata, make_metadata(graph, mfcc, calibration, **fields))
    return calibration
