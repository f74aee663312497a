"""The real commands as processes, and clients for them."""

import json
import os
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from urllib.parse import urlencode

from websockets.sync.client import connect

TONEWATCH = [sys.executable, "-m", "streamer"]
# Code for `get_patched_command`: `learn_voice` raises a scream alert without the model.
SCREAM_CUE = """
from streamer.domain.bed import Bed
from streamer.rules import Finding
scream = Finding("scream", 1, 1.0, -10, 30)
Bed.start_learning = lambda bed: bed.alerts.advance_time(2) + bed.alerts.report_distress(scream)
"""


def run_tonewatch(*arguments, **options):
    command = [*TONEWATCH, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, **options)


def parse_json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def get_error_line(result):
    """Return the one line of a command that failed cleanly."""
    assert result.returncode == 1, result
    (line,) = result.stderr.splitlines()
    return line


def get_free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_until(predicate, seconds=15):
    deadline = time.monotonic() + seconds
    while not (result := predicate()):
        assert time.monotonic() < deadline, f"not within {seconds} s"
        time.sleep(0.05)
    return result


def get_slow_analysis_command(action):
    """Return a command line whose analyzer runs `action` once, after 2 s of audio."""
    return get_patched_command(
        "import time; from streamer.analysis import Analyzer\n"
        "feed = Analyzer.feed\n"
        "def once(self, block):\n"
        "    if self.offset > 2:\n"
        f"        Analyzer.feed = feed; {action}\n"
        "    return feed(self, block)\n"
        "Analyzer.feed = once"
    )


def get_patched_command(code):
    """Return a command line that runs `code`, and then Tonewatch."""
    return [
        sys.executable,
        "-c",
        f"{code}\nfrom streamer.cli import main\nraise SystemExit(main())",
    ]


class Client:
    def __init__(self, url, **options):
        self.socket = connect(url, max_queue=None, proxy=None, **options).__enter__()
        self.messages = []

    def send(self, kind, **fields):
        self.socket.send(json.dumps({"type": kind, **fields}))

    def wait_for(self, kind, /, timeout_seconds=15, **fields):
        """Return the next message of this type that has these fields."""
        deadline = time.monotonic() + timeout_seconds
        while True:
            message = json.loads(self.socket.recv(max(deadline - time.monotonic(), 0)))
            self.messages.append(message)
            if message["type"] == kind and fields.items() <= message.items():
                return message

    def receive_for(self, seconds):
        start = len(self.messages)
        try:
            self.wait_for("nothing", seconds)
        except TimeoutError:
            return self.messages[start:]

    def get_messages(self, kind):
        return [message for message in self.messages if message["type"] == kind]


class Server:
    def __init__(
        self,
        directory,
        *arguments,
        command="serve",
        program=TONEWATCH,
        env=None,
        settings="",
        port=0,
        cwd=None,
    ):
        self.directory, self._opened = directory, []
        if settings:
            directory.mkdir(parents=True, exist_ok=True)
            (directory / "settings.toml").write_text(settings)
        self.process = subprocess.Popen(
            [*program, command, "--port", str(port), "--data-dir", directory, *map(str, arguments)],
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
            cwd=cwd,
            env=os.environ | (env or {}),
        )
        line = self.process.stdout.readline()
        assert line.startswith("Tonewatch is at"), line
        self.port = int(line.strip(" /\n").rpartition(":")[2])
        self.url, self.ws = (f"{scheme}://127.0.0.1:{self.port}" for scheme in ("http", "ws"))

    def connect_client(self, path="/ws", **options):
        self._opened.append(client := Client(self.ws + path, **options))
        return client

    def connect_sender(self, bed, rate=16000, **options):
        return self.connect_client(f"/ingest?{urlencode({'bed': bed, 'rate': rate})}", **options)

    def connect_stalled_client(self, path="/ws"):
        """Return a socket that has requested a WebSocket and will never read."""
        connection = socket.socket()
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 1024)
        connection.connect(("127.0.0.1", self.port))
        connection.sendall(
            f"GET {path} HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\n".encode()
            + b"Upgrade: websocket\r\n"
            b"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n"
        )
        return connection

    def get(self, path, **headers):
        """Return the status, the body and the headers."""
        try:
            response = urllib.request.urlopen(
                urllib.request.Request(self.url + path, headers=headers), timeout=30
            )
        except urllib.error.HTTPError as error:
            response = error
        with response:
            return response.status, response.read().decode(), response.headers

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()
        for client in self._opened:
            client.socket.close_socket()

    def stop(self):
        self.process.terminate()
        return self.process.wait(10)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
