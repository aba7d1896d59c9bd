"""What an engineer writes: station files, recipes and PLC programs."""

import functools
import json
import math
from itertools import pairwise
from types import SimpleNamespace
from unittest import mock

import msgspec

from sorter.config import plugins
from sorter.config.cpus import CPUS
from sorter.config.geometry import line_of
from sorter.config.limits import impossibilities
from sorter.config.presets import PRESETS
from sorter.config.recipe import Recipe, read_recipe
from sorter.config.secrecy import Scrubber, masked, secrets_of
from sorter.config.station import StationFile
from sorter.config.station_reader import read_station
from sorter.config.writing import as_toml
from sorter.core.errors import BadInputError
from sorter.core.line import Line
from sorter.core.rules import Plan
from sorter.daemon.drivers import driver_slips
from sorter.daemon.mqtt.credentials import password_of
from sorter.daemon.specs import device_specs
from sorter.inference.binding import bind
from sorter.plc.geometry import Geometry
from sorter_drivers.s7_200.stl.source import parse
from tests.drivers.stl.bench import EVERY_MS, awl
from tests.fuzz.mutation import of_toml
from tests.fuzz.target import saved, target, texts
from tests.lines import EXAMPLES, preset

PRODUCTS = "plums", "coal", "macerals"
_entry_points = functools.cache(plugins.entry_points)  # each look takes longer than all the rest


def _uncommented(paths):
    lines = (path.read_bytes().splitlines(True) for path in paths)
    return [b"".join(line for line in each if not line.startswith(b"#")) for each in lines]


def _stations():
    examples = (EXAMPLES / f"{name}.toml" for name in ("mailbox", "soft-plc", "bench"))
    return _uncommented([*sorted(PRESETS.glob("*/station.toml")), *examples])


@target(
    "sorter.config.toml_file sorter.config.station_reader sorter.config.wiring "
    "sorter.config.limits",
    _stations,
    of_toml(StationFile),
)
def station_file(data, folder):
    """A line that passes must also fit the PLC's registers. No device or link is opened."""
    with mock.patch.object(plugins, "entry_points", _entry_points):
        station = read_station(path := saved(folder, "station.toml", data))
        problems = impossibilities(path, station, dict.fromkeys(station.stations, 1.0))
        if problems := [*problems, *map(str, driver_slips(station))]:
            raise BadInputError(*problems)
    again = read_station(saved(folder, "again.toml", as_toml(station).encode()))
    assert again == station or "nan" in repr(station)  # as a driver's options may hold
    line = line_of(station)
    assert msgspec.json.decode(msgspec.json.encode(line), type=Line) == line  # so all is finite
    if not station.bench and station.plc.program == "sorter":
        assert all(0 <= word <= 0xFFFF for word in Geometry.of(line).words())
    for sensor in station.stations.values():
        if not isinstance(getattr(sensor, "wavelengths", None), str):  # a file that is not here
            assert device_specs(path, line, sensor, folder)


def _recipes():
    for name in PRODUCTS:
        preset(name)  # opened now, and not within an input's time
    return _uncommented(PRESETS / name / "recipe.toml" for name in PRODUCTS)


@target("sorter.config.recipe sorter.inference.binding", _recipes, of_toml(Recipe))
def recipe(data, folder):
    read = read_recipe(path := saved(folder, "recipe.toml", data))
    assert read_recipe(saved(folder, "again.toml", as_toml(read).encode())) == read
    setup = max(map(preset, PRODUCTS), key=lambda each: len(each.models.keys() & read.models))
    if not read.models.keys() <= setup.models.keys():
        raise BadInputError("it names a model that is not open")
    plan = bind(path, read, setup.station, {name: setup.models[name] for name in read.models})
    assert msgspec.json.decode(msgspec.json.encode(plan), type=Plan) == plan
    assert all(0 <= grade.exit < len(setup.station.exit_names) for grade in plan.grades)
    for rule in plan.rules:
        assert all(low < high for low, high in pairwise([-math.inf, *rule.edges, math.inf]))
        assert bool(rule.classes) != (len(rule.bands) == len(rule.edges) + 1)
        assert {*rule.bands, *rule.classes.values()} <= set(range(len(plan.grades)))


@target(
    "sorter_drivers.s7_200.stl.source sorter_drivers.s7_200.stl.operands "
    "sorter_drivers.s7_200.stl.checks",
    texts(
        awl(
            f"{EVERY_MS} | LD I0.0; LPS; AN M0.1; = Q0.0; LPP; EU; CALL SBR0 | LBL 1"
            " | LD V1.0; LD V1.1; OLD; TON T37, +10; JMP 1",
            SBR0="LD SM0.0; MOVD &VB10, AC1; MOVW *AC1, VW2; MOVB ',', VB0; BMB VB0, VB20, 4"
            " | LDW>= VW2, 16#FF; FOR VW4, 1, 2#11 | NEXT | LD M0.0; CRET",
            INT0="LD SM0.0; MOVD HC0, VD8; S Q0.1, 2 // a remark",
        )
    ),
)
def stl_source(data, folder):
    for cpu in CPUS["224"], next(each for each in CPUS.values() if each.smart):
        program = parse({"main.awl": data.decode("cp1252", "replace")}, cpu)
        assert "OB1" in program.blocks and program.size_bytes <= cpu.program_bytes
        operands = [operand for instruction in program for operand in instruction.operands]
        assert all(each.end <= cpu.v_bytes for each in operands if each.area == "V")
        assert all(each.block in program.blocks for each in operands if each.area in ("SBR", "INT"))


@target("sorter.daemon.mqtt.credentials", texts("\ufeff a secret \r\n\r\n"))
def password_file(data, folder):
    found = password_of(SimpleNamespace(password_file=str(saved(folder, "password", data))))
    assert found.strip() and found.encode() in data and not {*found} & {*"\0\r\n"}


@target(
    "sorter.config.secrecy",
    texts(
        "rtsp://wu:MARK@camera/a?token=b%2F&c=d\ncannot open {}...",
        "wu:p/MARK@camera\npassword = 'a' Bearer b {} -----BEGIN PRIVATE KEY-----c",
    ),
    refusal=(),
)
def secret(data, folder):
    """A driver's password, and a message that repeats it, plain and quoted."""
    word, _, message = data.decode(errors="surrogateescape").partition("\n")
    word, mark = word[:200].replace("MARK", "q7Zk2wXe"), "q7Zk2wXe"
    options = {"password": word}
    scrub = Scrubber(secrets_of(options, masked(options)))
    for form in word, repr(word), json.dumps(word):
        assert mark not in scrub(message.replace(mark, "").replace("{}", form, 1))
