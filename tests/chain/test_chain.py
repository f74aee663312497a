"""Two monitors, a broker, a station and three contacts, driven through seeded random steps.

The beds, histories, MQTT code, station, notifications and restore are the real ones. Time, the
broker and the push server are simulated, so that a run covers 20 minutes in seconds.
`TONEWATCH_CHAIN_RUNS` sets the number of seeds.
"""

import asyncio
import contextlib
import os
import random
import re
from dataclasses import dataclass
from itertools import count

import pytest

from streamer.app import restore
from streamer.app.backup import write_backup
from streamer.errors import TonewatchError
from streamer.notifications.transports import ntfy
from streamer.protocol.messages import Alert, Delivery, Reply
from streamer.protocol.requests import Acknowledge, RemoveBed, Snooze
from streamer.system.clocks import SystemClocks
from tests.chain.broker import FORBIDDEN, SimulatedBroker
from tests.chain.hosts import (
    EPOCH,
    SHIFT_CHANGE_SECONDS,
    MonitorHost,
    StationHost,
    VirtualClocks,
    format_hours,
)
from tests.chain.push_server import SimulatedPushServer
from tests.chain.virtual_time import VirtualTimeLoop, get_time
from tests.support.estimates import SAD, SCREAM
from tests.support.state_machine import ImmediateRules

RUN_COUNT, STEP_COUNT = int(os.environ.get("TONEWATCH_CHAIN_RUNS", "10")), 40
DELIVERY_BOUND_SECONDS = 40  # From when every part on the path works.
RATE_LIMIT_SECONDS = 120  # The path counts as broken for this long after the limit is exhausted.
SETTLE_SECONDS = 25  # After the last disruption, until the views must agree.
REPEAT_BOUND_SECONDS = 15 * 60
DELAYS = {"Ann": 0, "Bob": 120, "Cy": 0}


@dataclass
class Scream:
    monitor: MonitorHost
    alert_id: str
    at: float
    excused_until: float  # The last time at which it was ringing, or could not have been.
    has_reached_station: bool = False


@dataclass
class Answer:
    by: str
    alert_id: str
    at: float
    shown_at: float  # It answers no sounding that began after this.
    covers_until: float  # It answers no scream after this.


class Ward:
    def __init__(self, directory, seed):
        self.directory, self.random, self.numbers = directory, random.Random(seed), count(1)
        self.broker, self.push_server = SimulatedBroker(), SimulatedPushServer()
        self.crashes, self.screams, self.answers, self.backups = [], [], [], {}
        self.monitors = [MonitorHost(directory / name, name, self.crashes) for name in "AB"]
        self.station = StationHost(directory / "station", self.crashes, self.on_station_message)
        self.hosts = [*self.monitors, self.station]
        self.heard_at = dict.fromkeys(self.monitors, 0.0)  # When the station could last hear each.
        self.rate_limited_until = self.disrupted_at = 0.0
        self.checked_push_count = 0
        self.duty_overrides, self.off_hours, self.distress_ids = {}, set(), set()
        self.recipients, self.recipients_changed_at, self.push_failed_at = {"Ann", "Bob"}, 0, -999

    async def run(self):
        for host in self.hosts:
            await host.boot()
        await self.advance_time(5)
        weights = {
            self.scream: 6,
            self.answer_at_bedside: 2,
            self.answer_at_station: 3,
            self.press_button: 3,
            self.answer_and_scream_during_outage: 2,
            self.call_and_snooze: 2,
            self.change_duty: 3,
            self.change_monitoring_hours: 1,
            self.kill_everything_under_an_alert: 1,
            self.kill_host: 2,
            self.stop_broker: 1,
            self.partition_host: 2,
            self.stop_push_server: 1,
            self.exhaust_rate_limit: 1,
            self.rename_bed: 2,
            self.back_up_or_restore: 3,
            self.repair_one: 5,
            self.repair_all: 3,
        }
        for step in self.random.choices(list(weights), weights.values(), k=STEP_COUNT):
            print(f"{get_time():.1f} {step.__name__}")
            await step()
            await self.advance_time(self.random.choice([0, 1, 3, 8, 15, 50, 70]))
        await self.repair_all()
        await self.advance_time(RATE_LIMIT_SECONDS + DELIVERY_BOUND_SECONDS + 5)
        await self.answer_everything()

    async def advance_time(self, seconds):
        for _ in range(seconds):
            await asyncio.sleep(1)
            if self.crashes:
                raise self.crashes[0]
            for monitor in filter(self.is_connected, self.monitors):
                self.heard_at[monitor] = get_time()
            if not all(map(self.is_connected, self.monitors)):
                self.disrupted_at = get_time()
            self.update_recipients()
            self.check_screams_reach_a_contact()
            self.check_phones_name_real_answers()
        if seconds and get_time() - self.disrupted_at > SETTLE_SECONDS:
            self.check_views_agree()

    def update_recipients(self):
        """Work out who must be rung now, independently of the station."""
        now = get_time()
        is_late_shift = now >= SHIFT_CHANGE_SECONDS
        on_duty = {name: (name == "Cy") == is_late_shift for name in DELAYS}
        on_duty |= self.duty_overrides.get(is_late_shift, {})
        recipients = {name for name in DELAYS if on_duty[name]} or set(DELAYS)
        if recipients != self.recipients:
            self.recipients, self.recipients_changed_at = recipients, now
        can_push = self.push_server.is_running and now > self.rate_limited_until
        if not can_push or (not self.station.is_running and now - self.push_failed_at < 120):
            self.push_failed_at = now

    def is_connected(self, monitor):
        hosts_work = all(h.is_running and not h.is_partitioned for h in (monitor, self.station))
        return hosts_work and self.broker.is_running and FORBIDDEN not in monitor.name

    def choose(self, items):
        return self.random.choice(items) if (items := list(items)) else None

    def choose_monitor(self):
        return self.choose(monitor for monitor in self.monitors if monitor.is_running)

    # What people do.

    async def scream(self, monitor=None):
        if monitor := monitor or self.choose_monitor():
            waiting = summarize_alerts(get_waiting(monitor))
            monitor.process_hop(**SCREAM)
            if monitor in self.off_hours:
                assert summarize_alerts(get_waiting(monitor)) == waiting
                return
            alerts = monitor.beds.beds[monitor.name].alerts.open.values()
            (alert,) = (a for a in alerts if a.cause == "scream" and a.ended is None)
            self.screams.append(Scream(monitor, alert.id, get_time(), get_time()))
            await self.advance_time(4)  # A kill may lose the last 3 s of the history.

    async def call_and_snooze(self):
        """The snooze holds back the next call, and not the scream after it."""
        if not (monitor := self.choose_monitor()):
            return
        monitor.process_hop(**SAD, level_db=-35)
        await self.advance_time(4)
        host = self.choose([monitor, self.station]) if self.is_connected(monitor) else monitor
        alerts = [a for a in get_waiting(monitor) if a.cause == "speech"]
        if not alerts or host.hub.statuses.get(monitor.name) != monitor.status:
            return
        by, now = f"Carer {next(self.numbers)}", get_time()
        self.answers += [Answer(by, alert.id, now, now, now) for alert in alerts]
        await host.spawn(host.execute(Snooze(bed=monitor.name, cause="speech", seconds=300, by=by)))
        await self.advance_time(25)
        monitor.process_hop(**SAD, level_db=-35)
        assert "speech" not in monitor.get_raised_causes()
        await self.scream(monitor)

    async def change_duty(self):
        if self.station.is_running:
            service, on_duty = self.station.notifications, self.choose([True, False])
            contact = self.choose(service.roster.contacts)
            is_late_shift = get_time() >= SHIFT_CHANGE_SECONDS
            await self.station.spawn(service.set_duty(contact, on_duty))
            self.duty_overrides.setdefault(is_late_shift, {})[contact.name] = on_duty

    async def change_monitoring_hours(self):
        if monitor := self.choose([m for m in self.off_hours or self.monitors if m.is_running]):
            self.off_hours ^= {monitor}
            hours = format_hours(-7200, -3600 if monitor in self.off_hours else 36_000)
            monitor.configure(monitoring_hours=hours)
            await self.advance_time(1)

    async def answer_at_bedside(self):
        if (monitor := self.choose_monitor()) and (alert := self.choose(get_waiting(monitor))):
            await self.answer(monitor, alert)

    async def answer_at_station(self):
        if self.station.is_running and (alert := self.choose(get_waiting(self.station))):
            await self.answer(self.station, alert)

    async def answer(self, host, alert):
        now = get_time()
        answer = Answer(f"Carer {next(self.numbers)}", alert.id, now, now, covers_until=now)
        if host is self.station and host.hub.statuses[alert.bed].lost:
            monitor = next(m for m in self.monitors if m.name[0] == alert.bed[0])
            answer.covers_until = min(self.heard_at[monitor] + 1, now)
        self.answers.append(answer)
        request = Acknowledge(bed=alert.bed, id=alert.id, sounding=len(alert.waits), by=answer.by)
        with contextlib.suppress(TonewatchError):
            if isinstance(await host.spawn(host.execute(request)), Reply):
                return
        answer.covers_until = 0  # The carer was shown an error.

    async def press_button(self):
        """Any recent push may be pressed, as iOS cannot clear one."""
        pushes = [push for push in self.push_server.pushes if push.alert_id][-4:]
        if self.push_server.is_running and (push := self.choose(pushes)):
            now = get_time()
            self.answers.append(Answer(push.contact, push.alert_id, now, push.sent_at, now))
            self.push_server.press_button(push)

    async def answer_everything(self):
        for host in self.hosts:
            for alert in get_waiting(host):
                await self.answer(host, alert)
            await self.advance_time(10)
        for name in self.station.hub.statuses.keys() - {m.name for m in self.monitors}:
            # The station was away when this bed was renamed, so it still shows as lost.
            await self.station.execute(RemoveBed(bed=name, seen=()))
        await self.advance_time(70)
        for host in self.hosts:
            assert summarize_alerts(host.hub.get_open_alerts()) == {}, host

    async def rename_bed(self):
        if not (monitor := self.choose_monitor()):
            return
        name = f"{monitor.name[0]} {self.choose([1, 2, FORBIDDEN])}"
        self.disrupted_at = get_time()
        if get_waiting(monitor) or self.random.random() < 0.3:  # The page refuses the former.
            await self.kill_host(monitor)
            monitor.name = name
            await monitor.boot()
        else:
            await monitor.spawn(monitor.rename(name))
        await self.advance_time(15)
        if FORBIDDEN in name and self.station.is_running:
            assert not self.station.hub.is_healthy

    async def back_up_or_restore(self):
        host = self.choose(self.hosts)
        if host not in self.backups:
            self.backups[host] = self.directory / f"{host.directory.name}.zip"
            write_backup(host.directory, self.backups[host])
        elif host.is_running:
            await self.advance_time(1)
            if get_waiting(host):
                with pytest.raises(TonewatchError, match="alert is waiting"):
                    restore.stage_backup(self.backups[host], host.directory, replace=True)
                return
            restore.stage_backup(self.backups.pop(host), host.directory, replace=True)
            await self.kill_host(host)
            restore.apply_pending(host.directory)
            await host.boot()

    # What goes wrong. The first two are sequences that random choice would rarely produce.

    async def answer_and_scream_during_outage(self):
        await self.repair_all()
        await self.scream(monitor := self.choose_monitor())
        await self.stop_broker()
        await self.advance_time(1)
        for alert in get_waiting(self.station):
            await self.answer(self.station, alert)
        await self.advance_time(3)
        await self.scream(monitor)
        await self.repair_all()

    async def kill_everything_under_an_alert(self):
        await self.scream()
        await self.kill_host(self.station)
        await self.stop_broker()
        for monitor in self.monitors:
            await self.kill_host(monitor)
        self.broker.is_running = True
        await self.station.boot()

    async def kill_host(self, host=None):
        if (host := host or self.choose(self.hosts)).is_running:
            self.disrupted_at = get_time()
            self.broker.drop_host(host)
            await host.kill()

    async def stop_broker(self):
        was_settled, self.disrupted_at = get_time() - self.disrupted_at > SETTLE_SECONDS, get_time()
        await self.broker.stop(is_graceful=self.choose([True, False]))
        if was_settled:
            await self.advance_time(2)
            for monitor in self.monitors:
                alerts = self.station.hub.get_open_alerts(monitor.name)
                assert "monitor_offline" not in {alert.cause for alert in alerts}

    async def partition_host(self):
        self.choose(self.hosts).is_partitioned, self.disrupted_at = True, get_time()

    async def stop_push_server(self):
        self.push_server.stop()

    async def exhaust_rate_limit(self):
        self.push_server.exhaust_limit()
        self.rate_limited_until = get_time() + RATE_LIMIT_SECONDS

    async def repair_one(self):
        await self.repair(self.choose([*self.hosts, self.broker, self.push_server]))

    async def repair_all(self):
        for part in self.broker, self.push_server, *self.hosts:
            await self.repair(part)
        for monitor in self.monitors:
            if FORBIDDEN in monitor.name:
                await self.kill_host(monitor)
                monitor.name = monitor.name[0]
                await monitor.boot()
        await self.advance_time(10)

    async def repair(self, part):
        if part in self.hosts:
            part.is_partitioned = False
            if not part.is_running:
                await part.boot()
        part.is_running = True

    # The invariants.

    def on_station_message(self, message, text):
        if isinstance(message, Delivery) and message.ok:
            push = next(p for p in self.push_server.pushes[::-1] if p.contact == message.contact)
            if message.id in self.distress_ids:
                push.alert_id = message.id
            self.check_recipient_is_on_duty(message.contact)
        elif isinstance(message, Alert) and message.kind == "distress":
            self.distress_ids.add(message.id)
            self.check_soundings_were_answered(message)

    def check_recipient_is_on_duty(self, contact):
        """Only a recent failure of the push server may wake somebody who is off duty."""
        self.update_recipients()
        now = get_time()
        is_excused = now - self.recipients_changed_at < 5 or now - self.push_failed_at < 120
        assert contact in self.recipients or is_excused

    def check_screams_reach_a_contact(self):
        """Each scream that nobody has answered rings a contact on duty, if a path exists."""
        now = get_time()
        can_push = self.push_server.is_running and now > self.rate_limited_until
        for scream in self.screams:
            answers = [answer for answer in self.answers if answer.alert_id == scream.alert_id]
            if any(answer.covers_until >= scream.at for answer in answers):
                continue
            is_connected = self.is_connected(scream.monitor)
            if is_connected and scream.alert_id in {a.id for a in get_waiting(self.station)}:
                scream.has_reached_station = True
            has_path = is_connected or (scream.has_reached_station and self.station.is_running)
            is_ringing = any(
                push.alert_id == scream.alert_id
                and push.contact in self.recipients
                and not push.is_cleared
                and now - push.sent_at < REPEAT_BOUND_SECONDS
                for push in self.push_server.pushes
            )
            is_sounding = has_path and scream.alert_id in {a.id for a in get_waiting(self.station)}
            if (is_ringing and is_sounding) or not (can_push and has_path):
                scream.excused_until = now
            due_at = max(scream.excused_until, self.recipients_changed_at)
            due_at += min(DELAYS[name] for name in self.recipients)
            assert now - due_at <= DELIVERY_BOUND_SECONDS, scream

    def check_soundings_were_answered(self, alert):
        """Whoever a sounding names had been shown that sounding, and answered at that time."""
        for sounding in alert.waits:
            assert sounding.acknowledged is None or any(
                (answer.by, answer.alert_id) == (sounding.by, alert.id)
                and answer.shown_at >= sounding.since - EPOCH - 0.01
                and abs(answer.at - (sounding.acknowledged - EPOCH)) < 3
                for answer in self.answers
            ), alert

    def check_phones_name_real_answers(self):
        pushes = self.push_server.pushes
        for push in pushes[self.checked_push_count :]:
            if name := re.search(r"Carer \d+|Ann|Bob|Cy", push.fields["message"]):
                rung_ids = {other.alert_id for other in pushes if other.contact == push.contact}
                names = {answer.by for answer in self.answers if answer.alert_id in rung_ids}
                assert push.fields["priority"] != 2 or name[0] in names, push
        self.checked_push_count = len(pushes)

    def check_views_agree(self):
        """The bedside, the history and the station have the same open distress alerts."""
        for monitor in self.monitors:
            rows = monitor.get_period(get_time() + 60).alerts
            for row in rows:
                if row.kind == "distress":
                    self.check_soundings_were_answered(row)
            bedside = summarize_alerts(monitor.hub.get_open_alerts())
            assert summarize_alerts(row for row in rows if row.state != "cleared") == bedside
            desk = summarize_alerts(self.station.hub.get_open_alerts(monitor.name))
            assert {key: desk.get(key) for key in bedside} == bedside
            # The station also keeps an alert whose answer it missed, if the monitor restarted.
            assert all(desk[key][0] == "raised" for key in desk.keys() - bedside.keys())
            status = self.station.hub.statuses[monitor.name]
            assert status.state == ("off_hours" if monitor in self.off_hours else "listening")
            for snooze in {*status.snoozes} ^ {*monitor.status.snoozes}:
                assert abs(snooze.until - EPOCH - get_time()) < 1  # Its end is on its way.


def get_waiting(host):
    return [alert for alert in host.hub.get_open_alerts() if alert.is_waiting_distress]


def summarize_alerts(alerts):
    return {a.id: (a.state, a.waits) for a in alerts if a.kind == "distress"}


def run_ward(tmp_path, monkeypatch, seed, scenario):
    async def run():
        ward = Ward(tmp_path, seed)
        monkeypatch.setattr("aiomqtt.Client", ward.broker.create_client)
        monkeypatch.setattr(ntfy, "send_request", ward.push_server.send_request)
        monkeypatch.setattr(ntfy, "read_lines", ward.push_server.read_lines)
        try:
            await scenario(ward)
        finally:
            for host in ward.hosts:
                await ward.kill_host(host)

    random.seed(seed)  # For the jitter of reconnections.
    monkeypatch.setattr("streamer.domain.bed.Detector", ImmediateRules)
    monkeypatch.setattr("os.fsync", lambda descriptor: None)  # No step cuts the power.
    for name in "get_boot_id", "get_uptime", "get_time":
        monkeypatch.setattr(SystemClocks, name, getattr(VirtualClocks, name))
    asyncio.run(run(), loop_factory=VirtualTimeLoop)


@pytest.mark.parametrize("seed", range(RUN_COUNT))
def test_unanswered_distress_reaches_a_person(tmp_path, monkeypatch, seed):
    run_ward(tmp_path, monkeypatch, seed, Ward.run)


def test_a_station_whose_link_flaps_notifies_a_contact(tmp_path, monkeypatch):
    async def flap_link(ward):
        await ward.repair_all()
        for _ in range(3):
            await ward.broker.stop(is_graceful=False)
            await ward.advance_time(40)
            ward.broker.is_running = True
            while "station_cut_off" in {problem.code for problem in ward.station.hub.problems}:
                await ward.advance_time(1)
            await ward.advance_time(2)
        assert any("keeps losing" in push.fields["message"] for push in ward.push_server.pushes)

    run_ward(tmp_path, monkeypatch, 0, flap_link)


def test_a_station_promotes_the_alert_of_a_lost_monitor(tmp_path, monkeypatch):
    async def lose_monitor(ward):
        await ward.repair_all()
        ward.monitors[0].process_hop(**SAD)
        await ward.advance_time(2)
        await ward.kill_host(ward.monitors[0])
        await ward.advance_time(125)
        pushes = [push for push in ward.push_server.pushes if push.alert_id]
        assert [p.fields["priority"] for p in pushes if p.contact == "Ann"] == [5, 5, 5]
        assert get_waiting(ward.station)[0].priority == "high"
        await ward.advance_time(200)
        pushes = [p for p in ward.push_server.pushes if "offline" in p.fields["message"]]
        assert [p.fields["priority"] for p in pushes if p.contact == "Ann"] == [4, 5]

    run_ward(tmp_path, monkeypatch, 0, lose_monitor)


def test_a_station_that_stays_cut_off_notifies_again_at_the_top_priority(tmp_path, monkeypatch):
    async def lose_broker(ward):
        await ward.repair_all()
        await ward.broker.stop(is_graceful=False)
        await ward.advance_time(320)
        assert [p.fields["priority"] for p in ward.push_server.pushes if p.contact == "Ann"] == [
            4,
            5,
        ]

    run_ward(tmp_path, monkeypatch, 0, lose_broker)
