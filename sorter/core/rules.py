"""A recipe's rules, and how they turn what is known of an item into an exit."""

from bisect import bisect_left, bisect_right
from collections.abc import Mapping
from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

from sorter.core.outputs import Output
from sorter.core.readings import Colour, Reading
from sorter.core.reasons import Reason

PLAIN_PX = 64  # of the crop that is kept where no model looks at a camera's picture


class Grade(Struct, frozen=True):
    name: str
    exit: int
    overflow: int | None = None  # the exit that it takes while its own bin is full


class Correction(Struct, frozen=True):
    """Brings a model's number into line with the laboratory's."""

    slope: float
    bias: float
    lanes: tuple[int, ...] = ()  # counted from 1; none for all


class ModelUse(Struct, frozen=True, kw_only=True):
    """One run of a model for each item."""

    name: str
    output: str  # differs from `name` where the model judges several views
    digest: str
    stations: tuple[str, ...]
    views: tuple[str, ...]  # one of each station's
    photo_px: int = 0
    process: tuple[str, ...] = ()
    tile_px: int = 0
    pixels: bool = False
    corrections: tuple[Correction, ...] = ()

    def corrected(self, output: Output, lane: int) -> Output:
        """`lane` counts from 1. Any earlier correction is undone."""
        raw = output.value if output.raw is None else output.raw
        for each in self.corrections:
            if raw is not None and (lane in each.lanes or not each.lanes):
                return replace(output, value=each.slope * raw + each.bias, raw=raw)
        return output if output.raw is None else replace(output, value=raw, raw=None)


class Rule(Struct, frozen=True, kw_only=True):
    """Grades are indices into the plan's, best first. None stands for the fail-safe exit."""

    name: str
    model: str | None = None  # the output that it looks at
    share: str | None = None  # a class; any other name stands for the unknown parts
    measure: str | None = None  # "length_mm" from the eye, or "<station>.<measure>"
    classes: dict[str, int] = {}
    edges: tuple[float, ...] = ()
    edge_goes_up: tuple[bool, ...] = ()  # whether a value on the edge is in the band above
    bands: tuple[int, ...] = ()
    min_confidence: float = 0.0
    doubtful: int | None = None
    unknown: int | None = None


class Plan(Struct, frozen=True, kw_only=True, dict=True):  # the dict holds what is cached
    """A recipe, checked against its line and its models."""

    name: str
    digest: str
    grades: tuple[Grade, ...]
    rules: tuple[Rule, ...]
    models: tuple[ModelUse, ...]
    views: dict[str, int]  # how many, of every station that a model or a rule looks at
    optional: tuple[str, ...] = ()  # the stations that an item can be judged without
    shares: dict[str, tuple[Colour, ...]] = {}  # by station, the colours that its rules measure
    rejects: tuple[str, ...] = ()  # the grades that are not good product
    usual_rejects: tuple[float, float] | None = None  # their least and most share, if stated
    crop_px: int = 0  # the least that the recipe asks for

    @cached_property
    def stations(self) -> tuple[str, ...]:
        return tuple(self.views)

    @cached_property
    def key(self) -> tuple[str, ...]:
        """The digests by which an item's record names it: its own, and each model's."""
        return self.digest, *self.digests.values()

    @cached_property
    def digests(self) -> dict[str, str]:
        """Of the models, by name."""
        return {use.name: use.digest for use in self.models}

    @cached_property
    def measures(self) -> set[str]:
        return {rule.measure or "" for rule in self.rules if not rule.model}

    @cached_property
    def _whole(self) -> set[str]:
        return {name for use in self.models if use.tile_px or use.pixels for name in use.stations}

    @cached_property
    def _photo_px(self) -> dict[str, int]:
        smallest_first = sorted(self.models, key=lambda use: use.photo_px)
        return {name: use.photo_px for use in smallest_first for name in use.stations}

    def whole(self, station: str) -> bool:
        """Whether a model classifies the parts of this station's reading."""
        return station in self._whole

    def photo_px(self, station: str) -> int:
        """The size of a camera's crops."""
        return max(self.crop_px, self._photo_px.get(station, 0)) or PLAIN_PX

    def colours(self, station: str) -> tuple[Colour, ...]:
        return self.shares.get(station, ())


class Verdict(Struct, frozen=True, gc=False):
    exit: int
    grade: str | None = None
    rule: str | None = None
    reason: Reason | None = None


def verdict_on(
    plan: Plan,
    outputs: Mapping[str, Output],
    readings: Mapping[str, Reading],
    length_mm: float | None,
    failsafe_exit: int,
) -> Verdict:
    measures = {
        f"{station}.{name}": value
        for station, reading in (readings.items() if plan.measures else ())
        for name, value in reading.measures.items()
    }
    if length_mm is not None:
        measures["length_mm"] = length_mm
    if measures.keys() >= plan.measures:
        return decide(plan, outputs, measures, failsafe_exit)
    return Verdict(failsafe_exit, reason=Reason.NO_READING)


def decide(
    plan: Plan, outputs: Mapping[str, Output], measures: Mapping[str, float], failsafe_exit: int
) -> Verdict:
    """Every rule gives a grade and the worst wins. The fail-safe exit is worse than any grade."""
    worst, by = -1, ""
    for rule in plan.rules:
        output = outputs[rule.model] if rule.model else Output(value=measures[rule.measure or ""])
        grade, doubt = _grade(rule, output)
        if grade is None:
            return Verdict(failsafe_exit, None, rule.name, doubt or Reason.NO_RULE)
        if grade > worst:
            worst, by = grade, rule.name
    return Verdict(plan.grades[worst].exit, plan.grades[worst].name, by)


def _grade(rule: Rule, output: Output) -> tuple[int | None, Reason | None]:
    """With any doubt about the output."""
    if output.unknown:
        return rule.unknown, Reason.UNKNOWN_OBJECT
    if output.confidence < rule.min_confidence:
        return rule.doubtful, Reason.LOW_CONFIDENCE
    value = output.shares.get(rule.share, output.unknown_percent) if rule.share else output.value
    if value is None:
        return rule.classes.get(output.label or ""), None
    band = bisect_left(rule.edges, value)
    if band != bisect_right(rule.edges, value) and rule.edge_goes_up[band]:
        band += 1
    return rule.bands[band], None
