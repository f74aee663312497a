"""A station with newer monitors, and with clients that are not monitors."""

import asyncio
import json
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamer.domain.clock import RecordingClock
from streamer.errors import TonewatchError
from streamer.mqtt.broker import get_topic
from streamer.pipeline.backend import Runtime
from streamer.pipeline.faults import ActiveFaults
from streamer.pipeline.hub import Hub
from streamer.protocol.requests import Acknowledge, NewPatient
from streamer.reports import pages
from streamer.reports.period import Period
from streamer.station.monitors import MonitorRegistry
from streamer.storage.database import Database
from streamer.storage.reader import RecordReader
from streamer.storage.recorder import Recorder
from streamer.storage.store import Store
from tests.support.mosquitto import Subscriber
from tests.support.samples import JSON, SAMPLES
from tests.support.scripted import write_open_alert
from tests.support.simulated import parse_log_rows


def create_registry(hub, clock, recorder):
    """Without a broker connection it starts no task, so it needs no supervisor."""
    return MonitorRegistry(Runtime(hub, ActiveFaults(), None, None), clock, recorder)


def test_station_forwards_unknown_fields_and_types(serve, broker):
    station = serve("--mqtt", broker.url, command="station")
    client, monitor = station.connect_client(), Subscriber(broker).client
    time_text = "2027-01-02T05:00:00.000Z"
    known = dict(type="alert", bed="a", id="1", kind="distress", cause="speech", state="raised")
    known |= dict(reason="Made up.", time=time_text, since=time_text, offset=0)
    newer = known | dict(id="2", kind="fall", cause="thud", urgency="high", priority="crisis")
    payload = json.dumps({"alerts": [newer, known]})
    monitor.publish(get_topic("a", "open_alerts"), payload, 1, True)
    assert [client.wait_for("alert"), client.wait_for("alert")] == [newer, known]
    monitor.publish(get_topic("a", "alert"), json.dumps(known | dict(id="3", cause="scream")), 1)
    assert client.wait_for("alert", id="3")["priority"] == "high"  # As from release 0.2.
    monitor.publish(get_topic("a", "visit"), '{"to": "Ann"}', 1)
    client.wait_for("visit", bed="a", to="Ann")
    assert "fall: Made up." in json.loads(station.get("/timeline")[1])["log"]


@settings(max_examples=150)
@given(st.sampled_from(SAMPLES), st.data(), JSON)
def test_station_drops_or_stores_any_message(sample, data, value):
    clock, store = RecordingClock(), Store(Database(":memory:"))
    registry = create_registry(Hub(), clock, recorder := Recorder(clock))
    payload = json.dumps(sample | {data.draw(st.sampled_from(sorted(sample))): value})
    for text in payload, json.dumps(sample):
        registry.handle_message("local", sample["type"], text.encode(), retained=False)
    recorder.emit_seconds(finish=True)
    store.write_changes(recorder.drain_changes(), clock.take_snapshot())
    period = Period(RecordReader(store.database, recorder.get_record("local")), 0, 100, None)
    assert ("No alerts." in pages.render_shift_summary(period)) == (sample["type"] != "alert")


class SimulatedStation:
    """A monitor registry on a clock that the test controls."""

    def __init__(self):
        self.clock, self.hub = RecordingClock(), Hub()
        self.recorder = Recorder(self.clock)
        self.registry = create_registry(self.hub, self.clock, self.recorder)

    def receive_message(self, instance_id, message, retained=False):
        self.clock.offset += 0.01
        payload = json.dumps(message | {"monitor": instance_id}).encode()
        self.registry.handle_message("a", message["type"], payload, retained)

    def advance_time(self, seconds):
        self.clock.offset += seconds
        self.registry.tick()


STATUS, ALERT = (next(s for s in SAMPLES if s["type"] == kind) for kind in ("status", "alert"))


def test_restart_without_a_will_is_not_a_second_monitor():
    station = SimulatedStation()
    station.receive_message("first", STATUS)
    station.receive_message("long gone", STATUS, retained=True)
    station.receive_message("first", STATUS)
    station.receive_message("second", ALERT)
    station.advance_time(3.1)
    assert (list(station.hub.statuses), len(station.hub.get_open_alerts("a"))) == (["a"], 1)


def test_retained_status_is_a_fault_until_a_live_message_arrives():
    station = SimulatedStation()
    station.registry.handle_message("a", "availability", b"online", retained=True)
    assert not station.hub.is_healthy
    station.receive_message("run", STATUS | {"state": "listening"}, retained=True)
    station.advance_time(5)
    assert (station.hub.statuses["a"].state, station.hub.get_open_alerts()) == ("fault", [])
    station.receive_message("run", {"type": "heartbeat"})
    assert station.hub.is_healthy


def test_pending_acknowledgement_does_not_cover_a_later_reminder():
    station = SimulatedStation()
    station.receive_message("run", ALERT)
    station.advance_time(11)
    asyncio.run(station.registry.execute(Acknowledge(bed="a")))
    station.receive_message("run", ALERT)
    assert [alert.state for alert in station.hub.get_open_alerts()] == ["acknowledged"]
    station.receive_message("run", ALERT | {"reminder": True, "reminders": 1})
    assert [alert.state for alert in station.hub.get_open_alerts()] == ["raised"]
    assert station.registry.get_roster().beds == {"a": {}}


def test_missed_alert_end_is_shown_as_unknown():
    station, store = SimulatedStation(), Store(Database(":memory:"))
    fields = {key: ALERT[key] for key in ("type", "id", "kind", "cause", "reason", "time", "since")}
    station.receive_message("run", fields | {"state": "raised", "seconds": 4})
    station.advance_time(9)
    station.receive_message("run", {"type": "open_alerts", "alerts": []})
    store.write_changes(station.recorder.drain_changes(), station.clock.take_snapshot())
    period = Period(RecordReader(store.database, station.recorder.get_record("a")), 0, 100, None)
    assert parse_log_rows(pages.render_alert_log(period)) == [("At least 4 s", "Not known here")]


def get_states(station):
    return [alert.state for alert in station.hub.get_open_alerts() if alert.kind == "distress"]


def test_alert_that_a_restarted_monitor_forgot_waits_for_a_person():
    station = SimulatedStation()
    station.receive_message("first", ALERT)
    station.advance_time(11)
    station.receive_message("second", {"type": "open_alerts", "alerts": []})
    assert get_states(station) == ["raised"]
    asyncio.run(station.registry.execute(Acknowledge(id=ALERT["id"], by="Ann")))
    assert station.hub.get_open_alerts() == []


def test_retained_snapshot_clears_an_alert_only_once_its_monitor_is_live():
    station = SimulatedStation()
    station.receive_message("run", ALERT)
    station.advance_time(11)
    station.receive_message("run", {"type": "open_alerts", "alerts": []}, retained=True)
    station.advance_time(60)
    assert get_states(station) == ["raised"]
    station.receive_message("run", {"type": "heartbeat"})
    station.advance_time(2.1)
    assert get_states(station) == []


def test_unseen_distress_sounds_if_the_monitor_is_lost_before_it_gets_the_acknowledgement():
    station = SimulatedStation()
    station.receive_message("run", ALERT)
    station.advance_time(11)
    asyncio.run(station.registry.execute(Acknowledge(bed="a")))
    station.receive_message("run", ALERT | {"seconds": ALERT["seconds"] + 30})
    station.advance_time(11)
    assert get_states(station) == ["raised"]


def test_monitor_that_keeps_dropping_out_raises_one_lasting_alert():
    station = SimulatedStation()
    for _ in range(4):
        station.advance_time(11)
        station.advance_time(30)
        station.receive_message("run", STATUS)
        station.advance_time(2)
    assert [alert.cause for alert in station.hub.get_open_alerts()] == ["flapping"]
    asyncio.run(station.registry.execute(Acknowledge(id=station.hub.get_open_alerts()[0].id)))
    assert [alert.state for alert in station.hub.get_open_alerts()] == ["acknowledged"]


def test_station_does_not_clear_unseen_distress():
    station = SimulatedStation()
    station.receive_message("run", ALERT | {"kind": "distress", "state": "raised"})
    with pytest.raises(TonewatchError, match="risen meanwhile"):
        asyncio.run(station.registry.execute(NewPatient(bed="a", seen=())))


def test_renamed_bed_leaves_nothing_under_its_old_name(serve, broker, talk_file, tmp_path):
    write_open_alert(tmp_path / "data" / "history.sqlite", time.time() - 600, "Room 4")
    client = serve("--mqtt", broker.url, command="station", subdirectory="station").connect_client()
    options = "--input", talk_file, "--mqtt", broker.url, "--bed"
    first = serve(*options, "Room 4")
    alert = client.wait_for("alert", bed="Room 4", kind="distress")
    first.kill()
    serve(*options, "Room 5")
    client.wait_for("event", bed="Room 4", event="removed", erase=True)
    late_client = serve(
        "--mqtt", broker.url, command="station", subdirectory="later"
    ).connect_client()
    assert late_client.wait_for("alert", id=alert["id"])["bed"] == "Room 5"
    assert {status["bed"] for status in late_client.get_messages("status")} <= {"Room 5"}
