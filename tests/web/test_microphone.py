"""Microphone capture in the browser as a bed's audio source."""

from functools import partial

import numpy as np
import pytest
from playwright.sync_api import expect

from streamer.audio.files import read_file
from tests.support.mosquitto import TcpProxy
from tests.support.sounds import create_noise, write_wav
from tests.web.pages import (
    LOCALES,
    PHONE,
    SPEECH_LABEL_PATTERN,
    click_button,
    open_view,
    press_button,
    translate_key,
)

# Records each stream. If `deferPermission` is set, getUserMedia blocks until `grantPermission()`.
MEDIA_SPY_SCRIPT = """
window.streams = []; window.requestCount = 0; navigator.audioSession = { type: "auto" };
const original = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
navigator.mediaDevices.getUserMedia = async (constraints) => {
  requestCount++;
  if (window.deferPermission) await new Promise((resolve) => (window.grantPermission = resolve));
  streams.push(await original(constraints));
  return streams.at(-1);
};
"""


def install_media_spy(page):
    page.add_init_script(MEDIA_SPY_SCRIPT)


def start_capture(page):
    page.click("#start-microphone")
    click_button(page, "Start")


def test_recorded_fearful_speech_raises_an_alert(
    corpora, launch_browser, serve, open_page, tmp_path
):
    clip_paths = sorted(
        corpora.glob("ravdess/Actor_22/03-01-06-02-*")
    )  # A speaker of the test split.
    voice = np.concatenate([read_file(path) for path in clip_paths])
    voice = write_wav(tmp_path / "voice.wav", voice + np.resize(create_noise(5), len(voice)))
    page = open_page(serve("--no-microphone").url, browser=launch_browser(voice), **PHONE)
    start_capture(page)
    expect(page.locator("#emotion")).to_have_text("fearful")
    expect(page.locator("#alerts .distress").first).to_be_in_viewport(timeout=40_000)


def test_browser_capture_replaces_a_missing_local_microphone(pulse, serve, open_page):
    page = open_page(serve(env=pulse.env).url, **PHONE)  # PulseAudio is not running.
    page.click("#start-wizard")
    expect(page.locator("#microphone-prompt")).to_be_in_viewport()
    start_capture(page)
    expect(page.locator("#input-status")).to_have_text("The microphone hears the room.")
    click_button(page, "Rename the bed")
    page.fill("#new-name", "Room 4")
    click_button(page, "Save")
    expect(page.locator("h1")).to_have_text("Room 4")
    expect(page.locator("#state")).to_have_text("Listening")
    expect(page.locator("#back-to-ward")).to_be_hidden()
    expect(page.locator("#capture-status")).to_have_text("This device is the microphone of Room 4.")


def test_repeated_clicks_start_only_one_capture(serve, open_page):
    page = open_page(f"{serve('--no-microphone').url}/#view=settings", install_media_spy)
    expect(page.locator("#notice")).to_contain_text("no microphone or sender")
    assert page.evaluate("window.deferPermission = true; navigator.audioSession.type") == "playback"
    page.click("#microphone")
    click_button(page, "Start")
    expect(page.locator("#capture-status")).to_contain_text("Waiting for permission")
    page.locator("#microphone").click(force=True)
    expect(page.locator("#microphone")).to_be_disabled()
    page.evaluate("grantPermission()")
    expect(page.locator("#emotion")).to_have_text(SPEECH_LABEL_PATTERN)
    assert page.evaluate("[requestCount, navigator.audioSession.type]") == [1, "play-and-record"]
    open_view(page, "settings")
    expect(page.locator("#capture-status")).to_have_text(
        "This device is the microphone of Bedside."
    )
    click_button(page, "Stop this device's microphone")
    expect(page.locator("#state")).to_have_text("Cannot hear")
    assert page.evaluate("[streams[0].active, navigator.audioSession.type]") == [False, "playback"]


def test_unplugged_microphone_shows_an_error_and_can_be_retried(serve, open_page):
    page = open_page(serve("--no-microphone").url, install_media_spy, **PHONE)
    start_capture(page)
    expect(page.locator("#emotion")).to_have_text(SPEECH_LABEL_PATTERN)
    page.evaluate("streams[0].getTracks()[0].dispatchEvent(new Event('ended'))")
    expect(page.locator("#microphone-error")).to_contain_text("so Bedside is not heard")
    expect(page.locator("#state")).to_have_text("Cannot hear")
    click_button(page, "Try again")
    click_button(page, "Start")
    expect(page.locator("#emotion")).to_have_text(SPEECH_LABEL_PATTERN)
    expect(page.locator("#microphone-error")).to_be_hidden()


@pytest.mark.parametrize("language", LOCALES)
def test_now_names_this_device_as_the_microphone_and_offers_a_restart(monitor, open_page, language):
    translate = partial(translate_key, language)
    page = open_page(f"{monitor.url}/#view=settings", locale=LOCALES[language], **PHONE)
    press_button(page.locator("#microphone"))
    page.fill("#microphone-bed", "Mum")
    click_button(page, translate("page_microphone.start"))
    expect(page.locator("#capture-note")).to_be_visible()
    sending = translate("page_microphone.sending", bed="Mum")
    expect(page.locator("#capture-note")).to_contain_text(sending)
    expect(page.locator("h1")).to_be_focused()
    monitor.carer.client.wait_for("estimate", bed="Mum")

    dialog_types = []
    page.on("dialog", lambda dialog: (dialog_types.append(dialog.type), dialog.accept()))
    page.reload()
    assert dialog_types == ["beforeunload"]
    interrupted = translate("page_microphone.interrupted", bed="Mum")
    expect(page.locator("#microphone-error")).to_contain_text(interrupted)
    expect(page.locator("#reasons")).to_contain_text(translate("details.page_closed"))
    click_button(page, translate("page_microphone.restart"))
    click_button(page, translate("page_microphone.start"))
    expect(page.locator("#headline")).to_have_text(translate("page_needs.listening"))
    assert page.evaluate("document.activeElement !== document.body")

    open_view(page, "settings")
    page.click("#microphone")  # After a deliberate stop, there is neither a warning nor an offer.
    page.reload()
    expect(page.locator("#state")).to_have_text(translate("page_needs.fault"))
    expect(page.locator("#microphone-error")).to_be_hidden()
    assert dialog_types == ["beforeunload"]


def test_capture_reconnects_after_a_half_open_connection(serve, open_page):
    proxy = TcpProxy(serve("--no-microphone"))
    page = open_page(proxy.url.replace("mqtt", "http"))
    start_capture(page)
    expect(page.locator("#emotion")).to_have_text(SPEECH_LABEL_PATTERN)
    proxy.disconnect()
    expect(page.locator("#microphone-error")).to_contain_text("not reaching the monitor")
    proxy.is_connected = True
    expect(page.locator("#microphone-error")).to_be_hidden()
    expect(page.locator("#emotion")).to_have_text(SPEECH_LABEL_PATTERN)
    proxy.close()


def test_capture_shows_rejections_and_needs_confirmation_during_a_pause(monitor, open_page):
    monitor.carer.send_request("pause", seconds=600)
    page = open_page(f"{monitor.url}/#view=settings", install_media_spy)
    expect(page.locator("#modes li")).to_be_visible()
    page.click("#microphone")
    page.fill("#microphone-bed", "local")
    click_button(page, "Start")
    expect(page.locator("#microphone-error")).to_contain_text("this machine's own input")

    click_button(page, "Try again")
    page.fill("#microphone-bed", "Phone")
    click_button(page, "Start")
    expect(page.locator("#pause-override")).to_contain_text("local is in a privacy pause")
    assert page.evaluate("requestCount") == 1
    page.check("#pause-override input")
    click_button(page, "Start")
    expect(page.locator("h1")).to_have_text("Phone")
    expect(page.locator("#modes")).to_contain_text("Paused until")
    monitor.carer.client.wait_for("estimate", bed="Phone")
    page.close()
    monitor.carer.client.wait_for("alert", bed="Phone")
