"""Writes a station file or a recipe as it was understood, without its comments."""

import tomlkit

from sorter.config.bench import BELT_TABLES
from sorter.config.recipe import Recipe
from sorter.config.station import StationFile


def as_toml(table: Recipe | StationFile) -> str:
    nominal = set(BELT_TABLES) if isinstance(table, StationFile) and table.bench else None
    return tomlkit.dumps(table.model_dump(exclude_defaults=True, exclude=nominal))
