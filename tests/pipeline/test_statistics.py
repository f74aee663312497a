import json
import re

from tests.support.estimates import SCREAM, SCREAM_SECONDS
from tests.support.notifications import get_scream_command, trigger_scream
from tests.support.ntfy import format_contact_toml
from tests.support.servers import get_free_port, parse_json_lines, run_tonewatch, wait_until
from tests.support.simulated import DAY, SimulatedMonitor


def test_summary_and_export_agree_on_daily_alert_statistics(tmp_path):
    monitor = SimulatedMonitor(tmp_path)
    for wait, verdict in (5, "needed"), (20, "television"), (70, None):
        monitor.feed_audio(20).feed_audio(SCREAM_SECONDS, **SCREAM).advance_time(wait)
        for alert in monitor.hub.get_open_alerts():
            if verdict:
                monitor.execute_request("verdict", id=alert.id, verdict=verdict)
            else:
                monitor.execute_request("acknowledge", id=alert.id)
        monitor.advance_time(70)
    monitor.execute_request("test_alert")
    monitor.restart(away=DAY).feed_audio(20).feed_audio(SCREAM_SECONDS, **SCREAM).advance_time(5)
    first, second = (row for row in monitor.export_rows("day") if row["cause"] == "scream")
    assert [first[name] for name in ("count", "needed", "needed_share")] == ["3", "1", "0.5"]
    assert 20 <= float(first["median_wait_seconds"]) <= 22
    assert 70 <= float(first["longest_wait_seconds"]) <= 72
    assert (second["count"], second["unanswered"], second["needed_share"]) == ("1", "1", "")
    summary = " ".join(re.sub("<.*?>", " ", monitor.render_summary(2 * DAY)).split())
    assert f"Scream 4 1 unanswered 50% 1 of 2 judged {first['median_wait_seconds']} s" in summary
    assert re.findall(r"Scream: (\d)", summary) == ["3", "1"]


def test_metrics_count_each_alert_verdict_and_wait_once(serve, talk_file):
    settings = format_contact_toml("Ann", f"ntfy://127.0.0.1:{get_free_port()}/a")
    server = serve("--input", talk_file, settings=settings, program=get_scream_command())
    client = server.connect_client()
    client.wait_for("status")
    alert = trigger_scream(client)
    client.wait_for("delivery", ok=False)
    for _ in range(2):
        client.send("verdict", id=alert["id"], verdict="needed")
        client.wait_for("reply", request="verdict")
    assert {
        'tonewatch_alerts_total{bed="local",cause="scream",kind="distress"} 1.0',
        'tonewatch_verdicts_total{bed="local",verdict="needed"} 1.0',
        'tonewatch_deliveries_total{bed="local",contact="Ann",ok="false"} 1.0',
        'tonewatch_wait_seconds_count{bed="local"} 1.0',
    } <= set(server.get("/metrics")[1].splitlines())
    assert "Could not reach Ann" in json.loads(server.get("/timeline")[1])["log"]


def test_settings_change_and_erase_are_stored_with_their_actor(serve, talk_file):
    def start_with_topic(topic):
        return serve(
            "--input", talk_file, settings=format_contact_toml("A", f"ntfy://127.0.0.1:9/{topic}")
        )

    start_with_topic("first").stop()
    server = start_with_topic("second")
    client = server.connect_client()
    for _ in range(2):
        client.send("new_patient", erase=True)
        client.wait_for("reply")

    def get_server_actions():
        export = run_tonewatch("export", "--data-dir", server.directory, "--format", "jsonl").stdout
        rows = (
            row for row in parse_json_lines(export) if row["type"] == "action" and not row["bed"]
        )
        return [(row["action"], row["id"], row["by"]) for row in rows]

    erase = ("new_patient", None, "this machine")
    assert wait_until(get_server_actions) == [
        ("settings", "contacts", "settings file"),
        erase,
        erase,
    ]
