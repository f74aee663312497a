"""Handles the requests of the page's Settings: bed rules, the monitor, contacts and devices."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial

from streamer.app.microphones import list_microphone_names
from streamer.app.settings_log import SETTINGS_FILE_ACTOR, detect_changed_settings
from streamer.config import editing
from streamer.config.editing import Edit, SettingsFile
from streamer.config.hours import Hours, describe_local_zone, parse_hours
from streamer.config.origins import normalize_origin
from streamer.config.settings import (
    BED_DECLARATIONS,
    CONTACT_DECLARATIONS,
    DECLARATIONS,
    MAX_CONTACTS,
    BedSettings,
    Contact,
    Settings,
    check_bed_name,
    check_contact_values,
    check_name,
    check_visit_length,
    match_name,
    parse_bed_settings,
    parse_contacts,
)
from streamer.config.stream_urls import check_stream_url, redact_url
from streamer.errors import TonewatchError
from streamer.executor import ThreadExecutor
from streamer.notifications.channel import create_channels
from streamer.notifications.ntfy_topics import (
    describe_subscription,
    get_destination,
    is_ntfy_url,
    renew_topic,
)
from streamer.notifications.service import NotificationService
from streamer.pipeline.backend import BedBackend
from streamer.pipeline.beds import BedManager
from streamer.pipeline.hub import Hub
from streamer.protocol.details import describe_error
from streamer.protocol.messages import SettingsChanged, Values
from streamer.protocol.refusals import Refusal
from streamer.protocol.requests import SettingsRequest
from streamer.protocol.times import format_timestamp
from streamer.server import tokens
from streamer.server.access import AccessControl, is_loopback
from streamer.server.qr_codes import create_qr_code
from streamer.storage.changes import Action
from streamer.system.data_directory import Address
from streamer.system.private_file import write_private_file
from streamer.system.tombstones import add_tombstone, remove_tombstone
from streamer.text import escape_line, normalize_name

log = logging.getLogger(__name__)

SETUP_MARKER_FILE = "set-up"  # Exists once the first-start dialog has been completed.
MICROPHONE_FILE = "microphone"  # Holds the name of the last device that was used.
_LIVE_KEYS = [key for key, declaration in DECLARATIONS.items() if declaration.is_live]

_DUTY_ACTIONS = {True: "on_duty", False: "off_duty", None: "scheduled_duty"}

type SettingsHandler = Callable[[SettingsController, SettingsRequest], Awaitable[Values | None]]


class SettingsController:
    def __init__(
        self,
        file: SettingsFile,
        settings: Settings,
        hub: Hub,
        backend: BedBackend,
        notifications: NotificationService,
        access: AccessControl,
        address: Address,
    ) -> None:
        self._file, self._settings, self._directory = file, settings, settings.data_dir
        self._hub, self._beds, self._clock = hub, backend.local_beds, backend.clock
        self._notifications, self._access, self._address = notifications, access, address
        self._executor, self._lock = ThreadExecutor("settings"), asyncio.Lock()
        self._file_text = file.read_text()  # As last read or saved.
        has_route = settings.contacts or settings.webhook_url or settings.mqtt
        self._is_first_start = not (has_route or (self._directory / SETUP_MARKER_FILE).exists())

    def describe(self, role: str) -> Values:
        """Return the body of /settings, which contains no URL and no token."""
        settings, beds = self._settings, self._beds
        source = beds.primary_source if beds else None
        now = self._clock.get_wall_time()
        public: dict[str, object] = {
            "bed": beds.primary_name if beds and source else None,
            "clock": {
                "time": format_timestamp(now),
                **asdict(describe_local_zone(now)),
                "is_set": self._clock.is_wall_time_set,
            },
        }
        if role != tokens.CONTROL:
            return public
        tables, bed_names = ([t.bed for t in settings.beds], beds.beds) if beds else ([], {})
        used_tables = set(map(settings.get_table_name, bed_names))
        unused_tables = [table for table in tables if table not in used_tables]
        holders = () if is_loopback(settings.host) else self._access.get_holders()
        inputs = {name: redact_url(url) for name, url in settings.bed_inputs.items()}
        gaps = self._notifications.roster.find_gaps(self._get_monitoring_hours(), now)
        return public | {
            "first_start": self._is_first_start,
            "fixed": self._file.fixed_keys,
            "has_microphone": bool(source and source.kind == "microphone"),
            "device": settings.device,
            "rules": _describe_rules(settings) if beds else None,
            "beds": {
                name: _describe_rules(settings.get_bed_settings(name))
                for name in (*tables, *bed_names)
                if settings.get_overrides(name)
            },
            **({"unused_tables": unused_tables} if unused_tables else {}),
            **({"inputs": inputs} if beds else {}),
            "contacts": list(map(self._describe_contact, settings.contacts)),
            "coverage_gaps": [gap._asdict() for gap in gaps],
            "can_pair": not is_loopback(settings.host),
            "devices": list(map(_describe_holder, holders)),
        }

    def log_file_changes(self) -> None:
        """Record the settings that were edited while the monitor was stopped."""
        self._remove_tombstones()
        if self._beds:
            now = self._clock.now()
            for action in detect_changed_settings(self._settings, now, SETTINGS_FILE_ACTOR):
                self._beds.record_server_action(action)

    async def execute(self, handler: SettingsHandler, request: SettingsRequest) -> Values | None:
        """Run one of the handlers below, one at a time. A file error becomes a refusal."""
        try:
            async with self._lock:
                return await handler(self, request)
        except OSError as error:
            path = str(self._directory)
            raise Refusal("unusable_folder", path=path, **describe_error(error)) from error

    async def set_rules(self, request: SettingsRequest) -> None:
        self._require_local_beds()
        table = self._settings.get_table_name(self._hub.resolve_bed(request.bed))
        self._check_keys(request.values, BED_DECLARATIONS)
        parse_bed_settings(request.values)
        shown = self._settings.get_bed_settings(table)
        current = (await self._executor(self._file.load_for_edit)).get_bed_settings(table)
        values = editing.merge_lists(request.values, shown, current)
        visits = parse_bed_settings(values).visitors_hours
        if not set(visits) <= set(current.visitors_hours):  # Removing a range is always allowed.
            check_visit_length(visits)
        await self._apply(request, partial(editing.set_bed_values, bed=table, values=values))

    async def set_monitor(self, request: SettingsRequest) -> None:
        beds, values = self._require_local_beds(), request.values
        self._check_keys(values, ("bed", "device"))
        if len(values) > 1:
            raise TonewatchError("change the bed's name and its device one at a time")
        if not (source := beds.primary_source):
            raise TonewatchError("this monitor has no bed of its own; senders name their beds")
        if "bed" in values:
            return await self._rename_bed(request, beds, values["bed"])
        if source.kind != "microphone":
            raise Refusal("without_microphone")
        device = values["device"]
        if device is not None and device not in await self._executor(list_microphone_names):
            raise Refusal("no_microphone", name=str(device))
        await self._apply(request, partial(editing.set_values, values=values), "device")
        source.select_device(self._settings.device)
        if isinstance(device, str):  # The next start waits for it, even if it never delivers.
            with suppress(OSError):
                await self._executor(write_private_file, self._directory / MICROPHONE_FILE, device)
        return None

    async def set_input(self, request: SettingsRequest) -> None:
        beds, name = self._require_local_beds(), check_bed_name(request.name)
        if request.values.keys() != {"input"}:
            raise TonewatchError("values must hold input: a URL, or null")
        url = None if request.values["input"] is None else check_stream_url(request.values["input"])
        table = self._settings.get_table_name(match_name(name, beds.beds) or name)
        if self._file.flags.get("input") and table == self._settings.get_table_name(
            beds.primary_name
        ):
            raise Refusal("fixed", "this bed's input is fixed by --input on the command line")
        if url or table in self._settings.bed_inputs:
            edit = partial(editing.set_bed_values, bed=table, values={"input": url})
            await self._apply(request, edit)

    async def list_microphones(self, request: SettingsRequest) -> Values:
        return {"microphones": await self._executor(list_microphone_names)}

    async def add_contact(self, request: SettingsRequest) -> None:
        check_name(request.name, "a contact's")
        check_contact_values(request.values)
        values = {key: value for key, value in request.values.items() if value is not None}
        (contact,) = parse_contacts([table := {"name": request.name, **values}])
        if any(other.name == contact.name for other in self._settings.contacts):
            raise Refusal("contact_exists", name=contact.name)
        if len(self._settings.contacts) >= MAX_CONTACTS:
            raise Refusal("too_many_contacts", most=str(MAX_CONTACTS))
        _check_url_unused(contact.url, self._settings.contacts)
        await self._apply(request, partial(editing.add_contact, values=table))

    async def change_contact(self, request: SettingsRequest) -> None:
        values, contact = request.values, self._get_contact(request.name)
        self._check_keys(values, CONTACT_DECLARATIONS)
        check_contact_values(values)
        name = check_name(str(values.get("name", contact.name) or ""), "a contact's")
        others = [other for other in self._settings.contacts if other is not contact]
        if any(other.name == name for other in others):
            raise Refusal("contact_exists", name=name)
        if isinstance(url := values.get("url"), str):
            _check_url_unused(url, others)
        # The page's form sends every field. An unchanged one must not undo a manual edit.
        values = {key: value for key, value in values.items() if value != getattr(contact, key)}
        for current in (await self._executor(self._file.load_for_edit)).contacts:
            if current.name == contact.name:
                values = editing.merge_lists(values, contact, current)
        await self._edit_contact(
            request, partial(editing.change_contact, name=contact.name, values=values)
        )

    async def move_contact(self, request: SettingsRequest) -> None:
        index, count = request.values.get("index"), len(self._settings.contacts)
        name = self._get_contact(request.name).name
        if type(index) is not int or not 0 <= index < count:
            raise TonewatchError(f"values must hold an index from 0 to {count - 1}")
        await self._apply(request, partial(editing.move_contact, name=name, new_index=index))

    async def set_duty(self, request: SettingsRequest) -> None:
        contact, on_duty = self._get_contact(request.name), request.values.get("on_duty", "")
        if not isinstance(on_duty, bool | None):
            raise TonewatchError("values must hold on_duty: true, false or null")
        await self._notifications.set_duty(contact, on_duty)
        action, now = _DUTY_ACTIONS[on_duty], self._clock.now()
        self._log_action(Action(bed="", time=now, action=action, by=request.by, id=contact.name))
        self._hub.publish([SettingsChanged()])

    async def remove_contact(self, request: SettingsRequest) -> None:
        await self._edit_contact(request, partial(editing.remove_contact, name=request.name))

    async def renew_contact(self, request: SettingsRequest) -> None:
        values = {"url": renew_topic(self._get_contact(request.name).url)}
        edit = partial(editing.change_contact, name=request.name, values=values)
        await self._edit_contact(request, edit)

    async def show_contact(self, request: SettingsRequest) -> Values:
        subscription = describe_subscription(self._get_contact(request.name).url)
        return {**subscription, **await self._executor(create_qr_code, subscription["link"])}

    async def pair_device(self, request: SettingsRequest) -> Values:
        self._require_tokens()
        self._check_keys(request.values, ("role", "origin"))
        role, origin = request.values.get("role", tokens.CONTROL), request.values.get("origin")
        if role not in (tokens.CONTROL, tokens.VIEW):
            raise TonewatchError(f"role must be {tokens.CONTROL} or {tokens.VIEW}")
        base_url = f"{normalize_origin(str(origin))}/" if origin else self._address.url
        name = check_name(request.name, "a device's")
        # `grant_token` returns an existing token, which would let one carer impersonate another.
        if (await self._executor(tokens.read_tokens, self._directory)).find_holder(name):
            raise Refusal("device_exists", name=name)
        holder = await self._executor(tokens.grant_token, self._directory, name, str(role))
        self._log_request(request, name)
        return await self._executor(create_qr_code, f"{base_url}pair?token={holder.token}")

    async def revoke_device(self, request: SettingsRequest) -> None:
        self._require_tokens()
        if (role := request.values.get("shared")) is None:
            holder = await self._executor(tokens.revoke_token, self._directory, request.name)
            self._log_request(request, holder.name)
        elif role in (tokens.CONTROL, tokens.VIEW):
            await self._executor(tokens.replace_shared_token, self._directory, str(role))
            self._log_request(request, f"shared {role} token")
        else:
            raise TonewatchError(f"shared must be {tokens.CONTROL} or {tokens.VIEW}")

    async def finish_setup(self, request: SettingsRequest) -> None:
        await self._executor(write_private_file, self._directory / SETUP_MARKER_FILE, "")
        self._is_first_start = False
        self._hub.publish([SettingsChanged()])

    def _describe_contact(self, contact: Contact) -> Values:
        roster, now = self._notifications.roster, self._clock.get_wall_time()
        override, until = roster.get_override(contact, now), roster.find_duty_change(contact, now)
        return {
            "name": contact.name,
            "language": contact.language,
            "hours": list(map(str, contact.hours)),
            "beds": contact.beds,
            "kinds": contact.kinds,
            "on_duty": roster.is_on_duty(contact, now),
            "duty_override": override.on_duty if override else None,
            "duty_until": format_timestamp(until) if until else None,
            "unknown_beds": [
                bed for bed in contact.beds if not match_name(bed, self._hub.statuses)
            ],
            "after_seconds": contact.after_seconds,
            "has_code": is_ntfy_url(contact.url),
            "verified": self._notifications.get_verification(contact.name),
        }

    def _get_monitoring_hours(self) -> dict[str, tuple[Hours, ...]]:
        """Read them from the statuses, which are all that a station has."""
        hours: dict[str, tuple[Hours, ...]] = dict.fromkeys(self._hub.statuses, ())
        for bed, status in self._hub.statuses.items():
            with suppress(TonewatchError):  # A newer monitor may have another notation.
                if status.monitoring:
                    hours[bed] = parse_hours("hours", list(status.monitoring.hours), 24)
        return hours

    def _get_contact(self, name: str) -> Contact:
        contacts = {contact.name: contact for contact in self._settings.contacts}
        if not (contact := contacts.get(normalize_name(name))):
            raise Refusal("no_contact", name=name)
        return contact

    async def _edit_contact(self, request: SettingsRequest, edit: Edit) -> None:
        """If `edit` drops the contact's URL, no restore may bring that back."""
        url = self._get_contact(request.name).url
        await self._apply(request, edit)
        if all(contact.url != url for contact in self._settings.contacts):
            await self._executor(add_tombstone, self._directory, url)

    def _remove_tombstones(self) -> None:
        """A URL that is in force again is no longer withdrawn."""
        for contact in self._settings.contacts:
            with suppress(OSError):  # A read-only disk must not stop the monitor.
                remove_tombstone(self._directory, contact.url)

    async def _rename_bed(self, request: SettingsRequest, beds: BedManager, name: object) -> None:
        if not isinstance(name, str):
            raise TonewatchError("a bed's name must be text")
        old_name, name = beds.primary_name, check_bed_name(name)
        if name != old_name and name in beds.beds:
            raise Refusal("bed_exists", name=name)
        # Contacts would be notified that the alert under `old_name` has ended.
        if any(alert.is_waiting_distress for alert in self._hub.get_open_alerts(old_name)):
            raise Refusal("distress_waits")
        table = self._settings.get_table_name(old_name)
        edit = partial(editing.rename_primary_bed, old_name=old_name, new_name=name)
        rename_table = partial(editing.rename_bed_table, old_name=table, new_name=name)
        await self._save(request, edit, "bed", rewrite_text=rename_table)
        beds.rename_primary_bed(name, self._settings)
        self._publish_change()

    async def _apply(self, request: SettingsRequest, edit: Edit, *extra_keys: str) -> None:
        await self._save(request, edit, *extra_keys)
        self._publish_change()

    def _publish_change(self) -> None:
        if self._beds:
            self._beds.configure(self._settings)
        self._hub.publish([SettingsChanged()])

    async def _save(
        self,
        request: SettingsRequest,
        edit: Edit,
        *extra_keys: str,
        rewrite_text: Callable[[str], str] = str,
    ) -> None:
        """Manual edits of live keys take effect too, but are not logged under `request.by`."""
        draft = await self._executor(self._file.create_draft, edit, rewrite_text)
        draft.check_complete(self._file_text, self._settings)
        keys = [*_LIVE_KEYS, *extra_keys]
        before = replace(self._settings, **{key: getattr(draft.before, key) for key in keys})
        after = replace(self._settings, **{key: getattr(draft.after, key) for key in keys})
        channels = await self._executor(create_channels, after)
        await self._executor(draft.save)
        self._settings, self._file_text = after, draft.text
        self._notifications.configure(after, channels)
        await self._executor(self._remove_tombstones)
        if not self._beds:  # A station has a log but no history.
            self._log_request(request, request.name)
            return
        for settings, by in (before, SETTINGS_FILE_ACTOR), (after, request.by or ""):
            now = self._clock.now()
            for action in await self._executor(detect_changed_settings, settings, now, by):
                self._log_action(action)

    def _require_tokens(self) -> None:
        if is_loopback(self._settings.host):
            message = "this server listens on its own machine alone; set host first"
            raise Refusal("not_on_network", message)

    def _require_local_beds(self) -> BedManager:
        if not self._beds:
            raise TonewatchError("a bed's settings are changed on the page of its own monitor")
        return self._beds

    def _check_keys(self, values: Values, allowed_keys: Collection[str]) -> None:
        if not values or not values.keys() <= set(allowed_keys):
            raise TonewatchError(f"values must hold some of {', '.join(allowed_keys)}")
        if fixed_keys := values.keys() & self._file.fixed_keys:
            raise Refusal("fixed", f"{min(fixed_keys)} is fixed by a flag on the command line")

    def _log_request(self, request: SettingsRequest, name: str | None) -> None:
        now = self._clock.now()
        self._log_action(Action(bed="", time=now, action=request.type, by=request.by, id=name))

    def _log_action(self, action: Action) -> None:
        log.info("%s", escape_line(f"{action.action}: {action.id}, by {action.by}"))
        if self._beds:
            self._beds.record_server_action(action)


def _check_url_unused(url: str, contacts: Iterable[Contact]) -> None:
    for contact in contacts:
        if get_destination(contact.url) == get_destination(url):
            raise Refusal("same_address", name=contact.name)


def _describe_holder(holder: tokens.TokenHolder) -> Values:
    return {"name": holder.name, "role": holder.role} | ({} if holder.name else {"shared": True})


def _describe_rules(settings: BedSettings) -> Values:
    rules = {key: getattr(settings, key) for key in BED_DECLARATIONS}
    return {key: [*map(str, v)] if isinstance(v, tuple) else v for key, v in rules.items()}
