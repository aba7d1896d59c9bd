"""The recipes that the screen of a simulated line has to choose from."""

from pathlib import Path

from sorter.config.presets import PRESETS
from sorter.config.recipe import Recipe
from sorter.config.writing import as_toml
from sorter.simulator.scenario import Scenario


def offer_recipes(scenario: Scenario, folder: Path) -> None:
    """`folder` has the daemon's station file."""
    if PRESETS in scenario.setup.path.parents:
        (folder / "reversed.toml").write_text(as_toml(_reversed(scenario.own_recipe)), "utf-8")


def _reversed(recipe: Recipe) -> Recipe:
    """The same grades, with the last one's exit for the first."""
    pairs = zip(recipe.grades, reversed(recipe.grades), strict=True)
    grades = [own.model_copy(update={"exit": other.exit, "overflow": None}) for own, other in pairs]
    return recipe.model_copy(update={"name": f"{recipe.name}-reversed", "grades": grades})
