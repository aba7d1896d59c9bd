"""What readings show and models say in a simulation: worked out in full, or symbolic."""

import random
from collections import OrderedDict
from typing import Protocol

from sorter.core.commands import Infer
from sorter.core.matching import pick_object
from sorter.core.outputs import Output
from sorter.core.readings import Colour, Reading, Window
from sorter.core.reasons import Reason
from sorter.core.views import station_of
from sorter.daemon.setup import Setup
from sorter.devices.reduction import describe, reduce
from sorter.devices.ring import Timed, expected_place
from sorter.devices.spectra import Spectral
from sorter.inference.jobs import run_job
from sorter.inference.model import Model
from sorter.sensing.arrays import Pixels
from sorter.sensing.crops import Found, develop, find_item
from sorter.sensing.pixels import eight_bit
from sorter.sensing.raw import pack_raw
from sorter.simulator.faults import chance
from sorter.simulator.feeder import Body
from sorter.simulator.signals import Spectra
from sorter.simulator.sources import sources
from sorter.simulator.stock import Stock
from sorter.simulator.world import World

SYMBOLS = 997
KEPT_SLOTS = 2048
OwnData = tuple[dict[str, Output], dict[str, float]]  # outputs by model, and measures


class Senses(Protocol):
    def reduce(self, window: Window, readings: list[Timed[int]]) -> Reading | Reason:
        """Stands for a device process. Each reading's data is its turn."""

    def infer(self, job: Infer) -> Output | Reason:
        """Stands for the inference process."""

    def slot(self, device: str, generation: int) -> Pixels | None:
        """Stands for the shared memory."""

    def raw(self) -> list[bytes]:
        """All that the devices delivered since the last call, if that is being kept."""

    def own_data(self, setup: Setup, body: Body, turns: dict[str, list[int]]) -> OwnData | None:
        """What these turns for each view show of one item, with nothing else on the belt."""


class Symbolic:
    """No pixels: a reading is the number of the item that it shows, and outputs are drawn."""

    def __init__(self, setup: Setup, world: World, seed: int) -> None:
        self._world = world
        measures = [rule.measure or "" for rule in setup.plan.rules]
        self._measured = {name.partition(".")[0] for name in measures if "." in name}
        draw = random.Random(seed)
        self._outputs = {
            model.digest: [_draw_output(model, draw) for _ in range(SYMBOLS)]
            for model in setup.models.values()
        }

    def reduce(self, window: Window, readings: list[Timed[int]]) -> Reading | Reason:
        if not readings:
            return Reason.NO_READING
        instrument = self._world.instruments[window.device]
        spec, turn = instrument.spec, readings[0].data
        if spec.view is None:
            low, high = instrument.spot(instrument.start_ns(turn) or 0)
            under = self._world.between(window.lane, low, high)
            return describe(spec, readings, under[0].number if under else -1)
        middle, half = instrument.middle(turn), instrument.extent_mm / 2
        seen = [
            (body, (max(middle - trail, -half), min(middle - lead, half)))
            for body in self._world.between(window.lane, middle - half, middle + half)
            for lead, trail in body.pieces
        ]
        expected = expected_place(window, readings[0]) or (0.0, 2 * half)
        picked = pick_object([edges for _, edges in seen], *expected)
        if isinstance(picked, Reason):
            return picked
        body, edges = seen[picked]
        return describe(
            spec,
            readings,
            body.number,
            Found((0, 0, 0, 0), edges, 0.0, _measures(body, window.colours)),
        )

    def slot(self, device: str, generation: int) -> None:
        return None

    def raw(self) -> list[bytes]:
        return []

    def infer(self, job: Infer) -> Output | Reason:
        shown = {slot for _, slot in job.slots}
        return self._outputs[job.model][sum(shown) % SYMBOLS]

    def own_data(self, setup: Setup, body: Body, turns: dict[str, list[int]]) -> OwnData | None:
        outputs = {
            use.output: use.corrected(
                self._outputs[use.digest][body.number % SYMBOLS], body.lane + 1
            )
            for use in setup.plan.models
        }
        return outputs, {
            f"{station}.{name}": value
            for station in self._measured
            for name, value in _measures(body, setup.plan.colours(station)).items()
        }


class Pictured:
    """Real frames and spectra, through the line's own reduction and the real models."""

    def __init__(self, setup: Setup, world: World, stock: Stock, raw: bool = False) -> None:
        self._setup, self._world, self._keeps_raw = setup, world, raw
        self._sources = sources(world, stock)
        self._frames = {name: source.blank.copy() for name, source in self._sources.items()}
        self._spectral = {
            name: Spectral(world.instruments[name].spec, source.wavelengths_nm, source.correction())
            for name, source in self._sources.items()
            if isinstance(source, Spectra)
        }
        self._models = {model.digest: model for model in setup.models.values()}
        self._slots: OrderedDict[int, Pixels] = OrderedDict()
        self._generation, self._raw = 0, list[bytes]()

    def reduce(self, window: Window, readings: list[Timed[int]]) -> Reading | Reason:
        drawn = [Timed(*r[:-1], self._draw(window.device, r.data)) for r in readings]
        spec = self._world.instruments[window.device].spec
        if self._keeps_raw and drawn:
            self._raw.append(
                pack_raw(window, spec.frame.pixel_format if spec.frame else None, drawn)
            )
        return reduce(spec, self._spectral.get(window.device), window, drawn, self._store)

    def slot(self, device: str, generation: int) -> Pixels | None:
        return self._slots.get(generation)

    def raw(self) -> list[bytes]:
        taken, self._raw = self._raw, []
        return taken

    def infer(self, job: Infer) -> Output | Reason:
        return run_job(self._models[job.model], job, [self._slots.get(s) for _, s in job.slots])

    def own_data(self, setup: Setup, body: Body, turns: dict[str, list[int]]) -> OwnData | None:
        plan = setup.plan
        inputs: dict[str, Pixels | None] = {}
        measures: dict[str, float] = {}
        devices = {
            station.name: station.devices[body.lane] for station in self._setup.line.stations
        }
        for view, used in turns.items():
            device = devices[station_of(view)]
            spec = self._world.instruments[device].spec
            drawn = [self._draw(device, turn, body) for turn in used]
            if spectral := self._spectral.get(device):
                reduced = spectral.of(body.lane, drawn, plan.whole(spec.station))
                if isinstance(reduced, Reason):
                    return None
                inputs[view] = reduced[0]
                continue
            assert spec.view and spec.frame
            frame, colours = (
                eight_bit(drawn[0], spec.frame.pixel_format),
                plan.colours(spec.station),
            )
            found = find_item(frame, spec.view, body.lane, None, colours=colours)
            if isinstance(found, Reason):
                return None
            measures |= {f"{view}.{name}": value for name, value in found.measures.items()}
            inputs[view] = develop(frame, spec.view, found.box_px, plan.photo_px(spec.station))
        outputs = {}
        for use in plan.models:
            job = Infer(0, 0, use.digest, (), 0, pixels=use.pixels)
            given = [inputs[view] for view in use.views if view in inputs]
            output = run_job(setup.models[use.name], job, given)
            if isinstance(output, Reason):
                return None
            outputs[use.output] = use.corrected(output, body.lane + 1)
        return outputs, measures

    def _draw(self, device: str, turn: int, only: Body | None = None) -> Pixels:
        source, buffer = self._sources[device], self._frames[device]
        source.draw(buffer, turn, only)
        return buffer.copy() if isinstance(source, Spectra) else buffer

    def _store(self, data: Pixels) -> int:
        self._generation += 1
        self._slots[self._generation] = data.copy()
        if len(self._slots) > KEPT_SLOTS:
            self._slots.popitem(last=False)
        return self._generation


def _draw_output(model: Model, draw: random.Random) -> Output:
    if classes := model.card.classes:
        label, confidence = draw.choice(classes), 1 - draw.random() ** 4 / 2
        rest = 100 * (1 - confidence) / (len(classes) - 1)
        shares = {name: 100 * confidence if name == label else rest for name in classes}
        return Output(label, confidence, shares=shares)
    return Output(value=draw.choice(model.card.quantiles or [0.0]))


def _measures(body: Body, colours: tuple[Colour, ...]) -> dict[str, float]:
    length, luck = body.trail - body.lead, chance(body.number)
    width = length * (0.7 + 0.3 * luck)
    colour = {"hue_deg": 360 * luck, "saturation": luck, "brightness": 1 - luck}
    colour |= {each.measure: 100 * chance(body.number, 1) ** 4 for each in colours}
    return {"length_mm": length, "width_mm": width, "area_mm2": 0.785 * width * length, **colour}
