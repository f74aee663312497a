"""Device roles and revocation, carer feedback, and test alert results."""

from datetime import UTC, datetime, timedelta
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from streamer.protocol.times import parse_time
from streamer.server.tokens import CONTROL, VIEW, grant_token, revoke_token
from tests.support.mosquitto import TcpProxy
from tests.support.notifications import get_scream_command, trigger_scream
from tests.support.ntfy import format_contact_toml
from tests.support.servers import get_free_port, wait_until
from tests.web.pages import (
    EXPOSE_SOCKET_SCRIPT,
    PHONE,
    CarerClient,
    click_button,
    get_axe_violations,
    has_horizontal_overflow,
    open_view,
    write_history_with_open_alert,
)


def create_pairing_link(server, name, role=CONTROL, port=None):
    """Return a pairing link on a hostname other than localhost."""
    token = grant_token(server.directory, name, role).token
    return f"http://monitor.test:{port or server.port}/pair?token={token}"


def test_view_only_page_shows_acknowledgements_and_verdicts(serve, talk_file, open_page, tmp_path):
    write_history_with_open_alert(tmp_path / "data")
    server = serve("--input", talk_file, "--host", "0.0.0.0")
    carer_page, viewer_page = (
        open_page(create_pairing_link(server, "Zé"), **PHONE),
        open_page(create_pairing_link(server, "Wall", VIEW)),
    )
    expect(viewer_page.locator("#view-only")).to_be_in_viewport(ratio=1)
    expect(viewer_page.locator("#alerts")).to_contain_text("Distress")
    expect(viewer_page.get_by_role("button", name="Acknowledge")).to_have_count(0)
    carer_page.get_by_role("button", name="Acknowledge", exact=True).press("Enter")
    expect(viewer_page.locator("#verdict-prompt")).to_contain_text("Acknowledged by Zé")
    expect(viewer_page.locator("#alerts")).to_be_hidden()

    open_view(viewer_page, "history")
    click_button(carer_page, "Was it needed?")
    carer_page.fill("#verdict-note", note := f"<b>água</b>, {'please' * 40}")
    click_button(carer_page, "Needed")
    expect(viewer_page.locator("#log .verdict")).to_have_text(f"Needed by Zé: {note}")
    expect(carer_page.locator("#verdict-prompt")).to_be_hidden()
    open_view(carer_page, "history")
    carer_page.locator("#log button").press("Enter")
    click_button(carer_page, "Television")
    expect(carer_page.locator("#log .verdict")).to_have_text(f"Television by Zé: {note}")
    expect(carer_page.locator("#log button")).to_be_focused()
    assert not has_horizontal_overflow(carer_page)

    expect(
        viewer_page.locator("#log button, #report-missed-event").locator("visible=true")
    ).to_have_count(0)
    open_view(viewer_page, "settings")
    expect(viewer_page.locator("main").get_by_role("button")).to_have_text(
        ["Automatic", "Day", "Night"]
    )


def test_late_acknowledgement_shows_a_localized_error(monitor, open_page):
    (alert_id,) = monitor.carer.raise_test_alerts(1)
    page = open_page(
        monitor.url, lambda page: page.add_init_script(EXPOSE_SOCKET_SCRIPT), locale="pt", **PHONE
    )
    page.evaluate(
        "() => { WebSocket.prototype.send = (data) => { window.delayedRequest = data; }; }"
    )
    page.click("#alerts button")
    monitor.carer.send_request("acknowledge", id=alert_id)
    page.evaluate("delete WebSocket.prototype.send; socket.send(delayedRequest)")
    expect(page.locator("#toast")).to_have_text("Este alerta já foi atendido ou já terminou.")


def test_an_earlier_answer_is_not_shown_for_a_later_sounding(serve, talk_file, open_page):
    server = serve("--input", talk_file, program=get_scream_command())
    page, carer = open_page(server.url, **PHONE), CarerClient(server)
    trigger_scream(carer.client)
    click_button(page, "Acknowledge")
    expect(page.locator("#verdict-prompt")).to_contain_text("Acknowledged")
    page.click("#open-verdict")
    trigger_scream(carer.client)
    click_button(page, "Needed")  # The form was opened before the second sounding.
    expect(page.locator("#toast")).to_have_text("Saved.")
    expect(page.locator("#alerts button")).to_have_text("Acknowledge")
    carer.send_request("new_patient")
    expect(page.locator("#alerts button")).to_have_count(0)
    assert "Acknowledged" not in page.inner_text("#toast")


def test_missed_event_uses_local_time_and_keeps_a_rejected_note(monitor, open_page):
    page = open_page(f"{monitor.url}/#view=history", timezone_id="Etc/GMT+3", **PHONE)
    page.click("#report-missed-event")
    page.fill("#missed-note", "Called for water")
    page.locator("#missed-time").evaluate("input => input.min = ''")
    page.fill("#missed-time", "2020-01-01T00:00")
    click_button(page, "Save")
    expect(page.locator("#toast")).to_contain_text("That time is not in the last 7 days")
    page.click("#report-missed-event")
    event_time = datetime.now(UTC) - timedelta(hours=2)
    page.fill("#missed-time", f"{event_time - timedelta(hours=3):%Y-%m-%dT%H:%M}")
    click_button(page, "Save")
    event = monitor.carer.client.wait_for("event", event="missed_event")
    assert (event["note"], event["time"][:16]) == (
        "Called for water",
        f"{event_time:%Y-%m-%dT%H:%M}",
    )
    expect(page.locator(".missed-events")).to_contain_text("Called for water")


@pytest.mark.parametrize("is_connected", [True, False])
def test_new_patient_closes_forms_and_drops_drafts_on_other_screens(
    monitor, open_page, is_connected
):
    proxy = TcpProxy(monitor)
    page = open_page(f"http://127.0.0.1:{urlsplit(proxy.url).port}/#view=history", **PHONE)
    page.click("#report-missed-event")
    page.fill("#missed-note", "The old patient's note")
    proxy.disconnect()
    expect(page.locator("#state")).to_have_text("Link lost")
    click_button(page, "Save")
    page.click("#report-missed-event")
    expect(page.locator("#missed-note")).to_have_value("The old patient's note")
    if is_connected:
        proxy.is_connected = True
        expect(page.locator("#connection-lost")).to_be_hidden()
    monitor.carer.send_request("new_patient")
    proxy.is_connected = True
    expect(page.locator("#toast")).to_contain_text("the open form was closed")
    expect(page.locator("#missed-dialog")).to_be_hidden()
    page.click("#report-missed-event")
    expect(page.locator("#missed-note")).to_have_value("")
    proxy.close()


def test_a_note_that_is_in_flight_during_new_patient_is_refused(monitor, open_page):
    page = open_page(
        f"{monitor.url}/#view=history", lambda page: page.add_init_script(EXPOSE_SOCKET_SCRIPT)
    )
    page.click("#report-missed-event")
    page.evaluate("() => { socket.send = (data) => { window.delayedRequest = data; }; }")
    click_button(page, "Save")
    wait_until(lambda: page.evaluate("window.delayedRequest"))
    monitor.carer.send_request("new_patient")
    page.evaluate("delete socket.send; socket.send(delayedRequest)")
    expect(page.locator("#toast")).to_contain_text("that patient's record has ended")
    assert "missed_event" not in monitor.get("/export")[1]


def test_a_retried_missed_event_keeps_its_time_and_can_be_corrected_and_removed(monitor, open_page):
    page = open_page(
        f"{monitor.url}/#view=history",
        lambda page: page.add_init_script(EXPOSE_SOCKET_SCRIPT),
        **PHONE,
    )
    page.click("#report-missed-event")
    page.fill("#missed-note", "Water")
    # The request arrives, but the link is lost before its reply.
    page.evaluate("() => { socket.onmessage = null; }")
    click_button(page, "Save")
    first = monitor.carer.client.wait_for("event", event="missed_event")
    expect(page.locator("#toast")).to_contain_text("may not have been done")
    expect(page.locator("#connection-lost")).to_be_hidden()
    page.click("#report-missed-event")
    click_button(page, "Save")
    retried = monitor.carer.client.wait_for("event", event="missed_event")
    assert parse_time(retried["time"]) < parse_time(first["time"]) + 1
    expect(page.locator(f".missed-events [data-time='{retried['time']}']")).to_be_visible()
    expect(rows := page.locator(".missed-events tbody tr")).to_have_count(1)

    rows.get_by_role("button").click()
    page.fill("#missed-note", "Water <twice>")
    assert (get_axe_violations(page), has_horizontal_overflow(page)) == ([], False)
    click_button(page, "Save")
    expect(rows).to_contain_text(["Water <twice>"])
    assert monitor.carer.client.wait_for("event", event="missed_event")["time"] == retried["time"]
    rows.get_by_role("button").click()
    click_button(page, "Remove")
    expect(rows).to_have_count(0)
    assert "Water" not in monitor.get("/export")[1]


def test_revoked_page_signs_out_and_sounds_even_if_it_was_disconnected(serve, open_page):
    server = serve("--no-microphone", "--host", "0.0.0.0")
    proxy = TcpProxy(server)
    connected_page = open_page(create_pairing_link(server, "Ann"), **PHONE)
    disconnected_page = open_page(create_pairing_link(server, "Ann", port=urlsplit(proxy.url).port))
    connected_page.reload()
    assert "token" not in connected_page.url
    connected_page.click("#start-microphone")
    expect(connected_page.locator("#toast")).to_contain_text("HTTPS")
    open_view(connected_page, "settings")
    expect(connected_page.locator("#signed-in")).to_contain_text("signed in as Ann")
    expect(disconnected_page.locator("#state")).to_have_text("Connected")
    proxy.disconnect()
    connected_page.evaluate("playedFrequencies.length = 0")
    revoke_token(server.directory, "Ann")
    expect(connected_page.locator("#signed-out")).to_be_in_viewport(ratio=1)
    expect(connected_page.locator("#settings")).to_be_hidden()
    wait_until(lambda: 220 in connected_page.evaluate("playedFrequencies"))
    assert get_axe_violations(connected_page) == []
    expect(disconnected_page.locator("#state")).to_have_text("Link lost")
    proxy.is_connected = True
    expect(disconnected_page.locator("#state")).to_have_text("Signed out")
    proxy.close()

    connected_page.context.add_cookies(
        open_page(create_pairing_link(server, "Bob")).context.cookies()
    )
    expect(connected_page.locator("#signed-in")).to_contain_text("signed in as Bob")


def test_test_alert_warns_when_there_are_no_delivery_routes(monitor, open_page):
    page = open_page(f"{monitor.url}/#view=settings")
    click_button(page, "Test alert")
    expect(page.locator("#test-results .failed")).to_contain_text("no phone will ring")
    click_button(page, "Acknowledge")
    expect(page.locator("#toast")).to_have_text("local · Acknowledged on the monitor")


def test_test_alert_shows_the_result_for_each_contact(serve, ntfy, talk_file, open_page):
    unreachable_url = f"ntfy://127.0.0.1:{get_free_port()}/bob"
    settings = format_contact_toml("Ann", ntfy.get_url("ann")) + format_contact_toml(
        "Bob", unreachable_url
    )
    page = open_page(
        f"{serve('--input', talk_file, settings=settings).url}/#view=settings", **PHONE
    )
    click_button(page, "Test alert")
    expect(page.locator("#test-results .failed")).to_contain_text("No notification can reach Bob")
    expect(page.locator("#test-results .passed")).to_contain_text(["to the screens", "for Ann"])
    open_view(page, "history")
    expect(page.locator("#log .delivery").filter(has_text="Ann").first).to_be_visible()
    assert (get_axe_violations(page), has_horizontal_overflow(page)) == ([], False)
