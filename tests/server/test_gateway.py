import json
import signal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families
from websockets import ConnectionClosed, InvalidStatus

from streamer.analysis.labels import EMOTIONS
from streamer.protocol.requests import REQUEST_TYPES
from tests.support.servers import (
    get_error_line,
    get_patched_command,
    parse_json_lines,
    run_tonewatch,
    wait_until,
)
from tests.support.sounds import create_noise, to_pcm


def test_live_file_gives_the_estimates_of_analyze(serve, speech_file):
    client = serve("--input", speech_file).connect_client()
    hello = client.wait_for("hello")
    assert (hello["protocol"], hello["window"], hello["hop"], tuple(hello["labels"])) == (
        1,
        4,
        0.32,
        EMOTIONS,
    )
    assert client.messages == [hello]
    client.wait_for("status", state="ended")
    client.wait_for("heartbeat", 3)
    printed = parse_json_lines(run_tonewatch("analyze", speech_file, "--format", "jsonl").stdout)
    offline = [message for message in printed if message["type"] == "estimate"]
    live = client.get_messages("estimate")
    assert live[-1]["seq"] == len(offline) - 1 > 10
    assert [m | {"time": 0, "file": 0} for m in offline[live[0]["seq"] :]] == [
        m | {"time": 0, "file": 0} for m in live
    ]


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_signal_stops_the_server_cleanly(serve, talk_file, signal_number):
    server = serve("--input", talk_file)
    (client := server.connect_client()).wait_for("estimate")
    server.process.send_signal(signal_number)
    assert server.process.wait(5) == 0
    with pytest.raises(ConnectionClosed, match="going away"):
        client.wait_for("nothing")
    assert "Traceback" not in (server.directory / "monitor.log").read_text()


def test_startup_errors_are_one_line(serve, tmp_path):
    server = serve("--no-microphone")
    for arguments, cause in [
        (["--no-microphone", "--port", server.port], "is in use"),
        (["--no-microphone", "--port", 0, "--data-dir", server.directory], "its own --data-dir"),
        (["--no-microphone", "--port", 0, "--data-dir", __file__], "cannot use the data directory"),
        (["--no-microphone", "--port", 70000], "port must be"),
        (["--input", tmp_path / "gone.wav"], "gone.wav: No such file"),
        (["--input", __file__], "not audio"),
        (["--model", tmp_path], "cannot load the model"),
    ]:
        assert cause in get_error_line(run_tonewatch("serve", *arguments))


JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.floats()
    | st.integers()
    | st.text(max_size=9)
    | st.just("local"),
    st.lists,
    max_leaves=3,
)
REQUESTS = st.fixed_dictionaries(
    {"type": st.sampled_from(list(REQUEST_TYPES)) | JSON},
    optional=dict.fromkeys(["id", "bed", "seconds", "erase", "seen", "ref", "by"], JSON),
)


def test_any_message_leaves_the_client_connected(serve, talk_file):
    server = serve("--input", talk_file)
    client = server.connect_client()

    @settings(max_examples=90)
    @given(
        st.binary()
        | st.text()
        | JSON.map(json.dumps)
        | REQUESTS.map(json.dumps)
        | st.just("[" * 4000)
    )
    def assert_responsive(data):
        client.socket.send(data)
        client.send("acknowledge", id="marker")
        client.wait_for("error", reason="no open alert has the id 'marker'")

    client.wait_for("estimate")
    assert_responsive()
    server.stop()  # The log is written in batches.
    assert "Traceback" not in (server.directory / "monitor.log").read_text()


def test_reply_follows_the_effect_and_the_token_sets_the_actor(serve, talk_file):
    server = serve("--input", talk_file)
    client, other = server.connect_client(), server.connect_client()
    client.send("test_alert", ref=1)
    reply = dict(type="reply", bed="local", request="test_alert", ref=1, routes=[])
    assert client.wait_for("reply") == reply
    client.send("acknowledge", id=client.get_messages("alert")[0]["id"], ref="a", by="the doctor")
    client.wait_for("reply", ref="a")
    assert client.get_messages("alert")[-1]["by"] == "this machine"
    client.send("pause", seconds="long", ref="b")
    assert client.wait_for("error", ref="b")["reason"] == "seconds must be a number"
    assert not {"reply", "error"} & {message["type"] for message in other.receive_for(0.2)}


def test_each_limit_is_enforced_with_its_reason(serve):
    server = serve(
        "--no-microphone",
        program=get_patched_command("import streamer.server.gateway as s; s.MAX_CLIENTS = 2"),
    )
    first, second = server.connect_client(), server.connect_client()
    second.wait_for("hello")
    with pytest.raises(InvalidStatus, match="503"):
        server.connect_client()
    first.socket.send("x" * 5000)
    assert "4096 bytes" in first.wait_for("error")["reason"]
    with pytest.raises(ConnectionClosed, match="requests a second"):
        for _ in range(2000):
            first.send("resume")
        first.wait_for("nothing")
    with pytest.raises(ConnectionClosed, match="too big"):
        second.socket.send("x" * 2_000_000)
        second.wait_for("nothing")


def test_stalled_client_is_dropped_and_others_miss_nothing(serve):
    server = serve(
        "--no-microphone",
        settings="ingest_max_speed = 10000",
        program=get_patched_command(
            "import streamer.server.clients as h; h.MAX_BACKLOG_BYTES = 50_000"
        ),
    )
    healthy, sender = server.connect_client(), server.connect_sender("a")
    with server.connect_stalled_client():
        wait_until(lambda: "tonewatch_clients 2.0" in server.get("/metrics")[1])
        for round_count in range(1, 100):
            sender.socket.send(to_pcm(create_noise(32)).tobytes())
            healthy.wait_for("estimate", seq=100 * round_count - 1)
            if "tonewatch_clients 1.0" in server.get("/metrics")[1]:
                break
        else:
            pytest.fail("it was never dropped")
    assert [estimate["seq"] for estimate in healthy.get_messages("estimate")] == list(
        range(100 * round_count)
    )


def test_health_and_metrics_follow_the_state(serve):
    server = serve("--no-microphone")
    client, sender = server.connect_client(), server.connect_sender('a "b"')
    sender.socket.send(to_pcm(create_noise(0.96)).tobytes())
    client.wait_for("estimate", seq=2)
    assert server.get("/healthz")[0] == 200
    sender.socket.close()
    client.wait_for("alert")
    assert server.get("/healthz")[0] == 503
    samples = [
        s
        for family in text_string_to_metric_families(server.get("/metrics")[1])
        for s in family.samples
    ]
    assert {s.labels["bed"]: s.value for s in samples if s.name == "tonewatch_estimates_total"}[
        'a "b"'
    ] == 3


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("/../pyproject.toml", 404),
        ("/timeline?seconds=x", 400),
        ("/timeline?zone=Mars", 400),
        ("/export?from=2020-01-01", 400),
        ("/report?bed=other", 400),
    ],
)
def test_invalid_queries_are_rejected(serve, talk_file, path, status):
    assert serve("--input", talk_file).get(path)[0] == status
