import json
import shutil
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.servers import Server, get_patched_command
from tests.support.sounds import synthesize_long_speech, write_wav
from tests.web.pages import (
    CUES,
    EXPOSE_SOCKET_SCRIPT,
    LOCALES,
    PHONE,
    CarerClient,
    add_disconnected_beds,
    translate_key,
    write_history_with_open_alert,
)

expect.set_options(timeout=15_000)
# Records the frequency of each oscillator that starts, and counts wake lock requests.
SPY_SCRIPT = """
window.playedFrequencies = []; window.wakeLockCount = 0;
const start = OscillatorNode.prototype.start;
OscillatorNode.prototype.start = function (at) {
  playedFrequencies.push(this.frequency.value);
  start.call(this, at);
};
if (navigator.wakeLock) {
  navigator.wakeLock.request = async () => ({ released: !++window.wakeLockCount });
}
"""
# Tap suppression delays every click, so it is disabled unless a test passes `suppress_taps`.
DISABLE_TAP_SUPPRESSION_SCRIPT = """
const sheet = new CSSStyleSheet();
sheet.replaceSync(".taps-suppressed * { pointer-events: auto !important; }");
document.adoptedStyleSheets = [sheet];
"""
CONSOLE_ERROR_MARKERS = "Content Security", "Missing string"


# Not session-scoped, because Playwright's event loop would conflict with other tests' loops.
@pytest.fixture(scope="package")
def launch_browser():
    """Yield a function that launches Chromium with `wav_path` as its fake microphone."""
    flags = [
        "--use-fake-ui-for-media-stream",
        "--use-fake-device-for-media-stream",
        "--autoplay-policy=document-user-activation-required",
        "--host-resolver-rules=MAP monitor.test 127.0.0.1",
        "--no-proxy-server",
        "--disable-gpu",
        # Rendering each window's omnibox pop-up uses more CPU than the page under test.
        "--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup",
    ]
    with sync_playwright() as playwright:
        yield lambda wav_path: playwright.chromium.launch(
            executable_path=shutil.which("chromium"),
            args=[*flags, f"--use-file-for-fake-audio-capture={wav_path}"],
        )


@pytest.fixture(scope="package")
def browser(launch_browser, tmp_path_factory):
    antiphase_stereo = np.outer(
        synthesize_long_speech(20), [1, -1]
    )  # The channels average to zero.
    return launch_browser(
        write_wav(tmp_path_factory.mktemp("browser") / "voice.wav", antiphase_stereo)
    )


@pytest.fixture
def open_page(browser):
    yield from create_page_factory(browser)


@pytest.fixture(scope="module")
def open_shared_page(browser):
    yield from create_page_factory(browser)


def create_page_factory(browser):
    """Yield a page factory. A script error, missing string or CSP violation fails the test."""
    pages, errors = [], []

    def record_console_error(message):
        if any(marker in message.text for marker in CONSOLE_ERROR_MARKERS):
            errors.append(message.text)

    def create_page(
        url, before_load=None, browser=browser, locale="en-US", suppress_taps=False, **options
    ):
        pages.append(page := browser.new_page(locale=locale, **options))
        page.add_init_script(
            SPY_SCRIPT if suppress_taps else SPY_SCRIPT + DISABLE_TAP_SUPPRESSION_SCRIPT
        )
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", record_console_error)
        if before_load:
            before_load(page)
        page.goto(url)
        return page

    yield create_page
    for page in pages:
        page.close()
    assert errors == []


@pytest.fixture(scope="package")
def talk_file(tmp_path_factory):
    """A 900 s speech file, which is longer than this package's run time."""
    return write_wav(tmp_path_factory.mktemp("talk") / "talk.wav", synthesize_long_speech(900))


@pytest.fixture
def alerting_monitor(serve, talk_file, tmp_path):
    """A function-scoped monitor with an unacknowledged distress alert."""
    write_history_with_open_alert(tmp_path / "data")
    return serve("--input", talk_file)


@pytest.fixture(scope="package")
def ward_server(talk_file, tmp_path_factory):
    """Shared and read-only: one bed with a distress alert and a visit, six with faults.

    The faults are acknowledged.
    """
    write_history_with_open_alert(data_directory := tmp_path_factory.mktemp("ward"))
    with Server(data_directory, "--input", talk_file) as server:
        carer = add_disconnected_beds(server, *"123456")
        for bed in "123456":
            carer.send_request("acknowledge", bed=bed)
        carer.send_request("visitors", bed="local", seconds=3600)
        carer.send_request("missed_event", bed="local", note="42")
        yield server


@pytest.fixture(scope="package")
def shared_monitor(talk_file, tmp_path_factory):
    directory, program = tmp_path_factory.mktemp("monitor"), get_patched_command(CUES)
    with Server(directory, "--input", talk_file, program=program) as server:
        server.connect_client().wait_for("status")
        yield server


@pytest.fixture
def monitor(shared_monitor):
    """The shared monitor with one bed, a new patient record and a connected `carer` client."""
    shared_monitor.carer = CarerClient(shared_monitor)
    shared_monitor.carer.send_request("new_patient", bed="local")
    yield shared_monitor
    for bed in json.loads(shared_monitor.get("/healthz")[1])["beds"].keys() - {"local"}:
        shared_monitor.carer.send_request("remove_bed", bed=bed)


@pytest.fixture(scope="module", params=LOCALES)
def translated_page(request, shared_monitor, open_shared_page):
    """One page serves a module's tests in each language, since a page loads slowly."""
    page = open_shared_page(
        shared_monitor.url,
        lambda page: page.add_init_script(EXPOSE_SOCKET_SCRIPT),
        locale=LOCALES[request.param],
        **PHONE,
    )
    yield page, request.param
    page.close()


@pytest.fixture
def screen(translated_page, monitor):
    """A phone on the Now view of `monitor`, in each language."""
    page, language = translated_page
    translate = partial(translate_key, language)
    page.set_viewport_size(PHONE["viewport"])
    page.evaluate("location.hash = 'bed=local'")
    expect(page.locator("#headline:visible")).to_have_text(translate("page_needs.listening"))
    expect(page.locator("#alert-rows li")).to_have_count(0)
    return SimpleNamespace(
        page=page, language=language, translate=translate, server=monitor, carer=monitor.carer
    )
