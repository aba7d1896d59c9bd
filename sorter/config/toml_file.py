"""Reads a TOML file into its schema, and words every mistake in it."""

import contextlib
import re
import tomllib
import unicodedata
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, TypeVar, get_args

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError
from pydantic_core import ErrorDetails

from sorter.config.secrecy import HIDDEN, SECRET_NAME, masked
from sorter.core.errors import BadInputError, mistake
from sorter.core.nesting import MAX_DEPTH, levels, too_deep

MAX_BYTES = 1 << 20
MOST_TOLD = 200  # mistakes
# tomllib takes memory by the square of the parts of a key.
_KEY_PART = r"""\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+"""
_LONG_KEY = re.compile(f"(?:{_KEY_PART}){{{MAX_DEPTH}}}")


class Table(BaseModel):
    """The string below each key is its meaning, which only docs/schema_tables.py reads."""

    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, allow_inf_nan=False)


def printable(text: str) -> str:
    """Without control characters. Spaces of any script are kept."""
    return "".join(c for c in text if c.isprintable() or unicodedata.category(c) == "Zs")


def _name(text: str) -> str:
    if not 0 < len(text) <= 100 or printable(text) != text:
        raise ValueError("must be 1 to 100 printable characters")
    return text


def _word_only(text: str) -> str:
    if not re.fullmatch(r"\w[\w-]{0,39}", text):
        raise ValueError("must be 1 to 40 letters, digits, - and _, with no spaces")
    return text


def _usable_path(text: str) -> str:
    if not text or "\0" in text:
        raise ValueError("must be a path")
    return text


Name = Annotated[str, AfterValidator(_name)]
Word = Annotated[str, AfterValidator(_word_only)]
PathText = Annotated[str, AfterValidator(_usable_path)]
T = TypeVar("T", bound=Table)


def parse_toml(path: Path) -> dict[str, Any]:
    try:
        if path.exists() and not (path.is_file() or path.is_dir()):  # a pipe or a device
            raise BadInputError(f"{path}: cannot read it: not a plain file")
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise BadInputError(f"{path}: larger than the limit of {MAX_BYTES} bytes")
        text = content.decode("utf-8-sig")
    except OSError as error:
        raise BadInputError(f"{path}: cannot read it: {error.strerror}") from None
    except UnicodeDecodeError:
        raise BadInputError(f"{path}: not UTF-8, which TOML requires; save it as UTF-8") from None
    return parse_text(path, text)


def parse_text(path: Path, text: str) -> dict[str, Any]:
    deep = BadInputError(f"{path}: keys or brackets are nested too deeply: at most {MAX_DEPTH}")
    if _LONG_KEY.search(text):
        raise deep
    try:
        data = tomllib.loads(text)
    except RecursionError:
        raise deep from None
    except ValueError as error:
        raise BadInputError(f"{path}: not valid TOML: {error}{_quote(text, error)}") from None
    if too_deep(data):
        raise deep
    values = (value for level in levels(data) for value in level)
    if any(isinstance(value, int) and not -(2**63) <= value < 2**63 for value in values):
        raise BadInputError(f"{path}: not valid TOML: a whole number has more than 64 bits")
    return data


def read_toml(path: Path, schema: type[T], known_format: int) -> T:
    return validated(path, parse_toml(path), schema, known_format)


def validated(path: Path, data: dict[str, Any], schema: type[T], known_format: int) -> T:
    if isinstance(data.get("format"), int) and data["format"] != known_format:
        allowed = f"this version of sorter reads format {known_format}"
        raise BadInputError(mistake(path, "format", data["format"], allowed))
    try:
        return schema.model_validate(data)
    except ValidationError as error:
        told = [_word(path, schema, each) for each in error.errors()[:MOST_TOLD]]
        more = error.error_count() - len(told)
        raise BadInputError(*told, *[f"{path}: and {more} more"] * bool(more)) from None


def one_of(names: Any) -> str:
    return "must be one of " + ", ".join(map(repr, names))


def repeated(names: list[str]) -> list[str]:
    return sorted({name for name in names if names.count(name) > 1})


def _quote(text: str, error: ValueError) -> str:
    found = re.search(r"at line (\d+)", str(error))
    if not found:
        return ""
    line = text.split("\n")[int(found[1]) - 1]
    has_address, line = re.search("@|://", line), line.partition("#")[0].strip()
    is_prose = not re.search(r"^\[|=", line)
    if has_address or is_prose or any(map(SECRET_NAME.search, re.findall(r"\w+", line))):
        return ""  # the message may go to a log
    with contextlib.suppress(ValueError, RecursionError):
        tomllib.loads(line)
        line = line.partition("=")[0].strip()  # then its key is at fault, and could be any
    hint = "; write decimals with a point" if re.search(r"= *-?\d+,\d", line) else ""
    return f": {line[:80]!r}{hint}"


def _word(path: object, schema: type[Table], error: ErrorDetails) -> str:
    key = "".join(f"[{p + 1}]" if isinstance(p, int) else f".{p}" for p in error["loc"])[1:]
    if error["type"] == "missing":
        return f"{path}: {key} is missing, and is required"
    allowed = error["msg"].replace("Input should", "must").removeprefix("Value error, ")
    value = masked(error["input"])
    if error["type"] == "extra_forbidden":
        # Under a name that is not known, any text could be a password.
        value = masked(value, str(error["loc"][-1])) if isinstance(value, int | float) else HIDDEN
        allowed = "unknown key; allowed here: " + ", ".join(_keys(schema, error["loc"][:-1]))
    elif error["type"] in ("model_type", "dict_type"):
        allowed = "must be a table"
    return mistake(path, key, value, allowed)


def _keys(schema: type[Table], location: tuple[int | str, ...]) -> list[str]:
    kind: Any = schema
    for part in location:
        is_table = isinstance(kind, type) and issubclass(kind, Table)
        kind = kind.model_fields[part].annotation if is_table else get_args(kind)[-1]
        if isinstance(kind, UnionType):  # an optional table
            kind = get_args(kind)[0]
    return list(kind.model_fields)
