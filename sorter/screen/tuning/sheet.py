"""A product's settings as the page shows them, and what an edit of them would do."""

import threading
import time
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from sorter.config.recipe import Recipe, RuleEntry
from sorter.config.recipe_changes import EDIT, Setting, Value, differences, edited, settings_of
from sorter.config.toml_file import one_of
from sorter.core.errors import BadInputError, mistake
from sorter.core.rules import Plan
from sorter.inference.binding import bind
from sorter.inference.grades import exit_slips
from sorter.inference.uses import in_parts
from sorter.records import queries
from sorter.records.entries import Product, Run
from sorter.records.schema import reading
from sorter.screen.tuning.chart import chart_of, unit_of
from sorter.screen.tuning.sample import Grades, Sample
from sorter.simulator.replay.recorded import StandIn, recipe_of, station_of

FRESH_S = 2.0  # for which a sample serves, at least
REST = 30  # and for this many times the work of taking it
KEPT = 4

Edit = Mapping[Setting, Value]


class Sheet:
    def __init__(self, journal: Path, product: Product, run: Run) -> None:
        """From the journal alone, so it opens no model, and knows the station as it is running."""
        self.product, self.recipe, self._station = product, recipe_of(product), station_of(run)
        self._models = {name: StandIn(each) for name, each in product.models.items()}
        self._journal, self._plan = journal, bind(EDIT, self.recipe, self._station, self._models)
        self._taken: tuple[Sample, float] | None = None  # with the time until which it serves
        self._lock = threading.Lock()

    def described(self) -> dict[str, Any]:
        station = self._station
        return {
            "id": self.product.id,
            "name": self.recipe.name,
            "exits": station.exit_names,
            "failsafe": station.failsafe.exit,
            "bin_switches": station.plant.bin_switches,
            "grades": [grade.name for grade in self.recipe.grades],
            "rules": [self._rule(each) for each in self.recipe.rules],
            "settings": [[*key, value] for key, value in settings_of(self.recipe).items()],
        }

    def bound(self, edit: Edit) -> tuple[Recipe, Plan]:
        """Refuses what the line would."""
        recipe = edited(self.recipe, edit)
        return recipe, bind(EDIT, recipe, self._station, self._models)

    def preview(self, edit: Edit, rule: str | None) -> dict[str, Any]:
        entry = self._entry(rule) if rule else None
        try:
            (recipe, plan), problems = self.bound(edit), list[str]()
        except BadInputError as error:
            recipe, plan, problems = self.recipe, self._plan, [*error.mistakes[:20]]
        with self._lock:
            sample = self._sample()
            now, by_rule = sample.by_rule(self._plan).max(axis=0), sample.by_rule(plan)
        would, exits = by_rule.max(axis=0), self._station.exit_names  # the worst grade wins
        failsafe = exits.index(self._station.failsafe.exit)
        went, goes = self._exits(self._plan, failsafe)[now], self._exits(plan, failsafe)[would]
        return sample.about | {
            "problems": problems,
            "changes": differences(self.recipe, recipe, ()) if edit else [],
            "changed": int(np.count_nonzero((now != would) | (went != goes))),
            "grades": _split([*(grade.name for grade in plan.grades), None], now, would),
            "exits": _split([*exits], went, goes),
            **(self._charted(entry, plan, sample, by_rule) if entry else {}),
        }

    def exit_choices(self, edit: Edit, grade: str) -> dict[str, Any]:
        """Found by trying each, so that only the binding has to know what is allowed."""
        recipe, names = edited(self.recipe, edit), self._station.exit_names
        if not (own := next((each for each in recipe.grades if each.name == grade), None)):
            allowed = one_of(each.name for each in recipe.grades)
            raise BadInputError(mistake(EDIT, "grade", grade, allowed))

        def fits(exit_: str, overflow: str | None) -> bool:
            tried = own.model_copy(update={"exit": exit_, "overflow": overflow})
            grades = [tried if each is own else each for each in recipe.grades]
            return not any(exit_slips(recipe.model_copy(update={"grades": grades}), self._station))

        return {
            "exits": [
                {"exit": name, "overflow": own.overflow if kept else None}
                for name in names
                if (kept := fits(name, own.overflow)) or fits(name, None)
            ],
            "overflows": [name for name in names if fits(own.exit, name)],
        }

    def _entry(self, name: str) -> RuleEntry:
        rules = {each.name: each for each in self.recipe.rules}
        if name not in rules:
            raise BadInputError(mistake(EDIT, "rule", name, one_of(rules)))
        return rules[name]

    def _rule(self, rule: RuleEntry) -> dict[str, Any]:
        name = rule.model or ""
        model = self._models.get(name)
        sure = model and (model.gives_confidence or in_parts(self.recipe.models[name], model))
        return {
            "name": rule.name,
            "looks_at": [rule.model or rule.measure, rule.share],
            "unit": unit_of(rule, self.product.models[name].card if model else {}),
            "classes": [*rule.classes],
            "edges": ["up_to" if band.below is None else "below" for band in rule.bands[:-1]],
            "has_confidence": bool(rule.classes and sure),
            "flags_unknown": bool(model and model.flags_unknown),
        }

    def _sample(self) -> Sample:
        if not self._taken or time.monotonic() > self._taken[1]:
            start_s = time.thread_time()
            with reading(self._journal) as database:
                sample = Sample(database, self._plan)
            rest_s = max(FRESH_S, REST * (time.thread_time() - start_s))
            self._taken = sample, time.monotonic() + rest_s
        return self._taken[0]

    def _charted(
        self, entry: RuleEntry, plan: Plan, sample: Sample, by_rule: Grades
    ) -> dict[str, Any]:
        """Of an item's views, it shows the least sure; or the one that this rule grades worst."""
        rows = [index for index, rule in enumerate(plan.rules) if rule.name == entry.name]
        views = [plan.rules[index] for index in rows]
        values, worst = np.stack([*map(sample.values, views)]), by_rule[rows].argmax(axis=0)
        shown = values.min(axis=0) if entry.classes else values[worst, np.arange(len(worst))]
        labels = [*map(sample.labels, views)] if entry.classes else []
        counts = Counter(labels[view][item] for item, view in enumerate(worst) if labels)
        doubted = len(self._station.exit_names)  # a series of its own, after the exits'
        series = self._exits(plan, doubted)[by_rule.max(axis=0)]
        return {
            "rule": entry.name,
            "chart": chart_of(entry, views[0].edges, shown, series, doubted + 1),
            "classes": [counts[label] for label in entry.classes],
        }

    @staticmethod
    def _exits(plan: Plan, failsafe: int) -> Grades:
        return np.array([*(grade.exit for grade in plan.grades), failsafe], np.intp)


def _split(names: list[str | None], now: Grades, would: Grades) -> list[dict[str, Any]]:
    counts = (np.bincount(each, minlength=len(names)).tolist() for each in (now, would))
    return [
        {"name": name, "now": before, "would": after}
        for name, before, after in zip(names, *counts, strict=True)
    ]


class Sheets:
    """Those of the last few products that were asked for."""

    def __init__(self, journal: Path) -> None:
        self._journal, self._lock = journal, threading.Lock()
        self._kept: dict[tuple[str, int], Sheet] = {}

    def of(self, product: str | None) -> Sheet:
        """With none, of the one in force."""
        with self._lock, reading(self._journal) as database:
            if not product and (in_force := queries.product_in_force(database)):
                product = in_force.id
            if not (product and (run := queries.last_run(database))):
                raise BadInputError("The line has not run yet.")
            if not (sheet := self._kept.pop((product, run.run), None)):
                if not (found := queries.product_by_id(database, product)):
                    raise BadInputError(mistake(EDIT, "based_on", product, "is no product's id"))
                sheet = Sheet(self._journal, found, run.record)
            self._kept = dict([*self._kept.items()][1 - KEPT :]) | {(product, run.run): sheet}
            return sheet
