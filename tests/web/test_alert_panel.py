"""The alert panel: visibility, alarm tones, and tap suppression after layout shifts."""

import re

from playwright.sync_api import expect

from tests.support.servers import get_free_port, wait_until
from tests.support.sounds import create_noise, write_wav
from tests.web.pages import (
    BLOCK_AUTOPLAY_SCRIPT,
    EXPOSE_SOCKET_SCRIPT,
    PHONE,
    SPEECH_LABEL_PATTERN,
    CarerClient,
    add_disconnected_beds,
    click_button,
    inject_message,
    open_view,
    start_mode,
    suspend_process,
)


def get_raised_alert_ids(server):
    (new_carer := CarerClient(server)).send_request(
        "cancel_learning"
    )  # The reply follows all open alerts.
    return [
        alert["id"]
        for alert in new_carer.client.get_messages("alert")
        if alert["state"] == "raised"
    ]


def get_center(button):
    button.tap(trial=True)
    box = button.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def test_alerts_pause_and_connection_loss_are_visible_at_any_scroll_position(
    alerting_monitor, serve, open_page
):
    names = ["D", "C", "B", "A"]
    add_disconnected_beds(alerting_monitor, *names).send_request("pause", bed="local", seconds=600)
    page = open_page(
        f"{alerting_monitor.url}/#bed=local",
        lambda page: page.add_init_script(BLOCK_AUTOPLAY_SCRIPT),
        **PHONE,
    )
    expect(page.locator("#enable-sound")).to_be_in_viewport(ratio=1)
    expect(page.locator("#alerts strong")).to_have_text(["local", *names])
    for view in "history", "settings", "now":
        open_view(page, view)
        page.locator("main").evaluate("main => main.scrollTop = main.scrollHeight")
        expect(page.locator("#enable-sound")).to_be_hidden()
        for row in page.locator("#alerts li, #modes li").all():
            expect(row).to_be_in_viewport(ratio=1)
    page.locator("#alerts a").nth(2).tap()
    expect(page.locator("h1")).to_have_text("C")
    alerting_monitor.kill()
    for selector in "#connection-lost", "#modes button", "#alerts li:first-child":
        expect(page.locator(selector)).to_be_in_viewport(ratio=1)
    serve("--no-microphone", port=alerting_monitor.port)
    expect(page.locator("#connection-lost")).to_be_hidden()


def test_new_alert_scrolls_the_alert_list_to_the_top(monitor, open_page):
    add_disconnected_beds(monitor, *"ABCDEFGHI")
    page = open_page(monitor.url, **PHONE)
    page.click("#more-rows")
    expect(page.locator("#alert-count")).to_have_text("Waiting: 9 of 9")
    page.locator("#alerts li").last.scroll_into_view_if_needed()
    expect(page.locator("#alerts li").first).not_to_be_in_viewport()
    monitor.carer.raise_test_alerts(1)
    expect(page.locator("#alerts li").first).to_be_in_viewport(ratio=1)


def test_double_tap_acknowledges_only_one_alert(monitor, open_page):
    alert_ids = monitor.carer.raise_ended_alerts("calling", "crying", "speech")
    page = open_page(monitor.url, suppress_taps=True, **PHONE)
    for delay_ms in 150, 600:
        expect(page.locator("#alerts li")).to_have_count(len(alert_ids))
        tap_point = get_center(page.locator("#alerts button:last-child").first)
        page.touchscreen.tap(*tap_point)
        page.wait_for_timeout(delay_ms)
        page.touchscreen.tap(*tap_point)
        alert_ids = alert_ids[1:]
        expect(page.locator("#alerts li")).to_have_count(len(alert_ids))
        assert get_raised_alert_ids(monitor) == alert_ids


def test_concurrent_acknowledgements_affect_only_one_alert(monitor, open_page):
    first, second = monitor.carer.raise_ended_alerts("calling", "crying")
    page = open_page(monitor.url, suppress_taps=True, **PHONE)
    tap_point = get_center(page.locator("#alerts button:last-child").first)
    monitor.carer.send_request("acknowledge", id=first)
    page.wait_for_selector("#alerts [data-phase=removed]")
    page.touchscreen.tap(*tap_point)
    # When the row is removed and the next one moves up, a tap must not hit its button either.
    hit_tag_name = page.evaluate(
        """([x, y]) => new Promise((resolve) => {
            const check = () => alerts.children.length === 1
                && resolve(document.elementFromPoint(x, y).tagName);
            new MutationObserver(check).observe(alerts, { childList: true });
            check();
        })""",
        tap_point,
    )
    assert hit_tag_name == "LI"
    assert get_raised_alert_ids(monitor) == [second]


def test_double_tap_ends_only_one_mode(monitor, open_page):
    for mode in "pause", "visitors":
        monitor.carer.send_request(mode, seconds=600)
    page = open_page(monitor.url, suppress_taps=True, **PHONE)
    expect(page.locator("#modes li")).to_have_count(2)
    tap_point = get_center(page.locator("#modes button").first)
    for _ in range(2):
        page.touchscreen.tap(*tap_point)
        page.wait_for_timeout(300)
    expect(page.locator("#modes strong")).to_have_text([re.compile("^Visit until")])


def test_focus_never_moves_to_another_alert(monitor, open_page):
    monitor.carer.raise_ended_alerts("calling")
    page = open_page(monitor.url)
    (button := page.locator("#alerts button:last-child").first).focus()
    (second,) = monitor.carer.raise_ended_alerts("crying")
    expect(page.locator("#alerts li")).to_have_count(2)
    expect(button).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.locator("#alerts li")).to_have_count(1)
    expect(page.locator("h1")).to_be_focused()
    page.keyboard.press("Enter")
    assert get_raised_alert_ids(monitor) == [second]


def test_silence_mutes_the_alarm_until_a_new_alert(monitor, open_page):
    monitor.carer.raise_test_alerts(1)
    page = open_page(monitor.url)
    page.locator("#alerts a").click()
    wait_until(lambda: page.evaluate("playedFrequencies"))
    assert page.evaluate("wakeLockCount") >= 1
    page.click("#silence")
    # Advance the clock by 60 s, which is four intervals of the technical tone.
    page.evaluate(
        "playedFrequencies.length = 0; const now = performance.now.bind(performance);"
        "void (performance.now = () => now() + 60e3)"
    )
    expect(page.locator("#silence")).to_have_text(re.compile(r"for (60|[45]\d) sec"))
    assert page.evaluate("playedFrequencies") == []
    monitor.carer.raise_test_alerts(1)
    wait_until(lambda: page.evaluate("playedFrequencies"))


def test_connection_loss_is_shown_and_sounded_until_reconnection(ward_server, open_page):
    page = open_page(
        f"{ward_server.url}/#bed=local", lambda page: page.add_init_script(BLOCK_AUTOPLAY_SCRIPT)
    )
    expect(page.locator("#emotion")).to_have_text("Speech")
    with suspend_process(ward_server):
        expect(page.locator("#connection-lost")).to_be_visible()
        expect(page.locator("#sound-card")).to_have_css("filter", "grayscale(1)")
        expect(page.locator("#headline")).to_have_text("State unknown")
        assert page.evaluate("playedFrequencies") == []
        click_button(page, "Acknowledge")  # The first user gesture enables audio.
        expect(page.locator("#toast")).to_contain_text("Not done")
        # The alert has waited for over two minutes, so it has the high priority's ten pulses.
        wait_until(lambda: page.evaluate("playedFrequencies")[:12] == [660] * 10 + [440, 220])
    expect(page.locator("#connection-lost")).to_be_hidden()


def test_notice_without_disconnected_beds_plays_the_technical_tone(monitor, open_page):
    page = open_page(monitor.url, lambda page: page.add_init_script(EXPOSE_SOCKET_SCRIPT))
    page.click("#headline")
    inject_message(page, "notice", notice="Ann cannot be reached.")
    expect(page.locator("#notice")).to_be_in_viewport(ratio=1)
    assert wait_until(lambda: page.evaluate("playedFrequencies")) == [440, 440]
    expect(page).to_have_title("◆ Ann cannot be reached. · Tonewatch")


def test_notice_uses_the_browser_language(serve, open_page):
    server = serve("--mqtt", f"mqtt://127.0.0.1:{get_free_port()}", command="station")
    expect(open_page(server.url, locale="pt").locator("#notice")).to_contain_text("Nenhum alerta")


def test_pause_and_visit_appear_on_all_pages_and_end_independently(monitor, open_page):
    first, second = open_page(monitor.url), open_page(f"{monitor.url}/#view=history")
    start_mode(first, "visitors")
    expect(second.locator("#modes")).to_contain_text("louder than the talk")
    start_mode(first, "pause")
    click_button(second, "End the visit")
    expect(first.locator("#modes strong")).to_have_text([re.compile("^Paused until")])
    expect(first.locator("#emotion")).to_have_text("Paused")
    monitor.carer.send_request("visitors", seconds=600)
    click_button(second, "End the pause")
    expect(first.locator("#emotion")).to_have_text(SPEECH_LABEL_PATTERN)
    expect(first.locator("#modes strong")).to_have_text([re.compile("^Visit until")])


def test_ended_input_is_listed_without_an_alert(serve, open_page, tmp_path):
    short_file = write_wav(tmp_path / "short.wav", create_noise(0.5))
    page = open_page(f"{serve('--input', short_file).url}/#view=settings", **PHONE)
    expect(page.locator("#alerts strong")).to_have_text("Not listening")
