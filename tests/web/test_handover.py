"""The handover and the response report of twelve beds, on their monitor and through a station."""

import io
import json
import re
import time

import pytest
from playwright.sync_api import expect
from pypdf import PdfReader

from streamer.protocol.catalogue import format_entry
from tests.support.care_home import BED_WITHOUT_CONSENT, BEDS, WORST_FIRST, write_care_home
from tests.support.mosquitto import Mosquitto
from tests.support.servers import Server, wait_until
from tests.web.pages import (
    DESKTOP,
    PHONE,
    click_button,
    has_horizontal_overflow,
    open_view,
)


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    """No sender is connected, so each bed also has a technical alert."""
    directory = tmp_path_factory.mktemp("home")
    write_care_home(directory / "bedside" / "history.sqlite", time.time())
    broker = Mosquitto(directory)
    with (
        Server(directory / "bedside", "--no-microphone", "--mqtt", broker.url) as bedside,
        Server(directory / "station", "--mqtt", broker.url, command="station") as station,
    ):
        wait_until(lambda: json.loads(station.get("/healthz")[1])["beds"].keys() == {*BEDS}, 60)
        yield {"bedside": bedside, "station": station}
    broker.stop()


@pytest.mark.parametrize(("language", "device"), [("en", DESKTOP), ("pt", PHONE)], ids=["en", "pt"])
@pytest.mark.parametrize("server_name", ["bedside", "station"])
def test_handover_and_response_report(servers, open_page, tmp_path, server_name, language, device):
    def translate(section, code, **values):
        return format_entry(section, code, values, language)

    url = servers[server_name].url
    page = open_page(url, locale=language, **device)
    page.locator("#alert-panel").evaluate("panel => panel.hidden = true")  # Twelve faults fill it.
    open_view(page, "history")
    expect(page.locator("#handover .name")).to_have_text(WORST_FIRST)
    page.screenshot(path=tmp_path / "history.png")
    assert not has_horizontal_overflow(page)
    summary_url = f"{url}/{page.get_attribute('#shift-summary', 'href')}"
    page.locator("#handover a", has_text="Room 4").click()
    change = translate("handover", "ratio", measure=translate("handover", "coughs"), ratio=3)
    expect(page.locator("#handover p")).to_contain_text(change)
    expect(page.locator(".comparison")).to_contain_text("14")
    tops = [
        page.locator(f"#{name}").bounding_box()["y"] for name in ("handover", "log", "timeline")
    ]
    assert tops == sorted(tops)
    page.screenshot(path=tmp_path / "bed.png")

    page.click("#response-report")
    with page.expect_popup() as popup:
        click_button(page, translate("page_history", "open"))
    report = popup.value
    expect(report.locator("#by-bed tbody th")).to_have_text(BEDS)
    expect(report.locator("#unanswered tbody tr")).to_contain_text(["Room 7"])
    expect(report.locator("#downtime tr", has_text="Room 10")).to_contain_text(
        re.compile(r"4\d min")
    )
    expected = translate("report", "without_consent", beds=BED_WITHOUT_CONSENT)
    expect(report.locator("#without-consent")).to_have_text(expected)
    report.screenshot(path=tmp_path / "responses.png", full_page=True)
    assert not has_horizontal_overflow(report)
    report.close()

    page.goto(summary_url)
    expect(page.locator("summary .name")).to_have_text(WORST_FIRST)
    page.screenshot(path=tmp_path / "summary.png", full_page=True)
    assert not has_horizontal_overflow(page)
    pdf = page.pdf(format="Letter", path=tmp_path / "summary.pdf")
    (sheet,) = PdfReader(io.BytesIO(pdf)).pages
    assert all(bed in sheet.extract_text() for bed in BEDS)
    page.click("summary")
    expect(page.get_by_role("heading", name=WORST_FIRST[0])).to_be_visible()
