"""The single label of a hop, shared by the history, the page and Home Assistant."""

from streamer.analysis.labels import EMOTIONS

VOICE_TONES = ("unsure", "wordless", "wordless_distress", *EMOTIONS)
# The history stores a tone by its index, so only append to this.
TONES = ("quiet", "paused", "fault", *VOICE_TONES)


def get_tone(sound: str, emotion: str | None, distress: float | None) -> str:
    if sound == "none":
        return "quiet"
    if sound == "wordless":
        return "wordless_distress" if (distress or 0) >= 0.5 else "wordless"
    return emotion if emotion in EMOTIONS else "unsure"
