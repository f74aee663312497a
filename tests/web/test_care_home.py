"""Duty, priorities, snooze, monitoring hours and consent, at a bedside and through a station."""

import json
import re
import time
from functools import partial
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from streamer.protocol.catalogue import get_label
from tests.support.mosquitto import Mosquitto
from tests.support.servers import Server, get_patched_command, wait_until
from tests.support.sounds import create_noise, write_wav
from tests.web.pages import (
    CUES,
    EXPOSE_SOCKET_SCRIPT,
    LOCALES,
    PHONE,
    CarerClient,
    click_button,
    get_axe_violations,
    has_horizontal_overflow,
    inject_message,
    open_view,
    translate_key,
)

BED = "Room 4"
SCREENS = [(server, language) for server in ("bedside", "station") for language in ("en", "pt")]
RED, YELLOW, CYAN = "rgb(200, 30, 30)", "rgb(255, 214, 10)", "rgb(63, 216, 238)"


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    directory = tmp_path_factory.mktemp("care")
    audio_file, broker = write_wav(directory / "room.wav", create_noise(600)), Mosquitto(directory)
    options = dict(env={"TZ": "Asia/Tokyo"})
    with (
        Server(
            directory / "bedside",
            *("--input", audio_file, "--bed", BED, "--mqtt", broker.url),
            program=get_patched_command(CUES),
            **options,
        ) as bedside,
        Server(
            directory / "station", "--mqtt", broker.url, command="station", **options
        ) as station,
    ):
        station.connect_client().wait_for("status", state="listening")
        yield {"bedside": bedside, "station": station}
    broker.stop()


@pytest.fixture(scope="module", params=SCREENS, ids="-".join)
def phone(request, servers, open_shared_page):
    """One page serves all tests of a server and a language, since a page loads slowly."""
    server_name, language = request.param
    page = open_shared_page(
        servers[server_name].url,
        lambda page: page.add_init_script(EXPOSE_SOCKET_SCRIPT + "localStorage.theme = 'day';"),
        locale=LOCALES[language],
        **PHONE,
    )
    yield page, server_name, language
    page.close()


@pytest.fixture
def screen(phone, servers, tmp_path):
    """The phone on the bed's page, with a new record, and a `carer` client at the bedside."""
    page, server_name, language = phone
    carer = CarerClient(servers["bedside"])
    carer.send_request("new_patient", bed=BED)
    translate = partial(translate_key, language)

    def check_layout(name):
        page.screenshot(path=tmp_path / f"{name}.png")
        assert not has_horizontal_overflow(page)
        if (server_name, language) == SCREENS[-1]:  # axe takes seconds, so it runs in one case.
            assert get_axe_violations(page) == []

    page.evaluate("bed => location.hash = new URLSearchParams({ bed })", BED)
    expect(page.locator("#headline:visible")).to_have_text(translate("page_needs.listening"))
    page.evaluate("playedFrequencies.length = 0")
    yield SimpleNamespace(
        page=page,
        carer=carer,
        server=servers[server_name],
        is_station=server_name == "station",
        language=language,
        translate=translate,
        check_layout=check_layout,
    )
    carer.client.socket.close()


def raise_alert(screen, cause):
    screen.carer.send_cue("raise", cause, BED)


def test_priority_sets_the_order_the_colour_and_the_rhythm(screen):
    page, rows = screen.page, screen.page.locator("#alerts li")
    page.click("#title")  # Browsers play sound only after a gesture.
    for cause, colour, pulse_count in (
        ("coughing", CYAN, 2),
        ("calling", YELLOW, 3),
        ("scream", RED, 10),
    ):
        raise_alert(screen, cause)
        expect(rows.first).to_contain_text(screen.translate(f"page_needs.{cause}"))
        expect(rows.first).to_have_css("background-color", colour)
        burst = wait_until(lambda: page.evaluate("playedFrequencies.splice(0)"))
        assert burst == [660] * pulse_count
    screen.check_layout("priorities")
    # The oldest alert comes first once it has moved up to the scream's priority.
    coughing = next(
        a for a in screen.carer.client.get_messages("alert") if a["cause"] == "coughing"
    )
    inject_message(page, "alert", **coughing | {"priority": "high"})
    expect(rows.first).to_contain_text(screen.translate("page_needs.coughing"))
    expect(rows.first).to_have_css("background-color", RED)


def test_snooze_acknowledges_shows_on_every_screen_and_is_logged(screen):
    page, translate = screen.page, screen.translate
    raise_alert(screen, "calling")
    click_button(page, translate("page_snooze.acknowledge"))
    screen.check_layout("snooze-dialog")
    page.click("#snooze-durations [value='900']")
    event = screen.carer.client.wait_for("event", event="snoozed", cause="calling", seconds=900)
    expect(page.locator("#alerts [data-phase=raised]")).to_have_count(0)
    expect(page.locator("#modes li")).to_contain_text(translate("page_needs.calling"))
    raise_alert(screen, "scream")
    expect(page.locator("#alerts [data-phase=raised]")).to_have_count(1)
    expect(page.locator("#snooze")).to_be_hidden()
    screen.check_layout("snoozed")
    click_button(page, translate("page_snooze.end"))
    expect(page.locator("#modes li")).to_have_count(0)
    summary = screen.server.get(f"/report?language={screen.language}")[1]
    name = get_label("actors", event["by"], screen.language)
    label = f"{translate('modes.snoozed')}: {translate('causes.calling')}"
    assert re.search(f"{label}</td>\\s*<td>[^<]*15 min <span[^>]*>\\w+ {name}<", summary)


def test_held_back_sound_shows_while_it_happens_and_it_and_the_verdict_outlast_a_reload(screen):
    page, translate = screen.page, screen.translate
    raise_alert(screen, "calling")
    click_button(page, translate("page_attention.acknowledge"))
    screen.carer.send_request("visitors", bed=BED, seconds=600)
    screen.carer.send_cue("hold_back", "crying", BED)
    sentence = translate("page_now.holding_back", time="TIME", what=translate("page_needs.crying"))
    pattern = re.compile(sentence.replace("TIME", r"\d\d:\d\d"))
    expect(page.locator("#reasons")).to_contain_text(pattern)
    page.reload()
    expect(page.locator("#reasons")).to_contain_text(pattern)
    expect(page.locator("#verdict-prompt")).to_contain_text(translate("page_needs.calling"))
    page.click("#open-verdict")
    click_button(page, translate("verdicts.needed"))
    screen.carer.client.wait_for("alert", cause="calling", verdict="needed")
    expect(page.locator("#verdict-prompt")).to_be_hidden()


def test_a_bed_outside_its_hours_says_so_with_the_monitors_clock(screen):
    page, translate = screen.page, screen.translate
    tokyo_hour = (time.gmtime().tm_hour + 9) % 24
    start, end = (f"{(tokyo_hour + offset) % 24:02}:00" for offset in (3, 9))
    open_view(page, "settings")
    if screen.is_station:
        values = {"monitoring_hours": [f"{start}-{end}"]}
        screen.carer.send_request("set_rules", bed=BED, values=values)
    else:
        page.click("[data-hours=monitoring_hours] > button")
        page.fill("#hours-from", start)
        page.fill("#hours-to", end)
        click_button(page.locator("#hours-dialog"), translate("page_feedback.save"))
    card = page.locator("#remote-hours" if screen.is_station else "#schedule")
    expect(card).to_contain_text(f"{start} \u2013 {end}")
    clock_pattern = rf"({tokyo_hour:02}|{(tokyo_hour + 1) % 24:02}):\d\d \(Asia/Tokyo\)"
    expect(card).to_contain_text(re.compile(clock_pattern))
    open_view(page, "now")
    expect(page.locator("#headline")).to_have_text(translate("page_needs.off_hours"))
    expect(page.locator("#reasons")).to_contain_text(f"({start} \u2013 {end})")
    assert page.inner_text("#reasons").count(start) == 2  # It resumes by the monitor's clock.
    screen.check_layout("off-hours")
    screen.carer.send_request("set_rules", bed=BED, values={"monitoring_hours": []})
    expect(page.locator("#headline")).to_have_text(translate("page_needs.listening"))


def test_consent_is_recorded_listed_and_ended_with_the_record(screen):
    page, translate = screen.page, screen.translate
    report_path = f"/response-report?language={screen.language}"
    assert translate("report.without_consent", beds=BED) in screen.server.get(report_path)[1]
    open_view(page, "settings")
    page.click("#edit-consent")
    page.fill("[name=reference]", "<R-17>")
    page.fill("[name=given_by]", "Her son")
    click_button(page.locator("#consent-dialog"), translate("page_feedback.save"))
    expect(page.locator("[name=given_on]:invalid")).to_be_visible()
    page.fill("[name=given_on]", "2026-01-05")
    screen.check_layout("consent")
    click_button(page.locator("#consent-dialog"), translate("page_feedback.save"))
    expect(page.locator("#consent-status")).to_contain_text(re.compile("<R-17>.*Her son.* 5 "))
    assert translate("report.all_consented") in screen.server.get(report_path)[1]
    page.click("#edit-consent")
    screen.carer.send_request("new_patient", bed=BED)
    expect(page.locator("#consent-dialog")).to_be_hidden()
    expect(page.locator("#consent-status")).to_have_text(translate("page_consent.missing"))
    expect(page.locator("[name=given_by]")).to_have_value("")


@pytest.fixture
def contacts(screen, mock_server):
    carer = CarerClient(screen.server)
    for name in "Ann", "Bob":
        url = mock_server.url.replace("http", "ntfy") + f"/{name}"
        carer.send_request("add_contact", name=name, values={"url": url})
    yield
    for contact in json.loads(screen.server.get("/settings")[1])["contacts"]:
        carer.send_request("remove_contact", name=contact["name"])
    carer.client.socket.close()


def test_contacts_are_edited_reordered_and_sent_off_duty(screen, contacts):
    page, translate = screen.page, screen.translate
    rows, gaps = page.locator("#contact-list li"), page.locator("#coverage-gaps")
    open_view(page, "settings")
    click_button(page, f"{translate('page_duty.up')}: Bob")
    expect(rows.locator("strong")).to_have_text(["Bob", "Ann"])
    click_button(page, f"{translate('page_duty.go_off')}: Bob")
    expect(rows.first).to_contain_text(translate("page_duty.off"))
    expect(gaps).to_be_hidden()
    click_button(page, f"{translate('page_settings.change')}: Ann")
    page.click("#add-contact-hours")
    page.get_by_role("checkbox", name=BED).check()
    page.fill("#edit-contact-name", "Bob")
    expect(page.locator("#contact-clock")).to_contain_text("Asia/Tokyo")
    screen.check_layout("contact")
    save_button = page.locator("#edit-contact-dialog [value=ok]")
    save_button.click()
    expect(page.locator("#toast")).to_contain_text("'Bob'")  # The form reopens with its input.
    page.fill("#edit-contact-name", "Night carer")
    save_button.click()
    expect(rows.last).to_contain_text(re.compile(f"Night carer.*19:00 \u2013 07:00 · {BED}"))
    expect(rows.last.locator(".duty")).to_contain_text(re.compile("(07|19):00 · 19:00"))
    expect(gaps).to_contain_text(re.compile(f"{BED}: 07:00 \u2013 19:00"))
    gaps.scroll_into_view_if_needed()
    screen.check_layout("duty")
    click_button(page, f"{translate('page_duty.go_on')}: Bob")
    expect(gaps).to_be_hidden()
