"""The items whose pictures are kept, and their labels."""

import sqlite3
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query
from pydantic import Field

from sorter.core.errors import BadInputError
from sorter.records import queries
from sorter.records.reports.selection import lots_called
from sorter.records.teaching import relabelling
from sorter.records.teaching.counts import Counts
from sorter.records.teaching.gallery import Gallery, Wanted
from sorter.records.teaching.successor import places_in
from sorter.screen.api.recipes import Id
from sorter.screen.kept_cards import cards_of
from sorter.screen.place import Body, Here, Operating, Place, Viewing, signature
from sorter.sensing.labels import misspelt

MOST_CARDS, MOST_LABELS = 48, 200
LARGE_PX = 512
LARGEST = 2**53  # that a page can hold exactly

router = APIRouter(prefix="/api/review")

Number = Annotated[int, Field(ge=0, le=LARGEST)]
Text = Annotated[str | None, Query(max_length=200)]


class Labelling(Body):
    do: Literal["label", "drop", "withdraw"] = "label"
    label: str = ""


class ItemLabels(Labelling):
    items: Annotated[list[Number], Field(min_length=1, max_length=MOST_CARDS)]


def counts_of(here: Place) -> Counts:
    return Counts()


@router.get("")
def choices(who: Viewing, here: Here) -> Any:
    """The exits and classes to filter by, the labels in use, and which pictures are kept."""
    records = here.station.records
    kept = {"sample_percent": records.sample_percent, "days": records.picture_days}
    found = {"exits": here.station.exit_names, "classes": [], "labels": [], "kept": kept}
    if not here.journal.exists():
        return found
    with here.reading() as database:
        classes, labels = _known(here, database)
        run = queries.last_run(database)
    return (
        found
        | {"classes": classes, "labels": labels}
        | ({"exits": run.record.exits} if run else {})
    )


@router.get("/items")
def items(
    who: Viewing,
    here: Here,
    lot: Number | None = None,
    exit: Text = None,
    called: Annotated[str | None, Query(alias="class", max_length=200)] = None,
    doubtful: bool = False,
    labelled: bool = False,
    shadow: Id | None = None,
    before: Number = LARGEST,
    count: Annotated[int, Query(ge=1, le=MOST_CARDS)] = 12,
) -> Any:
    """Kept items, newest first. Even after a short page, give `next` as `before` until it is null.

    `class` is a model's answer. `shadow` is a product that would have sent them elsewhere.
    """
    if not here.journal.exists():
        return {"items": [], "next": None}
    with here.reading() as database:
        lots = None if lot is None else _parts_of(database, lot)
        below = here.station.records.doubt_below if doubtful else None
        wanted = Wanted(lots, exit, called, below, labelled, shadow)
        rows, onwards = Gallery(here.state, database, wanted).page(before, count)
        return {
            "items": cards_of(here.state, here.station, database, rows, shadow),
            "next": onwards,
        }


@router.get("/item")
def item(who: Viewing, here: Here, number: Number, shadow: Id | None = None) -> Any:
    """The `item` of that number with larger pictures, or null if the journal has none."""
    if not here.journal.exists():
        return {"item": None}
    with here.reading() as database:
        try:
            row = queries.item_row(database, number)
        except BadInputError:
            return {"item": None}
        return {"item": cards_of(here.state, here.station, database, [row], shadow, LARGE_PX)[0]}


@router.post("/labels")
def label(body: ItemLabels, who: Operating, here: Here) -> Any:
    """Gives kept `items` a `label`; or with `do`, drops them from training, or withdraws either."""
    numbers, to = [*map(str, body.items)], meant_by(here, body)
    return relabelling.relabel_items(here.state, signature(who), numbers, to, False)._asdict()


def meant_by(here: Place, body: Labelling) -> dict[str, Any]:
    if body.do != "label":
        return relabelling.DROP if body.do == "drop" else relabelling.WITHDRAW
    to = relabelling.label_as(body.label)
    with here.reading() as database:
        known = [each for some in _known(here, database) for each in some]
    if to["label"] not in known and to["label"] in misspelt([*known, to["label"]]):
        raise BadInputError("That is nearly the name of a class that exists. Choose that one.")
    return to


def _known(here: Place, database: sqlite3.Connection) -> tuple[list[str], list[str]]:
    """The classes of the models in force, and the commonest of the other labels in use."""
    places = places_in(queries.product_in_force(database))
    classes = [*dict.fromkeys(each for place in places for each in place.classes)]
    used = sorted(here.part(counts_of).of(database)["labels"], key=lambda each: -each["items"])
    return classes, sorted([e["label"] for e in used if e["label"] not in classes][:MOST_LABELS])


def _parts_of(database: sqlite3.Connection, number: int) -> list[int]:
    found = queries.lots(database, "WHERE id = ?", [number])
    if found and found[0].kind == "product":
        found = lots_called(database, found[0].name)
    return [lot.id for lot in found]
