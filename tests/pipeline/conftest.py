import pytest

from tests.support.simulated import SimulatedMonitor


@pytest.fixture
def monitor(tmp_path):
    simulated = SimulatedMonitor(tmp_path / "data").feed_audio(2)
    yield simulated
    simulated.database.close()
