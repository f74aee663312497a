"""The commands with a camera. tests/benchmarks/cameras.py has the other codecs and faults."""

import pytest

from tests.support.camera import PASSWORD, check_alert_survives_restart, load_screams
from tests.support.servers import get_error_line, run_tonewatch


def test_a_scream_over_rtsp_alerts_before_and_after_a_server_restart(serve, rtsp, corpora):
    check_alert_survives_restart(serve, rtsp, load_screams(corpora), "pcm_alaw")


@pytest.mark.parametrize(
    "command",
    [
        "serve --port 0 --input rtmp://carer:{}@127.0.0.1/audio",
        "serve --port 0 --device rtsp://carer:{}@127.0.0.1/audio",
        "send ws://127.0.0.1 --bed Mum --input rtsp://carer:{}#1@127.0.0.1/audio",
        "analyze http://127.0.0.1/audio?password={}",
    ],
)
def test_a_misplaced_or_invalid_url_is_refused_without_its_password(command):
    line = get_error_line(run_tonewatch(*command.format(PASSWORD).split()))
    assert "URL" in line
    assert PASSWORD not in line


@pytest.mark.parametrize(
    "arguments",
    [
        ("serve", "rtsp://carer:{} 1@127.0.0.1/audio"),
        ("serve", "--inptu=http://127.0.0.1/audio?password={}"),
        ("serve", "--port", "rtsp://carer:{}\\@127.0.0.1/audio"),
        ("serve", "--port", "0", "--input", "carer:{}@127.0.0.1/audio"),
    ],
)
def test_an_error_that_quotes_an_argument_omits_its_password(arguments):
    result = run_tonewatch(*(argument.format(PASSWORD) for argument in arguments))
    assert result.returncode != 0
    assert "127.0.0.1" in result.stderr
    assert PASSWORD not in result.stdout + result.stderr
