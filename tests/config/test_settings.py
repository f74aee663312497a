import json
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from streamer.config.settings import DECLARATIONS, KEYS, load_settings
from streamer.errors import TonewatchError


def load_text(tmp_path, text, **flags):
    (path := tmp_path / "ward.toml").write_bytes(text.encode() if isinstance(text, str) else text)
    return load_settings(path, flags, Path("data"))


def test_flags_override_the_file(tmp_path):
    loaded = load_text(tmp_path, 'bed = "4"\nport = 9000\nmodel = "site"', port=9001, bed=None)
    assert (loaded.bed, loaded.port, loaded.model) == ("4", 9001, tmp_path / "site")


def test_bom_line_endings_and_key_spelling_are_normalized(tmp_path):
    saved = '\ufeffBed = 4\r\n\r\nSENSITIVITY = "High"\r\nretention-days = 7\r\n'
    assert load_text(tmp_path, saved) == load_text(
        tmp_path, 'bed = "4"\nsensitivity = "high"\nretention_days = 7'
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('sensitivty = "high"', "unknown key 'sensitivty'; is it sensitivity"),
        ('port = "eighty"', "port must be a number"),
        ("retention_days = nan", "retention_days must be a number"),
        ("bed = Room 4", "line 1"),
        ('webhook_url = "file:///etc/passwd"', "must be a URL"),
        ('bed = "a"\nBed = "b"', "twice"),
        ('bed = "Zoë"'.encode("utf-16"), "save it as UTF-8"),
    ],
)
def test_invalid_setting_is_reported_with_its_file(tmp_path, text, cause):
    with pytest.raises(TonewatchError, match=rf"ward\.toml: .*{cause}"):
        load_text(tmp_path, text)


def test_secret_appears_in_no_error_or_repr(tmp_path):
    for key in (key for key in KEYS if DECLARATIONS[key].is_secret):
        scheme = DECLARATIONS[key].schemes[0]
        assert "hunter2" not in repr(load_text(tmp_path, f'{key} = "{scheme}://a:hunter2@host"'))
        with pytest.raises(TonewatchError) as error_info:
            load_text(tmp_path, f'{key} = "ftp://a:hunter2@host"')
        assert "hunter2" not in str(error_info.value)


def test_manual_lists_every_setting(pytestconfig):
    manual = (pytestconfig.rootpath / "docs/using.md").read_text()
    assert [key for key in KEYS if f"`{key}`" not in manual] == []


VALUES = st.one_of(st.text(), st.integers(), st.floats(), st.booleans(), st.lists(st.integers()))
LINES = st.builds(lambda key, value: f"{key} = {json.dumps(value)}", st.sampled_from(KEYS), VALUES)


@settings(max_examples=400, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.one_of(st.binary(), st.lists(LINES, max_size=3).map("\n".join)))
def test_any_file_is_loaded_or_rejected_with_its_name(tmp_path, text):
    try:
        assert 0 <= load_text(tmp_path, text).port <= 65535
    except TonewatchError as error:
        assert "ward.toml" in str(error) or "tls_cert" in str(error)


@pytest.mark.parametrize("name", ["settings.toml.txt", "Settings.toml", "SETTINGS.TOML.TXT"])
def test_misnamed_settings_file_is_used_or_ignored_with_a_warning(tmp_path, caplog, name):
    (tmp_path / name).write_text('bed = "misnamed"')
    assert load_settings(None, {}, tmp_path).bed == "misnamed"
    assert f"{name} is used as settings.toml" in caplog.text
    (tmp_path / "settings.toml").write_text('bed = "proper"')
    assert load_settings(None, {}, tmp_path).bed == "proper"
    assert f"{name} is ignored" in caplog.text


ANN = '[[contacts]]\nname = "Ann"\nurl = "pover://hunter2@x"\n'


def test_contacts_keep_their_order_and_hide_their_urls(tmp_path):
    second = '[[contacts]]\nName = " Zoë "\nurl = "x"\nafter-seconds = 120\nlanguage = "pt_BR"'
    loaded = load_text(tmp_path, ANN + second)
    assert [(c.name, c.after_seconds, c.language) for c in loaded.contacts] == [
        ("Ann", 0, None),
        ("Zoë", 120, "pt-br"),
    ]
    assert "hunter2" not in repr(loaded)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (ANN + ANN, "contact 2: another contact is named 'Ann'"),
        (ANN + "port = 1", "port must stand above"),
        (ANN + "after_second = 1", "is it after_seconds"),
        (ANN + "after_seconds = -1", "from 0 to"),
        ('[contacts]\nname = "Ann"', "must begin with"),
        ('[[contacts]]\nurl = "hunter2"', "needs a name"),
        ('language = "../en"', "a code such as"),
    ],
)
def test_invalid_contact_is_rejected_with_the_cause(tmp_path, text, cause):
    with pytest.raises(TonewatchError, match=cause) as error_info:
        load_text(tmp_path, text)
    assert "hunter2" not in str(error_info.value)
