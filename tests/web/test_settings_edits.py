"""Edits from the Settings view, their refusals, and export names, in each language."""

import re
import tomllib
from functools import partial

import pytest
from playwright.sync_api import expect

from streamer.protocol.refusals import Refusal
from streamer.server.tokens import load_tokens
from tests.support.servers import get_free_port
from tests.web.pages import (
    LOCALES,
    PHONE,
    click_button,
    has_horizontal_overflow,
    open_view,
    press_button,
    translate_key,
)

COMMENTED_SETTINGS = """\
bed = "Mum"

# Her own rules.
[beds.Mum]
visitors_hours = [
    "10:00-11:00",  # The nurse.
]

# The spare room.
[beds.Spare]
sensitivity = "low"
"""


def save_dialog(page):
    page.click("dialog[open] [value=ok]")


def expect_refusal(screen, code, **values):
    expect(screen.page.locator("#toast")).to_have_text(
        Refusal(code, **values).translate(screen.language)
    )


def add_visiting_hours(page, start, end):
    page.click("[data-hours=visitors_hours] > button")
    page.fill("#hours-from", start)
    page.fill("#hours-to", end)
    save_dialog(page)


def test_camera_is_added_and_removed_without_showing_its_password(screen):
    page, translate, port = screen.page, screen.translate, get_free_port()
    open_view(page, "settings")
    page.click("#add-camera")
    page.fill("#camera-bed", "Hall")
    page.fill("#camera-url", "file:///recording.wav")
    page.fill("#camera-user", "admin")
    page.fill("#camera-password", "hunter2@/$&")
    assert not has_horizontal_overflow(page)
    save_dialog(page)
    expect_refusal(screen, "bad_input")
    page.fill("#camera-url", f"rtsp://127.0.0.1:{port}/live")  # The form reopens with its input.
    save_dialog(page)
    expect(page.locator("#camera-list li")).to_contain_text(f"Hallrtsp://127.0.0.1:{port}")
    settings = tomllib.loads((screen.server.directory / "settings.toml").read_text())
    expected_url = f"rtsp://admin:hunter2%40%2F%24%26@127.0.0.1:{port}/live"
    assert settings["beds"]["Hall"]["input"] == expected_url
    page.evaluate("location.hash = 'bed=Hall'")
    expect(page.locator("#reasons")).to_contain_text(translate("details.stream_unreachable"))
    assert "hunter2" not in page.content() + page.input_value("#camera-password")
    open_view(page, "settings")
    click_button(page, f"{translate('page_cameras.remove')}: Hall")
    page.click("#confirm")
    expect(page.locator("#camera-list li")).to_have_count(0)


def test_smoke_alarm_is_on_by_default_and_cannot_be_snoozed(screen):
    page, translate = screen.page, screen.translate
    screen.carer.send_cue("raise", "smoke_alarm")
    expect(page.locator("#alerts .priority-high")).to_contain_text(
        translate("page_needs.smoke_alarm")
    )
    expect(page.locator("#reasons")).to_have_text(translate("reasons.smoke_alarm"))
    expect(page.locator("#snooze")).to_be_hidden()
    open_view(page, "settings")
    checkbox = page.get_by_label(translate("page_rules.smoke_alarm"))
    for is_checked in True, False:
        expect(checkbox).to_be_checked(checked=is_checked)
        checkbox.click()
    expect(checkbox).to_be_checked()


def test_joined_visiting_hours_are_refused_with_the_reason(screen):
    page, rows = screen.page, screen.page.locator("[data-hours=visitors_hours] li")
    open_view(page, "settings")
    add_visiting_hours(page, "00:00", "12:00")
    expect(rows).to_have_count(1)
    add_visiting_hours(page, "12:00", "00:00")
    expect_refusal(screen, "long_hours", most="12")
    press_button(rows.get_by_role("button"))
    expect(page.locator("#schedule h2")).to_be_focused()


def test_shared_address_is_refused_and_a_failed_test_is_translated(screen):
    page, translate = screen.page, screen.translate
    url = f"ntfy://127.0.0.1:{get_free_port()}/family"
    screen.carer.send_request("add_contact", name="Ann", values={"url": url})
    open_view(page, "settings")
    page.click("#add-contact")
    page.fill("#contact-name", "Bob")
    page.fill("#contact-url", url)
    save_dialog(page)
    expect_refusal(screen, "same_address", name="Ann")
    page.keyboard.press("Escape")
    press_button(page.get_by_role("button", name=translate("page_duty.go_off")))
    expect(page.get_by_role("button", name=translate("page_duty.go_on"))).to_be_focused()
    page.click("#test-alert")
    why = translate("details.connection_refused")
    reason = translate("advice.contact", contact="Ann", why=why)
    expect(page.locator("#test-results .failed")).to_have_text(
        translate("page_test.failed", name="Ann", reason=reason)
    )
    click_button(page, f"{translate('page_contacts.test')}: Ann")
    expect(page.locator("#toast")).to_contain_text(why[2:-1] if screen.language == "pt" else "Ann")
    screen.carer.send_request("remove_contact", name="Ann")


def test_exports_have_different_names_that_hold_the_period(screen):
    page, names = screen.page, set()
    open_view(page, "history")
    for export_format in "spreadsheet", "csv":
        page.click("#export")
        start, end = (page.input_value(f"#export-{limit}") for limit in ("from", "to"))
        with page.expect_download() as download:
            page.click(f"#export-dialog [value={export_format}]")
        period = f"{start}-to-{end}".replace("T", "_").replace(":", "")
        names.add(download.value.suggested_filename.removesuffix(f"-{period}.csv"))
    assert names == {"tonewatch-local-spreadsheet", "tonewatch-local-data"}


@pytest.mark.parametrize("language", LOCALES)
def test_edits_keep_what_was_written_by_hand_and_the_first_phone_is_revoked(
    serve, talk_file, open_page, language
):
    translate = partial(translate_key, language)
    server = serve("--input", talk_file, "--host", "0.0.0.0", settings=COMMENTED_SETTINGS)
    token = load_tokens(server.directory).control
    url = f"http://monitor.test:{server.port}/pair?token={token}"
    page = open_page(url, locale=LOCALES[language], **PHONE)
    expect(page.locator("#screen-lock")).to_be_visible()  # There is no wake lock over HTTP.
    open_view(page, "settings")
    expect(page.locator("#schedule li")).to_have_count(1)
    path = server.directory / "settings.toml"
    edited = COMMENTED_SETTINGS.replace("nurse.\n", 'nurse.\n    "14:00-15:00",  # Bingo.\n')
    path.write_text(edited)
    add_visiting_hours(page, "19:00", "21:00")
    expect(page.locator("#schedule")).to_contain_text("19:00")
    page.click("#rename")
    page.fill("#new-name", "Room 4")
    save_dialog(page)
    expect(page.locator("h1")).to_have_text("Room 4")
    expected = re.sub('"?Mum"?', '"Room 4"', edited).replace("go.\n", 'go.\n    "19:00-21:00",\n')
    assert path.read_text() == expected

    click_button(page, f"{translate('page_devices.revoke')}: {translate('page_devices.shared')}")
    expect(page.locator("#revoke-effect")).to_have_text(translate("page_devices.revoke_shared_own"))
    save_dialog(page)
    expect(page.locator("#state")).to_have_text(translate("page_frame.signed_out"))
