"""Wires a monitor or a station together, runs it, and shuts it down."""

import asyncio
import contextlib
import gc
import logging
import signal
import time
from collections.abc import Coroutine
from functools import partial
from typing import TYPE_CHECKING, Any

from streamer import get_version
from streamer.analysis.analyzer import HOP_SECONDS, WINDOW_SECONDS
from streamer.analysis.labels import EMOTIONS
from streamer.app import process, restore
from streamer.app.commands import Services, execute_request
from streamer.app.settings_controller import SettingsController
from streamer.config.editing import SettingsFile
from streamer.config.settings import Settings
from streamer.errors import TonewatchError
from streamer.notifications.service import NotificationService
from streamer.pipeline.backend import BackendFactory, Runtime
from streamer.pipeline.faults import ActiveFaults
from streamer.pipeline.hub import Hub
from streamer.pipeline.periodic import PeriodicChecks
from streamer.pipeline.supervisor import SERVER, SupervisedTasks, Supervisor
from streamer.protocol.messages import Hello, Route
from streamer.protocol.requests import Acknowledge, Request, Response
from streamer.server.access import AccessControl, is_loopback
from streamer.server.clients import Clients
from streamer.server.gateway import Gateway
from streamer.server.ingest import IngestHandler
from streamer.server.listener import create_listener, get_public_address, load_tls_context
from streamer.server.routes import Routes
from streamer.server.tokens import CONTROL
from streamer.system.data_directory import RestartRequired, lock_for_server
from streamer.system.systemd import notify_systemd

if TYPE_CHECKING:
    from streamer.mqtt.publisher import Publisher
    from streamer.relay.service import RelayService
    from streamer.system.certificate import AutoCertificate

log = logging.getLogger(__name__)

_SYSTEMD_PING_SECONDS = 1.0


class Application:
    def __init__(
        self, role: str, file: SettingsFile, settings: Settings, create_backend: BackendFactory
    ) -> None:
        """Construct it on the event loop. `role` names the lock file and the log."""
        self._settings, self._tls = settings, load_tls_context(settings)
        self._listener = create_listener(settings.host, settings.port)
        self._address = get_public_address(settings, self._listener.getsockname()[1])
        lock_for_server(settings.data_dir, role, self._address)
        self._can_restore = process.finish_pending_restore(settings.data_dir)
        process.configure_process(settings.data_dir / f"{role}.log")

        hub, faults = Hub(), ActiveFaults()
        supervisor = Supervisor(faults)
        self._runtime = runtime = Runtime(hub, faults, supervisor, PeriodicChecks(supervisor))
        self._tasks, self._stop_requested = SupervisedTasks(supervisor, SERVER), asyncio.Event()
        self._has_signal, self._systemd_pinged_at = False, 0.0
        self._certificate = self._create_certificate() if settings.tls else None
        access = AccessControl(settings, self._address.tls, faults)
        self._backend = backend = create_backend(runtime)
        beds = backend.local_beds
        self._notifications = NotificationService(
            settings,
            hub=hub,
            clock=backend.clock,
            supervisor=supervisor,
            acknowledge=self._acknowledge,
            set_fault=faults.set_fault,
            record_delivery=backend.record_delivery,
            is_station=beds is None,
        )
        self._publisher, self._relay = self._create_publisher(), self._create_relay()
        controller = SettingsController(
            file, settings, hub, backend, self._notifications, access, self._address
        )
        self._services = Services(backend, controller, self._notifications, self._get_routes)
        clients = Clients(hub)
        self._gateway = Gateway(
            clients=clients,
            access=access,
            routes=Routes(hub, clients, backend, settings.language, controller.describe),
            hello=self._create_hello(),
            execute=self._execute,
            ingest=IngestHandler(beds, settings.ingest_max_speed) if beds else None,
            authority_directory=settings.data_dir if settings.tls else None,
            supervisor=supervisor,
        )
        runtime.checks.add("watchdog", self._check_progress)
        runtime.checks.add("link to the screens", clients.schedule_heartbeat)
        runtime.checks.add("check of the tokens", self._gateway.close_revoked_connections)
        runtime.checks.add("check for a backup", self._check_for_restore)

    async def run(self) -> None:
        """Serve until a signal arrives, a job fails, or a backup is waiting to be restored."""
        self._services.settings.log_file_changes()
        self._backend.start()
        try:
            await self._serve()
        finally:
            self._runtime.checks.stop()
            if self._relay:
                await self._relay.close()
            self._backend.close()
            await self._notifications.close()
            if self._publisher:
                await self._publisher.close()
        if not self._has_signal:
            raise RestartRequired

    async def _serve(self) -> None:
        for number in signal.SIGINT, signal.SIGTERM:
            asyncio.get_running_loop().add_signal_handler(number, self._on_signal)
        tls = self._certificate.context if self._certificate else self._tls
        if self._publisher:
            self._publisher.clear_retired_beds()
        server = await self._gateway.start(self._listener, tls)
        print(f"Tonewatch is at {self._address.url}", flush=True)
        if not is_loopback(self._address.host):
            print("Other devices need a token: run `tonewatch pair`.", flush=True)
        notify_systemd("READY=1")
        # With the startup objects frozen, full collections are cheap, and run often enough to free
        # the reference cycles of closed connections.
        gc.freeze()
        gc.collect()
        self._runtime.checks.start()
        jobs: list[Coroutine[Any, Any, object]] = [self._stop_requested.wait()]
        services = self._backend, self._notifications, self._certificate
        jobs += [service.run() for service in services if service]
        if self._relay:
            jobs.append(self._runtime.supervisor.run_with_restart("relay", self._relay.run))
        tasks = [asyncio.create_task(job) for job in jobs]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
        finally:
            for task in tasks:
                task.cancel()
            server.close()
            await asyncio.wait([asyncio.create_task(server.wait_closed())], timeout=2)

    def _on_signal(self) -> None:
        notify_systemd("STOPPING=1")
        self._has_signal = True
        self._stop_requested.set()

    def _check_for_restore(self) -> None:
        # The hub is checked too, because a read-only disk cannot store an alert.
        is_waiting = any(alert.is_waiting_distress for alert in self._runtime.hub.get_open_alerts())
        if self._can_restore and not is_waiting and restore.is_ready(self._settings.data_dir):
            self._stop_requested.set()

    def _check_progress(self) -> None:
        now = time.monotonic()
        is_ping_due = now - self._systemd_pinged_at >= _SYSTEMD_PING_SECONDS
        if self._backend.check_progress() and is_ping_due:
            self._systemd_pinged_at = now
            notify_systemd("WATCHDOG=1")

    async def _execute(self, request: Request, role: str, via_mqtt: bool = False) -> Response:
        return await execute_request(self._services, request, role, via_mqtt)

    def _acknowledge(self, request: Acknowledge) -> None:
        """Errors are ignored, because the caller retries until the alert shows the result."""

        async def execute() -> None:
            with contextlib.suppress(TonewatchError):
                await self._execute(request, CONTROL)

        self._tasks.start(execute)

    def _get_routes(self, bed: str) -> tuple[Route, ...]:
        mqtt_routes = self._publisher.routes if self._publisher else ()
        relay_routes = self._relay.routes if self._relay else ()
        return *self._notifications.get_routes(bed), *relay_routes, *mqtt_routes

    def _create_relay(self) -> RelayService | None:
        if (number := self._settings.relay_pin) is None:
            return None
        from streamer.relay.pin import RelayPin
        from streamer.relay.service import RelayService

        hub, faults, backend = self._runtime.hub, self._runtime.faults, self._backend
        return RelayService(
            RelayPin(number, self._settings.data_dir),
            hub,
            faults,
            backend.clock,
            not backend.local_beds,
        )

    def _create_certificate(self) -> AutoCertificate:
        from streamer.system.certificate import AutoCertificate

        def report_error(error: str | None) -> None:
            self._runtime.faults.set_fault("certificate", {"error": error} if error else None)

        return AutoCertificate(self._settings.data_dir, self._settings.host, report_error)

    def _create_publisher(self) -> Publisher | None:
        if not ((beds := self._backend.local_beds) and (url := self._settings.mqtt)):
            return None
        from streamer.mqtt.about import AboutView
        from streamer.mqtt.broker import Broker
        from streamer.mqtt.publisher import Publisher

        return Publisher(
            Broker(url, self._settings.mqtt_ca),
            self._runtime.hub,
            self._runtime.supervisor,
            beds,
            execute=partial(self._execute, role=CONTROL, via_mqtt=True),
            read_history=AboutView(self._backend, self._settings.data_dir).read,
        )

    def _create_hello(self) -> Hello:
        model, is_station = self._backend.model, self._backend.local_beds is None
        return Hello(
            version=get_version(),
            model=model.name if model else None,
            model_sha256=model.digest if model else None,
            labels=EMOTIONS,
            window=WINDOW_SECONDS,
            hop=HOP_SECONDS,
            history_seconds=self._backend.history_seconds,
            language=self._settings.language,
            ingest=not is_station,
            station=is_station,
        )
