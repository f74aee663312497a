"""A labelled recording, and what its label means for training."""

from dataclasses import dataclass
from pathlib import Path

from streamer.analysis.labels import EMOTIONS

SPLITS = ("train", "dev", "test", "study")
KINDS = ("speech", "talk", "wordless", "cough", "none", "broadcast", "response")
VOICE_KINDS = ("speech", "talk", "wordless")

_LABELS_BY_GROUP = {
    "cry": "pain distress fear sadness anger moan cry sob",
    "infant": "baby_cry",
    "scream": "scream",
    "laugh": "amusement laughing elation triumph",
    "sigh": "relief neutral sigh yawn contentment serenity confusion",
    "ambiguous": "disgust surprise_negative",
}
# The group of each label of a wordless clip. See augment/groups.py.
WORDLESS_LABELS = {
    label: group for group, labels in _LABELS_BY_GROUP.items() for label in labels.split()
}
_DISTRESS_BY_GROUP = {"cry": 1, "infant": 1, "scream": 1, "ambiguous": 0.5, "laugh": 0, "sigh": 0}

_CORPUS_KINDS = {"emogator": "wordless", "librispeech": "talk", "responses": "response"}
_NOISE_CORPORA = ("background", "coughs", "esc", "music", "office", "snoring")
_SPEECH_SPELLINGS = {
    "anger": "angry",
    "fear": "fearful",
    "happiness": "happy",
    "sadness": "sad",
    "disgusted": "disgust",
    "surprise": "surprised",
    "ps": "surprised",
    "boredom": "bored",
}
_WORDLESS_SPELLINGS = {
    "angry": "anger",
    "fearful": "fear",
    "sad": "sadness",
    "happy": "amusement",
    "laugh": "laughing",
    "crying": "cry",
    "groan": "moan",
}


@dataclass(frozen=True)
class Clip:
    path: Path
    corpus: str
    speaker: str
    label: str
    split: str = ""
    sex: str = ""
    age: int | None = None
    fold: str = ""  # Of a study's cross-validation.
    stated_kind: str = ""  # From a manifest's `kind` column.

    @property
    def kind(self) -> str:
        """One of KINDS, or `other` for speech with an emotion that we lack."""
        kind = self.stated_kind or get_default_kind(self.corpus, self.label)
        return "other" if kind == "speech" and self.label not in EMOTIONS else kind

    @property
    def name(self) -> str:
        """Identifies the clip on any machine, and in any audio format."""
        return f"{self.corpus}/{self.speaker}/{self.label}/{self.path.stem}"

    @property
    def person(self) -> tuple[str, str]:
        """Corpora reuse speaker numbers, so a person is a speaker within a corpus."""
        return self.corpus, self.speaker.casefold()

    @property
    def distress(self) -> float:
        """For a wordless clip: 1 for distress, 0 for none, and 0.5 for what may be either."""
        return _DISTRESS_BY_GROUP[WORDLESS_LABELS[self.label]]


def get_default_kind(corpus: str, label: str) -> str:
    """Return the kind of a clip whose manifest states none."""
    if corpus in _CORPUS_KINDS:
        return _CORPUS_KINDS[corpus]
    if label in ("cough", "talk", "none"):
        return label
    if label == "baby_cry":
        return "wordless"
    return "none" if corpus in _NOISE_CORPORA else "speech"


def normalize_label(label: str, corpus: str, stated_kind: str = "") -> str:
    """Return the canonical spelling of `label`."""
    label = label.strip().lower()
    wordless = (stated_kind or get_default_kind(corpus, label)) == "wordless"
    return (_WORDLESS_SPELLINGS if wordless else _SPEECH_SPELLINGS).get(label, label)
