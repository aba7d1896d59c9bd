"""Reports to download, and the lists that they are chosen from."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Response

from sorter.core.errors import BadInputError
from sorter.records.summary import END_OF_TIME
from sorter.screen.delivery import Delivery
from sorter.screen.place import Here, Viewing

Number = Annotated[int | None, Query(ge=1, le=END_OF_TIME)]
Text = Annotated[str | None, Query(max_length=100)]

router = APIRouter(prefix="/api/reports")


@router.get("/lots")
def lots(who: Viewing, here: Here, find: Text = None, before: Number = None) -> dict[str, Any]:
    """Lots and batches, newest first, `before` a number. `find` is of name, supplier or variety."""
    from sorter.records.reports.catalogue import lots_found

    if not here.journal.exists():
        return {"lots": [], "next": None}
    with here.reading() as database:
        return lots_found(database, find or "", before)


@router.get("/days")
def days(who: Viewing, here: Here, until: Text = None) -> dict[str, Any]:
    """Days and their shifts, newest first. For more, give a page's `next` as `until`."""
    from sorter.records.reports.catalogue import days_until

    if not here.journal.exists():
        return {"days": [], "next": None}
    with here.reading() as database:
        return days_until(database, until)


@router.get("/items")
def items(who: Viewing, here: Here) -> dict[str, Any]:
    """The `first` and `last` item's numbers, and for how many days items' rows are kept."""
    from sorter.records.reports.catalogue import item_numbers

    kept = {"kept_days": here.station.records.journal_days}
    if not here.journal.exists():
        return kept | {"first": None, "last": None}
    with here.reading() as database:
        return kept | item_numbers(database)


@router.get("/file")
def file(
    who: Viewing,
    here: Here,
    form: Literal["html", "csv", "json", "items"] = "json",
    lot: Number = None,
    item: Number = None,
    shift: Text = None,
    date: Text = None,
    from_: Annotated[str | None, Query(alias="from", max_length=100)] = None,
    to: Text = None,
) -> Response:
    """The report of a `lot` or `item` (by number), a `shift`, a `date`, or `from` and `to`."""
    given = {"lot": lot, "item": item, "shift": shift, "date": date, "from_": from_, "to": to}
    chosen: dict[str, object] = {key: each for key, each in given.items() if each is not None}
    ways = {"lot"}, {"item"}, {"shift", "date"}, {"from_", "to"}
    if sum(bool(way & chosen.keys()) for way in ways) != 1:
        raise BadInputError("give one of lot; item; shift and date; from and to")
    if item and form == "items":
        raise BadInputError("one item has no list of items: give form html, csv or json")
    return Delivery(here, form, chosen)
