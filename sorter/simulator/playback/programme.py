"""Which recipe and models are in force while a recording plays."""

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec.structs import replace

from sorter.config.presets import STATION_FILE, locate
from sorter.config.station_reader import read_station
from sorter.config.writing import as_toml
from sorter.core.errors import BadInputError
from sorter.core.rules import Plan
from sorter.daemon.control_socket import Request
from sorter.daemon.machine import Inside
from sorter.daemon.products import Vetted, begin_with, vetted
from sorter.daemon.setup import Setup, with_recipe
from sorter.daemon.shelf import Choice, Shelf
from sorter.daemon.vetting import beyond
from sorter.daemon.workers import make_slots
from sorter.inference.binding import bind
from sorter.inference.substitution import substituted
from sorter.records.entries import Product
from sorter.simulator.playback.finding import Missing, find_model
from sorter.simulator.playback.station import on_pc_of, unplugged, unrecorded
from sorter.simulator.replay.cursor import Start
from sorter.simulator.replay.recorded import RECIPE, recipe_of, station_of

MOST_ROOM = 10  # times the slots that wait for the recorder, which gets no faster
BY = "the recording"


@dataclasses.dataclass(frozen=True)
class Wishes:
    traces: Sequence[Path]
    config: str | None
    models: Sequence[Path]
    folder: Path  # of our own
    state: Path
    say: Callable[[str], None]


class Programme:
    def __init__(self, start: Start, wishes: Wishes) -> None:
        self.missing: dict[str, str] = {}  # models' files, by digest
        self._wishes, self._followed = wishes, ""  # the product, while it is the recording's
        self._station = unplugged(station_of(start.opening.about))
        recorded = _product_of(start.core().plan, start.products)
        setup = self._configured(wishes.config) if wishes.config else self._with_given(recorded)
        if lacks := list(unrecorded(recorded.plan, setup.plan)):
            name = f"{wishes.traces[0]}: recipe {setup.plan.name} cannot be tried on it"
            raise BadInputError(*(f"{name}: it holds no {each}" for each in lacks))
        for name in setup.plan.views.keys() & {camera.name for camera in setup.station.cameras}:
            held, wanted = recorded.plan.photo_px(name), setup.plan.photo_px(name)
            if held < wanted and not recorded.plan.whole(name):
                wishes.say(f"The crops of {name} have {held} px, and are enlarged to {wanted}.")
        self.setup = dataclasses.replace(setup, state=wishes.state)

    def make_slots(self, speed: float) -> dict[str, int]:
        station = self.setup.station
        rate = station.items.rate_per_s * min(max(speed, 1), MOST_ROOM)
        items = station.items.model_copy(update={"rate_per_s": rate})
        faster = station.model_copy(update={"items": items})
        return make_slots(dataclasses.replace(self.setup, station=faster))

    def first_product(self) -> tuple[Vetted, Choice]:
        partly = self._partly(self.setup)
        first = (partly, Choice()) if partly else begin_with(self.setup)
        self._followed = self._followed and first[0].product.id
        return first

    async def follow(self, inside: Inside, plan: Plan, products: Sequence[Product]) -> None:
        """Swaps where the recording did, unless someone has chosen otherwise."""
        changeover, current = inside.products, inside.products.current.product
        if current.id != self._followed or current.plan == plan:
            return
        if why := next(beyond(self.setup.plan, plan), None):
            self._wishes.say(f"The recording's change to recipe {plan.name} is left out: {why}.")
            return
        setup = self._as_recorded(_product_of(plan, products))
        new = self._partly(setup) or vetted(setup, Shelf(self._wishes.state))
        await changeover.put_in_force(Request("recipe", BY), new)
        self._followed = new.product.id

    def _configured(self, config: str) -> Setup:
        path = locate(config)
        station = on_pc_of(self._station, path, read_station(path), self._wishes.say)
        models = [*map(str, self._wishes.models)]
        return with_recipe(path, station, path.parent / station.recipe, models)

    def _with_given(self, product: Product) -> Setup:
        """A model that is given is one of the recording's, or else takes the place of one."""
        setup = self._as_recorded(product)
        found = {model.path for model in setup.models.values()}
        if others := [str(each) for each in self._wishes.models if each.absolute() not in found]:
            recipe, new = substituted(setup.recipe, setup.station, others)
            models = setup.models | new
            plan = bind(RECIPE, recipe, setup.station, models)
            setup = dataclasses.replace(setup, recipe=recipe, models=models, plan=plan)
        else:
            self._followed = product.id
        setup.own_recipe.write_text(as_toml(setup.recipe), encoding="utf-8")
        return setup

    def _as_recorded(self, product: Product) -> Setup:
        wishes, recipe = self._wishes, recipe_of(product)
        models, entries = {}, {}
        for name, entry in recipe.models.items():
            model = models[name] = find_model(product.models[name], wishes.models, wishes.traces)
            found = not isinstance(model, Missing)
            files = {
                "file": str(model.path) if found else "not-found.onnx",
                "wavelengths_file": model.described.get("wavelengths_file") if found else None,
            }
            entries[name] = entry.model_copy(update=files)
        recipe = recipe.model_copy(update={"models": entries})
        path = wishes.folder / STATION_FILE
        return Setup(path, self._station, recipe, models, product.plan, wishes.state)

    def _partly(self, setup: Setup) -> Vetted | None:
        """If the inference process must do without some of its models."""
        gone = {m.digest: m.path.name for m in setup.models.values() if isinstance(m, Missing)}
        if not gone:
            return None
        for digest in gone.keys() - self.missing:
            self._wishes.say(
                f"Model {gone[digest]!r} was not found, so its recorded outputs serve. "
                "Give it with --model."
            )
        self.missing |= gone
        whole = vetted(setup, None)
        files = {digest: file for digest, file in whole.files.items() if digest not in gone}
        costs = {kind: ns for kind, ns in whole.costs_ns.items() if kind.split()[0] in files}
        return replace(whole, files=files, costs_ns=costs)


def _product_of(plan: Plan, products: Sequence[Product]) -> Product:
    return {each.plan == plan: each for each in products}[True]
