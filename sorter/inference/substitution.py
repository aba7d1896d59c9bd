"""Puts other models in the places of a recipe's own."""

from collections.abc import Sequence
from pathlib import Path

from sorter.config.recipe import Recipe
from sorter.config.station import StationFile
from sorter.core.errors import BadInputError, mistake
from sorter.inference.model import Model
from sorter.inference.opening import open_model
from sorter.inference.uses import UNKNOWN, input_of


def substituted(
    recipe: Recipe, station: StationFile, arguments: Sequence[str]
) -> tuple[Recipe, dict[str, Model]]:
    """Each argument is FILE or NAME=FILE. Returns the new recipe, and the new models by name."""
    chosen: dict[str, Model] = {}
    for argument in arguments:
        name, _, file = argument.partition("=")
        named = name in recipe.models and bool(file)
        model = open_model(Path(file if named else argument).absolute())
        free = [each for each in recipe.models if each not in chosen]
        fitting = [each for each in free if suits(recipe, each, station, model)]
        # So that binding says what is wrong with one that at least looks at the same thing.
        fitting = fitting or [each for each in free if _same_inputs(recipe, each, station, model)]
        if not named and len(fitting) != 1:
            places = ", ".join(map(repr, fitting or recipe.models)) or "none"
            why = "fits several" if fitting else "takes other inputs than each"
            allowed = f"{why} of the recipe's models ({places}); write NAME=FILE, or give a recipe"
            raise BadInputError(mistake(recipe.name, "model", argument, allowed))
        chosen[name if named else fitting[0]] = model
    return with_files(recipe, chosen), chosen


def with_files(recipe: Recipe, models: dict[str, Model]) -> Recipe:
    """A slope and bias belong to the model that they were fitted for, and go with it."""
    entries = {
        name: recipe.models[name].for_file(model.path, model.described)
        for name, model in models.items()
    }
    return recipe.model_copy(update={"models": recipe.models | entries})


def suits(recipe: Recipe, name: str, station: StationFile, model: Model) -> bool:
    card = model.card
    return (
        _same_inputs(recipe, name, station, model)
        and recipe.models[name].target in (None, card.target)
        and all(
            rule.share in (*(card.classes or ()), UNKNOWN)
            if rule.share
            else set(rule.classes) == set(card.classes or ())
            for rule in recipe.rules
            if rule.model == name
        )
    )


def _same_inputs(recipe: Recipe, name: str, station: StationFile, model: Model) -> bool:
    known = [each for each in recipe.models[name].stations if each in station.stations]
    return {input_of(station.stations[each]) for each in known} == set(model.card.inputs)
