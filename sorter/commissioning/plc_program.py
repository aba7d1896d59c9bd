"""Writes the PLC's half of a line."""

from pathlib import Path

from sorter.config import plugins
from sorter.config.geometry import line_of
from sorter.config.limits import impossibilities
from sorter.config.presets import locate
from sorter.config.station import StationFile
from sorter.config.station_reader import read_station
from sorter.core import signals
from sorter.core.errors import BadInputError
from sorter.core.signals import Kind, Signal
from sorter.plc.soft_inputs import on_module
from sorter.sensing.csv_text import csv_bytes


def write_program(config: str, folder: Path) -> list[Path]:
    """Needs no models, which come later than the PLC. Replaces no file that differs."""
    path = locate(config)
    station = read_station(path)
    if station.bench:
        raise BadInputError(f"{path}: a bench has no PLC")
    if problems := impossibilities(path, station, {}):
        raise BadInputError(*problems)
    files = (
        _module_files(station)
        if station.soft_plc
        else plugins.load("programs", "s7-200")(path, station)
    )
    wanted = {folder / name: content for name, content in files.items()}
    try:
        there = {*folder.glob("blocks/*.awl"), *filter(Path.exists, wanted)}
        if other := sorted(each for each in there if each.read_bytes() != wanted.get(each)):
            raise BadInputError(
                f"{other[0]}: differs from what would be written, and may hold your own rungs. "
                "Nothing was written; choose an empty folder"
            )
        for each, content in wanted.items():
            each.parent.mkdir(parents=True, exist_ok=True)
            each.write_bytes(content)
    except OSError as error:
        raise BadInputError(f"{folder}: cannot write there: {error.strerror}") from None
    return list(wanted)


def _module_files(station: StationFile) -> dict[str, bytes]:
    """A soft PLC needs no program, only its I/O module wired."""
    line, soft = line_of(station), station.soft_plc
    assert soft
    kinds = (
        ("input", soft.first_input, on_module(line, bool(soft.eyes))),
        ("coil", soft.first_coil, signals.outputs(line)),
    )
    rows = [
        (f"{kind} {number}", signals.described(line, signal))
        for kind, first, wired in kinds
        for number, signal in enumerate(wired, first)
    ]
    meanings = [signals.described(line, Signal(Kind.EYE, lane)) for lane in range(len(soft.eyes))]
    for wired, meaning in zip(soft.pc_inputs.values(), [*meanings, "Encoder"], strict=False):
        options = ", ".join(f"{key} {value}" for key, value in wired.options.items())
        rows.append((f"none; on the PC by {wired.driver}: {options}", meaning))
    return {"wiring.csv": csv_bytes(("Modbus address", "Wired to"), rows)}
