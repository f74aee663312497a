import json
import time

from streamer.protocol.times import format_timestamp
from tests.support.scripted import write_open_alert
from tests.support.servers import parse_json_lines, run_tonewatch, wait_until

NOTE = "=1+1 <b>Só a\ntelevisão</b>"


def export_rows(server, kind):
    rows = parse_json_lines(
        run_tonewatch("export", "--data-dir", server.directory, "--format", "jsonl").stdout
    )
    return [row for row in rows if row["type"] == kind]


def test_verdict_acknowledges_can_be_changed_and_is_erased(serve, tmp_path, talk_file):
    (tmp_path / "data").mkdir()
    alert_id = write_open_alert(tmp_path / "data" / "history.sqlite", time.time() - 600)["id"]
    server = serve("--input", talk_file)
    client = server.connect_client()
    client.send("verdict", id=alert_id, verdict="needed")
    client.wait_for("alert", state="acknowledged", verdict="needed", by="this machine")
    client.wait_for("alert", state="cleared", verdict="needed")
    server.kill()

    server = serve("--input", talk_file)
    client = server.connect_client()
    client.send("verdict", id=alert_id, verdict="television", note=NOTE, ref=1)
    published = client.wait_for(
        "alert", state="cleared", verdict="television", verdict_by="this machine"
    )
    client.wait_for("reply", ref=1)
    client.send("missed_event", note="Called for water", time=format_timestamp(time.time() - 60))
    client.wait_for("event", event="missed_event", by="this machine")
    view = json.loads(server.get("/timeline?seconds=3600")[1])
    assert view["alerts"] == [published]
    assert f'data-id="{alert_id}" data-kind="distress" data-verdict="television"' in view["log"]
    assert "&lt;b&gt;Só a televisão" in view["log"]
    assert "Called for water" in view["log"]
    assert "'=1+1" in server.get("/export")[1]
    assert [row["note"] for row in export_rows(server, "alert_log")] == [NOTE]

    client.send("new_patient", erase=True)
    client.wait_for("reply", request="new_patient")
    client.send("verdict", id=alert_id, verdict="needed")
    assert "has no alert" in client.wait_for("error")["reason"]

    def is_erased():
        stored = b"".join(path.read_bytes() for path in server.directory.iterdir())
        return b"televis" not in stored and b"for water" not in stored

    wait_until(is_erased)


def test_invalid_verdict_or_missed_event_is_rejected_with_the_cause(serve, talk_file):
    client = serve("--input", talk_file).connect_client()
    client.send("test_alert")
    test = client.wait_for("alert")["id"]
    for kind, fields, cause in [
        ("verdict", {"id": test, "verdict": "needed"}, "only a distress alert"),
        ("verdict", {"id": test, "verdict": "maybe"}, "needed, not_needed, television"),
        ("verdict", {"verdict": "needed"}, "needs an id"),
        ("missed_event", {"note": "x" * 301}, "at most 300"),
        ("missed_event", {"time": format_timestamp(time.time() + 3600)}, "last 7 days"),
        ("missed_event", {"time": "yesterday"}, "must be a time"),
    ]:
        client.send(kind, **fields)
        assert cause in client.wait_for("error")["reason"]


def test_erase_action_outlasts_the_erased_record(serve, monkeypatch):
    monkeypatch.setenv("SUDO_USER", "ann")
    server = serve("--no-microphone")
    client = server.connect_client()
    for bed, erase in ("a", True), ("b", False):
        sender = server.connect_sender(bed)
        sender.socket.close()
        client.wait_for("status", bed=bed, state="fault")
        client.send("remove_bed", bed=bed, erase=erase)
        client.wait_for("reply")
    run_tonewatch("erase", "--data-dir", server.directory, "--bed", "b")
    assert [(row["action"], row["by"], row["bed"]) for row in export_rows(server, "action")] == [
        ("remove_bed", "this machine", ""),
        ("erase", "ann on this machine", ""),
    ]


def test_a_corrected_missed_event_is_counted_once(monitor):
    for event_id in "a", "a", None, None:
        monitor.execute_request("missed_event", id=event_id)
    assert monitor.hub.counters["local"].missed_events == 3
