"""Normalises a URL to the form of a browser's Origin header."""

import re
from contextlib import suppress
from urllib.parse import urlsplit

from streamer.errors import TonewatchError

_DEFAULT_PORTS = {"http": 80, "https": 443}


def normalize_origin(site: str) -> str:
    """Drop any path, because the same-origin policy ignores it."""
    with suppress(ValueError):
        url = urlsplit(site.strip())
        host = (url.hostname or "").encode("idna").decode()
        if url.scheme in _DEFAULT_PORTS and re.fullmatch(r"[\w.:-]+", host):
            port = "" if url.port in (None, _DEFAULT_PORTS[url.scheme]) else f":{url.port}"
            return f"{url.scheme}://{f'[{host}]' if ':' in host else host}{port}"
    raise TonewatchError(f"{site!r} is not one site, such as https://desk.local:8123")
