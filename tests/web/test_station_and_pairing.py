"""History on a station's page, device pairing, and cross-origin access."""

import csv
import re

from playwright.sync_api import expect

from streamer import get_version
from streamer.system.authority import SECRET_FILE, Authority
from streamer.system.tls import create_client_context, read_authority_der
from tests.support.servers import Client, run_tonewatch
from tests.web.pages import (
    PHONE,
    click_button,
    get_axe_violations,
    has_horizontal_overflow,
    open_view,
    write_history_with_open_alert,
)


def create_pairing_link(server, *options):
    stdout = run_tonewatch(
        "pair", "--data-dir", server.directory, "--host", "127.0.0.1", *options
    ).stdout
    return re.search(r"http\S+", stdout)[0]


def test_station_shows_monitor_history_or_the_reason_it_is_unavailable(
    serve, broker, talk_file, open_page, tmp_path
):
    write_history_with_open_alert(tmp_path / "1")
    options = "--input", talk_file, "--mqtt", broker.url, "--bed"
    first_monitor, _ = (serve(*options, f"Bay {number}", subdirectory=number) for number in "12")
    station = serve("--mqtt", broker.url, command="station", subdirectory="station")
    for bed in "Bay 1", "Bay 2":
        station.connect_client().wait_for("estimate", bed=bed)
    page = open_page(station.url, **PHONE)
    open_view(page, "settings")
    expect(page.locator("#monitor-list li")).to_contain_text([get_version(), "As the station's"])
    assert (get_axe_violations(page), has_horizontal_overflow(page)) == ([], False)
    page.evaluate("location.hash = 'bed=Bay+1&view=history'")
    expect(page.locator("#log")).to_contain_text("Distress")
    expect(page.locator("#shift-summary")).to_be_visible()
    first_monitor.kill()
    expect(page.locator("#history-error")).to_contain_text("'Bay 1' is out of reach")
    expect(page.locator("#timeline-title")).to_contain_text("minute")
    summary_page = open_page(f"{station.url}/report?bed=Bay+1", locale="pt", **PHONE)
    expect(summary_page.locator("h1")).to_have_text("O resumo não está disponível")
    page.click("#back-to-ward")
    expect(page.locator("#handover a")).to_have_count(2)
    open_view(page, "now")
    page.click("#ward-export")
    with page.expect_download() as download:
        click_button(page, "CSV")
    name_pattern = r"tonewatch-ward-incomplete-data-[\d_-]{15}-to-[\d_-]{15}\.csv"
    assert re.fullmatch(name_pattern, download.value.suggested_filename)
    with download.value.path().open(encoding="utf-8-sig") as file:
        assert {row["bed"] for row in csv.DictReader(file)} == {"Bay 2"}
    expect(page.locator("#toast")).to_contain_text("could not be asked: Bay 1")
    page.click("#ward-export")
    with page.expect_download() as download:
        click_button(page, "Spreadsheet")
    spreadsheet_text = download.value.path().read_text("utf-8")
    assert spreadsheet_text.count("\ufeff") == 1 and "Bay 2" in spreadsheet_text
    page.goto(f"{station.url}/{page.get_attribute('#ward-summary', 'href')}")
    expect(page.locator(".missing")).to_contain_text("Bay 1")
    assert (get_axe_violations(page), has_horizontal_overflow(page)) == ([], False)


def test_pairing_offers_the_ca_certificate_and_a_pasted_link_signs_in(serve, open_page):
    server = serve("--no-microphone", "--host", "0.0.0.0", settings='tls = "auto"')
    link, options = create_pairing_link(server), PHONE | {"ignore_https_errors": True}
    page = open_page(link, **options)
    expect(page.locator("main")).to_contain_text(
        Authority.load_or_create(server.directory).fingerprint
    )
    assert (get_axe_violations(page), has_horizontal_overflow(page)) == ([], False)
    with page.expect_download() as download:
        page.click("text=Download the certificate")
    assert download.value.path().read_bytes() == read_authority_der(server.directory)
    page.click("a:text('Open Tonewatch')")
    expect(page.locator("#state")).to_have_text("Connected")

    second_page = open_page(f"https://127.0.0.1:{server.port}/", **options)
    expect(second_page.get_by_role("alert")).to_be_hidden()
    second_page.fill("#link", link[:-1])
    click_button(second_page, "Sign in")
    expect(second_page.get_by_role("alert")).to_contain_text("not valid")
    assert (get_axe_violations(second_page), has_horizontal_overflow(second_page)) == ([], False)
    second_page.fill("#link", f" {link[:50]} {link[50:]}")
    click_button(second_page, "Sign in")
    expect(second_page.locator("#state")).to_have_text("Connected")

    token = link.partition("=")[2]
    client = Client(
        f"wss://127.0.0.1:{server.port}/ws?token={token}",
        ssl=create_client_context(server.directory / "authority.pem"),
    )
    (server.directory / SECRET_FILE).write_text("damaged")
    assert "certificate cannot be kept" in (notice := client.wait_for("notice"))["notice"]
    assert [problem["code"] for problem in notice["problems"]] == ["certificate"]
    client.socket.close()
    server.kill()
    assert create_pairing_link(server).startswith("https://")


def test_documented_cross_origin_example_needs_a_token_and_an_allowed_origin(
    serve, mock_server, talk_file, open_page, pytestconfig
):
    origin = re.match(r"http://[^/]+", mock_server.url)[0]
    settings = f'allowed_origins = ["{origin.upper()}/any/page"]'
    server = serve("--input", talk_file, "--host", "0.0.0.0", settings=settings)
    routes_doc = (pytestconfig.rootpath / "docs/routes.md").read_text()
    example = re.search(r"```js\n(.*?)```", routes_doc, re.S)[1]
    example = example.replace("https://room4.local:8765", server.url)
    page = open_page(link := create_pairing_link(server, "--view"))  # Sets the cookie.
    fetch_status_script = (
        f"fetch('{server.url}/whoami', {{credentials: 'omit'}}).then(r => r.status, () => 0)"
    )
    can_connect_script = """address => new Promise((done) => Object.assign(new WebSocket(address),
        { onopen: () => done(true), onerror: () => done(false) }))"""
    page.goto(origin)
    example_script = (
        f"async () => {{ {example}; return [chart, await new Promise(d => socket.onmessage = d)"
    )
    example_script += ".then(event => JSON.parse(event.data).role)] }"
    chart, role = page.evaluate(example_script.replace("TOKEN", token := link.partition("=")[2]))
    assert (chart[:20].strip()[:4], role) == ("<svg", "view")
    assert (
        page.evaluate(fetch_status_script),
        page.evaluate(can_connect_script, f"{server.ws}/ws"),
    ) == (401, False)
    page.goto(origin.replace("127.0.0.1", "localhost"))
    assert (
        page.evaluate(fetch_status_script),
        page.evaluate(can_connect_script, f"{server.ws}/ws?token={token}"),
    ) == (
        0,
        False,
    )
