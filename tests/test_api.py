import doctest
from importlib import resources

import pytest

from streamer import api
from tests.support.calls import synthesize_calls, synthesize_talk_then_calls
from tests.support.servers import parse_json_lines, run_tonewatch
from tests.support.sounds import synthesize_long_speech, synthesize_speech, write_wav


def test_doctest_passes_and_the_package_is_typed():
    failed, attempted = doctest.testmod(api)
    assert (failed, attempted > 0) == (0, True)
    assert resources.files("streamer").joinpath("py.typed").is_file()


def test_flush_emits_the_open_bout():
    listener = api.Listener()
    messages = listener.feed(synthesize_long_speech(6))
    assert not [item for item in messages if isinstance(item, api.Heard)]
    bouts = [item.what for item in listener.flush() if isinstance(item, api.Heard)]
    assert "talk" in bouts
    assert listener.summary().bouts == dict.fromkeys(bouts, 1)


@pytest.mark.parametrize("setting", [{"sensitivity": "loud"}, {"port": 1}, {"coughs": True}])
def test_invalid_setting_is_named(setting):
    with pytest.raises(api.TonewatchError, match=next(iter(setting))):
        api.Listener(**setting)


def test_visitors_or_tv_can_be_turned_on_and_off(model):
    listener = api.Listener(model=model, visitors=True)
    messages = listener.feed(synthesize_talk_then_calls())
    assert not [item for item in messages if isinstance(item, api.Alert)]
    listener.set_visitors(False)
    messages = listener.feed(synthesize_calls(4)) + listener.flush()
    assert "held_back" in [item.event for item in messages if isinstance(item, api.Event)]
    assert [item.cause for item in messages if isinstance(item, api.Alert)] == ["calling"]


def test_a_learnt_voice_shifts_the_scores_as_in_analyze(model, tmp_path):
    talk, speech = synthesize_long_speech(35), synthesize_speech()
    summaries = []
    for voice in None, api.learn_voice(talk, model=model):
        listener = api.Listener(model=model, voice=voice)
        listener.feed(speech)
        listener.flush()
        summaries.append(listener.summary().probabilities)
    files = write_wav(tmp_path / "a.wav", speech), "--voice", write_wav(tmp_path / "b.wav", talk)
    result = run_tonewatch("analyze", *files, "--summary", "--format", "jsonl")
    assert summaries[0] != summaries[1] == parse_json_lines(result.stdout)[0]["probabilities"]


def test_an_unusable_voice_is_refused_with_the_reason(model):
    with pytest.raises(api.TonewatchError, match="under 15 s"):
        api.learn_voice(synthesize_speech(), model=model)
    with pytest.raises(api.TonewatchError, match="learn_voice"):
        api.Listener(model=model, voice="talk.wav")
