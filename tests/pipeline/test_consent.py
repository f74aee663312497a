import pytest

from streamer.errors import TonewatchError
from streamer.protocol.messages import Consent

FIELDS = dict(reference="R-17", given_by="Her son", given_on="2027-01-05")


def test_consent_outlasts_a_restart_and_ends_with_the_record(monitor):
    monitor.execute_request("set_consent", by="Ann", **FIELDS)
    status = monitor.restart(kill=True).feed_audio(1).status
    assert status.consent == Consent(recorded_by="Ann", **FIELDS)
    monitor.execute_request("new_patient", erase=True)
    assert monitor.feed_audio(1).status.consent is None and monitor.status.state == "listening"
    assert b"Her son" not in monitor.read_all_files()
    with pytest.raises(TonewatchError):  # A form that was opened for the previous patient.
        monitor.execute_request("set_consent", record=status.record, **FIELDS)


def test_consent_can_be_withdrawn(monitor):
    monitor.execute_request("set_consent", **FIELDS)
    monitor.execute_request("set_consent", reference="R-17", given_by=" ")
    assert not monitor.status.consent.is_given
    monitor.execute_request("set_consent")
    assert monitor.status.consent is None


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (dict(given_on="2031-01-01"), "future"),
        (dict(given_on="yesterday"), "must be a date"),
        (dict(given_by=None), "both"),
        (dict(reference="x" * 65), "at most 64"),
    ],
)
def test_invalid_consent_changes_nothing(monitor, change, message):
    monitor.execute_request("set_consent", **FIELDS)
    with pytest.raises(TonewatchError, match=message):
        monitor.execute_request("set_consent", **FIELDS | change)
    assert monitor.status.consent == Consent(**FIELDS)
