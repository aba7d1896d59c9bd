"""Tells the white and dark cubes in a folder from the items' cubes, by their names."""

import re
from pathlib import Path

from sorter.core.errors import BadInputError

_SHADE = r"(?P<shade>white|dark)(?P<sure>[ _-]?ref(erence)?)?"
_NAMES = re.compile(rf"{_SHADE}([ _-](?P<of>.+))?"), re.compile(rf"(?P<of>.+?)[ _-]{_SHADE}")


class References:
    def __init__(self) -> None:
        self._folders: dict[Path, dict[tuple[str, str], list[Path]]] = {}
        self._all = set[Path]()

    def __contains__(self, header: Path) -> bool:
        self._in(header.absolute().parent)
        return header.absolute() in self._all

    def of(self, header: Path, shade: str) -> Path | None:
        """The cube's own, or else its folder's, or else that of the folder above."""
        folder = header.absolute().parent
        for place, name in ((folder, header.stem.lower()), (folder, ""), (folder.parent, "")):
            found = self._in(place).get((shade, name), [])
            if len(found) > 1:
                raise BadInputError(
                    f"{header}: {found[0].name} and {found[1].name} may each be its {shade} "
                    f"reference: keep one, or name it {shade}_{header.name}"
                )
            if found:
                return found[0]
        return None

    def _in(self, folder: Path) -> dict[tuple[str, str], list[Path]]:
        """By shade and the cube that they are for, if only for one."""
        if folder not in self._folders:
            found = self._folders[folder] = {}
            headers = sorted(folder.glob("[!.]*.[hH][dD][rR]"))
            stems = {header.stem.lower() for header in headers}
            for header in headers:
                for match in filter(None, (name.fullmatch(header.stem.lower()) for name in _NAMES)):
                    own = match["of"] if match["of"] in stems else ""
                    if own or match["sure"] or not match["of"]:  # dark_plum_3 is a plum
                        found.setdefault((match["shade"], own), []).append(header)
                        self._all.add(header)
                        break
        return self._folders[folder]
