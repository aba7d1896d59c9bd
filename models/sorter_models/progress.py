"""Tells how training is going: a user on stderr, so that stdout stays a report, and a program."""

import io
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr
from contextvars import ContextVar
from typing import Any

Listener = Callable[[dict[str, Any]], None]

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def tell(**event: Any) -> None:
    if listener := _listener.get():
        listener(event)


def advance(stage: str, done: int = 0, of: int = 0) -> None:
    """`of` is 0 for a stage that cannot be counted."""
    tell(stage=stage, done=done, of=of)


def warn(kind: str, message: str, *names: str) -> None:
    say(f"warning: {message}")
    tell(warning=kind, names=names)


@contextmanager
def listening(listener: Listener | None) -> Iterator[None]:
    before = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(before)


@contextmanager
def quietly() -> Iterator[None]:
    """For a training that only serves to score another."""
    with redirect_stderr(io.StringIO()), listening(None):
        yield
