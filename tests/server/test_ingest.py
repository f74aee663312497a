import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import soxr
from websockets import ConnectionClosed

from streamer.analysis import Analyzer
from tests.support.scripted import write_open_alert
from tests.support.servers import get_patched_command, run_tonewatch, wait_until
from tests.support.sounds import RATE, create_noise, synthesize_speech, to_pcm

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_beds_are_independent_for_any_rate_and_frame_size(serve, model):
    server = serve("--no-microphone")
    client = server.connect_client()
    audio = {
        16000: to_pcm(synthesize_speech()),
        44100: to_pcm(soxr.resample(synthesize_speech()[::-1], RATE, 44100)),
    }
    senders = {rate: server.connect_sender(f"at {rate}", rate) for rate in audio}
    for start in range(0, 2 * len(audio[44100]), 3001):  # Odd sizes cut samples in two.
        for rate, sender in senders.items():
            sender.socket.send(audio[rate].tobytes()[start : start + 3001])
    for rate, sender in senders.items():
        sender.socket.close()
        client.wait_for("alert", bed=f"at {rate}", kind="technical")
        analyzer = Analyzer(model, rate)
        expected = [
            (e.offset, e.probabilities) for e in analyzer.feed(audio[rate]) + analyzer.flush()
        ]
        assert [
            (m["offset"], m["probabilities"])
            for m in client.get_messages("estimate")
            if m["bed"] == f"at {rate}"
        ] == expected


def test_frames_keep_their_order_when_fragmented_or_oversized(serve, model):
    server, generator = serve("--no-microphone"), np.random.default_rng(0)
    client, sender = server.connect_client(), server.connect_sender("a").socket
    audio = to_pcm(
        np.concatenate([synthesize_speech(), create_noise(8), synthesize_speech(), create_noise(3)])
    )
    data = audio.tobytes()
    while data:
        size = generator.choice([0, 640, 640, 5120, 5120, 5120, 333, 70_000])
        frame, data = data[:size], data[size:]
        sender.send([frame[:100], frame[100:]] if generator.random() < 0.2 else frame)
        time.sleep(generator.choice([0, 0.01]))
    sender.close()
    client.wait_for("alert", kind="technical")
    analyzer = Analyzer(model)
    expected = [(e.level_db, e.probabilities) for e in analyzer.feed(audio) + analyzer.flush()]
    assert [
        (m["level_db"], m["probabilities"]) for m in client.get_messages("estimate")
    ] == expected


def test_small_frames_are_read_once_per_hop_without_delaying_estimates(serve, tmp_path):
    counting_program = get_patched_command(f"""
from streamer.server import ingest_stream, read_batcher
read_batcher._GRACE_SECONDS = 600
stream = ingest_stream.IngestStream
update, file = stream._update_batcher, open({str(tmp_path / "reads")!r}, "wb", 0)
stream._update_batcher = lambda self: file.write(b".") and update(self)
""")
    server = serve("--no-microphone", program=counting_program)
    client, sender = server.connect_client(), server.connect_sender("a").socket
    audio = to_pcm(np.concatenate([create_noise(0.32 * 16), synthesize_speech()[: 4 * 5120]]))
    for seq, hop in enumerate(audio.reshape(-1, 16, 320)):
        for frame in hop:
            sender.send(frame.tobytes())
            time.sleep(0.002)
        client.wait_for("estimate", seq=seq)
    assert (tmp_path / "reads").stat().st_size <= 25


def test_sender_that_awaits_each_pong_stays_faster_than_real_time(serve):
    server = serve("--no-microphone")
    client, sender, start = (
        server.connect_client(),
        server.connect_sender("a").socket,
        time.monotonic(),
    )
    for frame in to_pcm(create_noise(16)).reshape(-1, 1280):
        sender.send(frame.tobytes())
        assert sender.ping().wait(5)
        assert time.monotonic() < start + 16
    client.wait_for("estimate", seq=49)


def test_second_sender_is_rejected_unless_the_first_has_stalled(serve):
    server = serve("--no-microphone")
    client = server.connect_client()
    (sender := server.connect_sender("a")).socket.send(to_pcm(create_noise(0.96)).tobytes())
    client.wait_for("estimate", seq=2)
    sender.socket.send(to_pcm(create_noise(0.04)).tobytes())
    assert "already has a sender" in server.connect_sender("a").wait_for("error")["reason"]
    alert = client.wait_for("alert", 5, cause="source", state="raised")
    assert (client.get_messages("estimate")[-1]["offset"], client.get_messages("event")) == (1, [])
    server.connect_sender("a").socket.send(to_pcm(create_noise(1)).tobytes())
    client.wait_for("alert", id=alert["id"], state="cleared")


def test_two_senders_with_one_name_raise_an_alert_and_another_at_a_takeover(serve):
    short_timeout = "import streamer.server.ingest as i; i.CLASH_TIMEOUT_SECONDS = 3"
    server = serve("--no-microphone", program=get_patched_command(short_timeout))
    client, audio = server.connect_client(), to_pcm(create_noise(0.96)).tobytes()
    (first := server.connect_sender("a")).socket.send(audio)
    client.wait_for("estimate")
    server.connect_sender("a").wait_for("error", code="has_sender")
    clash = client.wait_for("alert", cause="name_clash", state="raised")
    first.socket.close()
    server.connect_sender("a").socket.send(audio)
    takeover = client.wait_for("alert", cause="sender_replaced", state="raised")
    client.wait_for("alert", id=clash["id"], state="cleared")
    assert server.connect_client().wait_for("alert", id=takeover["id"])["state"] == "raised"


def test_empty_frames_count_as_a_stall(serve):
    short_timeout = "import streamer.audio.sources as s; s.NetworkSource.stall_timeout_seconds = 1"
    server = serve("--no-microphone", program=get_patched_command(short_timeout))
    client, sender = server.connect_client(), server.connect_sender("a").socket
    sender.send(to_pcm(create_noise(0.96)).tobytes())

    def has_fault():
        sender.send(b"")
        return any(message.get("cause") == "source" for message in client.receive_for(0.05))

    wait_until(has_fault)


def test_sender_that_closes_mid_hop_can_reconnect_immediately(serve):
    """Its last frame, which the kernel still holds, must not count as activity."""
    server = serve("--no-microphone")
    client = server.connect_client()
    with server.connect_stalled_client("/ingest?bed=a") as first:
        first.recv(1)
        frame = b"\x82\xfe" + (640).to_bytes(2) + bytes(4) + to_pcm(create_noise(0.02)).tobytes()
        for seq in range(2):
            first.sendall(16 * frame)
            client.wait_for("estimate", seq=seq)
        first.sendall(frame + b"\x88\x80" + bytes(4))
        server.connect_sender("a").socket.send(to_pcm(create_noise(0.96)).tobytes())
        client.wait_for("estimate", seq=5)


def test_invalid_senders_get_the_reason(serve, talk_file):
    server = serve("--input", talk_file)
    for bed, rate, cause in [
        ("", 16000, "name"),
        ("a\nb", 16000, "printable"),
        ("a", 5, "from 8000"),
        ("a", "x", "whole number"),
        ("local", 16000, "own input"),
    ]:
        assert cause in server.connect_sender(bed, rate).wait_for("error")["reason"]
    (sender := server.connect_sender("a")).socket.send("text")
    assert "binary" in sender.wait_for("error")["reason"]


def test_flooding_sender_starves_no_other_bed(serve, talk_file):
    server = serve("--input", talk_file, settings="ingest_max_speed = 10000")
    client = server.connect_client()
    with open("/dev/urandom", "rb") as noise:
        flood = subprocess.Popen(
            [sys.executable, EXAMPLES / "sender.py", "flood", server.ws], stdin=noise
        )
    client.wait_for("estimate", bed="flood")
    client.wait_for("estimate", 30, bed="local", seq=20)
    flood.kill()
    flood.wait()
    assert sum(estimate["bed"] == "flood" for estimate in client.get_messages("estimate")) > 50
    assert not [event for event in client.get_messages("event") if event["event"] == "gap"]


def test_network_bed_is_at_fault_after_a_restart_until_removed(serve):
    server = serve("--no-microphone")
    client = server.connect_client()
    server.connect_sender("a").socket.send(to_pcm(create_noise(1)).tobytes())
    client.wait_for("estimate")
    client.send("remove_bed", bed="a")
    assert "disconnected" in client.wait_for("error")["reason"]
    server.stop()
    server = serve("--no-microphone")
    (client := server.connect_client()).wait_for("status", bed="a", state="fault")
    client.send("remove_bed", bed="a")
    client.wait_for("event", event="removed")
    server.stop()
    assert not [
        message
        for message in serve("--no-microphone").connect_client().receive_for(1)
        if "bed" in message
    ]


def test_unresponsive_sender_is_replaced_or_removed(serve):
    server = serve("--no-microphone")
    client, audio = server.connect_client(), to_pcm(create_noise(0.96)).tobytes()
    with server.connect_stalled_client("/ingest?bed=a") as unplugged:
        client_frame = b"\x82\xfe" + len(audio).to_bytes(2) + bytes(4)
        unplugged.recv(1)
        unplugged.sendall(client_frame + audio)
        client.wait_for("estimate", seq=2)
        (replacement := server.connect_sender("a")).socket.send(audio)
        client.wait_for("estimate", seq=5)
    client.wait_for("status", state="fault")
    client.send("remove_bed", bed="a")
    client.wait_for("event", event="removed")
    with pytest.raises(ConnectionClosed):
        replacement.wait_for("error")
    server.connect_sender("a").socket.send(audio)
    client.wait_for("estimate", seq=0)


def test_audio_declared_at_three_times_its_rate_alerts(serve):
    short_timeout = "import streamer.domain.input_checks as w; w.THROUGHPUT_WINDOW_SECONDS = 2"
    server = serve("--no-microphone", program=get_patched_command(short_timeout))
    client, sender = server.connect_client(), server.connect_sender("a", 48_000)

    def has_fault():
        sender.socket.send(to_pcm(create_noise(0.2)).tobytes())
        return any(message.get("cause") == "slow_input" for message in client.receive_for(0.2))

    wait_until(has_fault)


def test_slow_small_frames_are_still_analysed(serve):
    server = serve("--no-microphone")
    client, sender = server.connect_client(), server.connect_sender("a")

    def has_estimate():
        sender.socket.send(to_pcm(create_noise(0.02)).tobytes())
        return any(message["type"] == "estimate" for message in client.receive_for(0.2))

    wait_until(has_estimate)


def test_equivalent_unicode_names_are_one_bed(serve, tmp_path):
    composed, decomposed = "Zo\u00eb 1", "Zoe\u0308\u00a0 1"
    stored_alert = write_open_alert(
        tmp_path / "data" / "history.sqlite", time.time() - 600, decomposed
    )
    server = serve("--no-microphone")
    (client := server.connect_client()).wait_for("alert", id=stored_alert["id"], bed=composed)
    server.connect_sender(decomposed).socket.send(to_pcm(create_noise(1)).tobytes())
    client.wait_for("estimate", bed=composed)
    assert "already has a sender" in server.connect_sender(composed).wait_for("error")["reason"]
    client.send("acknowledge", bed=decomposed)
    client.wait_for("reply", bed=composed)
    assert {status["bed"] for status in client.get_messages("status")} == {composed}
    assert (
        stored_alert["id"]
        in run_tonewatch("export", "--data-dir", server.directory, "--bed", decomposed).stdout
    )


def test_stereo_with_an_inverted_channel_is_analysed(serve):
    server = serve("--no-microphone")
    client, sender = server.connect_client(), server.connect_client("/ingest?bed=a&channels=2")
    stereo = to_pcm(np.stack([synthesize_speech(), -synthesize_speech()], axis=1)).tobytes()
    for start in range(0, len(stereo), 30_001):
        sender.socket.send(stereo[start : start + 30_001])
    client.wait_for("estimate", sound="speech")
    assert "1 or 2" in server.connect_client("/ingest?bed=b&channels=3").wait_for("error")["reason"]


@pytest.mark.timeout(60)
def test_example_sender_and_listener_work_together(serve):
    server = serve("--no-microphone")
    with subprocess.Popen(
        [sys.executable, EXAMPLES / "listener.py", server.ws], stdout=subprocess.PIPE, text=True
    ) as listener:
        wait_until(lambda: "tonewatch_clients 1.0" in server.get("/metrics")[1])
        audio = to_pcm(np.concatenate([synthesize_speech(), create_noise(1)])).tobytes()
        subprocess.run(
            [sys.executable, EXAMPLES / "sender.py", "Bay 2", server.ws], input=audio, check=True
        )
        lines = [listener.stdout.readline().split()[2:4] for _ in range(3)]
        listener.kill()
    assert lines == [["status", "listening"], ["status", "fault"], ["alert", "raised"]]
