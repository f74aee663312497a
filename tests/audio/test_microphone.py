"""Faults of the virtual microphone, as a client of the real server sees them."""

import signal
import time
from pathlib import Path

import numpy as np
import pytest
import soxr

from streamer.analysis import Analyzer, Summary
from streamer.audio.devices import _strip_card_number
from tests.support.servers import get_error_line, get_patched_command, run_tonewatch
from tests.support.sounds import (
    RATE,
    create_noise,
    synthesize_long_speech,
    synthesize_speech,
    to_pcm,
)

# The virtual device accepts any rate. Many USB microphones do not.
ONLY_48K = """
import sounddevice as sd
check, query = sd.check_input_settings, sd.query_devices
def only_48k(samplerate, **options):
    if samplerate != 48000:
        raise sd.PortAudioError("Invalid sample rate")
    check(samplerate=samplerate, **options)
sd.check_input_settings = only_48k
rate = {"default_samplerate": 48000}
sd.query_devices = lambda *a, **k: query(*a, **k) if a or k else [d | rate for d in query()]
"""
RESUME_CHOOSES_BEDSIDE = """
from streamer.pipeline.beds import BedManager
BedManager.execute = lambda beds, *_: beds.primary_source.select_device("bedside")
"""
NO_PORTAUDIO = "import ctypes.util; ctypes.util.find_library = lambda name: None"


def start_monitor(pulse, serve, *arguments, **options):
    pulse.play_noise()
    client = serve(*arguments, env=pulse.env, **options).connect_client()
    client.wait_for("estimate")
    return client


def test_a_48_khz_device_with_the_voice_on_one_side(pulse, serve, model):
    pulse.start(48000, 2)
    client = serve(env=pulse.env, program=get_patched_command(ONLY_48K)).connect_client()
    client.wait_for("estimate")
    right = soxr.resample(np.concatenate([synthesize_speech(), create_noise(1)]), RATE, 48000)
    pulse.play(np.stack([np.zeros_like(right), right], axis=1), rate=48000).wait()
    live = [m for m in client.receive_for(0.5) if m.get("sound") == "speech"]
    offline = [
        e
        for e in Analyzer(model).feed(np.concatenate([synthesize_speech(), create_noise(1)]))
        if e.sound == "speech"
    ]
    assert len(live) == pytest.approx(len(offline), abs=3)
    assert np.median([m["level_db"] for m in live]) == pytest.approx(
        np.median([e.level_db for e in offline]), abs=2.5
    )
    assert np.mean([m["distress"] for m in live]) == pytest.approx(
        Summary(offline).distress, abs=0.15
    )


def test_exact_zeros_are_a_fault_that_clears_by_itself(pulse, serve):
    pulse.start()
    client = serve(env=pulse.env).connect_client()
    client.wait_for("estimate")
    assert "noise gate" in client.wait_for("status", 10, state="fault")["reason"]
    alert = client.wait_for("alert", kind="technical", state="raised")
    assert {estimate["sound"] for estimate in client.get_messages("estimate")} == {"none"}
    pulse.play_noise()
    client.wait_for("status", state="listening")
    client.wait_for("alert", id=alert["id"], state="cleared")


@pytest.mark.parametrize("fault", ["dies", "suspended", "frozen"])
def test_a_stopped_source_is_a_fault_until_it_returns(pulse, serve, fault):
    pulse.start()
    client = start_monitor(pulse, serve)
    stop, resume = {
        "dies": (pulse.stop, lambda: (pulse.start(), pulse.play_noise())),
        "suspended": [lambda on=on: pulse.run_pactl("suspend-sink", "mic", on) for on in "10"],
        "frozen": [
            lambda s=s: pulse.process.send_signal(s) for s in (signal.SIGSTOP, signal.SIGCONT)
        ],
    }[fault]
    stop()
    client.wait_for("status", 3, state="fault")
    message_types = [message["type"] for message in client.receive_for(5)]
    assert message_types.count("heartbeat") >= 2
    assert "estimate" not in message_types
    resumed_at = time.monotonic()
    resume()
    client.wait_for("status", 10, state="listening")
    estimate_count = sum(message["type"] == "estimate" for message in client.receive_for(2))
    assert 0 < estimate_count * 0.32 < time.monotonic() - resumed_at + 1, "stale audio was analysed"


def test_a_microphone_that_appears_later_is_opened(pulse, serve):
    client = serve(env=pulse.env).connect_client()
    assert "--input FILE" in client.wait_for("status", state="fault")["reason"]
    pulse.start()
    pulse.play_noise()
    client.wait_for("status", 10, state="listening")


def test_a_named_device_is_never_replaced_by_another(pulse, serve):
    module = pulse.start()
    pulse.add_sink("other_room")
    pulse.play(synthesize_long_speech(60), "other_room")
    client = start_monitor(pulse, serve, "--device", "BEDSIDE")
    pulse.run_pactl("unload-module", module)
    client.wait_for("status", 3, state="fault")
    assert not [message for message in client.receive_for(4) if message["type"] == "estimate"]
    pulse.add_sink("mic")
    pulse.play_noise()
    client.wait_for("status", 10, state="listening")


def test_a_default_that_is_moved_is_a_fault_until_it_returns_or_is_accepted(pulse, serve):
    module = pulse.start()
    pulse.add_sink("other_room")
    pulse.play(synthesize_long_speech(60), "other_room")
    pulse.run_pactl("set-default-source", "mic.monitor")
    pulse.play_noise()
    server = serve(env=pulse.env)
    (client := server.connect_client()).wait_for("estimate")
    client.send("accept_microphone")
    assert "no other microphone" in client.wait_for("error")["reason"]
    pulse.run_pactl("set-default-source", "other_room.monitor")
    alert = client.wait_for("alert", cause="microphone_changed")
    pulse.run_pactl("set-default-source", "mic.monitor")
    client.wait_for("alert", id=alert["id"], state="cleared")
    pulse.run_pactl("unload-module", module)
    client.wait_for("alert", cause="microphone_changed", state="raised")
    server.stop()
    client = serve(env=pulse.env).connect_client()
    assert client.wait_for("status")["state"] == "fault"
    assert "estimate" not in [message["type"] for message in client.receive_for(2)]
    client.send("accept_microphone")
    client.wait_for("alert", cause="microphone_changed", state="cleared")
    client.wait_for("estimate", sound="speech")


def test_a_name_that_once_worked_is_retried_after_a_restart(pulse, serve):
    pulse.start()
    server = serve("--device", "bedside", env=pulse.env)
    server.connect_client().wait_for("estimate")
    server.stop()
    pulse.stop()
    assert (
        "bedside"
        in serve("--device", "bedside", env=pulse.env)
        .connect_client()
        .wait_for("status", state="fault")["reason"]
    )


def test_an_unknown_device_is_refused(pulse):
    pulse.start()
    assert "bedside" in run_tonewatch("devices", env=pulse.env).stdout
    assert "'nonesuch'" in get_error_line(
        run_tonewatch("serve", "--device", "nonesuch", env=pulse.env)
    )


def test_the_monitor_stops_while_the_sound_server_is_frozen(pulse, serve):
    pulse.start()
    server = serve(env=pulse.env)
    server.connect_client().wait_for("estimate")
    pulse.process.send_signal(signal.SIGSTOP)
    assert server.stop() == 0


def test_without_portaudio_the_monitor_serves_and_names_the_package(serve):
    status = (
        serve(program=get_patched_command(NO_PORTAUDIO))
        .connect_client()
        .wait_for("status", state="fault")
    )
    assert "apt install libportaudio2" in status["reason"]


def test_card_numbers_are_not_part_of_a_name():
    assert _strip_card_number("USB Mic: Audio (hw:1,0)") == _strip_card_number(
        "USB Mic: Audio (hw:3,0)"
    )
    assert _strip_card_number("USB Mic: Audio (hw:1,0)") != _strip_card_number(
        "USB Mic: Audio (hw:1,1)"
    )


def test_a_sender_replaces_a_missing_microphone_until_it_disconnects(pulse, serve):
    server = serve(env=pulse.env)
    client = server.connect_client()
    client.wait_for("status", state="fault")
    (sender := server.connect_sender("local")).socket.send(to_pcm(create_noise(2)).tobytes())
    assert client.wait_for("status", state="listening")["source"] == "network"
    sender.socket.close()
    assert client.wait_for("status", source="microphone")["state"] == "fault"
    pulse.start()
    pulse.play_noise()
    client.wait_for("status", 30, state="listening", source="microphone")
    client.wait_for("estimate")
    offsets = [message["offset"] for message in client.get_messages("estimate")]
    assert offsets == sorted(offsets)


def test_the_microphone_can_be_changed_at_runtime(pulse, serve):
    pulse.start()
    pulse.add_sink("empty")
    pulse.run_pactl("set-default-source", "empty.monitor")
    pulse.play_noise()
    server = serve(env=pulse.env, program=get_patched_command(RESUME_CHOOSES_BEDSIDE))
    client = server.connect_client()
    client.wait_for("status", 20, state="fault")
    client.send("resume")
    client.wait_for("status", 20, state="listening")


def test_listening_loads_no_ffmpeg(pulse, serve):
    pulse.start()
    server = serve(env=pulse.env)
    server.connect_client().wait_for("estimate")
    assert "libavcodec" not in Path(f"/proc/{server.process.pid}/maps").read_text()
