"""Writes items' readings as a data set that `train`, `predict` and `simulate` read as it is."""

import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain, product
from pathlib import Path
from typing import IO, NamedTuple

import cv2
import numpy as np

from sorter.core.errors import BadInputError, mistake
from sorter.core.views import numbered, station_of
from sorter.records.rows import Row
from sorter.records.teaching.spectra import Spectra
from sorter.sensing.arrays import Pixels
from sorter.sensing.columns import is_header, plain_name, wavelength_in
from sorter.sensing.csv_text import UTF8_MARK, write_csv
from sorter.sensing.labels import marked
from sorter.sensing.tables import MAX_ROWS, MAX_TABLE_BYTES

DRAFT = ".unfinished-"
PHOTOS, SPECTRA, PAIRS = "photos", "spectra", "pairs"
Targets = Mapping[str, str | float]  # text is a class, whatever it looks like


class Example(NamedTuple):
    row: Row
    readings: Mapping[str, Pixels]  # by view
    targets: Targets
    group: str


class Written(NamedTuple):
    items: int
    sets: dict[str, tuple[Path, int]]  # photos, spectra, pairs: what to give `train`, and its rows
    process: list[str]  # the columns of process inputs
    notes: list[str]


class _Line(NamedTuple):
    item: int
    targets: Targets
    process: Mapping[str, float]
    group: str
    file: str = ""
    spectrum: int = 0


def write_data_set(
    folder: Path,
    examples: Iterable[tuple[Row, Mapping[str, Pixels], Targets, str]],
    pixels: int = 0,
) -> Written:
    """Every view is a row. `pixels`: so many of a line camera's in place of an item's mean.

    `folder` must be new or empty. With both photos and spectra it is the set of pairs, and its
    folders `photos` and `spectra` are the sets of each alone.
    """
    with _drafted(folder) as draft, tempfile.TemporaryFile(dir=draft) as spool:
        writer = _Writer(draft, spool, pixels)
        for example in examples:
            writer.add(Example(*example))
        return writer.finish(folder)


class _Writer:
    def __init__(self, draft: Path, spool: IO[bytes], pixels: int) -> None:
        self._draft, self._spectra, self._pixels = draft, Spectra(spool), pixels
        self._lines: dict[str, list[_Line]] = {PHOTOS: [], SPECTRA: [], PAIRS: []}
        self._targets: dict[str, None] = {}
        self._photos: Counter[int] = Counter()  # a power cut can give two items one number
        self._items = 0

    def add(self, example: Example) -> None:
        record, readings = example.row.record, example.readings
        for name in example.targets.keys() - self._targets.keys():
            require_target(name)
        self._targets |= dict.fromkeys(example.targets)
        line = _Line(record.item, example.targets, record.process, example.group)
        photos, means, spectra = list[_Line](), list[_Line](), list[_Line]()
        for view, data in sorted(readings.items()):
            if data.ndim == 3:
                photos.append(line._replace(file=self._photo(record.item, data)))
                continue
            source = f"{station_of(view)!r} in lane {record.lane} at item {record.item}"
            count = min(self._pixels, len(data) - 2)
            mean, *sample = (
                line._replace(spectrum=self._spectra.add(source, data[0], data[place]))
                for place in [1, *np.linspace(2, len(data) - 1, count, dtype=int)]
            )
            means.append(mean)
            spectra += sample or [mean]
        pairs = [mean._replace(file=photo.file) for photo, mean in product(photos, means)]
        for lines, more in zip(self._lines.values(), (photos, spectra, pairs), strict=True):
            lines += more
            if len(lines) > MAX_ROWS - 3:  # the tables count among a folder's files
                raise BadInputError(f"a data set has under {MAX_ROWS:,} rows; export fewer items")
        self._items += bool(readings)

    def finish(self, folder: Path) -> Written:
        sets = {kind: lines for kind, lines in self._lines.items() if lines}
        if not sets:
            raise BadInputError(f"{folder}: none of these items has readings to write")
        gauges = Counter(name for line in chain(*sets.values()) for name in line.process)
        taken, every = set(map(plain_name, self._targets)), sum(map(len, sets.values()))
        process = [
            n for n, count in gauges.items() if count == every and plain_name(n) not in taken
        ]
        nm, notes = self._spectra.shared_nm() if SPECTRA in sets else (np.empty(0), [])
        notes += [f"the process input {n!r} is left out" for n in gauges if n not in process]
        places = {kind: Path(kind if len(sets) > 1 and kind != PAIRS else "") for kind in sets}
        for kind, lines in sets.items():
            bands = [] if kind == PHOTOS else list(nm.astype(str))
            file = ["file"] * (kind != SPECTRA)
            # `group` lies before the bands, so that no column of numbers is taken for one of them.
            head = ["id", *file, *self._targets, *process, "group", *bands]
            rows = self._rows(lines, process, "" if places[kind].name else f"{PHOTOS}/")
            if bands:
                values = self._spectra.read([line.spectrum for line in lines], nm)
                rows = ([*row, *own.astype(str)] for row, own in zip(rows, values, strict=True))
            name = "spectra.csv" if bands else "labels.csv"
            _write_table(self._draft / places[kind] / name, head, rows)
        where = {kind: (folder / places[kind], len(lines)) for kind, lines in sets.items()}
        return Written(self._items, where, process, notes)

    def _photo(self, item: int, rgb: Pixels) -> str:
        name = numbered(str(item), self._photos[item]).replace("#", "-") + ".png"
        self._photos[item] += 1
        (self._draft / PHOTOS).mkdir(exist_ok=True)
        (self._draft / PHOTOS / name).write_bytes(png_of(rgb))
        return name

    def _rows(self, lines: list[_Line], process: list[str], photos: str) -> Iterator[list[object]]:
        seen = Counter[int]()
        for line in lines:
            targets = [line.targets.get(name) for name in self._targets]
            yield [
                numbered(str(line.item), seen[line.item]),
                *[photos + line.file] * bool(line.file),
                *(marked(each) if isinstance(each, str) else each for each in targets),
                *(line.process[name] for name in process),
                line.group,
            ]
            seen[line.item] += 1


def png_of(rgb: Pixels) -> bytes:
    return cv2.imencode(".png", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR))[1].tobytes()


def require_target(name: str) -> None:
    """The reader must find the column under this name, and give it no other use."""
    reserved = plain_name(name) in ("", "id", "group", "mask") or is_header([name])
    if reserved or wavelength_in(name) is not None or marked(name) != name:
        allowed = "must begin with a word, and not be id, file, group, mask or a wavelength"
        raise BadInputError(mistake("data set", "target", name, allowed))


def _write_table(path: Path, head: list[str], rows: Iterable[Sequence[object]]) -> None:
    path.parent.mkdir(exist_ok=True)
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write(UTF8_MARK)
        for row in chain([head], rows):
            write_csv(file, [row])
            if file.tell() > MAX_TABLE_BYTES:
                most = f"{MAX_TABLE_BYTES >> 20} MiB"
                raise BadInputError(f"a data set's table has at most {most}; export fewer items")


@contextmanager
def _drafted(folder: Path) -> Iterator[Path]:
    """Inside it, as it may be a disk of its own. Readers pass over the draft that a kill leaves."""
    try:
        new = not folder.exists()
        folder.mkdir(parents=True, exist_ok=True)
        if any(not each.name.startswith(DRAFT) for each in folder.iterdir()):
            raise BadInputError(f"{folder}: holds other files; name a new or an empty folder")
        try:
            with tempfile.TemporaryDirectory(prefix=DRAFT, dir=folder) as draft:
                yield Path(draft)
                for each in sorted(Path(draft).iterdir(), key=Path.is_file):  # the table last
                    each.rename(folder / each.name)
        except BaseException:
            if new and not any(folder.iterdir()):
                folder.rmdir()
            raise
    except OSError as error:
        raise BadInputError(f"{folder}: cannot write a data set there: {error.strerror}") from None
