"""Checks a recipe against its line and its models, and makes the core's plan of it."""

import hashlib
from collections.abc import Iterator, Mapping
from itertools import pairwise
from pathlib import Path

from sorter.config.recipe import Recipe, RuleEntry
from sorter.config.station import StationFile
from sorter.config.toml_file import one_of, repeated
from sorter.core.errors import BadInputError, Slip, mistake
from sorter.core.readings import CAMERA_MEASURES, Colour
from sorter.core.rules import Plan, Rule
from sorter.inference.card import Card
from sorter.inference.confinement import capped
from sorter.inference.grades import exit_slips, grades_of
from sorter.inference.inability import inability_slips
from sorter.inference.model import Model
from sorter.inference.opening import open_entry
from sorter.inference.uses import UNKNOWN, in_parts, model_slips, uses_of


def open_models(
    path: Path, recipe: Recipe, station: StationFile, gpu: bool = False
) -> dict[str, Model]:
    """If any cannot be opened, says all else that is wrong with the recipe as well."""
    models, mistakes = {}, list[str]()
    with capped(gpu):  # all together
        for name, entry in recipe.models.items():
            try:
                models[name] = open_entry(path, name, entry, gpu)
            except BadInputError as error:
                mistakes += error.mistakes
    if mistakes:
        others = (mistake(path, *slip) for slip in _slips(recipe, station, models))
        raise BadInputError(*mistakes, *others)
    return models


def bind(path: object, recipe: Recipe, station: StationFile, models: Mapping[str, Model]) -> Plan:
    slips = list(_slips(recipe, station, models))
    if slips:
        raise BadInputError(*(mistake(path, *slip) for slip in slips))
    grades = {grade.name: index for index, grade in enumerate(recipe.grades)}
    uses = [use for n, e in recipe.models.items() for use in uses_of(n, e, station, models[n])]
    views = {rule.measure.partition(".")[0]: 1 for rule in recipe.rules if rule.measure}
    views |= dict.fromkeys(recipe.also_read, 1)
    for entry in recipe.models.values():
        for name in entry.stations:
            own = entry.views if name in {camera.name for camera in station.cameras} else 1
            views[name] = max(views.get(name, 1), own)
    measured = {rule.measure for rule in recipe.rules}
    return Plan(
        name=recipe.name,
        digest=hashlib.sha256(recipe.content.encode()).hexdigest()[:16],
        grades=grades_of(recipe, station),
        # A rule is repeated for each view, so that the worst view wins as the worst rule does.
        rules=tuple(
            _compile(rule, output or None, grades)
            for rule in recipe.rules
            for output in [use.output for use in uses if use.name == rule.model] or [""]
        ),
        models=tuple(uses),
        views={name: views[name] for name in station.stations if name in views},
        optional=tuple(sorted({name for e in recipe.models.values() for name in e.may_lack})),
        rejects=recipe.rejects,
        usual_rejects=recipe.usual_rejects,
        crop_px=recipe.crop_px or 0,
        shares={
            camera.name: tuple(
                c for c in recipe.palette if f"{camera.name}.{c.measure}" in measured
            )
            for camera in station.cameras
        },
    )


def _compile(rule: RuleEntry, output: str | None, grades: Mapping[str, int]) -> Rule:
    bounded = rule.bands[:-1]
    return Rule(
        name=rule.name,
        model=output,
        share=rule.share,
        measure=rule.measure,
        classes={label: grades[grade] for label, grade in rule.classes.items()},
        edges=tuple(band.edge or 0.0 for band in bounded),
        edge_goes_up=tuple(band.below is not None for band in bounded),
        bands=tuple(grades[band.grade] for band in rule.bands),
        min_confidence=rule.min_confidence,
        doubtful=grades.get(rule.doubtful or ""),
        unknown=grades.get(rule.unknown or ""),
    )


def _slips(recipe: Recipe, station: StationFile, models: Mapping[str, Model]) -> Iterator[Slip]:
    yield from _grade_slips(recipe, station)
    yield from _colour_slips(recipe, station)
    for name, model in models.items():
        yield from model_slips(name, recipe, station, model)
    if set(recipe.also_read) - set(station.stations):
        yield "also_read", recipe.also_read, f"each {one_of(station.stations)}"
    yield from inability_slips(recipe, station, models)
    for number, rule in enumerate(recipe.rules, 1):
        yield from _rule_slips(f"rules[{number}]", rule, recipe, station, models)


def _grade_slips(recipe: Recipe, station: StationFile) -> Iterator[Slip]:
    for name in repeated([grade.name for grade in recipe.grades]):
        yield "grades.name", name, "must differ from every other grade's"
    for name in repeated([rule.name for rule in recipe.rules]):
        yield "rules.name", name, "must differ from every other rule's"
    yield from exit_slips(recipe, station)


def _colour_slips(recipe: Recipe, station: StationFile) -> Iterator[Slip]:
    for colour in recipe.palette:
        key = f"colours.{colour.name}"
        for field, span in ("saturation", colour.saturation), ("brightness", colour.brightness):
            if span[0] > span[1]:
                yield f"{key}.{field}", list(span), "must be [lowest, highest]"
        if colour == Colour(colour.name):
            yield key, {}, "takes in every pixel; give `hue_deg`, `saturation` or `brightness`"
        tinted = colour.hue_deg != (0, 360) or colour.saturation[0] > 0
        for camera in station.cameras:
            measure = f"{camera.name}.{colour.measure}"
            used = any(rule.measure == measure for rule in recipe.rules)
            if used and tinted and camera.pixel_format.startswith("Mono"):
                yield key, measure, f"{camera.name!r} is a grey camera, which sees only brightness"


def _rule_slips(
    key: str, rule: RuleEntry, recipe: Recipe, station: StationFile, models: Mapping[str, Model]
) -> Iterator[Slip]:
    grades = [grade.name for grade in recipe.grades]
    named = {f"classes.{label}": grade for label, grade in rule.classes.items()}
    named |= {f"bands[{n}].grade": band.grade for n, band in enumerate(rule.bands, 1)}
    for field, grade in {**named, "doubtful": rule.doubtful, "unknown": rule.unknown}.items():
        if grade is not None and grade not in grades:
            yield f"{key}.{field}", grade, one_of(grades)
    seen = [*CAMERA_MEASURES, *(colour.measure for colour in recipe.palette)]
    measures = ["length_mm", *(f"{c.name}.{m}" for c in station.cameras for m in seen)]
    if (rule.model is None) == (rule.measure is None):
        yield key, rule.name, "needs either `model` or `measure`"
    elif rule.measure is not None and rule.measure not in measures:
        yield f"{key}.measure", rule.measure, one_of(measures)
    elif rule.model is not None and rule.model not in recipe.models:
        yield f"{key}.model", rule.model, one_of(recipe.models)
    elif rule.model is not None and rule.model not in models:
        return
    elif rule.share is not None:
        yield from _share_slips(key, rule, recipe, models)
    elif rule.model is not None and models[rule.model].card.classes:
        yield from _class_slips(key, rule, models[rule.model].card)
    else:
        yield from _band_slips(key, rule)


def _share_slips(
    key: str, rule: RuleEntry, recipe: Recipe, models: Mapping[str, Model]
) -> Iterator[Slip]:
    if rule.model is None or not in_parts(recipe.models[rule.model], models[rule.model]):
        yield f"{key}.share", rule.share, "needs a model with `pixels = true` or `tile_px`"
    elif rule.share not in (known := [*(models[rule.model].card.classes or []), UNKNOWN]):
        yield f"{key}.share", rule.share, one_of(known)
    yield from _band_slips(key, rule)


def _class_slips(key: str, rule: RuleEntry, card: Card) -> Iterator[Slip]:
    classes = card.classes or []
    if rule.bands:
        yield f"{key}.model", rule.model, "gives classes, so the rule takes `classes`, not `bands`"
    elif set(rule.classes) != set(classes):
        allowed = "must name exactly the model's classes: " + ", ".join(map(repr, classes))
        yield f"{key}.classes", list(rule.classes), allowed


def _band_slips(key: str, rule: RuleEntry) -> Iterator[Slip]:
    if rule.classes or not rule.bands:
        yield key, rule.name, "looks at a number, so it takes `bands`, not `classes`"
        return
    if rule.min_confidence:
        yield f"{key}.min_confidence", rule.min_confidence, "applies to classes only"
    for number, band in enumerate(rule.bands, 1):
        stated = (band.below is not None) + (band.up_to is not None)
        last = number == len(rule.bands)
        if stated != (not last):
            allowed = "the last band takes the rest, so it has no edge"
            allowed = allowed if last else "needs either `below` or `up_to`"
            yield f"{key}.bands[{number}]", band.model_dump(exclude_none=True), allowed
    edges = [band.edge for band in rule.bands if band.edge is not None]
    if any(low >= high for low, high in pairwise(edges)):
        yield f"{key}.bands", edges, "the edges must rise"
