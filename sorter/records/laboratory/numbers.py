"""Sample numbers, as operators type them, instruments name files, and spreadsheets spoil them."""

import re
import unicodedata
from pathlib import PurePosixPath

from sorter.core.errors import BadInputError, mistake

_LAST_DIGITS = re.compile(r"(.*?)([0-9]+)")


def key_of(number: str) -> str:
    """The same for 007, 7, #7 and 7.0, and for A-07, a7 and A 7. Not for 1-12 and 11-2."""
    text = unicodedata.normalize("NFKC", number).casefold().strip().lstrip("'")
    text = re.sub(r"^(\d+)[.,]0{1,2}$", r"\1", text)
    parts = re.findall(r"[.,]\d+|\d+|[^\W\d_]+|[^\s_#\u2010-\u2015-]|-$", text)
    return " ".join((part.lstrip("0") or "0") if part.isdecimal() else part for part in parts)


def following(first: str, count: int) -> list[str]:
    """A-098 is followed by A-099 and A-100."""
    if not (match := _LAST_DIGITS.fullmatch(first)):
        raise BadInputError(
            mistake("lab sample", "NUMBER", first, "must end in digits to count on")
        )
    stem, digits = match.groups()
    return [f"{stem}{int(digits) + step:0{len(digits)}}" for step in range(count)]


def of_file(source: str, up_to: str = "") -> str:
    """`source` may go on with # and the name of one of the file's spectra."""
    stem = PurePosixPath(re.sub(r"(\.\w+)#.*", r"\1", source)).stem
    return stem.partition(up_to)[0] if up_to else stem
