"""Makes what the commands are timed on, each when it is first wanted."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

from PIL import Image

from sorter.bench.command_runs import run
from sorter.bench.filling import LARGEST_LOT, fill
from sorter.records import queries
from sorter.records.journal import Journal
from sorter.records.schema import FILE_NAME, reading
from sorter.records.tallies import MOST_ITEMS
from sorter.sensing.csv_text import write_csv
from sorter.sensing.datasets import DataSet
from sorter.simulator.rendered import render

PRESET = "plums"
SIMULATED_ITEMS = 100  # behind a filled journal
_RENDERED_AT_ONCE = 100


class Inputs:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def photos(self, rows: int) -> Path:
        """JPEG files of plums, in class folders."""

        def make(folder: Path) -> None:
            for data in _rendered(PRESET, rows):
                for row, label in enumerate(data.labels or []):
                    (own := folder / str(label)).mkdir(parents=True, exist_ok=True)
                    Image.fromarray(data.photo(row)).save(own / f"{data.ids[row]}.jpg", quality=90)

        return self._once(f"photos-{rows}", make)

    def spectra(self, rows: int) -> Path:
        """A table of scans of cloth, with their classes and groups."""

        def lines() -> Iterator[list[object]]:
            for number, data in enumerate(_rendered("wool", rows)):
                if not number:
                    yield ["id", "group", data.target, *data.spectrum(0)[0].round(2)]
                for row, label in enumerate(data.labels or []):
                    values = (f"{value:.5f}" for value in data.spectrum(row)[1].tolist())
                    yield [data.ids[row], data.groups[row], label, *values]

        def make(path: Path) -> None:
            with path.open("w", encoding="utf-8", newline="") as file:
                write_csv(file, lines())

        return self._once(f"spectra-{rows}.csv", make)

    def trace(self, items: int) -> Path:
        return self._once(f"{items}.mcap", lambda path: _simulate(items, "--record", path))

    def state(self, items: int) -> Path:
        """A state folder whose journal has at least that many, and a lot called `LARGEST_LOT`."""

        def make(folder: Path) -> None:
            if items < MOST_ITEMS:  # the least that can be filled in
                _simulate(items, "--state", folder, "--lot", LARGEST_LOT)
                return
            source = self.state(SIMULATED_ITEMS)
            shutil.copytree(source, folder, ignore=shutil.ignore_patterns(f"{FILE_NAME}*"))
            fill(folder / FILE_NAME, source / FILE_NAME, items)
            with reading(source / FILE_NAME) as old, closing(Journal(folder / FILE_NAME)) as new:
                new.note([change for _, change in queries.changes(old)])  # the recipe in force

        return self._once(f"state-{items}", make)

    def _once(self, name: str, make: Callable[[Path], None]) -> Path:
        if not (path := self.folder / name).exists():
            make(path)
        return path


def _simulate(items: int, *keeping: object) -> None:
    run("simulate", PRESET, "--items", items, *keeping)


def _rendered(product: str, rows: int) -> Iterator[DataSet]:
    for seed, first in enumerate(range(0, rows, _RENDERED_AT_ONCE)):
        yield render(product, min(_RENDERED_AT_ONCE, rows - first), seed)[0]
