"""Puts a report on disk: whole or not at all, and over nothing but an earlier one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, TextIO

from sorter.core.errors import BadInputError, mistake

_MARK_WITHIN_BYTES = 200
_MOST_NAME_BYTES = 100


class ReportFile(NamedTuple):
    """A kind of file that a command writes."""

    command: str
    option: str
    suffixes: tuple[str, ...]
    mark: str  # near the start of each such file, and of no other: a CSV's heading, say

    def check(self, path: Path) -> None:
        """Before any long work."""
        with self._draft_for(path):
            pass

    def write(self, path: Path, text: str) -> None:
        with self.writing(path) as file:
            file.write(text)

    @contextmanager
    def writing(self, path: Path) -> Iterator[TextIO]:
        with self._draft_for(path) as draft:
            with draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)

    @contextmanager
    def _draft_for(self, path: Path) -> Iterator[Path]:
        def refusal(allowed: str) -> BadInputError:
            return BadInputError(mistake(self.command, self.option, str(path), allowed))

        if path.suffix.lower() not in self.suffixes:
            raise refusal(f"must name a {self.suffixes[0]} file")
        draft = path.parent / f".sorter-{os.getpid()}.part"
        try:
            if path.is_symlink() or (path.exists() and not self._is_one(path)):
                other = f"exists, and is not a report of `{self.command}`; choose another name"
                raise refusal(other)
            path.parent.mkdir(parents=True, exist_ok=True)
            draft.touch()
            try:
                yield draft
            finally:
                draft.unlink(missing_ok=True)
        except OSError as error:
            raise refusal(f"must be a place to write to ({error.strerror})") from None

    def _is_one(self, path: Path) -> bool:
        """Or an empty file, such as mktemp leaves."""
        if not path.is_file():
            return False
        with path.open("rb") as file:
            start = file.read(_MARK_WITHIN_BYTES + len(self.mark))
        return not start or self.mark.encode() in start


def page_of(command: str) -> ReportFile:
    """The HTML that a command writes for --html, which names it as its generator."""
    mark = f'<meta name="generator" content="sorter {command}">'
    return ReportFile(command, "--html", (".html", ".htm"), mark)


check_place, write_page = page_of("evaluate").check, page_of("evaluate").write


def default_path(model: Path, data_name: str) -> Path:
    names = (os.fsencode(name)[:_MOST_NAME_BYTES] for name in (model.stem, data_name))
    return Path(b"-on-".join(names).decode(errors="ignore") + ".html")
