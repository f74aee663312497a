"""The single port: authenticates each request, then serves a route, /ws or /ingest."""

import asyncio
import contextlib
import logging
import socket
import ssl
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from http import HTTPStatus
from pathlib import Path
from urllib.parse import parse_qsl

from websockets import CloseCode, ConnectionClosed
from websockets.asyncio.server import Server, ServerConnection, serve
from websockets.http11 import Request, Response

from streamer.errors import TonewatchError
from streamer.pipeline.supervisor import SERVER, SupervisedTasks, Supervisor
from streamer.protocol import requests
from streamer.protocol.catalogue import select_language
from streamer.protocol.messages import Hello, Message, SignedOut
from streamer.protocol.refusals import Refusal, to_error_message
from streamer.reports.document import Query
from streamer.server.access import LOOPBACK_USER, AccessControl
from streamer.server.clients import Clients, send_message
from streamer.server.history_routes import OMITTED_BEDS_HEADER
from streamer.server.ingest import IngestHandler
from streamer.server.pairing_pages import (
    extract_token,
    get_authority_response,
    render_sign_in,
    render_unavailable,
)
from streamer.server.responses import HttpError, compress_large_body, create_response
from streamer.server.routes import Routes
from streamer.server.tokens import CONTROL, TokenHolder
from streamer.system.tls import read_authority_der
from streamer.token_bucket import TokenBucket

MAX_CLIENTS = 512
MAX_FRAME_BYTES = 1 << 20
REQUESTS_PER_SECOND, REQUEST_BURST = 20, 200
HTTP_TIMEOUT_SECONDS = 30
SIGNED_OUT_CLOSE_CODE = 4401

# The library would log each rejected request line, including any token in it.
_DISABLED_LOGGER = logging.getLogger("streamer.websockets")
_DISABLED_LOGGER.disabled = True


class Gateway:
    def __init__(
        self,
        *,
        clients: Clients,
        access: AccessControl,
        routes: Routes,
        hello: Hello,
        execute: Callable[[requests.Request, str], Awaitable[requests.Response]],
        ingest: IngestHandler | None,
        authority_directory: Path | None,
        supervisor: Supervisor,
    ) -> None:
        """`execute` receives a request and the role of its token."""
        self._clients, self._access, self._routes, self._hello = clients, access, routes, hello
        self._execute, self._ingest, self._supervisor = execute, ingest, supervisor
        self._authority_directory = authority_directory
        self._tasks = SupervisedTasks(supervisor, SERVER)
        self._connections: dict[ServerConnection, TokenHolder] = {}
        self._known_holders = access.get_holders()

    async def start(self, listener: socket.socket, tls: ssl.SSLContext | None) -> Server:
        return await serve(
            self._handle_connection,
            sock=listener,
            ssl=tls,
            process_request=self._process_request,
            compression=None,
            max_size=MAX_FRAME_BYTES,
            ping_timeout=None,  # The pong of a throttled sender waits behind its audio.
            open_timeout=HTTP_TIMEOUT_SECONDS,
            close_timeout=HTTP_TIMEOUT_SECONDS,  # It also limits the download of a response.
            backlog=1024,
            server_header=None,
            logger=_DISABLED_LOGGER,
        )

    def close_revoked_connections(self) -> None:
        previous, self._known_holders = self._known_holders, self._access.get_holders()
        if self._known_holders is previous:  # The file was not reloaded.
            return
        for connection, holder in list(self._connections.items()):
            if holder not in self._known_holders:
                del self._connections[connection]
                self._tasks.start(partial(_sign_out, connection))
        if self._known_holders != previous:
            self._clients.notify_settings_changed()

    async def _process_request(self, _: ServerConnection, request: Request) -> Response | None:
        """Return None to accept a WebSocket."""
        try:
            self._access.check_origin(request.headers)
            response = await self._route_request(request)
        except HttpError as error:
            response = self._create_error_response(request, error)
        if response and (origin := self._access.get_allowed_origin(request.headers)):
            response.headers["Access-Control-Allow-Origin"] = origin
            response.headers["Access-Control-Expose-Headers"] = OMITTED_BEDS_HEADER
        return response

    async def _route_request(self, request: Request) -> Response | None:
        path, query, token = _parse_target(request)
        directory, language = self._authority_directory, self._get_language(request)
        if directory and (response := get_authority_response(directory, path, language)):
            return response
        if path == "/pair":
            pasted_token = extract_token(query.get("link", ""))
            holder = self._access.authenticate_tokens([token or pasted_token])
            response = create_response("Signed in.", status=HTTPStatus.SEE_OTHER)
            # A browser that submitted the form has already accepted the certificate.
            needs_trust = token and directory and read_authority_der(directory)
            response.headers["Location"] = "/trust" if needs_trust else "/"
        else:
            holder = self._access.authenticate(request.headers, token)
            if path == "/ws" or (path == "/ingest" and self._ingest):
                self._check_upgrade(path, holder.role)
                return None
            response = await self._routes.get_response(path, query, holder)
            await compress_large_body(response, request.headers)
        if path in ("/", "/pair") and (
            cookie := self._access.create_cookie(request.headers, holder)
        ):
            response.headers["Set-Cookie"] = cookie
        return response

    def _create_error_response(self, request: Request, error: HttpError) -> Response:
        """Browsers get a translated page, and programs get plain text."""
        path, language = _parse_target(request)[0], self._get_language(request)
        accepts_html = "text/html" in "".join(request.headers.get_all("Accept"))
        if error.status == HTTPStatus.UNAUTHORIZED and path in ("/", "/pair"):
            return render_sign_in(request.path.startswith("/pair?"), language)
        if error.status == HTTPStatus.SERVICE_UNAVAILABLE and path == "/report" and accepts_html:
            return render_unavailable(str(error), language)
        return create_response(f"{error}\n", status=error.status)

    def _get_language(self, request: Request) -> str:
        entries = ",".join(request.headers.get_all("Accept-Language")).split(",")
        preferences = (entry.partition(";")[0] for entry in entries)
        return select_language(self._hello.language or "", *preferences)

    def _check_upgrade(self, path: str, role: str) -> None:
        if path == "/ingest" and role != CONTROL:
            raise HttpError(HTTPStatus.FORBIDDEN, "A viewing token cannot send audio.")
        if path == "/ws" and len(self._clients) >= MAX_CLIENTS:
            message = f"This server takes at most {MAX_CLIENTS} clients."
            raise HttpError(HTTPStatus.SERVICE_UNAVAILABLE, message)

    async def _handle_connection(self, connection: ServerConnection) -> None:
        assert connection.request
        path, query, token = _parse_target(connection.request)
        try:
            holder = self._access.authenticate(connection.request.headers, token)
            self._connections[connection] = holder
            if path == "/ingest" and self._ingest:
                await self._ingest.handle_connection(connection, query)
            else:
                await self._serve_client(connection, holder)
        except HttpError:  # The token was revoked during the handshake.
            await _sign_out(connection)
        except TonewatchError as error:
            message = to_error_message(error)
            await _close(connection, message, CloseCode.POLICY_VIOLATION, message.reason)
        except ConnectionClosed:
            pass
        except Exception as error:
            self._supervisor.report_crash(SERVER, error)
        finally:
            self._connections.pop(connection, None)

    async def _serve_client(self, connection: ServerConnection, holder: TokenHolder) -> None:
        async def execute(request: requests.Request) -> requests.Response:
            if holder not in self._access.get_holders():
                raise Refusal("signed_out")
            # The token determines `by`, whatever the client sent.
            return await self._execute(replace(request, by=self._get_actor(holder)), holder.role)

        async def answer(data: str | bytes) -> None:
            if response := await requests.answer_request(data, execute):
                send_message(connection, response)

        rate_limit = TokenBucket(REQUESTS_PER_SECOND, REQUEST_BURST)
        self._clients.add(connection, replace(self._hello, role=holder.role, name=holder.name))
        try:
            async for data in connection:
                if rate_limit.consume(1, time.monotonic()):
                    raise TonewatchError(f"more than {REQUESTS_PER_SECOND} requests a second")
                self._tasks.start(partial(answer, data))
        finally:
            self._clients.remove(connection)

    def _get_actor(self, holder: TokenHolder) -> str:
        if holder.name or self._hello.station:
            return holder.name or requests.STATION
        return requests.THIS_MACHINE if holder is LOOPBACK_USER else requests.PAIRED_DEVICE


async def _sign_out(connection: ServerConnection) -> None:
    await _close(connection, SignedOut(), SIGNED_OUT_CLOSE_CODE, "signed out")


async def _close(connection: ServerConnection, message: Message, code: int, reason: str) -> None:
    """Send a last message and close, even if the peer does not read."""
    send_message(connection, message)
    reason = reason.encode(errors="replace")[:120].decode(errors="ignore")
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(connection.close(code, reason), 1)
    connection.transport.abort()


def _parse_target(request: Request) -> tuple[str, Query, str | None]:
    """The token is removed from the query, because a station forwards queries to the broker."""
    path, _, query_string = request.path.partition("?")
    query = dict(parse_qsl(query_string))
    return path, query, query.pop("token", None)
