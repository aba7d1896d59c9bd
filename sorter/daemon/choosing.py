"""Chooses the product of a line that is not running."""

from contextlib import closing
from pathlib import Path
from typing import Any

from sorter.config.presets import locate
from sorter.config.station_reader import read_station
from sorter.daemon.changeover import described
from sorter.daemon.places import lock
from sorter.daemon.shelf import Shelf, fingerprint
from sorter.daemon.vetting import Order, vet
from sorter.records.entries import Change
from sorter.records.journal import Journal
from sorter.records.schema import FILE_NAME


def choose_for_next_start(
    config: str, state: Path, who: str, file: str, models: list[str]
) -> dict[str, Any]:
    path, shelf = locate(config), Shelf(state)
    station = read_station(path)
    base = path.parent / station.recipe
    with lock(state), closing(Journal(state / FILE_NAME)) as journal:
        choice = shelf.choice()
        if models and choice.history and choice.own == fingerprint(base):
            base = shelf.recipe(choice.history[-1])
        dumped = station.model_dump_json(exclude_unset=True)
        order = Order(
            path=str(path),
            station=dumped,
            state=str(state),
            recipe=file or str(base),
            models=models,
        )
        new = vet(order)
        shelf.choose(new.after(choice))
        change = Change(who, "recipe", new.product.id, {"to": described(new.product)})
        journal.note([new.product, change])
    return described(new.product)
