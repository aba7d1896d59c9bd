"""Checks a recipe or a model for a running line, in a process of its own.

Opening a model can take seconds with the interpreter held, or hang, or crash.
"""

import asyncio
import os
import sys
import tomllib
from collections.abc import Iterator
from pathlib import Path

import msgspec
from msgspec.structs import replace

from sorter.config.recipe import Recipe
from sorter.config.recipe_changes import Difference, differences
from sorter.config.station import StationFile
from sorter.config.station_reader import read_station
from sorter.core.errors import BadInputError, mistake
from sorter.core.rules import Plan
from sorter.daemon.products import Vetted, product_of, uncovered_by, vetted
from sorter.daemon.room import room_px
from sorter.daemon.setup import Setup, with_recipe
from sorter.daemon.shelf import DRAFT, Shelf
from sorter.daemon.supervision import WORKER_ENVIRONMENT
from sorter.inference.confinement import OVERRUN_STATUS, too_long
from sorter.inference.model import ModelFailedError
from sorter.records.entries import Product

VET_WITHIN_S = 120.0
RESTART = "stop the daemon, choose it with `sorter recipe use`, and start again"


class Order(msgspec.Struct, kw_only=True):
    path: str  # the station file's
    station: str  # as it is running, in JSON
    state: str
    recipe: str
    own: bool = False  # `recipe` is meant as the one that the station file names
    models: list[str] = []  # in place of the recipe's own
    first: Plan | None = None  # what the running line was laid out for
    ranges_nm: list[tuple[str, float, float]] = []  # of each open device, with its station
    tolerated_ms: float = 0.0  # an item, even if that is too slow for the feed
    in_force: Product | None = None  # to say what changes


def vet(order: Order) -> Vetted:
    station = StationFile.model_validate_json(order.station)
    if order.own and (named := read_station(Path(order.path)).recipe) != station.recipe:
        allowed = f"it was {station.recipe!r} at the start; restart the daemon to take this up"
        raise BadInputError(mistake(order.path, "recipe", named, allowed))
    setup = with_recipe(Path(order.path), station, Path(order.recipe), order.models)
    if order.first and (needs := list(beyond(order.first, setup.plan))):
        raise BadInputError(*(f"{order.recipe}: {each}; {RESTART}" for each in needs))
    setup.require_possible()
    product = product_of(setup)
    problems = [
        f"station {name!r} {why}"
        for name, *span in order.ranges_nm
        if (why := uncovered_by(product, name, *span))
    ]
    if problems := [*problems, *_unfit(setup, order.tolerated_ms)]:
        raise BadInputError(*problems)
    try:
        new = vetted(setup, Shelf(Path(order.state)))
    except OSError as error:
        raise BadInputError(f"{order.state}: cannot keep a copy there: {error.strerror}") from None
    changes = changes_between(order.in_force, product) if order.in_force else []
    return replace(new, tuned=bool(order.models) or order.recipe.endswith(DRAFT), changes=changes)


def understood(product: Product) -> Recipe:
    return Recipe.model_validate(tomllib.loads(product.recipe))


def changes_between(old: Product, new: Product) -> list[Difference]:
    other = [n for n, each in new.models.items() if old.models.get(n, each).digest != each.digest]
    return differences(understood(old), understood(new), other)


async def vet_apart(order: Order) -> Vetted:
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", "sorter.daemon.vetting"),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        env=os.environ | WORKER_ENVIRONMENT,
        process_group=0,
    )
    try:
        os.setpriority(os.PRIO_PROCESS, process.pid, max(os.nice(0), 10))
        async with asyncio.timeout(VET_WITHIN_S):
            answer, _ = await process.communicate(msgspec.msgpack.encode(order))
    except TimeoutError:
        raise BadInputError(f"its models did not open within {VET_WITHIN_S:g} s") from None
    finally:
        if process.returncode is None:
            process.kill()
    if process.returncode == OVERRUN_STATUS:
        raise BadInputError(f"a model is refused: {too_long()}")
    if process.returncode:
        raise BadInputError(f"opening it ended the checking process (status {process.returncode})")
    result: Vetted | list[str] = msgspec.msgpack.decode(answer, type=Vetted | list[str])
    if isinstance(result, list):
        raise BadInputError(*result)
    return result


def beyond(first: Plan, plan: Plan) -> Iterator[str]:
    for station, views in plan.views.items():
        if station not in first.views:
            yield f"station {station!r} is not running"
        elif views > first.views[station] or plan.whole(station) > first.whole(station):
            yield f"station {station!r} has no room for more views, tiles or pixels"
        elif plan.photo_px(station) > (most := room_px(first, station)):
            yield f"station {station!r} has room for crops of {most} px at most"
    read = {name for use in first.models for name in use.process}
    for name in sorted({name for use in plan.models for name in use.process} - read):
        yield f"the process input {name!r} is not being read"


def _unfit(setup: Setup, tolerated_ms: float) -> Iterator[str]:
    """What would send a working line's items to the fail-safe exit."""
    for model in setup.models.values():
        try:
            model.answer_blank()
        except ModelFailedError as error:
            yield f"{model.path}: it fails on a plain trial item: {error}"
    rate = setup.station.items.rate_per_s
    if not setup.station.bench and setup.item_ms > max(1000 / rate, tolerated_ms):
        most = f"{1000 / setup.item_ms:.3g} items/s"
        yield f"its models take {setup.item_ms:.3g} ms an item, so {most}; the line has {rate:g}"


def _main() -> None:
    result: Vetted | list[str]
    answer = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # a driver's library may print
    Path("/proc/self/oom_score_adj").write_text("1000")  # short of memory, the line comes first
    try:
        result = vet(msgspec.msgpack.decode(sys.stdin.buffer.read(), type=Order))
    except BadInputError as error:
        result = [each.encode(errors="backslashreplace").decode() for each in error.mistakes]
    with answer:
        answer.write(msgspec.msgpack.encode(result))


if __name__ == "__main__":
    _main()
