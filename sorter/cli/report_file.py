"""Puts an evaluation's page on disk: whole or not at all, and over nothing but an earlier one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sorter.core.errors import BadInputError, mistake

_MARK = b'<meta name="generator" content="sorter evaluate">'
_MARK_WITHIN_BYTES = 200
_MOST_NAME_BYTES = 100


def default_path(model: Path, data_name: str) -> Path:
    names = (os.fsencode(name)[:_MOST_NAME_BYTES] for name in (model.stem, data_name))
    return Path(b"-on-".join(names).decode(errors="ignore") + ".html")


def check_place(path: Path) -> None:
    with _draft_for(path):
        pass


def write_page(path: Path, page: str) -> None:
    with _draft_for(path) as draft:
        with draft.open("w", encoding="utf-8", errors="backslashreplace") as file:
            file.write(page)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)


@contextmanager
def _draft_for(path: Path) -> Iterator[Path]:
    def refusal(allowed: str) -> BadInputError:
        return BadInputError(mistake("evaluate", "--html", str(path), allowed))

    if path.suffix.lower() not in (".html", ".htm"):
        raise refusal("must name a .html file")
    draft = path.parent / f".sorter-{os.getpid()}.part"
    try:
        if path.is_symlink() or (path.exists() and not _is_report(path)):
            raise refusal("exists, and is not a report of `evaluate`; choose another name")
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.touch()
        try:
            yield draft
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise refusal(f"must be a place to write to ({error.strerror})") from None


def _is_report(path: Path) -> bool:
    """Or an empty file, such as mktemp leaves."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(_MARK_WITHIN_BYTES)
    return not start or _MARK in start
