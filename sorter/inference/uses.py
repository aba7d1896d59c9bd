"""How a recipe puts one model to use: on which views, whole or in parts, and without what."""

from collections.abc import Iterator, Sequence
from itertools import product

from sorter.config.camera import Camera
from sorter.config.process import ProcessInput
from sorter.config.recipe import ModelEntry, Recipe
from sorter.config.spectrometer import LineCamera, Spectrometer
from sorter.config.station import StationFile
from sorter.config.toml_file import one_of, repeated
from sorter.core.errors import Slip
from sorter.core.rules import Correction, ModelUse
from sorter.core.views import numbered, station_of
from sorter.inference.model import Model

UNKNOWN = "unknown"  # as a rule's `share`


def input_of(sensor: Camera | Spectrometer) -> str:
    return "photo" if isinstance(sensor, Camera) else "spectrum"


def tile_px_of(entry: ModelEntry, model: Model) -> int:
    return entry.tile_px or model.card.tile_px or 0


def in_parts(entry: ModelEntry, model: Model) -> bool:
    return entry.pixels or bool(tile_px_of(entry, model))


def uses_of(name: str, entry: ModelEntry, station: StationFile, model: Model) -> list[ModelUse]:
    """One for each view, or for each pair of views where the model takes both sensors."""
    by_input = dict[str, list[str]]()
    for each in entry.stations:
        kind = input_of(station.stations[each])
        count = entry.views if kind == "photo" else 1
        by_input.setdefault(kind, []).extend(numbered(each, index) for index in range(count))
    return [
        ModelUse(
            name=name,
            output=numbered(name, index),
            digest=model.digest,
            stations=tuple(map(station_of, views)),
            views=views,
            photo_px=model.card.photo_px or 0,
            process=tuple(model.card.process),
            tile_px=tile_px_of(entry, model),
            pixels=entry.pixels,
            corrections=tuple(
                Correction(c.slope, c.bias, tuple(c.lanes)) for c in entry.corrections
            ),
        )
        for index, views in enumerate(product(*by_input.values()))
    ]


def needed_process(station: StationFile, uses: Sequence[ModelUse]) -> list[ProcessInput]:
    return [each for each in station.process if any(each.name in use.process for use in uses)]


def model_slips(name: str, recipe: Recipe, station: StationFile, model: Model) -> Iterator[Slip]:
    key, entry, card = f"models.{name}", recipe.models[name], model.card
    if not any(rule.model == name for rule in recipe.rules):
        yield key, entry.file, "no rule uses this model; add one, or remove it"
    if "#" in name:
        yield key, name, "a model's name cannot hold #, which numbers its views"
    if entry.target not in (None, card.target):
        yield f"{key}.target", entry.target, f"{entry.file} predicts {card.target!r}"
    for needed in card.process:
        if needed not in (known := [each.name for each in station.process]):
            allowed = f"takes the process input {needed!r}, which needs a [[process]] table in the "
            yield f"{key}.file", entry.file, f"{allowed}station file; that has {known or 'none'}"
    if not set(entry.stations) <= set(station.stations) or repeated(entry.stations):
        yield f"{key}.stations", entry.stations, f"each {one_of(station.stations)}, and only once"
        return
    sensors = [station.stations[each] for each in entry.stations]
    if set(map(input_of, sensors)) != set(card.inputs):
        allowed = f"must give {entry.file} one {' and one '.join(card.inputs)}"
        yield f"{key}.stations", entry.stations, allowed
    for sensor in sensors:
        if isinstance(sensor, Spectrometer) and (why := model.uncovered(*sensor.range_nm)):
            yield f"{key}.stations", entry.stations, f"{sensor.name!r} {why}"
    if entry.views > 1 and "photo" not in card.inputs:
        yield f"{key}.views", entry.views, "only a camera takes several views"
    yield from _part_slips(key, entry, station, model)
    yield from _lack_slips(key, entry, recipe, model)
    yield from _correction_slips(f"{key}.corrections", entry, station, model)


def _correction_slips(
    key: str, entry: ModelEntry, station: StationFile, model: Model
) -> Iterator[Slip]:
    if entry.corrections and model.card.classes:
        yield key, entry.file, "a slope and bias correct a number, and this model gives classes"
    every = range(1, station.lanes + 1)
    lanes = [lane for each in entry.corrections for lane in each.lanes or every]
    if len(set(lanes)) < len(lanes) or not set(lanes) <= set(every):
        yield key, lanes, f"each of lanes 1 to {station.lanes} can have one at most"
    for number, each in enumerate(entry.corrections, 1):
        if each.fitted_for not in (None, model.digest):
            allowed = f"{entry.file} is now {model.digest}; fit it again, or remove the correction"
            yield f"{key}[{number}].fitted_for", each.fitted_for, allowed


def _part_slips(key: str, entry: ModelEntry, station: StationFile, model: Model) -> Iterator[Slip]:
    card, sensors = model.card, [station.stations[each] for each in entry.stations]
    tile_px = tile_px_of(entry, model)
    if in_parts(entry, model) and (not card.classes or len(card.inputs) > 1 or card.process):
        yield key, entry.file, "pixels and tiles are counted by a model of classes, with one input"
    if entry.pixels and not all(isinstance(sensor, LineCamera) for sensor in sensors):
        yield f"{key}.pixels", True, "its stations must be line cameras"
    if tile_px and not (station.bench and all(isinstance(each, Camera) for each in sensors)):
        yield f"{key}.tile_px", tile_px, "tiles are cut from a camera's picture at a [bench]"


def _lack_slips(key: str, entry: ModelEntry, recipe: Recipe, model: Model) -> Iterator[Slip]:
    if entry.may_lack and not model.card.either_sensor:
        allowed = f"{entry.file} needs all of its inputs; `train` on pairs makes one that does not"
        yield f"{key}.may_lack", entry.may_lack, allowed
    for name in entry.may_lack:
        others = [
            f"model {other!r}"
            for other, each in recipe.models.items()
            if name in each.stations and name not in each.may_lack
        ]
        others += [
            f"rule {rule.name!r}"
            for rule in recipe.rules
            if (rule.measure or "").startswith(f"{name}.")
        ]
        if name not in entry.stations:
            yield f"{key}.may_lack", name, one_of(entry.stations)
        elif others:
            yield f"{key}.may_lack", name, f"{others[0]} cannot do without that station"
