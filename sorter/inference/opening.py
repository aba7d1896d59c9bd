"""Opens the model that a recipe's entry, or a command's argument, names."""

from pathlib import Path

from msgspec.structs import replace

from sorter.config.recipe import ModelEntry, read_entries
from sorter.config.toml_file import one_of
from sorter.core.errors import BadInputError, mistake
from sorter.inference.foreign.graph import UndescribedError
from sorter.inference.model import Model
from sorter.inference.session import Gpu


def open_model(argument: Path) -> Model:
    """An ONNX file, or a model in a recipe: RECIPE.toml, with #NAME where it has several."""
    before, mark, name = argument.name.rpartition("#")
    if mark and before.lower().endswith(".toml"):
        recipe = argument.with_name(before)
    elif argument.suffix.lower() == ".toml":
        recipe, name = argument, ""
    else:
        return Model(argument)
    entries = read_entries(recipe)
    if not name and len(entries) == 1:
        (name,) = entries
    if name not in entries:
        raise BadInputError(f"{argument}: write {recipe}#NAME, where NAME {one_of(entries)}")
    model = open_entry(recipe, name, entries[name])
    if tile_px := entries[name].tile_px:
        model.card = replace(model.card, tile_px=tile_px)
    return model


def open_entry(recipe: Path, name: str, entry: ModelEntry, gpu: bool = False) -> Model:
    key = f"models.{name}"
    try:
        model = Model((recipe.parent / entry.file).absolute(), Gpu() if gpu else None, entry.stated)
    except UndescribedError as error:
        raise BadInputError(*error.graph.queries.mistakes(recipe, key, entry.file)) from None
    except BadInputError as error:
        whys = (mistake(recipe, f"{key}.file", entry.file, why) for why in error.mistakes)
        raise BadInputError(*whys) from None
    ignored = [each for each in entry.stated.items() if each[0] != "target" and not model.foreign]
    if ignored:
        allowed = f"remove it: {entry.file} describes itself"
        raise BadInputError(*(mistake(recipe, f"{key}.{k}", v, allowed) for k, v in ignored))
    return model
