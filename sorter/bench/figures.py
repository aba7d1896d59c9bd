"""One measured number, beside its target."""

from msgspec import Struct


class Figure(Struct, frozen=True, omit_defaults=True):
    name: str
    value: float | None  # None: it could not be measured here, and `note` says why
    unit: str = ""
    note: str = ""
    at_most: float | None = None
    at_least: float | None = None

    @property
    def missed(self) -> bool:
        if self.value is None:
            return False
        over = self.at_most is not None and not self.value <= self.at_most
        return over or (self.at_least is not None and not self.value >= self.at_least)
