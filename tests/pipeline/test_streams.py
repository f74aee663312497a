"""Beds whose settings name a stream. No stream connects here."""

import pytest

from streamer.audio.stream import StreamSource
from streamer.config.settings import parse_bed_settings
from streamer.protocol.refusals import Refusal
from tests.support.estimates import SAD, SUSTAINED_SECONDS

URL = "rtsp://127.0.0.1/audio"


@pytest.fixture(autouse=True)
def running_streams(monkeypatch):
    streams = set()
    monkeypatch.setattr(StreamSource, "start", lambda stream: streams.add(stream))
    monkeypatch.setattr(StreamSource, "stop", lambda stream: streams.remove(stream))
    return streams


def restart_with_inputs(monitor, urls, **options):
    """Only the new process sees `urls`, as when the file is edited while the monitor is off."""
    tables = {name: {"input": url} for name, url in urls.items()}
    monitor._settings = parse_bed_settings({"beds": tables})
    monitor.restart(**options)


def get_source_kinds(monitor):
    return {name: feed.source.kind for name, feed in monitor.beds.feeds.items()}


def test_a_stream_replaces_the_microphone_until_it_is_removed(monitor, running_streams):
    monitor.feed_audio(1).configure(beds={"LOCAL": {"input": URL}}).fail_input(1)
    assert get_source_kinds(monitor) == {"local": "stream"}
    assert monitor.beds.primary_source.is_suspended
    monitor.configure().feed_audio(1)
    assert (monitor.status.source, monitor.status.state) == ("microphone", "listening")
    assert not (running_streams or monitor.beds.primary_source.is_suspended)


def test_only_a_new_url_restarts_a_stream(monitor, running_streams):
    monitor.configure(beds={"Dad": {"input": URL}})
    (first,) = running_streams
    monitor.configure(beds={"Dad": {"input": URL, "sensitivity": "high"}})
    assert running_streams == {first}
    monitor.configure(beds={"Dad": {"input": URL + "2"}})
    assert [stream.url for stream in running_streams] == [URL + "2"]


def test_a_bed_with_a_stream_refuses_senders_and_removal(monitor):
    monitor.configure(beds={"Dad": {"input": URL}}).fail_input(1, bed="Dad")
    with pytest.raises(Refusal, match="own input"):
        monitor.beds.open_network_source("Dad")
    with pytest.raises(Refusal, match="camera"):
        monitor.execute_request("remove_bed", bed="Dad")
    assert monitor.configure().hub.statuses["Dad"].state == "ended"
    monitor.execute_request("remove_bed", bed="Dad")
    assert list(monitor.beds.beds) == ["local"]


def test_a_stream_disconnects_the_sender_of_its_bed(monitor):
    closed = []
    monitor.beds.open_network_source("Dad").connect(16_000, 1, lambda: closed.append(True))
    monitor.configure(beds={"dad": {"input": URL}})
    assert (closed, get_source_kinds(monitor)) == ([True], {"local": "microphone", "Dad": "stream"})


def test_each_bed_keeps_its_record_over_a_restart_that_renames_the_primary_bed(monitor):
    monitor.configure(beds={"Dad": {"input": URL}}).feed_audio(SUSTAINED_SECONDS, bed="Dad", **SAD)
    keys = list(map(monitor.beds.get_record_key, ("local", "Dad")))
    monitor.restart(kill=True, name="Mum")
    assert get_source_kinds(monitor) == {"Mum": "microphone", "Dad": "stream"}
    assert list(map(monitor.beds.get_record_key, ("Mum", "Dad"))) == keys
    assert [alert.bed for alert in monitor.hub.get_open_alerts() if alert.is_waiting_distress] == [
        "Dad"
    ]


def test_a_stream_that_is_missing_from_the_settings_at_a_restart_is_a_fault(monitor):
    monitor.beds.configure(parse_bed_settings({"beds": {"Dad": {"input": URL}}}))
    monitor.feed_audio(1, bed="Dad").restart()
    assert monitor.hub.statuses["Dad"].state == "fault"


def test_a_renamed_bed_keeps_its_stream(monitor, running_streams):
    monitor.configure(beds={"local": {"input": URL}})
    before, settings = set(running_streams), parse_bed_settings({"beds": {"Mum": {"input": URL}}})
    monitor.beds.rename_primary_bed("Mum", settings)
    monitor.beds.configure(settings)
    assert (get_source_kinds(monitor), running_streams) == ({"Mum": "stream"}, before)


@pytest.mark.parametrize("last_active", ["local", "Dad"])
def test_only_the_primary_record_follows_when_every_camera_bed_is_renamed(monitor, last_active):
    monitor.configure(beds={"local": {"input": URL}, "Dad": {"input": URL}})
    monitor.execute_request("set_consent", bed=last_active, reference="form 1")
    primary_key, other_key = map(monitor.beds.get_record_key, ("local", "Dad"))
    restart_with_inputs(monitor, {"Mum": URL, "Pa": URL}, name="Mum")
    assert list(map(monitor.beds.get_record_key, ("Mum", "Dad"))) == [primary_key, other_key]
    assert monitor.beds.get_record_key("Pa") not in (primary_key, other_key, None)


def test_a_new_primary_bed_never_takes_the_record_of_a_bed_whose_camera_was_removed(monitor):
    monitor.configure(beds={"local": {"input": URL}, "Dad": {"input": URL}})
    monitor.configure(beds={"local": {"input": URL}})
    keys = list(map(monitor.beds.get_record_key, ("local", "Dad")))
    assert monitor.restart(name="Mum").beds.get_record_key("Mum") not in keys


@pytest.mark.parametrize(("url", "expected"), [(URL, True), ("rtsp://127.0.0.1:8554/a", False)])
def test_a_noise_gate_survives_a_restart_with_the_same_camera(monitor, url, expected):
    monitor.configure(beds={"Dad": {"input": URL}})
    monitor.beds.feeds["Dad"].source.comfort_noise.has_gate = True
    monitor.feed_audio(1, bed="Dad")
    restart_with_inputs(monitor, {"Dad": url}, kill=True)
    assert monitor.beds.feeds["Dad"].source.comfort_noise.has_gate == expected
