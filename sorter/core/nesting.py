"""Measures what a parser gave, before anything recurses into it."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

MAX_DEPTH = 32  # of tables and lists within each other


def levels(parsed: object) -> Iterator[list[Any]]:
    """The values at each depth."""
    level = [parsed]
    while level:
        yield level
        tables = (each.values() for each in level if isinstance(each, dict))
        lists = (each for each in level if isinstance(each, list))
        level = [value for values in (*tables, *lists) for value in values]


def too_deep(parsed: object) -> bool:
    return any(islice(levels(parsed), MAX_DEPTH + 1, None))
