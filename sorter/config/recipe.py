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
    """The column that it predicts, which a model of ours must match.
    Required for a number from elsewhere."""
    unit: Name | None = None
    """The unit of a number."""
    classes: Annotated[list[Name], Field(min_length=2, max_length=MAX_CLASSES)] | None = None
    """The classes' names, in the order of the scores.
    Required for classes, unless the graph has labels."""
    scores: Literal["logits", "probabilities"] | None = None
    """What the graph's scores are.
    Required for classes, unless it has labels or trial inputs give probabilities."""
    output: Name | None = None
    """The name of the graph's output to read. Required if several could be the scores."""
    mean: Annotated[list[Annotated[float, Field(ge=-1)]], Field(min_length=1)] | None = None
    """Taken from each level / 255: one number, or one for each colour.
    Required for a photo of floats."""
    std: Annotated[list[Annotated[float, Field(ge=1e-6)]], Field(min_length=1)] | None = None
    """What that difference is divided by, likewise. Required for a photo of floats."""
    colour_order: Literal["RGB", "BGR"] | None = None
    """The order of the graph's colours. Required for a colour photo."""
    photo_px: Annotated[int, Field(ge=8, le=1024)] | None = None
    """The side that it was trained on. Required if the graph's side is free."""
    crop: Annotated[float, Field(ge=0.25, le=1)] = 1.0
    """The share of each side of the photo that it sees, in the middle."""
    wavelengths_nm: Annotated[list[Nm], Field(min_length=2, max_length=MAX_LISTED)] | None = None
    """The wavelength of each of the graph's columns, rising or falling."""
    range_nm: Annotated[list[Nm], Field(min_length=2, max_length=2)] | None = None
    """`[first, last]` of those, if they are evenly spaced."""
    wavelengths_file: PathText | None = None
    """A file of those: a table's header, a list with one on each line, or an ENVI header."""

    @property
    def stated(self) -> dict[str, Any]:
        return self.model_dump(include=set(Description.model_fields), exclude_defaults=True)


class _Required(Table):
    """Apart, so that a list of the allowed keys begins with these."""

    file: PathText
    """The ONNX model."""
    stations: Annotated[list[str], Field(min_length=1, max_length=MAX_VIEWS)]
    """What it looks at: a camera, a spectral station, one of each, or several as views."""


class CorrectionEntry(Table):
    slope: Annotated[float, Field(ge=0.01, le=100)] = 1.0
    """The model's output is multiplied by this."""
    bias: Annotated[float, Field(ge=-1e15, le=1e15)] = 0.0
    """This is then added, to give the value that rules see."""
    lanes: Annotated[list[Annotated[int, Field(ge=1)]], Field(max_length=MAX_LANES)] = []
    """The lanes that it corrects, each of which can have one correction. Default: all."""
    fitted_for: Name | None = None
    """The model's digest; the recipe is refused with any other. Default: any model."""


class ModelEntry(Description, _Required):
    views: Annotated[int, Field(ge=1, le=MAX_VIEWS)] = 1
    """The frames of each item that it judges from each camera."""
    may_lack: Annotated[list[str], Field(max_length=MAX_VIEWS)] = []
    """The stations that a fused model may do without."""
    pixels: bool = False
    """Classify each of the item's pixels under a push-broom camera."""
    tile_px: Annotated[int, Field(ge=8, le=4096)] | None = None
    """At a bench, classify the picture in tiles of about this side.
    Default: the model's own, if it learnt from tiles."""
    corrections: Annotated[list[CorrectionEntry], Field(max_length=MAX_LANES)] = []
    """A slope and bias for a model's number."""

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
    """`[from, to]`, through 0 if `from` is the greater: red is 0, green 120, blue 240."""
    saturation: Shares = [0.0, 1.0]
    """`[lowest, highest]`, where grey is 0."""
    brightness: Shares = [0.0, 1.0]
    """`[lowest, highest]` of the brightest channel."""


class GradeEntry(Table):
    name: Name
    """What rules call it."""
    exit: str
    """One of the station file's exits or bins, or `end`."""
    overflow: str | None = None
    """The exit that it takes while its own bin is full."""
    reject: bool | None = None
    """It is not good product, for reports and kept pictures.
    Default: `false`; if no grade has this key, the last of several is the reject."""


class Band(Table):
    grade: str
    """The grade of a value in this band."""
    below: float | None = None
    """Its upper edge, which is left out."""
    up_to: float | None = None
    """Or its upper edge, which is taken in."""

    @property
    def edge(self) -> float | None:
        return self.up_to if self.below is None else self.below


class RuleEntry(Table):
    name: Name
    """What the journal calls it."""
    model: str | None = None
    """The model whose output it looks at. Required unless there is a `measure`."""
    share: Name | None = None
    """With `model`, look at this class's share of the item's pixels or tiles, in percent."""
    measure: str | None = None
    """The size or colour that it looks at, in place of a model."""
    classes: dict[str, str] = {}
    """A grade for each of the model's classes, and for no others. Required for classes."""
    bands: Annotated[list[Band], Field(max_length=MAX_ENTRIES)] = []
    """The first band that a number fits gives its grade. Required for a number or a share."""
    min_confidence: Annotated[float, Field(ge=0, le=1)] = 0.0
    """A class that is less probable than this is doubtful."""
    doubtful: str | None = None
    """The grade of a doubtful item. Default: the fail-safe exit."""
    unknown: str | None = None
    """The grade of an item that the model flags as unfamiliar. Default: the fail-safe exit."""


class Recipe(Table):
    format: int
    """The version of the file's format."""
    name: Name
    """The product's name."""
    crop_px: Annotated[int, Field(ge=8, le=1024)] | None = None
    """Crops are cut at least this large, to collect them for a larger model.
    Default: the models' size, or 64."""
    also_read: Annotated[list[str], Field(max_length=MAX_VIEWS)] = []
    """Stations to read and collect from, though no model or rule uses them."""
    usual_reject_percent: Percents | None = None
    """Outside `[least, most]`, the `reject_share` alarm is raised. Default: the line learns it."""
    grades: Annotated[list[GradeEntry], Field(min_length=1, max_length=MAX_ENTRIES)]
    """The grades, best first."""
    models: Annotated[dict[Name, ModelEntry], Field(max_length=16)] = {}
    """The models, each of which a rule must use."""
    colours: Annotated[dict[Word, ColourEntry], Field(max_length=MAX_COLOURS)] = {}
    """The colours whose share of an item a rule can measure."""
    rules: Annotated[list[RuleEntry], Field(min_length=1, max_length=MAX_ENTRIES)]
    """Each gives an item a grade, and the worst wins."""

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
