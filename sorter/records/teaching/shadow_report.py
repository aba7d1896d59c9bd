"""How a product did in shadow, beside the one that sorted."""

import math
import sqlite3
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any, NamedTuple

import msgspec

from sorter.core.errors import BadInputError, mistake
from sorter.core.outputs import Output
from sorter.core.record import ItemRecord
from sorter.core.rules import Plan
from sorter.records import queries
from sorter.records.entries import Product, Shadowed
from sorter.records.queries import product_by_id
from sorter.records.rows import Row, select
from sorter.records.teaching.export import EXPORT
from sorter.records.teaching.labels import ITEM, Labels
from sorter.records.teaching.shortfalls import shortfalls

LATEST = 20_000  # items, whose models' outputs are compared
LAST_LABELLED = 200
UNKNOWN = "(unknown)"

_shadowed = msgspec.json.Decoder(Shadowed).decode


class Pair(NamedTuple):
    row: Row
    live: Product
    shadowed: Shadowed


def shadow_report(
    database: sqlite3.Connection, product: str | None = None, listed: int = 20
) -> dict[str, Any]:
    """Of the product that was last started in shadow, or of the one whose id begins so."""
    trial, started_ns = _trial(database, product)
    rows = _Rows(database, trial.id)
    query = "SELECT live_exit, exit, count(*) FROM shadow WHERE product = ? GROUP BY 1, 2"
    counts = {(live, own): count for live, own, count in database.execute(query, (trial.id,))}
    exits = {pair: count for pair, count in counts.items() if pair[1]}
    differing = [pair for pair in exits if pair[0] != pair[1]]
    compared, disagreed = sum(exits.values()), sum(map(exits.__getitem__, differing))
    latest = list(rows.latest("exit != ''", (), LATEST))
    lives = {pair.live.id: pair.live for pair in latest or rows.latest("1", (), 1)}
    found = chain(*(rows.latest("live_exit = ? AND exit = ?", each, listed) for each in differing))
    disagreeing = sorted(found, key=lambda pair: pair.shadowed.item, reverse=True)[:listed]
    labels, exported = Labels(database), _exported(database, started_ns)
    labelled = [(labels.of(row), row) for row in rows.within(labels) if labels.is_whole(row.record)]
    truths = [(label, rows.pair(row)) for label, row in labelled if row.record.lot not in exported]
    return {
        "shadow": _named(trial),
        "live": [*map(_named, lives.values())],
        "started_ns": started_ns,
        "compared": compared,
        "skipped": sum(count for (live, own), count in counts.items() if live and not own),
        "unjudged": counts.get(("", ""), 0),
        "disagreed": disagreed,
        "agreement": 1 - disagreed / compared if compared else None,
        "exits": _cells(exits),
        "models": {name: _compared(trial, name, latest, truths) for name in trial.models},
        "disagreeing": [_told(pair, labels) for pair in disagreeing],
        "warnings": [*{w: 0 for each in lives.values() for w in shortfalls(each.plan, trial.plan)}],
    }


def right_by_labels(database: sqlite3.Connection, trial: Product) -> list[dict[str, Any]]:
    """For each new model of classes, both sides' hits on the items last labelled one by one."""
    query = f"SELECT subject FROM changes WHERE +kind = ? ORDER BY id DESC LIMIT {LAST_LABELLED}"
    items = {int(subject) for (subject,) in database.execute(query, (ITEM,))}
    labels, rows = Labels(database, items), _Rows(database, trial.id)
    truths = [
        (label, rows.pair(row))
        for key, label in labels.of_item.items()
        for row in select(database, "WHERE item = ? AND run = ?", key)
    ]
    pairs = [pair for _, pair in truths if pair]
    found = (_compared(trial, name, pairs, truths) for name in trial.models)
    keys = "labelled", "shadow_right", "live_right"
    return [
        {k: each[k] for k in keys} for each in found if each.get(keys[0]) and not each["unchanged"]
    ]


class _Rows:
    """The trial's rows, each with its item's."""

    def __init__(self, database: sqlite3.Connection, product: str) -> None:
        self._database, self._product = database, product
        self._products: dict[tuple[str, ...], Product | None] = {}

    def latest(self, condition: str, values: tuple[str, ...], most: int) -> Iterator[Pair]:
        query = f"SELECT item, run FROM shadow WHERE product = ? AND {condition}"
        query += " ORDER BY item DESC LIMIT ?"
        for key in self._database.execute(query, (self._product, *values, most)):
            rows = select(self._database, "WHERE item = ? AND run = ?", key)
            yield from filter(None, map(self.pair, rows))

    def within(self, labels: Labels) -> Iterator[Row]:
        query = "SELECT {}(item) FROM shadow WHERE product = ?"
        first, last = (
            self._database.execute(query.format(end), (self._product,)).fetchone()[0] or 0
            for end in ("min", "max")
        )
        return (row for row in labels.rows(items=range(first, last + 1)) if labels.of(row))

    def pair(self, row: Row) -> Pair | None:
        r, query = (
            row.record,
            "SELECT record FROM shadow WHERE product = ? AND item = ? AND run = ?",
        )
        if (key := (r.recipe, *r.models.values())) not in self._products:
            self._products[key] = queries.product_of(self._database, key[0], key[1:])
        found = self._database.execute(query, (self._product, r.item, row.run)).fetchone()
        live = self._products[key]
        return Pair(row, live, _shadowed(found[0])) if found and live else None


def _trial(database: sqlite3.Connection, begins: str | None) -> tuple[Product, int]:
    """With when it was first started."""
    starts = list(queries.changes(database, "WHERE kind = 'shadow'"))
    if not starts:
        raise BadInputError("nothing has run in shadow; begin with `sorter shadow start`")
    ids = [change.subject for _, change in reversed(starts)]
    chosen = next((each for each in ids if each.startswith(begins or "")), "")
    if not (product := product_by_id(database, chosen)):
        allowed = f"has not run in shadow; the latest are {', '.join([*dict.fromkeys(ids)][:5])}"
        raise BadInputError(mistake("shadow report", "ID", begins or chosen, allowed))
    return product, next(time_ns for time_ns, change in starts if change.subject == chosen)


def _exported(database: sqlite3.Connection, before_ns: int) -> set[int]:
    """The batches that it may have learnt from. One that stayed open holds the same pieces."""
    exports = queries.changes(database, "WHERE kind = ? AND time_ns < ?", (EXPORT, before_ns))
    batches = {lot.id for lot in queries.lots(database, "WHERE kind = 'teach'")}
    return batches & {lot for _, change in exports for lot in change.detail["lots"]}


def _compared(
    trial: Product, name: str, latest: list[Pair], truths: list[tuple[str, Pair | None]]
) -> dict[str, Any]:
    def answers(pair: Pair) -> tuple[str | float | None, str | float | None]:
        live = _answer(
            pair.live.plan, _counterpart(pair.live, trial, name), pair.row.record.outputs
        )
        return live, _answer(trial.plan, name, pair.shadowed.outputs)

    both = [each for each in map(answers, latest) if None not in each]
    same = all(name in p.live.models for p in latest) and {
        p.live.models[name].digest for p in latest
    } == {trial.models[name].digest}
    found: dict[str, Any] = {"unchanged": same, "items": len(both)}
    if not (classes := trial.models[name].card.get("classes")):
        steps = [b - a for a, b in both if isinstance(a, float) and isinstance(b, float)]
        mean, square = (sum(s**power for s in steps) / max(len(steps), 1) for power in (1, 2))
        return found | {"items": len(steps), "mean_change": mean, "rms_change": math.sqrt(square)}
    known = [(label, *answers(pair)) for label, pair in truths if pair and label in classes]
    known = [each for each in known if each[2] is not None]
    lives = [label == live for label, live, _ in known if live is not None]
    return found | {
        "classes": _cells(Counter((str(live), str(own)) for live, own in both)),
        "labelled": len(known),
        "shadow_right": sum(label == own for label, _, own in known),
        "live_right": sum(lives) if len(lives) == len(known) else None,
    }


def _counterpart(live: Product, trial: Product, name: str) -> str:
    """The live model of that name, or else of that target."""
    target = trial.models[name].card["target"]
    alike = (other for other, model in live.models.items() if model.card["target"] == target)
    return name if name in live.models else next(alike, "")


def _answer(plan: Plan, name: str, outputs: Mapping[str, Output]) -> str | float | None:
    """Of several views: the class with the worst grade, as on the line; or the mean number."""
    own = [outputs[use.output] for use in plan.models if use.name == name and use.output in outputs]
    if not own:
        return None
    if any(each.unknown for each in own):
        return UNKNOWN
    if values := [each.value for each in own if each.value is not None]:
        return sum(values) / len(values)
    grades = next((rule.classes for rule in plan.rules if rule.model == name and rule.classes), {})
    return max((each.label or "" for each in own), key=lambda label: grades.get(label, 0))


def _told(pair: Pair, labels: Labels) -> dict[str, Any]:
    def side(exit_: str, r: ItemRecord | Shadowed) -> dict[str, Any]:
        outputs = msgspec.to_builtins(r.outputs)
        return {"exit": exit_, "grade": r.grade, "rule": r.rule, "outputs": outputs}

    row, _, own = pair
    about = {"item": row.record.item, "time_ns": row.time_ns, "label": labels.of(row)}
    return about | {"live": side(own.live_exit, row.record), "shadow": side(own.exit, own)}


def _named(product: Product) -> dict[str, Any]:
    files = {name: model.file for name, model in product.models.items()}
    return {"id": product.id, "name": product.plan.name, "models": files}


def _cells(counts: Mapping[tuple[str, str], int]) -> list[dict[str, Any]]:
    return [{"live": a, "shadow": b, "items": n} for (a, b), n in sorted(counts.items())]
