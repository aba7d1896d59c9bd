"""The one error that users are meant to see."""

Slip = tuple[str, object, str]  # a key, its value and what is allowed
# All that a decoder raises for damaged bytes. It recurses even into keys that it only skips.
UNDECODABLE = ValueError, RecursionError


class BadInputError(Exception):
    """Mistakes in what a user supplied. Commands print each on a line and exit with `status`."""

    status = 2

    def __init__(self, *mistakes: str) -> None:
        super().__init__("\n".join(mistakes))
        self.mistakes = mistakes


class NotRunningError(BadInputError):
    """No daemon has the state folder."""


class UnansweredError(BadInputError):
    """A daemon was asked, and may or may not have acted."""


def mistake(file: object, key: str, value: object, allowed: str) -> str:
    """Word a mistake so that it names the file, the key, the value and what is allowed."""
    shown = repr(value)
    if len(shown) > 80:
        shown = shown[:77] + "..."
    return f"{file}: {key} = {shown}: {allowed}"
