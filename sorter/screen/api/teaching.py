"""The teaching loop: batches, training, the trial in shadow, and the swap."""

from typing import Annotated, Any

import msgspec
from fastapi import APIRouter
from pydantic import Field

from sorter.config.recipe import read_recipe
from sorter.config.writing import as_toml
from sorter.core.errors import BadInputError
from sorter.daemon.shelf import Shelf
from sorter.records import queries
from sorter.records.entries import BATCHES, Product
from sorter.records.teaching.relabelling import relabel_batch
from sorter.records.teaching.successor import places_in, with_successor
from sorter.records.teaching.trial import trial_of
from sorter.screen.api.recipes import Id, change
from sorter.screen.api.review import MOST_LABELS, Labelling, Number, counts_of, meant_by
from sorter.screen.place import Body, Engineering, Here, Operating, Place, Viewing, signature
from sorter.screen.trainer import Trainer, Training
from sorter.sensing.tables import is_number

MOST_BATCHES = 200  # that are listed
LEAST_ITEMS = 10  # of each class, so that each fold has some to test
LEAST_BATCHES = 3  # of numbers, since a batch is one group
TOO_FEW = "Too few items have been collected. Collect more."

router = APIRouter(prefix="/api/teaching")


class NewBatch(Body):
    label: str


class BatchLabel(Labelling):
    batch: Number


class Train(Body):
    model: str
    labels: Annotated[list[str], Field(min_length=2, max_length=MOST_LABELS)]
    quick: bool = False


class Try(Body):
    number: Number
    grades: dict[str, str] = {}  # by new class


class Tried(Body):
    shadow: Id


class Swap(Tried):
    based_on: Id | None = None


@router.get("")
def teaching(who: Viewing, here: Here) -> Any:
    """The training under way, the trained models with their scores, the recipe and the trial."""
    trainer, recipe, trial = here.part(Trainer), None, None
    status = trainer.status()  # before the models, among which is any that it calls done
    if live := _in_force(here):
        recipe = _described(live)
        with here.reading() as database:
            tried = queries.product_by_id(database, Shelf(here.state).choice().shadow)
            trial = tried and trial_of(database, tried, live)
    models = [msgspec.to_builtins(each) | {"file": each.file} for each in trainer.store.models()]
    return status | {"models": models, "recipe": recipe, "trial": trial}


@router.get("/collected")
def collected(who: Viewing, here: Here) -> Any:
    """The latest batches, and how many items each label has."""
    found: dict[str, list[dict[str, Any]]] = {"batches": [], "labels": []}
    if here.journal.exists():
        with here.reading() as database:
            found = here.part(counts_of).of(database)
    return {
        "batches": found["batches"][:MOST_BATCHES],
        "labels": [each | {"number": is_number(each["label"])} for each in found["labels"]],
        "least": {"items": LEAST_ITEMS, "batches": LEAST_BATCHES},
    }


@router.post("/batch/start")
def start_batch(body: NewBatch, who: Operating, here: Here) -> Any:
    """Collects every item under this `label`, until /api/lot/end. Any open lot waits."""
    label = meant_by(here, Labelling(label=body.label))["label"]
    if any(lot["kind"] in BATCHES for lot in here.ask(who, "status")["open_lots"]):
        raise BadInputError("Another batch is open. End that one first.")
    return here.ask(who, "lot-start", kind="teach", label=label)


@router.post("/batch/label")
def label_batch(body: BatchLabel, who: Operating, here: Here) -> Any:
    """Gives a `batch` another `label`; or with `do`, drops it, or withdraws either."""
    number, label = relabel_batch(here.state, signature(who), str(body.batch), meant_by(here, body))
    return {"batch": number, "label": label}


@router.post("/train")
def train(body: Train, who: Engineering, here: Here) -> Any:
    """Starts to train a successor to a `model` on those `labels`. `quick` needs no download."""
    live = _in_force(here)
    place = next((each for each in places_in(live) if each.name == body.model), None)
    if not (live and place):
        raise BadInputError("The recipe in use has no such model.")
    with here.reading() as database:
        held = {each["label"]: each for each in here.part(counts_of).of(database)["labels"]}
    labels = sorted(set(body.labels))
    own = [held.get(each, {"items": 0, "batches": 0}) for each in labels]
    enough = min(each["items"] for each in own) >= (LEAST_ITEMS if place.classes else 1)
    if not enough or not (place.classes or sum(e["batches"] for e in own) >= LEAST_BATCHES):
        raise BadInputError(TOO_FEW)
    crop_px = max(map(live.plan.photo_px, place.stations))
    (trainer := here.part(Trainer)).start(Training(place, labels, body.quick, crop_px, who))
    return trainer.status()


@router.post("/train/cancel")
def cancel(who: Engineering, here: Here) -> Any:
    """Ends the training, and keeps nothing of it."""
    (trainer := here.part(Trainer)).cancel(who)
    return trainer.status()


@router.post("/shadow/start")
def start_shadow(body: Try, who: Engineering, here: Here) -> Any:
    """Tries the trained model of that `number` in shadow, with `grades` for its new classes."""
    store, shelf = here.part(Trainer).store, Shelf(here.state)
    taught, live = store.model(body.number), here.ask(who, "status")["recipe"]["id"]
    new = taught.model, store.path(taught), taught.classes, body.grades
    with shelf.draft(
        as_toml(with_successor(read_recipe(shelf.recipe(live)), *new)).encode()
    ) as file:
        change(here, who, "shadow", file=str(file), based_on=live)
    return {"shadow": shelf.choice().shadow}


@router.post("/shadow/stop")
def stop_shadow(body: Tried, who: Engineering, here: Here) -> Any:
    """Ends the trial, if that is still the `shadow`."""
    _require_shadow(here, body.shadow)
    return change(here, who, "shadow-stop")


@router.post("/shadow/swap")
def swap(body: Swap, who: Engineering, here: Here) -> Any:
    """Sorts by that `shadow` from the next item on. /api/recipe/undo rolls back."""
    _require_shadow(here, body.shadow)
    return change(here, who, "shadow-swap", based_on=body.based_on or "")


def _require_shadow(here: Place, product: str) -> None:
    if Shelf(here.state).choice().shadow != product:
        raise BadInputError("That model is no longer on trial.")


def _in_force(here: Place) -> Product | None:
    if not here.journal.exists():
        return None
    with here.reading() as database:
        return queries.product_in_force(database)


def _described(live: Product) -> dict[str, Any]:
    models = [
        {key: getattr(place, key) for key in ("name", "classes", "graded")}
        | {"file": live.models[place.name].file, "photos": "photos" in place.inputs}
        | {"corrected": any(u.corrections for u in live.plan.models if u.name == place.name)}
        for place in places_in(live)
    ]
    return {"id": live.id, "name": live.plan.name, "models": models}
