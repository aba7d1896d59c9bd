"""Writes a station file or a recipe as it was understood, without its comments."""

import re
from typing import Any

import tomlkit

from sorter.config.bench import BELT_TABLES
from sorter.config.mqtt import HIDDEN
from sorter.config.recipe import Recipe
from sorter.config.station import StationFile

_SECRET_KEY = re.compile(r"pass|pwd|secret|token|credential|auth|(^|_|api)key", re.IGNORECASE)
_IN_ADDRESS = re.compile(r"(?<=://)\S*(?=@)|(?<=\?)\S*=\S*")  # a user and password, or a query


def as_toml(table: Recipe | StationFile, secrets: bool = True) -> str:
    nominal = set(BELT_TABLES) if isinstance(table, StationFile) and table.bench else None
    data = table.model_dump(exclude_defaults=True, exclude=nominal)
    if secrets:
        return tomlkit.dumps(data)
    data.pop("mqtt", None)  # a trace travels, and need not tell how to reach the plant's broker
    return tomlkit.dumps(_without_secrets(data))


def _without_secrets(value: Any, key: str = "", is_option: bool = False) -> Any:
    """Only a driver's options, which are of any form, can hold one."""
    if is_option and _SECRET_KEY.search(key):
        return HIDDEN
    if isinstance(value, dict):
        is_option = is_option or key.endswith("options")
        return {name: _without_secrets(each, name, is_option) for name, each in value.items()}
    if isinstance(value, list):
        return [_without_secrets(each, "", is_option) for each in value]
    return _IN_ADDRESS.sub(HIDDEN, value) if is_option and isinstance(value, str) else value
