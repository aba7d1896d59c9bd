"""Changes an input a little: its bytes, its words, or the values that it encodes."""

import io
import json
import re
import tomllib
import zipfile
from contextlib import suppress

import msgspec

STRETCHED_BYTES = 100_000
NUMBERS = [0, 1, -1, 2, 255, 256, 1023, 1024, 65535, 2**31, 2**32, 2**63, 2**64 - 1, -(2**63)]
NUMBERS += [0.0, 0.5, -0.5, 1e-9, 1e-300, 5e-324, 1e15, 1e39, 1e308, -1e308]
NUMBERS += [float("nan"), float("inf")]
VALUES = [*NUMBERS, None, True, "", " ", "\0", "x" * 300, "../..", "煤", [], {}, [[]], {"": 0}]
WORDS = [
    *(repr(number).encode() for number in NUMBERS),
    *(mark.encode() for mark in "\n\r\t\0\x1a ,;|.:=\"'#%-+<({[]})\\\ufeff\u2212²٣\u2028\x85"),
    *(b"1e999", b"1,5", b"1.234", b"9" * 5000, b"0x" + b"f" * 5000, b"[" * 1500, b"\xff"),
]
NESTED_JSON, NESTED_MSGPACK = b'{"x":' + b"[" * 5000, b"\x81\xa1x" + b"\x91" * 5000
_WORD = re.compile(rb"[\w.]+|[\x80-\xff]+|.", re.DOTALL)


def of_bytes(data, dice):
    at, size = dice.randrange(len(data) + 1), dice.choice([1, 1, 2, 4, 8])
    other, whole = dice.randrange(len(data) + 1), dice.choice(NUMBERS[:14]) % 256**size
    new, replaced = dice.choice(
        [
            (bytes(byte ^ 1 << dice.randrange(8) for byte in data[at : at + 1]), 1),
            (whole.to_bytes(size, dice.choice(["little", "big"])), size),
            (dice.randbytes(size), size),
            (dice.randbytes(size), 0),
            (data[other : other + 4 * size], 0),
            (b"", size),
            (b"", len(data) * (size == 8)),
        ]
    )
    return data[:at] + new + data[at + replaced :]


def of_text(data, dice):
    """Drops, doubles, moves or replaces a word or a line."""
    by_line = dice.random() < 0.25
    if not (parts := data.splitlines(True) if by_line else _WORD.findall(data)):
        return dice.choice(WORDS)
    own, odd = parts[at := dice.randrange(len(parts))], dice.choice(WORDS)
    parts[at] = dice.choice([b"", own * 2, dice.choice(parts), odd, own + odd, of_bytes(own, dice)])
    return b"".join(parts)


def stretched(data, dice):
    """A few bytes over and over: where time or memory grows with the square of a length."""
    at = dice.randrange(len(data) + 1)
    piece = data[at : at + dice.choice([1, 1, 2, 3, 8])] or b" "
    piece = dice.choice([piece, piece, piece, dice.choice(WORDS)])
    return data[:at] + piece * (STRETCHED_BYTES // len(piece)) + data[at:]


def change(tree, dice, schema=None):
    """In place, one value at any depth. By a JSON `schema`, it also sets keys that are left out."""
    places = list(_places(tree))
    parent, key = dice.choice(places)
    own, (other, other_key), way = parent[key], dice.choice(places), dice.random()
    if schema and way < 0.4:
        _set_by_schema(parent if isinstance(parent, dict) else tree, dice, schema)
    elif way > 0.92:
        del parent[key]
    elif way > 0.85 and isinstance(parent, list):
        parent.insert(key, own)
    elif way > 0.7 and not isinstance(other[other_key], dict | list):
        parent[key] = other[other_key]
    elif type(own) in (int, float) and way > 0.1:
        near = own + 1, own - 1, -own, own * 2, own * 1000, own // 2
        parent[key] = dice.choice([*near, *near, *NUMBERS])
    else:
        parent[key] = dice.choice(VALUES)


def _places(node):
    keys = node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ()
    for key in keys:
        yield node, key
        yield from _places(node[key])


def _set_by_schema(table, dice, schema):
    kinds = [each["properties"] for each in (schema, *schema["$defs"].values())]
    keys = dice.choice([each for each in kinds if table.keys() <= each.keys()] or kinds)
    about = keys[key := dice.choice(sorted(keys))]
    about = about.get("anyOf", [about])[0]
    edges = [about[edge] for edge in ("minimum", "maximum") if edge in about]
    edges += [5e-324, 1e-9] * ("exclusiveMinimum" in about)
    table[key] = dice.choice(about.get("enum") or edges or [True, {}, [], "end", 1])


def _through(decode, encode, otherwise, nested, schema=None):
    def mutate(data, dice):
        if dice.random() < 0.02:
            return nested
        with suppress(ValueError, TypeError, LookupError, ArithmeticError, RecursionError):
            if dice.random() < 0.85:
                change(tree := decode(data), dice, schema)
                return encode(tree)
        return otherwise(data, dice)

    return mutate


of_json = _through(json.loads, lambda tree: json.dumps(tree).encode(), of_text, NESTED_JSON)
of_msgpack = _through(msgspec.msgpack.decode, msgspec.msgpack.encode, of_bytes, NESTED_MSGPACK)


def of_toml(kind):
    def encode(tree):
        return "".join(f"{pair}\n" for pair in _pairs(tree)).encode()

    schema = kind.model_json_schema()
    return _through(
        lambda data: tomllib.loads(data.decode()), encode, of_text, b"x = " + b"[" * 5000, schema
    )


def _pairs(table):
    return [f"{_inline(key)} = {_inline(value)}" for key, value in table.items()]


def _inline(value):
    if isinstance(value, dict):
        return f"{{{', '.join(_pairs(value))}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_inline, value))}]"
    return repr(value) if isinstance(value, float) else json.dumps(value)


def of_lines(mutate_line):
    def mutate(data, dice):
        lines = data.split(b"\n")
        at = dice.randrange(max(len(lines) - 1, 1))
        lines[at] = mutate_line(lines[at], dice)
        return b"\n".join(lines) if dice.random() < 0.9 else of_text(data, dice)

    return mutate


def zipped(members):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content)
    return file.getvalue()


def unzipped(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def of_zip(data, dice):
    """Mostly one member, under a checksum that holds."""
    with suppress(Exception):  # an input that is no archive any more
        if dice.random() < 0.7:
            name = dice.choice(sorted(members := unzipped(data)))
            mutate = dice.choice([of_text, of_bytes])
            return zipped(members | {name: mutate(members[name], dice)})
    return of_bytes(data, dice)
