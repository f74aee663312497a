"""Page actions, page queries and server set-up for the browser tests."""

import contextlib
import re
import signal
import time

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from streamer.analysis.labels import EMOTIONS
from streamer.protocol.catalogue import format_entry
from tests.support.scripted import fill_history, write_open_alert
from tests.support.sounds import create_noise, to_pcm

PHONE = dict(viewport={"width": 360, "height": 640}, has_touch=True)
DESKTOP = dict(viewport={"width": 1280, "height": 800})
SPEECH_LABEL_PATTERN = re.compile(f"^({'|'.join(EMOTIONS)}|Unsure)$")
EXPOSE_SOCKET_SCRIPT = """
    WebSocket = class extends WebSocket { constructor(url) { super(url); window.socket = this; } };
"""
BLOCK_AUTOPLAY_SCRIPT = """
    AudioContext = class extends AudioContext { constructor() { super(); this.suspend(); } };
"""
LOCALES = {"en": "en-GB", "pt": "pt-BR"}
# Code for `get_patched_command`. It gives `CarerClient.send_cue` its effects, without the model.
CUES = """
from streamer.domain.bed import Bed
from streamer.rules import Finding
report_missed_event = Bed.report_missed_event
def handle_cue(bed, request):
    match (request.note or "").split():
        case ["cue", "raise" | "raise_and_end" as action, cause]:
            outputs = bed.alerts.advance_time(2)
            outputs += bed.alerts.report_distress(Finding(cause, 1, 1.0, -30, 47))
            return outputs + bed.alerts.advance_time(120 * (action == "raise_and_end"))
        case ["cue", "hold_back", cause]:
            finding = Finding(cause, 1, 1.0, -30, 47, held=True)
            bed._suppressed.add_finding(finding, bed._clock.get_wall_time())
            return bed.update_status()
    return report_missed_event(bed, request)
Bed.report_missed_event = handle_cue
"""


class CarerClient:
    """A WebSocket client that acts as another carer. Each request blocks until its reply."""

    def __init__(self, server):
        self.client = server.connect_client()

    def send_request(self, request_type, **fields):
        self.client.send(request_type, **fields)
        return self.client.wait_for("reply", request=request_type)

    def send_cue(self, action, cause, bed="local"):
        self.send_request("missed_event", bed=bed, note=f"cue {action} {cause}")

    def raise_ended_alerts(self, *causes):
        """Return the ids of distress alerts that disappear as soon as they are acknowledged."""
        for cause in causes:
            self.send_cue("raise_and_end", cause)
        ids = dict.fromkeys(alert["id"] for alert in self.client.get_messages("alert"))
        return list(ids)[-len(causes) :]

    def raise_test_alerts(self, count):
        for _ in range(count):
            self.send_request("test_alert", bed="local")
        return [alert["id"] for alert in self.client.get_messages("alert")[-count:]]


def write_history_with_open_alert(data_directory):
    fill_history(data_directory / "history.sqlite", time.time(), 600)
    write_open_alert(data_directory / "history.sqlite", time.time() - 300)


def add_disconnected_beds(server, *names):
    carer = CarerClient(server)
    for name in names:
        (sender := server.connect_sender(name)).socket.send(to_pcm(create_noise(1)).tobytes())
        sender.socket.close()
        carer.client.wait_for("alert", bed=name)
    return carer


@contextlib.contextmanager
def suspend_process(server):
    """Suspend `server` with SIGSTOP, so that it sends nothing but its sockets stay open."""
    server.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        server.process.send_signal(signal.SIGCONT)


def translate_key(language, key, **values):
    """Return the catalogue entry `key`, such as `page_now.pause`."""
    return format_entry(*key.split("."), values, language)


def open_view(page, view):
    page.click(f"nav [data-view={view}]")
    expect(page.locator(f"nav [data-view={view}]")).to_have_attribute("aria-current", "page")


def click_button(container, name):
    container.get_by_role("button", name=name, exact=True).click()


def press_button(button):
    """Activate `button` from the keyboard. Unlike a click, `press` does not wait for it to show."""
    expect(button).to_be_visible()
    button.press("Enter")


def inject_message(page, message_type, /, **fields):
    """Deliver a message as if from the server. `page` must have run EXPOSE_SOCKET_SCRIPT."""
    message = {"type": message_type, **fields}
    page.evaluate("message => socket.onmessage({ data: JSON.stringify(message) })", message)


def start_mode(page, mode):
    page.click(f"#{mode}")
    click_button(page, "15 min")


def get_axe_violations(page, *rule_ids):
    if not page.evaluate("'axe' in window"):
        page.evaluate(Axe().axe_script)
    options = {"resultTypes": ["violations"]} | ({"runOnly": rule_ids} if rule_ids else {})
    violations = page.evaluate("options => axe.run(options).then((r) => r.violations)", options)
    return [(violation["id"], violation["nodes"][0]["html"]) for violation in violations]


def has_horizontal_overflow(page):
    return page.evaluate(
        "[...document.querySelectorAll('html, main, #alert-panel, dialog[open]')]"
        ".some((node) => node.scrollWidth > node.clientWidth)"
    )
