"""The relay on gpiozero's mock pins."""

import asyncio

import pytest
from gpiozero import Device
from gpiozero.pins.mock import MockFactory

from streamer.cli import main
from streamer.protocol.messages import Problem, RouteResult
from streamer.relay.pin import RelayPin
from streamer.relay.service import RelayService
from streamer.system.systemd import render_unit
from tests.support.estimates import SCREAM, SCREAM_SECONDS
from tests.support.notifications import get_scream_command, trigger_scream
from tests.support.servers import SCREAM_CUE, get_patched_command, wait_until
from tests.support.simulated import SimulatedMonitor

# Mirrors each level of a mock pin to the file `pin`.
RECORD_PIN = """
import pathlib
from gpiozero.pins.mock import MockPin
change_state = MockPin._change_state
def record_state(pin, value):
    pathlib.Path("pin").write_text(str(int(value)))
    return change_state(pin, value)
MockPin._change_state = record_state
"""


@pytest.fixture
def pin(monkeypatch):
    monkeypatch.setattr(Device, "pin_factory", factory := MockFactory())
    yield factory.pin(17)
    factory.reset()


class RelayHarness:
    def __init__(self, monitor, pin):
        self._pin = pin
        self.service = RelayService(RelayPin(17), monitor.hub, monitor.faults, monitor.clock, False)

    def is_energized(self):
        asyncio.run(self.service.update_pin())
        return bool(self._pin.state)


@pytest.fixture
def monitor(tmp_path):
    simulated = SimulatedMonitor(tmp_path / "data").feed_audio(2)
    yield simulated
    simulated.database.close()


def test_distress_releases_the_relay_until_it_is_acknowledged(monitor, pin):
    relay = RelayHarness(monitor, pin)
    assert relay.is_energized()
    monitor.feed_audio(SCREAM_SECONDS, **SCREAM).feed_audio(2)
    assert not relay.is_energized()
    monitor.execute_request("acknowledge")
    assert not relay.is_energized()  # A call system must not miss a short call.
    monitor.feed_audio(4)
    assert relay.is_energized()
    asyncio.run(relay.service.close())
    assert not pin.state


def test_a_second_bed_and_a_test_each_give_a_new_edge_during_a_call(monitor, pin):
    relay = RelayHarness(monitor, pin)
    assert relay.is_energized()
    monitor.beds.open_network_source("B")
    monitor.feed_audio(2, bed="B").feed_audio(SCREAM_SECONDS, **SCREAM).feed_audio(1)
    assert not relay.is_energized()
    relay.service._is_running = True
    for start_call in (
        lambda: monitor.feed_audio(SCREAM_SECONDS, bed="B", **SCREAM).feed_audio(1, bed="B"),
        lambda: monitor.execute_request("test_alert"),
    ):
        monitor.advance_time(4)
        assert not relay.is_energized()
        start_call()
        assert relay.is_energized()
        monitor.advance_time(1)
        assert not relay.is_energized()


def test_a_restart_under_an_unanswered_alert_never_energizes_the_relay(monitor, pin):
    monitor.feed_audio(SCREAM_SECONDS, **SCREAM).feed_audio(5).restart(kill=True)
    assert not RelayHarness(monitor, pin).is_energized()
    assert not any(state.state for state in pin.states)


def test_only_a_lasting_fault_releases_the_relay(monitor, pin):
    relay = RelayHarness(monitor, pin)
    monitor.faults.set_fault("certificate", {"error": "expired"})
    for seconds in 1, 58:
        monitor.fail_input(seconds)
        assert relay.is_energized()
    monitor.fail_input(3)
    assert not relay.is_energized()
    monitor.execute_request("acknowledge")  # Otherwise another bed's distress could not call.
    monitor.fail_input(4)
    assert relay.is_energized()


def test_a_station_that_is_cut_off_releases_the_relay(monitor, pin):
    relay = RelayHarness(monitor, pin)
    monitor.hub.set_problems([Problem("station_cut_off", {"error": "refused"})])
    assert relay.is_energized()
    monitor.system_clocks.true_time += 61
    assert not relay.is_energized()


def test_a_pin_that_cannot_be_opened_is_a_fault_until_it_can(monitor, pin):
    other_user = Device.pin_factory, Device(), pin.info.name
    other_user[0].reserve_pins(*other_user[1:])
    relay = RelayHarness(monitor, pin)
    assert not relay.is_energized() and monitor.advance_time(1).get_raised_causes() == ["relay"]
    other_user[0].release_pins(*other_user[1:])
    monitor.feed_audio(11)
    assert relay.is_energized() and monitor.advance_time(1).get_raised_causes() == []


def test_the_unit_releases_a_pin_that_a_killed_process_left_high(tmp_path, pin):
    for role in "bedside", "station":
        assert "-m streamer release-relay" in render_unit(role).partition("ExecStopPost=")[2]
    (tmp_path / "settings.toml").write_text("relay_pin = 17")
    pin.function, pin.state = "output", True
    assert not main(["release-relay", "--data-dir", str(tmp_path)])
    assert not pin.state


@pytest.mark.parametrize("is_at_station", [False, True])
def test_a_real_server_drives_the_pin(serve, broker, talk_file, tmp_path, is_at_station):
    relay_options = dict(
        settings="relay_pin = 17",
        program=get_patched_command(RECORD_PIN + SCREAM_CUE),
        env={"GPIOZERO_PIN_FACTORY": "mock"},
        cwd=tmp_path,
    )
    mqtt = "--mqtt", broker.url
    options = dict(program=get_scream_command()) if is_at_station else relay_options
    server = serve("--input", talk_file, "--sensitivity", "low", *mqtt, **options)
    if is_at_station:
        server = serve(*mqtt, command="station", subdirectory="station", **relay_options)
    client = server.connect_client()
    client.wait_for("estimate")

    def wait_for_level(level):
        wait_until(lambda: (tmp_path / "pin").exists() and (tmp_path / "pin").read_text() == level)

    wait_for_level("1")
    client.send("test_alert")
    result = client.wait_for(RouteResult.type, route="relay")
    assert result["ok"] and result.get("station", False) == is_at_station
    wait_for_level("0")
    wait_for_level("1")
    alert = trigger_scream(client)
    wait_for_level("0")
    client.send("acknowledge", bed=alert["bed"])
    wait_for_level("1")
    assert server.stop() == 0
    wait_for_level("0")


def test_an_exception_in_the_service_releases_the_relay(monitor, pin, monkeypatch):
    relay = RelayHarness(monitor, pin)
    assert relay.is_energized()
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(monitor.hub, "get_open_alerts", lambda: 1 / 0)
        asyncio.run(relay.service.run())
    assert not pin.state and not relay.is_energized()
    monitor.feed_audio(4)
    assert relay.is_energized()


@pytest.mark.parametrize("settings", ["relay_pin = [", "relay_pin = 27", ""])
def test_the_opened_pin_is_released_with_damaged_or_changed_settings(tmp_path, pin, settings):
    RelayPin(17, tmp_path).set_energized(True)
    pin.function, pin.state = "output", True  # As a killed process leaves it.
    (tmp_path / "settings.toml").write_text(settings)
    assert not main(["release-relay", "--data-dir", str(tmp_path)])
    assert not pin.state
