"""The recipes that the screen of a simulated line has to choose from."""

from pathlib import Path

from sorter.config.presets import PRESETS
from sorter.config.recipe import Recipe, read_recipe
from sorter.config.writing import as_toml
from sorter.core.errors import BadInputError
from sorter.daemon.shelf import DIGEST
from sorter.simulator.scenario import Scenario

MOST_FILES = 500


def offer_recipes(scenario: Scenario, folder: Path) -> None:
    """Copies the user's own to `folder`, which has the daemon's station file."""
    setup = scenario.setup
    if PRESETS in setup.path.parents:
        (folder / "reversed.toml").write_text(as_toml(_reversed(scenario.own_recipe)), "utf-8")
    home = setup.path.absolute().parent
    found = {path for each in (home, home / "recipes") for path in each.glob("[!.]*.toml")}
    found -= {setup.path.absolute(), setup.own_recipe.absolute()}
    paths = sorted(path for path in found if path.is_file() and not path.match(f"{DIGEST}.toml"))
    for number, path in enumerate(paths[:MOST_FILES]):
        copy = folder / path.name
        copy = folder / f"{number}-{path.name[-50:]}" if copy.exists() else copy
        try:
            copy.write_text(as_toml(_found_from_anywhere(path)), "utf-8")
        except BadInputError:  # for the screen to report, as it would on the real line
            copy.symlink_to(path)


def _found_from_anywhere(path: Path) -> Recipe:
    recipe = read_recipe(path)
    models = {
        name: entry.found_from(path).model_copy(update={"file": str(path.parent / entry.file)})
        for name, entry in recipe.models.items()
    }
    return recipe.model_copy(update={"models": models})


def _reversed(recipe: Recipe) -> Recipe:
    """The same grades, with the last one's exit for the first."""
    pairs = zip(recipe.grades, reversed(recipe.grades), strict=True)
    grades = [own.model_copy(update={"exit": other.exit, "overflow": None}) for own, other in pairs]
    return recipe.model_copy(update={"name": f"{recipe.name}-reversed", "grades": grades})
