"""How many items each batch and label has, quickly enough for a page: no row is decoded.

It counts those that were judged as one whole item. `inventory` also looks for their readings.
"""

import sqlite3
from collections import Counter
from typing import Any

from sorter.records.summary import END_OF_TIME
from sorter.records.tallies import tallied_to
from sorter.records.teaching.labels import FEED_FAULTS, ITEM, Labels

_WHOLE = f"""rule NOT NULL AND completes IS NULL
    AND coalesce(reason, '') NOT IN {tuple(each.value for each in FEED_FAULTS)}"""
_SINGLY = f"""
SELECT lot, json_extract(detail, '$.label') AS label, count(*)
FROM (SELECT subject, detail, max(id) FROM changes WHERE kind = '{ITEM}' GROUP BY subject)
CROSS JOIN items ON item = CAST(subject AS INTEGER) AND run = json_extract(detail, '$.run')
WHERE (label != '' OR json_extract(detail, '$.dropped')) AND {_WHOLE} GROUP BY 1, 2
"""


class Counts:
    """It remembers what cannot have changed since it was last asked."""

    def __init__(self) -> None:
        self._spans: dict[tuple[int, int, int], int] = {}
        self._singly: tuple[int, list[tuple[int, str, int]]] = -1, []

    def of(self, database: sqlite3.Connection) -> dict[str, list[dict[str, Any]]]:
        labels = Labels(database, ())
        passed = self._passed(database, [*labels.batches])
        left, by_label, sources = passed.copy(), Counter[str](), set[tuple[str, int]]()
        for lot, label, count in self._given_singly(database):
            left[lot] -= count
            by_label[label] += count
            sources.add((label, lot))
        for lot, label in labels.of_batch.items():
            by_label[label] += left[lot]
            sources.update([(label, lot)] * (left[lot] > 0))
        groups = Counter(label for label, _ in sources)
        return {
            "batches": [
                {"id": key, "label": labels.of_batch[key], "first_label": lot.label}
                | {"started_ns": lot.started_ns, "open": lot.ended_ns is None, "items": passed[key]}
                for key, lot in reversed(labels.batches.items())
            ],
            "labels": [
                {"label": label, "items": count, "batches": groups[label]}
                for label, count in sorted(by_label.items())
                if label and count
            ],
        }

    def _passed(self, database: sqlite3.Connection, batches: list[int]) -> Counter[int]:
        among = f"lot IN ({','.join(map(str, batches))})"
        query = f"SELECT lot, count(*) FROM items WHERE place BETWEEN ? AND ? AND {_WHOLE} AND "
        newest = tallied_to(database) + 1, END_OF_TIME
        passed = Counter[int](dict(database.execute(f"{query} {among} GROUP BY lot", newest)))
        spans = f"SELECT min(first), max(last), lot FROM hours WHERE {among} GROUP BY lot"
        known, now = self._spans, {}
        for span in database.execute(spans).fetchall():
            if (count := known.get(span)) is None:
                count = database.execute(f"{query} lot = ?", span).fetchone()[1]
            now[span] = count
            passed[span[2]] += count
        self._spans = now
        return passed

    def _given_singly(self, database: sqlite3.Connection) -> list[tuple[int, str, int]]:
        (latest,) = database.execute("SELECT coalesce(max(id), 0) FROM changes").fetchone()
        if (known := self._singly)[0] != latest:
            self._singly = known = latest, database.execute(_SINGLY).fetchall()
        return known[1]
