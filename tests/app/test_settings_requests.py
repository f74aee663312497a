"""The Settings requests for streams and devices, and the changes that are refused."""

import json
import shutil

from streamer.server.tokens import (
    CONTROL,
    VIEW,
    grant_token,
    load_tokens,
    read_tokens,
    remove_revoked,
    replace_shared_token,
)
from tests.app.test_settings_controller import get_settings, send_request
from tests.support.ntfy import format_contact_toml
from tests.support.servers import get_free_port


def test_stream_password_reaches_only_the_settings_file(serve):
    server = serve("--no-microphone", settings="# Upstairs\n")
    (file := server.directory / "settings.toml").chmod(0o644)
    client, host = server.connect_client(), f"127.0.0.1:{get_free_port()}"
    for url in "file:///a/hunter2", "/a/hunter2", f"rtsp://ann:hunter2/x@{host}", "rtsp://", 4:
        error = send_request(client, "set_input", name="Room 4", values={"input": url})
        assert error["code"] == "bad_input"
    url = f"rtsp://ann:hunter2@{host}/hunter2?password=hunter2"
    assert (
        send_request(client, "set_input", name="Room 4", values={"input": url})["type"] == "reply"
    )
    assert url in file.read_text() and not file.stat().st_mode & 0o007
    assert (settings := get_settings(server))["inputs"] == {"Room 4": f"rtsp://{host}"}
    send_request(client, "set_input", name="room 4", values={"input": None})
    assert get_settings(server)["inputs"] == {}
    server.stop()
    assert "hunter2" not in json.dumps([client.messages, settings])
    assert not any(b"hunter2" in p.read_bytes() for p in server.directory.rglob("*") if p.is_file())


def test_shared_topic_and_all_day_visit_are_refused(serve, talk_file):
    host = f"127.0.0.1:{get_free_port()}"
    contacts = [format_contact_toml(name, f"ntfy://{host}/{name}") for name in ("Ann", "Bo")]
    server = serve("--input", talk_file, settings=(text := "".join(contacts)))
    client, same_url = server.connect_client(), {"url": f"ntfy://user:word@{host}/Ann/"}
    for kind, name in ("add_contact", "Cy"), ("change_contact", "Bo"):
        error = send_request(client, kind, name=name, values=same_url)
        assert (error["code"], error["values"]) == ("same_address", {"name": "Ann"})
    for hours in ["00:00-12:00", "12:01-23:59"], ["20:00-02:00", "01:00-08:01"], ["06:00-19:00"]:
        error = send_request(client, "set_rules", values={"visitors_hours": hours})
        assert (error["code"], error["values"]) == ("long_hours", {"most": "12"})
    error = send_request(client, "set_input", name="local", values={"input": f"rtsp://{host}"})
    assert error["code"] == "fixed"
    assert (server.directory / "settings.toml").read_text() == text
    assert send_request(client, "change_contact", name="Ann", values=same_url)["type"] == "reply"
    client.send("set_sensitivity", sensitivity="high")
    client.wait_for("status", sensitivity="high")


def test_device_with_the_shared_token_is_listed_and_can_be_revoked(serve):
    server = serve("--no-microphone", "--host", "0.0.0.0")
    before, named = read_tokens(server.directory), grant_token(server.directory, "Ann", CONTROL)
    first_phone, client = (
        server.connect_client(f"/ws?token={token}") for token in (before.control, named.token)
    )
    assert get_settings(server, Authorization=f"Bearer {named.token}")["devices"] == [
        {"name": None, "role": "control", "shared": True},
        {"name": None, "role": "view", "shared": True},
        {"name": "Ann", "role": "control"},
    ]
    send_request(client, "revoke", values={"shared": "control"})
    first_phone.wait_for("signed_out")
    tokens = before.control, before.view, named.token
    assert [server.get(f"/whoami?token={token}")[0] for token in tokens] == [401, 200, 200]


def test_changes_from_a_stale_page_keep_what_was_edited_by_hand(serve, talk_file):
    text = format_contact_toml(
        "Ann", f"ntfy://127.0.0.1:{get_free_port()}/a", hours=["01:00-02:00"]
    )
    text += '[beds.local]\nvoice_hours = [\n  "1:00-2:00",  # Night\n  "03:00-04:00",\n]\n'
    server = serve("--input", talk_file, settings=text)
    client, file = server.connect_client(), server.directory / "settings.toml"
    file.write_text(text.replace("\n]", '\n  "05:00-06:00",  # By hand\n]'))
    send_request(client, "set_rules", values={"voice_hours": ["01:00-02:00", "07:00-08:00"]})
    items = '  "1:00-2:00",  # Night\n  "05:00-06:00",  # By hand\n  "07:00-08:00",\n]\n'
    assert file.read_text().endswith(f"voice_hours = [\n{items}")
    text = file.read_text().replace("after_seconds = 0", "after_seconds = 60")
    file.write_text(text := text.replace('["01:00-02:00"]', '["01:00-02:00", "09:00-10:00"]'))
    form = {"name": "Anne", "after_seconds": 0, "hours": ["01:00-02:00"], "beds": None}
    send_request(client, "change_contact", name="Ann", values=form)
    assert file.read_text() == text.replace('"Ann"', '"Anne"')


def test_restore_does_not_bring_back_a_revoked_shared_token(tmp_path):
    (data := tmp_path / "data").mkdir()
    before, named = load_tokens(data), grant_token(data, "Ann", CONTROL)
    staging = shutil.copytree(data, tmp_path / "staging")
    replace_shared_token(data, VIEW)
    remove_revoked(staging, data)
    restored = read_tokens(staging)
    assert (restored.control, restored.named[0].token) == (before.control, named.token)
    assert before.view != restored.view == read_tokens(data).view
