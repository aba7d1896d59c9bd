"""Finds a data set's files: lists them, sorts them by kind, and names those that are left out."""

import functools
import itertools
import os
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

from sorter.core.errors import BadInputError
from sorter.sensing.envi import CUBE_SUFFIXES, header_beside
from sorter.sensing.photos import PHOTO_SUFFIXES, is_sidecar
from sorter.sensing.tables import MAX_MISTAKES, MAX_ROWS

Kind = Literal["photos", "exports", "cubes"]

EXPORT_SUFFIXES = {
    ".txt", ".csv", ".tsv", ".dat", ".asc", ".prn", ".xlsx", ".xlsm", ".jdx", ".dx", ".jcamp",
    ".jcm", ".trt", ".ttt", ".tat", ".jaz", ".jazirrad", ".transmission", ".absorbance", ".scope",
}  # fmt: skip
_SYSTEM_FILES = {"thumbs.db", "desktop.ini"}


def list_files(folder: Path, deep: bool = True) -> list[Path]:
    """Those in and below a folder, in order of name, but for hidden ones and the system's."""
    files = list(itertools.islice(_walk(folder, deep), MAX_ROWS + 1))
    if len(files) > MAX_ROWS:
        raise BadInputError(f"{folder}: a data set has at most {MAX_ROWS:,} files")
    return files


def _walk(folder: Path, deep: bool) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise BadInputError(f"{error.filename}: cannot list the folder: {error.strerror}")

    visited = set[Path]()
    for parent, folders, files in os.walk(folder, onerror=refuse, followlinks=True):
        if (real := Path(parent).resolve()) in visited:  # a link that leads in a circle
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(n for n in folders if deep and not n.startswith((".", "__MACOSX")))
        for name in sorted(files):
            if not name.startswith((".", "~$")) and name.lower() not in _SYSTEM_FILES:
                yield Path(parent, name)


def kind_of(file: Path) -> Kind | None:
    """A cube's data file is of its kind, as its header is."""
    suffix = file.suffix.lower()
    if suffix in PHOTO_SUFFIXES:
        return "photos"
    if suffix == ".hdr" or (suffix in CUBE_SUFFIXES and file.name and header_beside(file)):
        return "cubes"
    return "exports" if suffix in EXPORT_SUFFIXES and not is_sidecar(file.name, False) else None


def main_kind(kinds: Sequence[Kind | None], inputs: Sequence[str]) -> Kind:
    """Cubes come with previews, and photos often with a text file each."""
    photos, exports = kinds.count("photos"), kinds.count("exports")
    if photos and "spectrum" not in inputs:
        return "photos"
    if "cubes" in kinds:
        return "cubes"
    return "exports" if exports > 2 * photos * ("photo" in inputs) else "photos"


def locate(folder: Path, names: Sequence[str]) -> list[Path]:
    """As on the Windows or macOS that a table may come from, case and accents' form may differ."""

    @functools.cache
    def entries(parent: Path) -> dict[str, list[str]]:
        found = dict[str, list[str]]()
        for entry in parent.glob("*"):
            found.setdefault(_folded(entry.name), []).append(entry.name)
        return found

    def nearest(parent: Path, part: str) -> Path:
        alike = entries(parent).get(_folded(part), [])
        return parent / (alike[0] if len(alike) == 1 else part)

    paths = [Path(name.replace("\\", "/")) for name in names]
    return [
        folder / path
        if os.access(folder / path, os.F_OK)
        else functools.reduce(nearest, path.parts, folder)
        for path in paths
    ]


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def name_in(folder: Path, file: Path) -> str:
    return printable(file.relative_to(folder).as_posix())


def printable(file_name: str) -> str:
    """Even if the name is not in the file system's encoding."""
    return unicodedata.normalize("NFC", os.fsencode(file_name).decode(errors="backslashreplace"))


def left_out(why: str, names: Sequence[str]) -> list[str]:
    """A note, if there are any."""
    more = f" and {len(names) - MAX_MISTAKES} more" * (len(names) > MAX_MISTAKES)
    listed = ", ".join(map(repr, names[:MAX_MISTAKES]))
    return [f"warning: left out, {why}: {listed}{more}"] * bool(names)
