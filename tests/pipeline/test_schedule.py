import time
from datetime import datetime

import pytest

from streamer.config.hours import find_span, parse_hours
from streamer.config.settings import load_settings
from streamer.errors import TonewatchError
from tests.support.estimates import CHAT, DEAD, SCREAM
from tests.support.night import play_segments
from tests.support.segments import create_pause
from tests.support.simulated import FakeSystemClocks, SimulatedMonitor


@pytest.fixture(autouse=True)
def use_lisbon_time_zone():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "WET0WEST,M3.5.0/1,M10.5.0")
        time.tzset()
        yield
    time.tzset()


def parse_date(text):
    return datetime.fromisoformat(f"2027-{text}").timestamp()


def set_time_and_get_visit_end(monitor, text):
    monitor.system_clocks.true_time = parse_date(text) - monitor.system_clocks.error
    return monitor.advance_time(1).feed_audio(1).status.visitors_until


@pytest.mark.parametrize(("night", "hours"), [("01-16", 9), ("03-27", 8), ("10-30", 10)])
def test_hours_cross_midnight_and_follow_daylight_saving(night, hours):
    ranges, start = parse_hours("key", "22:00-7:00", 12), parse_date(f"{night}T22:00")
    spans = [find_span(ranges, start + 1800 * step) for step in range(-1, 2 * hours + 1)]
    assert spans[0] is spans[-1] is None
    assert {(span.start, span.end) for span in spans[1:-1]} == {(start, start + 3600 * hours)}


@pytest.mark.parametrize("reboot", [False, True])
def test_manual_end_lasts_for_the_rest_of_the_scheduled_hours(monitor, reboot):
    assert set_time_and_get_visit_end(monitor, "01-16T23:00") is None
    monitor.configure(visitors_hours="22:00-01:00")
    assert monitor.status.visitors_until == pytest.approx(parse_date("01-17T01:00"), abs=0.01)
    assert monitor.restart(kill=True, reboot=reboot).feed_audio(1).status.visitors_until
    monitor.execute_request("visitors", seconds=0)
    monitor.restart(kill=True, reboot=reboot).configure(visitors_hours="22:00-02:00")
    assert (
        set_time_and_get_visit_end(monitor, "01-17T00:30")
        is set_time_and_get_visit_end(monitor, "01-17T21:59")
        is None
    )
    assert set_time_and_get_visit_end(monitor, "01-17T22:00")
    assert set_time_and_get_visit_end(monitor, "01-18T02:00") is None
    assert "by the daily schedule" in monitor.render_summary()


def test_scheduled_visit_ends_with_its_hours_but_a_manual_one_does_not(monitor):
    assert set_time_and_get_visit_end(
        monitor.configure(visitors_hours="19:00-22:00"), "01-16T20:00"
    )
    assert monitor.configure().status.visitors_until is None
    monitor.execute_request("visitors", seconds=4 * 3600)
    until = monitor.configure(visitors_hours="19:00-22:00").status.visitors_until
    assert set_time_and_get_visit_end(monitor, "01-16T23:00") == until
    assert set_time_and_get_visit_end(monitor, "01-17T20:00")
    monitor.system_clocks.error = 6 * 3600  # The date was wrong.
    assert monitor.advance_time(1).status.visitors_until is None


def test_any_voice_alerts_only_within_voice_hours(monitor):
    monitor.configure(voice_hours="22:00-06:00")
    for date_text, expected in ("01-16T21:00", []), ("01-17T03:00", ["voice"]):
        set_time_and_get_visit_end(monitor, date_text)
        assert (
            play_segments(monitor, create_pause(65), (3, CHAT), create_pause(2)).get_raised_causes()
            == expected
        )


def load_text(tmp_path, text, **flags):
    (tmp_path / "settings.toml").write_text(text)
    return load_settings(None, flags, tmp_path)


def test_bed_table_overrides_the_file_and_flags_override_both(tmp_path):
    text = 'voice_hours = ["1:00 - 2:30"]\n[beds."Room 4"]\nsensitivity = "high"\nvoice_hours = []'
    overridden, other = map(load_text(tmp_path, text).get_bed_settings, ("Room 4", "Room 5"))
    assert (overridden.sensitivity, overridden.voice_hours) == ("high", ())
    assert (other.sensitivity, str(other.voice_hours[0])) == ("normal", "01:00-02:30")
    assert (
        load_text(tmp_path, text, sensitivity="low").get_bed_settings("Room 4").sensitivity == "low"
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('visitors_hours = "22:00-19:00"', "a minute to 12 hours"),
        ('voice_hours = "08:00-08:00"', "a minute to 24 hours"),
        ('voice_hours = "10pm-6am"', "hours like"),
        ('alert_noise = "yes"', "true or false"),
        ('[beds."Room 4"]\nport = 1', "bed 'Room 4': port must stand above"),
        ("[beds.A]\nalert_cough = true", "is it alert_coughing"),
        ('[beds]\nsensitivity = "low"', "a line like"),
    ],
)
def test_invalid_bed_setting_is_reported(tmp_path, text, message):
    with pytest.raises(TonewatchError, match=message):
        load_text(tmp_path, text)


def test_schedule_follows_the_system_time_after_a_run_with_the_clock_ahead(monitor):
    hour = time.localtime(monitor.system_clocks.get_time() + 1800).tm_hour
    monitor.system_clocks.error = 3 * 3600
    monitor.feed_audio(5).system_clocks.error = 0
    monitor.restart().configure(visitors_hours=[f"{(hour - 1) % 24:02}:00-{(hour + 1) % 24:02}:00"])
    remaining_seconds = monitor.status.visitors_until - monitor.system_clocks.get_time()
    assert 0 < remaining_seconds <= 2 * 3600


def set_time(monitor, text):
    monitor.system_clocks.true_time = parse_date(text)
    return monitor.advance_time(1).feed_audio(1)


def test_outside_its_monitoring_hours_a_bed_reports_faults_but_hears_nothing(monitor):
    set_time(monitor, "03-27T12:00").configure(monitoring_hours="20:00-08:00")
    schedule = monitor.status.monitoring
    assert (monitor.status.state, schedule.resumes) == ("off_hours", parse_date("03-27T20:00"))
    assert monitor.hub.is_healthy and monitor.beds.feeds["local"].is_paused
    monitor.restart(kill=True).execute_request("resume")
    assert monitor.feed_audio(2, **SCREAM).feed_audio(2).get_raised_causes() == []
    assert monitor.feed_audio(10, **DEAD).get_raised_causes() == ["dead_input"]
    assert set_time(monitor.feed_audio(5), "03-28T07:59").status.state == "listening"
    assert (monitor.status.monitoring.zone, schedule.zone) == ("WEST", "WET")
    monitor.feed_audio(2, **SCREAM).feed_audio(70)
    assert (monitor.status.state, monitor.get_raised_causes()) == ("off_hours", ["scream"])
    assert monitor.configure().status.state == "listening" and not monitor.status.monitoring


def test_a_bed_whose_clock_is_not_set_listens(tmp_path):
    clocks = FakeSystemClocks()
    clocks.error = -clocks.true_time + 12 * 3600
    monitor = SimulatedMonitor(tmp_path, system_clocks=clocks, monitoring_hours="20:00-08:00")
    assert monitor.feed_audio(2).status.state == "listening"
    monitor.database.close()


def test_schedules_hold_nothing_back_until_the_clock_is_verified(monitor):
    monitor.system_clocks.is_time_trusted = lambda: False
    monitor.configure(visitors_hours="22:00-01:00", voice_hours="03:00-04:00")
    assert set_time_and_get_visit_end(monitor, "01-16T23:00") is None
    monitor.feed_audio(61).feed_audio(5, **CHAT).feed_audio(3)
    assert monitor.get_raised_causes() == ["voice"]
    monitor.system_clocks.is_time_trusted = lambda: True
    assert monitor.feed_audio(1).status.visitors_until
