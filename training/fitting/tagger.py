"""YAMNet, a general sound tagger, as a teacher for the recordings that are not speech."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from scipy import signal

from streamer import SAMPLE_RATE
from streamer.arrays import FloatArray
from streamer.errors import TonewatchError
from training.augment.sources import TAG_COUNT
from training.cache import compute_by_clip
from training.data.activity import trim_silence
from training.data.clips import Clip

_PATCH_SHAPE, _CLASS_COUNT = (96, 64), 521
_FRAME_SAMPLES, _STRIDE_SAMPLES, _FFT_SIZE = 400, 160, 512
_PATCH_STRIDE = 48  # In the tagger's frames: FRAMES_PER_TAG_ROW of ours.
_SPEECH_CLASS = 0


def compute_tag_scores(
    tagger_path: Path,
    clips: Sequence[Clip],
    audio: Mapping[Clip, FloatArray],
    cache_directory: Path,
) -> list[FloatArray]:
    """Return each clip's (rows, classes) scores in 255ths. Row n is centred on 0.24 + 0.48 n s."""
    return compute_by_clip(
        cache_directory,
        "tags",
        clips,
        lambda shard: partial(_tag_recordings, tagger_path, [audio[clip] for clip in shard]),
        tagger_path,
    )


def select_tags(scores: Sequence[FloatArray]) -> list[FloatArray]:
    """Keep the `TAG_COUNT` classes that vary most, as probabilities."""
    columns = np.argsort(-np.concatenate(scores).std(axis=0), kind="stable")[:TAG_COUNT]
    return [(rows[:, columns] + np.float32(0.01)) / 255.02 for rows in scores]


def contains_speech(scores: FloatArray) -> bool:
    return bool(scores[:, _SPEECH_CLASS].max() > 0.8 * 255)


def _tag_recordings(tagger_path: Path, recordings: Sequence[FloatArray]) -> list[FloatArray]:
    from ai_edge_litert.interpreter import Interpreter

    try:
        interpreter = Interpreter(str(tagger_path), num_threads=1)
    except ValueError as error:
        raise TonewatchError(f"{tagger_path}: not a TFLite model ({error})") from error
    interpreter.allocate_tensors()
    source, target = interpreter.get_input_details()[0], interpreter.get_output_details()[0]
    if (*source["shape"], *target["shape"]) != (1, *_PATCH_SHAPE, 1, _CLASS_COUNT):
        raise TonewatchError(
            f"{tagger_path}: expected YAMNet with an input of {_PATCH_SHAPE} log-mel values and "
            f"{_CLASS_COUNT} outputs, got {source['shape']} and {target['shape']}"
        )

    def tag_patch(patch: FloatArray) -> FloatArray:
        interpreter.set_tensor(source["index"], patch[None])
        interpreter.invoke()
        scores: FloatArray = np.rint(interpreter.get_tensor(target["index"])[0] * 255)
        return scores.astype(np.uint8)

    mel = _make_mel_matrix()
    return [np.stack([*map(tag_patch, _make_patches(trim_silence(s), mel))]) for s in recordings]


def _make_mel_matrix() -> FloatArray:
    import librosa

    mel: FloatArray = librosa.filters.mel(
        sr=SAMPLE_RATE,
        n_fft=_FFT_SIZE,
        n_mels=_PATCH_SHAPE[1],
        fmin=125,
        fmax=7500,
        htk=True,
        norm=None,
    ).T
    return mel


def _make_patches(samples: FloatArray, mel: FloatArray) -> list[FloatArray]:
    stride = _PATCH_STRIDE * _STRIDE_SAMPLES
    patch_count = max(round(len(samples) / stride), 1)
    scaled = samples * (0.5 / (np.abs(samples).max() + 1e-9))
    padded = np.pad(scaled, (stride // 2, 2 * stride))
    frames = np.lib.stride_tricks.sliding_window_view(padded, _FRAME_SAMPLES)[::_STRIDE_SAMPLES]
    spectrum = np.abs(np.fft.rfft(frames * signal.get_window("hann", _FRAME_SAMPLES), _FFT_SIZE))
    log_mel = np.log(spectrum @ mel + 0.001).astype(np.float32)
    return [log_mel[index * _PATCH_STRIDE :][: _PATCH_SHAPE[0]] for index in range(patch_count)]
