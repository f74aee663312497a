"""`tls = "auto"`: keeps the server certificate valid for its names, the date and its authority."""

import asyncio
import logging
import os
from collections.abc import Callable
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from pathlib import Path

from streamer.errors import TonewatchError
from streamer.executor import ThreadExecutor
from streamer.system.authority import SECRET_FILE, Authority, Credentials
from streamer.system.local_names import get_local_names
from streamer.system.private_file import write_private_file
from streamer.system.tls import AUTHORITY_FILE, create_server_context

FILE_NAME = "certificate-secret.pem"
CHECK_SECONDS = 5.0

log = logging.getLogger(__name__)


class AutoCertificate:
    """Disk errors never raise, because a monitor that fails to start alerts nobody."""

    def __init__(
        self, directory: Path, host: str, on_check: Callable[[str | None], None] = lambda _: None
    ) -> None:
        """`on_check` is called with `error` after every check, starting in this constructor."""
        self._directory, self._host, self._on_check = directory, host, on_check
        self.context = create_server_context()
        self.error: str | None = None
        self.authority = Authority.create()  # Replaced by the stored one, if that is readable.
        self._credentials: Credentials | None = None
        # A browser's exception for this exact certificate must still apply after a restart.
        with suppress(OSError, ValueError):
            self._credentials = Credentials.parse((directory / FILE_NAME).read_bytes())
        self._load_into_context(self._check_and_renew())
        on_check(self.error)

    async def run(self) -> None:
        """A renewed certificate applies to new connections, and leaves open ones alone."""
        executor = ThreadExecutor("certificate")
        while True:
            await asyncio.sleep(CHECK_SECONDS)
            previous = self._credentials
            if (credentials := await executor(self._check_and_renew)) is not previous:
                self._load_into_context(credentials)
            self._on_check(self.error)

    def _check_and_renew(self) -> Credentials:
        """Return the credentials to serve, and update the files."""
        message, names, now = None, get_local_names(self._host), datetime.now(UTC)
        try:
            self.authority = Authority.read(self._directory / SECRET_FILE)
        except FileNotFoundError:
            pass
        except (TonewatchError, OSError) as error:
            # Devices trust the unreadable authority, so keep the certificate that it issued.
            message = f"{error}. Restore it or join the ward's; or delete it, and pair again."
        credentials = self._credentials
        if not credentials or not (message or self.authority.is_current(credentials, names, now)):
            credentials = self._credentials = self.authority.issue(names, now)
        try:
            if not message:
                self._store_files(credentials)
        except OSError as error:
            message = f"its files cannot be stored in {self._directory}: {error.strerror}."
        if message and message != self.error:
            log.error("Automatic TLS: %s", message)
        self.error = message
        return credentials

    def _store_files(self, credentials: Credentials) -> None:
        if not (self._directory / SECRET_FILE).exists():
            self.authority.store(self._directory)
        for name, data in (
            (AUTHORITY_FILE, self.authority.to_public_pem()),
            (FILE_NAME, credentials.to_secret_pem()),
        ):
            if not (path := self._directory / name).exists() or path.read_bytes() != data:
                write_private_file(path, data)

    def _load_into_context(self, credentials: Credentials) -> None:
        """`load_cert_chain` accepts only paths. Pipes provide those even on a full disk."""
        with ExitStack() as stack:
            paths = []
            for data in credentials.to_public_pem(), credentials.to_secret_pem():
                read_descriptor, write_descriptor = os.pipe()
                stack.callback(os.close, read_descriptor)
                with open(write_descriptor, "wb") as pipe:
                    pipe.write(data)
                paths.append(f"/dev/fd/{read_descriptor}")
            self.context.load_cert_chain(*paths)
