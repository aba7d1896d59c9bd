"""The station, recipe and models that a trace tells of. Nothing that they name is opened."""

from pathlib import Path

import msgspec
import numpy as np

from sorter.config import bench, recipe, station
from sorter.config.toml_file import parse_text, validated
from sorter.core.errors import BadInputError
from sorter.inference.card import Card
from sorter.inference.model import Model
from sorter.records.entries import Identity, Product, Run

STATION, RECIPE = Path("the trace's station file"), Path("the trace's recipe")


def station_of(run: Run) -> station.StationFile:
    data = parse_text(STATION, run.station)
    if "bench" in data:
        own = validated(STATION, {"bench": data["bench"]}, bench.BenchOnly, station.FORMAT)
        data = bench.completed(data, own.bench)
    return validated(STATION, data, station.StationFile, station.FORMAT)


def recipe_of(product: Product) -> recipe.Recipe:
    return validated(RECIPE, parse_text(RECIPE, product.recipe), recipe.Recipe, recipe.FORMAT)


class StandIn(Model):
    """As much of a model as it takes to bind a recipe to it. It cannot be run."""

    def __init__(self, identity: Identity) -> None:
        try:
            self.card = msgspec.convert(identity.card, Card)
        except msgspec.ValidationError as error:
            raise BadInputError(f"{RECIPE}: model {identity.file!r}: {error}") from None
        self.path, self.digest = Path(identity.file), identity.digest
        self.described, self.foreign = identity.described, bool(identity.described)
        self.flags_unknown = identity.flags_unknown
        self.gives_confidence = identity.gives_confidence
        self.wavelengths_nm = np.array(self.card.wavelengths_nm or [], np.float64)

    def takes_batches(self) -> bool:
        return True  # a new use of it finds no recorded output, and is told so
