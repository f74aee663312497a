"""Builds HTTP responses with the common security headers."""

import asyncio
import base64
import gzip
import hashlib
from http import HTTPStatus

from websockets.datastructures import Headers
from websockets.http11 import Response

_CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src {}; img-src 'self'; connect-src 'self'; "
    "manifest-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
)
_BINARY_TYPES = ("image/png", "application/x-x509-ca-cert")
_MIN_COMPRESSED_BYTES = 1 << 20


class HttpError(Exception):
    def __init__(self, status: HTTPStatus, reason: str) -> None:
        super().__init__(reason)
        self.status = status


def create_response(
    body: str | bytes,
    media_type: str = "text/plain",
    status: HTTPStatus = HTTPStatus.OK,
    inline_style: str | None = None,
) -> Response:
    """`inline_style` is the style sheet of a self-contained page, which is allowed by its hash."""
    data = body.encode(errors="replace") if isinstance(body, str) else body
    style_source = "self"
    if inline_style is not None:
        digest = hashlib.sha256(inline_style.encode()).digest()
        style_source = f"sha256-{base64.b64encode(digest).decode()}"
    headers = {
        "Content-Type": media_type + "; charset=utf-8" * (media_type not in _BINARY_TYPES),
        "Content-Length": str(len(data)),
        "Connection": "close",
        "Cache-Control": "no-store",
        "Content-Security-Policy": _CONTENT_SECURITY_POLICY.format(f"'{style_source}'"),
        "Cross-Origin-Resource-Policy": "same-origin",
        "Referrer-Policy": "same-origin",
        "X-Content-Type-Options": "nosniff",
    }
    return Response(status.value, status.phrase, Headers(headers), data)


async def compress_large_body(response: Response, request_headers: Headers) -> None:
    """Compress on a thread, because websockets then writes the whole body on the event loop."""
    encodings = ",".join(request_headers.get_all("Accept-Encoding")).replace(" ", "").split(",")
    if len(response.body) >= _MIN_COMPRESSED_BYTES and "gzip" in encodings:
        response.body = await asyncio.to_thread(gzip.compress, response.body, 1)
        del response.headers["Content-Length"]
        response.headers["Content-Length"] = str(len(response.body))
        response.headers["Content-Encoding"] = "gzip"
