"""Writes a station file or a recipe as it was understood, without its comments."""

import tomlkit

from sorter.config.bench import BELT_TABLES
from sorter.config.recipe import Recipe
from sorter.config.secrecy import Scrubber, masked, secrets_of
from sorter.config.station import StationFile


def as_toml(table: Recipe | StationFile, secrets: bool = True) -> str:
    nominal = set(BELT_TABLES) if isinstance(table, StationFile) and table.bench else None
    data = table.model_dump(exclude_defaults=True, exclude=nominal)
    if secrets:
        return tomlkit.dumps(data)
    data.pop("mqtt", None)  # a trace travels, and need not tell how to reach the plant's broker
    return tomlkit.dumps(masked(data, by_name=False))


def scrubber_of(station: StationFile) -> Scrubber:
    """For what its drivers say, which may repeat their options."""
    data = station.model_dump(exclude_defaults=True, exclude={"mqtt"})
    return Scrubber(secrets_of(data, masked(data, by_name=False)))
