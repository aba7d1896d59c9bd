"""What is asked of a line: on the control socket, over MQTT, and on the command line."""

import asyncio
import functools
import json
import sqlite3
import time
from contextlib import closing
from types import SimpleNamespace

import msgspec

from sorter.core.alarms import Alarm
from sorter.core.errors import BadInputError
from sorter.core.record import AlarmRecord
from sorter.daemon.alarm_board import AlarmBoard
from sorter.daemon.changeover import Candidate
from sorter.daemon.control_socket import ControlSocket
from sorter.daemon.lot_requests import LOT_REQUESTS, carry_out
from sorter.daemon.mqtt.commands import FRESH_S, KEYS, Commands
from sorter.daemon.recorder_link import SaveTrace
from sorter.records.journal import Journal
from sorter.records.lots import Lots
from sorter.records.reports.selection import selected
from sorter.records.summary import END_OF_TIME
from tests.fuzz.mutation import of_json, of_lines
from tests.fuzz.target import target, texts


@functools.cache
def _journal(folder):
    Journal(folder / "journal.sqlite").close()
    with closing(sqlite3.connect(folder / "journal.sqlite")) as stored:
        stored.backup(database := sqlite3.connect(":memory:"))
    return database


def _lines(*requests):
    return "".join(json.dumps(request) + "\n" for request in requests)


@target(
    "sorter.daemon.control_socket sorter.daemon.lot_requests sorter.records.lots",
    texts(
        _lines(
            {"command": "lot-start", "name": "7", "supplier": "Li", "by": "Wu", "kind": "product"},
            {"command": "lot-name", "name": "8", "variety": "Angeleno", "before_ns": 2**62},
            {"command": "lot-start", "kind": "teach", "label": "rot"},
            {"command": "lot-end", "batch": "teach"},
            {"command": "lot-start", "name": "8", "resume": True},
            {"command": "lot-start", "kind": "rerun"},
        ),
        _lines(
            {"command": "acknowledge", "alarm": "low_air", "subject": "", "since_ns": None},
            {"command": "recipe", "file": "/a.toml", "models": ["a=b"], "based_on": "c"},
            {"command": "trace-save", "minutes": 1.5},
            {"command": "slots", "device": "nir"},
            {"command": "subscribe"},
        ),
    ),
    of_lines(of_json),
)
def control_request(data, folder):
    """Lots and alarms are really changed. A recipe or a trace is only asked for."""
    lots, notes = Lots(_journal(folder)), []

    async def lot(request):
        notes.append(carry_out(lots, request))

    async def noted(request):
        notes.append(request)

    async def answers():
        return [await socket._answer(line, 0, print) for line in data.splitlines()[:20]]

    (alarms := AlarmBoard(notes.append)).take(
        AlarmRecord(now=0, alarm=Alarm.LOW_AIR, active=True, subject="", detail="")
    )
    handlers = {name: (kind, lot) for name, (kind, _) in LOT_REQUESTS.items()} | alarms.handlers
    handlers |= {"recipe": (Candidate, noted), "trace-save": (SaveTrace, noted)}
    socket = ControlSocket(handlers, alarms.status, {"subscribe": set()}, {"nir": 9})
    try:
        given = asyncio.run(answers())
    except BadInputError as error:
        raise AssertionError("a refusal is an answer") from error
    msgspec.json.encode([given, notes])
    assert len(lots.open) <= 2
    if errors := [each["error"] for each in given if isinstance(each, dict) and "error" in each]:
        raise BadInputError(*errors)


def _commands():
    given = [
        {"command": "stop", "by": "Wu"},
        {"command": "lot-start", "name": "7", "rerun": True},
        {"command": "acknowledge", "alarm": "low_air", "id": 7},
        {"command": "recipe", "name": "fruit"},
    ]
    return [json.dumps({"id": "a", "time": "NOW"} | each).encode() for each in given]


@target("sorter.daemon.mqtt.commands", _commands, of_json)
def mqtt_command(data, folder):
    """No daemon has the folder, so a command that gets through is told just that."""
    allowed, payload = sorted(KEYS.keys() - {"start"}), data.replace(b'"NOW"', b"%d" % time.time())
    setup = SimpleNamespace(state=str(folder), commands=allowed, recipes={"fruit": "/a.toml"})

    async def answered():
        sent = asyncio.Queue()
        commands = Commands(setup, sent.put, msgspec.msgpack.encode, str)
        commands.take(payload or b" ", retained=False)
        tasks = [asyncio.create_task(commands.run()), asyncio.create_task(sent.get())]
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        return done.pop().result()

    ((_, answer),) = asyncio.run(answered())
    assert msgspec.json.encode(answer) and answer["ok"] is False
    if not answer["why"].startswith(str(folder)):
        raise BadInputError(answer["why"])
    asked = msgspec.json.decode(payload)
    assert asked["command"] in allowed
    assert asked.keys() <= {"id", "time", "by", "command", *KEYS[asked["command"]]}
    assert isinstance(asked["time"], str) or abs(asked["time"] - time.time()) < FRESH_S + 600


@target(
    "sorter.records.reports.local_time",
    texts(
        "2026-03-14\n2026-03-14",
        "yesterday 6:30\ntoday",
        "1971-01-01T06:30:00.5+08:00\n22:00",
        "20260314 06:30\n2261-12-31",
    ),
)
def time_span(data, folder):
    from_, _, to = data.decode(errors="surrogateescape").partition("\n")
    span = selected(None, from_=from_, to=to, now_ns=1_800_000_000 * 10**9)
    assert 0 < span.from_ns < span.to_ns < END_OF_TIME and span.title
    if len(from_) == 10:
        assert selected(None, date=from_).lots is None
