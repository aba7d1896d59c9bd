"""A simulated station with no belt: what lies before its devices, and how each specimen comes."""

import contextlib
import copy
import csv
import math
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from sorter.config.station import StationFile, limits_reference_age
from sorter.core.units import MS
from sorter.sensing.arrays import Floats, Pixels
from sorter.sensing.pixels import from_eight_bit
from sorter.sensing.references import Response
from sorter.simulator.bench_scenario import EDGES, INBOX, LOG
from sorter.simulator.bus import EDGE
from sorter.simulator.counts import Counts
from sorter.simulator.devices import with_sockets
from sorter.simulator.feeder import Body
from sorter.simulator.instruments import Instrument
from sorter.simulator.outlets import Outlet, deliver_all
from sorter.simulator.scenario import Scenario
from sorter.simulator.signals import Painter, Spectra, to_raw
from sorter.simulator.sources import sources
from sorter.simulator.stock import Stock
from sorter.simulator.world import World

OBJECT_SHARE = 0.6  # of the view's shorter side
FULL_SCALE = 65535.0
BOUNCE_NS = 3 * MS


@dataclass
class Specimen:
    body: Body  # as long on the nominal belt as it stayed
    process: dict[str, float]
    source: str
    ready_ns: float = math.inf  # from then on, a measurement is of this one alone
    removed_ns: float = math.inf


class Still(Painter):
    """A photo fills the view, or lies in its middle where the camera looks for one object."""

    def __init__(self, world: World, instrument: Instrument, stock: Stock) -> None:
        self._world, self._instrument, self._stock = world, instrument, stock
        self._picture = lru_cache(maxsize=2)(self._make_picture)
        self.blank = self._picture(None)

    def draw(self, frame: Pixels, turn: int, only: Body | None = None) -> None:
        middle = self._instrument.middle(turn)
        shown = only or next(iter(self._world.between(0, middle, middle)), None)
        frame[:] = self._picture(shown and self._stock.row("photo", shown.number))

    def _make_picture(self, row: int | None) -> Pixels:
        view, frame = self._instrument.spec.view, self._instrument.spec.frame
        assert view and frame
        rgb = np.full((view.height_px, view.width_px, 3), view.belt_rgb or 0, np.uint8)
        if row is not None:
            photo, (height, width) = self._stock.supplies["photo"].data.photo(row), rgb.shape[:2]
            if view.belt_rgb:
                scale = OBJECT_SHARE * min(height, width) / max(photo.shape[:2])
                height, width = (max(round(scale * side), 2) for side in photo.shape[:2])
            top, left = (view.height_px - height) // 2, (view.width_px - width) // 2
            method = cv2.INTER_AREA if width < photo.shape[1] else cv2.INTER_LINEAR
            sized = cv2.resize(photo, (width, height), interpolation=method)
            rgb[top : top + height, left : left + width] = sized
        return from_eight_bit(to_raw(rgb, view.pixel_format), frame.pixel_format)


class Stage:
    """Its world's belt is the station file's nominal one, which serves only to measure time."""

    def __init__(self, scenario: Scenario, folder: Path) -> None:
        assert scenario.stock and scenario.setup.station.bench
        self.specimens: list[Specimen] = []
        self.world = World(scenario, time.monotonic_ns())
        self.trigger = scenario.setup.station.bench.trigger
        self._setup, self._stock, self._folder = scenario.setup, scenario.stock, folder
        self._kind = "photo" if scenario.setup.devices[0].view else "spectrum"  # of a file
        self._names = [*dict.fromkeys(n for use in self._setup.plan.models for n in use.process)]
        self._delivery: Future[None] | None = None
        self.sources = {} if self.trigger == "file" else self._sources()

    @contextlib.contextmanager
    def running(self) -> Iterator[StationFile]:
        """Start the devices. Gives the station file that leads to them."""
        station, folder, stop = self._setup.station, self._folder, threading.Event()
        (folder / INBOX).mkdir()
        (folder / EDGES).touch()
        self._log(self._names)
        paths = {name: folder / f"{n}.sock" for n, name in enumerate(self.sources)}
        with contextlib.ExitStack() as stack:
            outlets = []
            for name, source in self.sources.items():
                outlets.append(Outlet(paths[name], self.world.instruments[name], source))
                stack.callback(outlets[-1].close)
            pool = stack.enter_context(ThreadPoolExecutor(1))
            stack.callback(stop.set)
            self._delivery = pool.submit(deliver_all, outlets, stop)
            assert station.bench
            switch = {"switch_options": {"edges": str(folder / EDGES)}}
            ours = {"recipe": "recipe.toml", "bench": station.bench.model_copy(update=switch)}
            yield (with_sockets(station, paths) if paths else station).model_copy(update=ours)

    def keep_up(self) -> None:
        """Raises what the devices' thread has."""
        if self._delivery and self._delivery.done():
            self._delivery.result()

    def place(self) -> Specimen:
        """The next one, with its process inputs."""
        number, now_mm = len(self.specimens), self.world.motion.at(time.monotonic_ns())
        body = Body(number, 0, ((now_mm, math.inf),), 0.0, math.inf)
        process = {name: self._stock.process(name, number) for name in self._names}
        suffix = "bmp" if self._kind == "photo" else "csv"
        source = f"{number + 1}.{suffix}" * (self.trigger == "file")
        self._log([*process.values()])
        self.world.lanes[0].append(body)
        self.specimens.append(Specimen(body, process, source))
        return self.specimens[-1]

    def announce(self, specimen: Specimen) -> None:
        if self.trigger == "switch":
            self._edges(1, -1, 1)
        elif self.trigger == "file":
            data, draft = self.file_data(specimen), self._folder / specimen.source
            if self._kind == "photo":
                draft.write_bytes(cv2.imencode(".bmp", data[..., ::-1])[1].tobytes())
            else:
                np.savetxt(draft, data.T, "%.17e", ",")
            draft.rename(self._folder / INBOX / specimen.source)

    def release(self) -> None:
        if self.trigger == "switch":
            self._edges(-1)

    def remove(self, specimen: Specimen) -> None:
        specimen.removed_ns = now = time.monotonic_ns()
        specimen.body.pieces = ((specimen.body.lead, self.world.motion.at(now)),)
        if specimen.source:
            (self._folder / INBOX / specimen.source).unlink(missing_ok=True)

    def file_data(self, specimen: Specimen) -> Pixels | Floats:
        data = self._stock.supplies[self._kind].data
        row = self._stock.row(self._kind, specimen.body.number)
        return data.photo(row) if self._kind == "photo" else np.array(data.spectrum(row))

    def _sources(self) -> dict[str, Painter | Spectra]:
        world, stock, spectral = self.world, self._stock, copy.copy(self.world)
        spectral.instruments = {n: i for n, i in world.instruments.items() if not i.spec.view}
        found = sources(spectral, stock)
        for name, instrument in world.instruments.items():
            if not isinstance(source := found.get(name), Spectra):
                found[name] = Still(world, instrument, stock)
            elif not source.response and self._ages(instrument):
                nm, response = source.wavelengths_nm, Response(FULL_SCALE)
                found[name] = Counts(world, instrument, stock, nm, response)
        return found

    def _ages(self, instrument: Instrument) -> bool:
        """Whether its references' age is to be tried."""
        return limits_reference_age(self._setup.station.stations[instrument.spec.station])

    def _edges(self, *changes: int) -> None:
        with (self._folder / EDGES).open("ab", buffering=0) as edges:
            first_ns = time.monotonic_ns()
            edges.write(
                b"".join(EDGE.pack(first_ns + n * BOUNCE_NS, c) for n, c in enumerate(changes))
            )

    def _log(self, cells: list[Any]) -> None:
        """A last cell keeps the row from being empty."""
        with (self._folder / LOG).open("a", encoding="utf-8", newline="") as log:
            csv.writer(log).writerow([*cells, "."])
