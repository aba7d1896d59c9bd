"""Which of the recipe's models the collected items can replace, and what that would take."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple

from sorter.config.recipe import Recipe
from sorter.core.errors import BadInputError
from sorter.records.entries import Product
from sorter.sensing.columns import plain_name


class Place(NamedTuple):
    """A model's, in a recipe."""

    name: str
    target: str
    classes: list[str]  # none for a number
    stations: set[str]
    inputs: set[str]  # "photos", "spectra" or both
    process: tuple[str, ...]
    tile_px: int
    pixels: bool
    graded: bool  # a rule gives each of its classes a grade


def places_in(product: Product | None) -> list[Place]:
    places = []
    for name, model in product.models.items() if product else ():
        assert product
        uses, card = [use for use in product.plan.models if use.name == name], model.card
        keys = {"photos": "photo_px", "spectra": "wavelengths_nm"}
        stations = {station for use in uses for station in use.stations}
        inputs = {kind for kind, key in keys.items() if card.get(key)}
        how = uses[0].process, uses[0].tile_px, uses[0].pixels
        graded = any(rule.classes for rule in product.plan.rules if rule.model == uses[0].output)
        about = name, card["target"], card.get("classes", [])
        places.append(Place(*about, stations, inputs, *how, graded))
    return places


def place_for(
    places: list[Place], labels: Collection[str], stations: Collection[str], target: str | None
) -> Place | None:
    """The model of that target; or else the one of classes that knows most of these labels."""
    near = [each for each in places if not stations or each.stations & set(stations)]
    if target is None:
        fitting = [each for each in near if each.classes]
    else:
        fitting = [each for each in near if plain_name(each.target) == plain_name(target)]
    return max(fitting, key=lambda each: len(set(each.classes) & set(labels)), default=None)


def difference(place: Place, labels: Collection[str]) -> list[str]:
    """What to tell, if a model of these classes would not be taken in that place."""
    new, missing = set(labels) - set(place.classes), set(place.classes) - set(labels)
    if not (place.classes and (new or missing)):
        return []
    parts = [f"it does not know {_listed(new)}"] * bool(new)
    parts += [f"this set has no {_listed(missing)}"] * bool(missing)
    remedy = "Copy" if new else "Collect those too. Or copy"
    return [
        f"the classes differ from those of the recipe's model {place.name!r}: {'; '.join(parts)}. "
        f"The recipe in force will refuse the new model. {remedy} the recipe, give its rule's "
        f"`classes` a grade for exactly {_listed(labels)}, and name that recipe beside --model"
    ]


def with_successor(
    recipe: Recipe, name: str, file: Path, classes: Collection[str], grades: Mapping[str, str]
) -> Recipe:
    """That recipe with another model in the place `name`. `grades` are for its new classes."""
    if name not in recipe.models:
        raise BadInputError(f"the recipe {recipe.name!r} has no model {name!r} to replace")
    rules = []
    for rule in recipe.rules:
        if rule.model == name and rule.classes:
            known = {**grades, **rule.classes}
            if ungraded := set(classes) - known.keys():
                raise BadInputError(f"say which grade each of {_listed(ungraded)} gets")
            rule = rule.model_copy(update={"classes": {each: known[each] for each in classes}})
        rules.append(rule)
    models = recipe.models | {name: recipe.models[name].for_file(file, {})}
    return recipe.model_copy(update={"models": models, "rules": rules})


def _listed(labels: Collection[str]) -> str:
    return ", ".join(map(repr, sorted(labels)))
