"""The history that a station fetches from its monitors."""

import asyncio
import csv
import io
import json
import random
import signal
import time
from contextlib import ExitStack

import pytest

from streamer import get_version
from streamer.mqtt.broker import Broker, get_topic
from streamer.mqtt.wire import REQUEST_LEVEL, get_history_topic
from streamer.pipeline.hub import Hub
from streamer.protocol.codec import encode
from streamer.protocol.messages import Heard, Status
from streamer.reports.document import Document, HistoryUnavailable
from streamer.reports.ward import WardExport
from streamer.station.history_client import HistoryRpcClient
from tests.benchmarks.desk import start_monitors, start_station, wait_for_equal_summary
from tests.support.markup import parse_html
from tests.support.mosquitto import Subscriber
from tests.support.publishing import create_publisher
from tests.support.servers import get_patched_command, wait_until

FAST_CLOCK = """
import time
from streamer.system.clocks import SystemClocks
SystemClocks.get_time = lambda _: time.time() + 300
"""


def get_bed_names(export):
    return {row["bed"] for row in csv.DictReader(io.StringIO(export))}


@pytest.mark.timeout(120)
def test_station_serves_each_monitors_history_and_names_unreachable_beds(broker, tmp_path):
    with ExitStack() as stack:
        monitors = start_monitors(stack, tmp_path, broker, 2, 7200)
        for _ in "before a restart", "after it":
            with start_station(tmp_path, broker, monitors) as station:
                assert all(wait_for_equal_summary(station, *item) for item in monitors.items())
        station = stack.enter_context(start_station(tmp_path, broker, monitors))
        export_path = (
            f"/export?bed=Room+1&from={time.strftime('%FT%T', time.localtime(time.time() - 9e3))}"
        )
        export_path += f"&to={time.strftime('%FT%T', time.localtime(time.time() - 700))}"
        assert len(expected := monitors["Room 1"].get(export_path)[1]) > 300_000
        assert station.get(export_path)[1] == expected
        path = f"{export_path}&format=spreadsheet&zone=Asia/Tokyo"
        assert station.get(path)[:2] == (200, monitors["Room 1"].get(path)[1])
        path = export_path.replace("export", "report")
        assert parse_html(station.get(path)[1]) == parse_html(monitors["Room 1"].get(path)[1])
        spreadsheet = station.get("/ward-export?format=spreadsheet&language=../page")[1]
        assert spreadsheet.count("\ufeff") == 1 and all(bed in spreadsheet for bed in monitors)
        assert station.get("/ward-export?format=spreadsheet&to=2020-01-01")[1].count("\n") == 1
        assert station.get("/report?bed=Room+1&zone=Mars")[0] == 400
        assert get_bed_names(station.get("/ward-export")[1]) == set(monitors)
        assert "2 of 2" in station.get("/ward-report")[1]

        monitors["Room 2"].process.send_signal(signal.SIGSTOP)
        assert station.get("/report?bed=Room+2")[0] == 503
        monitors["Room 2"].kill()
        station.connect_client().wait_for("status", bed="Room 2", lost=True)
        reason = "The monitor of bed 'Room 2' is out of reach."
        for path in "/report?bed=Room+2", "/export?bed=Room+2", "/ward-export":
            assert station.get(path)[:2] == (503, f"{reason}\n")
        assert json.loads(station.get("/timeline?bed=Room+2")[1])["unavailable"] == reason
        text = station.get("/export?bed=Room+2&language=pt-BR")[1]
        assert text == "O monitor do leito 'Room 2' está fora de alcance.\n"
        assert "monitor_lost" in station.get("/monitors")[1]
        _, export, headers = station.get("/ward-export?partial=true")
        assert (get_bed_names(export), headers["Tonewatch-Left-Out"]) == ({"Room 1"}, '["Room 2"]')
        page = station.get("/ward-report")[1]
        assert "1 of 2" in page and "is out of reach" in page and "<h2>Room 2" not in page


def test_station_lists_its_monitors_and_keeps_tokens_off_the_broker(serve, broker, talk_file):
    options = "--input", talk_file, "--mqtt", broker.url, "--bed", "a/b"
    serve(*options, program=get_patched_command(FAST_CLOCK))
    station = serve("--mqtt", broker.url, command="station", subdirectory="station")
    hello = (station_client := station.connect_client()).wait_for("hello")
    assert (hello["version"], hello["language"]) == (get_version(), None)
    station_client.wait_for("estimate")
    subscriber = Subscriber(broker)
    subscriber.wait_for(get_topic("a/b", "estimate"))
    station.get("/timeline?token=secret&later=1")
    assert (
        json.loads(subscriber.wait_for(get_history_topic("a/b", REQUEST_LEVEL)).payload)["query"]
        == "later=1"
    )
    (about,) = json.loads(station.get("/monitors")[1])["monitors"]
    assert (about["bed"], about["version"]) == ("a/b", get_version())
    assert about["model"] and about["disk_free_bytes"] > 0 and about["uptime_seconds"] >= 0
    assert 290 < about["clock_error_seconds"] <= 300


def test_restarted_station_does_not_raise_an_acknowledged_loss_again(serve, broker, talk_file):
    monitor_options = "--input", talk_file, "--mqtt", broker.url, "--bed", "a"
    monitor = serve(*monitor_options)
    station = serve("--mqtt", broker.url, command="station", subdirectory="station")
    (station_client := station.connect_client()).wait_for("estimate")
    monitor.kill()
    loss_alert = station_client.wait_for("alert", cause="monitor_offline")
    station_client.send("acknowledge", id=loss_alert["id"])
    wait_until(lambda: '"acknowledged"' in (station.directory / "station.json").read_text())
    station.kill()
    station_client = serve(
        "--mqtt", broker.url, command="station", subdirectory="station"
    ).connect_client()
    station_client.wait_for("alert", id=loss_alert["id"], state="acknowledged", by="station")
    monitor = serve(*monitor_options)
    station_client.wait_for("alert", id=loss_alert["id"], state="cleared")
    assert "raised" not in {alert["state"] for alert in station_client.get_messages("alert")}
    station_client.wait_for("estimate")
    monitor.kill()
    station_client.wait_for("alert", cause="monitor_offline", state="raised")


def test_bed_messages_overtake_a_large_document(serve, broker):
    station_client = serve("--mqtt", broker.url, command="station").connect_client()
    subscriber, body = Subscriber(broker), random.Random(0).randbytes(1_500_000)
    heard = Heard(bed="local", time=1e9, offset=1, what="cough", seconds=2, count=3, level_db=-9)

    async def read_history(bed, path, query):
        return Document("text/csv", body)

    async def run_monitor():
        hub, rpc_client, connection = Hub(), HistoryRpcClient(), Broker(broker.url, None)
        publisher = create_publisher(broker, hub, read_history)
        hub.publish([Status(bed="local", time=1e9, state="listening")])
        client_task = asyncio.create_task(rpc_client.run(connection))
        await asyncio.to_thread(subscriber.wait_for, get_topic("local", "heartbeat"))
        fetch_task = asyncio.create_task(rpc_client.fetch("local", None, "/export", {}))
        request_topic = get_history_topic("local", REQUEST_LEVEL)
        await asyncio.to_thread(subscriber.wait_for, request_topic, offset=1 << 14)
        hub.publish([heard])
        assert (await fetch_task).body == body
        client_task.cancel()
        await publisher.close()

    asyncio.run(run_monitor())
    assert station_client.wait_for("heard") == json.loads(encode(heard))
    subscriber.wait_for(get_topic("local", "heard"), what="cough")
    subscriber.wait_for(get_history_topic("local", REQUEST_LEVEL))  # Still in transfer.


def test_exports_with_different_columns_are_not_joined():
    export = WardExport()
    export.append_export("a", Document("text/csv", b"x,y\r\n"))
    with pytest.raises(HistoryUnavailable, match="'a' and 'b' export different columns"):
        export.append_export("b", Document("text/csv", b"x,y,z\r\n"))
