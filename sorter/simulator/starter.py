"""A first recipe for models that no recipe names yet."""

from typing import Any

from sorter.config.recipe import FORMAT, Recipe
from sorter.config.station import StationFile
from sorter.core.errors import BadInputError, mistake
from sorter.core.line import MAX_EXITS, MAX_IN_FLIGHT
from sorter.inference.card import Card
from sorter.inference.model import Model
from sorter.inference.uses import input_of

EXIT_PITCH_MM = 150.0


def with_enough_exits(station: StationFile, models: list[Model]) -> StationFile:
    """A preset gains a jet for each class that it has none for. A bench's bins are named anew."""
    wanted = min(max(len(model.card.classes or ()) for model in models), MAX_EXITS)
    exits = list(station.exits)
    if station.bench:
        bins = [f"bin-{number + 1}" for number in range(wanted or len(exits))]
        exits = [exits[0].model_copy(update={"name": name}) for name in bins]
        bench = station.bench.model_copy(update={"bins": bins})
        return station.model_copy(update={"exits": exits, "bench": bench})
    while len(exits) < wanted:
        added = {"name": f"bin-{len(exits) + 1}", "offset_mm": exits[-1].offset_mm + EXIT_PITCH_MM}
        exits.append(exits[-1].model_copy(update=added))
    plc = station.plc.model_copy(update={"slots": MAX_IN_FLIGHT})
    return station.model_copy(update={"exits": exits, "plc": plc})


def starter_recipe(station: StationFile, models: dict[str, Model]) -> Recipe:
    """A class to each jet, or bands that split a number's training values evenly."""
    exits = [e.name for e in station.exits if e.name != station.failsafe.exit] or ["end"]
    if len(exits) == 1 and station.failsafe.exit not in exits:
        exits.append(station.failsafe.exit)
    most = max(len(model.card.classes or ()) for model in models.values())
    grades = [f"grade-{number}" for number in range(1, min(most or len(exits), len(exits)) + 1)]
    return Recipe.model_validate(
        {
            "format": FORMAT,
            "name": "starter",
            "grades": [{"name": g, "exit": e} for g, e in zip(grades, exits, strict=False)],
            "models": {
                name: {"file": str(model.path), "stations": _stations(station, model)}
                | model.described
                for name, model in models.items()
            },
            "rules": [
                {"name": name, "model": name, **_rule(model.card, grades)}
                for name, model in models.items()
            ],
        }
    )


def _stations(station: StationFile, model: Model) -> list[str]:
    first = {input_of(sensor): name for name, sensor in reversed(station.stations.items())}
    if missing := [kind for kind in model.card.inputs if kind not in first]:
        allowed = f"line {station.name!r} has no station that gives a {missing[0]}"
        raise BadInputError(mistake(model.path, "inputs", model.card.inputs, allowed))
    return [first[kind] for kind in model.card.inputs]


def _rule(card: Card, grades: list[str]) -> dict[str, Any]:
    if card.classes:
        last = len(grades) - 1
        return {"classes": {c: grades[min(n, last)] for n, c in enumerate(card.classes)}}
    known = card.quantiles or [0.0]
    marks = [known[n * (len(known) - 1) // len(grades)] for n in range(1, len(grades))]
    edges = sorted({float(f"{mark:.5g}") for mark in marks})
    # The highest values get the best grade.
    bands = [{"below": edge, "grade": grades[len(edges) - n]} for n, edge in enumerate(edges)]
    return {"bands": [*bands, {"grade": grades[0]}]}
