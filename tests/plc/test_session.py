import pytest

from sorter.core.commands import SendVerdicts, SetOutputs
from sorter.core.events import Born, LinkChanged, PlcPolled, PlcRestarted
from sorter.core.units import MS
from sorter.core.wire import STATUS_WORDS
from sorter.plc.requests import Reply
from sorter.plc.session import PlaceLostError, Session
from sorter.plc.status import Status
from tests.lines import plum_line
from tests.plc.bench import Bench

WAITING = Status._fields.index("waiting")


class Wire:
    def __init__(self, **changes):
        self.bench = Bench(configured=False)
        self.session = Session(plum_line(**changes))
        self.events = []
        self.start_ms = 0
        self.talk(30)

    @property
    def now(self):
        return (self.start_ms + self.bench.ms) * MS

    def ask(self):
        address, size, values, *_ = self.session.request
        self.bench.run(5)
        if values is None:
            return self.bench.plc.read(address, size)
        assert self.bench.plc.write(address, values)
        return []

    def reply(self, words):
        self.events += self.session.replied(Reply(words, self.now, self.now))

    def talk(self, exchanges):
        for _ in range(exchanges):
            self.reply(self.ask())

    def entries(self):
        return [e for event in self.events if isinstance(event, PlcPolled) for e in event.entries]


def test_geometry_is_written_before_the_link_is_up():
    wire = Wire()
    assert wire.bench.plc.geometry == wire.bench.geometry
    assert wire.events[0] == LinkChanged(wire.events[0].now, True, boot=1, new_boot=True)
    assert not wire.bench.plc.permit
    wire.session.submit(SetOutputs(True))
    wire.talk(3)
    assert wire.bench.plc.permit


def test_new_geometry_waits_for_an_empty_belt():
    wire = Wire()
    wire.bench.item()
    wire.session, wire.events = Session(plum_line(commit_mm=1500.0)), []
    wire.talk(40)
    (event,) = wire.events
    assert not event.up
    assert "once the belt is empty" in event.detail
    wire.talk(400)
    assert wire.bench.plc.geometry.commit == 3000


def test_verdict_is_sent_again_until_the_plc_echoes_it():
    wire = Wire()
    wire.bench.item()
    wire.talk(3)
    wire.session.submit(SendVerdicts(0, (0,), 3))
    while not (wire.session.request.values or [])[4:]:
        wire.talk(1)
    wire.reply([])  # an echoing adapter's answer: the PLC never saw the write
    wire.talk(6)
    assert wire.bench.plc.lanes[0].slots[0].exit == 3


def test_late_reply_is_not_taken_for_the_next_one():
    wire = Wire()
    while wire.session.request.values:
        wire.talk(1)
    old = wire.ask()
    wire.session.failed(wire.now, "timeout")
    wire.bench.run(200)
    wire.events.clear()
    for _ in range(12):
        fresh = wire.ask()
        wire.reply(old[: len(fresh)])
    assert not [event for event in wire.events if isinstance(event, PlcPolled)]


def test_each_entry_arrives_once_whatever_is_lost():
    wire = Wire()
    for number in range(20):
        wire.bench.item()
        wire.talk(number % 5)
        wire.ask()
        wire.session.failed(wire.now, "timeout")
    wire.talk(10)
    assert [e.tag for e in wire.entries() if isinstance(e, Born)] == list(range(20))


def test_births_too_old_to_place_carry_no_position():
    wire = Wire()
    wire.bench.item()
    wire.bench.run(2**15)  # the 16-bit edges come round to where they were
    wire.talk(6)
    assert wire.entries()[0] == Born(0, 0, None)


def test_restart_is_noticed_and_voids_waiting_verdicts():
    wire = Wire()
    wire.session.submit(SendVerdicts(0, (0,), 3))
    wire.start_ms, wire.bench = wire.bench.ms, Bench(boot=2)
    wire.bench.item()
    wire.talk(40)
    assert sum(isinstance(event, PlcRestarted) for event in wire.events) == 1
    assert wire.bench.plc.lanes[0].slots[0].exit == 0
    assert isinstance(wire.events[-1], PlcPolled)


def test_other_protocol_version_is_named():
    session = Session(plum_line())
    events = [
        e
        for _ in range(3)
        for e in session.replied(Reply([9 << 8] + [0] * (STATUS_WORDS - 1), 0, 0))
    ]
    assert "protocol 9" in events[0].detail


def test_backlog_that_overflowed_is_not_placed():
    wire = Wire(slots=4)
    for _ in range(12):
        wire.bench.item()
    wire.talk(8)
    assert {entry.edges_mm for entry in wire.entries() if isinstance(entry, Born)} == {None}


def test_plc_that_lost_its_memory_is_noticed_though_its_boot_count_repeats():
    wire = Wire()
    wire.bench.item()
    wire.talk(5)
    wire.start_ms, wire.bench = wire.bench.ms, Bench(boot=1, configured=False)
    wire.talk(40)
    assert sum(isinstance(event, PlcRestarted) for event in wire.events) == 1
    assert wire.bench.plc.geometry == wire.bench.geometry
    assert isinstance(wire.events[-1], PlcPolled)


def test_alarm_lamp_follows_the_pc_and_lights_without_it():
    wire = Wire()
    for lit in (False, True, False):
        wire.session.submit(SetOutputs(True, lamp=lit))
        wire.talk(3)
        assert wire.bench.plc.lamp is lit
    wire.bench.run(1100)
    assert wire.bench.plc.lamp


def test_new_run_hears_of_an_overflow_from_before_it():
    wire = Wire(slots=4)
    for _ in range(12):
        wire.bench.item()
    wire.session, wire.events = Session(plum_line(slots=4)), []
    wire.talk(30)
    assert not wire.events[0].new_boot
    assert wire.events[1].lost


def test_a_place_that_the_plc_keeps_disputing_ends_the_run_and_the_next_takes_it_up():
    wire, other = Wire(), Wire()
    other.bench.item()
    while wire.session.request.values is not None:
        wire.talk(1)
    words = wire.ask()
    invented = other.bench.plc.read(wire.session.request.address, len(words))
    words[WAITING], words[STATUS_WORDS:] = invented[WAITING], invented[STATUS_WORDS:]
    wire.reply(words)
    wire.session.submit(SetOutputs(True))
    with pytest.raises(PlaceLostError):
        wire.talk(100)
    wire.session, wire.events = Session(plum_line()), []
    wire.talk(30)
    wire.bench.item()
    wire.talk(5)
    assert [entry.tag for entry in wire.entries() if isinstance(entry, Born)] == [0]
