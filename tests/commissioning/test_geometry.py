import random

import pytest

from sorter.commissioning.conversation import PlcError
from sorter.commissioning.geometry.aiming import Aiming
from sorter.commissioning.geometry.course import shared_trigger
from sorter.commissioning.geometry.rig import Rig, UntrustedError
from sorter.core.line import Jet
from sorter.core.units import MS, SECOND
from sorter.plc.geometry import Geometry
from tests.commissioning.integrator import Trial, values, varied
from tests.lines import FIXED_SPEED, PLANT, POINT, edited, preset


def moved(**by_mm):
    """A station file in which the first of each of these tables is out by so much."""

    def file(truth, _):
        update = {}
        for table, mm in by_mm.items():
            first, *rest = getattr(truth, table)
            update[table] = [first.model_copy(update={"offset_mm": first.offset_mm + mm}), *rest]
        return truth.model_copy(update=update)

    return file


def aimed(answer):
    """A jet's search alone, given a function from a blast and the speed to hit or miss."""
    aiming = Aiming(Jet("jet", 2000, 13, 5, 8, 0, 100), 2)
    for per_ms in (1.5, 0.5):
        aiming.start(1000 * per_ms, [8 * per_ms, 80 * per_ms], 500, 0.6)
        while blast := aiming.next_blast():
            aiming.learn(blast, answer(blast, per_ms))
    return aiming.result()


@pytest.mark.parametrize(
    ("name", "edits", "faults"),
    [
        (POINT, [], []),
        ("coal", [], ["no-clocks", "eye-bounce", "lost-readings", "extra-readings"]),
        (POINT, [('trigger = "eye"', 'trigger = "software"')], ["no-clocks", "counter-wrap"]),
        ("plums", [('"Mono12"', '"Mono12Packed"')], ["no-clocks"]),
    ],
)
def test_stations_are_found_within_2_mm(tmp_path, name, edits, faults):
    trial = Trial(edited(tmp_path, name, edits), 0, faults=faults, devices=True)
    results = trial.stations()
    assert set(results) == {"camera", "nir"} and not trial.permitted
    for station, result in results.items():
        true, found = trial.truth.stations[station], values(result)
        assert abs(trial.file.stations[station].offset_mm - true.offset_mm) > 10
        assert trial.station_error_mm(station, result) < 2
        assert found["delay_ms"] == pytest.approx(true.delay_ms, abs=1)
        if getattr(true, "trigger", "") == "eye":
            assert found["trigger_mm"] == pytest.approx(true.trigger_mm, abs=1)
        else:
            assert "trigger_mm" not in found


def test_free_cameras_and_one_lane_of_many_are_enough():
    trial = Trial("ten-lane", 2, devices=True)
    assert max(trial.station_error_mm(*each) for each in trial.stations(lane=6).items()) < 2


@pytest.mark.parametrize("by_mm", [-100, 100])
def test_camera_that_the_plc_triggers_beside_the_piece_is_still_found(tmp_path, by_mm):
    trial = Trial(edited(tmp_path, POINT, PLANT), devices=True, file=moved(cameras=by_mm))
    assert trial.station_error_mm("camera", trial.stations()["camera"]) < 2


def test_cameras_that_the_plc_triggers_keep_to_one_place():
    station = preset("plums").station
    first = station.cameras[0].model_copy(update={"trigger": "plc"})
    second = first.model_copy(update={"offset_mm": 410.0, "trigger_mm": 7.0})
    station = station.model_copy(update={"cameras": [first, second]})
    changes = {("cameras", 0, "offset_mm"): 402.0, ("cameras", 1, "offset_mm"): 405.25}
    assert shared_trigger(station, changes) == {("cameras", 1, "trigger_mm"): 13.75}
    assert shared_trigger(station, {("exits", 0, "offset_mm"): 2000.0}) == {}


def test_regular_gaps_are_refused():
    trial = Trial("plums", devices=True)
    trial.world.feeder.hand_gap = lambda: 60.0
    trial.person.act = lambda text, act=trial.person.act: act(text + " 30" * (text[:4] == "feed"))
    assert set(trial.stations().values()) == {
        "the gaps were too regular to tell which piece was which"
    }


def test_station_out_of_reach_is_refused_and_the_other_is_measured():
    trial = Trial("plums", devices=True, file=moved(line_cameras=400))
    results = trial.stations()
    assert "it saw no more than" in results["nir"]
    assert trial.station_error_mm("camera", results["camera"]) < 2


def test_camera_with_a_wrong_scale_is_refused():
    def file(truth, _):
        camera = truth.cameras[0].model_copy(update={"mm_per_px": 0.035})
        return truth.model_copy(update={"cameras": [camera]})

    assert "mm_per_px" in Trial("plums", devices=True, file=file).stations()["camera"]


def test_clock_that_stamps_readings_late_is_refused():
    trial = Trial("plums", devices=True)
    trial.world.instruments["nir"].spot = lambda start, spot=trial.world.instruments["nir"].spot: (
        spot(start - 20 * MS)
    )
    assert "which no delay explains" in trial.stations()["nir"]


def test_speeds_too_alike_are_refused():
    trial = Trial("plums", devices=True)
    trial.person.act = lambda text, act=trial.person.act: act(text.replace("0.5", "1.2"))
    with pytest.raises(UntrustedError, match=r"too like 1\.50 m/s"):
        trial.stations()


@pytest.mark.parametrize(
    ("name", "eyes", "lead_ms", "lies"),
    [("plums", True, 22, []), ("coal", False, 3, [2]), ("coal", True, 15, [])],
)
def test_blasts_are_put_within_4_mm_with_40_pieces(tmp_path, name, eyes, lead_ms, lies):
    trial = Trial(varied(tmp_path, name, eyes, lead_ms), 3, lies=lies)
    result = trial.jet(1)
    assert trial.person.pieces <= 40 and bool(trial.person.answered) != eyes
    assert values(result)["lead_ms"] == pytest.approx(lead_ms, abs=1)
    air = trial.world.air
    assert air.longest_on_ns <= trial.truth.exits[0].max_on_ms * MS and not trial.permitted
    assert max(trial.blast_errors_mm(1, result, 5)) < 4


def test_soft_plc_at_one_speed_keeps_the_lag_and_fits_the_offset_to_it():
    trial = Trial("small-rig", 1)
    found, true, stated = values(trial.jet(1)), trial.truth.exits[0], trial.file.exits[0]
    assert set(found) == {"offset_mm"} and len(trial.person.speeds) == 1
    late_mm = (stated.lead_ms - true.lead_ms) * trial.truth.belt.speed_m_s
    assert found["offset_mm"] == pytest.approx(true.offset_mm + late_mm, abs=2)
    assert trial.person.pieces <= 40 and not trial.world.air.over_limit


def test_at_one_speed_a_device_with_no_clock_keeps_its_delay(tmp_path):
    trial = Trial(edited(tmp_path, POINT, FIXED_SPEED), faults=["no-clocks"], devices=True)
    for name, result in trial.stations().items():
        assert "delay_ms" not in result.values and trial.station_error_mm(name, result) < 2


@pytest.mark.parametrize("mistaken", [1, 9, 19, 25, 36])
def test_one_mistaken_answer_is_outvoted(mistaken):
    draw, asked = random.Random(mistaken), []
    offset_mm, lag_ms = draw.uniform(1900, 2100), draw.uniform(2, 30)

    def answer(blast, per_ms):
        asked.append(blast)
        out_mm = blast.middle_mm + per_ms * lag_ms - offset_mm + draw.gauss(0, 0.4 * per_ms)
        return (abs(out_mm) <= (blast.swept_mm + 16) / 2) != (len(asked) == mistaken)

    found = values(aimed(answer))
    assert mistaken <= len(asked) <= 40
    for per_ms in (1.5, 0.5):
        assert abs(found["offset_mm"] - offset_mm - per_ms * (found["lead_ms"] - lag_ms)) < 2


@pytest.mark.parametrize(("hits", "why"), [(0, "no piece"), (0.5, "contradict"), (1, "contradict")])
def test_answers_that_ignore_the_blast_are_refused(hits, why):
    for seed in range(4 if 0 < hits < 1 else 1):
        draw = random.Random(seed)
        with pytest.raises(UntrustedError, match=why):
            aimed(lambda *_, draw=draw: draw.random() < hits)


def test_pieces_sent_in_pairs_never_count():
    trial = Trial("coal")
    trial.person.act = lambda text, act=trial.person.act: act(text.replace("feed 1", "feed 2"))
    with pytest.raises(UntrustedError, match="another followed it"):
        trial.jet(1)
    assert not trial.person.answered


def test_belt_that_changes_speed_voids_the_trials():
    trial = Trial("coal")

    def act(text, act=trial.person.act):
        act(text)
        if text == "feed 1":
            act("speed 1.2")

    trial.person.act = act
    with pytest.raises(UntrustedError, match=r"did not keep to 2\.00 m/s"):
        trial.jet(1)


def test_plc_that_falls_silent_ends_it_with_the_cause():
    trial = Trial("coal")
    trial.world.troubles.spans["link-drops"].append((5 * SECOND, 500 * SECOND))
    with pytest.raises(PlcError, match="no reply"):
        trial.jet(1)


def test_plc_gets_its_geometry_back_even_with_a_piece_on_the_belt():
    trial = Trial("coal")
    plc, own = trial.world.cabinet.plc, Geometry.of(Rig(trial.file, trial.person).line)

    def interrupt():
        if plc.lanes and plc.lanes[0].slots:
            raise KeyboardInterrupt

    trial.each_look = interrupt
    with pytest.raises(KeyboardInterrupt):
        trial.jet(1)
    assert plc.geometry != own
    trial.each_look = lambda: None
    assert trial.run(Rig(trial.file, trial.person).put_back())
    assert plc.geometry == own and not trial.permitted and not trial.world.air.opened
