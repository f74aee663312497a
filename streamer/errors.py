"""The base class of the errors that are shown to users as one line of text."""


class TonewatchError(Exception):
    """An error that the user can correct. The message names the cause."""
