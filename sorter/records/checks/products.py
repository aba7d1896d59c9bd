"""Which product a line sorts by, and which grades go where, as far as the journal knows."""

import sqlite3
from collections.abc import Collection

import msgspec

from sorter.config.toml_file import one_of
from sorter.core.errors import BadInputError, mistake
from sorter.records.entries import Product
from sorter.sensing.columns import plain_name


def product_in_force(database: sqlite3.Connection) -> Product | None:
    """None before the first run, and for one that was chosen but has not run."""
    query = """
        SELECT (SELECT record FROM products WHERE id = subject) FROM changes
        WHERE kind IN ('run', 'recipe', 'rollback', 'shadow-swap') ORDER BY id DESC LIMIT 1
    """
    (text,) = database.execute(query).fetchone() or (None,)
    return msgspec.json.decode(text, type=Product) if text else None


def spelt(text: str, names: Collection[str]) -> str | None:
    """The name that was meant, whatever its letter case, spaces and hyphens."""
    alike = [name for name in names if plain_name(name) == plain_name(text)]
    return text if text in names else alike[0] if len(alike) == 1 else None


def require_name(where: object, key: str, text: str, names: Collection[str]) -> str:
    if (name := spelt(text, names)) is None:
        raise BadInputError(mistake(where, key, text, one_of(names)))
    return name
