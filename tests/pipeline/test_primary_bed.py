"""Changes to the name or the input of the primary bed."""

import pytest

from streamer.errors import TonewatchError
from tests.support.estimates import DEAD, SAD, SUSTAINED_SECONDS


def test_rename_keeps_the_history_alerts_and_modes(monitor):
    monitor.feed_audio(SUSTAINED_SECONDS, **SAD).execute_request("visitors", seconds=600)
    (before,), key = monitor.hub.get_open_alerts(), monitor.beds.get_record_key("local")
    monitor.beds.rename_primary_bed("Mum")
    monitor.name = "Mum"
    for change in lambda: monitor.feed_audio(1), lambda: monitor.restart(kill=True).feed_audio(1):
        change()
        (alert,) = monitor.hub.get_open_alerts()
        assert (alert.bed, alert.id, alert.state, alert.ended) == ("Mum", before.id, "raised", None)
        assert list(monitor.hub.statuses) == list(monitor.beds.beds) == ["Mum"]
        assert monitor.status.visitors_until
        assert monitor.beds.get_record_key("Mum") == key
        assert len(monitor.get_alert_log()) == 1
    monitor.execute_request("acknowledge", id=before.id)
    assert monitor.get_raised_causes() == []


def test_duplicate_or_invalid_name_is_rejected(monitor):
    monitor.beds.open_network_source("Bay 2")
    for name, cause in ("Bay 2", "already"), ("a\nb", "printable"):
        with pytest.raises(TonewatchError, match=cause):
            monitor.beds.rename_primary_bed(name)
    assert monitor.beds.primary_name == "local"


@pytest.mark.parametrize(
    "break_input", [lambda m: m.fail_input(1), lambda m: m.feed_audio(20, **DEAD)]
)
def test_sender_substitutes_for_a_broken_microphone(monitor, break_input):
    with pytest.raises(TonewatchError, match="own input"):
        monitor.beds.open_network_source("local")
    break_input(monitor)
    source = monitor.beds.open_network_source("local")
    assert monitor.advance_time(0.5).status.state == "fault"
    monitor.feed_audio(0.32)
    assert (monitor.status.state, monitor.status.source) == ("listening", "network")
    assert (monitor.get_raised_causes(), list(monitor.beds.beds)) == ([], ["local"])
    with pytest.raises(TonewatchError, match="own bed"):
        monitor.execute_request("remove_bed")
    source.disconnect()
    monitor.fail_input(1, source.error)
    assert (monitor.status.state, monitor.status.source) == ("fault", "microphone")
    assert monitor.feed_audio(1).status.state == "listening"
