"""`commission pulse` and `commission inputs`, on the simulated line."""

import contextlib
import dataclasses
import json
import threading
import time
from pathlib import Path

import pytest
from typer.testing import CliRunner

from sorter.cli.main import app
from sorter.commissioning import pulse
from sorter.commissioning.conversation import PlcError, exchange
from sorter.commissioning.inputs import Watch
from sorter.commissioning.site import Site
from sorter.config import plugins
from sorter.config.link_timing import request_ns
from sorter.core.commands import SetOutputs
from sorter.core.errors import BadInputError
from sorter.core.events import LinkChanged
from sorter.core.signals import AIR, LAMP, PERMIT, Kind, Signal
from sorter.core.units import MS, SECOND
from sorter.daemon.links import module_of, talk_of
from sorter.plc import registers as reg
from sorter.plc.requests import Area, Failure, Reply
from sorter.simulator.scenario import prepare
from sorter.simulator.world import World
from tests.drivers.gpio_chip import ON_THE_PC, FakeChip
from tests.lines import FIXED_SPEED, edited, example

PLANT = "[plc]", "[plant]\nair_switch = true\nshutter = true\ntile = true\n[plc]"
PLCS = ["python", "s7-200", "soft"]
EYE, VALVE = Signal(Kind.EYE), Signal(Kind.VALVE, 0, 2)


class Rig:
    """Runs scripts in virtual time."""

    def __init__(self, folder, plc, *edits, start_ns=0):
        self.config = (
            example(folder, "soft-plc", PLANT, *edits)
            if plc == "soft"
            else edited(folder, station=[PLANT, *edits])
        )
        self.site = Site(self.config, folder / "state")
        scenario = prepare(
            self.config, items=9, symbolic=True, plc=plc if plc == "s7-200" else None
        )
        self.outputs, self.now, self.loses = [], start_ns, lambda request: False
        self.turned = 1

        def noting(wires):
            def output(*change):
                self.outputs.append(change)
                wires.output(*change)

            def count(time_ns):
                return self.turned * wires.count(time_ns)

            return scenario.cabinet(wires._replace(output=output, count=count))

        self.world = World(dataclasses.replace(scenario, cabinet=noting), start_ns)

    def run(self, script):
        plc, outcome, cycle_ns = self.site.station.plc, None, 0
        while True:
            try:
                request = script.send(outcome)
            except StopIteration as end:
                return end.value
            self.now = max(self.now + MS, request.not_before_ns, cycle_ns * request.starts_cycle)
            cycle_ns = self.now + plc.poll_ms * MS if request.starts_cycle else cycle_ns
            arrived_ns = max(self.now + request_ns(plc, *request.shape), self.world.now)
            answer = self.world.exchange(arrived_ns, request)
            if answer and answer[0] is not None and not self.loses(request):
                outcome = Reply(answer[0], arrived_ns, answer[1])
            else:
                outcome = Failure(arrived_ns + plc.timeout_ms * MS, "no reply")
            self.now = outcome.now

    def pulse(self, name="bin-2", ms=None):
        order, soft = pulse.order_of(self.site, name, 1, ms), self.site.station.soft_plc
        if soft:
            return self.run(pulse.by_module(self.site.line, module_of(soft), None, order))
        return self.run(pulse.by_plc(self.site.line, order))

    def watch(self, seconds):
        said, soft = [], self.site.station.soft_plc
        watch = Watch(self.site.line, said.append)
        self.run(watch.by_module(module_of(soft), None, seconds) if soft else watch.by_plc(seconds))
        return watch.report, "\n".join(said)

    def shade(self, after_s, length_mm):
        lead_mm = self.world.motion.at(self.now + int(after_s * SECOND))
        self.world._shade(EYE, 0.0, [(lead_mm, lead_mm + length_mm)])

    def spells_ms(self, signal):
        self.world.advance(self.now + 2 * SECOND)
        times = [time_ns for time_ns, each, _ in self.outputs if each == signal]
        return [(off - on) / MS for on, off in zip(times[::2], times[1::2], strict=False)]

    def daemon(self, permit):
        """Another PC's talk, which runs for a while whenever it is asked to."""
        talk = talk_of(self.site.station, self.site.line, 0)
        talk.submit(SetOutputs(permit))

        def script(until_ns):
            events = []
            while self.now < until_ns:
                events += (yield from exchange(talk))[0]
            return events

        return lambda seconds: self.run(script(self.now + int(seconds * SECOND)))


@pytest.fixture(params=PLCS)
def rig(request, tmp_path):
    return Rig(tmp_path, request.param)


def test_one_jet_is_pulsed_once_and_the_feeder_gets_no_permit(rig):
    assert "opened it for 30 ms" in rig.pulse(ms=30)
    assert rig.spells_ms(VALVE) == [pytest.approx(33, abs=4.5)]
    assert {signal for _, signal, _ in rig.outputs} <= {VALVE, LAMP}


@pytest.mark.parametrize("plc", PLCS[:2])
def test_lost_acknowledgement_does_not_pulse_twice(tmp_path, plc):
    rig, lost = Rig(tmp_path, plc), [False, True, True]
    rig.loses = lambda request: request.address == reg.PULSE.address and lost.pop()
    assert "opened it" in rig.pulse()
    assert len(rig.spells_ms(VALVE)) == 1 and not lost


def test_link_that_dies_at_the_request_leaves_the_outcome_open(tmp_path):
    rig = Rig(tmp_path, "python")
    rig.loses = lambda request: request.address == reg.PULSE.address
    with pytest.raises(PlcError, match="not known whether the valve opened: no reply"):
        rig.pulse()


def test_item_on_the_belt_refuses_the_pulse(rig):
    rig.pulse()
    rig.shade(0.01, 300)
    with pytest.raises(PlcError, match="tracking an item"):
        rig.pulse()
    assert len(rig.spells_ms(VALVE)) == 1


def test_soft_plc_opens_no_valve_behind_a_watchdog_that_fails(tmp_path):
    rig = Rig(tmp_path, "soft")
    rig.world.cabinet.watchdog_works = False
    with pytest.raises(PlcError, match="watchdog did not turn an output off"):
        rig.pulse()
    assert not rig.spells_ms(VALVE)


@pytest.mark.parametrize("trial", [Rig.pulse, lambda rig: rig.watch(1)], ids=["pulse", "inputs"])
@pytest.mark.parametrize(("plc", "permit"), [("python", True), ("python", False), ("soft", True)])
def test_daemon_with_another_state_folder_is_left_alone(tmp_path, plc, permit, trial):
    rig, asked = Rig(tmp_path, plc), []
    sort, run = rig.daemon(permit), rig.run
    sort(1)

    def beside(script):
        outcome = None
        while True:
            asked.append(request := script.send(outcome))
            rig.run = run
            sort(max(request.not_before_ns - rig.now, 0) / SECOND)
            outcome = yield request

    rig.run = lambda script: run(beside(script))
    with pytest.raises(PlcError, match="another program is running this line"):
        trial(rig)
    assert not any(request.values for request in asked) and rig.world.permit == permit


@pytest.mark.parametrize(
    ("plc", "name"),
    [*zip(PLCS, ["shutter", "tile", "tile"], strict=True), ("s7-200", "lamp"), ("soft", "lamp")],
)
def test_other_outputs_are_switched_for_a_moment(tmp_path, plc, name):
    rig = Rig(tmp_path, plc)
    assert "on for 1500 ms" in rig.pulse(name, 1500)
    assert pytest.approx(1550, abs=110) in rig.spells_ms(Signal(Kind(name)))
    assert {signal.kind for _, signal, _ in rig.outputs} <= {name, "lamp"}


def test_lamp_that_the_plc_keeps_on_is_no_success(tmp_path):
    rig = Rig(tmp_path, "python")
    rig.world.cabinet.sense(MS, AIR, -1)
    with pytest.raises(PlcError, match="its own alarm: low_air"):
        rig.pulse("lamp")


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        (("end", 1, None), "EXIT = 'end': must be one of .*'bin-1'"),
        (("bin-1", 2, None), "--lane = 2: must be from 1 to 1"),
        (("bin-1", 1, 101), "--ms = 101: must be from 1 to 100, the exit's max_on_ms"),
        (("bin-1", 1, 0), "--ms = 0"),
        (("tile", 1, None), "EXIT = 'tile'"),
    ],
)
def test_order_that_cannot_be_met_is_named(asked, message):
    with pytest.raises(BadInputError, match=message):
        pulse.order_of(Site("plums"), *asked)


def test_inputs_belt_and_lengths_are_shown_with_no_permit(rig):
    speed = rig.site.station.belt.speed_m_s
    for after_s, length_mm in ((1.6, 30), (2.2, 90)):
        rig.shade(after_s, length_mm)
    rig.world.cabinet.sense(3 * SECOND, AIR, -1)
    report, said = rig.watch(3.5)
    assert [item["length_mm"] for item in report["items"]] == pytest.approx([30, 90], abs=2)
    assert said.count("over items.max_length_mm") == 1
    assert report["inputs"]["air"] == {"on": False, "changes": 1} and "air: off" in said
    assert report["belt"]["speed_m_s"] == pytest.approx(speed, rel=0.05)
    assert report["belt"]["direction"] == "forwards"
    assert PERMIT not in {signal for _, signal, _ in rig.outputs}


def test_encoder_with_its_phases_swapped_is_shown_as_backwards(rig):
    rig.turned = -1
    report, said = rig.watch(1.5)
    assert report["belt"]["speed_m_s"] == pytest.approx(rig.site.station.belt.speed_m_s, rel=0.1)
    assert report["belt"]["direction"] == "backwards" and "swap the encoder's phases" in said


def test_belt_with_no_encoder_shows_its_running_contact_and_no_speed(tmp_path):
    report, _ = Rig(tmp_path, "python", *FIXED_SPEED).watch(1.5)
    assert report["inputs"]["running"]["on"] and report["belt"] == {"counting": "fixed"}


def test_watching_writes_nothing_to_an_io_module(tmp_path):
    rig, asked = Rig(tmp_path, "soft"), []
    rig.loses = asked.append
    rig.watch(1)
    assert {(r.area, r.values) for r in asked} == {
        (area, None) for area in (Area.COILS, Area.INPUTS, Area.INPUT_REGISTERS)
    }


@pytest.mark.parametrize("plc", PLCS[:2])
@pytest.mark.parametrize("watched", [False, True])
def test_next_daemon_learns_whether_the_plc_still_remembers_every_item(tmp_path, plc, watched):
    """If not, it records a gap."""
    rig = Rig(tmp_path, plc)
    rig.daemon(False)(2)
    rig.shade(0.1, 30)
    rig.now += 3 * SECOND
    rig.watch(0.2) if watched else rig.pulse("tile", 100)
    (up,) = [event for event in rig.daemon(False)(2) if isinstance(event, LinkChanged)]
    assert up.new_boot == watched


def test_program_for_other_wiring_is_named(tmp_path):
    rig = Rig(tmp_path / "a", "s7-200")
    rig.site = Site(edited(tmp_path / "b"))
    with pytest.raises(PlcError, match="made for other lanes, exits or wiring"):
        rig.watch(1)


@contextlib.contextmanager
def on_a_port(folder, plc, *edits):
    patient = [("timeout_ms = 15", "timeout_ms = 500")] * (plc == "soft")
    rig, stop = Rig(folder, plc, *patient, *edits, start_ns=time.monotonic_ns()), threading.Event()
    link = rig.site.station.plc
    slave = plugins.load("emulations", link.link)(link.address, rig.world.exchange, lambda _: None)
    old, new = (
        ("502", slave.settings["tcp_port"])
        if plc == "soft"
        else (link.port, slave.settings["port"])
    )
    Path(rig.config).write_text(Path(rig.config).read_text().replace(old, str(new)))
    thread = threading.Thread(target=slave.serve, args=[stop])
    thread.start()
    try:
        yield rig
    finally:
        stop.set()
        thread.join()
        slave.close()


def command(name, rig, *arguments, **options):
    words = ["commission", name, rig.config, *arguments, "--state", str(rig.site.state)]
    return CliRunner().invoke(app, words, **options)


def test_command_asks_first(tmp_path):
    with on_a_port(tmp_path, "python") as rig:
        declined = command("pulse", rig, "bin-2", input="n\n")
        assert declined.exit_code == 1 and "valve (exit bin-2) for 8 ms" in declined.output
        assert not rig.outputs
        del declined  # and with it the line's lock
        done = command("pulse", rig, "bin-2", input="y\n")
    assert done.exit_code == 0 and "The PLC opened it for 8 ms." in done.output
    assert [on for _, signal, on in rig.outputs if signal == VALVE] == [True, False]


def test_command_reports_the_modules_and_the_pcs_inputs_as_json(tmp_path, monkeypatch):
    FakeChip(monkeypatch).set(17, True)
    with on_a_port(tmp_path, "soft") as rig:
        Path(rig.config).write_text(Path(rig.config).read_text().replace(*ON_THE_PC))
        rig.world.cabinet._inputs = [AIR]
        report = json.loads(command("inputs", rig, "--seconds", "0.2", "--json").output)
    assert {name: each["on"] for name, each in report["inputs"].items()} == {
        "eye": True,
        "air": True,
    }


@pytest.mark.parametrize("words", [("pulse", "bin-1", "--yes"), ("inputs",)])
def test_command_refuses_a_running_line_a_mailbox_and_a_missing_port(tmp_path, words):
    rig = Rig(tmp_path, "python", ("/dev/ttyUSB0", str(tmp_path / "no-port")))
    rig.site.claim()
    assert "another sorter is running" in str(command(words[0], rig, *words[1:]).exception)
    rig.site = Site(rig.config, tmp_path / "other")
    failed = command(words[0], rig, *words[1:])
    assert failed.exit_code == 1 and "no-port" in failed.output
    rig.config = example(tmp_path / "plant", "mailbox")
    assert "the plant's own program" in str(command(words[0], rig, *words[1:]).exception)
