"""Where a recipe's grades go on a line, and where they may go when their bins are full."""

from collections.abc import Iterator

from sorter.config.recipe import GradeEntry, Recipe
from sorter.config.station import StationFile
from sorter.config.toml_file import one_of
from sorter.core.errors import Slip
from sorter.core.rules import Grade


def grades_of(recipe: Recipe, station: StationFile) -> tuple[Grade, ...]:
    number = station.exit_names.index
    return tuple(
        Grade(
            each.name, number(each.exit), None if each.overflow is None else number(each.overflow)
        )
        for each in recipe.grades
    )


def exit_slips(recipe: Recipe, station: StationFile) -> Iterator[Slip]:
    for number, grade in enumerate(recipe.grades, 1):
        if grade.exit not in station.exit_names:
            yield f"grades[{number}].exit", grade.exit, one_of(station.exit_names)
        elif grade.overflow is not None and (why := _unfit(grade, recipe, station)):
            yield f"grades[{number}].overflow", grade.overflow, why


def _unfit(grade: GradeEntry, recipe: Recipe, station: StationFile) -> str | None:
    if grade.exit not in station.plant.bin_switches:
        return f"needs a level switch on {grade.exit!r}, in the station file's plant.bin_switches"
    if grade.overflow == grade.exit:
        return "must differ from the grade's own exit"
    if grade.overflow not in station.exit_names:
        return one_of(name for name in station.exit_names if name != grade.exit)
    if grade.name in recipe.rejects and (good := _product(recipe, station).get(grade.overflow)):
        return f"would put the reject {grade.name!r} among the good product {good!r}"
    return None


def _product(recipe: Recipe, station: StationFile) -> dict[str, str]:
    """The exits whose bins are kept free of rejects, each with a good grade that goes there."""
    good = [each for each in recipe.grades if each.name not in recipe.rejects]
    # What overflows to the fail-safe exit lies among unsorted items, and is product no longer.
    exits = {g.overflow: g.name for g in good if g.overflow and g.overflow != station.failsafe.exit}
    exits |= {each.exit: each.name for each in good}
    mixed = {each.exit for each in recipe.grades if each.name in recipe.rejects}
    return {name: grade for name, grade in exits.items() if name not in mixed}
