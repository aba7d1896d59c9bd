"""A soft PLC whose eye and encoder are wired to the PC, in virtual time."""

import dataclasses
from pathlib import Path

import pytest

from sorter.config.station_reader import read_station
from sorter.config.wiring import without_pc_inputs
from sorter.core.errors import BadInputError
from sorter.core.signals import Kind, Signal
from sorter.core.units import MS, SECOND
from sorter.plc.soft_inputs import Sample
from sorter.simulator.scenario import prepare
from sorter.simulator.virtual import VirtualRun
from tests.lines import sorter
from tests.simulator.test_soft_plc import FIXED, RTU, journal, link_alarms, rig

EYE = [("[soft_plc]", '[soft_plc]\neyes = [{ driver = "gpiod", options = { line = 17 } }]')]
ENCODER = [("counter_register = 0", 'encoder = { driver = "gpiod" } #')]


class Wired:
    """Stands in for the thread that samples the inputs."""

    def __init__(self, folder, edits, items):
        config = rig(folder, edits)
        scenario = prepare(config, items=items, symbolic=True)
        setup, soft = scenario.setup, read_station(Path(config)).soft_plc
        station = setup.station.model_copy(update={"soft_plc": soft})
        setup = dataclasses.replace(setup, station=station)
        self.run = VirtualRun(dataclasses.replace(scenario, setup=setup))
        self.pc, self.records = self.run._talk.pc, journal(self.run)
        self.failures, self.until_ns = 0, 0
        self.run.at(0, self._sample)

    def stop(self, length_ms, why):
        self.run.world.faults |= {"link-drops"}  # so that the referee knows this pause for a fault
        self.run.world.troubles.spans["silence"].append((self.run.now, self.run.now + SECOND))
        self.until_ns, self.pc.asking = self.run.now + length_ms * MS, "soft_plc.encoder"
        if why:
            self.pc.failure, self.failures = why, self.failures + 1
        if why and length_ms:  # otherwise it is back before the soft PLC looks
            self.pc.latest = None

    def _sample(self):
        run, module = self.run, self.run.world.cabinet
        run.at(run.now + 1300_000, self._sample)
        if run.now >= self.until_ns:
            run.world.advance(run.now)
            blocked = (module._shadows[Signal(Kind.EYE)] > 0,) * self.pc.eyes
            ticks = module.wires.count(run.now) - 3 * self.failures
            self.pc.latest = Sample(run.now, run.now, blocked, ticks, self.failures)
            self.pc.asking = ""


@pytest.mark.parametrize(
    "edits", [EYE, ENCODER, EYE + ENCODER, EYE + ENCODER + RTU, EYE + FIXED],
    ids=["eye", "encoder", "both", "rtu", "fixed"],
)  # fmt: skip
def test_every_item_is_sorted(tmp_path, edits):
    result = Wired(tmp_path, edits, 5).run.run()
    assert result["clean"] and result["as_decided"] == 5 and "link_lost" not in result["alarms"]


@pytest.mark.parametrize(
    ("length_ms", "why"),
    [(900, "soft_plc.encoder: gone"), (0, "soft_plc.encoder: lost"), (900, "")],
)
def test_input_that_fails_or_hangs_is_named_and_sorting_resumes(tmp_path, length_ms, why):
    wired = Wired(tmp_path, EYE + ENCODER, 12)
    wired.run.at(6 * SECOND, wired.stop, length_ms, why)
    result, alarms = wired.run.run(), link_alarms(wired.records)
    assert result["clean"] and result["uncontrolled"] and result["as_decided"] > 3, result[
        "examples"
    ]
    assert 1 <= len(alarms) <= 2 and all(a.detail.startswith("soft_plc.encoder") for a in alarms)
    assert alarms[0].now < 6100 * MS


def test_input_that_is_late_within_the_jitter_costs_nothing(tmp_path):
    wired = Wired(tmp_path, EYE + ENCODER, 5)
    for time_ms in range(1000, 9000, 210):
        wired.run.at(time_ms * MS, setattr, wired, "until_ns", (time_ms + 50) * MS)
    result = wired.run.run()
    assert result["clean"] and result["as_decided"] == 5 and not result["alarms"]


def test_line_is_simulated_with_every_wire_on_the_module(tmp_path):
    on_pc, on_module = (
        read_station(Path(rig(tmp_path / name, edits)))
        for name, edits in (("pc", EYE + ENCODER), ("module", []))
    )
    assert without_pc_inputs(on_pc) == on_module


def test_wiring_list_takes_the_eye_off_the_module(tmp_path):
    air = [("[soft_plc]", "[plant]\nair_switch = true\n[soft_plc]")]
    sorter("commission", "plc-program", rig(tmp_path, air + EYE), "--out", tmp_path / "out")
    wiring = (tmp_path / "out/wiring.csv").read_text()
    assert "input 0,Pressure" in wiring and "on the PC by gpiod: line 17,Photo-eye" in wiring


@pytest.mark.parametrize(
    ("edits", "message"),
    [
        ([*EYE, ("gpiod", "gpio")], r"soft_plc.eyes\[1\].driver = 'gpio': must be one of"),
        ([*EYE, ("format = 1", "format = 1\nlanes = 2")], "each lane needs one"),
        ([("[soft_plc]", '[soft_plc]\nencoder = { driver = "gpiod" }')], "but not both"),
        ([*ENCODER, *FIXED[:2]], "has no use for soft_plc.encoder"),
        ([*ENCODER, ("gpiod", "modem-line")], "gives no direction"),
        ([*ENCODER, ("per_mm = 5.0", "per_mm = 60.0")], "6000 ticks/s at 0.1 m/s.*at most 5000"),
    ],
)
def test_wiring_that_cannot_work_is_refused(tmp_path, edits, message):
    with pytest.raises(BadInputError, match=message):
        read_station(Path(rig(tmp_path, edits)))
