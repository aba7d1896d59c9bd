"""The models that were trained from the screen, each in a numbered folder with its scores."""

import re
import shutil
from pathlib import Path
from typing import Any

import msgspec

from sorter.core.errors import UNDECODABLE, BadInputError

FORMAT = 1
FOLDER, ABOUT = "taught", "about.json"
MOST_MODELS, MOST_BYTES = 10, 500 << 20
_NUMBER = re.compile(r"[1-9]\d{0,8}", re.ASCII)


class Taught(msgspec.Struct, kw_only=True):
    format: int = FORMAT
    number: int
    time_ns: int
    who: str
    model: str  # the one of the recipe that it is to replace
    quick: bool
    classes: list[str]  # none for a number
    unit: str
    labels: dict[str, int]  # the items of each that it learnt from
    scores: dict[str, Any]
    caveats: dict[str, list[str]]  # by kind, with the classes or items that each is about

    @property
    def file(self) -> str:
        return file_of(self.number)


def file_of(number: int) -> str:
    """By this name it is known in a recipe."""
    return f"taught-{number}.onnx"


class Store:
    """A folder that is damaged, or of a newer format, is neither listed nor deleted."""

    def __init__(self, state: Path) -> None:
        self.folder = state.absolute() / FOLDER

    def models(self) -> list[Taught]:
        """The newest first."""
        return [found for number in self._numbers() if (found := self._read(number))]

    def model(self, number: int) -> Taught:
        if not (found := self._read(number)):
            raise BadInputError("That model is no longer kept.")
        return found

    def path(self, taught: Taught) -> Path:
        return self.folder / str(taught.number) / taught.file

    def next_number(self) -> int:
        return max(self._numbers(), default=0) + 1

    def add(self, draft: Path, number: int) -> None:
        """`draft` holds its two files. The line sorts by copies, so the oldest can always go."""
        draft.rename(self.folder / str(number))
        size = 0
        for count, taught in enumerate(self.models(), 1):
            size += (path := self.path(taught)).stat().st_size
            if count > MOST_MODELS or (count > 1 and size > MOST_BYTES):
                shutil.rmtree(path.parent)

    def _numbers(self) -> list[int]:
        names = (path.name for path in self.folder.glob("*"))
        return sorted(map(int, filter(_NUMBER.fullmatch, names)), reverse=True)

    def _read(self, number: int) -> Taught | None:
        try:
            about = (self.folder / str(number) / ABOUT).read_bytes()
            taught = msgspec.json.decode(about, type=Taught)
        except (OSError, *UNDECODABLE):
            return None
        whole = (taught.format, taught.number) == (FORMAT, number) and self.path(taught).is_file()
        return taught if whole else None
