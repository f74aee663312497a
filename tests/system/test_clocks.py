"""Whether the time of day is trusted, with temporary files in place of sysfs."""

import time

import pytest

from streamer.config.hours import parse_hours
from streamer.domain.clock import Clock
from streamer.domain.schedule import describe_monitoring
from streamer.system import clocks
from streamer.system.systemd import render_unit
from tests.notifications.test_duty import format_hours

PI_MODEL = "Raspberry Pi 4 Model B Rev 1.4\0"


@pytest.fixture(autouse=True)
def patch_sysfs(tmp_path, monkeypatch):
    monkeypatch.setattr(clocks, "_MODEL_PATH", tmp_path / "model")
    monkeypatch.setattr(clocks, "_RTC_TIME_PATH", tmp_path / "rtc")


@pytest.mark.parametrize(
    ("model", "is_synchronized", "rtc_offset_seconds", "expected_trust"),
    [
        (None, False, None, True),
        ("linux,dummy-virt", False, None, True),
        (PI_MODEL, False, None, False),
        (PI_MODEL, True, None, True),
        (PI_MODEL, False, 0, True),
        (PI_MODEL, False, -1_700_000_000, False),
    ],
)
def test_monitoring_hours_apply_only_with_a_trusted_clock(
    tmp_path, monkeypatch, model, is_synchronized, rtc_offset_seconds, expected_trust
):
    monkeypatch.setattr(clocks, "_is_kernel_synchronized", lambda: is_synchronized)
    if model:
        (tmp_path / "model").write_text(model)
    if rtc_offset_seconds is not None:
        (tmp_path / "rtc").write_text(f"{int(time.time()) + rtc_offset_seconds}\n")
    schedule = describe_monitoring(parse_hours("", format_hours(2, 4), 24), clock := Clock())
    assert clock.is_wall_time_set == (schedule.resumes is not None) == expected_trust


def test_a_synchronized_clock_stays_trusted(tmp_path, monkeypatch):
    (tmp_path / "model").write_text(PI_MODEL)
    monkeypatch.setattr(clocks, "_is_kernel_synchronized", iter([False, True, False]).__next__)
    clock = Clock()
    assert [clock.is_wall_time_set for _ in range(3)] == [False, True, True]


def test_the_unit_allows_reading_the_synchronization_state():
    unit = render_unit("bedside")
    assert "clock_adjtime" in unit and "ProtectClock" not in unit
    assert "CapabilityBoundingSet=\n" in unit
