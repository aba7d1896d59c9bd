"""What a simulated run takes over from a state folder, and what it must leave alone."""

import contextlib
import dataclasses
import tempfile
from collections.abc import Iterator
from pathlib import Path

from sorter.config.recipe import Recipe
from sorter.config.writing import as_toml
from sorter.core.errors import BadInputError
from sorter.daemon.places import lock
from sorter.daemon.products import in_force
from sorter.daemon.setup import Setup
from sorter.daemon.state import State
from sorter.devices.reference_file import path_of
from sorter.records.queries import runs
from sorter.records.schema import FILE_NAME, reading

WISH = "wish"


def require_no_real_line(folder: Path) -> None:
    """It only reads. A line that is still being commissioned has references, but no run."""
    simulated = set[bool]()
    if (folder / FILE_NAME).exists():
        with reading(folder / FILE_NAME) as database:
            simulated = {run.record.simulated for run in runs(database, "ORDER BY run LIMIT 1")}
    if False in simulated:
        raise BadInputError(f"{folder}: it holds a real line's records; use another --state")
    for path in () if simulated else (path_of(str(folder), "").parent, folder / WISH):
        if path.exists():
            raise BadInputError(f"{path}: no simulated run left this; use another --state")


def claim(folder: Path, setup: Setup) -> None:
    """Each run has new devices and a new operator, so the last one's references and wish go."""
    require_no_real_line(folder)
    State(folder).lock.close()
    with lock(folder):
        for path in folder / WISH, *(path_of(str(folder), spec.name) for spec in setup.devices):
            path.unlink(missing_ok=True)


@contextlib.contextmanager
def owning(setup: Setup, recipe: Recipe) -> Iterator[Setup]:
    """As the daemon sees it, to which `recipe` is the station file's own."""
    with tempfile.NamedTemporaryFile(suffix=".toml") as file:
        file.write(as_toml(recipe).encode())
        file.flush()
        station = setup.station.model_copy(update={"recipe": file.name})
        yield dataclasses.replace(setup, station=station)


def as_swapped(setup: Setup, folder: Path | None) -> Setup:
    """With the recipe and models that `sorter run` would start with."""
    if folder is None:
        return setup
    require_no_real_line(folder)
    with owning(setup, setup.recipe) as own:
        taken = in_force(own, folder)
    return dataclasses.replace(taken, station=setup.station, state=setup.state)
