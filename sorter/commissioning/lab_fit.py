"""Pairs each sample's lab value with what the model in force makes of it, for each instrument."""

import functools
import sqlite3
import statistics
import time
import tomllib
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from sorter.config.recipe import read_recipe
from sorter.config.station import STATION_TABLES
from sorter.core.errors import BadInputError, mistake
from sorter.core.outputs import Output
from sorter.daemon.shelf import Shelf
from sorter.inference.opening import open_entry
from sorter.inference.trial import Trial
from sorter.records import queries
from sorter.records.checks.spelling import require_name
from sorter.records.entries import Product
from sorter.records.kept import find_kept
from sorter.records.laboratory.fitting import Pair, fitted
from sorter.records.laboratory.numbers import key_of
from sorter.records.laboratory.results import column_among
from sorter.records.laboratory.samples import RECENT_DAYS, RECENT_NS, rows_by_sample, samples_in
from sorter.records.queries import product_in_force
from sorter.records.rows import Row
from sorter.records.schema import FILE_NAME, reading
from sorter.records.summary import END_OF_TIME
from sorter.sensing.arrays import Pixels


def fit_line(
    state: Path,
    model: str | None = None,
    column: str | None = None,
    lanes: Collection[int] = (),
    period: tuple[int, int] | None = None,
    without: Collection[str] = (),
    any_recipe: bool = False,
) -> tuple[Product, dict[str, Any]]:
    """The product in force, and a report with a fit for each instrument, or for `lanes`."""
    with reading(state / FILE_NAME) as database:
        run, product = queries.last_run(database), product_in_force(database)
        if not (run and product):
            raise BadInputError(
                f"{state}: start the line once with the recipe that is to be fitted"
            )
        name = _model_named(product, model)
        card, every = product.models[name].card, samples_in(database)
        column = column_among(every, column, card["target"])
        keys, known = set(map(key_of, without)), {key_of(each.number) for each in every}
        for number in (each for each in without if key_of(each) not in known):
            raise BadInputError(mistake("lab fit", "--without", number, "is no sample's number"))
        groups = _instruments(tomllib.loads(run.record.station), product, name, lanes)
        valued = [each for each in every if each.number_in(column) is not None]
        span = period or (time.time_ns() - RECENT_NS, END_OF_TIME)
        timely = [each for each in valued if each.within(*span)]
        chosen = [each for each in timely if key_of(each.number) not in keys]
        judge, left_out = _Judge(state, database, product, name, any_recipe), Counter[str]()
        old = "outside the period" if period else f"from over {RECENT_DAYS} days ago (see --from)"
        left_out[f"samples {old}"] = len(valued) - len(timely)
        left_out["samples named by --without"] = len(timely) - len(chosen)
        pairs: dict[tuple[int, ...], list[Pair]] = {group: [] for group in groups}
        for sample, rows in rows_by_sample(database, chosen):
            left_out["samples with no item that is surely theirs"] += not rows
            for group, own in pairs.items():
                judged = [judge(row) for row in rows if not group or row.record.lane in group]
                left_out.update(f"items {each}" for each in judged if isinstance(each, str))
                if means := [each for each in judged if not isinstance(each, str)]:
                    raw, now = map(statistics.fmean, zip(*means, strict=True))
                    own.append(Pair(sample.number, raw, now, float(sample.values[column])))
    usual = card.get("scores", {}).get("rmse")
    return product, {
        "recipe": product.plan.name,
        "model": name,
        "digest": product.models[name].digest,
        "column": column,
        "lanes": tomllib.loads(run.record.station).get("lanes", 1),
        "fits": [{"lanes": [*group], **fitted(own, usual)} for group, own in pairs.items()],
        "recomputed": judge.recomputed,
        "left_out": dict(+left_out),
    }


class _Judge:
    """An item's raw and corrected number by the model in force, or why it has none."""

    def __init__(
        self,
        state: Path,
        database: sqlite3.Connection,
        product: Product,
        name: str,
        any_recipe: bool,
    ) -> None:
        self.recomputed = 0
        self._state, self._any_recipe, plan = state, any_recipe, product.plan
        self._product_of = functools.cache(functools.partial(queries.product_of, database))
        uses = tuple(use for use in plan.models if use.name == name)
        rules = tuple(rule for rule in plan.rules if rule.model in [use.output for use in uses])
        models = {}
        if (copy := Shelf(state).recipe(product.id)).is_file():
            model = open_entry(copy, name, read_recipe(copy).models[name])
            models[model.digest] = model
        # With no station optional: a model has another bias when it does without a sensor.
        plan = replace(plan, models=uses, rules=rules, shares={}, optional=())
        self._trial = Trial(plan, models, 0)

    def __call__(self, row: Row) -> tuple[float, float] | str:
        record, plan = row.record, self._trial.plan
        own = self._product_of(record.recipe, tuple(record.models.values()))
        if not own or (own.plan.name != plan.name and not self._any_recipe):
            return "run under another recipe (see --any-recipe)"
        if any(view not in record.readings for use in plan.models for view in use.views):
            return "with no reading"

        def kept(view: str) -> Pixels | None:
            found = find_kept(self._state, row.run, record.item, row.time_ns)
            return found[1].get(view) if found else None

        tried = self._trial.judge(record, own.plan, kept)
        if not tried or len(tried.outputs) < len(plan.models):
            return "that this model did not judge, and cannot now"
        outputs: Sequence[Output] = [*tried.outputs.values()]
        if any(each.unknown or each.value is None for each in outputs):
            return "that the model flags as unknown"
        self.recomputed += tried.ran
        now = [each.value or 0.0 for each in outputs]
        raw = [n if each.raw is None else each.raw for each, n in zip(outputs, now, strict=True)]
        return statistics.fmean(raw), statistics.fmean(now)


def _model_named(product: Product, name: str | None) -> str:
    numeric = [each for each, model in product.models.items() if not model.card.get("classes")]
    if not numeric:
        raise BadInputError(f"lab fit: no model of the recipe {product.plan.name!r} gives a number")
    only = numeric[0] if len(numeric) == 1 and name is None else name or ""
    return require_name("lab fit", "--model", only, numeric)


def _instruments(
    station: dict[str, Any], product: Product, name: str, lanes: Collection[int]
) -> list[tuple[int, ...]]:
    """The lanes that share each set of devices; none stands for all."""
    every = range(1, station.get("lanes", 1) + 1)
    for lane in (each for each in lanes if each not in every):
        raise BadInputError(mistake("lab fit", "--lane", lane, f"must be from 1 to {len(every)}"))
    read = {each for use in product.plan.models if use.name == name for each in use.stations}
    sensors = [each for table in STATION_TABLES for each in station.get(table, [])]
    devices = [d for each in sensors if each["name"] in read for d in each.get("devices", [])]
    groups = defaultdict(list)
    for lane in sorted(set(lanes)) or every:
        groups[tuple(lane in device["lanes"] for device in devices)].append(lane)
    return [() if len(own) == len(every) else tuple(own) for own in groups.values()]
