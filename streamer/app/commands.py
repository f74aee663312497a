"""The command table: for each request type, its handler, its role, and whether it crosses MQTT."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from streamer.app.settings_controller import SettingsController, SettingsHandler
from streamer.domain.modes import PAUSED, VISITORS
from streamer.domain.state import Output
from streamer.errors import TonewatchError
from streamer.notifications.service import NotificationService
from streamer.pipeline.backend import BedBackend
from streamer.pipeline.beds import BedContext, BedHandler
from streamer.protocol import requests
from streamer.protocol.messages import NO_VALUES, Reply, Route, Values
from streamer.protocol.refusals import Refusal
from streamer.protocol.requests import Request, Response
from streamer.server.tokens import CONTROL


@dataclass(frozen=True)
class Services:
    backend: BedBackend
    settings: SettingsController
    notifications: NotificationService
    get_routes: Callable[[str], tuple[Route, ...]]  # Those that a bed's test alert takes.


type ServerHandler[R] = Callable[[Services, R], Awaitable[Values | None]]


@dataclass(frozen=True)
class BedCommand[R: Request]:
    """Runs on the monitor that owns the bed. A station forwards it there."""

    crosses_mqtt: ClassVar[bool] = True
    request_type: type[R]
    handler: BedHandler[R]
    role: str = CONTROL

    async def execute(self, services: Services, request: R) -> Response:
        response = await services.backend.execute(request, self.handler)
        is_test = isinstance(request, requests.RaiseTestAlert)
        if is_test and isinstance(response, Reply) and services.backend.local_beds:
            return replace(response, routes=services.get_routes(response.bed))
        return response


@dataclass(frozen=True)
class ServerCommand[R: Request]:
    """Runs on the server whose socket received it. The handler returns the reply's `values`."""

    request_type: type[R]
    handler: ServerHandler[R]
    role: str = CONTROL
    crosses_mqtt: bool = False

    async def execute(self, services: Services, request: R) -> Response:
        return request.create_reply(values=await self.handler(services, request) or NO_VALUES)


def _on_settings(handler: SettingsHandler) -> ServerHandler[requests.SettingsRequest]:
    return lambda services, request: services.settings.execute(handler, request)


async def _set_sensitivity(services: Services, request: requests.SetSensitivity) -> None:
    """The one rule that Home Assistant may change, through the broker."""
    request = replace(request, values={"sensitivity": request.sensitivity})
    await services.settings.execute(SettingsController.set_rules, request)


def _start_new_patient(context: BedContext, request: requests.NewPatient) -> list[Output]:
    request.check_seen(context.bed.alerts.open.values())
    context.feed.patient_index += 1
    if request.erase:
        context.bed.health.set_fault("erasing", NO_VALUES)
    return context.bed.start_new_patient(request.erase)


def _remove_bed(context: BedContext, request: requests.RemoveBed) -> list[Output]:
    context.manager.check_removable(context.bed.name)
    request.check_seen(context.bed.alerts.open.values())
    return context.manager.remove_bed(context.bed.name, request.erase)


def _accept_microphone(context: BedContext, request: requests.AcceptMicrophone) -> list[Output]:
    try:
        context.feed.source.accept_reroute()
    except TonewatchError as error:  # Another carer may have accepted it already.
        raise Refusal("not_moved", str(error)) from error
    return []


# In the lambdas, `c` is a BedContext, `s` the Services and `r` the request.
_TABLE: tuple[BedCommand[Any] | ServerCommand[Any], ...] = (
    BedCommand(requests.Acknowledge, lambda c, r: c.bed.alerts.acknowledge(r)),
    BedCommand(requests.Snooze, lambda c, r: c.bed.snooze_cause(r)),
    BedCommand(requests.SetConsent, lambda c, r: c.bed.set_consent(r)),
    BedCommand(requests.Verdict, lambda c, r: c.bed.alerts.record_verdict(r, c.stored_alert)),
    BedCommand(requests.MissedEvent, lambda c, r: c.bed.report_missed_event(r)),
    BedCommand(requests.Pause, lambda c, r: c.bed.set_mode(PAUSED, r.seconds, r.by)),
    BedCommand(requests.Visitors, lambda c, r: c.bed.set_mode(VISITORS, r.seconds, r.by)),
    BedCommand(requests.Resume, lambda c, r: c.bed.end_modes(r.by)),
    BedCommand(requests.NewPatient, _start_new_patient),
    BedCommand(requests.RemoveBed, _remove_bed),
    BedCommand(requests.EraseEarlierRecords, lambda c, r: c.manager.erase_earlier(c.bed.name)),
    BedCommand(requests.RaiseTestAlert, lambda c, r: c.bed.alerts.raise_test_alert()),
    BedCommand(requests.LearnVoice, lambda c, r: c.bed.start_learning()),
    BedCommand(requests.CancelLearning, lambda c, r: c.bed.cancel_learning()),
    BedCommand(requests.ForgetVoice, lambda c, r: c.bed.forget_voice()),
    BedCommand(requests.AcceptMicrophone, _accept_microphone),
    ServerCommand(
        requests.SendTestNotification, lambda s, r: s.notifications.test_contact(r.contact)
    ),
    ServerCommand(requests.SetRules, _on_settings(SettingsController.set_rules)),
    ServerCommand(requests.SetSensitivity, _set_sensitivity, crosses_mqtt=True),
    ServerCommand(requests.SetMonitor, _on_settings(SettingsController.set_monitor)),
    ServerCommand(requests.SetInput, _on_settings(SettingsController.set_input)),
    ServerCommand(requests.ListMicrophones, _on_settings(SettingsController.list_microphones)),
    ServerCommand(requests.AddContact, _on_settings(SettingsController.add_contact)),
    ServerCommand(requests.ChangeContact, _on_settings(SettingsController.change_contact)),
    ServerCommand(requests.MoveContact, _on_settings(SettingsController.move_contact)),
    ServerCommand(requests.SetDuty, _on_settings(SettingsController.set_duty)),
    ServerCommand(requests.RemoveContact, _on_settings(SettingsController.remove_contact)),
    ServerCommand(requests.RenewContact, _on_settings(SettingsController.renew_contact)),
    ServerCommand(requests.ShowContact, _on_settings(SettingsController.show_contact)),
    ServerCommand(requests.PairDevice, _on_settings(SettingsController.pair_device)),
    ServerCommand(requests.RevokeDevice, _on_settings(SettingsController.revoke_device)),
    ServerCommand(requests.FinishSetup, _on_settings(SettingsController.finish_setup)),
)
COMMANDS = {command.request_type: command for command in _TABLE}


async def execute_request(
    services: Services, request: Request, role: str, via_mqtt: bool
) -> Response:
    command = COMMANDS[type(request)]
    if role not in (command.role, CONTROL):
        raise Refusal("view_only", "a viewing token cannot change anything")
    if via_mqtt and not command.crosses_mqtt:
        raise TonewatchError(f"{request.type} is not accepted over MQTT; use the monitor's page")
    return await command.execute(services, request)
