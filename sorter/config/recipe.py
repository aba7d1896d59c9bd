"""The recipe: the product."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from sorter.config.toml_file import Name, PathText, Table, Word, read_toml
from sorter.core.readings import Colour
from sorter.core.views import MAX_VIEWS

FORMAT = 1
MAX_ENTRIES = 256
MAX_COLOURS = 16
Hues = Annotated[list[Annotated[float, Field(ge=0, le=360)]], Field(min_length=2, max_length=2)]
Shares = Annotated[list[Annotated[float, Field(ge=0, le=1)]], Field(min_length=2, max_length=2)]


class ModelEntry(Table):
    file: PathText
    stations: Annotated[list[str], Field(min_length=1, max_length=MAX_VIEWS)]
    target: str | None = None
    views: Annotated[int, Field(ge=1, le=MAX_VIEWS)] = 1
    may_lack: Annotated[list[str], Field(max_length=MAX_VIEWS)] = []
    pixels: bool = False
    tile_px: Annotated[int, Field(ge=8, le=4096)] | None = None


class ColourEntry(Table):
    hue_deg: Hues = [0.0, 360.0]
    saturation: Shares = [0.0, 1.0]
    brightness: Shares = [0.0, 1.0]


class GradeEntry(Table):
    name: Name
    exit: str


class Band(Table):
    grade: str
    below: float | None = None
    up_to: float | None = None

    @property
    def edge(self) -> float | None:
        return self.up_to if self.below is None else self.below


class RuleEntry(Table):
    name: Name
    model: str | None = None
    share: Name | None = None
    measure: str | None = None
    classes: dict[str, str] = {}
    bands: Annotated[list[Band], Field(max_length=MAX_ENTRIES)] = []
    min_confidence: Annotated[float, Field(ge=0, le=1)] = 0.0
    doubtful: str | None = None
    unknown: str | None = None


class Recipe(Table):
    format: int
    name: Name
    grades: Annotated[list[GradeEntry], Field(min_length=1, max_length=MAX_ENTRIES)]
    models: Annotated[dict[Name, ModelEntry], Field(max_length=16)] = {}
    colours: Annotated[dict[Word, ColourEntry], Field(max_length=MAX_COLOURS)] = {}
    rules: Annotated[list[RuleEntry], Field(min_length=1, max_length=MAX_ENTRIES)]

    @property
    def palette(self) -> tuple[Colour, ...]:
        return tuple(
            Colour(name, *((low, high) for low, high in (c.hue_deg, c.saturation, c.brightness)))
            for name, c in self.colours.items()
        )


def read_recipe(path: Path) -> Recipe:
    return read_toml(path, Recipe, FORMAT)
