"""Tells the user how training is going, on stderr so that stdout stays a report."""

import contextlib
import io
import sys


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def quietly() -> contextlib.AbstractContextManager[object]:
    """For a training that only serves to score another."""
    return contextlib.redirect_stderr(io.StringIO())
