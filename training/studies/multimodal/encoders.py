"""Frozen, pretrained models that turn faces, sound and words into one vector per step."""

from functools import cache
from typing import Any

import numpy as np
import torch
import transformers

from streamer import SAMPLE_RATE
from streamer.arrays import FloatArray
from training.hub import translate_load_errors
from training.studies.multimodal import IMAGE_MODEL, SPEECH_MODEL, STEP_COUNT, TEXT_MODEL

SEGMENT_STEPS = 3  # A spectrogram segment spans its own video frame and both neighbours.
_IMAGENET_MEAN, _IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()


@torch.inference_mode()
def embed_faces(faces: list[FloatArray]) -> FloatArray:
    """Return each face's class token, and the mean patch tokens of its upper and lower half."""
    pixels = (np.stack(faces) / 255 - _IMAGENET_MEAN) / _IMAGENET_STD
    inputs = torch.tensor(pixels, dtype=torch.float32).permute(0, 3, 1, 2)
    tokens = _load_pretrained("AutoModel", IMAGE_MODEL)(inputs).last_hidden_state.numpy()
    halves = np.array_split(tokens[:, 1:], 2, axis=1)
    return np.hstack([tokens[:, 0], *(half.mean(axis=1) for half in halves)])


@torch.inference_mode()
def embed_audio(samples: FloatArray, seconds: float, transcribe: bool) -> tuple[FloatArray, str]:
    """Return the log-mel and Whisper features of overlapping segments, and the transcript."""
    processor = _load_pretrained("WhisperProcessor", SPEECH_MODEL)
    whisper = _load_pretrained("WhisperForConditionalGeneration", SPEECH_MODEL)
    normalized = samples * (0.5 / np.abs(samples).max())
    mel = processor(normalized, sampling_rate=SAMPLE_RATE, return_tensors="pt").input_features
    encoded = whisper.get_encoder()(mel, output_hidden_states=True)
    states = encoded.hidden_states[round(whisper.config.encoder_layers * 2 / 3)]
    row_count = max(round(seconds * 50), 1)
    feature_maps = mel[0].T[: 2 * row_count].numpy(), states[0, :row_count].numpy()
    segments = np.hstack([pool_rows(feature_map, SEGMENT_STEPS) for feature_map in feature_maps])
    if not transcribe:
        return segments, ""
    max_token_count = round(10 + 10 * seconds)  # Whisper can loop indefinitely.
    tokens = whisper.generate(
        encoder_outputs=encoded, task="transcribe", max_new_tokens=max_token_count
    )
    return segments, processor.decode(tokens[0], skip_special_tokens=True).strip()


@torch.inference_mode()
def embed_text(text: str) -> FloatArray:
    """Return BERT's token embeddings, pooled into `STEP_COUNT` steps."""
    tokens = _load_pretrained("AutoTokenizer", TEXT_MODEL)(
        text, truncation=True, return_tensors="pt"
    )
    return pool_rows(
        _load_pretrained("AutoModel", TEXT_MODEL)(**tokens).last_hidden_state[0, 1:-1].numpy(), 1
    )


def pool_rows(rows: FloatArray, span_steps: int) -> FloatArray:
    """Return, for each step, the mean of the rows within a window of `span_steps`."""
    centers = np.arange(STEP_COUNT) + 0.5
    starts = np.floor(np.maximum(centers - span_steps / 2, 0) * len(rows) / STEP_COUNT).astype(int)
    ends = np.ceil((centers + span_steps / 2) * len(rows) / STEP_COUNT).astype(int)
    return np.stack([rows[a:b].mean(axis=0) for a, b in zip(starts, ends, strict=True)])


@cache
def _load_pretrained(class_name: str, name: str) -> Any:
    with translate_load_errors(name):
        return getattr(transformers, class_name).from_pretrained(name)
