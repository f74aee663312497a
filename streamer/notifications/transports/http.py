"""httpx2 requests that follow no redirects, and whose errors and logs never contain the URL."""

import asyncio
import logging
import os
import socket
import ssl
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from email.utils import parsedate_to_datetime
from urllib.request import getproxies, proxy_bypass

import anyio
import httpx2

from streamer.notifications.transports.base import (
    SEND_TIMEOUT_SECONDS,
    DeliveryError,
    create_timeout_error,
    describe_status,
)
from streamer.protocol.details import classify_error
from streamer.system.tls import create_client_context

MAX_RETRY_AFTER_SECONDS = 3600
MAX_LINE_LENGTH = 1 << 17
TLS_CONTEXT = create_client_context(None)
_HEADERS = {"User-Agent": "tonewatch", "Content-Type": "application/json"}

type Credentials = tuple[str, str] | None

logging.getLogger("httpx2").disabled = True  # It logs the URL of every request.
# These trigger the libraries' lazy imports, which would otherwise delay the first alert.
anyio.get_available_backends()
httpx2.AsyncHTTPTransport(verify=TLS_CONTEXT)


async def send_request(
    method: str, url: str, body: str | None = None, auth: Credentials = None
) -> None:
    """Raise `DeliveryError` unless the status is 2xx. The response body is not read."""
    async with _open_response(method, url, auth, body):
        pass


async def read_lines(
    url: str, on_line: Callable[[str], None], read_timeout: float, auth: Credentials = None
) -> None:
    """Pass each line of a streaming response to `on_line`."""
    async with _open_response("GET", url, auth, read_timeout=read_timeout) as response:
        async for line in response.aiter_lines(MAX_LINE_LENGTH):
            on_line(line)


@asynccontextmanager
async def _open_response(
    method: str,
    url: str,
    auth: Credentials,
    body: str | None = None,
    read_timeout: float | None = None,
) -> AsyncIterator[httpx2.Response]:
    # One client per request: requests are rare, and a pooled connection may be dead by the next.
    timeouts = httpx2.Timeout(None, read=read_timeout)
    try:
        parsed_url = httpx2.URL(url)
        if not 0 <= (parsed_url.port or 0) <= 65_535:  # httpx2 would raise an OverflowError.
            raise ValueError("port out of range")
        proxy = _get_proxy(parsed_url)
        async with (
            asyncio.timeout(SEND_TIMEOUT_SECONDS) as header_timeout,
            httpx2.AsyncClient(verify=TLS_CONTEXT, proxy=proxy, trust_env=False) as client,
            client.stream(
                method, url, content=body, auth=auth, headers=_HEADERS, timeout=timeouts
            ) as response,
        ):
            header_timeout.reschedule(None)
            if not response.is_success:
                retry_after = _parse_retry_after(response.headers.get("Retry-After", ""))
                status = response.status_code
                raise DeliveryError(*describe_status(status), retry_after, status)
            yield response
    except (httpx2.HTTPError, httpx2.InvalidURL, OSError, ValueError) as error:
        raise _convert_error(error) from None  # `error` may contain the URL.


def _get_proxy(url: httpx2.URL) -> str | None:
    """With `trust_env`, a SOCKS proxy in the environment would fail even for an exempt host."""
    proxy = None if proxy_bypass(url.netloc.decode()) else getproxies().get(url.scheme)
    if proxy and not proxy.lower().startswith(("http://", "https://")):
        raise DeliveryError("bad_proxy", "the proxy's address must start with http:// or https://")
    return proxy


def _convert_error(error: BaseException | None) -> DeliveryError:
    match error:
        case TimeoutError() | httpx2.TimeoutException():
            return create_timeout_error()
        case httpx2.DecodingError():
            return DeliveryError("bad_response", "its answer is too long, or unreadable")
        case ssl.SSLCertVerificationError():
            return DeliveryError(classify_error(error), "its certificate is not trusted")
        case ssl.SSLError():
            return DeliveryError(classify_error(error), "it does not speak TLS")
        case socket.gaierror():
            return DeliveryError(classify_error(error), "its name cannot be looked up")
        case OSError(errno=int(errno)):
            return DeliveryError(classify_error(error), os.strerror(errno).lower())
        case ValueError() | httpx2.InvalidURL():
            return DeliveryError("bad_address", "its address cannot be used")
        case ExceptionGroup(exceptions=[first_error, *_]):  # One per IP address of the host.
            return _convert_error(first_error)
        case Exception():
            return _convert_error(error.__cause__ or error.__context__)
    return DeliveryError("connection_failed", "the connection failed")


def _parse_retry_after(header: str) -> float:
    """Return the delay in seconds. `header` is a number of seconds or an HTTP date."""
    try:
        if header.isdecimal():
            return min(float(header), MAX_RETRY_AFTER_SECONDS)
        delay = parsedate_to_datetime(header).timestamp() - time.time()
    except ValueError, OverflowError:
        return 0
    return min(max(delay, 0), MAX_RETRY_AFTER_SECONDS)
