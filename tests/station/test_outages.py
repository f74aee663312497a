"""Real monitors, stations and Mosquitto, under kills, outages and the documented access list."""

import json
import re
import signal
import subprocess
from functools import partial

import pytest

from tests.support.mosquitto import Mosquitto
from tests.support.servers import SCREAM_CUE, get_patched_command, wait_until
from tests.support.sounds import create_noise, to_pcm, write_wav


@pytest.fixture
def start_monitor(serve, tmp_path):
    """`learn_voice` makes its bed hear a scream."""
    audio = write_wav(tmp_path / "room.wav", create_noise(120))
    return partial(serve, "--input", audio, program=get_patched_command(SCREAM_CUE))


@pytest.fixture
def start_station(serve):
    return partial(serve, command="station", subdirectory="station")


@pytest.fixture
def documented_broker(tmp_path, pytestconfig):
    """Configured from docs/ward.md, but on a free loopback port. Every password is `secret`."""
    manual = (pytestconfig.rootpath / "docs/ward.md").read_text()
    blocks = dict(re.findall(r"```(acl|mosquitto)\n(.*?)```", manual, re.S))
    (tmp_path / "acl").write_text(blocks["acl"])
    users = "station", "bay1", "east-wing"
    (tmp_path / "passwords").write_text("".join(f"{user}:secret\n" for user in users))
    subprocess.run(["mosquitto_passwd", "-U", tmp_path / "passwords"], check=True)
    listener, _, config = blocks["mosquitto"].partition("\n")
    assert listener == "listener 1883"
    broker = Mosquitto(tmp_path, config.replace("/etc/mosquitto", str(tmp_path)))
    yield broker
    broker.stop()


def get_login_options(broker, user):
    return "--mqtt", broker.url.replace("//", f"//{user}:secret@")


def test_acknowledgement_during_an_outage_does_not_answer_a_later_scream(
    start_monitor, start_station, broker
):
    bedside = start_monitor("--mqtt", broker.url).connect_client()
    desk = start_station("--mqtt", broker.url).connect_client()
    desk.wait_for("estimate")
    bedside.send("learn_voice")
    alert = desk.wait_for("alert", cause="scream")
    broker.stop()
    desk.wait_for("status", lost=True)
    desk.send("acknowledge", id=alert["id"], sounding=1)
    desk.wait_for("alert", id=alert["id"], state="acknowledged")
    desk.receive_for(0.5)  # The monitor dates an answer late by the request's time in transit.
    bedside.send("learn_voice", ref=2)
    bedside.wait_for("reply", ref=2)
    broker.start()
    for client in bedside, desk:
        first, second = client.wait_for("alert", id=alert["id"], reminders=1)["waits"]
        assert (first["by"], "by" in second) == ("station", False)
        assert first["acknowledged"] <= second["since"]


def test_station_keeps_an_unanswered_alert_when_everything_is_killed(
    start_monitor, start_station, broker
):
    monitor, station = start_monitor("--mqtt", broker.url), start_station("--mqtt", broker.url)
    (desk := station.connect_client()).wait_for("estimate")
    desk.send("learn_voice")
    alert = desk.wait_for("alert", cause="scream")
    roster = station.directory / "station.json"
    wait_until(lambda: roster.exists() and alert["id"] in roster.read_text())
    station.kill()
    broker.stop()
    monitor.kill()
    broker.start()
    desk = start_station("--mqtt", broker.url).connect_client()
    assert desk.wait_for("alert") == alert
    desk.send("acknowledge", id=alert["id"])
    desk.wait_for("alert", id=alert["id"], state="acknowledged")
    bedside = start_monitor("--mqtt", broker.url).connect_client()
    bedside.wait_for("alert", id=alert["id"], state="acknowledged", by="station")


def test_broker_shutdown_is_one_notice(start_monitor, start_station, broker):
    desk = start_station("--mqtt", broker.url).connect_client()
    # Mosquitto disconnects its clients in order of arrival, so a later station gets their wills.
    start_monitor("--mqtt", broker.url)
    desk.wait_for("estimate")
    late_desk = start_station("--mqtt", broker.url, subdirectory="late").connect_client()
    late_desk.wait_for("estimate")
    broker.stop(signal.SIGTERM)
    for client in desk, late_desk:
        assert client.wait_for("notice")["problems"][0]["code"] == "station_cut_off"
        client.receive_for(1)
        assert client.get_messages("alert") == []


@pytest.mark.parametrize("is_live_rename", [True, False])
def test_bed_shows_as_lost_until_the_access_list_allows_its_new_name(
    start_monitor, start_station, documented_broker, tmp_path, is_live_rename
):
    options = get_login_options(documented_broker, "bay1")
    monitor = start_monitor(*options, settings='bed = "bay1"')
    station = start_station(*get_login_options(documented_broker, "station"))
    (desk := station.connect_client()).wait_for("estimate")
    if is_live_rename:
        monitor.connect_client().send("set_monitor", values={"bed": "Room 9"})
    else:
        monitor.kill()
        monitor = start_monitor(*options, settings='bed = "Room 9"')
    monitor.connect_client().wait_for("alert", cause="broker_refuses")
    desk.wait_for("alert", bed="bay1", cause="monitor_offline")
    status, body, _ = station.get("/healthz")
    assert (status, json.loads(body)["beds"]) == (503, {"bay1": "fault"})
    with (tmp_path / "acl").open("a") as acl:
        acl.write("user bay1\ntopic readwrite tonewatch/Room 9/#\n")
    documented_broker.process.send_signal(signal.SIGHUP)
    wait_until(lambda: json.loads(station.get("/healthz")[1])["beds"] == {"Room 9": "listening"})


def test_returning_to_an_allowed_name_ends_the_faults(
    start_monitor, start_station, documented_broker
):
    options = get_login_options(documented_broker, "bay1")
    bedside = start_monitor(*options, settings='bed = "bay1"').connect_client()
    desk = start_station(*get_login_options(documented_broker, "station")).connect_client()
    desk.wait_for("estimate")
    bedside.send("set_monitor", values={"bed": "Room 9"})
    desk.wait_for("alert", bed="bay1", cause="monitor_offline")
    bedside.send("set_monitor", values={"bed": "bay1"})
    desk.wait_for("alert", cause="monitor_offline", state="cleared")
    bedside.wait_for("alert", cause="broker_refuses", state="cleared")


def test_accepted_rename_raises_no_alert(start_monitor, start_station, broker):
    bedside = start_monitor("--mqtt", broker.url, settings='bed = "a"').connect_client()
    station = start_station("--mqtt", broker.url)
    (desk := station.connect_client()).wait_for("estimate")
    for name in "bab":
        bedside.send("set_monitor", values={"bed": name})
        bedside.wait_for("reply")
    wait_until(lambda: json.loads(station.get("/healthz")[1])["beds"] == {"b": "listening"})
    desk.receive_for(2)
    assert desk.get_messages("alert") == []


def test_documented_access_list_serves_a_monitor_with_several_beds(
    serve, start_station, documented_broker
):
    monitor = serve("--no-microphone", *get_login_options(documented_broker, "east-wing"))
    station = start_station(*get_login_options(documented_broker, "station"))
    desk = station.connect_client()
    for bed in "Bay 2", "Bay 3":
        monitor.connect_sender(bed).socket.send(to_pcm(create_noise(1)).tobytes())
        desk.wait_for("status", bed=bed, source="network")
        desk.send("test_alert", bed=bed)
        desk.wait_for("route", bed=bed, route="station", ok=True)
        assert station.get(f"/report?bed={bed.replace(' ', '+')}")[0] == 200


def test_lost_bed_keeps_its_consent_and_hours_also_after_a_restart_of_the_station(
    start_monitor, start_station, broker
):
    monitor = start_monitor("--mqtt", broker.url, settings='monitoring_hours = "00:00-24:00"')
    desk = (station := start_station("--mqtt", broker.url)).connect_client()
    desk.wait_for("estimate")
    desk.send("set_consent", given_by="Her son", given_on="2026-01-05")
    desk.wait_for("reply")
    live = desk.get_messages("status")[-1]
    expected = {key: live[key] for key in ("consent", "monitoring", "record")}
    monitor.kill()
    assert expected.items() <= desk.wait_for("status", lost=True).items()
    station.kill()
    start_station("--mqtt", broker.url).connect_client().wait_for("status", lost=True, **expected)
