"""One type for each request, validated identically for the socket and for MQTT."""

from collections.abc import Awaitable, Callable, Iterable
from datetime import date

from streamer.errors import TonewatchError
from streamer.protocol.codec import DecodeError, from_object, parse_object
from streamer.protocol.messages import (
    NO_VALUES,
    VERDICTS,
    Alert,
    Error,
    Message,
    Number,
    Reply,
    Values,
    optional,
)
from streamer.protocol.priorities import CAUSE_PRIORITIES, SNOOZABLE_CAUSES
from streamer.protocol.refusals import Refusal, to_error_message
from streamer.protocol.times import Time
from streamer.text import is_printable

MAX_REQUEST_BYTES = 4096
MAX_NOTE_LENGTH = 300  # In characters, each of which may take 12 bytes of JSON.
MAX_MISSED_DAYS = 7
MAX_ID_LENGTH = 64
MAX_MODE_SECONDS = 12 * 3600
MAX_SNOOZE_SECONDS = 3600
MAX_CONSENT_TEXT_LENGTH = 64
# The values of `by` where neither a token nor a contact has a name.
THIS_MACHINE, PAIRED_DEVICE, STATION, MQTT = "this machine", "paired device", "station", "MQTT"
ANONYMOUS_ACTORS = THIS_MACHINE, PAIRED_DEVICE, STATION, MQTT

REQUEST_TYPES: dict[str, type[Request]] = {}  # Filled by defining a subclass with a `type`.

type Response = Reply | Error
type RequestExecutor = Callable[[Request], Awaitable[Response | None]]


class Request(Message):
    registry = REQUEST_TYPES
    bed: str | None = optional(None)
    ref: str | int | None = optional(None)
    by: str | None = optional(None)
    monitor: str | None = optional(None)  # Over MQTT, selects one of two monitors with one name.
    record: str | None = optional(None)  # The `record` of the status that the carer saw.

    def create_reply(self, bed: str = "", values: Values = NO_VALUES) -> Reply:
        return Reply(bed=bed, request=self.type, ref=self.ref, values=values)


class AlertRequest(Request):
    id: str | None = optional(None)
    sounding: int | None = optional(None)  # The length of the `waits` that the carer saw.

    def names_latest_sounding(self, alert: Alert) -> bool:
        return self.sounding in (None, len(alert.soundings))


class Acknowledge(AlertRequest, type="acknowledge"):
    # For a delayed acknowledgement: how long ago it was made, and the `seconds` that were shown.
    age_seconds: Number = optional(0)
    seen_seconds: Number | None = optional(None)

    def __post_init__(self) -> None:
        if self.age_seconds < 0:
            raise TonewatchError("age_seconds must not be negative")
        if self.id is None and self.bed is None:
            raise TonewatchError("acknowledge needs an id, or a bed for all of its alerts")


class Snooze(AlertRequest, type="snooze"):
    cause: str = ""
    seconds: Number = -1  # The default is invalid, so a missing value gets the same error.

    def __post_init__(self) -> None:
        if self.cause not in CAUSE_PRIORITIES:
            raise TonewatchError(f"snooze needs a cause: {', '.join(SNOOZABLE_CAUSES)}")
        if self.cause not in SNOOZABLE_CAUSES:
            raise Refusal("not_snoozable")
        if not 0 <= self.seconds <= MAX_SNOOZE_SECONDS:
            raise TonewatchError(f"snooze needs seconds, from 0 to {MAX_SNOOZE_SECONDS}")


class SetConsent(Request, type="set_consent"):
    reference: str | None = optional(None)
    given_by: str | None = optional(None)
    given_on: str | None = optional(None)

    def __post_init__(self) -> None:
        for name in "reference", "given_by", "given_on":
            text = (getattr(self, name) or "").strip()
            if len(text) > MAX_CONSENT_TEXT_LENGTH or not all(map(is_printable, text)):
                limit = MAX_CONSENT_TEXT_LENGTH
                raise TonewatchError(f"{name} may have at most {limit} printable characters")
            object.__setattr__(self, name, text or None)
        if bool(self.given_by) != bool(self.given_on):
            raise Refusal("consent_incomplete")
        if self.given_on:
            try:
                object.__setattr__(self, "given_on", date.fromisoformat(self.given_on).isoformat())
            except ValueError as error:
                raise TonewatchError("given_on must be a date like 2027-01-05") from error


class Verdict(AlertRequest, type="verdict"):
    verdict: str | None = optional(None)
    note: str | None = optional(None)

    def __post_init__(self) -> None:
        if self.id is None or self.verdict not in VERDICTS:
            raise TonewatchError(f"verdict needs an id, and a verdict: {', '.join(VERDICTS)}")
        _normalize_note(self)


class MissedEvent(Request, type="missed_event"):
    note: str | None = optional(None)
    time: Time | None = optional(None)
    id: str | None = optional(None)  # Chosen by the client. A later request replaces the event.
    remove: bool = optional(False)

    def __post_init__(self) -> None:
        if len(self.id or "") > MAX_ID_LENGTH:
            raise TonewatchError(f"an id may have at most {MAX_ID_LENGTH} characters")
        if self.remove and not self.id:
            raise TonewatchError("remove needs the id of a missed event")
        _normalize_note(self)


class ModeRequest(Request):
    seconds: Number = -1  # The default is invalid, so a missing value gets the same error.

    def __post_init__(self) -> None:
        if not 0 <= self.seconds <= MAX_MODE_SECONDS:
            raise TonewatchError(f"{self.type} needs seconds, from 0 to {MAX_MODE_SECONDS}")


class Pause(ModeRequest, type="pause"): ...


class Visitors(ModeRequest, type="visitors"): ...


class Resume(Request, type="resume"): ...


class EndRecordRequest(Request):
    erase: bool = optional(False)
    seen: tuple[str, ...] | None = optional(None)  # The ids of the alerts shown to the carer.

    def check_seen(self, open_alerts: Iterable[Alert]) -> None:
        """Refuse to clear an unacknowledged distress alert that is not in `seen`."""
        if self.seen is not None and any(
            alert.is_waiting_distress and alert.id not in self.seen for alert in open_alerts
        ):
            raise Refusal("distress_rose")


class NewPatient(EndRecordRequest, type="new_patient"): ...


class RemoveBed(EndRecordRequest, type="remove_bed"): ...


class EraseEarlierRecords(Request, type="erase_earlier"): ...


class RaiseTestAlert(Request, type="test_alert"): ...


class LearnVoice(Request, type="learn_voice"): ...


class CancelLearning(Request, type="cancel_learning"): ...


class ForgetVoice(Request, type="forget_voice"): ...


class AcceptMicrophone(Request, type="accept_microphone"): ...


class SendTestNotification(Request, type="test_contact"):
    contact: str = ""

    def __post_init__(self) -> None:
        if not self.contact:
            raise TonewatchError("test_contact needs a contact's name")


class SettingsRequest(Request):
    name: str = ""  # Of the contact, the device, or the bed of a stream.
    values: Values = optional(NO_VALUES)


class SetRules(SettingsRequest, type="set_rules"): ...


class SetSensitivity(SettingsRequest, type="set_sensitivity"):
    sensitivity: str = ""


class SetMonitor(SettingsRequest, type="set_monitor"): ...


class SetInput(SettingsRequest, type="set_input"): ...


class ListMicrophones(SettingsRequest, type="list_microphones"): ...


class AddContact(SettingsRequest, type="add_contact"): ...


class ChangeContact(SettingsRequest, type="change_contact"): ...


class MoveContact(SettingsRequest, type="move_contact"): ...


class SetDuty(SettingsRequest, type="set_duty"): ...


class RemoveContact(SettingsRequest, type="remove_contact"): ...


class RenewContact(SettingsRequest, type="renew_contact"): ...


class ShowContact(SettingsRequest, type="show_contact"): ...


class PairDevice(SettingsRequest, type="pair"): ...


class RevokeDevice(SettingsRequest, type="revoke"): ...


class FinishSetup(SettingsRequest, type="finish_setup"): ...


async def answer_request(data: str | bytes, execute: RequestExecutor) -> Response | None:
    """Parse and execute a request. Invalid data and a refused request both yield an `Error`."""
    ref = None
    try:
        fields = _parse_fields(data)
        ref = from_object(Request, {"ref": fields.get("ref")}).ref
        if not (cls := REQUEST_TYPES.get(str(fields.get("type")))):
            raise TonewatchError(f"a request's type must be one of {', '.join(REQUEST_TYPES)}")
        return await execute(from_object(cls, fields))
    except TonewatchError as error:
        return to_error_message(error, ref)


def _parse_fields(data: str | bytes) -> Values:
    if len(data) > MAX_REQUEST_BYTES:
        raise TonewatchError(f"a request may have at most {MAX_REQUEST_BYTES} bytes")
    try:
        return parse_object(data)
    except DecodeError as error:
        raise TonewatchError("a request must be a JSON object") from error


def _normalize_note(request: Verdict | MissedEvent) -> None:
    if len(note := (request.note or "").strip()) > MAX_NOTE_LENGTH:
        raise TonewatchError(f"a note may have at most {MAX_NOTE_LENGTH} characters")
    object.__setattr__(request, "note", note or None)
