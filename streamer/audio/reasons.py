"""Why a source delivers no audio."""

from dataclasses import dataclass

from streamer.errors import TonewatchError


@dataclass(frozen=True)
class Reason:
    code: str  # A key under `details` in the catalogue, from which the page translates it.
    text: str  # In English, with the detail that an installer needs.

    def __str__(self) -> str:
        return self.text


class SourceError(TonewatchError):
    def __init__(self, reason: Reason) -> None:
        super().__init__(reason.text)
        self.reason = reason
