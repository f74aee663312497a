"""On generated files, an edit changes only the lines that it names, and moves no comment."""

import itertools
import re
from functools import partial

from hypothesis import given, settings
from hypothesis import strategies as st

from streamer.config import editing
from tests.config.test_editing import create_rename

CONTACTS, BEDS = ("Ann", "Bob", "Cy"), ("4", "Zé")
RANGES = ("1:00-2:00", "03:00-04:00", "05:00 - 06:00")
NEW_RANGE = "07:00-08:00"


@st.composite
def settings_texts(draw):
    """Each comment is unique, and names the section that it belongs to."""
    numbers = itertools.count()

    def maybe_comment(owner, template):
        return template.format(f"# <{owner}> {next(numbers)}") * draw(st.booleans())

    def format_line(owner, text):
        return maybe_comment(owner, "{}\n") + text + maybe_comment(owner, "  {}") + "\n"

    def format_section(owner, header, *lines, hours_key):
        items = "".join(format_line(f"{owner} {item}", f'  "{item}",') for item in RANGES)
        inline = format_line(owner, f"{hours_key} = {list(RANGES)}")
        hours = draw(st.sampled_from([f"{hours_key} = [\n{items}]\n", inline]))
        body = "".join(format_line(owner, line) for line in (header, *lines)) + hours
        return draw(st.sampled_from(["", "\n"])) + body

    contacts = [
        format_section(
            name, "[[contacts]]", f"name = '{name}'", f"url = '{name}'", hours_key="hours"
        )
        for name in CONTACTS
    ]
    beds = [
        format_section(name, header, hours_key="voice_hours")
        for name, header in zip(BEDS, ("[beds.4]", "[ beds . 'Zé' ]"), strict=True)
    ]
    sections = draw(st.sampled_from([contacts + beds, beds + contacts]))
    return format_line("top", "bed = '4'") + "".join(sections)


def get_comment_sections(text):
    """Return the section of each comment. One on its own line belongs to the line below it."""
    sections, pending, current = {}, [], ["top"]
    for line in text.splitlines():
        if re.match(r"\[", line):
            current = [re.sub(r"\s*#.*", "", line)]
        if line.startswith("name"):
            current[0] = re.sub(r"\s*#.*", "", line)
        pending += re.findall("#.*", line)
        if line.strip() and not line.startswith("#"):
            sections |= dict.fromkeys(pending, current)
            pending = []
    return sections | dict.fromkeys(pending, current)


def apply_edit(directory, text, *edits):
    (directory / "settings.toml").write_text(text)
    return editing.SettingsFile(None, {}, directory).create_draft(*edits)


ADDITIONS = [
    partial(editing.add_contact, values={"name": "Di", "url": "Di"}),
    partial(editing.set_values, values={"device": "USB"}),
    partial(editing.set_bed_values, bed="New", values={"alert_noise": True}),
    *(partial(editing.set_bed_values, bed=bed, values={"alert_noise": True}) for bed in BEDS),
    *(partial(editing.change_contact, name=name, values={"beds": ["4"]}) for name in CONTACTS),
    *(partial(editing.move_contact, name=name, new_index=i) for name in CONTACTS for i in (0, 2)),
]


@settings(max_examples=40)
@given(settings_texts(), st.sampled_from(ADDITIONS))
def test_addition_or_move_keeps_every_line_and_each_comment_in_its_section(
    tmp_path_factory, text, edit
):
    draft = apply_edit(tmp_path_factory.mktemp("edit"), text, edit)
    assert set(text.splitlines()) - {""} <= set(draft.text.splitlines())
    assert get_comment_sections(draft.text) == get_comment_sections(text)


@settings(max_examples=40)
@given(settings_texts(), st.sampled_from(RANGES))
def test_changing_hours_keeps_the_other_items_and_their_comments(tmp_path_factory, text, removed):
    hours = [item.replace(" ", "").zfill(10) for item in RANGES if item != removed] + [NEW_RANGE]
    edit = partial(editing.set_bed_values, bed="4", values={"voice_hours": hours})
    draft = apply_edit(tmp_path_factory.mktemp("edit"), text, edit)
    changed_lines = set(text.splitlines()) - set(draft.text.splitlines())
    assert all(removed in line and not line.startswith("#") for line in changed_lines)
    assert get_comment_sections(draft.text).items() <= get_comment_sections(text).items()
    assert len(draft.after.get_bed_settings("4").voice_hours) == 3 and NEW_RANGE in draft.text


@settings(max_examples=15)
@given(settings_texts())
def test_renaming_a_bed_changes_only_its_name(tmp_path_factory, text):
    text += "# [beds.4] is upstairs\n"
    draft = apply_edit(tmp_path_factory.mktemp("edit"), text, *create_rename("4", "Room 4"))
    expected = text.replace("\n[beds.4]", '\n[beds."Room 4"]').replace("'4'", "'Room 4'")
    assert draft.text == expected
