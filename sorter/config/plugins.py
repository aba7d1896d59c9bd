"""Finds drivers, links and the training commands by entry point."""

from importlib.metadata import entry_points
from typing import Any


def installed(group: str) -> list[str]:
    return sorted(entry_points(group=f"sorter.{group}").names)


def load(group: str, name: str) -> Any:
    return entry_points(group=f"sorter.{group}")[name].load()
