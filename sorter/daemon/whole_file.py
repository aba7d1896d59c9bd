"""Replaces a small file at one stroke, and reads one that states its format."""

import os
import threading
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from sorter.core.errors import BadInputError, mistake

T = TypeVar("T")


def write_whole(path: Path, content: bytes, mode: int = 0o666) -> None:
    """A power cut leaves the old file or the new."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{threading.get_native_id()}.part")
    try:
        with open(draft, "wb", opener=partial(os.open, mode=mode)) as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def read_whole(path: Path, kind: type[T], known_format: int, remedy: str) -> T | None:
    """Of JSON. None if there is no such file; `remedy` is for a damaged one."""
    try:
        content = path.read_bytes()
        version = msgspec.json.decode(content, type=dict[str, Any]).get("format")
        if version != known_format:
            allowed = f"this version of sorter reads format {known_format}"
            raise BadInputError(mistake(path, "format", version, allowed))
        return msgspec.json.decode(content, type=kind)
    except FileNotFoundError:
        return None
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise BadInputError(f"{path}: {error}; {remedy}") from None
