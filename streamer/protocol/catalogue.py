"""The text of every code, from web/LANGUAGE.json, which the page also reads."""

import functools
import json
from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import date

from streamer.bundled import get_bundled_path
from streamer.protocol.messages import Alert, Event, Problem, Values

ENGLISH = "en"
Sections = Mapping[str, Mapping[str, str]]  # Each maps codes to text.


@functools.cache
def load_catalogue(language: str = ENGLISH) -> Sections:
    """Return the catalogue. Missing entries fall back from `pt-br` to `pt`, then to English."""
    sections: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for name in dict.fromkeys((ENGLISH, language.partition("-")[0], language)):
        if (path := get_bundled_path("web") / f"{name}.json").is_file():
            for section, texts in json.loads(path.read_bytes()).items():
                sections[section] |= texts
    return dict(sections)


def select_language(*preferences: str) -> str:
    """Return the first preference with a catalogue, such as `pt` for `pt_BR`, or else English."""
    tags = (preference.strip().lower().replace("_", "-") for preference in preferences)
    names = (name for tag in tags for name in (tag, tag.partition("-")[0]))
    return next((name for name in names if name in _get_languages()), ENGLISH)


@functools.cache
def _get_languages() -> frozenset[str]:
    return frozenset(path.stem for path in get_bundled_path("web").glob("*.json")) - {"manifest"}


def format_entry(
    section: str, code: str, values: Values | None = None, language: str = ENGLISH
) -> str:
    """Format an entry. If `count` is 1, prefer the entry whose code ends in `_one`."""
    texts, values = load_catalogue(language)[section], values or {}
    text = texts.get(f"{code}_one", texts[code]) if values.get("count") == 1 else texts[code]
    return text.format_map(defaultdict(str, values))


def get_label(section: str, code: str, language: str = ENGLISH) -> str:
    """Return the label of `code`, or `code` itself if only a newer monitor knows it."""
    return load_catalogue(language)[section].get(code, code)


def format_reason(code: str, values: Values | None = None) -> str:
    """Return a message's `reason`, which is always English so that programs can rely on it."""
    totals = _format_totals(code, values or {}, ENGLISH, with_detail=True)
    return totals or format_entry("reasons", code, values)


def describe_problems(problems: Iterable[Problem]) -> str | None:
    return " ".join(format_reason(problem.code, problem.values) for problem in problems) or None


def explain_alert(alert: Alert, language: str, with_detail: bool = False) -> str:
    """Return a carer's sentence, or with `with_detail` a translation of the exact `reason`."""
    return _explain_cause(alert.cause or "", alert.values, language, with_detail) or alert.reason


def explain_held_back(event: Event, language: str, with_detail: bool = False) -> str:
    text = (
        _explain_cause(event.cause or "", event.values, language, with_detail) or event.reason or ""
    )
    return f"{get_label('modes', 'snoozed', language)}: {text}" if event.snoozed else text


def translate_error(values: Values, language: str) -> Values:
    """Return `values` with the English `error` replaced by the entry of its `detail_code`."""
    if "error" not in values or language == ENGLISH:
        return values
    sentence = _get_detail(values, language)
    return {**values, "error": sentence[0].lower() + sentence[1:].removesuffix(".")}


def describe_mode(event: Event, language: str) -> str:
    """Return the name of the mode that `event` starts or ends, with a snooze's cause."""
    label = get_label("modes", event.event, language)
    return f"{label}: {get_label('causes', event.cause, language)}" if event.cause else label


def format_duration(seconds: float, language: str = ENGLISH) -> str:
    minutes, remainder = divmod(round(seconds), 60)
    parts = {"hours": minutes // 60, "minutes": minutes % 60, "seconds": remainder * (minutes < 60)}
    nonzero = {unit: count for unit, count in parts.items() if count} or {"seconds": 0}
    return " ".join(
        format_entry("units", unit, {"count": nonzero[unit]}, language) for unit in nonzero
    )


def format_number(value: float, language: str = ENGLISH) -> str:
    return f"{value:g}".replace(".", load_catalogue(language)["units"]["decimal"])


def format_date(value: date, format_name: str, language: str = ENGLISH) -> str:
    """Format a date with an entry under `dates`, independently of the system locale."""
    dates = load_catalogue(language)["dates"]
    weekday = dates["weekdays"].split()[value.weekday()]
    month = dates["months"].split()[value.month - 1]
    return value.strftime(dates[format_name].replace("%a", weekday).replace("%b", month))


def _get_detail(values: Values, language: str) -> str:
    details = load_catalogue(language)["details"]
    return details.get(str(values.get("detail_code")), details["unknown"])


def _explain_cause(cause: str, values: Values, language: str, with_detail: bool) -> str | None:
    """Return None where the stored English `reason` says more than the catalogue can."""
    catalogue = load_catalogue(language)
    if totals := _format_totals(cause, values, language, with_detail):
        return totals
    if not with_detail and (advice := catalogue["advice"].get(cause)):
        is_unclassified = "{why}" in advice and values.get("detail_code", "unknown") == "unknown"
        if language == ENGLISH and is_unclassified:
            return None
        values = {**values, "why": _get_detail(values, language)}
        return format_entry("advice", cause, values, language)
    if catalogue["reasons"].get(cause) == load_catalogue()["reasons"].get(cause):
        return None
    return format_entry("reasons", cause, values, language)


def _format_totals(cause: str, values: Values, language: str, with_detail: bool) -> str | None:
    """Describe the count and duration, which alerts from a format 1 history lack."""
    seconds = values.get("seconds")
    if cause not in load_catalogue(language)["accounts"] or not isinstance(seconds, int | float):
        return None
    values = {**values, "duration": format_duration(seconds, language)}
    account = format_entry("accounts", cause, values, language)
    if not with_detail:
        return account
    values = {**values, "account": account.removesuffix(".")}
    return format_entry("units", "above_room", values, language)
