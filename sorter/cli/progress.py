"""Tells another program how a long command is going."""

import json
import os
import time
from typing import Annotated, Any

import typer

from sorter.core.errors import BadInputError, mistake

EVERY_S = 0.2

ProgressFd = Annotated[
    int | None,
    typer.Option(min=1, max=2**20, metavar="N", help="Write progress to it, as lines of JSON."),
]


class Progress:
    def __init__(self, command: str, descriptor: int | None) -> None:
        self._descriptor, self._stage, self._due_s = descriptor, None, 0.0
        try:
            self._write(b"")
        except OSError:
            allowed = "must be a file descriptor that is open for writing"
            raise BadInputError(mistake(command, "--progress-fd", descriptor, allowed)) from None

    def __call__(self, event: dict[str, Any]) -> None:
        stage, now = event.get("stage"), time.monotonic()
        if stage and stage == self._stage and now < self._due_s and event["done"] < event["of"]:
            return
        self._stage, self._due_s = stage, now + EVERY_S
        self._write(json.dumps(event).encode() + b"\n")

    def advance(self, stage: str, done: int = 0, of: int = 0) -> None:
        self({"stage": stage, "done": done, "of": of})

    def _write(self, line: bytes) -> None:
        if self._descriptor is not None:
            os.write(self._descriptor, line)
