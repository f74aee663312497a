"""Cameras in real time, against mediamtx. It needs TONEWATCH_CORPORA for the alerts."""

import signal
import subprocess
import time
from contextlib import closing

import numpy as np
import pytest

from tests.benchmarks import speed
from tests.support.camera import (
    CODEC_RATES,
    PASSWORD,
    RtspServer,
    check_alert_survives_restart,
    check_password_is_hidden,
    load_screams,
    serve_live_http,
)
from tests.support.servers import TONEWATCH, run_tonewatch
from tests.support.sounds import RATE, create_noise, synthesize_speech


def wait_for_detail_code(client, bed="local", timeout_seconds=15):
    status = client.wait_for("status", timeout_seconds, bed=bed, state="fault")
    return status["problems"][0]["values"]["detail_code"]


@pytest.mark.parametrize("codec", CODEC_RATES)
def test_alert_before_and_after_a_server_restart(serve, rtsp, corpora, codec):
    check_alert_survives_restart(serve, rtsp, load_screams(corpora), codec)


@pytest.mark.parametrize(
    ("container", "codec"), [("wav", "pcm_mulaw"), ("mpegts", "aac"), ("ogg", "libopus")]
)
def test_alert_over_http(serve, corpora, container, codec):
    has_video = container == "mpegts"
    with serve_live_http(load_screams(corpora), container, codec, has_video=has_video) as url:
        client = serve("--input", url).connect_client()
        client.wait_for("alert", 40, kind="distress")
    client.wait_for("status", 3, state="fault")


def test_audio_from_a_stall_is_not_reported(serve, rtsp, corpora):
    samples = np.concatenate([create_noise(8), load_screams(corpora)[: 8 * RATE], create_noise(60)])
    client = serve("--input", rtsp.get_url("room")).connect_client()
    assert wait_for_detail_code(client) == "stream_not_found"
    rtsp.publish("room", samples)
    started_at = time.monotonic()
    client.wait_for("estimate", 7, seq=3)
    rtsp.process.send_signal(signal.SIGSTOP)
    stopped_at = time.monotonic()
    assert wait_for_detail_code(client, timeout_seconds=3) == "stream_stalled"
    print(f"\na stall is a fault after {time.monotonic() - stopped_at:.1f} s")
    client.receive_for(started_at + 18 - time.monotonic())
    rtsp.process.send_signal(signal.SIGCONT)  # It now relays the screams that it had buffered.
    client.receive_for(3)
    rtsp.publish("room", create_noise(60))
    client.receive_for(8)
    assert client.get_messages("status")[-1]["state"] == "listening"
    assert max(estimate["level_db"] for estimate in client.get_messages("estimate")) < -50


@pytest.mark.parametrize("codec", CODEC_RATES)
def test_a_noise_gate_stops_being_a_fault(serve, rtsp, codec):
    samples = np.zeros(60 * RATE, np.float32)
    for start in 12, 16, 20:
        samples[start * RATE : (start + 2) * RATE] = synthesize_speech()[: 2 * RATE]
    url = rtsp.publish("room", samples, codec)
    client = serve("--input", url, settings="dead_input_seconds = 3").connect_client()
    client.wait_for("alert", cause="dead_input")
    client.wait_for("status", state="listening")
    assert not [m for m in client.receive_for(20) if m.get("state") == "fault"]


def test_several_beds_from_the_settings_and_the_page(serve, rtsp):
    mum, dad = (rtsp.publish(path, create_noise(5)) for path in ("mum", "dad"))
    server = serve(settings=f'bed = "Mum"\n[beds.Mum]\ninput = "{mum}"\n')
    client = server.connect_client()
    client.wait_for("estimate", bed="Mum")
    client.send("set_input", name="Dad", values={"input": rtsp.get_url("dad", PASSWORD + "x")})
    assert wait_for_detail_code(client, "Dad") == "stream_password"
    client.send("set_input", name="Dad", values={"input": dad.replace("hunter", "hunt%65r")})
    client.wait_for("status", bed="Dad", state="listening", source="stream")
    client.send("set_monitor", values={"bed": "Mother"})
    client.wait_for("estimate", bed="Mother")
    check_password_is_hidden(server, client)
    assert server.stop() == 0
    client = serve().connect_client()
    for bed in "Mother", "Dad":
        client.wait_for("estimate", bed=bed)
    assert {status["bed"] for status in client.get_messages("status")} == {"Mother", "Dad"}


def test_send_relays_a_camera(serve, rtsp, corpora):
    url = rtsp.publish("room", load_screams(corpora), "aac")
    client = (server := serve("--no-microphone")).connect_client()
    command = [*TONEWATCH, "send", server.ws, "--bed", "Mum", "--input", url]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as sender:
        try:
            client.wait_for("alert", 40, kind="distress")
            rtsp.kill()
            client.wait_for("status", 3, state="fault")
            rtsp.start()
            rtsp.publish("room", create_noise(5), "aac")
            client.wait_for("status", state="listening")
        finally:
            sender.terminate()
        log = sender.stderr.read()
    assert "camera" in log
    assert PASSWORD not in log


def test_doctor_listens_to_the_camera(rtsp, tmp_path):
    url = rtsp.publish("room", synthesize_speech())
    (tmp_path / "settings.toml").write_text(f'[beds.local]\ninput = "{url}"\n')
    output = run_tonewatch("doctor", "--data-dir", tmp_path, "--port", 0).stdout
    assert f"'rtsp://127.0.0.1:{rtsp.port}' delivers" in output
    assert PASSWORD not in output


def test_rtsps_checks_the_certificate(serve, tmp_path, certificate):
    with closing(RtspServer(tmp_path / "rtsp", certificate)) as rtsp:
        rtsp.publish("room", create_noise(5))
        url = f"rtsps://carer:{PASSWORD}@127.0.0.1:{rtsp.tls_port}/room"
        assert wait_for_detail_code(serve("--input", url).connect_client()) == "stream_certificate"
        env = {"SSL_CERT_FILE": str(certificate[0])}
        serve("--input", url, subdirectory="trusting", env=env).connect_client().wait_for(
            "estimate"
        )


@pytest.mark.parametrize("codec", ["pcm_alaw", "aac", "libopus"])
def test_a_quiet_room_costs_at_most_twice_the_microphone(serve, rtsp, tmp_path, codec):
    samples, seconds = create_noise(60), 24
    camera = serve("--input", rtsp.publish("room", samples, codec, has_video=True))
    with speed.serve_from_microphone(tmp_path / "microphone", samples) as microphone:
        microphone.connect_client().wait_for("estimate")
        camera_ms, microphone_ms = speed.measure_live_cpu(camera, microphone.process, seconds)
    print(f"\n{codec}: {camera_ms:.1f} ms of CPU a second, against {microphone_ms:.1f}")
    assert camera_ms <= 2 * microphone_ms


if __name__ == "__main__":
    raise SystemExit(pytest.main(["-qs", __file__]))
