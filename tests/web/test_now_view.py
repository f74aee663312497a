"""What a carer sees on the Now view and in the alert panel, in each language."""

import re
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from streamer.protocol.catalogue import load_catalogue
from streamer.protocol.faults import FAULTS
from tests.web.pages import (
    BLOCK_AUTOPLAY_SCRIPT,
    LOCALES,
    add_disconnected_beds,
    click_button,
    has_horizontal_overflow,
    inject_message,
    open_view,
    press_button,
    translate_key,
)

INSTALLER_PATTERN = re.compile(r"\bdB\b|--\w|\w_\w|MQTT|ENGLISH")


@pytest.fixture
def inject(screen):
    """Show a bed that only this page knows, and return a function that injects its messages."""

    def inject_bed_message(message_type, seconds_ago=0, **fields):
        time = (datetime.now(UTC) - timedelta(seconds=seconds_ago)).isoformat()
        inject_message(screen.page, message_type, **{"bed": "A", "time": time} | fields)

    inject_bed_message("status", state="listening")
    screen.page.evaluate("location.hash = 'bed=A'")
    yield inject_bed_message
    inject_bed_message("event", event="removed")


def count_bars(page, path_id):
    return page.get_attribute(path_id, "d").count("M")


def test_trace_shows_the_last_minute_with_voices_and_gaps(screen, inject):
    page = screen.page
    expect(page.get_by_role("img", name=screen.translate("page_now.trace"))).to_be_in_viewport()
    for seconds_ago in 70, 50, 30, 20, 10, 0:  # The first is too old, and the last incomplete.
        sound, level_db = ("speech", -25) if seconds_ago == 20 else ("none", -60)
        inject("estimate", seconds_ago, sound=sound, level_db=level_db, tone="quiet")
    expect(page.locator("#trace-voice")).to_have_attribute("d", re.compile(r"^M[^M]*V0\.[89]\d$"))
    assert count_bars(page, "#trace-room") in (3, 4)
    shape = page.get_attribute("#trace-voice", "d")
    expect(page.locator("#trace-voice")).not_to_have_attribute("d", shape)  # It moves with time.


def test_now_agrees_with_its_alert_and_folds_the_level_away(screen, inject):
    page, translate = screen.page, screen.translate
    page.evaluate("detail.open = true")
    now, values = datetime.now(UTC).isoformat(), {"count": 1, "seconds": 2, "above_db": 47}
    alert = dict(kind="distress", state="raised", priority="high", since=now, values=values)
    for cause, sound, tone, expected_sound, expected_heard in (
        ("scream", "none", "quiet", "no_voice", "scream"),
        ("speech", "speech", "happy", "speech", "distressed_speech"),
        ("smoke_alarm", "none", "quiet", "no_voice", "smoke_alarm"),
    ):
        inject("alert", id="1", cause=cause, **alert)
        inject("estimate", sound=sound, tone=tone, emotion=tone, level_db=-30)
        expect(page.locator("#emotion")).to_have_text(translate(f"page_sounds.{expected_sound}"))
        expect(page.locator("#last-sound")).to_have_text(translate(f"page_heard.{expected_heard}"))
        expect(page.locator("#state")).to_have_text(translate(f"page_needs.{cause}"))
        expect(page.locator("#probabilities")).to_be_hidden()
        assert not INSTALLER_PATTERN.search(page.inner_text("body"))
        assert not has_horizontal_overflow(page)
        if cause == "scream":
            page.click("#reason-detail summary")
            expect(page.locator("#reason-detail").get_by_text("47 dB")).to_be_visible()
            page.click("#reason-detail summary")


def test_every_fault_is_explained_in_a_carers_words(screen, inject):
    page, translate = screen.page, screen.translate
    values = dict.fromkeys(["error", "detail", "parts", "path"], "ENGLISH --input FILE")
    values |= {"detail_code": "disk_full", "contact": "Ann"}
    inject("status", state="fault", problems=[{"code": code, "values": values} for code in FAULTS])
    expect(page.locator("#reasons p")).to_have_count(len(FAULTS) + 1)
    expect(page.locator("#reasons")).to_contain_text(
        translate("advice.storage", why=translate("details.disk_full"))
    )
    assert INSTALLER_PATTERN.findall(page.inner_text("body")) == []
    expect(page.locator("#reason-detail")).to_contain_text(re.compile("FILE.*dead_input_seconds"))
    inject("status", state="fault", source="stream", problems=[{"code": "dead_input"}])
    expect(page.locator("#reasons")).to_contain_text(translate("advice.silent_camera"))


def test_history_names_the_monitor_and_a_fault_in_the_pages_language(screen):
    page, translate = screen.page, screen.translate
    add_disconnected_beds(screen.server, "B").send_request("acknowledge", bed="B")
    page.evaluate("location.hash = 'bed=B&view=history'")
    actor = load_catalogue(screen.language)["actors"]["this machine"]
    expect(page.locator("#log")).to_contain_text(translate("report.by", name=actor))
    expect(page.locator("#log")).to_contain_text(translate("details.sender_disconnected"))


def test_alerts_of_one_bed_and_cause_share_a_strip(screen):
    alert_ids = screen.carer.raise_ended_alerts("calling", "calling", "calling")
    rows = screen.page.locator("#alerts li")
    expect(rows).to_have_text([re.compile("\u00d73")])
    click_button(rows, screen.translate("page_attention.acknowledge"))
    for alert_id in alert_ids:
        screen.carer.client.wait_for("alert", id=alert_id, state="cleared")


def test_tap_on_a_strip_shows_its_reason_and_the_patient_precedes_set_up(screen):
    page, translate = screen.page, screen.translate
    expect(page.locator("#wizard-prompt")).to_be_visible()
    summary_top, sound_top, wizard_top = (
        page.locator(selector).bounding_box()["y"]
        for selector in ("#summary", "#sound-card", "#wizard-prompt")
    )
    assert summary_top < sound_top < wizard_top
    page.set_viewport_size({"width": 640, "height": 360})
    for cause in "scream", "calling", "coughing":
        screen.carer.send_cue("raise", cause)
    reason = page.locator("#reasons").get_by_text(translate("accounts.coughing_one"))
    for view in "now", "settings":
        open_view(page, view)
        page.locator("main").evaluate("main => main.scrollTop = main.scrollHeight")
        expect(reason).not_to_be_in_viewport()
        page.locator("#alerts a").nth(2).tap()
        expect(reason).to_be_in_viewport(ratio=0.95)


def test_focus_stays_in_the_view_when_its_button_disappears(screen):
    page, translate = screen.page, screen.translate
    screen.carer.raise_ended_alerts("calling", "crying")
    press_button(page.locator("#acknowledge-all"))
    expect(page.locator("#headline")).to_be_focused()
    # Both acknowledgements must arrive, or the verdict is for the first and the prompt remains.
    expect(page.locator("#verdict-prompt")).to_contain_text(translate("page_needs.crying"))
    press_button(page.locator("#open-verdict"))
    press_button(page.get_by_role("button", name=translate("verdicts.needed"), exact=True))
    expect(page.locator("#toast")).to_have_text(translate("page_feedback.saved"))
    expect(page.locator("#headline")).to_be_focused()


@pytest.mark.parametrize("language", LOCALES)
def test_short_screen_shows_whole_strips_a_count_and_its_warnings(monitor, open_page, language):
    refuse_wake_lock = "navigator.wakeLock.request = () => Promise.reject(new Error());"
    page = open_page(
        f"{monitor.url}/#bed=local",
        lambda page: page.add_init_script(BLOCK_AUTOPLAY_SCRIPT + refuse_wake_lock),
        locale=LOCALES[language],
        viewport={"width": 640, "height": 360},
    )

    def check_rows(alert_count, mode_count, hidden_count):
        expect(page.locator("#more-rows")).to_have_text(
            translate_key(language, "page_attention.more", count=hidden_count)
        )
        expect(page.locator("#alerts li:visible")).to_have_count(alert_count)
        expect(page.locator("#modes li:visible")).to_have_count(mode_count)
        for node in page.locator("#alert-rows li:visible, #enable-sound, #more-rows").all():
            expect(node).to_be_in_viewport(ratio=1)

    expect(page.locator("#screen-lock summary")).to_be_in_viewport(ratio=1)
    expect(page.locator("#screen-lock")).to_contain_text(
        translate_key(language, "page_frame.screen_lock")
    )
    for cause in "scream", "calling", "coughing":
        monitor.carer.send_cue("raise", cause)
    for mode in "visitors", "pause":
        monitor.carer.send_request(mode, seconds=600)
    check_rows(alert_count=3, mode_count=1, hidden_count=1)
    page.set_viewport_size({"width": 1366, "height": 768})
    add_disconnected_beds(monitor, *"ABCD")
    check_rows(alert_count=6, mode_count=0, hidden_count=3)

    for bed in "ABCD":  # Acknowledged alerts no longer hide the pause.
        monitor.carer.send_request("acknowledge", bed=bed)
    check_rows(alert_count=5, mode_count=1, hidden_count=3)

    page.evaluate("void (navigator.wakeLock.request = async () => ({ released: false }))")
    page.click("#more-rows")  # As in Safari, a gesture gets the wake lock.
    expect(page.locator("#alert-rows li:visible")).to_have_count(9)
    expect(page.locator("#screen-lock")).to_be_hidden()
