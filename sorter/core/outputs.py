"""What a model says about one item."""

from msgspec import Struct


class Output(Struct, frozen=True, omit_defaults=True, gc=False):
    """A class with its probability, or a number."""

    label: str | None = None
    confidence: float = 1.0
    value: float | None = None
    unknown: bool = False  # the model has seen nothing like this item
