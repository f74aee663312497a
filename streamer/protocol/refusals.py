"""Request errors that carry a catalogue code, so that the page can translate them."""

from streamer.errors import TonewatchError
from streamer.protocol.catalogue import format_entry, select_language, translate_error
from streamer.protocol.messages import Error


class Refusal(TonewatchError):
    """`code` is a key under `refusals` in the catalogue.

    The exception's message is that entry in English, unless a more exact `reason` is given.
    """

    def __init__(self, code: str, reason: str | None = None, **values: str) -> None:
        super().__init__(reason or format_entry("refusals", code, values))
        self.code, self.values = code, values

    def translate(self, language: str) -> str:
        """Return the sentence that the page would show, for a response that has no code field."""
        language = select_language(language)
        text = format_entry("refusals", self.code, translate_error(self.values, language), language)
        return text[0].upper() + text[1:] + "." * (text[-1] not in ".?")


class AlertNotOpen(Refusal):
    def __init__(self, alert_id: str) -> None:
        super().__init__("no_open_alert", f"no open alert has the id {alert_id!r}")


def to_error_message(error: Exception, ref: str | int | None = None) -> Error:
    if isinstance(error, Refusal):
        return Error(reason=str(error), code=error.code, values=error.values, ref=ref)
    return Error(reason=str(error), ref=ref)
