"""Copies of a line's TOML files with no secret and no comment, and the secrets that it has."""

import contextlib
import os
import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

import tomlkit

from sorter.config.recipe import Recipe
from sorter.config.secrecy import SECRET_NAME, masked, secrets_in, secrets_of
from sorter.config.station import StationFile
from sorter.config.toml_file import MAX_BYTES, parse_text
from sorter.core.errors import BadInputError
from sorter.sensing.plain_files import read_plain

LEFT_OUT = "# left out"
MOST_LINES = 3000  # that are read of a file that is refused
SECRET_FILES = "password_file", "key", "certificate"  # a certificate's file may hold its key


def copy_of(path: Path, reader: Callable[[Path], object], by_name: bool) -> str:
    """In a file that is refused a secret may stand anywhere, so it keeps only what is known."""
    text = _text(path)
    try:
        reader(path)
    except BadInputError:
        return "\n".join(_known_lines(text))
    return tomlkit.dumps(masked(parse_text(path, text), by_name=by_name))


def values_of(path: Path, *keys: str) -> list[str]:
    """The texts under those keys, at any depth, even if the file does not parse."""
    pairs = (pair for table in _tables(path) for pair in _pairs(table))
    return [value for key, value in pairs if key in keys and isinstance(value, str)]


def known_secrets(station: Path, recipes: Iterable[Path], state: Path) -> Iterator[str]:
    """All that can be found, so as to hide them wherever else they have got to."""
    environment = {name: value for name, value in os.environ.items() if not name.endswith("PWD")}
    for table in environment, *_tables(station):
        yield from secrets_of(table, masked(table))
    yield from (os.environ.get(name, "") for name in values_of(station, "password_env"))
    for name in values_of(station, *SECRET_FILES):
        yield from _any_text(station.parent / name).splitlines()
    yield from re.findall(r'"(?:salt|scrypt)": *"([^"]+)', _any_text(state / "users.json"))
    for text in map(_any_text, (station, *recipes)):
        yield from secrets_in(text)
        for line in _lines(text):  # one that does not parse may have been quoted in a log
            key, _, value = (part.strip(" \t\r\"'") for part in line[:200].partition("="))
            if value.isprintable() and key not in _known_keys() and _parsed(line) is None:
                yield value


def _known_lines(text: str) -> Iterator[str]:
    """Each stays on its line, which is how the mistakes are told."""
    in_secret_table = False
    for line in _lines(text):
        table = _parsed(line)
        if is_heading := line.lstrip().startswith("["):
            in_secret_table = bool(SECRET_NAME.search(line.partition("]")[0]))
        if table is None or in_secret_table or {key for key, _ in _pairs(table)} - _known_keys():
            yield LEFT_OUT
        elif is_heading:
            yield line.partition("#")[0].strip()
        else:
            inline = tomlkit.inline_table()
            inline.update(masked(table))
            yield inline.as_string()[1:-1]


@cache
def _known_keys() -> set[str]:
    schemas = (each.model_json_schema() for each in (StationFile, Recipe))
    tables = (table for each in schemas for table in (each, *each["$defs"].values()))
    return {key for table in tables for key in table.get("properties", ())}


def _tables(path: Path) -> list[dict[str, Any]]:
    """The whole file; or else each line that can be read alone."""
    text = _any_text(path)
    try:
        return [parse_text(path, text)]
    except BadInputError:
        return [table for line in _lines(text) if (table := _parsed(line))]


def _lines(text: str) -> list[str]:
    return text.split("\n")[:MOST_LINES]


def _parsed(line: str) -> dict[str, Any] | None:
    with contextlib.suppress(BadInputError):
        return parse_text(Path(), line.strip())
    return None


def _pairs(value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        yield from value.items()
        value = [*value.values()]
    for each in value if isinstance(value, list) else ():
        yield from _pairs(each)


def _text(path: Path) -> str:
    return read_plain(path, MAX_BYTES).decode("utf-8-sig", "replace")


def _any_text(path: Path) -> str:
    with contextlib.suppress(BadInputError, ValueError):
        return _text(path)
    return ""
