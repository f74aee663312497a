"""The standalone pages for signing in, trusting the authority, and an unreachable bed."""

import functools
import hashlib
import re
from http import HTTPStatus
from importlib.resources import files
from pathlib import Path
from string import Template
from urllib.parse import parse_qs

from websockets.http11 import Response

from streamer.bundled import get_bundled_path
from streamer.protocol.catalogue import load_catalogue
from streamer.server.responses import create_response
from streamer.system.tls import read_authority_der


def get_authority_response(directory: Path, path: str, language: str) -> Response | None:
    """These routes need no token: they hold no secret, and a phone's installer has no cookie."""
    if path not in ("/trust", "/tonewatch.crt") or not (der := read_authority_der(directory)):
        return None
    if path == "/tonewatch.crt":
        return create_response(der, "application/x-x509-ca-cert")
    fingerprint = hashlib.sha256(der).digest().hex(" ").upper()
    return _render_page("trust.html", HTTPStatus.OK, language, fingerprint=fingerprint)


def render_sign_in(has_failed: bool, language: str) -> Response:
    hidden = "" if has_failed else "hidden"
    return _render_page("sign-in.html", HTTPStatus.UNAUTHORIZED, language, hidden=hidden)


def render_unavailable(reason: str, language: str) -> Response:
    status = HTTPStatus.SERVICE_UNAVAILABLE
    return _render_page("unavailable.html", status, language, reason=_escape_html(reason))


def extract_token(pasted_text: str) -> str:
    """Accept a bare token or a pairing link, even one that a terminal has wrapped."""
    text = "".join(pasted_text.split())
    return parse_qs(text.partition("?")[2]).get("token", [text])[0]


def _escape_html(text: str) -> str:
    import html  # Its entity table is large, and these pages are rarely used.

    return html.escape(text, quote=False)


def _render_page(name: str, status: HTTPStatus, language: str, **values: str) -> Response:
    for code, text in load_catalogue(language)["pairing"].items():
        values[code] = re.sub("`(.*?)`", r"<code>\1</code>", _escape_html(text))
    style, content = _read_style(), Template(_read_resource(name)).substitute(values)
    frame = Template(_read_resource("frame.html"))
    page = frame.substitute(style=style, content=content, language=language)
    return create_response(page, "text/html", status, style)


@functools.cache
def _read_style() -> str:
    shared_style = (get_bundled_path("web") / "chart.css").read_text("utf-8")
    return shared_style + _read_resource("pairing.css")


@functools.cache
def _read_resource(name: str) -> str:
    return (files("streamer.server") / "pages" / name).read_text("utf-8")
