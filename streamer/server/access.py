"""Authenticates HTTP requests by token, and checks their origin."""

import contextlib
import hmac
import ipaddress
import logging
from http import HTTPStatus
from urllib.parse import urlsplit

from websockets.datastructures import Headers

from streamer.config.settings import Settings
from streamer.errors import TonewatchError
from streamer.pipeline.faults import ActiveFaults
from streamer.protocol.catalogue import format_reason
from streamer.protocol.details import describe_error
from streamer.server.responses import HttpError
from streamer.server.tokens import CONTROL, FILE_NAME, TokenHolder, load_tokens, read_tokens
from streamer.text import escape_line

log = logging.getLogger(__name__)

LOOPBACK_USER = TokenHolder(CONTROL, token="")  # A server on loopback needs no token.


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class AccessControl:
    def __init__(self, settings: Settings, has_tls: bool, faults: ActiveFaults) -> None:
        self._directory, self._allowed_origins = settings.data_dir, settings.allowed_origins
        self._has_tls, self._is_loopback, self._faults = has_tls, is_loopback(settings.host), faults
        self._file_version: tuple[int, ...] | None = None
        self._holders: tuple[TokenHolder, ...] = (LOOPBACK_USER,) if self._is_loopback else ()
        try:
            self._holders = self._holders or load_tokens(self._directory).holders
        except (TonewatchError, OSError) as error:  # Nobody can sign in, but alerts are still sent.
            faults.set_fault("tokens", values := describe_error(error) | {"error": str(error)})
            log.error("%s", escape_line(format_reason("tokens", values)))

    def get_holders(self) -> tuple[TokenHolder, ...]:
        """Reload the tokens file if it has changed. An unreadable file revokes nothing."""
        if not self._is_loopback:
            with contextlib.suppress(TonewatchError, OSError):
                status = (self._directory / FILE_NAME).stat()
                version = status.st_ino, status.st_ctime_ns, status.st_size
                if version != self._file_version:
                    self._holders = read_tokens(self._directory).holders
                    self._file_version = version
                    self._faults.set_fault("tokens", None)
        return self._holders

    def check_origin(self, headers: Headers) -> None:
        """Reject cross-origin requests and DNS rebinding."""
        hosts = headers.get_all("Host")
        try:
            name = urlsplit(f"//{hosts[0]}").hostname if len(hosts) == 1 else None
        except ValueError:
            name = None
        if not name or (self._is_loopback and not is_loopback(name)):
            raise HttpError(HTTPStatus.FORBIDDEN, "This monitor answers only to localhost.")
        if not (_is_same_origin(headers) or self.get_allowed_origin(headers)):
            raise HttpError(
                HTTPStatus.FORBIDDEN,
                "Pages from other sites may not use this monitor, unless they are in its setting"
                " allowed_origins.",
            )

    def get_allowed_origin(self, headers: Headers) -> str | None:
        """Return the request's origin if it is in `allowed_origins`."""
        origins = headers.get_all("Origin")
        return origins[0] if len(origins) == 1 and origins[0] in self._allowed_origins else None

    def authenticate(self, headers: Headers, query_token: str | None = None) -> TokenHolder:
        """A browser cannot set headers on a WebSocket, so it sends `query_token` instead."""
        tokens = [value.partition(" ")[2].strip() for value in headers.get_all("Authorization")]
        tokens += [query_token] if query_token else []
        if not tokens and _is_same_origin(headers):  # Another origin must not use a carer's cookie.
            # http.cookies stops at the first malformed cookie of another program on this host.
            cookies = ";".join(headers.get_all("Cookie")).split(";")
            pairs = (cookie.strip().partition("=") for cookie in cookies)
            tokens = [value for name, _, value in pairs if name == _get_cookie_name(headers)]
        return self.authenticate_tokens(tokens)

    def authenticate_tokens(self, tokens: list[str]) -> TokenHolder:
        if self._is_loopback:
            return LOOPBACK_USER
        if not (holders := self.get_holders()):
            raise HttpError(
                HTTPStatus.SERVICE_UNAVAILABLE,
                "Nobody can sign in: the tokens cannot be read or stored. The log says more.",
            )
        for holder in holders:
            expected = holder.token.encode()
            if any(hmac.compare_digest(expected, t.encode(errors="replace")) for t in tokens):
                return holder
        raise HttpError(
            HTTPStatus.UNAUTHORIZED,
            "This device is signed out. On the monitor, run `tonewatch pair` and open its link"
            " here.",
        )

    def create_cookie(self, headers: Headers, holder: TokenHolder) -> str | None:
        if self._is_loopback:
            return None
        attributes = f"Path=/; Max-Age={400 * 86400}; HttpOnly; SameSite=Lax"
        attributes += "; Secure" * self._has_tls
        return f"{_get_cookie_name(headers)}={holder.token}; {attributes}"


def _is_same_origin(headers: Headers) -> bool:
    own_origins = {f"{scheme}://{headers['Host']}".lower() for scheme in ("http", "https")}
    return all(origin.lower() in own_origins for origin in headers.get_all("Origin"))


def _get_cookie_name(headers: Headers) -> str:
    """The name includes the port, as cookies ignore ports and a host may run several monitors."""
    port = headers["Host"].rpartition(":")[2]
    return f"tonewatch{port if port.isdigit() else ''}"
