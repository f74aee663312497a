"""The authenticated GET routes: static files, settings, health, metrics and the history."""

from collections.abc import Callable
from http import HTTPStatus

from websockets.http11 import Response

from streamer.bundled import get_bundled_path
from streamer.errors import TonewatchError
from streamer.pipeline.backend import BedBackend
from streamer.pipeline.history import ENDED_PARAMETER
from streamer.pipeline.hub import Hub
from streamer.protocol.codec import to_json
from streamer.protocol.messages import Values
from streamer.protocol.refusals import Refusal
from streamer.reports.document import JSON, HistoryUnavailable, Query
from streamer.server.clients import Clients
from streamer.server.history_routes import HISTORY_ROUTES, HistoryRoutes
from streamer.server.responses import HttpError, create_response
from streamer.server.tokens import CONTROL, TokenHolder

_MEDIA_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".json": JSON,
    ".png": "image/png",
    ".svg": "image/svg+xml",
}


class Routes:
    def __init__(
        self,
        hub: Hub,
        clients: Clients,
        backend: BedBackend,
        language: str | None,
        describe_settings: Callable[[str], Values],
    ) -> None:
        self._hub, self._clients, self._backend = hub, clients, backend
        self._describe_settings = describe_settings
        self._history = HistoryRoutes(hub, backend.read_history)
        self._default_query = {"language": language} if language else {}
        paths = [path for path in get_bundled_path("web").iterdir() if path.suffix in _MEDIA_TYPES]
        self._files = {f"/{p.name}": (p.read_bytes(), _MEDIA_TYPES[p.suffix]) for p in paths}
        self._files["/"] = self._files["/index.html"]

    async def get_response(self, path: str, query: Query, holder: TokenHolder) -> Response:
        if path in self._files:
            return create_response(*self._files[path])
        if path in HISTORY_ROUTES:
            if path in ("/export", "/ward-export"):
                query = query | {ENDED_PARAMETER: to_json(holder.role == CONTROL)}
            return await self._get_history(path, query)
        match path:
            case "/whoami":
                return create_response(to_json({"name": holder.name, "role": holder.role}), JSON)
            case "/settings":
                return create_response(to_json(self._describe_settings(holder.role)), JSON)
            case "/healthz":
                states = {bed: status.state for bed, status in self._hub.statuses.items()}
                is_healthy = self._hub.is_healthy
                status = HTTPStatus.OK if is_healthy else HTTPStatus.SERVICE_UNAVAILABLE
                return create_response(to_json({"ok": is_healthy, "beds": states}), JSON, status)
            case "/metrics":
                from streamer.server.metrics import render_metrics

                metrics = render_metrics(self._hub, len(self._clients))
                return create_response(metrics, "text/plain; version=0.0.4")
            case "/monitors" if (monitors := await self._backend.describe_monitors()) is not None:
                return create_response(to_json({"monitors": monitors}), JSON)
        raise HttpError(HTTPStatus.NOT_FOUND, "There is no such page.")

    async def _get_history(self, path: str, query: Query) -> Response:
        try:
            return await HISTORY_ROUTES[path](self._history, self._default_query | query)
        except HistoryUnavailable as error:
            raise HttpError(HTTPStatus.SERVICE_UNAVAILABLE, str(error)) from error
        except TonewatchError as error:
            reason = str(error)
            if isinstance(error, Refusal) and "language" in query:  # The page sets `language`.
                reason = error.translate(query["language"])
            raise HttpError(HTTPStatus.BAD_REQUEST, reason) from error
