"""The latest items, judged again by the core's own rules on their recorded outputs."""

import sqlite3
from functools import cache
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from sorter.core.outputs import Output
from sorter.core.record import ItemRecord
from sorter.core.rules import Plan, Rule, verdict_on
from sorter.inference.trial import Lack, Trial
from sorter.records.entries import BATCHES
from sorter.records.queries import product_of
from sorter.records.rows import select

ITEMS = 1000
SEARCHED = 120_000  # rows, which is more than two batches of the largest size

Grades = NDArray[np.intp]  # by item. One beyond the plan's last stands for the fail-safe exit.


class Sample:
    def __init__(self, database: sqlite3.Connection, plan: Plan) -> None:
        clause = f"""
            WHERE place > (SELECT max(place) FROM items) - {SEARCHED} AND completes IS NULL
            AND lot NOT IN (SELECT id FROM lots WHERE kind IN {BATCHES})
            ORDER BY place DESC LIMIT {ITEMS}"""
        rows, trial = list(select(database, clause)), Trial(plan, {}, 0)
        product_by = cache(lambda recipe, *models: product_of(database, recipe, models))
        self._items: list[tuple[ItemRecord, dict[str, Output]]] = []
        no_verdict = 0
        for record in (row.record for row in rows):
            if record.rule is None:
                no_verdict += 1
            elif own := product_by(record.recipe, *record.models.values()):
                tried = trial.attempt(record, own.plan, lambda view: None)
                if not isinstance(tried, Lack) and tried.verdict.rule is not None:
                    self._items.append((record, tried.outputs))
        self.about: dict[str, Any] = {
            "items": len(rows),
            "judged": len(self._items),
            "no_verdict": no_verdict,
            "other_model": len(rows) - len(self._items) - no_verdict,
            "from_ns": rows[-1].seen_time_ns if rows else None,
            "to_ns": rows[0].seen_time_ns if rows else None,
        }
        self._plan = plan
        self._as_it_is = [self._judged(rule) for rule in plan.rules]
        self._last = list(zip(plan.rules, self._as_it_is, strict=True))

    def by_rule(self, plan: Plan) -> Grades:
        """A row for each rule of the sample's plan, or of an edit of it.

        Each rule is judged by itself, so that a slider's move costs one rule, not the recipe.
        """
        rows = []
        for index, rule in enumerate(plan.rules):
            if rule == self._plan.rules[index]:
                rows.append(self._as_it_is[index])
                continue
            if rule != self._last[index][0]:
                self._last[index] = rule, self._judged(rule)
            rows.append(self._last[index][1])
        return np.stack(rows)

    def values(self, rule: Rule) -> NDArray[np.float64]:
        """The number that it looks at. For a rule of classes, that is the model's confidence."""
        return np.array([_value(rule, *each) for each in self._items], np.float64)

    def labels(self, rule: Rule) -> list[str | None]:
        return [outputs[rule.model or ""].label for _, outputs in self._items]

    def _judged(self, rule: Rule) -> Grades:
        alone = replace(self._plan, rules=(rule,))
        ranks = {name: n for n, name in enumerate([*(each.name for each in alone.grades), None])}
        verdicts = (verdict_on(alone, out, r.readings, r.length_mm, 0) for r, out in self._items)
        return np.array([ranks[verdict.grade] for verdict in verdicts], np.intp)


def _value(rule: Rule, record: ItemRecord, outputs: dict[str, Output]) -> float | None:
    if rule.measure:
        view, _, measure = rule.measure.partition(".")
        return record.readings[view].measures[measure] if measure else record.length_mm
    output = outputs[rule.model or ""]
    if rule.share:
        return output.shares.get(rule.share, output.unknown_percent)
    return output.confidence if rule.classes else output.value
