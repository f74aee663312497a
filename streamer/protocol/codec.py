"""Converts dataclasses to and from JSON. msgspec parses and validates by their annotations.

This module adds the three wire conventions that msgspec lacks: a `Time` is ISO 8601, an `optional`
field is omitted at its default, and a message keeps its unknown fields in `extra`.
"""

import codecs
import dataclasses
import functools
import json
import re
from typing import Any, NamedTuple, get_args

import msgspec

from streamer.errors import TonewatchError
from streamer.protocol.messages import NO_VALUES, Message, Unknown, Values
from streamer.protocol.times import Time, format_timestamp, parse_time

# msgspec's encoder raises on the surrogates that a file name in a fault's values can contain.
to_json = json.JSONEncoder(separators=(",", ":"), allow_nan=False, check_circular=False).encode

_MIN_TIME, _MAX_TIME = -1e9, 1e11
_NEVER_OMITTED = object()
# Matches escaped backslashes and surrogate pairs first, so group 1 is an unpaired surrogate.
_ESCAPE = re.compile(rb"(?i)\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w|(\\ud[89a-f]\w\w)")
_TYPE_DESCRIPTIONS = {
    "str": "a string",
    "bool": "true or false",
    "float": "a number",
    "int": "a whole number",
    "array": "a list",
    "object": "an object",
}


class DecodeError(TonewatchError):
    """The JSON does not match the expected type."""


class _WireField(NamedTuple):
    """A field whose JSON form differs from its Python value."""

    name: str
    omitted_value: object
    nested_type: Any  # `Time`, a dataclass or None. It also applies to the items of a tuple.


def encode(instance: object, **added_fields: object) -> str:
    """Return a message, a request or a stored state as one line of JSON."""
    return to_json(to_object(instance) | added_fields)


def decode(
    data: str | bytes, defaults: Values = NO_VALUES, overrides: Values = NO_VALUES
) -> Message:
    fields = {**defaults, **parse_object(data), **overrides}
    if not isinstance(name := fields.get("type"), str):
        raise DecodeError("type must be a string")
    cls: type[Message] = Message.registry.get(name, Unknown)
    return from_object(cls, fields)


def parse_object(data: str | bytes) -> Values:
    """Parse a JSON object. An unpaired surrogate, which SQLite cannot store, becomes `?`."""
    data = data.encode(errors="replace") if isinstance(data, str) else data
    data = _ESCAPE.sub(lambda match: b"?" if match[1] else match[0], data)
    try:
        fields = msgspec.json.decode(data.removeprefix(codecs.BOM_UTF8))
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise DecodeError("it must be JSON") from error
    if not isinstance(fields, dict):
        raise DecodeError("it must be a JSON object")
    return fields


def to_object(instance: Any) -> dict[str, object]:
    fields: dict[str, Any] = {"type": instance.type} if isinstance(instance, Message) else {}
    fields.update(vars(instance))
    extra = fields.pop("extra", NO_VALUES)
    for name, omitted_value, nested_type in _get_wire_fields(instance.__class__):
        # `vars` lacks a field that msgspec left at its class's default.
        if (value := getattr(instance, name)) == omitted_value:
            fields.pop(name, None)
        elif nested_type and value is not None:
            convert: Any = format_timestamp if nested_type == Time else to_object
            fields[name] = [*map(convert, value)] if isinstance(value, tuple) else convert(value)
    fields.update(extra)
    return fields


def from_object[T](cls: type[T], fields: Values) -> T:
    try:
        return msgspec.convert(_from_wire(cls, fields, ""), cls)
    except msgspec.ValidationError as error:
        raise DecodeError(_describe_error(str(error))) from error


def parse_time_field(value: Any, name: str) -> float:
    try:
        if _MIN_TIME < (seconds := parse_time(value)) < _MAX_TIME:
            return seconds
    except ValueError, TypeError, OverflowError:
        pass
    raise DecodeError(f"{name} must be a time like 2027-01-02T05:00:00Z")


def _from_wire(cls: Any, value: Any, name: str) -> Any:
    """Parse the times in `value` and collect its unknown fields. msgspec checks everything else."""
    if cls == Time:
        return parse_time_field(value, name)
    if isinstance(value, list):
        return [_from_wire(cls, item, name) if isinstance(item, dict) else item for item in value]
    if not isinstance(value, dict):
        return value
    fields = dict(value)
    if fields.get("type") == "alert" and "time" in fields:  # Format 1 stored no `since`.
        fields.setdefault("since", fields["time"])
    if issubclass(cls, Message):
        known_names = _get_field_names(cls)
        fields["extra"] = {key: item for key, item in value.items() if key not in known_names}
    for field in _get_wire_fields(cls):
        if field.nested_type and fields.get(field.name) is not None:
            fields[field.name] = _from_wire(field.nested_type, fields[field.name], field.name)
    return fields


@functools.cache
def _get_field_names(cls: Any) -> set[str]:
    names = {field.name for field in dataclasses.fields(cls)} - {"extra"}
    return names if cls is Unknown else names | {"type"}


@functools.cache
def _get_wire_fields(cls: Any) -> list[_WireField]:
    fields = []
    for field in dataclasses.fields(cls):
        omitted_value = field.metadata.get("omitted_value", _NEVER_OMITTED)
        nested_type = _find_nested_type(field.type)
        if field.name != "extra" and (nested_type or omitted_value is not _NEVER_OMITTED):
            fields.append(_WireField(field.name, omitted_value, nested_type))
    return fields


def _find_nested_type(annotation: Any) -> Any:
    if annotation == Time or dataclasses.is_dataclass(annotation):
        return annotation
    return _find_nested_type(arguments[0]) if (arguments := get_args(annotation)) else None


def _describe_error(message: str) -> str:
    """Turn a msgspec message into the `reason` that the protocol gives."""
    problem, _, path = message.replace("`", "").partition(" - at $.")
    if match := re.fullmatch("Object missing required field (.*)", problem):
        return f"{path}.{match[1]} is missing".lstrip(".")
    if match := re.fullmatch("Expected (.*), got .*", problem):
        for name, description in _TYPE_DESCRIPTIONS.items():
            if name in match[1].split(" | "):
                return f"{path} must be {description}"
    return f"{path} is too large"
