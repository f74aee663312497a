"""A record belongs to one patient, follows the bed, and is deleted only when erased or expired."""

import logging

import pytest

from streamer.errors import TonewatchError
from streamer.storage.reader import RecordReader, list_records
from tests.support.estimates import CHAT, SAD, SUSTAINED_SECONDS
from tests.support.servers import get_error_line, run_tonewatch
from tests.support.simulated import DAY

DISTRESS_TEXT = b"sounded distressed"


def open_records(monitor):
    return [RecordReader(monitor.database, s.record) for s in list_records(monitor.database)]


def feed_distress(monitor, **options):
    return monitor.feed_audio(SUSTAINED_SECONDS, **SAD, **options)


@pytest.fixture
def logging_monitor(monitor):
    logger = logging.getLogger("streamer")
    file = logging.FileHandler(monitor.directory / "monitor.log")
    logger.addHandler(file)
    logger.setLevel(logging.INFO)
    yield monitor
    logger.removeHandler(file)
    logger.setLevel(logging.NOTSET)
    file.close()


@pytest.mark.parametrize("erase", [True, False])
def test_new_patient_starts_empty_and_erase_removes_data_from_every_file(logging_monitor, erase):
    logging_monitor.beds.open_network_source("next door")
    feed_distress(logging_monitor).fail_input(4, "The cable fell out.").feed_audio(
        16, bed="next door", **CHAT
    )
    logging_monitor.feed_audio(1).execute_request("new_patient", erase=erase)
    logging_monitor.advance_time(4)
    assert (
        DISTRESS_TEXT in logging_monitor.read_all_files(),
        b"cable fell" in logging_monitor.read_all_files(),
    ) == (not erase,) * 2
    assert (logging_monitor.get_alert_log(), logging_monitor.get_period().voice_seconds) == ([], 0)
    assert logging_monitor.get_period(bed="next door").voice_seconds == pytest.approx(16)
    assert "next door" in (logging_monitor.directory / "monitor.log").read_text()
    assert logging_monitor.status.problems == ()


@pytest.mark.parametrize("erase", [True, False])
def test_new_patient_on_a_full_disk_survives_a_restart(monitor, erase):
    feed_distress(monitor).feed_audio(4).database.full = True
    monitor.execute_request("new_patient", erase=erase)
    for _ in range(2):
        monitor.feed_audio(4)
        assert ("erasing" in [problem.code for problem in monitor.status.problems]) == erase
        assert monitor.get_raised_causes() == ["storage"]
        assert monitor.get_period().voice_seconds == 0
        assert len(open_records(monitor)) == (not erase)
        monitor.restart(kill=True)
    monitor.database.full = False
    assert monitor.feed_audio(4).status.problems == ()
    assert (DISTRESS_TEXT in monitor.read_all_files()) == (not erase)
    assert [path.name for path in monitor.directory.glob("history.*.*")] == []
    assert monitor.restart().feed_audio(1).get_raised_causes() == []


def test_kept_record_can_be_erased_later(monitor):
    feed_distress(monitor).execute_request("new_patient")
    monitor.feed_audio(8, **CHAT).feed_audio(4)
    assert DISTRESS_TEXT in monitor.read_all_files()
    monitor.execute_request("erase_earlier")
    assert DISTRESS_TEXT not in monitor.read_all_files()
    assert (len(open_records(monitor)), monitor.get_period().voice_seconds) == (1, 8)


def test_erase_command_accepts_only_ended_records(monitor):
    feed_distress(monitor).execute_request("new_patient")
    options = ["erase", "--data-dir", monitor.directory]
    assert "current patient" in get_error_line(run_tonewatch(*options, "--record", 2))
    assert "no such record" in get_error_line(run_tonewatch(*options, "--bed", "other"))
    assert run_tonewatch(*options, "--bed", "local").stdout == "Erased record 1 of bed 'local'.\n"
    assert DISTRESS_TEXT not in monitor.read_all_files()
    assert monitor.feed_audio(8, **CHAT).feed_audio(4).get_period().voice_seconds == 8


def test_new_patient_ends_the_pause_and_the_visit(monitor):
    monitor.execute_request("pause", seconds=7200)
    monitor.execute_request("visitors", seconds=7200)
    monitor.execute_request("new_patient")
    assert (monitor.status.paused_until, monitor.status.visitors_until) == (None, None)
    assert feed_distress(monitor.restart(kill=True)).get_raised_causes() == ["speech"]


@pytest.mark.parametrize("kind", ["new_patient", "remove_bed"])
def test_ending_a_record_ends_its_episode_and_checks_seen_alerts(monitor, kind):
    monitor.beds.open_network_source("Bay 2")
    (alert,) = feed_distress(monitor, bed="Bay 2").hub.get_open_alerts()
    with pytest.raises(TonewatchError, match="has risen meanwhile"):
        monitor.execute_request(kind, "Bay 2", seen=())
    assert monitor.get_raised_causes() == ["speech"]
    monitor.execute_request(kind, "Bay 2", seen=(alert.id,))
    (row,) = open_records(monitor)[1].read_alerts(0, 2**40)
    assert (row.state, row.rounded_wait_seconds, row.ended) == ("cleared", None, row.last_heard)
    assert row.rounded_seconds == SUSTAINED_SECONDS
    monitor.restart(kill=True).beds.open_network_source("Bay 2")
    period = monitor.get_period(bed="Bay 2")
    assert ([a for a in period.alerts if a.kind == "distress"], period.voice_seconds) == ([], 0)


def test_record_follows_a_renamed_bed(logging_monitor):
    feed_distress(logging_monitor).execute_request("new_patient")
    feed_distress(logging_monitor).fail_input(4, "The cable fell out.").feed_audio(
        1
    ).execute_request("pause", seconds=600)
    logging_monitor.restart(name="Room 4").feed_audio(1)
    assert (logging_monitor.status.state, logging_monitor.get_raised_causes()) == (
        "paused",
        ["speech"],
    )
    assert list(logging_monitor.hub.statuses) == list(logging_monitor.hub.alerts) == ["Room 4"]
    assert logging_monitor.get_period().voice_seconds == SUSTAINED_SECONDS
    logging_monitor.execute_request("new_patient", erase=True)
    logging_monitor.execute_request("erase_earlier")
    assert not any(
        text in logging_monitor.read_all_files()
        for text in (DISTRESS_TEXT, b"local", b"cable fell")
    )


def test_unreadable_state_loses_no_alert(monitor):
    feed_distress(monitor).database.query("UPDATE records SET state = '{'")
    assert monitor.restart(kill=True).get_raised_causes() == ["history_damaged", "speech"]


def test_brief_forward_clock_step_expires_nothing(monitor):
    feed_distress(monitor).execute_request("acknowledge")
    monitor.feed_audio(64).system_clocks.error = 40 * DAY
    monitor.advance_time(600, step=10).restart(reboot=True).advance_time(70, step=10)
    monitor.system_clocks.error = 0
    monitor.advance_time(700, step=10)
    assert (len(monitor.get_alert_log()), monitor.get_period().voice_seconds) == (
        1,
        SUSTAINED_SECONDS,
    )


def test_retention_applies_once_the_date_is_stable_and_keeps_open_alerts(monitor):
    feed_distress(monitor).execute_request("acknowledge")
    feed_distress(monitor.feed_audio(64)).feed_audio(4).restart(away=40 * DAY, reboot=True)
    assert len(monitor.advance_time(DAY - 3600, step=600).get_alert_log(50 * DAY)) == 2
    assert [row[1] for row in monitor.advance_time(7200, step=600).get_alert_log(50 * DAY)] == [
        "No, waiting for 985 h"
    ]
    assert (monitor.get_period(50 * DAY).voice_seconds, monitor.export_rows("second")) == (0, [])


def test_restart_on_a_full_disk_restores_no_ended_pause_or_removed_bed(monitor):
    monitor.beds.open_network_source("next door")
    monitor.execute_request("pause", seconds=7200)
    monitor.execute_request("visitors", seconds=7200)
    monitor.advance_time(4).database.full = True
    monitor.execute_request("pause", seconds=0)
    monitor.execute_request("remove_bed", bed="next door")
    for _ in range(2):
        monitor.restart(kill=True).feed_audio(4)
        assert list(monitor.hub.statuses) == ["local"]
        assert (monitor.status.state, bool(monitor.status.visitors_until)) == ("listening", True)
        monitor.database.full = False
        monitor.feed_audio(4)
    monitor.execute_request("pause", seconds=7200)
    assert monitor.restart(kill=True).status.state == "paused"


@pytest.mark.parametrize("has_new_patient", [False, True])
@pytest.mark.parametrize("reboot", [False, True])
def test_pause_on_a_full_disk_survives_restarts(monitor, has_new_patient, reboot):
    monitor.advance_time(4).database.full = True
    if has_new_patient:
        monitor.execute_request("new_patient")
    monitor.execute_request("pause", seconds=600)
    assert monitor.get_raised_causes() == ["storage"]
    paused_until = monitor.status.paused_until
    for _ in range(2):
        monitor.restart(20, kill=True, reboot=reboot).feed_audio(4)
        assert monitor.status.paused_until == pytest.approx(paused_until, abs=1)
    monitor.execute_request("resume")
    assert monitor.restart(kill=True).feed_audio(4).status.state == "listening"


def test_pause_that_cannot_be_saved_raises_an_alert_at_once(monitor, monkeypatch):
    monitor.advance_time(4).database.full = True
    monkeypatch.setattr(
        monitor.writer.store.markers, "add_marker", lambda *_: None
    )  # A read-only disk.
    monitor.execute_request("pause", seconds=600)
    assert monitor.get_raised_causes() == ["pause_unsaved", "storage"]
    monitor.database.full = False
    assert monitor.feed_audio(4).get_raised_causes() == []


@pytest.mark.parametrize("is_acknowledged", [False, True])
def test_unacknowledged_distress_survives_restarts_on_a_full_disk(monitor, is_acknowledged):
    monitor.feed_audio(4).database.full = True
    (alert,) = (
        item for item in feed_distress(monitor).hub.get_open_alerts() if item.kind == "distress"
    )
    if is_acknowledged:
        monitor.execute_request("acknowledge", id=alert.id)
    for is_full in True, True, False, False:
        monitor.restart(kill=True).database.full = is_full
        waiting = [
            a.id for a in monitor.feed_audio(4).hub.get_open_alerts() if a.is_waiting_distress
        ]
        assert waiting == ([] if is_acknowledged else [alert.id])
    assert not list(monitor.directory.glob("*.waiting"))


def test_seconds_with_duplicate_times_are_both_kept(monitor):
    before = len(monitor.feed_audio(64).restart().export_rows("second"))
    monitor.restart(away=3 * DAY - 60).feed_audio(4).system_clocks.error = -3 * DAY
    monitor.feed_audio(16, **CHAT).feed_audio(4).advance_time(4)
    for seconds in 60, DAY:  # From the seconds, and from the minutes.
        assert monitor.get_period(seconds).voice_seconds == pytest.approx(16, abs=1)
    times = [row["time"] for row in monitor.export_rows("second")]
    assert len(times) >= before + 20
    assert len(times) - len(set(times)) >= 16


def test_future_dated_alert_is_in_both_the_export_and_the_view(monitor):
    monitor.system_clocks.error = 40 * DAY
    feed_distress(monitor).system_clocks.error = 0
    now = monitor.feed_audio(4).clock.now()
    assert (
        monitor.get_record_reader().read_alerts(now - 60, now)
        == monitor.get_period(60).alerts
        != []
    )
    assert monitor.get_record_reader().read_alerts(now - 600, now - 300) == []


def test_alert_cleared_with_a_future_date_leaves_the_view(monitor):
    feed_distress(monitor).system_clocks.error = 40 * DAY
    monitor.execute_request("acknowledge")
    monitor.feed_audio(70).system_clocks.error = 0
    assert [alert.state for alert in monitor.feed_audio(4).get_period(600).alerts] == ["cleared"]
    assert monitor.restart(away=3600).feed_audio(4).get_period(600).alerts == []
