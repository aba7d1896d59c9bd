"""Turns batches into a state folder's traces and kept pictures, in the caller's own time."""

from collections.abc import Sequence
from pathlib import Path

from sorter.config.records import Records
from sorter.records.copying import Copier, Fetch
from sorter.records.kept import Keeper
from sorter.records.rolling import RollingTrace
from sorter.records.topics import FOLDER, Batch
from sorter.records.writing import kept_of


class Recorder:
    """For virtual time, where nothing need be lost: a disk that fails is an error."""

    def __init__(self, state: Path, run: int, settings: Records, fetch: Fetch) -> None:
        self._run, self._copier = run, Copier(settings.readings_gb_per_hour, fetch)
        self._trace, self._keeper = RollingTrace(state / FOLDER), Keeper(state)

    def take(self, batch: Batch, raw: Sequence[bytes] = ()) -> None:
        load = self._copier.load(batch)._replace(raw=[*raw])
        self._trace.write(load, set())
        self._keeper.keep(kept_of(load, self._run))

    def close(self) -> None:
        self._keeper.close()
        self._trace.close()
