"""Choosing a recipe, and trying a change to it."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

import msgspec
from fastapi import APIRouter, Query, Response
from pydantic import Field, Json, StrictFloat, StrictStr, TypeAdapter, ValidationError
from starlette.exceptions import HTTPException

from sorter.config.recipe import read_recipe
from sorter.config.recipe_changes import EDIT, Setting, Value, edited
from sorter.config.writing import as_toml
from sorter.core.errors import BadInputError, mistake
from sorter.daemon.shelf import Shelf
from sorter.screen.access import Visitor
from sorter.screen.place import Body, Engineering, Here, Operating, Place, Viewing
from sorter.screen.tuning.catalogue import Catalogue, in_force_since
from sorter.screen.users import Right

if TYPE_CHECKING:
    from sorter.screen.tuning.sheet import Sheets

CHANGE_WITHIN_S = 240.0
MAX_CHANGES = 500  # in one edit
MAX_NAMES = 100  # of recipes that are kept in the state folder alone

router = APIRouter(prefix="/api")

Id = Annotated[str, Field(pattern=r"^[0-9a-f]{16}$")]


class Change(Body):
    what: Literal[
        "edge", "band", "class", "min_confidence", "doubtful", "unknown", "exit", "overflow", "name"
    ]
    subject: str = ""
    part: str = ""
    to: StrictFloat | StrictStr | None


Changes = Annotated[list[Change], Field(max_length=MAX_CHANGES)]
_in_query: TypeAdapter[list[Change]] = TypeAdapter(Json[Changes])
EditText = Annotated[str, Query(description="The `edit` of /api/recipe/apply, as JSON.")]


class Apply(Body):
    based_on: Id
    edit: Changes


class Undo(Body):
    based_on: Id
    to: Id


class Choose(Body):
    id: str
    based_on: Id | None = None


class Forget(Body):
    id: Id


@router.get("/recipe")
def recipe(who: Viewing, here: Here, product: Id | None = None) -> Response:
    """The settings of the recipe in force, or of a `product`, and what an undo would bring."""
    sheet = here.part(_sheets).of(product)
    with here.reading() as database:
        use = in_force_since(database, sheet.product.id)
    earlier = _catalogue(here).earlier(sheet.product.id)
    return _json(sheet.described() | {"who": use.who, "time_ns": use.time_ns, "earlier": earlier})


@router.get("/recipe/preview")
def preview(
    who: Viewing, here: Here, based_on: Id | None = None, edit: EditText = "[]", rule: str = ""
) -> Response:
    """How the last thousand items would split after an `edit`, with a `rule`'s histogram."""
    return _json(here.part(_sheets).of(based_on).preview(_edit(edit), rule))


@router.get("/recipe/exits")
def exits(
    who: Viewing, here: Here, grade: str, based_on: Id | None = None, edit: EditText = "[]"
) -> Response:
    """The exits and overflow exits that a `grade` may have after an `edit`."""
    return _json(here.part(_sheets).of(based_on).exit_choices(_edit(edit), grade))


@router.post("/recipe/apply")
def apply(body: Apply, who: Engineering, here: Here) -> Any:
    """Puts an `edit` in force, unless the recipe is no longer the one that it is `based_on`."""
    sheet, edit, shelf = here.part(_sheets).of(body.based_on), _edit(body.edit), Shelf(here.state)
    if (new := sheet.bound(edit)[0]) == sheet.recipe:
        raise BadInputError("The edit changes nothing.")
    if new.name != sheet.recipe.name:
        if new.name in (catalogue := _catalogue(here)).names():
            raise HTTPException(409, "There is a recipe of that name already.")
        if len(catalogue.choice.tuned) >= MAX_NAMES:
            raise HTTPException(409, "No more recipes can be kept. Remove one first.")
    copy = edited(read_recipe(shelf.recipe(body.based_on)), edit)
    with shelf.draft(as_toml(copy).encode()) as draft:
        return change(here, who, "recipe", file=str(draft), based_on=body.based_on)


@router.post("/recipe/undo")
def undo(body: Undo, who: Engineering, here: Here) -> Any:
    """Goes back from the product it is `based_on` `to` the one before, if that is still so."""
    return change(here, who, "rollback", based_on=body.based_on, to=body.to)


@router.get("/recipes")
def recipes(who: Viewing, here: Here) -> Response:
    """The names of the recipes that can be chosen, and the files that are `unusable`."""
    catalogue = _catalogue(here)
    return _json({"names": catalogue.names(), "unusable": catalogue.unusable})


@router.get("/recipes/versions")
def versions(who: Viewing, here: Here, name: str) -> Response:
    """Those of one `name`, with how each differs from the one in force. Take the first."""
    with here.reading() as database:
        return _json(_catalogue(here).versions(database, name))


@router.post("/recipes/choose")
def choose(body: Choose, who: Operating, here: Here) -> Any:
    """Puts the version with that `id` in force. Any but its name's first needs an engineer."""
    if not (offer := (catalogue := _catalogue(here)).find(body.id)):
        raise HTTPException(409, "That recipe has been changed or removed. Look at it again.")
    if not who.right.covers(Right.ENGINEER):  # or an operator could undo an engineer's change
        with here.reading() as database:
            usual = catalogue.versions(database, offer.name)[:1]
        if [each["id"] for each in usual] != [offer.id]:
            raise HTTPException(403, f"this needs the {Right.ENGINEER} right")
    return change(here, who, "recipe", file=str(offer.path), based_on=body.based_on or "")


@router.post("/recipes/forget")
def forget(body: Forget, who: Engineering, here: Here) -> Any:
    """Takes a version that is kept in the state folder off the list."""
    return change(here, who, "recipe-forget", product=body.id)


def change(here: Place, who: Visitor, command: str, **given: str) -> Any:
    """Gives the recipe that is then in force."""
    from sorter.daemon.changeover import BUSY, STALE

    try:
        return here.ask(who, command, CHANGE_WITHIN_S, **given)["recipe"]
    except BadInputError as error:
        if str(error) == STALE:
            raise HTTPException(409, "Someone has changed the recipe meanwhile.") from None
        if str(error) == BUSY:
            raise HTTPException(409, "Another change of recipe is under way.") from None
        raise


def _edit(given: str | list[Change]) -> dict[Setting, Value]:
    try:
        changes = _in_query.validate_python(given) if isinstance(given, str) else given
    except ValidationError as error:
        slips = (("edit", each["input"], each["msg"]) for each in error.errors()[:20])
        raise BadInputError(*(mistake(EDIT, *each) for each in slips)) from None
    return {Setting(each.what, each.subject, each.part): each.to for each in changes}


def _sheets(here: Place) -> "Sheets":
    from sorter.screen.tuning.sheet import Sheets

    return Sheets(here.journal)


def _catalogue(here: Place) -> Catalogue:
    return Catalogue(here.path, here.path.parent / here.station.recipe, here.state)


def _json(answer: object) -> Response:
    """FastAPI's own encoder would take longer than the preview itself."""
    return Response(msgspec.json.encode(answer), media_type="application/json")
