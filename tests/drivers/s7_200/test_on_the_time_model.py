"""The shipped program, as `sorter simulate --plc` runs it."""

import numpy as np
import pytest

from sorter.config import plc_load
from sorter.core.errors import BadInputError
from sorter.core.events import PlcPolled
from sorter.core.record import AlarmRecord, ItemRecord
from sorter.daemon.setup import load
from sorter.daemon.survey import survey
from sorter.simulator.faults import BAD_LINE
from sorter_drivers.s7_200.files import program_files
from tests.lines import (
    CUP_CHAIN,
    FIXED_SPEED,
    PLANT,
    WITH_A_PLC,
    clean,
    edited,
    example,
    preset,
    virtual,
)

PLCS = [None, "s7-200"]


@pytest.mark.parametrize(("plc", "rate"), [("s7-200", 32), ("s7-200-smart", 64)])
def test_rate_is_carried_with_every_jet_within_4_mm_at_2_m_s(tmp_path, plc, rate):
    report = clean(virtual(example(tmp_path, "link-test"), plc=plc, rate=rate, items=1500))
    assert report["as_decided"] == 1500
    assert len(report["exits"]) == 4
    assert report["items_per_s"] == pytest.approx(rate, rel=0.03)
    assert 0 < report["jet_error_mm"]["max"] < 4
    assert report["valves"]["measured"] == 1500
    assert report["plc"]["lost_interrupts"] == 0


@pytest.mark.parametrize(("plc", "rate"), [("s7-200", 32), ("s7-200-smart", 64)])
def test_preset_is_sized_to_the_rate_and_says_how(plc, rate):
    said = []
    report = clean(virtual("plums", plc=plc, rate=rate, items=400, say=said.append))
    assert f"items.max_length_mm = {report['fitted']['items.max_length_mm']:g}" in said[0]


def test_it_holds_at_16_items_a_second_with_all_timings_doubled():
    run = virtual("plums", "slow-plc", plc="s7-200", rate=16, items=600)
    report = clean(run)
    assert run.world.station.plc.time_factor == 2
    assert report["plc"]["interrupt_share"] > 0.4
    assert report["jet_error_mm"]["max"] < 4 * run.world.station.belt.speed_m_s / 2


@pytest.mark.parametrize("baud", [9600, 19200, 115200])
def test_check_predicts_the_highest_clean_rate_within_a_fifth(tmp_path, baud):
    config = example(tmp_path, "link-test", ("115200", str(baud)))
    predicted = survey(load(config))["highest_rate_per_s"]
    below, above = (virtual(config, plc="s7-200", rate=predicted * k, items=600) for k in (1, 1.15))
    assert not clean(below)["fitted"]
    try:
        assert not above.run()["clean"]
    except BadInputError as error:
        assert "watchdog" in str(error)


@pytest.mark.parametrize(("rate", "faults"), [(20, ()), (36, ()), (12, ("slow-plc",))])
def test_load_model_and_clock_fit_agree_with_the_interpreter(rate, faults):
    run, polls = virtual("plums", *faults, plc="s7-200", rate=rate, items=400), []
    handle, cpu, line = run.core.handle, run.world.cabinet.cpu, run.world.line

    def watching(event):
        if isinstance(event, PlcPolled):
            polls.append(event)
            cpu.stats.longest_scan_ns *= len(polls) > 1  # without MBUS_INIT
        return handle(event)

    run.core.handle = watching
    report = clean(run)
    loaded = polls[len(polls) // 4 : len(polls) // 2]
    assert np.diff([p.now for p in loaded]).mean() == pytest.approx(line.cycle_ns, rel=0.2)
    share = 1 - 1 / plc_load.load(run.world.station).stretch
    assert report["plc"]["interrupt_share"] == pytest.approx(share, rel=0.2)
    assert cpu.stats.longest_scan_ns < line.timing.scan_ms * 1e6
    wrong_mm = [run.world.motion.at(p.sampled_ns) - p.belt_mm for p in polls]
    assert np.ptp(wrong_mm) < 2 * line.travel_mm(line.clock_tolerance_ns)


@pytest.mark.parametrize("plc", PLCS)
@pytest.mark.parametrize("fault", BAD_LINE)
def test_each_fault_of_a_bad_line_is_survived(fault, plc):
    report = clean(virtual("plums", fault, plc=plc, items=500))
    assert 0 < report["valves"]["longest_on_ms"] < 10
    if fault in ("stray-byte", "echo"):
        assert report["as_decided"] == 500
    elif fault in ("bad-crc", "late-reply"):
        assert 400 < report["as_decided"] < 500
    else:
        assert 0 < report["link_back_s"] < 2
        assert bool(report["gap_records"]) == (fault in ("plc-stop", "power-cycle"))


@pytest.mark.parametrize("name", WITH_A_PLC)
def test_rough_line_is_clean(name):
    plc = "s7-200" if name == "plums" else "s7-200-smart"
    assert clean(virtual(name, "rough", plc=plc, items=1200))["failsafe"]


@pytest.mark.parametrize("plc", PLCS)
@pytest.mark.parametrize("edits", [FIXED_SPEED, CUP_CHAIN], ids=["fixed", "cups"])
def test_belt_with_no_encoder_sorts_and_fails_safe_at_a_stop(tmp_path, edits, plc):
    report = clean(virtual(edited(tmp_path, station=edits), "stops", plc=plc, items=400))
    assert report["as_decided"] > 200
    assert report["reasons"]["belt_unsteady"] > 10


@pytest.mark.parametrize("plc", PLCS)
def test_plant_inputs_keep_the_journal_true(tmp_path, plc):
    faults = "low-air", "full-bin", "dead-blasts", "ramps"
    run, records = virtual(edited(tmp_path, station=PLANT), *faults, plc=plc, items=400), []
    run.listeners.append(records.append)
    report = clean(run)
    assert report["reasons"].keys() == {"low_air", "unconfirmed"}
    results = {record.result for record in records if isinstance(record, ItemRecord)}
    assert results == {"left", "passed", "unknown"}
    alarms = {(r.alarm, r.subject) for r in records if isinstance(r, AlarmRecord)}
    assert {("bin_full", "end"), ("low_air", "")} < alarms


@pytest.mark.parametrize("fault", ["low-air", "dead-blasts"])
def test_the_same_faults_are_not_clean_without_those_inputs(fault):
    assert virtual("plums", fault, items=400).run()["missorted"]


@pytest.mark.parametrize("plc", PLCS)
def test_second_eye_lets_a_slipping_belt_sort(tmp_path, plc):
    slipping = [("slip_percent = 0.1", "slip_percent = 0.25"), *PLANT[3:]]
    with pytest.raises(BadInputError, match="too uncertain to hit"):
        load(edited(tmp_path / "one", station=slipping)).require_possible()
    second = ("[plc]", "[plant]\nsecond_eye_mm = 1920.0\n[plc]")
    config = edited(tmp_path / "two", station=[*slipping, second])
    report = clean(virtual(config, "slip", plc=plc))
    assert report["as_decided"] == 300
    assert report["jet_error_mm"]["max"] < 0.00225 * 2350  # the slip to even the first jet


def written(folder, change=lambda text: text):
    for name, content in program_files("", preset("plums").station).items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(change(content.decode()).encode())
    return folder


def test_written_files_run_whole_or_by_block(tmp_path):
    for path in (written(tmp_path), tmp_path / "sorter.awl"):
        for rate in (None, 3, 32):
            run = virtual("plums", plc="s7-200", program=path, items=20, rate=rate)
            assert clean(run)["as_decided"] == 20


def test_comments_may_be_in_any_script(tmp_path):
    path = written(tmp_path) / "sorter.awl"
    path.write_bytes(path.read_bytes().replace(b"// First scan", "// 初始化".encode("gbk")))
    assert clean(virtual("plums", plc="s7-200", program=path, items=5))["as_decided"] == 5
    with pytest.raises(BadInputError, match="differ; give --program the one that you mean"):
        virtual("plums", plc="s7-200", program=tmp_path)


def test_program_for_other_link_settings_is_named(tmp_path):
    config = edited(tmp_path / "line", station=[("address = 1", "address = 2")])
    report = virtual(config, plc="s7-200", program=written(tmp_path)).run()
    assert "written for other link settings" in report["gave_up"]


def test_slow_belt_is_judged_rightly_across_an_outage(tmp_path):
    slow = [("= 1.5", "= 0.2"), ("= 1.6", "= 0.22"), ("= 20.0", "= 2.0")]
    assert clean(virtual(edited(tmp_path, station=slow), "unplugged", items=120))["failsafe"]


def test_own_rung_can_hold_the_feeder(tmp_path):
    def interlocked(text):
        return text.replace("LD     SM0.0\r\n=      V500.0", "LD     I1.5\r\n=      V500.0")

    assert virtual("plums", plc="s7-200", program=written(tmp_path, interlocked)).run()["fed"] == 0


def test_own_rung_with_a_mistake_is_named(tmp_path):
    folder = written(tmp_path, lambda text: text.replace("=      V500.0", "=      V99999.0"))
    with pytest.raises(BadInputError, match=r"SBR10_Plant\.awl:\d+: = V99999\.0"):
        virtual("plums", plc="s7-200", program=folder)


def test_library_is_given_the_station_files_settings(tmp_path):
    edits = [("address = 1", "address = 17"), ('"none"', '"even"'), ("115200", "57600")]
    run = virtual(edited(tmp_path, station=edits), plc="s7-200", items=1)
    run.run()
    given = run.world.cabinet.cpu.modbus
    assert (given.address, given.baud, given.parity, given.max_iq) == (17, 57600, 2, 0)


def test_program_refuses_the_geometry_of_other_wiring(tmp_path):
    (tmp_path / "p").mkdir()
    config = edited(tmp_path / "line", station=[("[plc]", "[plant]\nair_switch = true\n[plc]")])
    run = virtual(config, plc="s7-200", program=written(tmp_path / "p"))
    assert "made for other lanes, exits or wiring" in run.run()["gave_up"]
