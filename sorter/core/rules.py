"""A recipe's rules, and how they turn what is known of an item into an exit."""

from bisect import bisect_left, bisect_right
from collections.abc import Mapping

from msgspec import Struct

from sorter.core.outputs import Output
from sorter.core.readings import Colour
from sorter.core.reasons import Reason


class Grade(Struct, frozen=True):
    name: str
    exit: int


class ModelUse(Struct, frozen=True):
    name: str
    digest: str
    stations: tuple[str, ...]
    photo_px: int = 0


class Rule(Struct, frozen=True, kw_only=True):
    """Grades are indices into the plan's, best first. None stands for the fail-safe exit."""

    name: str
    model: str | None = None
    measure: str | None = None  # "length_mm" from the eye, or "<station>.<measure>"
    classes: dict[str, int] = {}
    edges: tuple[float, ...] = ()
    edge_goes_up: tuple[bool, ...] = ()  # whether a value on the edge is in the band above
    bands: tuple[int, ...] = ()
    min_confidence: float = 0.0
    doubtful: int | None = None
    unknown: int | None = None


class Plan(Struct, frozen=True, kw_only=True):
    """A recipe, checked against its line and its models."""

    name: str
    digest: str
    grades: tuple[Grade, ...]
    rules: tuple[Rule, ...]
    models: tuple[ModelUse, ...]
    stations: tuple[str, ...]  # every one that a model or a rule looks at
    shares: dict[str, tuple[Colour, ...]] = {}  # by station, the colours that its rules measure

    def photo_px(self, station: str) -> int:
        """The size of crop that a station's models need; 0 if none looks at its picture."""
        return max([use.photo_px for use in self.models if station in use.stations], default=0)

    def colours(self, station: str) -> tuple[Colour, ...]:
        return self.shares.get(station, ())


class Verdict(Struct, frozen=True, gc=False):
    exit: int
    grade: str | None = None
    rule: str | None = None
    reason: Reason | None = None


def decide(
    plan: Plan, outputs: Mapping[str, Output], measures: Mapping[str, float], failsafe_exit: int
) -> Verdict:
    """Every rule gives a grade and the worst wins. The fail-safe exit is worse than any grade."""
    worst, by = -1, ""
    for rule in plan.rules:
        output = outputs[rule.model] if rule.model else Output(value=measures[rule.measure or ""])
        grade, doubt = _grade(rule, output)
        if grade is None:
            return Verdict(failsafe_exit, None, rule.name, doubt)
        if grade > worst:
            worst, by = grade, rule.name
    return Verdict(plan.grades[worst].exit, plan.grades[worst].name, by)


def _grade(rule: Rule, output: Output) -> tuple[int | None, Reason]:
    if output.unknown:
        return rule.unknown, Reason.UNKNOWN_OBJECT
    if output.confidence < rule.min_confidence:
        return rule.doubtful, Reason.LOW_CONFIDENCE
    if output.value is None:
        return rule.classes.get(output.label or ""), Reason.NO_RULE
    band = bisect_left(rule.edges, output.value)
    if band != bisect_right(rule.edges, output.value) and rule.edge_goes_up[band]:
        band += 1
    return rule.bands[band], Reason.NO_RULE
