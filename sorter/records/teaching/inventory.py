"""What has been collected, by batch and by label, and what of it a data set can use."""

import time
from collections import Counter, defaultdict
from collections.abc import Collection
from pathlib import Path
from typing import Any

from sorter.records.queries import product_in_force
from sorter.records.rows import Row
from sorter.records.schema import FILE_NAME, reading
from sorter.records.teaching.labels import FEED_FAULTS, Labels
from sorter.records.teaching.sources import collected
from sorter.records.teaching.successor import places_in
from sorter.sensing.labels import misspelt
from sorter.sensing.tables import is_number

RECORDER_S = 1.5
USABLE = "usable"
STANDINGS = USABLE, "feed_faults", "without_readings", "dropped"


def standing(row: Row, labels: Labels, held: set[tuple[int, int]]) -> str:
    """One of `STANDINGS`. `held` is what `collected` gives."""
    if not labels.of(row):
        return "dropped"
    if row.record.reason in FEED_FAULTS:
        return "feed_faults"
    usable = (row.record.item, row.run) in held and labels.is_whole(row.record)
    return USABLE if usable else "without_readings"


def worded(counts: dict[str, int]) -> str:
    """Those that cannot be used."""
    return ", ".join(f"{counts[k]} {k.replace('_', ' ')}" for k in STANDINGS[1:] if counts.get(k))


def inventory(state: Path, lots: Collection[int] | None = None) -> dict[str, Any]:
    """A label's `singly` are usable items that were given it one by one."""
    by_lot, by_label = (
        defaultdict[int, Counter[str]](Counter),
        defaultdict[str, Counter[str]](Counter),
    )
    with reading(state / FILE_NAME) as database:
        labels, held = Labels(database), collected(state)
        database.commit()
        for row in labels.rows(lots):
            by_lot[row.record.lot][how := standing(row, labels, held)] += 1
            if how == USABLE:
                by_label[labels.of(row)].update(
                    usable=1, singly=(row.record.item, row.run) in labels.of_item
                )
    batches = [
        {"id": key, "label": labels.of_batch[key], "first_label": lot.label}
        | {"started_ns": lot.started_ns, "open": lot.ended_ns is None}
        | {how: by_lot[key][how] for how in STANDINGS}
        for key, lot in labels.batches.items()
        if lots is None or key in lots
    ]
    return {
        "labels": [
            {"label": label, USABLE: counts[USABLE], "singly": int(counts["singly"])}
            | {"batches": [b["id"] for b in batches if b["label"] == label and b[USABLE]]}
            for label, counts in sorted(by_label.items())
        ],
        "batches": batches,
    }


def settled(state: Path, batch: int) -> dict[str, Any]:
    """A batch that has just ended. Its last readings are stored a moment after their records."""
    found: dict[str, Any] = inventory(state, [batch])["batches"][0]
    if found["without_readings"]:
        time.sleep(RECORDER_S)
        found = inventory(state, [batch])["batches"][0]
    return found


def doubts(state: Path, label: str) -> list[str]:
    """What a person should know before collecting under this label."""
    with reading(state / FILE_NAME) as database:
        labels, places = Labels(database), places_in(product_in_force(database))
    classes = [each for place in places for each in place.classes]
    used = [*labels.of_batch.values(), *labels.of_item.values()]
    if nearly := misspelt([*classes, *(each for each in used if each != label), label]).get(label):
        return [f"{label!r} {nearly}"]
    if classes and label not in classes and not is_number(label):
        known = ", ".join(map(repr, classes[:20]))
        return [f"{label!r} is a new class, which will need a new recipe; this one knows {known}"]
    return []
