"""Who is on duty for which bed, and the times at which nobody is. No I/O.

Every `time` here is wall-clock time, because shifts follow the time of day.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from itertools import groupby, pairwise
from typing import NamedTuple

from msgspec import Struct

from streamer.config.hours import ALL_DAY, Hours, find_next_change, is_within_hours, list_boundaries
from streamer.config.settings import KINDS, Contact, match_name
from streamer.protocol.messages import DISTRESS

_DAY_SECONDS = 86_400


class DutyOverride(Struct, frozen=True):
    """A contact went on or off duty by hand. The field names are keys in deliveries.json."""

    contact: str
    on_duty: bool
    until: float | None  # The contact's next change of shift, if they have one.


class CoverageGap(NamedTuple):
    beds: tuple[str, ...]
    kinds: tuple[str, ...]
    hours: tuple[str, ...]


class DutyRoster(NamedTuple):
    contacts: Sequence[Contact]
    overrides: Mapping[str, DutyOverride]  # By contact name.

    def get_override(self, contact: Contact, time: float) -> DutyOverride | None:
        override = self.overrides.get(contact.name)
        return override if override and (override.until is None or time < override.until) else None

    def is_on_duty(self, contact: Contact, time: float) -> bool:
        override = self.get_override(contact, time)
        return override.on_duty if override else is_within_hours(contact.hours, time)

    def find_duty_change(self, contact: Contact, time: float) -> float | None:
        """Return when `is_on_duty` next changes, or None if it never does by itself."""
        is_on_duty = self.is_on_duty(contact, time)
        boundaries = list_boundaries(contact.hours, time)
        return next((at for at in boundaries if self.is_on_duty(contact, at) != is_on_duty), None)

    def get_on_duty(self, time: float) -> list[Contact]:
        return [contact for contact in self.contacts if self.is_on_duty(contact, time)]

    def find_gaps(self, beds: Mapping[str, Sequence[Hours]], time: float) -> list[CoverageGap]:
        """Return the gaps of the day after `time`. `beds` gives each bed's monitoring hours."""
        shifts = [hours for contact in self.contacts for hours in contact.hours]
        ranges = {*shifts, *(hours for monitored in beds.values() for hours in monitored)}
        boundaries = [at for at in list_boundaries(ranges, time) if at < time + _DAY_SECONDS]
        periods = list(pairwise([time, *boundaries, time + _DAY_SECONDS]))
        on_duty = [self.get_on_duty(start) for start, _ in periods]
        gaps: defaultdict[tuple[tuple[str, ...], tuple[str, ...]], list[str]] = defaultdict(list)
        for bed, monitored in beds.items() if self.contacts else ():
            kinds_by_hours = defaultdict(list)
            for kind in KINDS:
                is_uncovered = [
                    not select_covering(contacts, bed, kind)
                    and (kind != DISTRESS or is_within_hours(monitored, start))
                    for (start, _), contacts in zip(periods, on_duty, strict=True)
                ]
                if any(is_uncovered):
                    kinds_by_hours[_format_periods(periods, is_uncovered)].append(kind)
            for hours, kinds in kinds_by_hours.items():
                gaps[tuple(kinds), hours].append(bed)
        return [CoverageGap(tuple(names), *key) for key, names in gaps.items()]


def create_override(contact: Contact, on_duty: bool, time: float) -> DutyOverride:
    return DutyOverride(contact.name, on_duty, find_next_change(contact.hours, time))


def select_covering(contacts: Collection[Contact], bed: str, kind: str) -> list[Contact]:
    """An empty `bed` is the server itself."""
    return [
        contact
        for contact in contacts
        if (not contact.kinds or kind in contact.kinds)
        and (not contact.beds or not bed or match_name(bed, contact.beds))
    ]


def select_tested(
    contacts: Sequence[Contact], on_duty: Collection[Contact], bed: str
) -> list[Contact]:
    """Return everyone whom a real alert of `bed` would notify now, of either kind."""
    recipients = [select_covering(on_duty, bed, kind) or contacts for kind in KINDS]
    return [contact for contact in contacts if any(contact in group for group in recipients)]


def _format_periods(
    periods: Sequence[tuple[float, float]], is_selected: Sequence[bool]
) -> tuple[str, ...]:
    """Join adjacent selected `periods`, including the day's last with its first."""
    if all(is_selected):
        return (str(ALL_DAY),)
    runs = []
    for is_run, items in groupby(zip(periods, is_selected, strict=True), lambda item: item[1]):
        if is_run and (run := [period for period, _ in items]):
            runs.append((run[0][0], run[-1][1]))
    if is_selected[0] and is_selected[-1]:
        runs[0] = runs.pop()[0], runs[0][1]
    return tuple("-".join(f"{datetime.fromtimestamp(at):%H:%M}" for at in run) for run in runs)
