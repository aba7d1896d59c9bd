"""`sorter bench`: what it reports and how it decides. No test here holds a time to a target."""

import asyncio
import json
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest
from typer.testing import CliRunner

from sorter.bench import ceiling, lines, peers
from sorter.bench.ceiling import Ceiling, shortfall
from sorter.bench.figures import Figure
from sorter.bench.gpu import answered_per_s
from sorter.bench.lines import SHAPES
from sorter.bench.overall import parts
from sorter.bench.trials import DEMO_MODEL, POINTS, REEL, Trials
from sorter.cli.bench_overall import PARTS, figure_text
from sorter.cli.main import app
from sorter.core.errors import BadInputError
from sorter.inference.model import Model
from sorter.inference.session import CPU, Gpu
from sorter.simulator.sources import sources
from sorter.simulator.world import World
from tests.lines import report, sorter

computing = pytest.mark.computing
GOOD = {"clean": True, "fed": 9, "as_decided": 9, "reasons": {"unknown_object": 1}, "busy": None}
GOOD |= {"latency_ms": {"p50": 2, "p99": 9}, "items_per_s": 1}


def trials():
    return Trials([], [], 2, print)


def test_line_is_judged_and_each_process_has_its_share():
    found = report("bench", "--only", "ten-lane", "--seconds", 3)
    figures = {each["name"].strip(): each for each in found["parts"]["ten-lane"]}
    shares = [figures[name]["value"] for name in ("camera", "nir", "inference", "control")]
    shares += [figures[name]["value"] for name in ("journal", "recorder")]
    assert min(shares) > 0 and sum(shares) == pytest.approx(figures["CPU an item"]["value"])
    assert figures["CPU an item"]["at_most"] == figures["bare models"]["value"] + 1.5
    assert figures["fed"]["note"].startswith("600 items of rendered")
    assert figures["latency of camera, p50"]["at_most"] == 4.6 and "accuracy of looks" in figures
    assert found["met"] == (not any(Figure(**each).missed for each in figures.values()))


@computing
@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--only", "speed"], "--only = 'speed'"),
        (["--pipeline", "nowhere"], "must be a venv's folder"),
        (["--peers", "records"], "--peers does not go before records"),
        (["--data", "nowhere"], "nowhere"),
    ],
)
def test_bad_options_are_refused(arguments, words):
    done = sorter("bench", *arguments)
    assert (done.returncode, words in done.stderr) == (2, True), done.stderr


@computing
def test_help_names_every_part_and_peers_run_only_if_asked():
    assert PARTS.replace(" or", ",").split(", ") == [*parts([], True, None)]
    assert parts([], True, None).keys() - parts([], False, None).keys() == {"peers", "papers"}


@computing
@pytest.mark.parametrize(
    ("figure", "words"),
    [
        (Figure("a", 4.6, at_most=4.6), "target: at most 4.6"),
        (Figure("a", 4.7, at_most=4.6), "MISSED: at most 4.6"),
        (Figure("a", 1, at_most=0), "MISSED: at most 0"),
        (Figure("a", float("nan"), at_least=2), "MISSED: at least 2"),
        (Figure("a", None, note="no GPU", at_least=2), "not measured: no GPU"),
    ],
)
def test_figure_stands_beside_its_target(figure, words):
    assert figure_text(figure).endswith(words)


@computing
@pytest.mark.parametrize(
    "amiss",
    [
        {"reasons": {"overload": 1}},
        {"clean": False},
        {"as_decided": 8},
        {"latency_ms": {"p99": 300}},
    ],
)
def test_rate_is_not_carried_if_anything_is_amiss(amiss):
    assert shortfall(GOOD | amiss) and not shortfall(GOOD)


@computing
@pytest.mark.parametrize("most", [0, 40, 199, 200, 330])
def test_ceiling_is_a_rate_that_was_carried_and_close_to_one_that_was_not(monkeypatch, most):
    def metered(rate):
        return Mock(run=lambda: GOOD | {"clean": rate <= most})

    monkeypatch.setattr(ceiling, "Metered", metered)
    search = Ceiling(lambda rate: rate, 200)
    while not search.found:
        search.step()
    assert most / 1.04 <= search.carried <= most and search.beyond


@computing
def test_wider_longer_and_faster_lines_pass_the_check():
    made = [trials().ten_lane(20, 1, *shape).setup for shape in SHAPES.values()]
    assert [len(each.devices) for each in made] == [2, 12, 48, 12]
    assert made[3].line.clear_mm > 9 * made[1].line.clear_mm
    assert trials().ten_lane(600, 1).setup.station.lanes == 24
    assert len(trials().five_mp(600, 1).setup.devices) == 10
    with pytest.raises(BadInputError, match="at most 64 lanes"):
        trials().ten_lane(1800, 1)


@computing
def test_ten_lanes_spectra_have_their_stated_points():
    line = trials().preset("ten-lane")
    assert sources(World(line), line.stock)["nir.1"].blank.shape == (POINTS,)


@computing
def test_peers_give_our_classes_to_the_lines_own_frames():
    with peers._rivals(
        trials(), Model(DEMO_MODEL), dict.fromkeys(("ours", "script", "tuned"))
    ) as rivals:
        for each in rivals.values():
            seconds = 0.1
            while len(each.verdicts) < REEL:
                each.race(seconds := 2 * seconds)
        ours = rivals.pop("ours").verdicts
        assert len(set(ours)) > 2
        for each in rivals.values():
            assert sum(a == b for a, b in zip(each.verdicts, ours, strict=True)) >= REEL - 3


@computing
def test_peer_that_cannot_start_is_named_with_its_error():
    venv = {"pipeline": Path(sys.executable)}  # ours, which has no streamvision
    with (
        peers._rivals(trials(), Model(DEMO_MODEL), venv) as rivals,
        pytest.raises(BadInputError) as refusal,
    ):
        rivals["pipeline"].race(0.1)
    assert "'pipeline' failed: ModuleNotFoundError: No module named 'streamv" in str(refusal.value)


@computing
def test_inference_process_answers_in_batches_from_slots():
    per_s, notes = asyncio.run(answered_per_s(DEMO_MODEL, Gpu(CPU, True, 4), 0.3))
    assert per_s > 0 and notes == ("defects.onnx runs on CPU, fp16, in batches of up to 4",)


@computing
def test_part_that_fails_costs_no_other(monkeypatch):
    monkeypatch.setattr(lines, "flat", Mock(side_effect=BadInputError("too wide")))
    monkeypatch.setattr(lines, "help_text", lambda trials: [Figure("a", 1)])
    monkeypatch.setattr("signal.signal", Mock())
    done = CliRunner().invoke(app, "bench --only help --only flat --only gpu --json")
    found = json.loads(done.stdout)
    assert (done.exit_code, [*found["parts"]]) == (1, ["help", "flat", "gpu"])
    assert "flat" in found["missed"] and found["parts"]["flat"][0]["note"] == "too wide"
