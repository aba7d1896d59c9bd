"""Puts a station file, the user's data and models, and the options together as one run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from sorter.config import plugins
from sorter.config.budget import with_rate
from sorter.config.presets import PRESETS, locate
from sorter.config.recipe import Recipe, read_recipe
from sorter.config.station import StationFile
from sorter.config.station_reader import read_station
from sorter.config.toml_file import printable
from sorter.config.writing import as_toml
from sorter.core.errors import BadInputError, mistake
from sorter.daemon.setup import Setup
from sorter.inference.binding import bind, open_models
from sorter.inference.model import Model
from sorter.inference.opening import open_model
from sorter.inference.predictions import missing_bands
from sorter.inference.substitution import suits, with_files
from sorter.inference.uses import input_of
from sorter.sensing.datasets import DataSet, read_data_set
from sorter.simulator.cabinet import Cabinet, PythonCabinet, Wires
from sorter.simulator.devices import for_data, simulated, with_range
from sorter.simulator.faults import OPTICS, SWAPS, applied
from sorter.simulator.fitting import fit, only_too_slow, with_cpu
from sorter.simulator.io_module import IoModule
from sorter.simulator.scores import unscorable
from sorter.simulator.starter import starter_recipe, with_enough_exits
from sorter.simulator.state_folder import as_swapped
from sorter.simulator.stock import Stock, stand_ins

SATURATED = 0.8  # of inference's capacity, beyond which bursts overload it


@dataclass(frozen=True)
class Scenario:
    setup: Setup
    stock: Stock | None  # None for symbolic readings
    items: int
    faults: frozenset[str]
    seed: int
    plc: str  # what stands in the cabinet
    cabinet: Callable[[Wires], Cabinet]
    fitted: dict[str, float]  # the keys that were changed to suit the rate
    own_recipe: Recipe  # the station file's; a state folder may hold another, which is in `setup`


def prepare(
    config: str,
    *,
    items: int,
    data: Sequence[Path] = (),
    models: Sequence[Path] = (),
    rate: float | None = None,
    faults: frozenset[str] = frozenset(),
    seed: int = 0,
    plc: str | None = None,
    program: Path | None = None,
    symbolic: bool = False,
    stock: Stock | None = None,  # in place of reading `data` again
    emulate: bool = False,
    state: Path | None = None,
    say: Callable[[str], None] = lambda text: None,
) -> Scenario:
    path = locate(config)
    station = read_station(path)
    if station.bench:
        raise BadInputError(f"{path}: has no belt; try it with `sorter simulate`")
    station = simulated(with_rate(station, rate) if rate else station, emulate, say)
    own_plc, station = station.plc, with_cpu(station, plc, faults)
    faults = applied(station, faults)
    if faults & OPTICS:  # as their spells are short
        alarms = station.alarms.model_copy(update={"optics_s": 0.5})
        station = station.model_copy(update={"alarms": alarms})
    station, recipe, opened = with_models(path, station, bool(data), models, say)
    recipe_path = path.parent / station.recipe
    for name, model in opened.items():
        if model.card.process:
            allowed = "process inputs are simulated only at a station with no belt"
            raise BadInputError(mistake(recipe_path, f"models.{name}", model.card.process, allowed))
    changes: dict[str, float] = {}
    if station.plc.program == "sorter" and ((plc and rate) or station.plc != own_plc):
        station, changes = fit(station, movable=PRESETS in path.parents)
        if changes:
            chosen = ", ".join(f"{key} = {value:g}" for key, value in changes.items())
            say(f"To test the link and the PLC alone at this rate: {chosen}.")
    try:
        setup = Setup(path, station, recipe, opened, bind(recipe_path, recipe, station, opened))
        if plc and rate and symbolic and (slip := only_too_slow(station)):
            # So that the simulator can find the link's true limit, beside `check`'s.
            say(f"{mistake('`sorter check` refuses this rate', *slip)}. Trying it anyway.")
        else:
            setup.require_possible()
    except BadInputError as error:
        raise BadInputError(*_advised(error.mistakes, path, rate)) from None
    setup = taking_over(setup, state, say)
    if not setup.models and (idle := sorted(faults & SWAPS)):
        raise BadInputError(mistake("simulate", "--fault", idle[0], "needs a recipe with a model"))
    stock = None if symbolic else stock or stock_for(setup, data, seed, say)
    if stock:
        setup = replace(setup, station=for_data(station, stock))
    cabinet = _cabinet(path, station, plc, program, faults)
    return Scenario(setup, stock, items, faults, seed, *cabinet, changes, recipe)


def taking_over(setup: Setup, state: Path | None, say: Callable[[str], None]) -> Setup:
    taken = as_swapped(setup, state)
    if taken.plan == setup.plan:
        return setup
    models = ", ".join(model.path.name for model in taken.models.values())
    say(f"Sorting by what was swapped in at {state}: recipe {taken.plan.name}, with {models}.")
    return taken


def with_models(
    path: Path,
    station: StationFile,
    has_data: bool,
    models: Sequence[Path],
    say: Callable[[str], None],
) -> tuple[StationFile, Recipe, dict[str, Model]]:
    """The user's models in the recipe's place, or in a starter recipe."""
    recipe_path = path.parent / station.recipe
    recipe = read_recipe(recipe_path)
    for name in map(str, models):
        if printable(name) != name:
            raise BadInputError(mistake("simulate", "--model", name, "must be a path in UTF-8"))
    given = [open_model(each.absolute()) for each in models]
    # The simulated instrument takes the data's wavelengths, so any range will do until then.
    if has_data or models:
        station = with_range(station, 1.0, 1e6)
    fitted = _fit(recipe_path, recipe, station, given)
    if fitted is None:
        if PRESETS in path.parents:
            station = with_enough_exits(station, given)
        names = [model.path.stem[:90] for model in given]
        opened = {
            name if names.count(name) == 1 else f"{name}-{number}": model
            for number, (name, model) in enumerate(zip(names, given, strict=True), 1)
        }
        recipe = starter_recipe(station, opened)
        say(_announce(recipe_path, recipe, station))
    else:
        recipe, opened = fitted
    return station, recipe, opened


def _cabinet(
    path: Path, station: StationFile, plc: str | None, program: Path | None, faults: frozenset[str]
) -> tuple[str, Callable[[Wires], Cabinet]]:
    if program and not plc:
        raise BadInputError(mistake("simulate", "--program", str(program), "needs --plc"))
    if station.plc.program == "soft":
        return "soft PLC and I/O module", IoModule
    if plc is None and station.plc.program == "sorter":
        return "Python", PythonCabinet
    mailbox = ", with a plant's own program" * (station.plc.program == "mailbox")
    cabinet = plugins.load("emulations", "s7-200")(path, station, program, faults)
    return f"interpreted S7-200, CPU {station.plc.cpu}{mailbox}", cabinet


def _advised(mistakes: Sequence[str], path: Path, rate: float | None) -> list[str]:
    if rate:
        mistakes = [m.replace(f"{path}: items.rate_per_s", "simulate: --rate") for m in mistakes]
    misfit = any(".classes = " in m or ".target = " in m or "`bands`" in m for m in mistakes)
    return [*mistakes, *["to try a model with a starter recipe, give it with --model"] * misfit]


def _fit(
    path: Path, recipe: Recipe, station: StationFile, given: list[Model]
) -> tuple[Recipe, dict[str, Model]] | None:
    """The recipe with the given models in place of its own, if it names each one's outputs."""
    chosen: dict[str, Model] = {}
    for model in given:
        free = (n for n in recipe.models if n not in chosen and suits(recipe, n, station, model))
        if (name := next(free, None)) is None:
            return None
        chosen[name] = model
    rest = {name: entry for name, entry in recipe.models.items() if name not in chosen}
    rules = [rule for rule in recipe.rules if rule.model not in chosen]
    others = recipe.model_copy(update={"models": rest, "rules": rules})
    opened = open_models(path, others, station) | chosen
    found = {n: e.model_copy(update={"file": str(opened[n].path)}) for n, e in rest.items()}
    return with_files(recipe.model_copy(update={"models": recipe.models | found}), chosen), opened


def _announce(path: Path, recipe: Recipe, station: StationFile) -> str:
    jets = ", ".join(f"{exit_.name} at {exit_.offset_mm:g} mm" for exit_ in station.exits)
    exits = f"Bins: {', '.join(station.exit_names[1:])}" if station.bench else f"Jets: {jets}"
    return (
        f"# {path} does not name these models' outputs, so this starter recipe is used.\n"
        f"# {exits}. \n"
        "# With several rules the worst (last) grade wins, so one can move an item out of the\n"
        "# exit that another gives its class.\n"
        f"{as_toml(recipe)}"
    )


def stock_for(setup: Setup, paths: Sequence[Path], seed: int, say: Callable[[str], None]) -> Stock:
    needed = {input_of(setup.station.stations[name]) for name in setup.plan.stations}
    sets, supplied = list[DataSet](), set[str]()
    for path in paths:
        data = _read(setup, path)
        if not (kinds := set(data.inputs) & needed - supplied):
            say(f"{path} is not used: the recipe needs nothing more that it holds.")
            continue
        fed = [model.card for model in setup.models.values() if model.card.inputs[0] in kinds]
        if names := [*dict.fromkeys(name for card in fed for name in card.process)]:
            data = _read(setup, path, names)
        sets.append(data.only(*kinds))
        supplied |= kinds
    if missing := needed - supplied:
        if paths:
            say(f"No --data has a {missing.copy().pop()} for each item, so those are rendered.")
        sets += [data.only(*missing) for data in stand_ins(setup, seed)]
    for note in (note for data in sets for note in data.notes):
        say(note)
    stock = Stock(sets, seed)
    held = {name for supply in stock.supplies.values() for name in supply.data.process}
    if lacking := sorted({name for use in setup.plan.models for name in use.process} - held):
        allowed = "rendered items have no such numbers; give --data with a column for each"
        raise BadInputError(mistake("simulate", "process inputs", lacking, allowed))
    if supply := stock.supplies.get("spectrum"):
        for model in setup.models.values():
            if why := missing_bands(model, supply.data.spectrum(0)[0]):
                raise BadInputError(f"{supply.data.name}: wavelengths_nm: {why}")
    for name, model in setup.models.items():
        if paths and (why := unscorable(model, stock)):
            say(f"Model {name} is not scored: {why}.")
    return stock


def _read(setup: Setup, path: Path, process: Sequence[str] = ()) -> DataSet:
    """With the labels that one of the models predicts, if the data has them."""
    for model in setup.models.values():
        card = model.card
        classes = bool(card.classes)
        data = read_data_set(path, card.target, labelled=False, classes=classes, process=process)
        if data.labels is not None and set(card.inputs) & set(data.inputs):
            return data
    return read_data_set(path, labelled=False, process=process)
