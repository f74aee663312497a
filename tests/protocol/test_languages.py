import json
import re

import pytest

from streamer.bundled import get_bundled_path
from streamer.protocol.catalogue import select_language


def read_placeholders(path):
    sections = json.loads(path.read_bytes())
    return {
        (section, code): set(re.findall(r"\{\w+\}", text))
        for section, texts in sections.items()
        for code, text in texts.items()
    }


@pytest.mark.parametrize(
    "path", sorted(get_bundled_path("web").glob("??.json")), ids=lambda path: path.stem
)
def test_every_language_has_the_same_keys_and_placeholders(path):
    assert read_placeholders(path) == read_placeholders(get_bundled_path("web") / "en.json")


def test_first_preference_with_a_catalogue_is_selected():
    assert select_language("", "sw", " pt_BR", "en") == "pt"
    assert select_language("manifest", "../en") == "en"
