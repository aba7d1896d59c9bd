"""How the product in shadow is doing, quickly enough for a page that asks again and again."""

import sqlite3
from typing import Any

from sorter.records import queries
from sorter.records.entries import Product
from sorter.records.teaching.shadow_report import LATEST, right_by_labels
from sorter.records.teaching.successor import places_in

RESUMER = "sorter"  # who starts it again after a restart

_EXITS = f"""
SELECT live_exit, exit, count(*) FROM
(SELECT live_exit, exit FROM shadow WHERE product = ? ORDER BY item DESC LIMIT {LATEST})
WHERE exit != '' GROUP BY 1, 2 ORDER BY 3 DESC
"""
_BEGUN_BESIDE = f"""
SELECT subject FROM changes WHERE kind IN {queries.PUT_IN_FORCE} AND +id < (
    SELECT max(id) FROM changes WHERE kind = 'shadow' AND subject = ? AND who != '{RESUMER}'
) ORDER BY id DESC LIMIT 1
"""


def trial_of(database: sqlite3.Connection, trial: Product, live: Product) -> dict[str, Any]:
    """`outdated`: the line's recipe has changed since it began, which a swap would undo."""
    exits = database.execute(_EXITS, (trial.id,)).fetchall()
    (beside,) = database.execute(_BEGUN_BESIDE, (trial.id,)).fetchone() or (live.id,)
    own = {place.name: place.classes for place in places_in(trial)}
    return {
        "id": trial.id,
        "name": trial.plan.name,
        "files": {name: model.file for name, model in trial.models.items()},
        "compared": sum(count for _, _, count in exits),
        "moved": [{"from": a, "to": b, "items": count} for a, b, count in exits if a != b],
        "right": right_by_labels(database, trial),
        "outdated": beside != live.id,
        "forgets": [
            each
            for place in places_in(live)
            for each in place.classes
            if each not in own.get(place.name, ())
        ],
    }
