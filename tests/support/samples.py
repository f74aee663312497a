"""A sample of each bed message type, and a strategy for arbitrary JSON values."""

import json

from hypothesis import strategies as st

from streamer.protocol.codec import encode
from tests.support.estimates import DEAD, SAD, SUSTAINED_SECONDS
from tests.support.scripted import ScriptedBed

_SCRIPT = ScriptedBed().feed_audio(SUSTAINED_SECONDS, **SAD).feed_audio(61).feed_audio(9, **DEAD)
SAMPLES = [json.loads(encode(m)) for m in _SCRIPT.messages if m.type != "estimate"]
SAMPLES.append(json.loads(encode(_SCRIPT.messages[1])))
JSON = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text() | st.just("\ud800"),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=3,
)
