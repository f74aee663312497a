"""Every refusal that the page can receive has a catalogue entry."""

import re

from streamer.protocol.catalogue import load_catalogue
from tests.app.test_settings_controller import send_request
from tests.support.ntfy import format_contact_toml
from tests.support.servers import get_free_port


def test_every_refusal_code_in_the_source_is_in_the_catalogue(pytestconfig):
    source = "".join(path.read_text() for path in pytestconfig.rootpath.glob("streamer/**/*.py"))
    codes = set(re.findall(r'Refusal\(\s*"(\w+)"', source))
    assert "no_bed" in codes and codes <= load_catalogue()["refusals"].keys()


def test_refusals_reachable_from_the_page_have_a_code_and_values(serve, talk_file):
    unreachable_url = f"ntfy://127.0.0.1:{get_free_port()}/ward"
    server = serve(
        "--input",
        talk_file,
        "--sensitivity",
        "low",
        settings=format_contact_toml("Ann", unreachable_url),
    )
    client = server.connect_client()

    def assert_refused(code, kind, **fields):
        error = send_request(client, kind, **fields)
        placeholders = set(re.findall(r"\{(\w+)\}", load_catalogue()["refusals"][code]))
        names = error.get("values", {}).keys()
        assert error.get("code") == code and placeholders <= names, error
        assert ("error" in names) == ("detail_code" in names)

    assert_refused("no_open_alert", "acknowledge", bed="local", id="gone")
    assert_refused("no_alert", "verdict", bed="local", id="gone", verdict="needed")
    assert_refused("missed_time", "missed_event", time="2001-01-01T00:00:00Z")
    assert_refused("not_moved", "accept_microphone")
    assert_refused("still_heard", "remove_bed")
    assert_refused("fixed", "set_rules", values={"sensitivity": "high"})
    assert_refused("bad_name", "set_monitor", values={"bed": "a\tb\0"})
    assert_refused("without_microphone", "set_monitor", values={"device": None})
    assert_refused("bad_name", "add_contact", name="\0", values={"url": unreachable_url})
    assert_refused(
        "bad_address", "add_contact", name="Bob", values={"url": "https://ntfy.example/ward"}
    )
    assert_refused("contact_failed", "test_contact", contact="Ann")
    assert_refused("no_contact", "test_contact", contact="Bob")
    assert_refused("no_contact", "show_contact", name="Bob")
    assert_refused("not_on_network", "pair", name="Bob", values={"role": "view"})
    assert server.connect_sender("local").wait_for("error")["code"] == "own_input"
    assert server.get("/timeline?bed=B&language=pt")[1] == "Não há leito com o nome 'B'.\n"
    (server.directory / "settings.toml").write_text("port =")
    assert_refused("settings_mistake", "set_rules", values={"alert_noise": True})
