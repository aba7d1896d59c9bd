"""Deletes the journal's old items, if the station file asks. Their tallies stay."""

import sqlite3
import time
from collections import deque
from contextlib import closing
from pathlib import Path

from sorter.records.entries import BATCHES
from sorter.records.schema import FORMAT, TABLES, connect, reading

LOOK_EVERY_S = 3600.0

# The highest number must not be given again, and data sets need batches and labelled items.
_SPENT = f"""
FROM items WHERE place BETWEEN ? AND ?
AND item < (SELECT max(item) FROM items)
AND lot NOT IN (SELECT id FROM lots WHERE kind IN {BATCHES})
AND coalesce((
    SELECT json_extract(detail, '$.label') FROM changes
    WHERE kind = 'label' AND subject = CAST(item AS TEXT) ORDER BY id DESC LIMIT 1
), '') = ''
"""
_SHADOW = f"""
DELETE FROM shadow
WHERE product IN (SELECT id FROM products) AND item IN (SELECT item {_SPENT})
"""


class Pruner:
    def __init__(self, journal: Path) -> None:
        self._path = journal
        self._blocks = deque[tuple[int, int]]()
        self._done = 0  # no place up to this has anything more to delete
        self._look_s = 0.0

    def step(self, before_ns: int) -> bool:
        """One tally's block at most, so that the journal's writer never waits for long."""
        if not self._blocks and time.monotonic() >= self._look_s:
            self._look_s = time.monotonic() + LOOK_EVERY_S
            with reading(self._path) as database:
                self._blocks += self._old(database, before_ns)
        if not self._blocks:
            return False
        with closing(connect(self._path, TABLES, FORMAT)) as database, database:
            database.execute("BEGIN IMMEDIATE")
            database.execute(_SHADOW, self._blocks[0])
            database.execute(f"DELETE {_SPENT}", self._blocks[0])
        self._blocks.popleft()
        return True

    def _old(self, database: sqlite3.Connection, before_ns: int) -> list[tuple[int, int]]:
        query = "SELECT first, last FROM tallies WHERE last > ? GROUP BY last"
        query += " HAVING max(to_ns) < ? ORDER BY last"
        found = []
        for first, last in database.execute(query, (self._done, before_ns)):
            if database.execute(f"SELECT 1 {_SPENT} LIMIT 1", (first, last)).fetchone():
                found.append((first, last))
            elif first == self._done + 1:
                self._done = last
        return found
