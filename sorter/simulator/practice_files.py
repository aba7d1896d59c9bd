"""The station file and recipe that lead to a practice line, and the mistakes planted in them."""

import random
from pathlib import Path
from typing import Any

import tomlkit

from sorter.config.presets import STATION_FILE
from sorter.config.station import STATION_TABLES, StationFile
from sorter.config.toml_file import Table
from sorter.core.errors import BadInputError
from sorter.daemon.setup import Setup
from sorter.inference.model_file import ModelFile

RECIPE_FILE = "recipe.toml"
WRONG_MM = 100.0
WRONG_TRIGGER_MM = 10.0
WRONG_MS = 20
SUFFIX = "-practice"  # or it would share its references and journal with the real line
NAME_LENGTH = 30


def misplaced(station: StationFile, seed: int) -> StationFile:
    """As a tape and a guess might have left it."""
    draw = random.Random(seed)

    def place(true_mm: float, error_mm: float | None = None) -> float:
        error_mm = draw.uniform(-WRONG_MM, WRONG_MM) if error_mm is None else error_mm
        return float(round(max(true_mm + error_mm, true_mm / 2, 1)))

    def lag(true_ms: float, most_ms: int) -> int:
        near = round(true_ms)
        choices = range(max(near - WRONG_MS, 0), min(near + WRONG_MS, most_ms) + 1)
        return draw.choice([ms for ms in choices if abs(ms - true_ms) >= 2] or [near])

    by_plc_mm = round(draw.uniform(-WRONG_MM, WRONG_MM))  # such cameras share one trigger
    update: dict[str, Any] = {table: [] for table in (*STATION_TABLES, "exits")}
    for table in STATION_TABLES:
        for sensor in getattr(station, table):
            trigger = getattr(sensor, "trigger", None)
            # The seabreeze driver refuses a delay that is most of its cycle.
            most_ms = int(sensor.period_ms / 2) if sensor.driver == "seabreeze" else 1000
            wrong = {
                "offset_mm": place(sensor.offset_mm, by_plc_mm if trigger == "plc" else None),
                "delay_ms": float(lag(sensor.delay_ms, most_ms)),
            }
            if trigger == "eye":
                error_mm = draw.uniform(-WRONG_TRIGGER_MM, WRONG_TRIGGER_MM)
                wrong["trigger_mm"] = float(round(sensor.trigger_mm + error_mm))
            update[table].append(sensor.model_copy(update=wrong))
    for jet in station.exits:
        wrong = {"offset_mm": place(jet.offset_mm), "lead_ms": lag(jet.lead_ms, 250)}
        update["exits"].append(jet.model_copy(update=wrong))
    return station.model_copy(update=update)


def compared(truth: StationFile, file: StationFile) -> list[str]:
    rows = [("", "", "true", "in the file", "out by")]
    stations, jets = file.stations, {jet.name: jet for jet in file.exits}
    pairs: list[tuple[Any, Any, str]] = [
        *((each, stations.get(name), "delay_ms") for name, each in truth.stations.items()),
        *((jet, jets.get(jet.name), "lead_ms") for jet in truth.exits),
    ]
    for true, stated, lag in pairs:
        trigger = ["trigger_mm"] * (getattr(true, "trigger", None) == "eye")
        for key in ("offset_mm", lag, *trigger) if stated else ():
            right, given = getattr(true, key), getattr(stated, key, 0)
            rows.append((true.name, key, f"{right:g}", f"{given:g}", f"{given - right:+.1f}"))
    width = max(len(row[0]) for row in rows)
    return [f"{a:{width}}  {b:10} {c:>8} {d:>12} {e:>8}" for a, b, c, d, e in rows]


def require_free(folder: Path, setup: Setup) -> None:
    names = STATION_FILE, RECIPE_FILE, *_model_files(setup).values()
    if taken := [folder / name for name in names if (folder / name).exists()]:
        raise BadInputError(*(f"{path}: exists already, so nothing was written" for path in taken))


def write_files(folder: Path, setup: Setup, station: StationFile) -> Path:
    """Gives the station file. Both it and the recipe keep the comments of their originals."""
    files = _model_files(setup)
    models = {
        name: entry.model_copy(update={"file": files[setup.models[name].path]})
        for name, entry in setup.recipe.models.items()
    }
    recipe = setup.recipe.model_copy(update={"models": models})
    named = {"name": station.name[:NAME_LENGTH] + SUFFIX, "recipe": RECIPE_FILE}
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for source, name in files.items():
            (folder / name).write_bytes(ModelFile(source).content)  # with any side file's weights
        _rewrite(setup.path.parent / setup.station.recipe, recipe, folder / RECIPE_FILE)
        _rewrite(setup.path, station.model_copy(update=named), folder / STATION_FILE)
    except OSError as error:
        raise BadInputError(f"{folder}: cannot write there: {error.strerror}") from None
    return folder / STATION_FILE


def _model_files(setup: Setup) -> dict[Path, str]:
    paths = list(dict.fromkeys(model.path for model in setup.models.values()))
    alike = len({path.name for path in paths}) < len(paths)
    return {path: f"{number}-" * alike + path.name for number, path in enumerate(paths, 1)}


def _rewrite(original: Path, table: Table, path: Path) -> None:
    document = tomlkit.parse(original.read_text(encoding="utf-8-sig"))
    _merge(document, table.model_dump(), table.model_dump(exclude_defaults=True, exclude_none=True))
    path.write_text(tomlkit.dumps(document), encoding="utf-8")


def _merge(table: Any, every: dict[str, Any], stated: dict[str, Any]) -> None:
    """`stated` leaves out the defaults, which are written only where the original has them."""
    for key in [*table, *(key for key in stated if key not in table)]:
        old, new = table.get(key), every.get(key)
        if new is None:
            table.pop(key, None)
        elif isinstance(old, dict) and isinstance(new, dict):
            _merge(old, new, stated.get(key, {}))
        elif isinstance(old, tomlkit.items.AoT) and len(old) == len(new):
            for tables in zip(old, new, stated[key], strict=True):
                _merge(*tables)
        elif old != new:
            table[key] = stated.get(key, new)
