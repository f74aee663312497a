"""A station with real monitors: history equality, response times and alert latency."""

import json
import shutil
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlencode

from streamer.protocol.times import format_timestamp
from tests.support.markup import parse_html
from tests.support.mosquitto import Mosquitto
from tests.support.scripted import fill_history, write_open_alert
from tests.support.servers import Server, wait_until
from tests.support.sounds import synthesize_long_speech, write_wav

WEEK = 7 * 86_400


def start_monitors(stack, directory, broker, count, seconds):
    """Each bed has `seconds` of history, and a distress alert at a time of its own."""
    audio_file, monitors = write_wav(directory / "talk.wav", synthesize_long_speech(600)), {}
    fill_history(
        template_path := directory / "filled" / "history.sqlite", time.time() - 600, seconds
    )
    for number in range(1, count + 1):
        data = shutil.copytree(template_path.parent, directory / (bed := f"Room {number}"))
        write_open_alert(data / template_path.name, time.time() - 500 + 10 * number)
        options = "--input", audio_file, "--mqtt", broker.url, "--bed", bed
        monitors[bed] = stack.enter_context(Server(data, *options))
    return monitors


def start_station(directory, broker, beds):
    station = Server(directory / "station", "--mqtt", broker.url, command="station")

    def get_listening_beds():
        states = json.loads(station.get("/healthz")[1])["beds"]
        return {bed for bed, state in states.items() if state == "listening"}

    wait_until(lambda: get_listening_beds() == set(beds), 60)
    return station


def wait_for_equal_summary(station, bed, monitor):
    """A summary ends at the present, so both are requested until they fall in the same second."""
    path = f"/report?{urlencode({'bed': bed, 'zone': 'Asia/Tokyo'})}"

    def summaries_match():
        (status, page, _), (_, own, _) = pool.map(lambda item: item.get(path), (station, monitor))
        return (
            status == 200
            and parse_html(page) == parse_html(own)
            and "Distress episodes</dt><dd>0" not in page
        )

    with ThreadPoolExecutor(2) as pool:
        return wait_until(summaries_match, 30)


def time_request(station, path):
    start = time.perf_counter()
    status, body, _ = station.get(path)
    assert status == 200, body
    return time.perf_counter() - start, len(body)


def measure_alert_delays(station, bed, monitor, should_stop):
    """Return the seconds from a request at the monitor to its alert at the station."""
    monitor_client, station_client, delays = monitor.connect_client(), station.connect_client(), []
    while not (delays and should_stop(delays)):
        start = time.perf_counter()
        monitor_client.send("test_alert")
        alert = station_client.wait_for("alert", bed=bed, test=True, state="raised")
        delays.append(time.perf_counter() - start)
        monitor_client.send("acknowledge", id=alert["id"])
        station_client.wait_for("alert", id=alert["id"], state="cleared")
        time.sleep(0.2)
    return delays


def measure(directory, count, seconds):
    result, broker = {}, Mosquitto(directory)
    with ExitStack() as stack:
        stack.callback(broker.stop)
        monitors = start_monitors(stack, directory, broker, count, seconds)
        for when in "before", "after":
            station = stack.enter_context(start_station(directory, broker, monitors))
            same = [wait_for_equal_summary(station, *item) for item in monitors.items()]
            result[f"same summaries {when} a restart"] = sum(same)
            if when == "before":
                station.kill()
        for view in "timeline", "report":
            paths = (f"/{view}?{urlencode({'bed': bed, 'seconds': WEEK})}" for bed in monitors)
            result[f"slowest 7-day {view}, s"] = max(time_request(station, p)[0] for p in paths)
        result["7-day ward summary, s"] = time_request(station, f"/ward-report?seconds={WEEK}")[0]
        first = next(iter(monitors.items()))
        result["slowest alert at rest, s"] = max(
            measure_alert_delays(station, *first, lambda d: d[4:])
        )
        with ThreadPoolExecutor(1) as pool:
            shift = f"/ward-export?from={format_timestamp(time.time() - 12 * 3600)}"
            export = pool.submit(time_request, station, shift)
            delays = measure_alert_delays(station, *first, lambda _: export.done())
        result["12-hour ward export, s"], size = export.result()
        result["12-hour ward export, MB"] = size / 1e6
        result["slowest alert during it, s"] = max(delays)
    return result


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        for label, value in measure(Path(name), 12, WEEK).items():
            print(f"{label}: {value:.3g}")
