"""Changes a station file or a recipe that a person wrote, keeping its comments and a backup."""

import shutil
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tomlkit

from sorter.config.presets import PRESETS
from sorter.core.errors import BadInputError


def is_preset(path: Path) -> bool:
    return PRESETS.resolve() in path.resolve().parents


def editable(path: Path) -> Path:
    """The file itself, so that a link to it stays a link."""
    if is_preset(path):
        raise BadInputError(f"{path}: a preset cannot be changed; run `sorter init` first")
    return path.resolve()


def edited(content: bytes, edit: Callable[[Any], None]) -> bytes:
    """`edit` is given the TOML document. New lines end as the old ones do."""
    text = content.decode("utf-8-sig")
    edit(document := tomlkit.parse(text.replace("\r\n", "\n")))
    return tomlkit.dumps(document).replace("\n", "\r\n" if "\r\n" in text else "\n").encode()


def back_up(path: Path) -> Path:
    stamp = time.strftime("%Y%m%d-%H%M%S")
    while (backup := path.with_name(f"{path.name}.{stamp}.bak")).exists():
        stamp += "+"
    shutil.copy2(path, backup)
    return backup
