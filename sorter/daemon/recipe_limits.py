"""What a recipe asks of its line that the line cannot give."""

from collections.abc import Iterator, Mapping

from sorter.config.recipe import Recipe
from sorter.config.station import StationFile
from sorter.config.station_limits import view_slips
from sorter.core.errors import Slip
from sorter.core.judge import DO_WITHOUT_NS
from sorter.core.line import Line
from sorter.core.units import MS

NO_OUTLINE = "its camera needs belt_rgb or background, to find the outline that is measured"
NO_EYE = "no eye measures it on this line; use a camera's, such as camera.length_mm"


def recipe_slips(
    recipe: Recipe, station: StationFile, line: Line, model_ms: Mapping[str, float]
) -> Iterator[Slip]:
    most_ms = DO_WITHOUT_NS / MS / 2
    for name, entry in recipe.models.items():
        yield from view_slips(f"models.{name}.views", entry, station, line)
        if entry.may_lack and model_ms[name] > most_ms and not station.bench:
            allowed = f"needs a model within {most_ms:g} ms; this takes {model_ms[name]:.0f}"
            yield f"models.{name}.may_lack", entry.may_lack, allowed
    numbered = station.plc.program == "mailbox" and station.mailbox.trigger == "number"
    whole = {camera.name for camera in station.cameras if any(camera.belt_slips(""))}
    for number, rule in enumerate(recipe.rules, 1):
        if rule.measure == "length_mm" and (numbered or station.bench):
            yield f"rules[{number}].measure", rule.measure, NO_EYE
        if (rule.measure or "").partition(".")[0] in whole:
            yield f"rules[{number}].measure", rule.measure, NO_OUTLINE
