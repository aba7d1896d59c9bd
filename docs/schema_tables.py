"""The tables of reference.md, from the schemas of the station file and the recipe.

A key's meaning is the string below its field: one sentence. Where the schema's default is only a
blank, a second may follow for that column, beginning "Default:" or "Required". The strings are read
here from the source, since pydantic would do so at every start of the daemon.
"""

import ast
import inspect
import json
import re
from itertools import pairwise
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import AfterValidator
from pydantic.fields import FieldInfo

from sorter.config import bench, recipe, station
from sorter.config.cpus import CPUS
from sorter.config.toml_file import Table
from sorter.core.formats import FORMATS_IN_WORDS

PAGE = Path(__file__).with_name("reference.md")
BLANK = None, "", [], {}
PLAIN = {bool: "true or false", int: "whole number", float: "number", str: "text"}
# What each validator lets through, which no schema can tell. `{}` is the type before it.
VALIDATED = {
    "_name": "name",
    "_word_only": "word",
    "_usable_path": "path",
    "_known_format": FORMATS_IN_WORDS,
    "_host": "host name or address",
    "_prefix": "{}, with no `+`, `#` or leading `$`",
    "_rising": "{}, rising",
    "_starts": '{}, as `"HH:MM"`, all different',
}
# The readers check these, so the schema has only their type.
CHOICES = {
    (station.StationFile, "format"): [station.FORMAT],
    (station.Plc, "cpu"): [*CPUS, station.OTHER_CPU],
    (recipe.Recipe, "format"): [recipe.FORMAT],
}


def schema_tables():
    """Each under the name of its class."""
    head = ("Key", "Takes", "Default", "Meaning")
    anchors = _anchors()
    tables = {
        table.__name__: [head, *(_row(table, *key, anchors) for key in meanings(table).items())]
        for table in all_tables()
    }
    return tables | {"bench_defaults": _bench_rows()}


def all_tables():
    """All that either file can hold, and the bases whose keys they share."""
    found = [station.StationFile, recipe.Recipe]
    for table in found:
        inner = (each for f in table.model_fields.values() for each in _tables_in(f.annotation))
        for each in (*table.__bases__, *inner):
            if each is not Table and not _is_private(each) and each not in found:
                found.append(each)
    return found


def meanings(table):
    """Of the keys that it declares, itself or by a private base. A missing one is empty."""
    found = {}
    for each in (*filter(_is_private, table.__bases__), table):
        body = ast.parse(inspect.getsource(each)).body[0].body
        for field, after in pairwise([*body, None]):
            if isinstance(field, ast.AnnAssign):
                text = after.value.value if isinstance(after, ast.Expr) else ""
                found[field.target.id] = " ".join(text.split())
    return found


def _is_private(table):
    return table.__name__.startswith("_")


def _tables_in(kind):
    if inspect.isclass(kind) and issubclass(kind, Table):
        yield kind
    for each in get_args(kind):
        yield from _tables_in(each)


def _anchors():
    """Of the heading above each table on the page."""
    anchors = {}
    for section in re.split(r"^#+ ", PAGE.read_text(), flags=re.MULTILINE):
        slug = re.sub(r"[^\w -]", "", section.partition("\n")[0]).lower().replace(" ", "-")
        anchors |= dict.fromkeys(re.findall(r"<!-- (\w+) -->", section), slug)
    return anchors


def _row(table, key, text, anchors):
    field, name = table.model_fields[key], f"`{key}`"
    meaning, *stated = re.split(r"(?<=\.) (?=Default: |Required )", text)
    for inner in _tables_in(field.annotation):
        if inner.__name__ not in anchors:
            raise LookupError(f"{PAGE.name} needs a section with <!-- {inner.__name__} -->")
        name = f"[{name}](#{anchors[inner.__name__]})"
    choices = CHOICES.get((table, key))
    takes = _either(choices) if choices else _takes(field.annotation, field.metadata)
    if not stated:
        return name, takes, _default(table, key, field), meaning
    if field.default not in BLANK:
        raise ValueError(f"{table.__name__}.{key}: the schema already gives its default")
    default = stated[0].removeprefix("Default: ").replace("Required", "required")
    return name, takes, default.removesuffix("."), meaning


def _default(table, key, field):
    if isinstance(field.default, Table):
        return "its keys' defaults"
    if not field.is_required():
        return "none" if field.default in BLANK else f"`{_toml(field.default)}`"
    if key in _supplied(table, "timer"):
        return "required with a belt"
    return "required, except for files" if key in _supplied(table, "file") else "required"


def _takes(kind, notes=()):
    origin, args = get_origin(kind), get_args(kind)
    if origin is Annotated:
        return _takes(args[0], [*args[1:], *notes])
    if origin in (Union, UnionType):
        return "; or ".join(_takes(each, notes) for each in args if each is not NoneType)
    notes = [n for note in notes for n in (note.metadata if type(note) is FieldInfo else [note])]
    checks = [note.func.__name__ for note in notes if isinstance(note, AfterValidator)]
    bounds = {
        name: getattr(note, name)
        for note in notes
        for name in ("ge", "gt", "le", "lt", "min_length", "max_length")
        if hasattr(note, name)
    }
    if origin is Literal:
        text = _either(args)
    elif origin is list:
        text = f"list of {_count(bounds)}{_plural(_takes(args[0]))}"
    elif origin is dict and args[1] is Any:
        text = "table"
    elif origin is dict:
        text = f"table of {_count(bounds)}pairs: {_takes(args[0])} = {_takes(args[1])}"
    else:
        text = "table" if issubclass(kind, Table) else PLAIN[kind] + _span(bounds)
    for check in checks:
        text = VALIDATED[check].format(text)
    return text


def _count(bounds):
    least, most = bounds.get("min_length"), bounds.get("max_length")
    if least and most:
        return f"{least} " if least == most else f"{least} to {most:,} "
    return f"up to {most:,} " if most else f"{least} or more " if least else ""


def _plural(text):
    return re.sub(r"^(whole )?\w+", r"\g<0>s", text)


def _span(bounds):
    shown = {name: _number(value, ",") for name, value in bounds.items()}
    if shown.keys() == {"ge", "le"}:
        return f" from {shown['ge']} to {shown['le']}"
    words = {"ge": "from", "gt": "above", "le": "up to", "lt": "below"}
    return ",".join(f" {word} {shown[name]}" for name, word in words.items() if name in shown)


def _number(value, separator=""):
    text = f"{value:{separator}.9g}"
    return re.sub(r"e\+?(-?)0?", r"e\1", text)


def _either(choices):
    *rest, last = (f"`{_toml(each)}`" for each in choices)
    return f"{', '.join(rest)} or {last}" if rest else last


def _toml(value):
    if isinstance(value, list):
        return f"[{', '.join(map(_toml, value))}]"
    if isinstance(value, dict):
        return f"{{ {', '.join(f'{key} = {_toml(each)}' for key, each in value.items())} }}"
    return _number(value) if isinstance(value, float) else json.dumps(value)


def _at_a_bench(trigger):
    """What the reader gives each table that a file with `[bench]` may hold."""
    whole = bench.completed({k: [{}] for k in station.STATION_TABLES}, bench.Bench(trigger=trigger))
    stations = {f"[[{key}]]": whole[key][0] for key in station.STATION_TABLES}
    return whole, {"[items]": whole["items"], **stations}


def _supplied(table, trigger):
    """The keys of `table` that a file with `[bench]` need not give."""
    whole, tables = _at_a_bench(trigger)
    if table is station.StationFile:
        return whole.keys() - set(station.STATION_TABLES)
    for heading, given in tables.items():
        field = station.StationFile.model_fields[heading.strip("[]")]
        if issubclass(next(_tables_in(field.annotation)), table):
            return given.keys()
    return ()


def _bench_rows():
    def listed(given, known=()):
        return ", ".join(f"`{k} = {_toml(v)}`" for k, v in given.items() if k not in known)

    always, files = _at_a_bench("timer")[1], _at_a_bench("file")[1]
    return [
        ("At a bench", "Defaults", 'And for files, with `trigger = "file"`'),
        *((f"`{k}`", listed(given), listed(files[k], given)) for k, given in always.items()),
        (", ".join(f"`{key}`" for key in bench.BELT_TABLES), "refused", ""),
    ]
