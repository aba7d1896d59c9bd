"""The recipe: the product."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, ConfigDict, Field

from sorter.config.sensor import MAX_LANES
from sorter.config.toml_file import Name, PathText, Table, Word, read_toml
from sorter.core.readings import Colour
from sorter.core.views import MAX_VIEWS

FORMAT = 1
MAX_ENTRIES = 256
MAX_COLOURS = 16
MAX_CLASSES = 1024
MAX_LISTED = 4096  # wavelengths; a file may hold more
Hues = Annotated[list[Annotated[float, Field(ge=0, le=360)]], Field(min_length=2, max_length=2)]
Shares = Annotated[list[Annotated[float, Field(ge=0, le=1)]], Field(min_length=2, max_length=2)]
Nm = Annotated[float, Field(ge=100, le=30_000)]


def _rising(ends: list[float]) -> list[float]:
    if ends[0] >= ends[1]:
        raise ValueError("must be the least and then the most")
    return ends


Percents = Annotated[
    list[Annotated[float, Field(ge=0, le=100)]],
    Field(min_length=2, max_length=2),
    AfterValidator(_rising),
]


class Description(Table):
    """What the graph of a model from elsewhere cannot say. Only `target` suits one of ours too."""

    target: str | None = None
    unit: Name | None = None
    classes: Annotated[list[Name], Field(min_length=2, max_length=MAX_CLASSES)] | None = None
    scores: Literal["logits", "probabilities"] | None = None
    output: Name | None = None
    mean: Annotated[list[Annotated[float, Field(ge=-1)]], Field(min_length=1)] | None = None
    std: Annotated[list[Annotated[float, Field(ge=1e-6)]], Field(min_length=1)] | None = None
    colour_order: Literal["RGB", "BGR"] | None = None
    photo_px: Annotated[int, Field(ge=8, le=1024)] | None = None
    crop: Annotated[float, Field(ge=0.25, le=1)] = 1.0
    wavelengths_nm: Annotated[list[Nm], Field(min_length=2, max_length=MAX_LISTED)] | None = None
    range_nm: Annotated[list[Nm], Field(min_length=2, max_length=2)] | None = None
    wavelengths_file: PathText | None = None

    @property
    def stated(self) -> dict[str, Any]:
        return self.model_dump(include=set(Description.model_fields), exclude_defaults=True)


class _Required(Table):
    """Apart, so that a list of the allowed keys begins with these."""

    file: PathText
    stations: Annotated[list[str], Field(min_length=1, max_length=MAX_VIEWS)]


class CorrectionEntry(Table):
    slope: Annotated[float, Field(ge=0.01, le=100)] = 1.0
    bias: Annotated[float, Field(ge=-1e15, le=1e15)] = 0.0
    lanes: Annotated[list[Annotated[int, Field(ge=1)]], Field(max_length=MAX_LANES)] = []
    fitted_for: Name | None = None


class ModelEntry(Description, _Required):
    views: Annotated[int, Field(ge=1, le=MAX_VIEWS)] = 1
    may_lack: Annotated[list[str], Field(max_length=MAX_VIEWS)] = []
    pixels: bool = False
    tile_px: Annotated[int, Field(ge=8, le=4096)] | None = None
    corrections: Annotated[list[CorrectionEntry], Field(max_length=MAX_LANES)] = []

    def for_file(self, file: Path, described: dict[str, Any]) -> Self:
        """The same use of another model, which has its own description or none."""
        unsaid: dict[str, Any] = dict(Description(target=self.target), corrections=[])
        return self.model_copy(update={**unsaid, **described, "file": str(file)})

    def found_from(self, recipe: Path) -> Self:
        """So that a copy of the recipe in another folder finds the same wavelengths."""
        if self.wavelengths_file is None:
            return self
        file = (recipe.parent / self.wavelengths_file).absolute()
        return self.model_copy(update={"wavelengths_file": str(file)})


class _TriedEntry(ModelEntry):
    stations: list[str] = []


class _Tried(Table):
    """As much of a recipe as it takes to try a model on a data set."""

    model_config = ConfigDict(extra="ignore")
    models: Annotated[dict[Name, _TriedEntry], Field(min_length=1)]


class ColourEntry(Table):
    hue_deg: Hues = [0.0, 360.0]
    saturation: Shares = [0.0, 1.0]
    brightness: Shares = [0.0, 1.0]


class GradeEntry(Table):
    name: Name
    exit: str
    overflow: str | None = None
    reject: bool | None = None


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
    crop_px: Annotated[int, Field(ge=8, le=1024)] | None = None
    also_read: Annotated[list[str], Field(max_length=MAX_VIEWS)] = []
    usual_reject_percent: Percents | None = None
    grades: Annotated[list[GradeEntry], Field(min_length=1, max_length=MAX_ENTRIES)]
    models: Annotated[dict[Name, ModelEntry], Field(max_length=16)] = {}
    colours: Annotated[dict[Word, ColourEntry], Field(max_length=MAX_COLOURS)] = {}
    rules: Annotated[list[RuleEntry], Field(min_length=1, max_length=MAX_ENTRIES)]

    @property
    def rejects(self) -> tuple[str, ...]:
        """The worst grade alone, unless any grade says for itself."""
        if any(grade.reject is not None for grade in self.grades):
            return tuple(grade.name for grade in self.grades if grade.reject)
        return tuple(grade.name for grade in self.grades[1:][-1:])

    @property
    def usual_rejects(self) -> tuple[float, float] | None:
        ends = self.usual_reject_percent
        return (ends[0] / 100, ends[1] / 100) if ends else None

    @property
    def content(self) -> str:
        """Where the models lie is no part of what the recipe says."""
        paths = {"models": {"__all__": {"file", "wavelengths_file"}}}
        return self.model_dump_json(exclude=paths, exclude_defaults=True)

    @property
    def palette(self) -> tuple[Colour, ...]:
        return tuple(
            Colour(name, *((low, high) for low, high in (c.hue_deg, c.saturation, c.brightness)))
            for name, c in self.colours.items()
        )


def read_recipe(path: Path) -> Recipe:
    recipe = read_toml(path, Recipe, FORMAT)
    models = {name: entry.found_from(path) for name, entry in recipe.models.items()}
    return recipe.model_copy(update={"models": models})


def read_entries(path: Path) -> dict[str, ModelEntry]:
    """The models of a recipe, which need have nothing else."""
    models = read_toml(path, _Tried, FORMAT).models
    return {name: entry.found_from(path) for name, entry in models.items()}
