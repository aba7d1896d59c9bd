"""Finds the grade or exit that a person means."""

from collections.abc import Collection

from sorter.config.toml_file import one_of
from sorter.core.errors import BadInputError, mistake
from sorter.sensing.columns import plain_name


def spelt(text: str, names: Collection[str]) -> str | None:
    """The name that was meant, whatever its letter case, spaces and hyphens."""
    alike = [name for name in names if plain_name(name) == plain_name(text)]
    return text if text in names else alike[0] if len(alike) == 1 else None


def require_name(where: object, key: str, text: str, names: Collection[str]) -> str:
    if (name := spelt(text, names)) is None:
        raise BadInputError(mistake(where, key, text, one_of(names)))
    return name
