"""Tells the user how training is going, on stderr so that stdout stays a report."""

import sys


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
