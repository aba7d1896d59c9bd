"""Whether the commands and the screen's pages take time and memory in step with their inputs."""

import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from sorter.bench.command_inputs import PRESET, SIMULATED_ITEMS, Inputs
from sorter.bench.command_runs import Cost, run, serving
from sorter.bench.filling import LARGEST_LOT
from sorter.config.presets import PRESETS
from sorter.config.toml_file import one_of
from sorter.core.errors import BadInputError, mistake
from sorter.inference.model import Model
from sorter.simulator.report import Report

TIMES, TARGET = 10, 12  # at so many times the usual size, at most so many times the cost
LEAST_S = 0.05  # a shorter time counts as this, or one wait for a core would miss the target
DISK_BYTES = 2 << 30
PHOTO_MODEL, SPECTRUM_MODEL = PRESETS / PRESET / "defects.onnx", PRESETS / "wool" / "wool.onnx"
EXTRAS = {"spectra": ("onnx", "sklearn"), "train": ("onnxscript", "sklearn", "timm", "torch")}


class Sizes(NamedTuple):
    unit: str
    make: Callable[[Inputs, int], Path]
    small: int
    usual: int

    @property
    def each(self) -> tuple[int, int, int]:
        return self.small, self.usual, TIMES * self.usual


class Case(NamedTuple):
    name: str  # its first word is the command
    sizes: Sizes
    arguments: tuple[str, ...]  # after any model; {given} is the input, and {out} a scratch folder
    model: Path | None = None
    extra: str | None = None


PHOTOS = Sizes("photos", Inputs.photos, 10, 500)
SPECTRA = Sizes("spectra", Inputs.spectra, 10, 2000)
TRACED = Sizes("items", Inputs.trace, 20, 500)
STORED = Sizes("items", Inputs.state, SIMULATED_ITEMS, 100_000)
_TRAIN, _PAGE = ("{given}", "--out", "{out}/model.onnx"), ("--html", "{out}/page.html")
_LOT = "{given}", "--lot", LARGEST_LOT
CASES = (
    Case("train photos", PHOTOS._replace(small=20, usual=50), (*_TRAIN, "--arch", "tiny-cnn"),
         extra="train"),
    Case("train spectra", SPECTRA._replace(small=30, usual=100), _TRAIN, extra="spectra"),
    Case("predict photos", PHOTOS, ("{given}",), PHOTO_MODEL),
    Case("predict spectra", SPECTRA, ("{given}",), SPECTRUM_MODEL),
    Case("evaluate photos", PHOTOS, ("{given}", *_PAGE), PHOTO_MODEL),
    Case("evaluate spectra", SPECTRA, ("{given}", *_PAGE), SPECTRUM_MODEL),
    Case("replay", TRACED, ("{given}",)),
    Case("replay --recipe", TRACED, ("{given}", "--recipe", "{preset}/recipe.toml")),
    Case("report lot", STORED, (*_LOT, *_PAGE)),
    Case("report item", STORED, ("{given}", "--item", "10", *_PAGE)),
    Case("report --items-csv", STORED, (*_LOT, "--items-csv", "{out}/items.csv")),
    Case("inspect table", SPECTRA, ("{given}",)),
    Case("inspect trace", TRACED, ("{given}",)),
)  # fmt: skip
# What each asks for as it opens, but for the daemon's part, which `bench screen` times.
PAGES = {
    "alarms": ["/api/alarms/meanings", "/api/alarms/history", "/api/changes"],
    "recipe": ["/api/recipe", "/api/recipe/preview", "/api/recipes"],
    "review": ["/api/review", "/api/review/items"],
    "teach": ["/api/teaching", "/api/teaching/collected"],
    "devices": ["/api/valves"],
    "reports": [
        "/api/reports/lots", "/api/reports/days", "/api/reports/items", "/api/reports/file?lot=1",
    ],
}  # fmt: skip
SCREEN = "screen"
NAMES = [*dict.fromkeys(case.name.split()[0] for case in CASES), SCREEN]


def measure(names: Sequence[str], folder: Path, tell: Callable[[Report], None]) -> Report:
    """`tell` is given each row as it is measured. With no names, every command is timed."""
    if strange := [name for name in names if name not in NAMES]:
        raise BadInputError(*(mistake("bench", "command", n, one_of(NAMES)) for n in strange))
    if not folder.is_dir() or shutil.disk_usage(folder).free < DISK_BYTES:
        allowed = f"must be a folder with {DISK_BYTES >> 30} GiB free"
        raise BadInputError(mistake("bench", "--folder", str(folder), allowed))
    rows = []
    with tempfile.TemporaryDirectory(prefix="sorter-", dir=folder) as scratch:
        for row in _rows(names or NAMES, Inputs(Path(scratch).absolute())):
            tell(row)
            rows.append(row)
    return {"rows": rows, "target": TARGET, "met": all(row.get("met", True) for row in rows)}


def _rows(names: Sequence[str], inputs: Inputs) -> Iterator[Report]:
    yield from (_timed(case, inputs) for case in CASES if case.name.split()[0] in names)
    if SCREEN in names:
        visits = []
        for items in STORED.each:
            with serving(PRESET, inputs.state(items)) as screen:
                visits.append({page: screen.visit(paths) for page, paths in PAGES.items()})
        for page in PAGES:
            yield judged(f"{SCREEN} {page}", STORED, [each[page] for each in visits])


def _timed(case: Case, inputs: Inputs) -> Report:
    if case.extra and not all(map(find_spec, EXTRAS[case.extra])):
        return {"name": case.name, "skipped": f"the extra `{case.extra}` is not installed"}
    costs = []
    for size in case.sizes.each:
        given = case.sizes.make(inputs, size)
        with tempfile.TemporaryDirectory(dir=inputs.folder) as out:
            places = {"given": given, "out": out, "preset": PRESETS / PRESET}
            filled = (each.format_map(places) for each in case.arguments)
            costs.append(run(case.name.split()[0], *filter(None, [case.model]), *filled))
    row = judged(case.name, case.sizes, costs)
    if case.model:
        bare_ms = Model(case.model).bare_ms(runs=1000)
        for each in row["runs"]:
            each["bare_model_s"] = round(each["size"] * bare_ms / 1000, 4)
    return row


def judged(name: str, sizes: Sizes, costs: Sequence[Cost]) -> Report:
    _, usual, large = costs
    growth = {
        "wall_s": large.wall_s / max(usual.wall_s, LEAST_S),
        "cpu_s": large.cpu_s / max(usual.cpu_s, LEAST_S),
        "peak_mb": large.peak_mb / usual.peak_mb,
    }
    return {
        "name": name,
        "unit": sizes.unit,
        "runs": [
            {"size": size, **{key: round(value, 3) for key, value in cost._asdict().items()}}
            for size, cost in zip(sizes.each, costs, strict=True)
        ],
        "growth": {key: round(times, 2) for key, times in growth.items()},
        "met": max(growth.values()) <= TARGET,
    }
