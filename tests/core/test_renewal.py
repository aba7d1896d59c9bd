"""When the line takes references. The rig's spectrometer is at 800 mm, and its belt does 1 m/s."""

from sorter.core import events
from sorter.core.alarms import Alarm
from sorter.core.commands import SetOutputs, Shutter, TakeReference
from sorter.core.line import Plant
from sorter.core.modes import Mode, Wish
from sorter.core.readings import Reading, Window
from sorter.core.reasons import Reason
from sorter.core.record import ItemRecord, ModeRecord
from sorter.core.units import MS
from tests.core.rig import Rig

QUICK = {"plant": Plant(tile=True, move_ms=20), "cycle_ns": 10 * MS}
SLOW = {"plant": Plant(shutter=True, tile=True, move_ms=400)}


class Line(Rig):
    why = ""  # the device refuses a reference

    def state(self, *due, problem="", has_shutter=False):
        self.tell(events.ReferenceState(self.now, "nir", problem, due, has_shutter, 100 * MS, MS))

    def go(self, mm):
        for _ in range(mm // 10):
            before = len(self.of(TakeReference))
            self.run(10)
            self.tell(events.Tick(self.now))
            for order in self.of(TakeReference)[before:]:
                if not self.why and order.shade == "white":
                    self.state()
                self.tell(events.ReferenceTaken(self.now, "nir", self.why))

    @property
    def paused(self):
        return Mode.REFERENCING in [record.mode for record in self.of(ModeRecord)]

    @property
    def shown(self):
        return [("dark" * o.shutter + "white" * o.tile) for o in self.of(SetOutputs)]


def test_quick_tile_is_used_in_a_gap_without_stopping_the_feeder():
    line = Line(**QUICK)
    line.feed(1)
    line.state("white")
    line.go(2000)
    (taken,) = line.of(TakeReference)
    assert taken.start_ns > (line.items[1][1] + 800) * MS
    assert not line.paused and line.shown[-2:] == ["white", ""]
    assert line.sent() == [((0,), 1)]


def test_feeder_is_paused_when_no_gap_is_long_enough():
    line = Line(**SLOW)
    line.feed(1)
    line.state("white")
    line.go(5000)
    assert [order.shade for order in line.of(TakeReference)] == ["dark", "white"]
    assert [o.permit for o in line.of(SetOutputs) if o.shutter or o.tile] == [False, False]
    assert line.core.health.mode is Mode.SORTING and line.sent() == [((0,), 1)]


def test_feeder_is_paused_when_no_gap_comes():
    line = Line(**QUICK)
    line.state("white")
    while not line.paused:
        line.feed(1)
        line.go(300)
    assert not line.of(TakeReference) and 29_000 < line.mm < 32_000


def test_item_that_comes_anyway_spoils_the_reference_and_never_gets_the_tiles_spectrum():
    line = Line(plant=Plant(tile=True, move_ms=2000))
    line.state("white")
    while "white" not in line.shown:
        line.go(10)
    tag = line.feed(1)
    line.go(1700)
    assert not line.of(TakeReference) and not line.sent()
    assert line.report(tag, 0).reason is Reason.NO_REFERENCE
    assert "item came by" in line.core.health.alarms[Alarm.REFERENCE_DUE, "nir"]
    line.go(12_000)
    assert line.of(TakeReference) and not line.core.health.alarms


def test_line_with_no_tile_warns_and_then_stops_the_feeder():
    line = Line()
    line.state("white")
    line.go(500)
    assert list(line.core.health.alarms) == [(Alarm.REFERENCE_DUE, "nir")]
    line.state("white", problem="stale")
    assert line.core.health.mode is Mode.FAULT and not line.of(TakeReference)
    line.tell(events.ReferenceAsked(line.now, ("white",)))
    line.go(2000)
    assert line.core.health.mode is Mode.SORTING


def test_refusal_is_named_in_the_alarm_and_retried_ever_more_slowly():
    line = Line(**QUICK)
    line.why = "taken on product"
    line.state("white", problem="stale")
    line.go(30_000)
    assert "taken on product" in line.core.health.alarms[Alarm.NO_REFERENCE, "nir"]
    assert len(line.of(TakeReference)) == 3


def test_devices_own_shutter_is_closed_for_the_dark_and_opened_again():
    line = Line(**QUICK)
    line.state("dark", "white", has_shutter=True)
    line.go(3000)
    orders = [c for c in line.commands if isinstance(c, Shutter | TakeReference)]
    assert [getattr(o, "shade", None) or o.closed for o in orders] == [True, "dark", False, "white"]


def test_lost_link_ends_a_renewal():
    line = Line(**SLOW)
    line.state("white")
    while "dark" not in line.shown:
        line.go(10)
    line.tell(events.LinkChanged(line.now, False))
    line.go(3000)
    assert line.shown[-1] == "" and not line.of(TakeReference)


def test_bare_belt_is_read_between_two_items_only():
    line = Line()
    line.state()
    line.feed(1)
    line.feed(1, gap=60)
    line.feed(1, gap=12)
    line.go(1000)
    first, second, third = [w.belt_ns for w in line.of(Window) if w.station == "nir"]
    assert first is None and third is None
    assert line.items[1][1] + 802 < second[0] / MS < second[1] / MS < line.items[2][0] + 798


def test_nothing_moves_by_itself_on_a_stopped_line():
    line = Line(**SLOW)
    line.state("white")
    while "dark" not in line.shown:
        line.go(10)
    for wish in (Wish.CLEAN, Wish.STOP):
        line.tell(events.OperatorAsked(line.now, wish))
        line.go(8000)
    assert line.shown[-1] == "" and not line.of(TakeReference)
    line.tell(events.ReferenceAsked(line.now, ("white",)))
    line.go(3000)
    assert [order.shade for order in line.of(TakeReference)] == ["white"]


def test_device_that_is_down_does_not_keep_the_feeder_stopped():
    line = Line()
    line.state("white", problem="stale")
    line.tell(events.PartChanged(line.now, "nir", False, "unplugged"))
    assert line.core.health.mode is Mode.DEGRADED


def test_item_known_only_by_time_never_gets_the_tiles_spectrum():
    line = Line()
    line.state()
    line.tell(events.ReferenceAsked(line.now, ("white",)))
    while "white" not in line.shown:
        line.go(10)
    line.tell(events.Triggered(line.now, 0, 0, line.now, line.now + MS, line.now + 900 * MS))
    reading = Reading("nir", 1, (1,), line.now, line.now + MS, line.now + MS)
    line.tell(events.ReadingDone(line.now, 1, "nir", 1, reading))
    assert [record.reason for record in line.of(ItemRecord)] == [Reason.NO_REFERENCE]
