"""A recipe with its models, checked and ready for the workers; and which one a run starts with."""

import contextlib
import dataclasses
import hashlib
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from sorter.config.recipe_changes import Difference
from sorter.config.writing import as_toml
from sorter.core.errors import BadInputError
from sorter.core.units import MS
from sorter.daemon.setup import Setup, with_recipe
from sorter.daemon.shelf import Choice, Shelf, fingerprint
from sorter.daemon.supervision import HUNG_AFTER_S
from sorter.inference.jobs import kind_of
from sorter.inference.model import Model, uncovered
from sorter.inference.session import Gpu
from sorter.inference.worker import InferenceSetup
from sorter.records.entries import Identity, Product


class Vetted(msgspec.Struct, frozen=True, tag=True):
    product: Product
    files: dict[str, tuple[str, dict[str, Any]]]  # by digest: the path, and any description
    costs_ns: dict[str, int]  # by `kind_of`
    item_ms: float
    own: str = ""  # the fingerprint of the station file's recipe
    tuned: bool = False  # no recipe file of the user's says the same
    changes: list[Difference] = []  # from the one in force

    def after(self, choice: Choice) -> Choice:
        """With this in force."""
        return choice.then(self.product.id, self.own, self.product.plan.name * self.tuned)

    def for_worker(
        self, slots: dict[str, int], gpu: Gpu | None = None, threads: int | None = None
    ) -> InferenceSetup:
        hung_after_s = HUNG_AFTER_S + 3 * self.item_ms / 1000
        return InferenceSetup(self.files, self.costs_ns, slots, hung_after_s, gpu, threads)


def product_of(setup: Setup) -> Product:
    plan = setup.plan
    digests = " ".join([plan.digest, *(use.digest for use in plan.models)])
    return Product(
        id=hashlib.sha256(digests.encode()).hexdigest()[:16],
        plan=plan,
        recipe=as_toml(setup.recipe),
        models={name: _identity(setup.models[name]) for name in setup.recipe.models},
    )


def vetted(setup: Setup, shelf: Shelf | None) -> Vetted:
    """With a `shelf`, it is put there and runs from there."""
    product = product_of(setup)
    files = {m.digest: (str(m.path), m.described) for m in setup.models.values()}
    if shelf:
        copy, folder = shelf.keep(product.id, setup.recipe, setup.models), shelf.recipe("").parent
        files = {
            setup.models[name].digest: (str(folder / entry.file), entry.stated)
            for name, entry in copy.models.items()
        }
    costs_ns = {
        kind_of(use.digest, use.tile_px, use.pixels): int(setup.bare_ms[use.name] * MS)
        for use in setup.plan.models
    }
    own = "" if setup.own_refused else fingerprint(setup.own_recipe)
    return Vetted(product, files, costs_ns, setup.item_ms, own)


def in_force(setup: Setup, state: Path) -> Setup:
    """What was swapped in stays, until the station file's own recipe or models are changed."""
    shelf = Shelf(state)
    choice = shelf.choice()
    swapped = choice.history and choice.history[-1] != product_of(setup).id
    if swapped and choice.own == fingerprint(setup.own_recipe):
        try:
            setup = with_recipe(setup.path, setup.station, shelf.recipe(choice.history[-1]))
            setup.require_possible()
        except BadInputError as error:
            back = f"sorter recipe use --line {setup.path} --state {state}"
            advice = f"that recipe was swapped in; to go back to the station file's own: {back}"
            raise BadInputError(*error.mistakes, advice) from None
    return dataclasses.replace(setup, state=state)


def begin_with(setup: Setup) -> tuple[Vetted, Choice]:
    """A full disk does not keep a line from starting."""
    shelf = Shelf(setup.state)
    earlier = shelf.choice()
    with contextlib.suppress(OSError):
        first = vetted(setup, shelf)
        if (choice := first.after(earlier)) != earlier:
            shelf.choose(choice)
        with contextlib.suppress(BadInputError):  # a damaged copy matters only to a roll-back
            shelf.tidy(choice)
        return first, choice
    first = vetted(setup, None)
    return first, first.after(earlier)


def uncovered_by(product: Product, station: str, low_nm: float, high_nm: float) -> str:
    """Why a device of that station with this range cannot feed its models, if it cannot."""
    models = [product.models[use.name] for use in product.plan.models if station in use.stations]
    needs = [(each.file, np.array(each.card.get("wavelengths_nm", []))) for each in models]
    return next(filter(None, (uncovered(*each, low_nm, high_nm) for each in needs)), "")


def _identity(model: Model) -> Identity:
    return Identity(
        file=model.path.name,
        digest=model.digest,
        card=msgspec.to_builtins(model.card.about),
        described=model.described,
        flags_unknown=model.flags_unknown,
        gives_confidence=model.gives_confidence,
    )
