"""A test of the jets by the daemon's own talk, on the simulated line in virtual time."""

import pytest

from sorter.commissioning.conversation import exchange
from sorter.core.commands import SetOutputs
from sorter.core.events import LinkChanged, PlcFlag, PlcPolled, Reported
from sorter.core.signals import Kind, Signal
from sorter.core.units import MS, SECOND
from sorter.daemon.links import talk_of
from sorter.plc import registers as reg
from sorter.plc.pulsing import JetTest, Outcome, Why
from tests.commissioning.test_plc_trials import PLCS, Rig

VALVES = [Signal(Kind.VALVE, 0, exit_) for exit_ in (1, 2, 3, 4)]


class Stopped(Rig):
    def __init__(self, folder, plc="python"):
        super().__init__(folder, plc)
        self.talk, self.events, self.ended = talk_of(self.site.station, self.site.line, 0), [], []
        self.until(lambda: self.talk.tester and not self.talk.tester.obstacle)

    def until(self, condition, within_s=10):
        def script(end_ns):
            while not condition():
                assert self.now < end_ns, "waited in vain"
                self.events += (yield from exchange(self.talk))[0]

        self.run(script(self.now + within_s * SECOND))

    def idle(self, seconds):
        end_ns = self.now + seconds * SECOND
        self.until(lambda: self.now > end_ns)

    def begin(self):
        self.events.clear()
        self.talk.tester.begin(test := JetTest(VALVES, self.ended.append))
        return test

    @property
    def opened(self):
        return [signal for _, signal, on in self.outputs if on and signal.kind is Kind.VALVE]

    @property
    def about_to_pulse(self):
        return self.talk.request.address == reg.PULSE.address


@pytest.mark.parametrize("plc", PLCS)
def test_each_valve_opens_once_in_order_while_the_polls_go_on(tmp_path, plc):
    line = Stopped(tmp_path, plc)
    test = line.begin()
    line.until(lambda: test.why)
    line.idle(0.5)
    assert (test.why, line.ended, line.opened) == (Why.DONE, [test], VALVES)
    assert set(test.outcomes.values()) == {Outcome.OPENED}
    assert not line.world.air.over_limit and not line.world.permit
    assert all(isinstance(event, PlcPolled) for event in line.events)
    times = [event.sampled_ns for event in line.events]
    assert max(map(int.__sub__, times[1:], times)) < 2 * line.site.line.cycle_ns
    errors_mm = [event.belt_mm - line.world.motion.at(event.sampled_ns) for event in line.events]
    assert max(errors_mm) - min(errors_mm) < line.site.line.travel_mm(15 * MS)


def test_lost_acknowledgements_open_no_valve_twice(tmp_path):
    line, lost = Stopped(tmp_path), [False, True] * 4
    line.loses = lambda request: request.address == reg.PULSE.address and lost.pop()
    test = line.begin()
    line.until(lambda: test.why)
    assert (test.why, line.opened, lost) == (Why.DONE, VALVES, [])


@pytest.mark.parametrize("plc", ["python", "soft"])
def test_start_ends_it_for_good(tmp_path, plc):
    line = Stopped(tmp_path, plc)
    test = line.begin()
    line.until(lambda: test.outcomes[VALVES[0]] is Outcome.OPENED)
    line.talk.submit(SetOutputs(True))
    line.talk.submit(SetOutputs(False))
    line.idle(2)
    assert (test.why, line.opened) == (Why.NOT_STOPPED, VALVES[:1])
    assert test.outcomes[VALVES[1]] is Outcome.UNTRIED


@pytest.mark.parametrize("plc", ["python", "soft"])
@pytest.mark.parametrize("trouble", ["link", "restart", "frozen"])
def test_outage_ends_it_for_good(tmp_path, plc, trouble):
    line = Stopped(tmp_path, plc)
    test = line.begin()
    line.until(lambda: test.outcomes[VALVES[0]] is Outcome.OPENED)
    if trouble == "link":
        line.world.troubles.spans["link-drops"].append((line.now, line.now + 800 * MS))
    elif trouble == "restart":
        line.world.cabinet.switch(line.world.now, False, power=True)
        line.idle(0.1)
        line.world.cabinet.switch(line.world.now, True, power=True)
    else:
        line.now += 3 * SECOND
    line.idle(3)
    assert (test.why, line.opened) == (Why.LINK, VALVES[:1])
    assert line.talk.tester.obstacle is None


def test_pulse_that_was_held_up_on_the_way_is_void_once_the_link_is_back(tmp_path):
    line = Stopped(tmp_path)
    test = line.begin()
    line.until(lambda: line.about_to_pulse)
    held = line.talk.request
    line.world.troubles.spans["link-drops"].append((line.now, line.now + SECOND))
    line.idle(2)
    assert [event.up for event in line.events if isinstance(event, LinkChanged)] == [False, True]
    assert line.world.exchange(line.now, held)
    line.idle(0.1)
    assert (test.why, test.outcomes[VALVES[0]], line.opened) == (Why.LINK, Outcome.UNKNOWN, [])


def test_pulse_that_is_never_acknowledged_is_given_up(tmp_path):
    line = Stopped(tmp_path)
    line.loses = lambda request: request.address == reg.PULSE.address
    test = line.begin()
    line.until(lambda: not line.talk.tester.busy)
    assert (test.why, line.opened) == (Why.LINK, VALVES[:1])


def test_item_ends_it_and_bars_another_until_it_has_passed_the_last_jet(tmp_path):
    line = Stopped(tmp_path)
    test, began_mm = line.begin(), line.world.motion.at(line.now)
    line.shade(0.01, 40)
    line.until(lambda: any(isinstance(each, Reported) for e in line.events for each in e.entries))
    line.idle(0.05)
    assert line.events[-1].flags & PlcFlag.BELT_EMPTY  # though it has yet to reach the jets
    assert (test.why, line.talk.tester.obstacle, line.opened) == (Why.ITEMS, Why.ITEMS, [])
    line.until(lambda: not line.talk.tester.obstacle)
    assert line.world.motion.at(line.now) - began_mm > line.site.line.clear_mm + 40
