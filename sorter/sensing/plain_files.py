"""Reads a file whole, unless it is too large, has no end, or would swell as it is parsed."""

from pathlib import Path

from sorter.core.errors import BadInputError, mistake

MAX_LINES = 1_000_000
MAX_LINE_BYTES = 4 << 20


def read_plain(path: Path, most_bytes: int) -> bytes:
    try:
        if (size := path.stat().st_size) > most_bytes:
            raise BadInputError(mistake(path, "size", size, f"at most {most_bytes:,} bytes"))
        if not (path.is_file() or path.is_dir()):  # a pipe or a device
            raise BadInputError(f"{path}: cannot read the file: not a plain file")
        with path.open("rb") as file:
            return file.read(size)
    except OSError as error:
        raise BadInputError(f"{path}: cannot read the file: {error.strerror}") from None


def require_modest_lines(path: Path, content: bytes) -> None:
    """Before any is split off, as each line and each cell then takes some fifty bytes."""
    ends, start = (b"\n", b"\r"), 0
    if max(map(content.count, ends)) > MAX_LINES:
        raise BadInputError(f"{path}: too large: at most {MAX_LINES:,} lines")
    while (stop := start + MAX_LINE_BYTES + 1) <= len(content):
        if not (start := max(content.rfind(end, start, stop) for end in ends) + 1):
            raise BadInputError(f"{path}: too large: at most {MAX_LINE_BYTES:,} bytes a line")
