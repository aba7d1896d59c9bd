"""What a support bundle holds. Each part is made to be asked for alone, and may fail alone."""

import importlib.metadata
import os
import platform
import re
import sqlite3
import stat
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec
import psutil

from sorter.commissioning.redaction import copy_of, values_of
from sorter.commissioning.service_check import output_of, unit_state, units_of
from sorter.config import installed
from sorter.config.presets import STATION_FILE, locate
from sorter.config.recipe import read_entries, read_recipe
from sorter.config.station_reader import read_station
from sorter.core.errors import BadInputError
from sorter.daemon.asking import request
from sorter.daemon.places import SOCKET_NAME, state_folder
from sorter.daemon.shelf import Shelf
from sorter.inference.card import CARD_KEY, read_card
from sorter.inference.model_file import NOT_ONNX, ModelFile
from sorter.inference.protobuf import MalformedError, each, text
from sorter.records import queries
from sorter.records.alarm_history import alarm_history
from sorter.records.schema import FILE_NAME, reading

DOCTOR_S = 150
LOG_LINES, ITEMS, ROWS, RUNS, FILES = 3000, 100_000, 500, 30, 500
_METADATA = 14  # of a model, in onnx.proto

Part = Callable[[], object]


@dataclass(frozen=True)
class Subject:
    """Where a line's files are, or should be."""

    station: Path
    state: Path

    @classmethod
    def find(cls, config: str, state: Path | None) -> "Subject":
        try:
            station = locate(config)
        except BadInputError:
            folder = installed.CONFIG / config if config in installed.names() else Path(config)
            if not (folder.is_dir() or state):
                raise
            station = folder / STATION_FILE if folder.is_dir() else folder
        name = next(iter(values_of(station, "name")), "")
        name = name if re.fullmatch(r"[\w-]+", name) else "line"
        return cls(station.absolute(), state_folder(state, station, name).absolute())

    @property
    def recipes(self) -> list[Path]:
        return [self.station.parent / name for name in values_of(self.station, "recipe")[:1]]

    def inside(self, path: Path) -> Path:
        folders = map(os.path.realpath, (self.station.parent, self.state))
        if not any(map(Path(os.path.realpath(path)).is_relative_to, folders)):
            raise BadInputError(f"{path}: it leads out of the line's folders")
        return path


def parts_of(line: Subject) -> dict[str, Part]:
    """By their names in the archive. The doctor's findings are apart from these."""
    parts: dict[str, Part] = {
        "versions.json": _versions,
        "host.json": _host,
        "gpu.txt": partial(output_of, "nvidia-smi"),
        "files.txt": lambda: "".join(map(_listing, (line.station.parent, line.state))),
        "station.toml": lambda: copy_of(line.inside(line.station), read_station, True),
        "recipe.toml": partial(_recipe, line, _named),
        "models.json": partial(_cards, line, _named),
        "in-force/recipe.toml": partial(_recipe, line, _in_force),
        "in-force/models.json": partial(_cards, line, _in_force),
        "status.json": lambda: request(line.inside(line.state / SOCKET_NAME).parent, "status"),
    }
    for name, query in _OF_JOURNAL.items():
        parts[f"journal/{name}"] = partial(_from_journal, line, query)
    parts["units.json"] = lambda: [*map(unit_state, _units(line))]
    parts["daemon.log"] = lambda: _log("--unit", _units(line)[0])
    parts["screen.log"] = lambda: _log("--unit", _units(line)[1])
    # Where an adapter's reset or a lack of memory shows.
    parts["kernel.log"] = lambda: _units(line) and _log("--dmesg", "--priority", "warning")
    return parts


def doctor_says(line: Subject) -> str:
    """With its complaints, and without the right to read anything that `sudo sorter` lends us."""
    command = ["setpriv", "--ambient-caps=-dac_override", sys.executable, "-P", "-m", "sorter"]
    command += ["doctor", str(line.station), "--state", str(line.state)]
    try:
        done = subprocess.run(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=DOCTOR_S
        )
        said, end = done.stdout, f"exit status {done.returncode}"
    except subprocess.TimeoutExpired as late:
        said, end = late.stdout or b"", f"stopped after {DOCTOR_S} s"
    return f"{said.decode(errors='replace')}[{end}]\n"


def _versions() -> dict[str, Any]:
    found = {each.name: each.version for each in importlib.metadata.distributions()}
    packages = dict(sorted(found.items(), key=lambda pair: str(pair[0]).lower()))
    python = {"python": sys.version, "sqlite": sqlite3.sqlite_version, "prefix": sys.prefix}
    return {"sorter": found.get("sorter"), **python, "packages": packages}


def _host() -> dict[str, Any]:
    cpus = Path("/proc/cpuinfo").read_text(errors="replace")
    devices = "serial/by-id/*", "tty[UA]*", "video*", "gpiochip*", "nvidia*", "bus/usb/*/*"
    return {
        "time": time.strftime("%F %T %z"),
        "system": platform.freedesktop_os_release().get("PRETTY_NAME"),
        "kernel": platform.platform(),
        "cpu": sorted(set(re.findall(r"model name\s*: (.*)", cpus))),
        "cores": os.cpu_count(),
        "load": os.getloadavg(),
        "up_s": round(time.time() - psutil.boot_time()),
        "memory": psutil.virtual_memory()._asdict(),
        "networks": {
            name: {"up": net.isup, "mbit_s": net.speed, "mtu": net.mtu}
            for name, net in psutil.net_if_stats().items()
        },
        "devices": [_entry(path) for kind in devices for path in sorted(Path("/dev").glob(kind))],
        "installed_lines": installed.names(),
    }


def _listing(folder: Path) -> str:
    paths = [folder, *sorted(islice(folder.glob("*"), FILES))]
    return "".join(f"{_entry(path)}\n" for path in paths)


def _entry(path: Path) -> str:
    try:
        found = path.lstat()
    except OSError as error:
        return f"{path}: {error.strerror}"
    changed = time.strftime("%F %T", time.localtime(found.st_mtime))
    owner = f"{found.st_uid}:{found.st_gid}"
    return f"{stat.filemode(found.st_mode)} {owner} {found.st_size:>12} {changed} {path}"


def _named(line: Subject) -> Path:
    if not line.recipes:
        raise BadInputError(f"{line.station}: no recipe's name can be read there")
    return line.inside(line.recipes[0])


def _in_force(line: Subject) -> Path:
    line.inside(line.state / "recipes/choice.json")
    if not (history := (shelf := Shelf(line.state)).choice().history):
        raise BadInputError(f"{line.state}: no recipe has been in force there")
    return line.inside(shelf.recipe(history[-1]))


def _recipe(line: Subject, which: Callable[[Subject], Path]) -> str:
    return copy_of(which(line), read_recipe, False)  # a class or a grade may be named "pass"


def _cards(line: Subject, which: Callable[[Subject], Path]) -> dict[str, Any]:
    cards, recipe = dict[str, Any](), which(line)
    for name, entry in read_entries(recipe).items():
        try:
            cards[name] = _card(line.inside(recipe.parent / entry.file))
        except (BadInputError, MalformedError) as error:
            cards[name] = {"left_out": str(error) or NOT_ONNX}
    return cards


def _card(path: Path) -> dict[str, Any]:
    """The model is not opened to be run. One from elsewhere has no card."""
    model = memoryview(ModelFile(path).content)
    said = (text(pair, 2) for pair in each(model, _METADATA) if text(pair, 1) == CARD_KEY)
    card = next((read_card(path, one).about for one in said), None)
    return {"file": path.name, "bytes": len(model), "card": card}


def _from_journal(line: Subject, query: Callable[[sqlite3.Connection], object]) -> object:
    with reading(line.inside(line.state / FILE_NAME)) as database:
        return query(database)


def _rows(query: str, database: sqlite3.Connection) -> list[dict[str, Any]]:
    database.row_factory = sqlite3.Row
    rows = [dict(row) for row in database.execute(query)]
    return [r | {"record": msgspec.json.decode(r["record"])} if "record" in r else r for r in rows]


def _last_station(database: sqlite3.Connection) -> str:
    return run.record.station if (run := queries.last_run(database)) else ""


_OF_JOURNAL: dict[str, Callable[[sqlite3.Connection], object]] = {
    "alarms.json": lambda database: alarm_history(database)["alarms"],
    "station.toml": _last_station,
    "runs.json": partial(
        _rows,
        "SELECT run AS started_ns, alive_ns, ended, json_extract(record, '$.version') AS version "
        f"FROM runs ORDER BY run DESC LIMIT {RUNS}",
    ),
    "items.json": partial(
        _rows,
        "SELECT lane, exit, reason, count(*) AS items, min(time_ns) AS from_ns, "
        "max(time_ns) AS to_ns FROM items "
        f"WHERE place > (SELECT max(place) FROM items) - {ITEMS} GROUP BY 1, 2, 3",
    ),
    "events.json": partial(
        _rows, f"SELECT time_ns, record FROM events ORDER BY run DESC, number DESC LIMIT {ROWS}"
    ),
    "changes.json": partial(
        _rows, f"SELECT time_ns, who, kind, subject FROM changes ORDER BY id DESC LIMIT {ROWS}"
    ),
}


def _units(line: Subject) -> tuple[str, str]:
    if not (name := installed.line_of(line.state)):
        raise BadInputError("this line is not installed as a service")
    return units_of(name)


def _log(*which: str) -> str:
    layout = "--output", "short-iso-precise", "--no-hostname", "--quiet"
    return output_of("journalctl", *which, "--lines", str(LOG_LINES), *layout)
