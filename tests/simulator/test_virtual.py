import msgspec
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from sorter.config.station import FAILSAFE_RISK
from sorter.core import watch
from sorter.core.alarms import Alarm
from sorter.core.reasons import Reason
from sorter.core.record import AlarmRecord, Result
from sorter.simulator import virtual as virtual_module
from sorter.simulator.faults import ROUGH
from tests.lines import WITH_A_BELT, WITH_A_PLC, clean, edited, virtual


@settings(max_examples=40, deadline=None, derandomize=True, database=None, phases=[Phase.generate])
@given(
    st.sampled_from([("plums", 25), ("coal", 36), ("ten-lane", 250)]),
    st.floats(0.3, 1),
    st.sets(st.sampled_from([*ROUGH, "link-drops", "no-clocks"])),
    st.integers(0, 10**6),
)
def test_any_mix_of_faults_is_clean(line, load, faults, seed):
    name, highest = line
    report = clean(virtual(name, *faults, items=500, rate=load * highest, seed=seed))
    assert report["as_decided"] > 100


@pytest.mark.parametrize("name", WITH_A_PLC)
def test_rough_line_is_clean_and_its_faults_do_bite(name):
    report = clean(virtual(name, "rough", items=5000))
    assert {Reason.TOO_LONG, Reason.NO_READING} <= set(report["reasons"])
    assert report["untouched_as_decided"] == report["untouched"] > 3000


@pytest.mark.parametrize("name", WITH_A_BELT)
def test_rendered_items_are_judged_by_their_own_pixels_and_spectra(name):
    report = clean(virtual(name, "ramps", "crowding", items=120, symbolic=False))
    scores = report["scores"].values()
    assert scores
    assert all(score.get("accuracy", 1) > 0.95 and score.get("rmse", 0) < 0.5 for score in scores)


def test_devices_without_clocks_sort():
    assert clean(virtual("plums", "no-clocks", "ramps", "lost-readings"))["as_decided"] > 280


def test_late_frame_with_no_clock_does_not_pass_for_the_followers():
    assert clean(virtual("plums", "no-clocks", "late-readings", items=4000, seed=2))["failsafe"]


def test_seed_repeats_a_run():
    reports = [virtual("coal", "rough", seed=seed).run() for seed in (1, 1, 2)]
    first, again, other = ((r["exits"], r["link_wait_ms"]) for r in reports)
    assert first == again != other


@pytest.mark.parametrize("name", WITH_A_PLC)
def test_overload_costs_only_the_excess(name):
    report = clean(virtual(name, "slow-inference", items=2000))
    carried = report["as_decided"] / report["fed"] * report["items_per_s"]
    assert 0.9 < carried / report["inference_capacity_per_s"] < 1.1
    assert report["reasons"][Reason.OVERLOAD] > 0.99 * report["failsafe"]


def test_misplaced_camera_raises_an_alarm_and_sorts_nothing():
    run, records = virtual("plums", "camera-offset", rate=25), []
    run.listeners.append(records.append)
    assert clean(run)["failsafe"] == 300
    assert Alarm.READINGS_CONTRADICT in {r.alarm for r in records if isinstance(r, AlarmRecord)}


def test_wide_jets_on_a_crowded_belt_hit_no_neighbour(tmp_path):
    config = edited(tmp_path, station=[("width_mm = 13.0", "width_mm = 45.0")] * 4)
    assert clean(virtual(config, "crowding", items=1500))["reasons"][Reason.CROWDED] > 20


def test_jet_can_be_the_failsafe_exit(tmp_path):
    table = f'[failsafe]\nexit = "bin-4"\naccept = "{FAILSAFE_RISK}"\n[eye]'
    config = edited(tmp_path, station=[("[eye]", table)], recipe=[('"bin-1"', '"end"')])
    report = clean(virtual(config, "lost-readings", "crowding", "touching", items=2000))
    assert report["failsafe"] > 0
    assert report["exits"]["end"] > 0


@pytest.mark.parametrize("symbolic", [True, False])
def test_size_and_colour_rules_need_no_model(tmp_path, symbolic):
    config = edited(tmp_path)
    (tmp_path / "recipe.toml").write_text("""
        format = 1
        name = "size"
        grades = [{ name = "a", exit = "bin-1" }, { name = "b", exit = "bin-2" }]
        [[rules]]
        name = "short"
        measure = "length_mm"
        bands = [{ below = 30, grade = "b" }, { grade = "a" }]
        [[rules]]
        name = "red"
        measure = "camera.hue_deg"
        bands = [{ below = 55, grade = "b" }, { grade = "a" }]
    """)
    report = clean(virtual(config, items=60, symbolic=symbolic))
    assert set(report["exits"]) == {"bin-1", "bin-2"}


def test_referee_fails_jets_that_are_one_item_out():
    report = virtual("plums", "jet-offset").run()
    assert not report["clean"]
    assert report["missorted"] > 250


@pytest.mark.parametrize(
    ("forgery", "count"),
    [
        (None, "unaccounted"),
        ({"exit": "end"}, "unaccounted"),
        ({"result": Result.PASSED}, "unaccounted"),
        ({"grade": "best"}, "missorted"),
        ({"outputs": {}}, "missorted"),
        ({"ordered": "end"}, "missorted"),
        ({"reason": Reason.CROWDED}, "missorted"),
        ({"result": Result.UNKNOWN, "exit": None, "reason": Reason.TOO_SLOW}, "missorted"),
    ],
)
def test_referee_fails_a_missing_or_false_record(forgery, count):
    run = virtual("plums", items=50)
    receive = run.referee.receive

    def forge(record):
        if getattr(record, "item", 0) != 20:
            receive(record)
        elif forgery:
            receive(msgspec.structs.replace(record, **forgery))

    run.referee.receive = forge
    report = run.run()
    assert (report[count], report["clean"]) == (1, False)


def test_referee_fails_an_excuse_that_is_not_true(monkeypatch):
    monkeypatch.setattr(watch, "doubt", lambda *_: Reason.NO_READING)
    assert virtual("plums", items=50).run()["missorted"] == 50


def test_referee_fails_a_neighbours_spectrum(monkeypatch):
    passage = watch.passage
    monkeypatch.setattr(watch, "doubt", lambda *_: None)
    monkeypatch.setattr(watch, "passage", lambda *a: [mm + 20 for mm in passage(*a)])
    assert virtual("plums", items=50).run()["missorted"] > 40


def test_referee_fails_results_that_reach_the_wrong_item(monkeypatch):
    outcome, earlier = virtual_module.outcome, {}

    def one_behind(now, job, result):
        stale, earlier[job.model] = earlier.get(job.model, result), result
        return outcome(now, job, stale)

    monkeypatch.setattr(virtual_module, "outcome", one_behind)
    assert virtual("plums", items=40, symbolic=False).run()["missorted"] > 10


def test_small_rig_survives_a_rough_line():
    report = clean(virtual("small-rig", "rough", items=150))
    assert report["reasons"][Reason.BELT_UNSTEADY] and report["as_decided"] > 20
