"""Writes a fitted slope and bias into the recipe in force, and has the line take it up."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tomlkit

from sorter.commissioning.editing import back_up, editable, edited
from sorter.config.recipe import Recipe, read_recipe
from sorter.config.station_reader import read_station
from sorter.core.errors import BadInputError
from sorter.daemon.shelf import Shelf, fingerprint
from sorter.daemon.vetting import understood
from sorter.daemon.whole_file import write_whole
from sorter.inference.opening import open_entry
from sorter.records import journal
from sorter.records.entries import Change, Product
from sorter.records.schema import FILE_NAME

LAB_FIT = "lab-fit"


def file_to_edit(
    state: Path, product: Product, model: str, station: Path, recipe: Path | None
) -> Path | None:
    """`recipe`, else the station file's. None where another was swapped in for that one."""
    if recipe:
        if not _says_the_same(recipe, product, model):
            raise BadInputError(f"{recipe}: is not the recipe in force, with the same models")
        return recipe
    own, shelf = station.parent / read_station(station).recipe, Shelf(state)
    if _says_the_same(own, product, model):
        return own
    if shelf.choice().own != fingerprint(own) or not shelf.recipe(product.id).is_file():
        raise BadInputError(
            f"{own}: is not what the line last sorted by, {product.plan.name!r}; "
            "take it up with `sorter recipe use`, or name the right file with --recipe"
        )
    return None


def _says_the_same(file: Path, product: Product, model: str) -> bool:
    """But for that model's corrections, which a roll-back leaves behind in the file."""

    def content(recipe: Recipe) -> str:
        bare = {
            n: e.model_copy(update={"corrections": []})
            for n, e in recipe.models.items()
            if n == model
        }
        return recipe.model_copy(update={"models": recipe.models | bare}).content

    recipe = read_recipe(file)
    return content(recipe) == content(understood(product)) and all(
        open_entry(file, name, entry).digest == product.models[name].digest
        for name, entry in recipe.models.items()
    )


def apply_fit(
    state: Path,
    product: Product,
    report: dict[str, Any],
    file: Path | None,
    take_up: Callable[[Path], object],
    who: str,
) -> dict[str, Any]:
    """Into `file`, from `file_to_edit`; or with none, into the state folder's copy alone.

    If `take_up` refuses the new recipe, the file is put back as it was.
    """
    name, corrections = report["model"], _corrections(product, report)
    done: dict[str, Any] = {"corrections": corrections, "file": None, "backup": None}
    if file:
        real = editable(file)
        before, backup = real.read_bytes(), back_up(real)
        try:
            write_whole(real, _edited(before, name, corrections))
            read_recipe(file)
            take_up(file)
        except BaseException:
            backup.replace(real)
            raise
        shutil.copymode(backup, real)
        done |= {"file": str(file), "backup": str(backup)}
    else:
        shelf = Shelf(state)
        content = _edited(shelf.recipe(product.id).read_bytes(), name, corrections)
        with shelf.draft(content) as draft:
            take_up(draft)
    journal.note(state / FILE_NAME, Change(who, LAB_FIT, name, report | done))
    return done


def _corrections(product: Product, report: dict[str, Any]) -> list[dict[str, Any]]:
    """Lanes that were not fitted keep what they have."""
    every, entries, taken = range(1, report["lanes"] + 1), [], set[int]()
    for fit in (each for each in report["fits"] if not each["refused"]):
        entry = {key: fit[key]["value"] for key in ("slope", "bias")}
        lanes = {"lanes": fit["lanes"]} if fit["lanes"] else {}
        entries.append(entry | lanes | {"fitted_for": report["digest"]})
        taken.update(fit["lanes"] or every)
    for old in understood(product).models[report["model"]].corrections:
        if rest := [lane for lane in old.lanes or every if lane not in taken]:
            entries.append(old.model_dump(exclude_none=True) | {"lanes": rest})
    return sorted(entries, key=lambda entry: entry.get("lanes", []))


def _edited(content: bytes, name: str, corrections: list[dict[str, Any]]) -> bytes:
    def edit(document: Any) -> None:
        model, array = document["models"][name], tomlkit.array()
        for entry in corrections:
            array.append(table := tomlkit.inline_table())
            table.update(entry)
        if isinstance(model.get("corrections"), tomlkit.items.AoT):
            del model["corrections"]
        model["corrections"] = array.multiline(len(corrections) > 1)

    return edited(content, edit)
