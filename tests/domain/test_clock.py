import pytest

from streamer.domain.clock import Clock
from tests.support.simulated import FakeSystemClocks

NOW = FakeSystemClocks().true_time


@pytest.mark.parametrize(
    ("step", "is_followed"), [(3600, True), (-3600, False), (-NOW, False), (-40 * 86400, True)]
)
def test_time_steps_back_only_for_a_large_correction(step, is_followed):
    clock = Clock(system=(system := FakeSystemClocks()))
    clock.now()
    system.error = step
    first, second = clock.now(), clock.now()
    assert first == pytest.approx(NOW + step * is_followed, abs=1)
    assert second >= first


@pytest.mark.parametrize(
    ("reboot", "error", "downtime", "is_downtime_unknown"),
    [(False, -3 * 86400, 50, False), (True, 0, 50, False), (True, -3 * 86400, 0, True)],
)
def test_steady_clock_counts_downtime_or_flags_it_as_unknown(
    reboot, error, downtime, is_downtime_unknown
):
    snapshot = Clock(system=(system := FakeSystemClocks())).take_snapshot()
    system.true_time, system.error = NOW + 50, error
    if reboot:
        system.reboot()
    clock = Clock(snapshot, system)
    assert (clock.elapsed() - snapshot.elapsed, clock.is_downtime_unknown) == (
        downtime,
        is_downtime_unknown,
    )
