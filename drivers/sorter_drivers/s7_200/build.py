"""Makes the program, or a mailbox's rungs, for one station file."""

import math
from typing import NamedTuple

from sorter.config.cpus import CpuModel
from sorter.config.geometry import line_of
from sorter.config.station import FRAME_LINK, OTHER_CPU, StationFile
from sorter.core import signals
from sorter.core.errors import Slip
from sorter.core.events import PlcFlag
from sorter.core.line import MAILBOX_SLOTS, SPEED_MS, Line
from sorter.core.signals import Kind, Signal
from sorter.core.units import MS
from sorter.plc import registers
from sorter.plc.geometry import Geometry
from sorter.plc.jets import CHUTE_EDGES, TRIGGER_MS
from sorter.plc.mailbox import hold_ms
from sorter.plc.mailbox_talk import ANSWER_START, TRIGGER_START
from sorter.plc.registers import Notice, StreamKind, word
from sorter.plc.stream import capacity
from sorter_drivers.s7_200.listing import Block, blocks_of, rendered
from sorter_drivers.s7_200.stl.system_block import SystemBlock
from sorter_drivers.s7_200.symbols import Symbol, allocate
from sorter_drivers.s7_200.terminals import filters_us, name_of, points, terminal_slips

FIRST_BYTE = 500  # all V memory below this is the plant's
FIRST_BLOCK = 10  # the library takes the lowest free numbers for its own
MAILBOX_BYTE = 4000
MAILBOX_BLOCK = 50  # the first block number, clear of those that a plant's program has
SLOT_BYTES, EYE_BYTES, CLEARED_WORDS = 10, 25, 64
LEAST_STREAM_WORDS = 400
PARTS = ("scan", "tick", "eye", "lane", "queue", "link")
PARITIES = ("none", "odd", "even")  # by the library's numbers
FREEPORT_BAUDS = {38400: 0, 19200: 1, 9600: 2, 115200: 6, 57600: 7}


class UnfitError(Exception):
    def __init__(self, *slips: Slip) -> None:
        self.slips = slips


class Build(NamedTuple):
    model: CpuModel
    blocks: list[Block]
    symbols: dict[str, Symbol]
    points: dict[Signal, str]
    settings: SystemBlock

    @property
    def text(self) -> str:
        return "".join(block.text for block in self.blocks)


def build(station: StationFile) -> Build:
    plc, line = station.plc, line_of(station)
    if plc.model is None:
        raise UnfitError(("plc.cpu", OTHER_CPU, "the program is for an S7-200; name its CPU"))
    values: dict[str, object] = {
        **vars(registers),
        "name": ascii(station.name)[1:-1],
        "model": plc.model,
        "plc": plc,
        "jets": [*range(1, len(line.jets) + 1)],
    }
    if plc.program == "mailbox":
        return _mailbox(station, line, plc.model, values)
    if slips := [*terminal_slips(line, plc.model)]:
        raise UnfitError(*slips)
    values |= _shape(line) | _sizes(station, line, plc.model)
    values |= {"serial": plc.serial, "parity": PARITIES.index(plc.parity)}
    symbols, library_at = _memory(station, line, plc.model, values)
    wired = points(line)
    for signal, point in wired.items():
        symbols[name_of(signal, line.lanes)] = Symbol(point, signals.MEANINGS[signal.kind])
    blocks = blocks_of(
        rendered([f"program/{part}" for part in PARTS], values), symbols, FIRST_BLOCK
    )
    settings = SystemBlock(filters_us(line, plc.model), library_at)
    return Build(plc.model, blocks, symbols, wired, settings)


def _shape(line: Line) -> dict[str, object]:
    """What the templates choose their rungs by."""
    plant, lanes, wired = line.plant, line.lanes, signals.inputs(line)

    def named(kind: Kind, lane: int, exit_: int = 0) -> str:
        return name_of(Signal(kind, lane - 1, exit_), lanes)

    def eyes_of(lane: int) -> list[str]:
        return [
            named(k, lane) for k in (Kind.EYE, Kind.SECOND_EYE)[: 1 + bool(plant.second_eye_mm)]
        ]

    return {
        "lanes": lanes,
        "slots": line.slots,
        "failsafe": line.failsafe_exit,
        "counting": line.counting,
        "estimated": line.estimated,
        "channels": [*range(not plant.trigger_mm, len(line.jets) + 1)],  # 0 is the trigger
        "following": [n for n, jet in enumerate(line.jets, 1) if jet.pulse_percent],
        "confirmed": plant.chute_eyes,
        "bins": plant.bin_switches,
        "air_switch": plant.air_switch,
        "covers": ["Shutter"] * plant.shutter + ["Tile"] * plant.tile,
        "second_eye": bool(plant.second_eye_mm),
        "built": Geometry.of(line).words(),
        "eyes": [eye for lane in range(1, lanes + 1) for eye in eyes_of(lane)],
        "chutes": [name_of(signal, lanes) for signal in wired if signal.kind is Kind.CHUTE_EYE],
        "wired": [name_of(signal, lanes) for signal in wired],
        "eyes_of": eyes_of,
        "valve": lambda lane, jet: named(Kind.VALVE if jet else Kind.TRIGGER, lane, jet),
        "chute": lambda lane, jet: named(Kind.CHUTE_EYE, lane, jet),
        "notice_word": lambda name: f"16#{word(StreamKind.NOTICE, Notice[name], 0):04X}",
        "fired_word": lambda jet: f"16#{word(StreamKind.FIRED, jet, 0):04X}",
        "PlcFlag": PlcFlag,
        "SPEED_MS": SPEED_MS,
        "TRIGGER_MS": TRIGGER_MS,
        "CHUTE_EDGES": CHUTE_EDGES,
    }


def _queue(station: StationFile, line: Line) -> int:
    """Its length follows only from what the program is made for, so that distances can change."""
    plant, scan_ms = line.plant, line.timing.scan_ms
    entries = 1 + any(jet.pulse_percent for jet in line.jets) + bool(plant.trigger_mm)
    queued_mm = line.horizon_mm + line.travel_mm((plant.confirm_ms[1] + scan_ms) * MS)
    each_lane = line.slots // 2 + 4
    items = station.items.rate_per_s * queued_mm / line.max_speed
    if items > (room := each_lane * math.ceil(line.lanes / 4)):
        why = (
            f"{items:.0f} blasts would wait in the program's queue, and these slots give it {room}"
        )
        raise UnfitError(("plc.slots", station.plc.slots, why))
    return entries * room


def _sizes(station: StationFile, line: Line, model: CpuModel) -> dict[str, object]:
    plant = line.plant
    channels = len(line.jets) + bool(plant.trigger_mm)
    narrow = line.lanes == 1 and len(line.jets) < 7  # the interrupt then needs a move, not a block
    return {
        "first_byte": FIRST_BYTE,
        "register": lambda number: FIRST_BYTE + 2 + 2 * number,
        "queue": _queue(station, line),
        "narrow": narrow,
        "jet_bit": lambda jet: f"MOVB 16#{1 << jet:02X}" if narrow else f"MOVW 16#{1 << jet:04X}",
        "entry_bytes": 8 - 2 * narrow + 2 * (line.lanes > 1) + 4 * bool(plant.chute_eyes),
        "edges": 48 if model.smart else 128,  # an eye can change once a millisecond
        "lane_bytes": 30 + 4 * bool(plant.second_eye_mm) + 8 * channels + (channels + 9) // 8,
        "SLOT_BYTES": SLOT_BYTES,
        "EYE_BYTES": EYE_BYTES,
        "CLEARED_WORDS": CLEARED_WORDS,
    }


def _memory(
    station: StationFile, line: Line, model: CpuModel, values: dict[str, object]
) -> tuple[dict[str, Symbol], int]:
    """The symbols, and where the library's memory begins. The stream takes what room is left."""

    def laid_out(stream_words: int) -> tuple[dict[str, Symbol], int]:
        values["stream_words"] = stream_words
        symbols = allocate(rendered(["program/memory"], values))
        return symbols, symbols["End"].byte + 2 * CLEARED_WORDS

    wanted = capacity(line.lanes, line.slots)
    needed = laid_out(wanted)[1] + model.library_v_bytes
    words = wanted - math.ceil(max(needed - model.v_bytes, 0) / 2)
    if words < min(wanted, LEAST_STREAM_WORDS):
        least = needed - 2 * max(wanted - LEAST_STREAM_WORDS, 0)
        why = f"the program needs {least} bytes of V memory; CPU {model.name} has {model.v_bytes}"
        raise UnfitError(("plc.slots", station.plc.slots, why))
    return laid_out(words)


def _mailbox(station: StationFile, line: Line, model: CpuModel, values: dict[str, object]) -> Build:
    plc, mailbox = station.plc, station.mailbox
    for key in ("number_register", "answer_register"):
        if (register := getattr(mailbox, key) or 0) >= MAILBOX_BYTE // 2 - 1:
            why = f"the rungs take register n to be VW(2n), and use VB{MAILBOX_BYTE} and up"
            raise UnfitError((f"mailbox.{key}", register, why))
    parity = {"none": 0, "even": 1, "odd": 3}[plc.parity]
    values |= {
        "mailbox": mailbox,
        "numbered": mailbox.trigger == "number",
        "registers": plc.link != FRAME_LINK,
        "first_byte": MAILBOX_BYTE,
        "freeport": parity << 6 | FREEPORT_BAUDS[plc.baud] << 2 | 1,
        "hold_ms": hold_ms(line),
        "MAILBOX_SLOTS": MAILBOX_SLOTS,
        "ANSWER_START": ANSWER_START,
        "TRIGGER_START": TRIGGER_START,
    }
    symbols = allocate(rendered(["mailbox/memory"], values))
    blocks = blocks_of(rendered(["mailbox/rungs"], values), symbols, MAILBOX_BLOCK)
    return Build(model, blocks, symbols, {}, SystemBlock())
