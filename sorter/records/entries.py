"""The event stream's entries: the core's records, and what only the daemon knows."""

from typing import Any, Literal

from msgspec import Struct

from sorter.core.outputs import Output
from sorter.core.reasons import Reason
from sorter.core.record import Record
from sorter.core.rules import Plan

# Only product counts in a period's totals. The last three interrupt a lot, and are collected.
LotKind = Literal["product", "rerun", "teach", "sample", "test"]
BATCHES: tuple[LotKind, ...] = ("teach", "sample", "test")


class Run(Struct, frozen=True, tag=True, kw_only=True):
    """The first entry of each run."""

    version: str  # of sorter
    name: str
    station: str  # its TOML, as understood
    exits: tuple[str, ...]
    failsafe: str
    shifts: dict[str, str]
    simulated: bool = False


class RunEnded(Struct, frozen=True, tag=True):
    """Every item has its record."""


class Identity(Struct, frozen=True, kw_only=True):
    """All that can be said of a model without its weights."""

    file: str
    digest: str
    card: dict[str, Any]
    described: dict[str, Any]
    flags_unknown: bool
    gives_confidence: bool


class Product(Struct, frozen=True, tag=True, kw_only=True):
    """A recipe with its models."""

    id: str  # a digest of both
    plan: Plan
    recipe: str  # its TOML, as understood
    models: dict[str, Identity]


class Lot(Struct, frozen=True, tag=True, kw_only=True):
    """A later entry with the same `id` replaces an earlier one."""

    id: int
    name: str
    kind: LotKind = "product"
    supplier: str = ""
    variety: str = ""
    label: str = ""  # a teaching batch's class, a sample's number, or the exit that a test expects
    started_ns: int
    ended_ns: int | None = None


class Change(Struct, frozen=True, tag=True):
    """Something that a person did."""

    who: str
    kind: str
    subject: str = ""
    detail: dict[str, Any] = {}


class Shadowed(Struct, frozen=True, tag=True, kw_only=True):
    """What a product on trial made of one item."""

    item: int
    product: str
    outputs: dict[str, Output]
    grade: str | None
    rule: str | None
    reason: Reason | None
    exit: str  # empty if it was skipped
    live_exit: str  # by the recipe in force, before any crowding; empty if that gave no verdict


class Lost(Struct, frozen=True, tag=True):
    """What could not be written since the last such entry."""

    what: Literal["records", "events", "readings"]  # the journal's, and the trace's
    count: int


Entry = Record | Lost | Run | RunEnded | Product | Lot | Change | Shadowed


class Numbered(Struct, frozen=True, gc=False):
    """One entry of the event stream."""

    run: int  # when the daemon started, in nanoseconds since 1970
    number: int
    time_ns: int  # since 1970; a record's own times are monotonic
    record: Entry
