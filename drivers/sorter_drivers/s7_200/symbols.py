"""Gives each name in the program's memory table an address."""

import re
from typing import NamedTuple

from sorter_drivers.s7_200.stl.operands import WIDTHS


class Symbol(NamedTuple):
    address: str
    comment: str
    byte: int = 0
    size: int = 0  # in bytes; 0 for a bit or a terminal


def allocate(table: str) -> dict[str, Symbol]:
    """Each line is `@ byte`, `Name type | comment` or `Name = Other part | comment`.

    A type is X for a bit, B, W, D, or B and a length. A part is B, W or D and a byte offset, or X
    and a bit's significance. `End` names the first byte after them all.
    """
    symbols: dict[str, Symbol] = {}
    byte = bit = 0
    for line in filter(str.strip, table.splitlines()):
        declaration, _, comment = line.partition(" | ")
        name, *kind = declaration.split()
        if kind[0] == "=":
            symbols[name] = _part(symbols[kind[1]], kind[2], comment)
        elif kind == ["X"]:
            symbols[name] = Symbol(f"V{byte}.{bit}", comment, byte)
            byte, bit = divmod(8 * byte + bit + 1, 8)
        elif name == "@":
            byte, bit = int(kind[0]), 0
        else:
            byte, bit, size = byte + bool(bit), 0, int(kind[0][1:] or WIDTHS[kind[0]])
            symbols[name] = Symbol(f"V{kind[0][0]}{byte}", comment, byte, size)
            byte += size
    byte += bool(bit)
    return symbols | {"End": Symbol(f"VB{byte}", "", byte)}


def resolve(operand: str, symbols: dict[str, Symbol]) -> str:
    """`Name`, `*Name`, `&Name`, or `Name.B` for its first byte. Anything else stays as it is."""
    found = re.fullmatch(r"([*&]?)(\w+)(?:\.([BWD]))?", operand)
    if not found or (symbol := symbols.get(found[2])) is None:
        return operand
    if width := "B" if found[1] == "&" else found[3]:
        return f"{found[1]}V{width}{symbol.byte}"
    return found[1] + symbol.address


def _part(whole: Symbol, part: str, comment: str) -> Symbol:
    width, number = part[0], int(part[1:])
    if width == "X":  # the high byte comes first
        byte = whole.byte + whole.size - 1 - number // 8
        return Symbol(f"V{byte}.{number % 8}", comment, byte)
    return Symbol(f"V{width}{whole.byte + number}", comment, whole.byte + number, WIDTHS[width])
