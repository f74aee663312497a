"""The escalation policy: a pure function from the alerts, past deliveries and time to due steps.

Names ending in `_at` are monotonic times. Each struct's `name=` is its key in deliveries.json.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import groupby
from operator import attrgetter
from types import MappingProxyType
from typing import NamedTuple

from msgspec import Struct, field

from streamer.config.settings import Contact
from streamer.notifications.budget import Priority, RequestBudget
from streamer.notifications.duty import select_covering, select_tested
from streamer.protocol.details import UNKNOWN
from streamer.protocol.faults import FLAPPING_CODES
from streamer.protocol.messages import DISTRESS, TECHNICAL
from streamer.protocol.priorities import HIGH, select_highest

TEST = "test"
GRACE_SECONDS = 60.0  # A technical alert that clears within this notifies nobody.
FIRST_REPEAT_SECONDS = {DISTRESS: 60.0, TECHNICAL: 900.0, TEST: math.inf}
MAX_DISTRESS_REPEAT_SECONDS = 900.0
MAX_UNMETERED_REPEAT_SECONDS = 120.0  # For distress, on a server without a daily quota.
MAX_TECHNICAL_REPEAT_SECONDS = 3600.0  # Over all technical deliveries together: 24 a day.
MAX_URGENT_RETRY_SECONDS, MAX_RETRY_SECONDS = 15.0, 60.0
CONTACT_FAULT_SUBJECT = f"{TECHNICAL}/contact"
_FLAPPING_SUBJECTS = {f"{TECHNICAL}/{code}" for code in FLAPPING_CODES}
_get_own_delay = attrgetter("after_seconds")


class AlertGroup(NamedTuple):
    """The content of one notification: a distress alert, or the technical alerts of one cause."""

    subject: str
    kind: str
    occurrences: Mapping[str, float]  # `raised_at` by `AlertOccurrence.key`.
    beds: Mapping[str, str] = MappingProxyType({})  # By the same keys.
    priority: str = HIGH

    def select_occurrences(self, keys: Collection[str]) -> AlertGroup:
        return self._replace(occurrences={k: at for k, at in self.occurrences.items() if k in keys})


class DeliveryState(Struct, frozen=True, kw_only=True):
    """What has been sent to one contact about one `AlertGroup`."""

    contact: str
    subject: str
    kind: str
    beds: tuple[str, ...]
    attempted_keys: tuple[str, ...] = field(name="tried")  # The last attempt's occurrences.
    attempted_at: float = field(name="tried_at")
    failed: bool = False
    delivered_keys: tuple[str, ...] = field(name="told", default=())  # The last success's.
    delivered_at: float = field(name="told_at", default=0.0)
    delivery_count: int = field(name="count", default=0)
    acknowledged_by: str | None = field(name="taken_by", default=None)
    priority: str = HIGH  # This and `sequence_id` are of the last attempt.
    sequence_id: str = ""
    delivered_sequence_id: str = ""  # This and `delivered_priority` are of the last success.
    delivered_priority: str = HIGH

    @property
    def occurrence_keys(self) -> set[str]:
        return {*self.attempted_keys, *self.delivered_keys}

    @property
    def may_be_delivered(self) -> bool:
        return bool(self.delivered_keys) or not self.failed

    def is_retried_by(self, group: AlertGroup) -> bool:
        return self.failed and group.occurrences.keys() <= set(self.attempted_keys)


class ContactFailure(Struct, frozen=True, kw_only=True):
    """Exists while the last attempt to notify `contact` is a failed one."""

    contact: str
    error: str
    detail_code: str = UNKNOWN
    failure_count: int = field(name="failures")
    failed_at: float
    retry_after: float = 0.0
    is_permanent: bool = False  # The service forbids retrying the same notification.


class Step(NamedTuple):
    """Notify of `group`; with only `delivery`, withdraw that; with neither, probe `contact`."""

    contact: Contact
    group: AlertGroup | None = None
    delivery: DeliveryState | None = None

    @property
    def kind(self) -> str:
        target = self.group or self.delivery
        return target.kind if target else TECHNICAL

    @property
    def is_repeat(self) -> bool:
        delivered = set(self.delivery.delivered_keys if self.delivery else ())
        return bool(self.group and self.group.occurrences.keys() <= delivered)

    @property
    def priority(self) -> Priority:
        if self.kind == TEST:
            return Priority.INTERACTIVE
        if not self.group:
            return Priority.HOUSEKEEPING
        if self.kind == TECHNICAL:
            return Priority.REPEATED_TECHNICAL if self.is_repeat else Priority.NEW_TECHNICAL
        return Priority.REPEATED_DISTRESS if self.is_repeat else Priority.NEW_DISTRESS

    @property
    def needs_request(self) -> bool:
        """Whether anything is sent. A delivery that never arrived is withdrawn silently."""
        return bool(self.group or not self.delivery or self.delivery.may_be_delivered)


class PolicyInput(NamedTuple):
    contacts: Sequence[Contact]
    groups: Sequence[AlertGroup]
    deliveries: Mapping[tuple[str, str], DeliveryState]  # By contact and subject.
    failures: Mapping[str, ContactFailure]
    budgets: Mapping[str, RequestBudget]  # By contact. The policy only reads them.
    stalled_contacts: Collection[str] = ()
    unconfirmed_keys: Collection[str] = ()  # Occurrences from before a restart, not yet seen again.
    technical_due_at: float = 0.0  # Until then an open technical alert may be stale.
    off_duty: Collection[str] = ()


def get_due_steps(state: PolicyInput, now: float) -> list[Step]:
    """Return every step that is due at `now`, highest priority first."""
    steps = [step for group in state.groups for step in _get_notify_steps(state, group, now)]
    steps += _get_withdraw_steps(state)
    to_probe = state.failures.keys() - {step.contact.name for step in steps}
    steps += [Step(contact) for contact in state.contacts if contact.name in to_probe]
    return sorted((step for step in steps if _may_start(state, step, now)), key=_get_sort_key)


def compute_backoff(initial: float, exponent: int, maximum: float) -> float:
    return min(initial * float(2 ** min(exponent, 30)), maximum)


def _may_start(state: PolicyInput, step: Step, now: float) -> bool:
    name = step.contact.name
    return not step.needs_request or (
        now >= _get_retry_at(step, state.failures.get(name))
        and state.budgets[name].allows_request(step.priority, now)
    )


def _get_sort_key(step: Step) -> tuple[int, float]:
    """Within a priority the oldest attempt is first, so that a failing message starves no other."""
    return list(Priority).index(step.priority), step.delivery.attempted_at if step.delivery else -1


def _get_notify_steps(state: PolicyInput, group: AlertGroup, now: float) -> Iterator[Step]:
    """Each contact gets the occurrences of the beds for which they are a recipient."""
    if group.kind == TECHNICAL and now < state.technical_due_at:
        return
    keys_by_coverage: defaultdict[tuple[tuple[Contact, ...], float], set[str]] = defaultdict(set)
    on_duty = [contact for contact in state.contacts if contact.name not in state.off_duty]
    for key in group.occurrences:
        configured = select_covering(state.contacts, bed := group.beds.get(key, ""), group.kind)
        if group.kind == TEST:
            covering = tuple(select_tested(state.contacts, on_duty, bed))
        else:
            covering = tuple(select_covering(on_duty, bed, group.kind))
        keys_by_coverage[covering, min(map(_get_own_delay, configured), default=math.inf)].add(key)
    delays: defaultdict[str, dict[str, float]] = defaultdict(dict)  # By contact and occurrence.
    for (contacts, min_delay), keys in keys_by_coverage.items():
        selected = group.select_occurrences(keys)
        for name, delay in _get_delays(state, selected, contacts, min_delay, now):
            delays[name] |= dict.fromkeys(keys, delay)
    for contact in sorted(state.contacts, key=_get_own_delay):
        is_own_fault = group.subject == CONTACT_FAULT_SUBJECT and contact.name in state.failures
        if contact.name in delays and not is_own_fault:
            selected = group.select_occurrences(delays[contact.name])
            step = Step(contact, selected, state.deliveries.get((contact.name, group.subject)))
            if now >= _get_due_at(state, selected, step, delays[contact.name]):
                yield step


def _get_delays(
    state: PolicyInput, group: AlertGroup, covering: Sequence[Contact], min_delay: float, now: float
) -> Iterator[tuple[str, float]]:
    """Yield each recipient's name and delay. Contacts with equal delays form a tier.

    The first tier is due by `min_delay`, the smallest delay of the bed's contacts, on or off duty.
    If a contact is unreachable, the next tier is due too. If all of `covering` are, so are the
    other contacts' tiers.
    """

    def is_missed(contact: Contact) -> bool:
        step = Step(contact, group, state.deliveries.get((contact.name, group.subject)))
        if step.is_repeat:  # A repeat that only waits for the request budget is no failure.
            return contact.name in state.failures and now >= _get_due_at(state, group, step, {})
        return _is_unreachable(state, step, now)

    lists = [covering]
    if not covering or (group.kind != TEST and all(map(is_missed, covering))):
        lists.append([contact for contact in state.contacts if contact not in covering])
    failover_delay = min_delay
    for contacts in lists:
        for own_delay, tier in groupby(sorted(contacts, key=_get_own_delay), _get_own_delay):
            delay = 0 if group.kind == TEST else min(own_delay, failover_delay)
            failover_delay = math.inf
            for contact in tier:
                failover_delay = delay if is_missed(contact) else failover_delay
                yield contact.name, delay


def _is_unreachable(state: PolicyInput, step: Step, now: float) -> bool:
    name = step.contact.name
    budget = state.budgets[name]
    return (
        name in state.failures
        or (step.kind == DISTRESS and name in state.stalled_contacts)
        or budget.is_paused(now)
        or not budget.has_quota_for(step.priority)
    )


def _get_due_at(
    state: PolicyInput, group: AlertGroup, step: Step, delays: Mapping[str, float]
) -> float:
    delivery = step.delivery
    delivered = set(delivery.delivered_keys if delivery else ())
    grace = (
        GRACE_SECONDS if group.kind == TECHNICAL and group.subject not in _FLAPPING_SUBJECTS else 0
    )
    due_times = [
        at + grace + delays[key] for key, at in group.occurrences.items() if key not in delivered
    ]
    if delivery and delivered & group.occurrences.keys():
        initial, maximum = FIRST_REPEAT_SECONDS[group.kind], _get_max_repeat_seconds(state, step)
        wait = compute_backoff(initial, delivery.delivery_count - 1, maximum)
        previous_priority = delivery.delivered_priority
        is_promoted = select_highest(group.priority, previous_priority) != previous_priority
        due_times.append(delivery.delivered_at + (0 if is_promoted else wait))
    return min(due_times)


def _get_max_repeat_seconds(state: PolicyInput, step: Step) -> float:
    if step.kind == DISTRESS:
        is_unmetered = state.budgets[step.contact.name].has_no_quota
        return MAX_UNMETERED_REPEAT_SECONDS if is_unmetered else MAX_DISTRESS_REPEAT_SECONDS
    if step.kind == TECHNICAL:
        delivery_count = sum(item.kind == TECHNICAL for item in state.deliveries.values())
        return MAX_TECHNICAL_REPEAT_SECONDS * delivery_count
    return math.inf


def _get_withdraw_steps(state: PolicyInput) -> Iterator[Step]:
    open_keys = set(state.unconfirmed_keys).union(*(group.occurrences for group in state.groups))
    contacts = {contact.name: contact for contact in state.contacts}
    for delivery in state.deliveries.values():
        if not delivery.occurrence_keys & open_keys:
            yield Step(contacts[delivery.contact], delivery=delivery)


def _get_retry_at(step: Step, failure: ContactFailure | None) -> float:
    if failure is None:
        return -math.inf
    _, group, delivery = step
    allowed_at = failure.failed_at + failure.retry_after
    is_retry = group and delivery and delivery.is_retried_by(group)
    if failure.is_permanent and (is_retry or not (group or delivery)):
        return math.inf
    if group is None or step.kind == TECHNICAL:
        delay = compute_backoff(1, failure.failure_count - 1, MAX_RETRY_SECONDS)
        return max(allowed_at, failure.failed_at + delay)
    if delivery and is_retry:
        delay = compute_backoff(1, failure.failure_count - 1, MAX_URGENT_RETRY_SECONDS)
        return max(allowed_at, delivery.attempted_at + delay)
    return allowed_at
