"""Measures whether face and text features improve on audio alone."""

MODALITIES = ("face", "voice", "words")
STEP_COUNT = 20
IMAGE_MODEL = "facebook/dinov2-small"
SPEECH_MODEL = "openai/whisper-base"
TEXT_MODEL = "google-bert/bert-base-multilingual-cased"
EMBEDDING_WIDTHS = {"face": 3 * 384, "voice": 80 + 512, "words": 768}
MODEL_FILE = "model.npz"
