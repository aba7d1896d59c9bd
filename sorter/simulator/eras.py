"""Which recipe and models were in force when, opened for the referee's own use."""

import shutil
from bisect import bisect_right
from pathlib import Path

from sorter.core.record import ItemRecord
from sorter.core.units import MS
from sorter.daemon.products import product_of
from sorter.daemon.setup import Setup, with_recipe
from sorter.daemon.shelf import Shelf

SLACK_NS = 50 * MS  # between the true time of a birth, and what can be known of it


class Eras:
    def __init__(self, first: Setup) -> None:
        self.first = first
        self._starts: list[int] = []  # of each but the first
        self._setups = [first]
        self._named = {first.plan.key: first}

    def begin(self, start_ns: int, setup: Setup) -> None:
        self._starts.append(start_ns)
        self._setups.append(self._named.setdefault(setup.plan.key, setup))

    def during(self, from_ns: int, until_ns: int) -> list[Setup]:
        first, last = bisect_right(self._starts, from_ns), bisect_right(self._starts, until_ns)
        return self._setups[first : last + 1]

    def named_by(self, record: ItemRecord, from_ns: int, until_ns: int) -> Setup | None:
        """None unless it was in force in that time, in which the item was born."""
        named = self._named.get((record.recipe, *record.models.values()))
        for each in self.during(from_ns - SLACK_NS, until_ns + SLACK_NS):
            if each is named:
                return named
        return None


class Copies:
    """Of all that comes onto a state folder's shelf, from which a restart clears some away."""

    def __init__(self, first: Setup, state: Path, folder: Path) -> None:
        self._first, self._theirs, self._ours = first, Shelf(state), Shelf(folder)
        self._opened = {product_of(first).id: first}

    def look(self) -> None:
        """Call this often. A recipe is written after its models."""
        theirs, ours = (shelf.recipe("").parent for shelf in (self._theirs, self._ours))
        if any(not (ours / path.name).exists() for path in theirs.glob("*.toml")):
            shutil.copytree(theirs, ours, ignore=shutil.ignore_patterns(".*"), dirs_exist_ok=True)

    def eras(self, changes: list[tuple[int, str]]) -> Eras:
        """`changes` give each product's id, with when it came into force."""
        self.look()
        first, eras = self._first, Eras(self._first)
        for start_ns, product in changes:
            if product not in self._opened:
                recipe = self._ours.recipe(product)
                self._opened[product] = with_recipe(first.path, first.station, recipe)
            eras.begin(start_ns, self._opened[product])
        return eras
