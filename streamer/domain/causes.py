"""The distress causes. Each also needs its sentences in the catalogue, under the same code."""

from streamer.protocol.messages import SMOKE_ALARM

EPISODE_GAP_SECONDS = 60.0

# An acknowledged alert is raised again when its cause recurs after at least this many seconds
# without it. For a scream or a loud noise, that is every new occurrence.
RECURRENCE_SECONDS = {
    SMOKE_ALARM: 30.0,
    "speech": 20.0,
    "crying": 20.0,
    "scream": 1.0,
    "calling": 20.0,
    "coughing": 20.0,
    "noise": 1.0,
    "voice": EPISODE_GAP_SECONDS,  # The carer who responds will speak too.
}
