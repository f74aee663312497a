import pytest

from tests.support.servers import get_error_line, run_tonewatch

URL = "rtsp://carer:hunter2@127.0.0.1:1/stream"


@pytest.mark.parametrize("arguments", [[URL], ["night.wav", "--labels", URL]])
def test_a_url_is_rejected_without_printing_its_password(tmp_path, arguments):
    error_line = get_error_line(run_tonewatch("evaluate", *arguments, cwd=tmp_path))
    assert "a URL is not a file" in error_line
    assert "hunter2" not in error_line
