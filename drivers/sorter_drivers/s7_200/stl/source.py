"""Turns .awl text into a Program, or lists everything that is wrong with it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from types import MappingProxyType

from sorter.config.cpus import CpuModel
from sorter.core.errors import BadInputError
from sorter_drivers.s7_200.stl.checks import check_blocks, size_bytes
from sorter_drivers.s7_200.stl.instructions import LIBRARY, forms, is_lacked
from sorter_drivers.s7_200.stl.operands import LACKED, Kind, RefusedError, read_operand
from sorter_drivers.s7_200.stl.program import MAIN, Block, Instruction, Operand, Place, Program

# Several times what the largest CPU holds, with generous comments.
MAX_CHARACTERS = 1_000_000
MOST_MISTAKES = 30
MAX_FILES = 257  # the main block, 128 subroutines and 128 interrupt routines

_KEYWORDS = {"ORGANIZATION_BLOCK": "OB", "SUBROUTINE_BLOCK": "SBR", "INTERRUPT_BLOCK": "INT"}
_HEADER = re.compile(r"([A-Z_]\w{0,22}) ?: ?(OB|SBR|INT)(0|[1-9]\d{0,2})")
# Quoted characters may be a comma or a slash.
_CODE = re.compile(r"(?:'[^']{1,4}'|[^/]|/(?!/))*")
_OPERAND = re.compile(r"(?:^|,)((?:'[^']{1,4}'|[^,])*)")


@dataclass
class _Draft:
    """A block whose instructions are still text, because they may name blocks not yet seen."""

    keyword: str
    place: Place
    name: str = ""
    address: str = ""
    begun: bool = False
    networks: list[list[Place]] = field(default_factory=list)


def parse(texts: Mapping[str, str], model: CpuModel) -> Program:
    """Read a program from files' names and texts: one file, or one for each block."""
    if not 0 < len(texts) <= MAX_FILES or sum(map(len, texts.values())) > MAX_CHARACTERS:
        raise BadInputError(
            f"{next(iter(texts), 'no file')}: a program is 1 to {MAX_FILES} files "
            f"of at most {MAX_CHARACTERS:,} characters in all"
        )
    return _parse(tuple(texts.items()), model)


@lru_cache(maxsize=32)
def _parse(texts: tuple[tuple[str, str], ...], model: CpuModel) -> Program:
    mistakes: list[str] = []
    drafts = [draft for file, text in texts for draft in _drafts(file, text, mistakes)]
    targets = _targets(drafts, model, mistakes)
    blocks, flawed = {}, set()
    for draft in drafts:
        networks = []
        for lines in draft.networks:
            network = []
            for place in lines:
                try:
                    network.append(_instruction(place, targets, model))
                except RefusedError as why:
                    mistakes.append(place.say(str(why)))
            if len(network) < len(lines):  # so that the gap is not reported as a second mistake
                flawed.update(lines)
            if network:
                networks.append(tuple(network))
        if draft.address:
            blocks[draft.address] = Block(draft.address, draft.place, tuple(networks))
    if MAIN not in blocks:
        mistakes.append(f"{texts[0][0]}:1: ORGANIZATION_BLOCK MAIN:OB1: this block is missing")
    mistakes += check_blocks(blocks, model, flawed)
    if mistakes:
        unique = list(dict.fromkeys(mistakes))
        more = [f"and {len(unique) - MOST_MISTAKES} more"] * (len(unique) > MOST_MISTAKES)
        raise BadInputError(*unique[:MOST_MISTAKES], *more)
    library = any(each.name in LIBRARY for block in blocks.values() for each in block)
    size = size_bytes(blocks) + library * model.library_program_bytes
    if size > model.program_bytes:
        sizes = f"about {size} bytes; CPU {model.name} has {model.program_bytes}"
        raise BadInputError(blocks[MAIN].place.say(f"the program takes {sizes}"))
    return Program(model, MappingProxyType(blocks), size, library)


def _drafts(file: str, text: str, mistakes: list[str]) -> list[_Draft]:
    drafts: list[_Draft] = []
    draft = None
    for number, line in enumerate(text.replace("\r\n", "\n").split("\n"), 1):
        code = _CODE.findall(line)[0].strip(" \t")
        if re.search(r"[^\t -~]", code) and not code.upper().startswith("TITLE="):
            why = "outside comments, only ASCII reads the same in every Windows code page"
            mistakes.append(Place(file, number, line).say(why))
        if not code.strip():  # a form feed, say, which was refused above
            continue
        place = Place(file, number, code)
        word, _, rest = " ".join(code.upper().split()).partition(" ")
        why = ""
        if word in _KEYWORDS:
            if draft:
                why = f"END_{draft.keyword} must come first"
            draft = _Draft(word, place)
            drafts.append(draft)
            if (header := _HEADER.fullmatch(rest)) and header[2] == _KEYWORDS[word]:
                draft.name, draft.address = header[1], header[2] + header[3]
            else:
                why = f"write it as {word} name:{_KEYWORDS[word]}1, with a name of 1 to 23 letters"
        elif draft is None:
            why = "this is outside any block"
        elif word.removeprefix("END_") in _KEYWORDS:
            if word != f"END_{draft.keyword}" or rest or not draft.begun:
                why = f"the block needs BEGIN, and then END_{draft.keyword}"
            draft = None
        else:
            why = _add_line(draft, place, word, rest)
        if why:
            mistakes.append(place.say(why))
    if draft:
        mistakes.append(draft.place.say(f"END_{draft.keyword} is missing"))
    return drafts


def _add_line(draft: _Draft, place: Place, word: str, rest: str) -> str:
    """Returns what is wrong with the line, if anything."""
    if word == "NETWORK":
        begun, draft.begun = draft.begun, True
        draft.networks.append([])
        if not rest.isdigit():
            return "write it as Network 1, with any title after //"
        return "" if begun else "BEGIN must come first"
    if not draft.begun:
        if word.startswith("VAR"):
            return f"{LACKED} parameters and named local variables"
        draft.begun = word == "BEGIN" and not rest
        return "" if draft.begun or word.startswith("TITLE=") else "BEGIN must come first"
    if not draft.networks:
        draft.networks.append([place])
        return "Network 1 must come first"
    draft.networks[-1].append(place)
    return ""


def _targets(drafts: list[_Draft], model: CpuModel, mistakes: list[str]) -> dict[str, Operand]:
    """Blocks by address and by name."""
    targets: dict[str, Operand] = {}
    last_subroutine = 127 if model.smart or model.name == "226" else 63
    numbers = {"OB": range(1, 2), "SBR": range(last_subroutine + 1), "INT": range(128)}
    for draft in drafts:
        if not draft.address:
            continue
        area = _KEYWORDS[draft.keyword]
        target = Operand(area, int(draft.address.removeprefix(area)))
        if target.at not in numbers[area]:
            mistakes.append(draft.place.say(f"the last is {area}{numbers[area][-1]}"))
        if draft.address in targets or draft.name in targets or draft.name in LIBRARY:
            mistakes.append(draft.place.say("another block has this name or number"))
        targets[draft.address] = targets[draft.name] = target
    return targets


def _instruction(place: Place, targets: Mapping[str, Operand], model: CpuModel) -> Instruction:
    word, *rest = place.text.split(maxsplit=1)
    name = word.upper()
    texts = [text.strip() for text in _OPERAND.findall(rest[0])] if rest else []
    if name in LIBRARY:
        raise RefusedError(f"write it as CALL {name}, with its parameters")
    if name == "CALL" and texts and texts[0].upper() in LIBRARY:
        name = texts.pop(0).upper()
    form = forms(model.smart).get(name)
    if form is None:
        if name in LIBRARY:
            raise RefusedError(f"CPU {model.name} has no Ethernet port")
        raise RefusedError(f"{LACKED} {name}" if is_lacked(name) else "no such instruction")
    if len(texts) != len(form.kinds):
        raise RefusedError(f"{name} takes {len(form.kinds)} operands, not {len(texts)}")
    operands: list[Operand] = []
    count = 1
    # Backwards, because the last operand says how far the others reach.
    for text, kind in zip(reversed(texts), reversed(form.kinds), strict=True):
        try:
            operand = _target(text, kind, targets) or read_operand(text, kind, model, count)
        except RefusedError as why:
            raise RefusedError(f"{ascii(text[:40])[1:-1] or 'an empty operand'}: {why}") from None
        if not operands and operand.area == "K":
            count = max(abs(operand.at), 1)
        operands.insert(0, operand)
    return Instruction(name, tuple(operands), place)


def _target(text: str, kind: Kind, targets: Mapping[str, Operand]) -> Operand | None:
    if kind.areas not in ("SBR", "INT"):
        return None
    target = targets.get(text.upper())
    if target is None or target.area != kind.areas:
        raise RefusedError(f"must be {kind.wanted} of this program")
    return target
