"""What comes over a PLC's link. None of these may raise at all, and each must find its feet."""

import functools
import math
import struct

from sorter.config.geometry import line_of
from sorter.config.station import FRAME_LINK, Plc
from sorter.config.station_reader import read_station
from sorter.core.commands import SendVerdicts, SetOutputs
from sorter.core.controller import Controller
from sorter.core.events import Born, PlcPolled, Triggered
from sorter.core.units import MS, SECOND
from sorter.daemon.links import talk_of
from sorter.plc.mailbox_talk import ANSWER_START, TRIGGER_START, frame
from sorter.plc.requests import Area, Reply, Request
from sorter.plc.session import PlaceLostError, Session
from sorter_drivers.modbus_frames import BIT_AREAS, framer
from sorter_drivers.modbus_master import Master
from sorter_drivers.modbus_picker import ReplyPicker
from sorter_drivers.modbus_responder import Responder
from tests.fuzz.mutation import of_bytes
from tests.fuzz.target import target, texts
from tests.lines import EXAMPLES, plum_line, preset
from tests.plc.bench import Bench

LONGEST = 1500  # bytes; the rest of an input would only repeat what these show
SPOILT_TURNS = 48
EXCHANGES = [
    (Request(384, 3), [1, 0x0103, 0xFFFF]),
    (Request(0, 2, [5, 6]), []),
    (Request(8, 10, area=Area.INPUTS), [1, 0] * 5),
    (Request(8, 3, [1, 0, 1], area=Area.COILS), []),
]


def crc(data):
    """Bit by bit, so that it shares nothing with the one under test."""
    value = 0xFFFF
    for byte in data:
        value ^= byte
        for _ in range(8):
            value = value >> 1 ^ 0xA001 * (value & 1)
    return value.to_bytes(2, "little")


def of_frames(data, dice):
    """Half of the time, the changed frame gets a CRC that holds."""
    data = of_bytes(data, dice)
    return data[:-2] + crc(data[1:-2]) if dice.random() < 0.5 else data


def _chosen(data):
    """The first byte chooses RTU or TCP, the exchange, and the size of the pieces that arrive."""
    choice, stream = sum(data[:1]), data[1:LONGEST]
    size = 1 + (choice >> 3) ** 2
    pieces = [stream[at : at + size] for at in range(0, len(stream), size)]
    return bool(choice & 1), *EXCHANGES[choice >> 1 & 3], pieces


def _reply(serial, asked, words):
    return Responder(serial, 1).respond(asked, 0, None, lambda *_: (words, 0))[0][1]


def _frames(replies):
    for choice in range(32, 40):
        serial, request, words, _ = _chosen(first := bytes([choice]))
        asked = ReplyPicker(framer(serial, False), request, 1, 1).frame
        yield first + (_reply(serial, asked, words) if replies else asked)
        if replies:
            yield first + asked * serial + _reply(serial, asked, None)


def _exchange(master, request, pieces):
    now = master.free_ns
    master.sent(request, now)
    for piece in pieces:
        if outcome := master.heard(piece, now):
            return outcome
    while not (outcome := master.heard(b"", master.wake_ns)):
        pass
    return outcome


@target(
    "sorter_drivers.modbus_picker sorter_drivers.modbus_frames",
    lambda: [*_frames(replies=True)],
    of_frames,
    refusal=(),
)
def modbus_reply(data, folder):
    serial, request, words, pieces = _chosen(data)
    master = Master(Plc(link="modbus-rtu" if serial else "modbus-tcp", commit_mm=1.0))
    sound, stream = _reply(serial, master.frame(request), words), b"".join(pieces)
    if isinstance(outcome := _exchange(master, request, pieces), Reply):
        assert len(outcome.words) == len(words)
        head = sound[: (6 if request.values else 3) + 6 * (not serial)]
        starts = [at for at in range(len(stream)) if stream.startswith(head, at)]
        found = [stream[at : at + len(sound)] for at in starts]
        intact = [each for each in found if not serial or crc(each[:-2]) == each[-2:]]
        assert any(outcome.words == _words(request, each[len(head) :]) for each in intact)
    else:
        assert outcome.why
    asked = master.frame(request)
    assert _exchange(master, request, [_reply(serial, asked, words)])[0] == words


def _words(request, data):
    if request.values:
        return []
    if request.area in BIT_AREAS:
        return [data[n // 8] >> n % 8 & 1 for n in range(request.size)]
    return list(struct.unpack_from(f">{request.size}H", data))


@target("sorter_drivers.modbus_responder", lambda: [*_frames(False)], of_frames, refusal=())
def modbus_request(data, folder):
    serial, request, words, pieces = _chosen(data)
    responder, pending = Responder(serial, 1), b""

    def answer(now, asked):
        assert asked.values is None or len(asked.values) == asked.size
        ends = range(len(taken) + 1)
        assert not serial or any(crc(taken[a:b]) == b"\0\0" for b in ends[::-1] for a in ends[:b])
        return [1] * asked.size, now

    for piece in pieces:
        pending = (pending + piece)[:300]
        while used := responder.frame_length(pending):
            taken, pending = pending[:used], pending[used:]
            for _, sent in responder.respond(taken, 0, None, answer):
                assert not serial or crc(sent) == b"\0\0"
    picker = ReplyPicker(framer(serial, False), request, 1, 1)
    picker.feed(responder.respond(picker.frame, 0, None, lambda *_: (words, 0))[0][1])
    assert picker.latest == words


@functools.cache
def _line():
    return plum_line()


def _of_flips(data, dice):
    flip = dice.choice([1 << dice.randrange(16), dice.randrange(1 << 16)])
    another = struct.pack(">BBH", dice.randrange(SPOILT_TURNS), dice.randrange(16), flip)
    return dice.choice([of_bytes(data, dice), another, data[-8:] + another])


@target(
    "sorter.plc.session sorter.plc.entries",
    texts(b"", bytes([20, 7, 0, 1]), bytes([2, 1, 0, 9, 30, 5, 64, 0, 36, 11, 128, 0])),
    _of_flips,
    refusal=PlaceLostError,
)
def plc_reply(data, folder):
    """Each four bytes spoil a word of a real PLC's reply, as if the CRC had still held.

    Afterwards an item must be heard of again, or the daemon end so that it is started afresh.
    """
    bench, session = Bench(configured=False), Session(_line())
    core, spoilt = Controller(_line(), preset("plums").plan), {}
    for turn, place, flip in struct.iter_unpack(">BBH", data[: min(len(data) // 4, 30) * 4]):
        spoilt.setdefault(turn % SPOILT_TURNS, []).append((place, flip))
    for turn in range(SPOILT_TURNS + 100):
        address, size, values, *_ = session.request
        assert 0 < size <= _line().timing.most_registers
        bench.eye(turn >= 20 and turn % 8 < 5)
        bench.run(2, ticks=6)
        words = bench.plc.read(address, size) if values is None else []
        assert values is None or bench.plc.write(address, values)
        for place, flip in spoilt.get(turn, ()) if words else ():
            words[place % len(words)] ^= flip
        for event in session.replied(Reply(words, bench.ms * MS, bench.ms * MS)):
            if isinstance(event, PlcPolled):
                assert math.isfinite(event.belt_mm) and event.sampled_ns <= event.now
                assert all(entry.lane == 0 for entry in event.entries)
                assert all(entry.tag < 1024 for entry in event.entries if isinstance(entry, Born))
                if turn > SPOILT_TURNS + 8 and any(isinstance(e, Born) for e in event.entries):
                    return
            for command in core.handle(event):
                if isinstance(command, SendVerdicts | SetOutputs):
                    session.submit(command)
    raise AssertionError("the link never came back")


@functools.cache
def _mailbox():
    station = read_station(EXAMPLES / "mailbox.toml")
    plc = station.plc.model_copy(update={"link": FRAME_LINK})
    return station.model_copy(update={"plc": plc}), line_of(station)


def _of_triggers(data, dice):
    at, number = dice.randrange(len(data) + 1), dice.choice([0, 1, 2, 3, dice.randrange(256)])
    whole = frame(dice.choice([TRIGGER_START, ANSWER_START]), number, dice.choice([0, 0, 1]))
    return dice.choice([of_bytes(data, dice), data[:at] + whole + data[at:]])


@target(
    "sorter.plc.mailbox_talk sorter.plc.mailbox",
    texts(b"".join(frame(TRIGGER_START, n, 0) + frame(ANSWER_START, n, 1) for n in (1, 2, 4))),
    _of_triggers,
    refusal=(),
)
def mailbox_frame(data, folder):
    talk, now = talk_of(*_mailbox(), boot=1), SECOND
    stream = data[:200] + frame(TRIGGER_START, 8, 0) + frame(TRIGGER_START, 9, 0)
    for at in range(len(stream)):
        sent = talk.step(now := now + 15 * MS, stream[at : at + 1])
        assert not sent or sent[0] ^ sent[1] ^ sent[2] ^ sent[3] == 0xFF
        tags = [event.tag for event in talk.mailbox.events() if isinstance(event, Triggered)]
        if tags:
            assert stream[at - 3 : at + 1] == bytes([0x5A, tags[-1], 0, 0xA5 ^ tags[-1]])
            talk.submit(SendVerdicts(0, (tags[-1],), 1))
    assert tags[-1:] == [9]
