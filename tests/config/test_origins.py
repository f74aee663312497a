import pytest

from streamer.config.origins import normalize_origin
from streamer.errors import TonewatchError


@pytest.mark.parametrize(
    ("site", "origin"),
    [
        (" HTTPS://Desk.Local:443/ward?x ", "https://desk.local"),
        ("http://10.0.0.2:8123/", "http://10.0.0.2:8123"),
        ("http://[fd00::4]:443", "http://[fd00::4]:443"),
        ("https://estação.lan", "https://xn--estao-dra1a.lan"),
    ],
)
def test_url_is_normalized_to_a_browser_origin(site, origin):
    assert normalize_origin(site) == origin


@pytest.mark.parametrize("site", ["*", "null", "desk:80", "https://*.lan", "http://a:b", "http://"])
def test_invalid_origin_is_rejected(site):
    with pytest.raises(TonewatchError, match="not one site"):
        normalize_origin(site)
