"""The `detail_code` that accompanies an English `error`, so that a client can translate it.

Each code is a key under `details` in the catalogue.
"""

import errno
import socket

from streamer.errors import TonewatchError
from streamer.protocol.catalogue import format_reason
from streamer.protocol.messages import NO_VALUES, Problem, Route, RouteResult

UNKNOWN = "unknown"
_ERRNO_CODES = {
    errno.ETIMEDOUT: "timeout",
    errno.ECONNREFUSED: "connection_refused",
    errno.EHOSTUNREACH: "unreachable",
    errno.ENETUNREACH: "unreachable",
    errno.ECONNRESET: "connection_failed",
    errno.EPIPE: "connection_failed",
    errno.ENOSPC: "disk_full",
    errno.EDQUOT: "disk_full",
    errno.EROFS: "read_only",
    errno.EACCES: "no_permission",
    errno.EPERM: "no_permission",
}
_SQLITE_CODES = {
    "SQLITE_FULL": "disk_full",
    "SQLITE_READONLY": "read_only",
    "SQLITE_CORRUPT": "damaged",
    "SQLITE_NOTADB": "damaged",
}


class DetailedError(TonewatchError):
    def __init__(self, detail_code: str, message: str) -> None:
        super().__init__(message)
        self.detail_code = detail_code


def describe_error(error: BaseException) -> dict[str, str]:
    """Return the `error` and `detail_code` for the `values` of a fault or a refusal."""
    text = error.strerror if isinstance(error, OSError) else None
    return {"error": text or str(error), "detail_code": classify_error(error)}


def classify_error(error: BaseException | None) -> str:
    """Return the code of `error`, or else that of the error that caused it."""
    import ssl  # `analyze` imports this module, and needs no TLS.

    match error:
        case None:
            return UNKNOWN
        case DetailedError():
            return error.detail_code
        case TimeoutError():
            return "timeout"
        case ssl.SSLCertVerificationError():
            return "certificate_untrusted"
        case ssl.SSLError():
            return "no_tls"
        case socket.gaierror():
            return "name_lookup"
        case OSError(errno=int(number)) if number in _ERRNO_CODES:
            return _ERRNO_CODES[number]
        case Exception(sqlite_errorname=str(name)):  # type: ignore[misc]
            return _SQLITE_CODES.get("_".join(name.split("_")[:2]), UNKNOWN)
    return classify_error(error.__cause__ or error.__context__)


def create_route_result(
    bed: str, route: Route, failure: Problem | None, is_station: bool = False
) -> RouteResult:
    return RouteResult(
        bed=bed,
        route=route.route,
        contact=route.contact,
        ok=not failure,
        reason=format_reason(failure.code, failure.values) if failure else None,
        code=failure.code if failure else None,
        values=failure.values if failure else NO_VALUES,
        station=is_station,
    )
