"""How long each tone lasted, as the summary and the spreadsheet both count it."""

from streamer.domain.modes import MODES
from streamer.protocol.messages import OFF_HOURS
from streamer.protocol.tone import TONES, VOICE_TONES

LOGGED_MODES = (*MODES, "snoozed", OFF_HOURS)  # The events that start and end a period.
DURATION_KEYS = (*TONES, OFF_HOURS)


def split_milliseconds(
    tone_index: int, milliseconds: int, voice_milliseconds: int
) -> dict[str, int]:
    """Return milliseconds by tone. A second with a voice has its tone, but may be partly quiet.

    Time outside the monitoring hours is stored as `paused`, with its length in
    `voice_milliseconds`, because release 0.2 would reject a new tone as damage after a rollback.
    """
    if (tone := TONES[tone_index]) == "paused":
        return {tone: milliseconds - voice_milliseconds, OFF_HOURS: voice_milliseconds}
    if tone not in VOICE_TONES:
        return {tone: milliseconds}
    return {tone: voice_milliseconds, "quiet": milliseconds - voice_milliseconds}
