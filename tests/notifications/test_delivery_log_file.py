"""Commit 4c1e6c1 wrote `golden/deliveries.json`."""

import asyncio
import json
import shutil
from pathlib import Path

import pytest

from streamer.config.settings import Contact
from streamer.domain.clock import RecordingClock
from streamer.notifications.delivery_log import DeliveryLog
from streamer.notifications.delivery_log_file import FILE_NAME, DeliveryLogFile
from tests.support.notifications import make_alert

GOLDEN_PATH = Path(__file__).with_name("golden") / FILE_NAME


def select_keys(value, template):
    """Return `value` with only the keys that `template` has, at every depth."""
    if isinstance(template, dict):
        return {key: select_keys(value[key], item) for key, item in template.items()}
    if isinstance(template, list):
        return [select_keys(*pair) for pair in zip(value, template, strict=True)]
    return value


def test_a_released_file_is_saved_again_with_the_same_keys_and_values(tmp_path):
    snapshot = DeliveryLogFile(GOLDEN_PATH.parent).load_snapshot()
    log = DeliveryLog(snapshot, RecordingClock())
    assert asyncio.run(
        DeliveryLogFile(tmp_path).save_snapshot(log.create_snapshot(), snapshot.clock)
    )
    saved = json.loads((tmp_path / FILE_NAME).read_bytes())
    assert select_keys(saved, golden := json.loads(GOLDEN_PATH.read_bytes())) == golden


def test_a_button_that_the_release_sent_still_acknowledges():
    log = DeliveryLog(DeliveryLogFile(GOLDEN_PATH.parent).load_snapshot(), RecordingClock())
    log.apply_alert(make_alert("a"))
    log.apply_reply(Contact(name="B", url=""), "wqYwaMr6jTVgDfBs")
    assert [(item.id, item.pressed_by) for item in log.get_pressed_occurrences()] == [("a", "B")]


@pytest.mark.parametrize(
    ("old", "new"),
    [(b"Room", b"R\xffom"), (b'"tried"', b'"trued"'), (b":60.0", b':"x"'), (b"}", b"")],
)
def test_a_corrupt_file_loads_as_empty_with_a_warning(tmp_path, caplog, old, new):
    path = Path(shutil.copy(GOLDEN_PATH, tmp_path))
    path.write_bytes(path.read_bytes().replace(old, new))
    assert DeliveryLogFile(tmp_path).load_snapshot().deliveries == ()
    assert "cannot be read" in caplog.text
