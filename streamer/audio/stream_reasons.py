"""Why a network stream delivers no audio. No text quotes the URL, as it may hold a password."""

from streamer.audio.reasons import Reason

UNREACHABLE = Reason(
    "stream_unreachable", "The camera cannot be reached. Check its address, power and network."
)
STALLED = Reason(
    "stream_stalled", "The camera has stopped sending audio. Check its power and its network."
)
WRONG_PASSWORD = Reason("stream_password", "The camera refuses the user name or the password.")
NOT_FOUND = Reason("stream_not_found", "The camera has no stream with audio at this address.")
NO_AUDIO = Reason("stream_no_audio", "The camera's stream has no audio. Turn its microphone on.")
NOT_LIVE = Reason("stream_not_live", "This address gives a recording, not a live stream.")
UNREADABLE = Reason(
    "stream_unreadable",
    "This address gives no audio that can be read. Choose a stream with G.711, AAC or Opus.",
)
UNTRUSTED = Reason(
    "stream_certificate",
    "No secure connection to the camera can be made. Check its name, and that this machine trusts "
    "its certificate.",
)
REMOVED = Reason("stream_removed", "This bed's camera was removed.")
