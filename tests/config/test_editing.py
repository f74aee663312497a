"""An edit preserves everything else in a handwritten settings file."""

import codecs
import os
import re
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamer.config import editing
from streamer.config.editing import SettingsFile
from streamer.errors import TonewatchError
from streamer.text import normalize_name
from tests.support.disks import SmallDisk

HANDWRITTEN = """\
# Upstairs
Bed = 'Zé'   # as on the door

[[contacts]]
name = "Ann"
url = "ntfy://127.0.0.1/a"

# Bob works nights
[[contacts]]
Name = "Bob"
url = "ntfy://127.0.0.1/b"

# He is hard to hear
[beds."Zé"]
Sensitivity = "high"  # since March
"""
LAYOUTS = [
    "",
    "# only a comment",
    HANDWRITTEN,
    'contacts = []\nbeds."Zé".sensitivity = "high"',
    'contacts = [{name = "Ann", url = "x"}] # one\nbeds = {"Zé" = {alert-noise = true}}',
    '[beds.other]\nsensitivity = "high"\n[[contacts]]\nname = "Ann"\nurl = "x"\n[beds."Zé"]\n',
]
SET_LOW_SENSITIVITY = partial(editing.set_bed_values, bed="Zé", values={"sensitivity": "low"})


def apply_and_load(directory, *edits):
    file = SettingsFile(None, {}, directory)
    file.create_draft(*edits).save()
    return file.load()


def create_rename(old_name, new_name):
    names = dict(old_name=old_name, new_name=new_name)
    return partial(editing.rename_primary_bed, **names), partial(editing.rename_bed_table, **names)


@pytest.fixture
def path(tmp_path):
    (path := tmp_path / "settings.toml").write_text(HANDWRITTEN)
    return path


@pytest.mark.parametrize("bom", [b"", codecs.BOM_UTF8])
@pytest.mark.parametrize("line_ending", ["\n", "\r\n"])
def test_edit_preserves_bom_line_endings_symlink_and_mode(path, bom, line_ending):
    path.rename(target := path.with_name("kept-elsewhere"))
    path.symlink_to(target)
    target.write_bytes(before := bom + HANDWRITTEN.replace("\n", line_ending).encode())
    target.chmod(0o640)
    apply_and_load(path.parent, SET_LOW_SENSITIVITY)
    assert target.read_bytes() == before.replace(b'"high"', b'"low"')
    assert path.is_symlink() and target.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize("text", LAYOUTS)
def test_every_edit_works_on_every_layout_and_keeps_comments(path, text):
    path.write_text(text)
    for edit in (
        SET_LOW_SENSITIVITY,
        partial(editing.set_bed_values, bed="Zé", values={"voice_hours": ["22:00-06:00"]}),
        partial(editing.add_contact, values={"name": "Cy", "url": "y"}),
        partial(editing.add_contact, values={"name": "Di", "url": "z"}),
        partial(editing.change_contact, name="Di", values={"after_seconds": 60}),
        partial(editing.remove_contact, name="Cy"),
        create_rename("Zé", "Room 4"),
        partial(editing.set_values, values={"device": "USB"}),
    ):
        settings = apply_and_load(path.parent, *edit if isinstance(edit, tuple) else [edit])
    assert (settings.bed, settings.device) == ("Room 4", "USB")
    assert settings.get_bed_settings("Room 4").sensitivity == "low"
    assert settings.get_bed_settings("Zé").sensitivity == "normal"
    assert (settings.contacts[-1].name, settings.contacts[-1].after_seconds) == ("Di", 60)
    for contact in settings.contacts:
        settings = apply_and_load(path.parent, partial(editing.remove_contact, name=contact.name))
    assert settings.contacts == ()
    assert sorted(re.findall("#.*", path.read_text())) == sorted(re.findall("#.*", text))


@given(st.text(st.sampled_from("aé \"'\\#[].=😀"), min_size=1, max_size=12).filter(str.strip))
def test_bed_name_is_escaped(tmp_path_factory, name):
    directory, name = tmp_path_factory.mktemp("names"), normalize_name(name)
    (directory / "settings.toml").write_text(HANDWRITTEN)
    settings = apply_and_load(directory, *create_rename("Zé", name))
    assert (settings.bed, settings.get_bed_settings(name).sensitivity) == (name, "high")


def test_rename_onto_an_existing_table_is_rejected(path):
    with pytest.raises(TonewatchError, match="other rules"):
        apply_and_load(path.parent, *create_rename("local", "Zé"))


def test_read_only_or_invalid_file_is_not_modified(path):
    path.chmod(0o444)
    with pytest.raises(TonewatchError, match="read-only"):
        apply_and_load(path.parent, SET_LOW_SENSITIVITY)
    path.chmod(0o644)
    path.write_text(text := "sensitivty = 1\n" + HANDWRITTEN)
    with pytest.raises(TonewatchError, match="sensitivty"):
        apply_and_load(path.parent, SET_LOW_SENSITIVITY)
    assert path.read_text() == text


def test_full_disk_leaves_the_file_unchanged(tmp_path):
    disk = SmallDisk(tmp_path / "disk")
    try:
        (path := disk.path / "settings.toml").write_text(HANDWRITTEN)
        disk.fill()
        with pytest.raises(TonewatchError, match=r"nothing was changed.*No space"):
            apply_and_load(disk.path, SET_LOW_SENSITIVITY)
        assert path.read_text() == HANDWRITTEN
        assert sorted(os.listdir(disk.path)) == ["filler", "settings.toml"]
    finally:
        disk.unmount()


@pytest.mark.parametrize(
    "text",
    [
        '# Staff\n[[contacts]]\nname = "Ann"  # Days\nurl = "a"\nbeds = [4]\n\n'
        '[[contacts]]\nname = "Bob"\nurl = "b"\n\n# Rules\n[beds.4]\nalert_noise = true\n',
        'contacts = [{name = "Ann", url = "a", beds = [4]}, {name = "Bob", url = "b"}]  # Staff\n',
    ],
)
def test_moving_a_contact_keeps_its_keys_and_every_comment(tmp_path, text):
    (tmp_path / "settings.toml").write_text(text)
    file = editing.SettingsFile(None, {}, tmp_path)
    draft = file.create_draft(lambda document: editing.move_contact(document, "Bob", 0))
    assert draft.after.contacts == draft.before.contacts[::-1]
    assert all(comment in draft.text for comment in re.findall("#.*", text))
