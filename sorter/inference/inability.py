"""What a recipe asks of its models that they cannot do."""

import math
from collections.abc import Iterator, Mapping

from sorter.config.recipe import Recipe, RuleEntry
from sorter.config.station import StationFile
from sorter.core.errors import Slip
from sorter.inference.model import Model
from sorter.inference.parts import MAX_TILES, tile_grid
from sorter.inference.uses import UNKNOWN, in_parts, tile_px_of

_NO_FLAG = "this model, like any from elsewhere, flags nothing as unknown; use `min_confidence`"


def inability_slips(
    recipe: Recipe, station: StationFile, models: Mapping[str, Model]
) -> Iterator[Slip]:
    for name, model in models.items():
        entry = recipe.models[name]
        if in_parts(entry, model) and not model.takes_batches():
            yield f"models.{name}.file", entry.file, "must take a batch, to judge pixels or tiles"
        tile_px = tile_px_of(entry, model)
        for camera in station.cameras:
            if tile_px and camera.name in entry.stations:
                tiles = math.prod(tile_grid(camera.height_px, camera.width_px, tile_px))
                if tiles > MAX_TILES:
                    allowed = f"cuts {camera.name!r} into {tiles} tiles; at most {MAX_TILES}"
                    yield f"models.{name}.tile_px", tile_px, allowed
    for number, rule in enumerate(recipe.rules, 1):
        if rule.model and rule.model in models:
            whole = not in_parts(recipe.models[rule.model], models[rule.model])
            yield from _rule_slips(f"rules[{number}]", rule, models[rule.model], whole)


def _rule_slips(key: str, rule: RuleEntry, model: Model, whole: bool) -> Iterator[Slip]:
    """A safeguard that could never act must not look like one."""
    if rule.min_confidence and whole and not model.gives_confidence:
        allowed = f"{model.path.name} gives no probabilities; calibrate it, or remove this"
        yield f"{key}.min_confidence", rule.min_confidence, allowed
    if not model.flags_unknown and rule.unknown is not None:
        yield f"{key}.unknown", rule.unknown, _NO_FLAG
    named = UNKNOWN in (model.card.classes or [])
    if not model.flags_unknown and rule.share == UNKNOWN and not named:
        yield f"{key}.share", rule.share, _NO_FLAG
