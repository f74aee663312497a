import pytest

from tests.support.simulated import DAY


@pytest.mark.parametrize("mode", ["pause", "visitors"])
@pytest.mark.parametrize("reboot", [False, True])
def test_mode_never_exceeds_its_requested_duration(monitor, mode, reboot):
    monitor.execute_request(mode, seconds=10)
    monitor.feed_audio(3).system_clocks.error = -3 * DAY
    status = monitor.restart(away=2, kill=True, reboot=reboot).feed_audio(5.5).status
    assert (status.paused_until, status.visitors_until) == (None, None)


def test_mode_ends_if_the_steady_clock_was_reset(monitor):
    monitor.advance_time(9000, step=1000).execute_request("visitors", seconds=10)
    monitor.database.query("DELETE FROM clock")
    assert monitor.restart(kill=True).feed_audio(1).status.visitors_until is None


def test_pause_keeps_its_remaining_time_despite_a_wrong_date(monitor):
    monitor.execute_request("pause", seconds=600)
    monitor.feed_audio(96).system_clocks.error = -3 * DAY
    monitor.restart(away=4, kill=True)
    assert monitor.status.paused_until - monitor.clock.now() == pytest.approx(500, abs=0.1)
    monitor.system_clocks.error = 0
    assert monitor.advance_time(100).status.paused_until - monitor.clock.now() == pytest.approx(
        400, abs=1
    )


@pytest.mark.parametrize(
    ("request_type", "expected_active"),
    [("pause", (False, True)), ("visitors", (True, False)), ("resume", (False, False))],
)
def test_pause_and_visit_end_independently(monitor, request_type, expected_active):
    monitor.execute_request("pause", seconds=600)
    monitor.execute_request("visitors", seconds=600)
    monitor.execute_request(request_type, **{} if request_type == "resume" else {"seconds": 0})
    assert (
        bool(monitor.status.paused_until),
        bool(monitor.status.visitors_until),
    ) == expected_active


def test_every_bed_gets_its_turn_when_there_are_many(monitor, monkeypatch):
    monkeypatch.setattr("streamer.pipeline.beds.BEDS_PER_TICK", 2)
    for name in "ABCDE":
        monitor.beds.open_network_source(name)
        monitor.execute_request("pause", bed=name, seconds=10)
    monitor.advance_time(12)
    assert [monitor.hub.statuses[name].paused_until for name in "ABCDE"] == [None] * 5
