"""The flag for a changed night, on simulated months. `pytest -s` prints the measured rates."""

import functools
from collections import namedtuple

import numpy as np
import pytest

from streamer.reports.baseline import BASELINE_NIGHT_COUNT, NightCounts, compare_night, count_night
from tests.support.care_home import HOUR

Bout = namedtuple("Bout", "time seconds what count")
NIGHT_SECONDS = 12 * HOUR
MONTH_COUNT = 40
# Mean bouts in a night: (cough, call, talk). A bout has 1 to 4 sounds.
RESIDENTS = {"quiet": (4, 1, 2), "typical": (15, 6, 4), "restless": (60, 25, 8)}
NIGHTLY_VARIATION = 0.2  # The log-normal deviation of each rate between nights.


def simulate_night(generator, rates, tripled=()):
    bouts = []
    for what, rate in zip(("cough", "call", "talk"), rates, strict=True):
        mean = rate * generator.lognormal(0, NIGHTLY_VARIATION) * (3 if what in tripled else 1)
        times = generator.uniform(0, NIGHT_SECONDS, generator.poisson(mean))
        counts = generator.integers(1, 5, len(times))
        bouts += [Bout(t, 5, what, n) for t, n in zip(times.tolist(), counts.tolist(), strict=True)]
    return count_night(sorted(bouts), NIGHT_SECONDS)


@functools.cache
def simulate_history(resident):
    generator = np.random.default_rng(1)
    count = BASELINE_NIGHT_COUNT + 30 * MONTH_COUNT
    return [simulate_night(generator, RESIDENTS[resident]) for _ in range(count)]


def get_flagged_measures(night, earlier):
    return {deviation.measure for deviation in compare_night(night, earlier).deviations}


@pytest.mark.parametrize("night_count", [5, BASELINE_NIGHT_COUNT])
@pytest.mark.parametrize("resident", RESIDENTS)
def test_at_most_one_night_a_month_is_flagged_falsely(resident, night_count):
    nights = simulate_history(resident)
    flag_count = sum(
        bool(get_flagged_measures(nights[index], nights[index - night_count : index]))
        for index in range(BASELINE_NIGHT_COUNT, len(nights))
    )
    print(f"{resident}, {night_count} nights: {flag_count / MONTH_COUNT:.2f} false flags a month")
    assert flag_count <= MONTH_COUNT


@pytest.mark.parametrize(
    ("resident", "measure", "tripled", "min_share"),
    [
        ("quiet", "coughs", ("cough",), 0.3),
        ("typical", "coughs", ("cough",), 0.8),
        ("restless", "coughs", ("cough",), 0.9),
        ("typical", "calls", ("call",), 0.5),
        ("restless", "calls", ("call",), 0.85),
        ("typical", "wakings", ("call", "talk"), 0.5),
    ],
)
def test_a_tripling_is_found(resident, measure, tripled, min_share):
    generator, nights = np.random.default_rng(2), simulate_history(resident)
    results = [
        measure
        in get_flagged_measures(
            simulate_night(generator, RESIDENTS[resident], tripled),
            nights[index : index + BASELINE_NIGHT_COUNT],
        )
        for index in range(0, 30 * MONTH_COUNT, 4)
    ]
    print(f"{resident}, {measure}: {np.mean(results):.0%} of tripled nights are flagged")
    assert np.mean(results) >= min_share


def create_night(coughs, hours=12):
    return NightCounts(hours * HOUR, {"coughs": coughs})


def test_one_bad_night_does_not_hide_the_next():
    earlier = [create_night(count) for count in (120, *[36, 44] * 6, 40)]
    assert get_flagged_measures(create_night(120), earlier) == {"coughs"}


def test_a_large_decrease_is_flagged_but_a_shorter_night_is_not():
    earlier = [create_night(count) for count in [56, 64] * 7]
    assert get_flagged_measures(create_night(5), earlier) == {"coughs"}
    assert get_flagged_measures(create_night(16, hours=3), earlier) == set()


def test_nights_that_were_hardly_monitored_are_no_baseline():
    comparison = compare_night(create_night(99), [create_night(9)] * 4 + [create_night(1, 1)] * 10)
    assert (comparison.night_count, comparison.deviations) == (4, ())
    assert compare_night(create_night(99, hours=1), [create_night(9)] * 14) is None
