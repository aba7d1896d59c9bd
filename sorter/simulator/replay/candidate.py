"""The recipe or models that a user wants tried, made into a trial for each recorded product."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sorter.config.recipe import ModelEntry, read_recipe
from sorter.core.errors import BadInputError, mistake
from sorter.core.rules import Plan
from sorter.inference.binding import bind
from sorter.inference.model import Model
from sorter.inference.opening import open_entry
from sorter.inference.substitution import substituted
from sorter.inference.trial import Trial
from sorter.records.entries import Product
from sorter.records.topics import Opening
from sorter.simulator.replay.recorded import RECIPE, STATION, StandIn, recipe_of, station_of


class Candidate:
    def __init__(
        self, recipe: Path | None = None, models: Sequence[str] = (), recompute: bool = False
    ) -> None:
        """Each of `models` is FILE or NAME=FILE. With no `recipe` they go into the trace's own."""
        self.recompute, self._path, self._models = recompute, recipe, models
        self._recipe = read_recipe(recipe) if recipe else None

    def trial(self, opening: Opening, product: Product) -> tuple[Trial, list[str]]:
        """With what the user should know of it."""
        station, notes = station_of(opening.about), list[str]()
        if tuple(station.exit_names) != opening.line.exit_names:
            raise BadInputError(f"{STATION}: its exits are not those of the line that ran")
        given = self._recipe or recipe_of(product)
        recipe, models = substituted(given, station, self._models)
        for name, entry in given.models.items():
            had = product.models.get(name)
            if name not in models:
                models[name] = self._model(name, entry, product, notes)
            elif entry.corrections and had and had.digest == models[name].digest:
                kept = recipe.models[name].model_copy(update={"corrections": entry.corrections})
                recipe = recipe.model_copy(update={"models": recipe.models | {name: kept}})
            elif entry.corrections:
                notes.append(f"the slope and bias of model {name!r} are not applied to the new one")
        plan = bind(self._path or f"{RECIPE} {recipe.name!r}", recipe, station, models)
        runnable = {m.digest: m for m in models.values() if not isinstance(m, StandIn)}
        if self.recompute and not runnable.keys() & {m.digest for m in product.models.values()}:
            allowed = "none of the models given is one that the trace was recorded with"
            raise BadInputError(mistake("replay", "--recompute", True, allowed))
        trial = Trial(plan, runnable, opening.line.failsafe_exit, self.recompute)
        return trial, notes + _crop_notes(plan, product.plan, {c.name for c in station.cameras})

    def _model(self, name: str, entry: ModelEntry, product: Product, notes: list[str]) -> Model:
        had = product.models.get(name)
        if not self._path:
            if not had:
                raise BadInputError(f"{RECIPE}: the trace does not say what model {name!r} was")
            return StandIn(had)
        # Only for the file that it was: a mistyped new one must not pass for the old.
        absent = not (self._path.parent / entry.file).exists()
        absent = absent and had is not None and Path(entry.file).name == had.file
        if had and absent and (not had.described or _sense(had.described) == _sense(entry.stated)):
            notes.append(
                f"{self._path}: there is no {entry.file}, so model {name!r} is the recorded one "
                f"({had.file}, {had.digest})"
            )
            return StandIn(had)
        return open_entry(self._path, name, entry)


def _sense(described: dict[str, Any]) -> dict[str, Any]:
    return described | {"wavelengths_file": "wavelengths_file" in described}


def _crop_notes(plan: Plan, own: Plan, cameras: set[str]) -> list[str]:
    return [
        f"model {use.name!r} takes crops of {use.photo_px} px, and {station!r} recorded "
        f"{own.photo_px(station)} px: enlarged, they are less sharp than on the line. "
        f"`crop_px = {use.photo_px}` in the running recipe records enough"
        for use in plan.models
        for station in use.stations
        if station in cameras & own.views.keys()
        and not own.whole(station)
        and use.photo_px > own.photo_px(station)
    ]
