import os
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest
from hypothesis import settings

from streamer.analysis import Model
from tests.support import sounds
from tests.support.camera import RtspServer
from tests.support.disks import SmallDisk
from tests.support.mock_services import MockServer
from tests.support.mosquitto import Mosquitto, TcpProxy
from tests.support.ntfy import NtfyServer
from tests.support.pulse import PulseServer
from tests.support.release import Release
from tests.support.servers import Server

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def isolate_data_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "xdg"))


@pytest.fixture(scope="session")
def model():
    return Model.load()


@pytest.fixture(scope="session")
def corpora():
    if not os.environ.get("TONEWATCH_CORPORA"):
        pytest.skip("TONEWATCH_CORPORA is not set")
    return Path(os.environ["TONEWATCH_CORPORA"])


@pytest.fixture
def speech_file(tmp_path):
    return sounds.write_wav(tmp_path / "speech.wav", sounds.synthesize_speech())


@pytest.fixture
def talk_file(tmp_path):
    """Longer than any test that plays it."""
    return sounds.write_wav(tmp_path / "talk.wav", sounds.synthesize_long_speech(120))


@pytest.fixture
def serve(tmp_path):
    with ExitStack() as stack:
        yield lambda *arguments, subdirectory="data", **options: stack.enter_context(
            Server(tmp_path / subdirectory, *arguments, **options)
        )


@pytest.fixture
def pulse():
    server = PulseServer()
    yield server
    server.close()


@pytest.fixture
def broker(tmp_path):
    server = Mosquitto(tmp_path)
    yield server
    server.stop()


@pytest.fixture
def ntfy(tmp_path):
    server = NtfyServer(tmp_path / "ntfy")
    yield server
    server.stop()


@pytest.fixture
def rtsp(tmp_path):
    server = RtspServer(tmp_path / "rtsp")
    yield server
    server.close()


@pytest.fixture
def mock_server():
    server = MockServer()
    yield server
    server.close()


@pytest.fixture
def broker_proxy(broker):
    proxy = TcpProxy(broker)
    yield proxy
    proxy.close()


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    return Release(tmp_path_factory.mktemp("release"))


@pytest.fixture
def small_disk(tmp_path):
    disk = SmallDisk(tmp_path / "disk")
    yield disk
    disk.unmount()


@pytest.fixture
def certificate(tmp_path):
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    request = (
        "req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=test "
        "-addext subjectAltName=IP:127.0.0.1"
    )
    subprocess.run(
        ["openssl", *request.split(), "-out", cert, "-keyout", key], check=True, capture_output=True
    )
    return cert, key
