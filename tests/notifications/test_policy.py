from dataclasses import replace
from itertools import pairwise, permutations

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamer.config.settings import Contact
from streamer.domain.clock import RecordingClock
from streamer.notifications.budget import NO_QUOTA, Priority, Quota, RequestBudget, ServerLimits
from streamer.notifications.delivery_log import DeliveryLog, Snapshot
from streamer.notifications.formatter import NotificationFormatter
from streamer.notifications.policy import PolicyInput, get_due_steps
from streamer.notifications.transports.base import DeliveryError
from streamer.notifications.transports.ntfy import NtfyTransport
from streamer.protocol.messages import Problem, Sounding
from tests.support.notifications import make_alert

DAY = 86_400
CONTACTS = {name: Contact(name=name, url="") for name in "ABCD"}


class Simulation:
    """The policy and its delivery log, with transports that respond immediately."""

    def __init__(self, *delays, budget=None):
        """With `budget`, all contacts are on one server."""
        self.budgets = {name: budget or RequestBudget(ServerLimits()) for name in CONTACTS}
        self.contacts = [
            Contact(name=name, url="", after_seconds=delay)
            for name, delay in zip(CONTACTS, delays, strict=False)
        ]
        self.clock, self.errors, self.sent, self.failed = RecordingClock(), {}, [], []
        self.log, self.off_duty = DeliveryLog(Snapshot(), self.clock), set()

    def restart(self):
        alerts = self.log.alerts.values()
        snapshot = msgspec.json.decode(
            msgspec.json.encode(self.log.create_snapshot()), type=Snapshot
        )
        self.log = DeliveryLog(snapshot, self.clock)
        for alert in alerts:
            self.log.apply_alert(alert)

    def advance(self, seconds, step=1):
        for _ in range(seconds // step):
            while steps := get_due_steps(self._get_policy_input(), self.clock.offset):
                self._run_step(steps[0])
            self.clock.offset += step
        return self

    def get_notify_times(self, name):
        return [
            time for time, contact, action in self.sent if (contact, action) == (name, "notify")
        ]

    def _get_policy_input(self):
        log = self.log
        return PolicyInput(
            self.contacts,
            log.get_groups(),
            log.deliveries,
            log.failures,
            self.budgets,
            off_duty=self.off_duty,
        )

    def _run_step(self, step):
        name, error = step.contact.name, self.errors.get(step.contact.name)
        action = "notify" if step.group else "withdraw" if step.delivery else "probe"
        if step.needs_request:
            self.budgets[name].consume_requests(self.clock.offset)
            self.budgets[name].record_accepted()
        if step.group:
            self.log.begin_attempt(name, step.group)
            self.log.end_attempt(name, step.group.subject, not error)
        elif step.delivery and not (error and step.delivery.may_be_delivered):
            del self.log.deliveries[name, step.delivery.subject]
            if not step.delivery.may_be_delivered:
                return
        self.log.record_result(name, error)
        (self.failed if error else self.sent).append((self.clock.offset, name, action))


def make_fault(alert_id, **fields):
    return make_alert(alert_id, **dict(kind="technical", cause="storage", bed=alert_id) | fields)


def test_reminders_do_not_delay_the_next_contact_but_a_new_occurrence_restarts_escalation():
    simulation = Simulation(0, 300)
    for reminders in range(3):
        simulation.log.apply_alert(make_alert(reminders=reminders))
        simulation.advance(120)
    assert (simulation.get_notify_times("A"), simulation.get_notify_times("B")) == (
        [0, 60, 180],
        [300],
    )
    (old_key,) = simulation.log.alerts
    simulation.log.apply_alert(make_alert(state="acknowledged", by="Zoë"))
    assert {delivery.acknowledged_by for delivery in simulation.log.deliveries.values()} == {"Zoë"}
    simulation.log.apply_alert(make_alert(reminders=3, acknowledged=1.0))
    simulation.log.apply_reply(CONTACTS["A"], simulation.log.create_token("A", old_key))
    simulation.advance(1)
    assert simulation.sent[-2:] == [(360, "A", "notify"), (360, "B", "withdraw")]


def test_a_token_acknowledges_one_alert_for_one_contact():
    log = Simulation(0, 0).log
    log.apply_alert(make_alert("one"))
    log.apply_alert(make_alert("two"))
    token = log.create_token("A", next(iter(log.alerts)))
    log.apply_reply(CONTACTS["B"], token)
    assert not log.get_pressed_occurrences()
    log.apply_reply(CONTACTS["A"], token)
    assert [
        (occurrence.id, occurrence.pressed_by) for occurrence in log.get_pressed_occurrences()
    ] == [("one", "A")]


def test_a_reply_from_before_a_restart_does_not_acknowledge_a_later_occurrence():
    simulation = Simulation(0)
    simulation.log.apply_alert(make_alert())
    token = simulation.log.create_token("A", next(iter(simulation.log.alerts)))
    simulation.log = DeliveryLog(simulation.log.create_snapshot(), simulation.clock)
    simulation.log.apply_alert(make_alert(reminders=1, acknowledged=1.0))
    simulation.log.apply_reply(CONTACTS["A"], token)
    assert simulation.advance(1).get_notify_times("A") == [0]


def test_a_fault_within_the_grace_period_notifies_nobody_and_one_cause_is_grouped():
    simulation = Simulation(0)
    simulation.log.apply_alert(make_fault("transient"))
    simulation.advance(59).log.apply_alert(make_fault("transient", state="cleared"))
    for number in range(12):
        simulation.advance(1).log.apply_alert(make_fault(f"bed {number}"))
    assert simulation.advance(600).sent == [(120, "A", "notify")]


def test_a_notice_is_sent_and_its_reply_applies_only_to_that_occurrence():
    simulation, notice = Simulation(0, 100), [Problem("station_cut_off")]
    simulation.log.apply_notices(notice)
    token = simulation.log.create_token("A", next(iter(simulation.log.alerts)))
    simulation.advance(70).log.apply_reply(CONTACTS["A"], token)
    simulation.advance(930).log.apply_notices([])
    simulation.log.apply_notices(notice)
    simulation.log.apply_reply(CONTACTS["A"], token)
    assert (simulation.advance(70).get_notify_times("A"), simulation.get_notify_times("B")) == (
        [60, 1060],
        [],
    )


def test_a_failed_contact_fails_over_immediately_and_its_retry_after_is_respected():
    simulation = Simulation(0, 120, 600)
    simulation.errors["A"] = DeliveryError("unknown", "quota", retry_after=200)
    simulation.log.apply_alert(make_alert())
    simulation.advance(100).errors.clear()
    simulation.advance(101)
    assert (
        simulation.get_notify_times("A"),
        simulation.get_notify_times("B")[0],
        simulation.get_notify_times("C"),
    ) == ([200], 0, [])


@pytest.mark.parametrize(("quota", "longest"), [(None, 900), (NO_QUOTA, 120)])
def test_the_interval_of_a_repeat_does_not_grow_with_the_contacts(quota, longest):
    simulation = Simulation(0, 60, 120, budget=RequestBudget(NtfyTransport.limits, quota))
    simulation.log.apply_alert(make_alert())
    simulation.advance(DAY, step=60)
    for name in "ABC":
        times = [*simulation.get_notify_times(name), DAY]
        assert max(later - earlier for earlier, later in pairwise(times)) == longest


def test_technical_alerts_repeat_about_24_times_a_day_in_all():
    simulation = Simulation(0, 120)
    for cause in "storage", "hum":
        simulation.log.apply_alert(make_fault(cause, cause=cause))
    simulation.advance(2 * DAY, step=60)
    assert sum(time >= DAY for time, _, _ in simulation.sent) == 24


def test_repeats_leave_part_of_a_daily_quota_for_new_distress():
    simulation = Simulation(0, 0, 0, budget=RequestBudget(NtfyTransport.limits, Quota(250, 250)))
    simulation.log.apply_alert(make_alert("old"))
    assert len(simulation.advance(DAY, step=60).sent) == 230
    simulation.log.apply_alert(make_alert("new"))
    assert simulation.advance(1).sent[230:] == [(DAY, name, "notify") for name in "ABC"]


@pytest.mark.parametrize("delays", list(permutations([0, 300, 600])))
def test_failover_follows_the_delays_in_any_order_of_the_list(delays):
    simulation = Simulation(*delays)
    names = dict(zip(delays, "ABC", strict=True))
    simulation.errors[names[0]] = DeliveryError("unknown", "down")
    simulation.log.apply_alert(make_alert())
    assert simulation.advance(30).sent == [(0, names[300], "notify")]


def test_new_distress_is_sent_at_once_while_repeats_and_faults_exceed_the_budget():
    simulation = Simulation(0, 0, 0, 0, budget=RequestBudget(NtfyTransport.limits, NO_QUOTA))
    for number in range(8):
        simulation.log.apply_alert(make_alert(str(number)))
        simulation.log.apply_alert(make_fault(f"f{number}", cause=f"c{number}"))
    sent_count = len(simulation.advance(600).sent)
    assert sent_count <= 50 + 600 / 5
    simulation.log.apply_alert(make_alert("new"))
    simulation.advance(1)
    assert all(simulation.log.deliveries[n, "distress/Room 4/new"].delivered_keys for n in "ABCD")


def test_a_server_that_keeps_refusing_gets_under_ten_requests_in_ten_minutes():
    budget, request_times = RequestBudget(NtfyTransport.limits), []
    for now in range(600):
        while budget.allows_request(Priority.NEW_DISTRESS, now):
            budget.consume_requests(now)
            budget.pause_requests(now, retry_after=0)
            request_times.append(now)
    assert request_times == [0, 10, 30, 70, 150, 270, 390, 510]


def test_a_permanent_failure_is_retried_only_by_a_new_alert_or_a_restart():
    simulation = Simulation(0, 600)
    simulation.errors["A"] = DeliveryError("unknown", "invalid user", is_permanent=True)
    simulation.log.apply_alert(make_alert("one"))
    simulation.advance(1000).log.apply_alert(make_alert("two"))
    simulation.advance(1000).restart()
    assert [time for time, _, _ in simulation.advance(1000).failed] == [0, 1000, 2000]
    assert simulation.get_notify_times("B")[0] == 0


@given(
    st.lists(
        st.sampled_from(["raise", "acknowledge", "down", "up", "restart", "wait"]), max_size=25
    )
)
def test_no_event_sequence_loses_an_alert_or_notifies_of_an_acknowledged_one(events):
    simulation, raised = Simulation(0, 20), []
    for number, event in enumerate(events):
        if event == "raise":
            raised.append(make_alert(str(number)))
            simulation.log.apply_alert(raised[-1])
        elif event == "acknowledge" and raised:
            simulation.log.apply_alert(replace(raised.pop(0), state="acknowledged"))
        elif event in ("down", "up"):
            simulation.errors = {"A": DeliveryError("unknown", "down")} if event == "down" else {}
        elif event == "restart":
            simulation.restart()
        sent_count = len(simulation.sent)
        simulation.advance(7)
        assert raised or "notify" not in {action for _, _, action in simulation.sent[sent_count:]}
    simulation.errors = {}
    deliveries = simulation.advance(62).log.deliveries.values()
    assert not simulation.log.failures
    assert sorted(
        (delivery.contact, delivery.subject) for delivery in deliveries if delivery.delivered_keys
    ) == sorted((name, f"distress/Room 4/{alert.id}") for name in "AB" for alert in raised)


def test_an_old_reply_does_not_acknowledge_a_new_occurrence_with_the_same_reminder_count():
    simulation = Simulation(0)
    simulation.log.apply_alert(make_alert(reminders=1, time=100.0))
    token = simulation.log.create_token("A", next(iter(simulation.log.alerts)))
    simulation.log.apply_alert(make_alert(state="acknowledged"))
    simulation.log.apply_alert(make_alert(reminders=1, time=200.0))
    simulation.log.apply_reply(CONTACTS["A"], token)
    assert simulation.advance(1).get_notify_times("A") == [0]


def test_a_press_does_not_silence_a_later_sounding_whose_predecessors_answer_was_missed():
    simulation = Simulation(0)
    simulation.log.apply_alert(alert := make_alert(waits=(Sounding(since=0),)))
    token = simulation.log.create_token("A", next(iter(simulation.log.alerts)))
    simulation.advance(5).log.apply_reply(CONTACTS["A"], token)
    waits = (Sounding(since=0, seconds=5, acknowledged=5, by="A"), Sounding(since=9))
    simulation.log.apply_alert(replace(alert, waits=waits, reminders=1))
    assert not simulation.log.get_pressed_occurrences()
    assert simulation.advance(1).get_notify_times("A") == [0, 5]


@pytest.mark.parametrize("missed", [False, True])
def test_the_answer_to_an_earlier_sounding_is_not_reported_for_a_later_one(missed):
    waits = (Sounding(since=0, seconds=5, acknowledged=5, by="Zoë"), Sounding(since=9))
    simulation, alert = Simulation(0), make_alert(waits=waits, acknowledged=5, by="Zoë")
    simulation.log.apply_alert(alert)
    simulation.advance(1).log.apply_alert(replace(alert, state="cleared", missed=missed))
    (delivery,) = simulation.log.deliveries.values()
    withdrawal = NotificationFormatter("en", "pi").format_withdrawal(delivery)
    assert "nobody is known to have answered" in withdrawal.body


def test_a_flapping_fault_has_no_grace_period():
    simulation = Simulation(0)
    simulation.log.apply_alert(make_fault("a", cause="flapping"))
    assert simulation.advance(1).get_notify_times("A") == [0]


def test_each_contact_gets_the_faults_of_their_own_beds_and_of_uncovered_beds():
    simulation = Simulation(0, 0)
    simulation.contacts = [replace(c, beds=(c.name,)) for c in simulation.contacts]
    for bed in "A", "B", "Other":
        simulation.log.apply_alert(make_alert(bed=bed, kind="technical", cause="source"))
    deliveries = simulation.advance(70).log.deliveries.values()
    assert {d.contact: d.beds for d in deliveries} == {"A": ("A", "Other"), "B": ("B", "Other")}


def test_contacts_off_duty_are_rung_only_if_none_on_duty_can_be_reached():
    simulation = Simulation(0, 0, 300)
    simulation.off_duty, simulation.errors = {"C"}, {"A": DeliveryError("unknown", "down")}
    simulation.log.apply_alert(make_alert())
    assert simulation.advance(400).get_notify_times("C") == []
    simulation.errors["B"] = DeliveryError("unknown", "down")
    simulation.log.apply_alert(make_alert("b"))
    assert simulation.advance(1).get_notify_times("C") == [400]


def test_a_change_of_shift_hands_an_unanswered_alert_over():
    simulation = Simulation(0, 0)
    simulation.off_duty = {"B"}
    simulation.log.apply_alert(make_alert())
    simulation.advance(30).off_duty = {"A"}
    assert simulation.advance(70).get_notify_times("A") == [0]
    assert simulation.get_notify_times("B") == [30, 90]


def test_repeats_of_distress_do_not_starve_a_new_technical_alert():
    simulation = Simulation(0, 0, 0, 0, budget=RequestBudget(NtfyTransport.limits, NO_QUOTA))
    for number in range(10):
        simulation.log.apply_alert(make_alert(str(number)))
    simulation.advance(600).log.apply_alert(make_alert("t", kind="technical", cause="source"))
    deliveries = simulation.advance(90).log.deliveries.values()
    assert sum(item.kind == "technical" for item in deliveries) == 4


@pytest.mark.parametrize(("beds", "expected_time"), [((), 10), (("Room 9",), 600)])
def test_the_first_tier_on_duty_has_the_smallest_delay_of_the_bed(beds, expected_time):
    simulation = Simulation(10, 600, 620)
    simulation.contacts[0] = replace(simulation.contacts[0], beds=beds)
    simulation.off_duty = {"A"}
    simulation.log.apply_alert(make_alert())
    simulation.advance(630, step=10)
    first_times = [simulation.get_notify_times(name)[:1] for name in "ABC"]
    assert first_times == [[], [expected_time], [620]]


def test_a_failed_repeat_fails_over_to_a_contact_off_duty():
    simulation = Simulation(0, 0)
    simulation.off_duty = {"B"}
    simulation.log.apply_alert(make_alert())
    simulation.advance(30).errors["A"] = DeliveryError("unknown", "down")
    assert simulation.advance(40).sent == [(0, "A", "notify"), (60, "B", "notify")]


def test_a_failed_promotion_is_retried_before_the_next_repeat():
    simulation = Simulation(0)
    simulation.log.apply_alert(make_alert(priority="medium"))
    simulation.advance(10).errors["A"] = DeliveryError("unknown", "down")
    simulation.log.apply_alert(make_alert(priority="high"))
    simulation.advance(1).errors.clear()
    assert simulation.advance(40).get_notify_times("A") == [0, 11]


def test_a_test_reaches_everyone_whom_real_distress_would():
    simulation = Simulation(0, 0, 0)
    simulation.contacts[0] = replace(simulation.contacts[0], kinds=("technical",))
    simulation.off_duty = {"B", "C"}
    simulation.log.apply_alert(make_alert(kind="technical", cause="test", test=True))
    assert [simulation.advance(1).get_notify_times(name) for name in "ABC"] == [[0]] * 3
