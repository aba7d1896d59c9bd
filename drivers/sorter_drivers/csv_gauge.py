"""A process input in a column of a table that another program appends to. It is only read."""

import os
import re
import stat
import time
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from sorter.core.errors import BadInputError
from sorter.devices.device import Options
from sorter.devices.gauge import Gauge, Sample
from sorter.sensing.columns import plain_name
from sorter.sensing.tables import decoded, parse_table

END_BYTES = 16 << 10  # are read of the top, for the header, and of the bottom
CLOCK_SLACK_S = 60
_LINE_END = re.compile(r"\r\n|\r|\n")
_PLACE = re.compile(r"\bline \d+")  # in the few lines that were parsed, so not the file's


class ColumnOptions(Options, frozen=True):
    path: Annotated[str, Meta(pattern="^[^\0]+$")]
    column: Annotated[str, Meta(pattern=r"\w", max_length=200)]


class ColumnGauge(Gauge):
    takes = ColumnOptions

    def __init__(self, options: ColumnOptions, folder: Path) -> None:
        super().__init__(options, folder)
        self._path = folder / os.path.expanduser(options.path)  # noqa: PTH111 - never raises
        self._stamp: tuple[int, ...] = ()
        self._value = self._written_s = 0.0

    def read(self) -> Sample:
        try:
            status = self._path.stat()
            stamp = status.st_ino, status.st_size, status.st_mtime_ns
            if stamp != self._stamp:
                self._reread(status)
                self._stamp = stamp
        except OSError as error:
            raise OSError(f"{self._path}: {error.strerror or error}") from None
        return Sample(self._value, time.monotonic() - self._written_s)

    def _reread(self, status: os.stat_result) -> None:
        age_s = time.time() - status.st_mtime
        if not stat.S_ISREG(status.st_mode):
            raise BadInputError(f"{self._path}: is not a file")
        if age_s < -CLOCK_SLACK_S:
            raise BadInputError(f"{self._path}: is dated in the future; check both clocks")
        self._value = last_value(self._path, status.st_size, self.options.column)
        self._written_s = time.monotonic() - max(age_s, 0)


def last_value(path: Path, size: int, column: str) -> float:
    wanted = plain_name(column)

    def is_header(row: list[str]) -> bool:
        return wanted in map(plain_name, row)

    def heads(line: str) -> bool:
        return wanted in plain_name(line)

    *lines, _ = _LINE_END.split(decoded(path, _both_ends(path, size)))
    # Or a logger that writes empty rows for a dead meter would keep its last value fresh.
    # Some writers end every row with one blank line.
    final = (lines[:-1] if lines and not lines[-1].strip() else lines)[-1:]
    lines = [line for line in lines if line.strip(' \t,;|"\x1a')]
    if lines and final != lines[-1:]:
        raise BadInputError(f"{path}: the last row is empty")
    if not lines:
        raise OSError("has no whole row yet")
    needs = f"the top of the file needs a header with a column {column!r}"
    # Only the last row is parsed, so that a bad one in the past spoils nothing.
    *earlier, last = lines
    headers = [*dict.fromkeys(filter(heads, earlier))]
    if heads(last) and (not headers or last in headers):
        raise OSError("has no whole row below its header yet")
    if last.count('"') % 2:
        raise BadInputError(f"{path}: the last row has a quote that is not closed on its line")
    try:
        table = parse_table(path, "\n".join([*(headers or earlier[:1]), last]), is_header, needs)
        found = [n for n, name in enumerate(table.header) if plain_name(name) == wanted]
        if len(found) > 1:
            raise BadInputError(f"{path}: {len(found)} columns are named {column!r}")
        if len(table.rows) > 1 and any(map(is_header, table.rows)):
            raise BadInputError(f"{path}: its header changes further down; begin a new file")
        table.rows[:-1], table.lines[:-1] = [], []
        return float(table.numbers(found, table.decimal_mark(table.rows[0]))[0, 0])
    except BadInputError as error:
        raise BadInputError(_PLACE.sub("the last row", error.mistakes[0])) from None


def _both_ends(path: Path, size: int) -> bytes:
    """The whole lines among them. They are cut and joined at line ends, as UTF-16 needs too."""
    with path.open("rb") as file:
        top = file.read(min(size, 2 * END_BYTES))
        mark = b"\n" if b"\n" in top else b"\r"
        if size > len(top):
            file.seek(size - END_BYTES)
            top, bottom = top[:END_BYTES], file.read(END_BYTES)
            if mark not in top or bottom.count(mark) < 2:
                raise BadInputError(f"{path}: a line is limited to {END_BYTES // 2} bytes")
            top = top[: top.rfind(mark)] + bottom[bottom.find(mark) :]
    end = top.rfind(mark) + 1
    return top[: end + (end % 2 and top[end : end + 1] == b"\0")]
