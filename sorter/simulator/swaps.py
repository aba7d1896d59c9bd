"""Acts as a user who swaps models, rolls back and offers broken ones while the belt runs."""

import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import cycle
from pathlib import Path
from typing import Any

import msgspec

from sorter.config.recipe import Recipe
from sorter.config.writing import as_toml
from sorter.core.units import SECOND
from sorter.daemon.asking import ask
from sorter.daemon.products import product_of
from sorter.daemon.setup import Setup
from sorter.inference.card import CARD_KEY
from sorter.inference.model import Model
from sorter.inference.model_file import ModelFile
from sorter.inference.protobuf import fields, heading, text
from sorter.simulator.troubles import Troubles

BETWEEN_NS = SECOND
ANSWER_WITHIN_S = 240.0
BY = "simulator"
_DOC_STRING, _METADATA = 6, 14  # of onnx.proto's model


class Swaps:
    def __init__(self, setup: Setup, faults: frozenset[str], socket: Path, folder: Path) -> None:
        self._socket, self._first = socket, product_of(setup).id
        self._files = _offers(setup, folder)
        self._steps = cycle(["swap", "broken model", "swap", "broken recipe"])
        self._swapping, self._shadow = "model-swaps" in faults, "shadow" in faults
        self._pool, self._asked = ThreadPoolExecutor(1), list[Future[None]]()
        self._rested_ns, self._other, self._shadowing = 0, "", False
        self._answered: list[tuple[int, str]] = []  # when each swap was, and its product
        self._figures: dict[str, Any] = {"refusals": 0, "failures": []}

    @property
    def busy(self) -> bool:
        if self._asked and self._asked[0].done():
            self._asked.pop().result()
        return bool(self._asked)

    @property
    def tried_all(self) -> bool:
        return len(self._answered) > 1 and bool(self._figures["refusals"] > 1)

    def look(self, now: int, status: dict[str, Any], well: bool, ending: bool) -> None:
        """At the end it puts back what it found, or a later run would start with its model."""
        if self.busy or not (well or ending):
            return
        swapped, trial = status["recipe"]["id"] == self._other, status["shadow"]
        if ending and trial and self._shadowing:
            self._figures["shadow"] = {k: trial[k] for k in ("compared", "disagreed", "skipped")}
            self._offer(status, "shadow-stop")
        elif ending and swapped:
            self._offer(status, "rollback")
        elif ending:
            return
        elif self._shadow and not self._shadowing:
            self._offer(status, "shadow", "other")
        elif self._swapping and now > self._rested_ns:
            if (step := next(self._steps)) != "swap":
                self._offer(status, "recipe", step)
            else:
                self._offer(status, *(["rollback"] if swapped else ["recipe", "other"]))

    def close(self) -> None:
        self._pool.shutdown(wait=False)

    def report(self, changes: list[tuple[int, str]], troubles: Troubles) -> dict[str, Any]:
        """`changes` are the journal's, of the product in force."""
        unrecorded = [
            f"the journal does not have the swap to {product}"
            for answered_ns, product in self._answered
            if [each for time_ns, each in changes if time_ns <= answered_ns][-1:] != [product]
            and not troubles.struck("all-killed", answered_ns, answered_ns)
        ]
        failures = self._figures["failures"] + unrecorded
        return {"swaps": len(self._answered), **self._figures, "failures": failures}

    def _offer(self, status: dict[str, Any], command: str, what: str = "") -> None:
        self._asked.append(self._pool.submit(self._ask, status["recipe"]["id"], command, what))

    def _ask(self, before: str, command: str, what: str) -> None:
        given = {"file": str(self._files[what])} if what else {}
        answer = ask(self._socket, command, ANSWER_WITHIN_S, by=BY, **given)
        now, failures = time.monotonic_ns(), self._figures["failures"]
        self._rested_ns = now + BETWEEN_NS
        if what.startswith("broken"):
            self._figures["refusals"] += "error" in answer
            if "error" not in answer or ask(self._socket, "status")["recipe"]["id"] != before:
                failures.append(f"a {what} did not leave the old one in force")
        elif "error" in answer:
            failures.append(f"`{command}` was refused: {answer['error']}")
            self._other, self._shadow, self._shadowing = "", False, False
        elif command.startswith("shadow"):
            self._shadowing = command == "shadow"
        else:
            self._answered.append((now, product := answer["recipe"]["id"]))
            self._other = product if what else self._other
            if product == before or (product == self._first) == bool(what):
                failures.append(f"`{command}` left {product} in force")


def _offers(setup: Setup, folder: Path) -> dict[str, Path]:
    """Recipes: one with another model, one with half a model, and one that names no true exit."""
    name = max(setup.models, key=lambda name: bool(setup.models[name].card.classes))
    other, recipe = b"".join(_another(setup.models[name])), setup.recipe

    sound = recipe_with(setup, name, folder / "other.onnx", other)
    astray = [grade.model_copy(update={"exit": "no-such-exit"}) for grade in recipe.grades]
    recipes = {
        "other": sound,
        "broken model": recipe_with(setup, name, folder / "half.onnx", other[: len(other) // 2]),
        "broken recipe": sound.model_copy(update={"grades": astray}),
    }
    for what, each in recipes.items():
        (folder / f"{what}.toml").write_text(as_toml(each), encoding="utf-8")
    return {what: folder / f"{what}.toml" for what in recipes}


def recipe_with(setup: Setup, name: str, path: Path, content: bytes) -> Recipe:
    """With that content, which it writes to `path`, as one of its models."""
    path.write_bytes(content)
    entries = {
        key: entry.model_copy(update={"file": str(setup.models[key].path.absolute())})
        for key, entry in setup.recipe.models.items()
    }
    entries[name] = entries[name].for_file(path, setup.models[name].described)
    return setup.recipe.model_copy(update={"models": entries})


def _another(model: Model) -> Iterator[bytes | memoryview]:
    """With its classes named in reverse, so that an item judged by the wrong one shows."""
    card = msgspec.structs.replace(model.card, classes=(model.card.classes or [])[::-1] or None)
    for number, value, whole in fields(memoryview(ModelFile(model.path).content)):
        if number == _METADATA and text(value, 1) == CARD_KEY:
            yield field(number, field(1, CARD_KEY.encode()) + field(2, msgspec.json.encode(card)))
        else:
            yield whole
    yield field(_DOC_STRING, b"a copy, for the simulator to swap in")


def field(number: int, content: bytes) -> bytes:
    return heading(number, len(content)) + content
