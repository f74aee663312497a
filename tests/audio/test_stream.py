"""Network streams as a source. The slow checks are in tests/benchmarks/cameras.py."""

import math
from contextlib import closing, contextmanager
from fractions import Fraction

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamer.analysis import Analyzer
from streamer.audio import comfort_noise
from streamer.audio import stream_reasons as reasons
from streamer.audio.backlog import MAX_AGE_SECONDS, BacklogDetector
from streamer.audio.comfort_noise import ComfortNoise
from streamer.audio.stream import StreamSource
from streamer.audio.stream_decoder import decode_blocks
from streamer.config.stream_urls import check_stream_url, redact_url
from tests.support import camera
from tests.support.camera import serve_http, serve_live_http
from tests.support.servers import get_free_port, wait_until
from tests.support.sounds import RATE, create_noise, write_wav

HOP = 0.32


@contextmanager
def open_source(url):
    (source := StreamSource(url)).start()
    try:
        wait_until(lambda: source.error or source.rings)
        yield source
    finally:
        source.stop()


def test_the_initial_burst_of_an_http_stream_is_dropped(monkeypatch):
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{get_free_port()}")  # It must be ignored.
    monkeypatch.setenv("no_proxy", "")
    old_then_new = np.concatenate([create_noise(9, 0.3), create_noise(20, 0.003)])
    with (
        serve_live_http(old_then_new, "mpegts", "aac", has_video=True, lead_seconds=10) as url,
        open_source(url) as source,
    ):
        assert source.error is None
        wait_until(lambda: source.rings[0].unread_frames)
        assert 0.001 < source.rings[0].read(RATE, 10)[0].std() < 0.005


@pytest.mark.parametrize(
    ("status", "body", "expected"),
    [
        (401, b"", reasons.WRONG_PASSWORD),
        (404, b"", reasons.NOT_FOUND),
        (200, b"<html>Sign in</html>", reasons.UNREADABLE),
        (200, b"ffconcat version 1.0\nfile 'file:{path}'\n", reasons.UNREADABLE),
        (200, b"#EXTM3U\n#EXT-X-TARGETDURATION:5\n#EXTINF:5,\nfile:{path}\n", reasons.UNREADABLE),
        (302, b"", reasons.UNREADABLE),
        (200, None, reasons.NOT_LIVE),
    ],
)
def test_an_address_without_live_audio_is_a_named_fault(tmp_path, status, body, expected):
    path = write_wav(tmp_path / "recording.wav", create_noise(5))
    body = path.read_bytes() if body is None else body.replace(b"{path}", bytes(path))
    headers = {"Content-Length": len(body), "Location": path.as_uri()}
    with (
        serve_http(lambda file, _: file.write(body), status, headers) as url,
        open_source(url) as source,
    ):
        assert (source.error, list(source.rings)) == (expected, [])


def test_a_closed_port_is_unreachable():
    with open_source(f"rtsp://127.0.0.1:{get_free_port()}/audio") as source:
        assert source.error == reasons.UNREACHABLE


def test_a_video_only_rtsp_stream_has_no_audio(rtsp):
    with open_source(rtsp.publish("room", create_noise(1), None, has_video=True)) as source:
        assert source.error == reasons.NO_AUDIO


def test_a_password_may_contain_brackets(tmp_path, monkeypatch):
    monkeypatch.setattr(camera, "PASSWORD", password := "a[b]c@]")
    with closing(camera.RtspServer(tmp_path)) as rtsp:
        rtsp.publish("room", create_noise(1))
        with open_source(check_stream_url(rtsp.get_url("room", password))) as source:
            assert source.error is None
    assert redact_url(check_stream_url("rtsp://carer:[a@[::1]:554/")) == "rtsp://[::1]:554"


def test_missing_packets_become_silence(tmp_path):
    with av.open(path := tmp_path / "gaps.mka", "w") as output:
        stream = output.add_stream("pcm_s16le", rate=RATE, layout="mono")
        for start in range(0, 10 * RATE, RATE // 2):
            frame = av.AudioFrame.from_ndarray(np.full((1, 320), 999, np.int16), layout="mono")
            frame.sample_rate, frame.pts, frame.time_base = RATE, start, Fraction(1, RATE)
            output.mux(stream.encode(frame))
    with av.open(path) as container:
        blocks, received_fractions = zip(*decode_blocks(container, 2.5), strict=True)
    assert received_fractions == tuple(np.count_nonzero(block) / len(block) for block in blocks)
    samples = np.concatenate(blocks)
    assert np.flatnonzero(samples)[::320].tolist() == list(range(0, len(samples), RATE // 2))
    assert len(samples) > 9 * RATE


@given(
    burst_seconds=st.floats(0, 60),
    clock_rate=st.floats(0.998, 1.002),
    stalls=st.dictionaries(st.integers(210, 400), st.floats(0, 10), max_size=3),
)
def test_only_old_blocks_are_dropped(burst_seconds, clock_rate, stalls):
    detector, arrived_at = BacklogDetector(), 0.0
    for index in range(1, 500):
        captured_at = index * HOP / clock_rate - burst_seconds
        arrived_at = max(arrived_at, captured_at + stalls.get(index, 0)) + 0.001
        is_accepted = detector.measure_age(index * HOP, arrived_at) <= MAX_AGE_SECONDS
        if arrived_at - captured_at > MAX_AGE_SECONDS + HOP:
            assert not is_accepted
        elif arrived_at - captured_at < 1 and arrived_at > 1.5:
            assert is_accepted


@given(speed=st.floats(1.1, 20), backlog_seconds=st.floats(0, 60))
def test_a_backlog_is_dropped_at_any_delivery_speed(speed, backlog_seconds):
    detector = BacklogDetector()
    for index in range(1, 2200):
        captured_at = index * HOP - backlog_seconds
        arrived_at = max(index * HOP / speed, captured_at)
        if detector.measure_age(index * HOP, arrived_at) <= MAX_AGE_SECONDS:
            break
    assert arrived_at - captured_at <= MAX_AGE_SECONDS


@given(chunk_seconds=st.floats(0.02, 1), delays=st.lists(st.floats(0, 0.3), min_size=12))
def test_jitter_and_chunked_delivery_are_no_backlog(chunk_seconds, delays):
    detector, arrived_at = BacklogDetector(), 0.0
    for index, delay in enumerate(delays * 2, 1):
        sent_at = math.ceil(index * HOP / chunk_seconds) * chunk_seconds
        arrived_at = max(arrived_at, sent_at + delay)
        detector.measure_age(index * HOP, arrived_at)
    assert detector.is_live


def test_a_slow_camera_clock_never_looks_like_a_backlog():
    detector = BacklogDetector()
    ages = [detector.measure_age(index * HOP, index * HOP * 1.003) for index in range(100_000)]
    assert max(ages[5:]) <= 0


GATE_CYCLES = (2, 1) * comfort_noise.MIN_GATE_CYCLES


def get_final_fault(*segments, idle=0.0):
    """Return the last signal fault of alternating seconds of silence and sound."""
    noise, analyzer = ComfortNoise(), Analyzer()
    analyzer.enable_inference(False)
    for index, seconds in enumerate(segments):
        length = round(seconds / HOP)
        samples = create_noise(length * HOP, 0.01 * (index % 2)) + np.float32(idle)
        for block in samples.reshape(length, -1, 1):
            (estimate,) = analyzer.feed(noise.process_block(block))
    return estimate.signal_fault


@pytest.mark.parametrize("idle", [0, 8 / 32768], ids=["zeros", "A-law"])
def test_the_silence_of_a_noise_gate_is_no_fault(idle):
    assert get_final_fault(*GATE_CYCLES, 60, idle=idle) is None
    assert get_final_fault(*GATE_CYCLES, 2, 60, 20, idle=idle) is None


@pytest.mark.parametrize(
    "segments",
    [(5,), (HOP, 5, 5), (2, 40, 5), (*(2, HOP) * 4, 5), (HOP, 6, 1.4, 5, 5)],
    ids=["muted at the start", "muted later", "unmuted and muted", "clicks", "one dropout"],
)
def test_a_muted_camera_stays_a_fault(segments):
    assert get_final_fault(*segments) == "dead_input"


def test_a_gate_that_never_opens_again_becomes_a_fault(monkeypatch):
    monkeypatch.setattr(comfort_noise, "MAX_SILENCE_SECONDS", 10)
    assert get_final_fault(*GATE_CYCLES, 12) == "dead_input"


def test_unbroken_sound_clears_the_gate(monkeypatch):
    monkeypatch.setattr(comfort_noise, "MAX_UNBROKEN_SOUND_SECONDS", 35)
    assert get_final_fault(*GATE_CYCLES, 2, 40, 5) == "dead_input"


def test_dropouts_between_long_sounds_do_not_accumulate():
    assert get_final_fault(*(2, 1, 2, 35) * 3, 2, 1, 5) == "dead_input"


@pytest.mark.parametrize(("received_fraction", "expected"), [(0, False), (1, True)])
def test_only_received_silence_is_evidence_of_a_gate(received_fraction, expected):
    noise, sound = ComfortNoise(), create_noise(HOP, 0.01)[:, None]
    for block, fraction in ([(sound * 0, received_fraction)] * 5 + [(sound, 1)] * 5) * 6:
        noise.process_block(block, fraction)
    assert noise.has_gate == expected
