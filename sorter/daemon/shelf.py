"""The state folder's copies of recent recipes and their models, and which one is in force.

A line runs from these, so a file that is overwritten cannot change it, nor spoil a roll-back.
"""

import hashlib
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, groupby
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec.structs import replace

from sorter.config.recipe import ModelEntry, Recipe, read_recipe
from sorter.config.writing import as_toml
from sorter.core.errors import BadInputError
from sorter.daemon.whole_file import read_whole, write_whole
from sorter.inference.model import Model
from sorter.inference.model_file import ModelFile
from sorter.sensing.plain_files import read_plain
from sorter.sensing.tables import MAX_TABLE_BYTES

FORMAT = 1
REMEMBERED = 10
TUNINGS = 5  # that are kept of each recipe
DRAFT = ".draft"
DIGEST = "[0-9a-f]" * 16  # a user may keep recipes of their own in the same folder
Id = Annotated[str, msgspec.Meta(pattern=r"^\w{0,64}\Z")]  # it names a file on the shelf


class Choice(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    own: str = ""  # the `fingerprint` of the station file's recipe, when this was chosen
    history: tuple[Id, ...] = ()  # products; the last is in force
    shadow: Id = ""
    # By a recipe's name, its products that no file of the user's holds; the last used is last.
    # Other recipes cannot push these off the shelf, as they do the history.
    tuned: dict[str, tuple[Id, ...]] = {}

    @property
    def kept(self) -> set[str]:
        return {*self.history, *chain(*self.tuned.values())}

    def then(self, product: str, own: str, tuned_as: str = "") -> "Choice":
        history = self.history if self.history[-1:] == (product,) else (*self.history, product)
        name = tuned_as or next((name for name, ids in self.tuned.items() if product in ids), "")
        tuned = self.without(product).tuned
        if name:
            tuned[name] = (*tuned.get(name, ()), product)[-TUNINGS:]
        return replace(self, own=own or self.own, history=history[-REMEMBERED:], tuned=tuned)

    def without(self, product: str) -> "Choice":
        def others(products: tuple[str, ...]) -> tuple[str, ...]:
            return tuple(each for each, _ in groupby(p for p in products if p != product))

        tuned = {name: rest for name, ids in self.tuned.items() if (rest := others(ids))}
        return replace(self, history=others(self.history), tuned=tuned)


def fingerprint(recipe: Path) -> str:
    """Changes with what a recipe file says and with its models. Empty if they cannot be read."""
    try:
        read = read_recipe(recipe)
        digest = hashlib.sha256(read.content.encode())
        for entry in read.models.values():
            digest.update(ModelFile(recipe.parent / entry.file).content)
            if entry.wavelengths_file:
                digest.update(read_plain(Path(entry.wavelengths_file), MAX_TABLE_BYTES))
    except (BadInputError, OSError):
        return ""
    return digest.hexdigest()[:16]


class Shelf:
    def __init__(self, state: Path) -> None:
        self._folder = state.absolute() / "recipes"
        self._choice = self._folder / "choice.json"

    def recipe(self, product: str) -> Path:
        return self._folder / f"{product}.toml"

    def choice(self) -> Choice:
        remedy = "remove it to go back to the station file's recipe"
        return read_whole(self._choice, Choice, FORMAT, remedy) or Choice()

    def choose(self, choice: Choice) -> None:
        write_whole(self._choice, msgspec.json.encode(choice))

    @contextmanager
    def draft(self, content: bytes) -> Iterator[Path]:
        """A changed copy, to offer to the line. It lies here so that it finds the same models."""
        with tempfile.NamedTemporaryFile(dir=self._folder, prefix=".", suffix=DRAFT) as file:
            file.write(content)
            file.flush()
            yield Path(file.name)

    def keep(self, product: str, recipe: Recipe, models: dict[str, Model]) -> Recipe:
        """Returns the copy, whose files are relative to its own folder."""
        entries = {name: self._keep(entry, models[name]) for name, entry in recipe.models.items()}
        copy = recipe.model_copy(update={"models": entries})
        path, content = self.recipe(product), as_toml(copy).encode()
        if not path.exists() or path.read_bytes() != content:
            write_whole(path, content)
        return read_recipe(path)

    def tidy(self, choice: Choice) -> None:
        """Only while nothing is being put on it."""
        used, kept = set[str](), {*choice.kept, choice.shadow}
        for path in self._folder.glob(f".*{DRAFT}"):  # left by a kill
            path.unlink(missing_ok=True)
        for path in self._folder.glob(f"{DIGEST}.toml"):
            if path.stem in kept:
                used |= {Path(e.file).parts[0] for e in read_recipe(path).models.values()}
            else:
                path.unlink()
        for path in self._folder.glob(f"{DIGEST}/"):
            if path.name not in used:
                shutil.rmtree(path)

    def _keep(self, entry: ModelEntry, model: Model) -> ModelEntry:
        place = {"file": f"{model.digest}/{model.path.name}"}
        if not (self._folder / place["file"]).exists():
            content = ModelFile(model.path).content
            if hashlib.sha256(content).digest() != model.file_digest:
                raise BadInputError(f"{model.path}: it changed while it was read; try again")
            write_whole(self._folder / place["file"], content)
        if entry.wavelengths_file:
            source = Path(entry.wavelengths_file)
            place["wavelengths_file"] = f"{model.digest}/wavelengths{source.suffix}"
            content = read_plain(source, MAX_TABLE_BYTES)
            write_whole(self._folder / place["wavelengths_file"], content)
        return entry.model_copy(update=place)
