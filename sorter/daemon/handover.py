"""Gives the service copies of the recipes and models that a person names.

It can see neither home folders nor anyone else's /tmp.
"""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import tomlkit

from sorter.config import installed
from sorter.config.recipe import read_entries
from sorter.core.errors import BadInputError
from sorter.inference.model_file import ModelFile


@contextmanager
def handed_over(state: Path, file: str, models: list[str]) -> Iterator[dict[str, Any]]:
    """Of absolute paths; a model may have NAME= before it. Mistakes name the person's own files."""
    with tempfile.TemporaryDirectory(dir=state.absolute(), prefix=".") as folder:
        copies = _Copies(folder)
        try:
            yield {"file": file and copies.recipe(file), "models": [*map(copies.argument, models)]}
        except BadInputError as error:
            raise type(error)(*(each.replace(folder, "") for each in error.mistakes)) from None


class _Copies:
    def __init__(self, folder: str) -> None:
        self._folder = folder

    def argument(self, text: str) -> str:
        name, slash, rest = text.partition("/")
        recipe, mark, entry = (file := slash + rest).rpartition("#")
        if recipe.lower().endswith(".toml") and "/" not in entry:
            return f"{name}{self.recipe(recipe)}{mark}{entry}"
        return f"{name}{self.recipe(file) if file.lower().endswith('.toml') else self._model(file)}"

    def recipe(self, file: str) -> str:
        if installed.line_of((path := Path(file)).resolve()):
            return file
        entries, copy = read_entries(path), self._place(path)
        document: Any = tomlkit.parse(path.read_text("utf-8-sig"))
        for name, entry in entries.items():
            places = {"file": self._model(path.parent / entry.file)}
            if source := entry.wavelengths_file:
                places["wavelengths_file"] = shutil.copyfile(source, self._place(source))
            for key, place in places.items():
                document["models"][name][key] = os.path.relpath(place, copy.parent)
        copy.write_text(tomlkit.dumps(document), "utf-8")
        return str(copy)

    def _model(self, file: str | Path) -> Path:
        (copy := self._place(file)).write_bytes(ModelFile(Path(file)).content)
        return copy

    def _place(self, file: str | Path) -> Path:
        path = Path(file)
        copy = Path(self._folder + str(path.parent.resolve()), path.name)
        copy.parent.mkdir(parents=True, exist_ok=True)
        return copy
