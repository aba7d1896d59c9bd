"""What a model says about one item."""

from msgspec import Struct


class Output(Struct, frozen=True, omit_defaults=True, gc=False):
    """A class with its probability, or a number."""

    label: str | None = None
    confidence: float = 1.0
    value: float | None = None
    raw: float | None = None  # what the model gave, where a slope and bias made `value` of it
    unknown: bool = False  # the model has seen nothing like this item
    # Where its tiles or pixels were classified: `label` is the commonest, `confidence` its share.
    shares: dict[str, float] = {}  # in percent, by class
    unknown_percent: float = 0.0
    map: tuple[tuple[int, ...], ...] = ()  # each tile's class, in the order of `shares`
