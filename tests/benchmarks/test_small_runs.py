"""Each benchmark at a small size. These check what must hold at any speed, and time nothing."""

import asyncio

import pytest

from tests.benchmarks import endurance, load, speed, ward_day
from tests.support.sounds import create_noise
from training.simulation.day import generate_day
from training.simulation.stage import Stage


def test_soak(tmp_path):
    result = endurance.run_soak(tmp_path, hours=1.5)
    assert result["MB at the peak"] < 5
    assert result["descriptors"] <= 1  # The history's journal is open during a write.
    assert result["threads"] == 0
    assert result["alerts"] >= 16


def test_kills(tmp_path):
    result = endurance.run_kills(tmp_path, 6)
    assert result["alerts"] > 0
    assert result["most seconds lost"] <= 5


def test_many_beds_and_clients(tmp_path):
    result = asyncio.run(
        load.measure_beds(tmp_path, 8, 3, clients=10, stalled=2, sound=create_noise)
    )
    assert result["missing"] == result["gaps"] == 0


def test_many_monitors_over_a_broker_restart(tmp_path):
    result = asyncio.run(load.measure_monitors(tmp_path, 20, 1))
    assert (result["alerts"], result["lost"]) == (40, 0)


@pytest.fixture(scope="module")
def memory_megabytes(tmp_path_factory):
    return dict(speed.measure(tmp_path_factory.mktemp("speed"), scale=0.01))[speed.MEMORY]


@pytest.mark.xfail(
    strict=True,
    reason="Missed: librosa 1.1 shrank the plain pipeline to about 200 MB, and Python with numpy, "
    "LiteRT and PortAudio alone takes over a third of that.",
)
def test_beside_the_plain_pipeline(memory_megabytes):
    ours, theirs = memory_megabytes
    assert 3 * ours < theirs


def test_the_monitor_takes_under_100_megabytes(memory_megabytes):
    assert memory_megabytes[0] < 100


def test_a_short_ward_day(corpora):
    scenes = generate_day(Stage(ward_day.load_split(corpora, "dev"), "dev"), stretch_seconds=20)
    counts = [len(outcome.alerts["normal"]) for outcome in ward_day.run_shipped(scenes)]
    assert len(counts) == 144
    assert sum(counts) <= 1
