import json
import string

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamer.domain.causes import RECURRENCE_SECONDS
from streamer.protocol.catalogue import load_catalogue
from streamer.protocol.codec import DecodeError, decode, encode
from streamer.protocol.faults import FAULTS
from streamer.storage.durations import DURATION_KEYS
from tests.support.samples import JSON, SAMPLES


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample["type"])
def test_message_round_trips_with_unknown_fields(sample):
    extended = sample | {"urgency": "high", "more": {"deep": [1, None]}}
    assert json.loads(encode(decode(json.dumps(extended)))) == extended


def test_unknown_fields_of_a_nested_alert_are_kept():
    alert = next(sample for sample in SAMPLES if sample["type"] == "alert") | {"extra": 1, "new": 2}
    message = decode(json.dumps({"type": "open_alerts", "bed": "a", "alerts": [alert]}))
    assert json.loads(encode(message))["alerts"] == [alert]


@pytest.mark.parametrize(
    ("text", "expected"),
    [("\ud800x\udc00", "?x?"), ("😀\ud83d", "😀?"), ("\\ud800", "\\ud800"), ("\\\ud800", "\\?")],
    ids=range(4),
)
def test_only_unpaired_surrogates_are_replaced(text, expected):
    assert decode(json.dumps({"type": "error", "reason": text})).reason == expected


def test_unknown_message_type_round_trips():
    extended = {"type": "visit", "bed": "a", "to": "Ann"}
    assert json.loads(encode(decode(json.dumps(extended)))) == extended


@settings(max_examples=300)
@given(st.sampled_from(SAMPLES), st.data(), JSON)
def test_any_value_is_rejected_by_field_name_or_round_trips(sample, data, value):
    name = data.draw(st.sampled_from(sorted(sample)))
    try:
        message = decode(json.dumps(sample | {name: value}))
    except DecodeError as error:
        assert any(word in str(error) for word in (name, "JSON", "code"))
    else:
        assert decode(encode(message)) == message


def test_every_code_has_a_catalogue_entry_with_simple_placeholders():
    assert load_catalogue()["reasons"].keys() == {
        *FAULTS,
        *RECURRENCE_SECONDS,
        "test",
        "broker_silent",
        "button",
        "station_silent",
    }
    assert tuple(load_catalogue()["tones"]) == DURATION_KEYS
    for text in load_catalogue()["reasons"].values():
        for _, name, format_spec, conversion in string.Formatter().parse(text):
            assert name is None or (name.isalpha() and not format_spec and not conversion)
