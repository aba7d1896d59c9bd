"""The recipes that can be chosen: the user's files, and the copies on the state folder's shelf."""

import contextlib
import filecmp
import hashlib
import os
import sqlite3
from collections.abc import Iterator
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from sorter.config.recipe import Recipe, read_recipe
from sorter.config.recipe_changes import Difference, differences
from sorter.config.toml_file import parse_toml, printable
from sorter.core.errors import BadInputError
from sorter.daemon.shelf import DIGEST, Shelf
from sorter.records.queries import PUT_IN_FORCE

MAX_FILES = 500
MOST_SHOWN = 300  # differences


class Offer(NamedTuple):
    id: str  # a product's, or for a file one that changes with it
    name: str
    path: Path
    file: str = ""  # how a user's file is called


class Use(NamedTuple):
    number: int = 0  # rises, whatever the clock does
    time_ns: int | None = None
    who: str = ""


def use_of(database: sqlite3.Connection, product: str, first: bool = False, after: int = 0) -> Use:
    """When it was last put in force, and by whom; or `first`. Nobody does so at a start."""
    order = "ASC" if first else "DESC"
    query = f"""
        SELECT id, time_ns, iif(kind = 'run', '', who) FROM changes
        WHERE kind IN {PUT_IN_FORCE} AND subject = ? AND id > ? ORDER BY id {order} LIMIT 1"""
    use = Use(*database.execute(query, (product, after)).fetchone() or ())
    return use._replace(who=use.who.rpartition(" (")[0] or use.who)  # without the account


def in_force_since(database: sqlite3.Connection, product: str) -> Use:
    """A restart with the same recipe is no change."""
    last = use_of(database, product).number
    put = f"FROM changes WHERE kind IN {PUT_IN_FORCE}"
    query = f"SELECT coalesce(max(id), 0) {put} AND subject != ? AND id < ?"
    (other,) = database.execute(query, (product, last)).fetchone()
    return use_of(database, product, first=True, after=other)


class Catalogue:
    def __init__(self, station: Path, own: Path, state: Path) -> None:
        """`own` is the station file's recipe, which may lie anywhere."""
        self._station, self._own, self._shelf = station.absolute(), own.absolute(), Shelf(state)
        self.choice = self._shelf.choice()
        self.unusable: list[str] = []  # the files, once `offers` have been asked for

    @cached_property
    def offers(self) -> list[Offer]:
        return [*self._copies(), *self._files()]

    def find(self, id_: str) -> Offer | None:
        return next((each for each in self.offers if each.id == id_), None)

    def names(self) -> list[str]:
        return sorted({each.name for each in self.offers}, key=str.casefold)

    def versions(self, database: sqlite3.Connection, name: str) -> list[dict[str, Any]]:
        """First the one to take: as it was last used, unless that was a file since changed."""
        named = [each for each in self.offers if each.name == name and _read(each.path)]
        files, found = [each for each in named if each.file], []
        for copy in (each for each in named if not each.file):
            same = [each for each in files if _same(copy.path, each.path)]
            files = [each for each in files if each not in same]
            made, used = use_of(database, copy.id, first=True), use_of(database, copy.id)
            tuned = copy.id in self.choice.tuned.get(name, ()) and not same
            version = self._version(copy._replace(file=same[0].file) if same else copy)
            version |= {"tuned": tuned, "who": made.who}
            version |= {"time_ns": made.time_ns, "used_ns": used.time_ns}
            found.append(((tuned or bool(same), used.number), version))
        for each in files:
            unused = {"tuned": False, "who": "", "time_ns": None, "used_ns": None}
            found.append(((True, 0), self._version(each) | unused))
        return [version for _, version in sorted(found, key=lambda each: each[0], reverse=True)]

    def earlier(self, product: str) -> dict[str, Any] | None:
        """What a roll-back from it would bring."""
        history = self.choice.history
        if len(history) < 2 or history[-1] != product:
            return None
        recipe = _read(path := self._shelf.recipe(history[-2]))
        return self._version(Offer(history[-2], recipe.name, path)) if recipe else None

    def _version(self, offer: Offer) -> dict[str, Any]:
        in_force = "".join(self.choice.history[-1:])
        changes = _differences(self._shelf.recipe(in_force), offer.path)
        return {
            "id": offer.id,
            "name": offer.name,
            "file": offer.file or None,
            "in_force": offer.id == in_force,
            "changes": changes and changes[:MOST_SHOWN],
            "more_changes": len((changes or [])[MOST_SHOWN:]),
        }

    def _copies(self) -> Iterator[Offer]:
        names = {each: name for name, ids in self.choice.tuned.items() for each in ids}
        for product in sorted(self.choice.kept):
            path = self._shelf.recipe(product)
            if product in names:
                yield Offer(product, names[product], path)
            elif recipe := _read(path):
                yield Offer(product, recipe.name, path)

    def _files(self) -> Iterator[Offer]:
        folder = self._station.parent
        found = [path for each in (folder, folder / "recipes") for path in each.glob("*.toml")]
        others = sorted(
            path
            for path in found
            if path not in (self._station, self._own)
            and not path.name.startswith(".")
            and not path.match(f"{DIGEST}.toml")  # the shelf's, if the two folders are one
        )
        for path in [self._own, *others[:MAX_FILES]]:
            called = printable(path.name)
            if recipe := _read(path):
                digest = hashlib.sha256(os.fsencode(path) + recipe.model_dump_json().encode())
                yield Offer(f"file-{digest.hexdigest()[:16]}", recipe.name, path, called)
            elif _meant_as_recipe(path):
                self.unusable.append(called)


def _read(path: Path) -> Recipe | None:
    with contextlib.suppress(OSError):
        if path.is_file():  # a pipe would never answer
            about = path.stat()
            return _read_as_at(path, about.st_ctime_ns, about.st_size)
    return None


@lru_cache(maxsize=2 * MAX_FILES)
def _read_as_at(path: Path, changed_ns: int, size: int) -> Recipe | None:
    try:
        return read_recipe(path)
    except BadInputError:
        return None


def _meant_as_recipe(path: Path) -> bool:
    """Another station file, say, is not."""
    try:
        return path.is_file() and not parse_toml(path).keys().isdisjoint({"grades", "rules"})
    except (BadInputError, OSError):
        return True


def _differences(before: Path, after: Path) -> list[Difference] | None:
    """None if either cannot be read."""
    if not ((old := _read(before)) and (new := _read(after))):
        return None
    other_files = [
        name
        for name, entry in new.models.items()
        if name in old.models
        and not _same_bytes(before.parent / old.models[name].file, after.parent / entry.file)
    ]
    return differences(old, new, other_files)


def _same(one: Path, other: Path) -> bool:
    return _differences(one, other) == []


def _same_bytes(one: Path, other: Path) -> bool:
    try:
        return one == other or filecmp.cmp(one, other, shallow=False)
    except OSError:
        return False
