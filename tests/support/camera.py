"""A real RTSP server on loopback, and live streams that are encoded in real time."""

import contextlib
import json
import re
import socket
import subprocess
import threading
import time
from fractions import Fraction
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import av
import numpy as np
import soxr

from streamer.audio.files import read_file
from tests.support.programs import require_program
from tests.support.servers import get_free_port, wait_until
from tests.support.sounds import RATE, create_noise

PASSWORD = "hunter2secret"
CODEC_RATES = {"pcm_alaw": 8000, "pcm_mulaw": 8000, "aac": 16_000, "libopus": 48_000}
_PACKET_SECONDS = 0.02
_PACKETS_PER_PICTURE = 10


def load_screams(corpora):
    """Return recorded screams, between which the room is quiet."""
    parts = []
    for number in range(4):
        parts += [create_noise(2), read_file(corpora / "screams" / f"scream-{number}.opus")]
    return np.concatenate(parts)


def check_alert_survives_restart(serve, rtsp, samples, codec):
    """Expect an alert, a fault when `rtsp` is killed, and a new alert once it is back."""
    url = rtsp.publish("room", samples, codec, has_video=True)
    client = (server := serve("--input", url)).connect_client()
    first = client.wait_for("alert", 40, kind="distress")
    rtsp.kill()
    client.wait_for("status", 3, state="fault", source="stream")
    client.send("new_patient")
    client.wait_for("alert", id=first["id"], state="cleared")
    rtsp.start()
    rtsp.publish("room", samples, codec, has_video=True)
    client.wait_for("status", 10, state="listening")
    assert client.wait_for("alert", 40, kind="distress", state="raised")["id"] != first["id"]
    assert "2 tracks" not in "".join(re.findall("is reading.*", rtsp.log_path.read_text()))
    check_password_is_hidden(server, client)


def check_password_is_hidden(server, client):
    texts = [json.dumps(client.messages)]
    texts += [server.get(path)[1] for path in ("/settings", "/metrics", "/healthz")]
    assert PASSWORD not in "".join(texts)
    for path in server.directory.iterdir():
        assert path.name == "settings.toml" or PASSWORD.encode() not in path.read_bytes(), path


def encode_live(output, samples, codec, stop_event, has_video=False, lead_seconds=0, rate=None):
    """Mux `samples` in a loop into `output`, `lead_seconds` ahead of real time.

    If `codec` is None, there is no audio track.
    """
    rate = rate or CODEC_RATES.get(codec, RATE)
    samples, size = soxr.resample(samples, RATE, rate), round(rate * _PACKET_SECONDS)
    if has_video:
        video = output.add_stream("libx264", 5, {"tune": "zerolatency", "g": "5"})
        video.cctx.width = video.cctx.height = 64
    if codec:
        audio = output.add_stream(codec, rate=rate, layout="mono")
    output.start_encoding()
    started_at = time.monotonic() - lead_seconds
    for index in range(10**9):
        if stop_event.wait(started_at + index * _PACKET_SECONDS - time.monotonic()):
            return
        block = samples.take(range(index * size, (index + 1) * size), mode="wrap")
        frame = av.AudioFrame.from_ndarray(block[None], format="flt", layout="mono")
        frame.sample_rate, frame.pts, frame.time_base = rate, index * size, Fraction(1, rate)
        if codec:
            output.mux(audio.encode(frame))
        if has_video and index % _PACKETS_PER_PICTURE == 0:
            picture = av.VideoFrame.from_ndarray(np.full((64, 64, 3), index % 256, np.uint8))
            picture.pts = index // _PACKETS_PER_PICTURE
            output.mux(video.encode(picture))


class RtspServer:
    """mediamtx, which lets only the user `carer` with `PASSWORD` read."""

    def __init__(self, directory, certificate=None):
        self._program = require_program("mediamtx", "script/test installs it with micromamba")
        directory.mkdir(parents=True, exist_ok=True)
        self._config = directory / "mediamtx.yml"
        self.port, self.tls_port = get_free_port(), get_free_port()
        config = dict.fromkeys(("rtmp", "hls", "webrtc", "srt"), False) | {
            "rtspAddress": f"127.0.0.1:{self.port}",
            "rtspTransports": ["tcp"],
            "authInternalUsers": [
                {"user": "any", "permissions": [{"action": "publish"}]},
                {"user": "carer", "pass": PASSWORD, "permissions": [{"action": "read"}]},
            ],
            "paths": {"all_others": {}},
        }
        if certificate:
            config |= dict(
                zip(("rtspServerCert", "rtspServerKey"), map(str, certificate), strict=True)
            )
            config |= {"rtspEncryption": "optional", "rtspsAddress": f"127.0.0.1:{self.tls_port}"}
        self._config.write_text(json.dumps(config))
        self.log_path, self._stop_events = directory / "mediamtx.log", {}
        self.start()

    def start(self):
        with self.log_path.open("a") as log:
            self.process = subprocess.Popen([self._program, self._config], stdout=log)
        wait_until(self._is_listening)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def close(self):
        for stop_event in self._stop_events.values():
            stop_event.set()
        self.kill()

    def get_url(self, path, password=PASSWORD):
        return f"rtsp://carer:{password}@127.0.0.1:{self.port}/{path}"

    def publish(self, path, samples, codec="pcm_alaw", **options):
        """Publish until the server is killed or `path` is published again. Return its URL."""
        if path in self._stop_events:
            self._stop_events[path].set()
        stop_event = self._stop_events[path] = threading.Event()

        def count_announcements():
            return self.log_path.read_text().count(f"[path {path}] stream is available")

        def run():
            url = f"rtsp://127.0.0.1:{self.port}/{path}"
            with (
                contextlib.suppress(av.FFmpegError),
                av.open(url, "w", "rtsp", container_options={"rtsp_transport": "tcp"}) as output,
            ):
                encode_live(output, samples, codec, stop_event, **options)

        previous_count = count_announcements()
        threading.Thread(target=run, daemon=True).start()
        wait_until(lambda: count_announcements() > previous_count)
        return self.get_url(path)

    def _is_listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


@contextlib.contextmanager
def serve_http(write_body, status=200, headers=None):
    """Yield the URL of a server that calls `write_body(file, stop_event)` for each request."""
    stop_event = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(status)
            for name, value in (headers or {}).items():
                self.send_header(name, value)
            self.end_headers()
            with contextlib.suppress(OSError, av.FFmpegError):
                write_body(self.wfile, stop_event)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://carer:{PASSWORD}@127.0.0.1:{server.server_port}/audio"
        finally:
            stop_event.set()
            server.shutdown()


def serve_live_http(samples, container, codec, **options):
    def write_body(file, stop_event):
        muxer_options = {"flush_packets": "1", "max_delay": "100000"}
        muxer_options |= {"page_duration": "100000"} if container == "ogg" else {}
        with av.open(file, "w", container, container_options=muxer_options) as output:
            encode_live(output, samples, codec, stop_event, **options)

    return serve_http(write_body)
