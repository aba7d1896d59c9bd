"""What each item is known to be: its batch's label, unless a person has since said otherwise."""

import json
import sqlite3
from collections.abc import Collection, Iterator

from sorter.core.reasons import Reason
from sorter.core.record import ItemRecord
from sorter.core.views import numbered
from sorter.records import queries
from sorter.records.rows import Row, select
from sorter.records.tallies import rows_of

ITEM, BATCH = "label", "batch-label"  # kinds of change
# The readings may be of two items, of a part of one, or of a neighbour.
FEED_FAULTS = {
    Reason.TOO_LONG, Reason.TOO_SHORT, Reason.TWO_OBJECTS, Reason.DOUBTFUL_MATCH, Reason.SLIPPED,
    Reason.BELT_UNSTEADY,
}  # fmt: skip


class Labels:
    """An empty label is that of something dropped."""

    def __init__(self, database: sqlite3.Connection, items: Collection[int] | None = None) -> None:
        """With `items`, it knows of those alone, and is quick however many have been labelled."""
        self._database = database
        self._views: dict[tuple[str, ...], set[str]] = {}
        self.batches = {lot.id: lot for lot in queries.lots(database, "WHERE kind = 'teach'")}
        said = {key: label for (key, _), label in self._said(BATCH).items()}
        self.of_batch = {key: said.get(key, lot.label) for key, lot in self.batches.items()}
        self.of_item = self._said(ITEM, items)  # by number and run

    def of(self, row: Row) -> str:
        return self.of_item.get((row.record.item, row.run), self.of_batch.get(row.record.lot, ""))

    def rows(
        self, lots: Collection[int] | None = None, items: range = range(2**62)
    ) -> Iterator[Row]:
        """Those of teaching batches, dropped ones too; then others that were labelled."""
        batches = [key for key in self.batches if lots is None or key in lots]
        if batches:
            only = f"completes IS NULL AND +item >= {items.start} AND +item < {items.stop}"
            yield from rows_of(self._database, batches, only=only)
        for key in sorted(key for key, label in self.of_item.items() if label and key[0] in items):
            for row in list(select(self._database, "WHERE item = ? AND run = ?", key)):
                if row.record.lot not in self.batches and (lots is None or row.record.lot in lots):
                    yield row

    def is_whole(self, record: ItemRecord) -> bool:
        """Every station confirmed it. One that did not might have seen two objects."""
        if record.reason in FEED_FAULTS or not record.readings:
            return False
        if record.rule is not None:
            return True
        if (key := (record.recipe, *record.models.values())) not in self._views:
            product = queries.product_of(self._database, key[0], key[1:])
            views = product.plan.views.items() if product else ()
            self._views[key] = {numbered(s, n) for s, count in views for n in range(count)}
        return self._views[key] == record.readings.keys() | record.lacking.keys()

    def _said(self, kind: str, only: Collection[int] | None = None) -> dict[tuple[int, int], str]:
        said, clause, values = {}, "WHERE kind = ?", [kind]
        if only is not None:
            clause += " AND subject IN (SELECT value FROM json_each(?))"
            values.append(json.dumps([*map(str, only)]))
        for _, change in queries.changes(self._database, clause, values):
            key = int(change.subject), change.detail.get("run", 0)
            said[key] = change.detail["label"]
            if not (said[key] or change.detail.get("dropped")):
                del said[key]
        return said
