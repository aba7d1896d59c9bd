import errno
import json
import os
import re
import subprocess
import sys
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path

import msgspec
import numpy as np
import onnx
import pandas as pd
import pytest
from onnx import numpy_helper, parser

from sorter.cli.main import main
from sorter.inference.card import CARD_KEY, Card
from sorter.inference.model import Model
from sorter.sensing.datasets import DataSet
from sorter_models.evaluation import evaluate

HEADER = '<ir_version: 9, opset_import: ["" : 18]>'
# A row's bands are the model's answer, then its flag, so that a test says what each row is given.
ECHO = """echo (float[N, {bands}] spectrum) => (float[N, {width}] {output}, float[N, 1] unknown) {{
    {output} = MatMul(spectrum, answer)
    unknown = MatMul(spectrum, flag)
}}"""
# The camera always says the first class, and the spectrometer outweighs it.
FUSED = """fused (uint8[N, 8, 8, 3] photo, float[N, 3] spectrum, float[N, 2] present)
    => (float[N, 2] probabilities) {
    alive = MatMul(present, second)
    heard = MatMul(spectrum, answer)
    said = Mul(heard, alive)
    seen = MatMul(present, first)
    probabilities = Add(said, seen)
}"""


def opened(path, graph, weights, **card):
    model = parser.parse_model(HEADER + graph)
    for name, values in weights.items():
        model.graph.initializer.append(numpy_helper.from_array(np.float32(values), name))
    card = Card(**{"format": 1, "target": "label", **card})
    onnx.helper.set_model_props(model, {CARD_KEY: msgspec.json.encode(card).decode()})
    onnx.save(model, path)
    return Model(path)


@pytest.fixture
def echo(tmp_path):
    def build(classes=None, **card):
        width = len(classes or [0])
        graph = ECHO.format(
            bands=width + 1, width=width, output="probabilities" if classes else "value"
        )
        weights = {"answer": np.eye(width + 1)[:, :-1], "flag": np.eye(width + 1)[:, -1:]}
        nm = list(range(900, 901 + width))
        card |= {"classes": classes, "wavelengths_nm": nm}
        return opened(tmp_path / "m.onnx", graph, weights, **card)

    return build


def rows(labels, answers, groups=None, unknown=0):
    ids = [f"r{row}" for row in range(len(labels))]
    spectra = np.column_stack([answers, np.broadcast_to(unknown, len(ids))]).astype(np.float32)
    nm = 900.0 + np.arange(spectra.shape[1])
    return DataSet("lot", ids, list(groups or ids), "label", list(labels), nm, spectra)


def lumps():
    coal = np.array([0.96, 0.85, 0.55, 0.35, 0.05, 0.15, 0.25, 0.75])
    answers, unknown = np.column_stack([coal, 1 - coal]), np.arange(8) == 1
    return rows(["coal"] * 4 + ["rock"] * 4, answers, "aabbccdd", unknown)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = [], [], ""
        self.feed(html)
        self.text = " ".join(self.text.split())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, text):
        self.text += f" {text}" * (self.lasttag != "style")


@pytest.fixture
def sorter(echo, tmp_path, monkeypatch, capsys):
    data = lumps()
    table = pd.DataFrame(data.spectra, columns=data.wavelengths_nm).assign(label=data.labels)
    table.to_csv(tmp_path / "lot.csv", index=False)
    echo(["coal", "rock"])
    monkeypatch.chdir(tmp_path)

    def run(*options, data="lot.csv"):
        monkeypatch.setattr(sys, "argv", ["sorter", "evaluate", "m.onnx", data, *options])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run


def test_classes_get_calibration_groups_and_their_surest_mistakes(echo):
    report = evaluate(echo(["coal", "rock"]), lumps())
    scores, details = report["unseen"], report["details"]
    assert (scores["accuracy"], scores["unknown_share"], scores["groups"]) == (0.75, 0.125, 4)
    assert [row["id"] for row in details["mistakes"]] == ["r7", "r3"]
    errors = {group["group"]: group["error"] for group in details["groups"]}
    assert list(errors.items()) == [("b", 0.5), ("d", 0.5), ("a", 0), ("c", 0)]
    gaps = [0.04 + 0.05, 0.15 + 0.15, 0.75 - 0.25, 0.65, 0.45]  # by tenth, from the top
    assert details["calibration"]["error"] == pytest.approx(sum(gaps) / 8, rel=1e-3)


def test_stricter_confidence_trades_yield_for_purity_and_unknown_items_are_never_taken(echo):
    coal = evaluate(echo(["coal", "rock"]), lumps())["details"]["thresholds"][0]
    points = {p["threshold"]: (p["yield"], p["purity"]) for p in coal["points"]}
    assert [points[at] for at in (0, 0.6, 0.8, 0.99)] == [
        (0.5, 0.66667),
        (0.25, 0.5),
        (0.25, 1),
        (0, None),
    ]


def test_model_that_gives_no_confidence_gets_no_calibration(echo):
    model = echo(["coal", "rock"])
    model.gives_confidence = False
    report = evaluate(model, lumps(), page=True)
    assert report["details"]["calibration"] is None
    assert not re.search("Calibration|confident", Page(report["page"]).text)


def test_number_gets_thresholds_on_both_sides_and_intervals_around_its_scores(echo):
    true = np.arange(41.0)
    given = true + np.where(true == 19, 9, np.resize([1.5, -1.5], 41))
    report = evaluate(echo(), rows(true, given))
    curves = {curve["wanted"]: curve["points"] for curve in report["details"]["thresholds"]}
    assert curves["20 or more"][3] == {"threshold": 20, "yield": 0.95238, "purity": 0.95238}
    assert [curves[side][-1]["threshold"] for side in ("20 or more", "below 20")] == [23.1, 16.9]
    assert report["details"]["mistakes"][0]["id"] == "r19"
    for key in ("r", "rpd", "bias"):
        span = report["details"]["intervals"][key]
        assert span["low"] < report["unseen"][key] < span["high"]


def test_training_rows_have_no_part_in_the_findings(echo, capsys):
    data = lumps()
    model = echo(["coal", "rock"], trained_on=[data.fingerprint(7)])
    report = evaluate(model, data, page=True, robustness=True)
    assert [row["id"] for row in report["details"]["mistakes"]] == ["r3"]
    assert (report["all"]["rows"], report["robustness"]["rows"]) == (8, 7)
    assert "1 of the 7 unseen rows share a group" in capsys.readouterr().err
    assert "The other 1 trained the model" in Page(report["page"]).text


def test_page_on_training_rows_alone_opens_by_saying_so_with_the_scores_at_training(echo):
    data, scores = lumps(), {"method": "5 folds", "rows": 8, "accuracy": 0.625}
    model = echo(["coal", "rock"], trained_on=list(map(data.fingerprint, range(8))), scores=scores)
    report = evaluate(model, data, page=True)
    assert (report["unseen"], report["examined"]) == (None, "all")
    text = Page(report["page"]).text
    assert text.index("cannot test it") < text.index("62.5%") < text.index("75.0%")
    assert "Worst mistakes training rows" in text


def test_fused_model_is_scored_with_each_sensor_dead(tmp_path):
    weights = {"answer": np.eye(3)[:, :2], "second": [[0], [1]], "first": [[0.01, 0], [0, 0]]}
    card = {"classes": ["coal", "rock"], "wavelengths_nm": [900, 901, 902], "photo_px": 8}
    model = opened(tmp_path / "m.onnx", FUSED, weights, either_sensor=True, **card)
    data = replace(lumps(), photos=[np.full((20, 30, 3), 90, np.uint8)] * 8)
    report = evaluate(model, data, page=True, robustness=True)
    dead = {sensor: scores["accuracy"] for sensor, scores in report["dead_sensor"].items()}
    assert dead == {"photo": 0.75, "spectrum": 0.5}
    assert report["unseen"]["unknown_share"] is None
    page = Page(report["page"])
    assert "With the spectrometer dead 8 50.0%" in page.text
    sources = [value for name, value in page.attributes if name in ("src", "href")]
    assert sum(source.startswith("data:image/jpeg") for source in sources) == 2 + 10
    assert all(source.startswith(("data:", "#")) for source in sources)
    assert evaluate(model, data.only("photo"))["dead_sensor"] is None


@pytest.mark.parametrize("classes", [True, False])
def test_users_names_stay_text(echo, classes):
    name = '"><script>x</script>{{ 7*7 }}矸石'
    data = replace(lumps(), name=name, ids=[name] * 8, groups=[name, "b"] * 4)
    card = dict.fromkeys(["target", "arch", "data", "unit"], name)
    card["scores"] = {"method": name, "rows": name}
    if classes:
        model, data = echo(["coal", name], **card), replace(data, labels=["coal", name] * 4)
    else:
        model, data = echo(**card), replace(data, labels=[1.0, 2.0] * 4)
    html = evaluate(model, data, page=True, robustness=True)["page"]
    assert "script" not in Page(html).tags
    assert html.count("矸石") == html.count("&#34;&gt;&lt;script&gt;x&lt;/script&gt;{{ 7*7 }}") > 9


@pytest.mark.parametrize(
    ("labels", "answers", "groups"),
    [
        ([5.0], [5.0], None),
        ([5.0] * 3, [4.0, 5.0, 6.0], "aaa"),
        ([1.0, 2.0, 3.0], [0.0] * 3, "aab"),
        ([1e-9, 2e-9, 3e9], [1e-9, 2e-9, 3e9], None),
        (["rock"] * 2, [[0, 1]] * 2, "aa"),
        (["rock"] * 2, [[1, 0]] * 2, None),
    ],
)
def test_too_little_data_for_a_figure_leaves_it_out(echo, labels, answers, groups):
    model = echo(["coal", "rock"] if "rock" in labels else None)
    report = evaluate(model, rows(labels, answers, groups), page=True, robustness=True)
    assert not re.search(r"\b(nan|inf|None)\b", report.pop("page"))
    assert json.loads(json.dumps(report, allow_nan=False))["rows"] == len(labels)


@pytest.mark.parametrize("classes", [None, [f"{n:0>150}" for n in range(200)]])
def test_page_stays_small_with_many_rows_groups_and_classes(echo, classes):
    rng, count = np.random.default_rng(0), 4000
    labels = rng.choice(classes, count).tolist() if classes else rng.random(count)
    answers = rng.random((count, len(classes or [0])))
    data = rows(labels, answers, [f"g{row // 2}" for row in range(count)])
    assert len(evaluate(echo(classes), data, page=True)["page"]) < 700_000


def test_report_is_written_here_and_replaces_only_itself(sorter):
    assert sorter()[1].endswith("html: m-on-lot.html\n")
    status, out, _ = sorter("--json", "--robustness")
    assert (status, json.loads(out)["html"]) == (0, "m-on-lot.html")
    assert "Range analysis" in Path("m-on-lot.html").read_text("utf-8")
    Path("m-on-lot.html").write_text("my notes")
    status, out, err = sorter("--json")
    assert (status, json.loads(out)["html"], json.loads(out)["rows"]) == (0, None, 8)
    assert "no report was written" in err
    assert Path("m-on-lot.html").read_text() == "my notes"


@pytest.mark.parametrize(
    "place", ["notes.html", "link.html", "folder.html", "lot.csv", "lot.csv/r.html", "n" * 300]
)
def test_bad_place_is_refused_before_the_data_is_read(sorter, place):
    Path("notes.html").write_text("my notes")
    Path("link.html").symlink_to("nowhere")
    Path("folder.html").mkdir()
    status, out, err = sorter("--html", place + ".html" * ("." not in place), data="missing.csv")
    assert (status, out, "--html" in err) == (2, "", True)


def test_full_disk_keeps_the_earlier_report_and_the_scores(sorter, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    sorter("--html", "new/r.html")
    earlier = Path("new/r.html").read_bytes()
    monkeypatch.setattr(os, "fsync", full)
    status, out, err = sorter("--html", "new/r.html", "--robustness")
    assert (status, "accuracy: 0.75" in out, "No space" in err) == (2, True, True)
    assert [file.read_bytes() for file in Path("new").iterdir()] == [earlier]


def test_trial_is_printed_as_simulated_with_the_scale_that_it_took(sorter):
    out = sorter("--robustness")[1]
    assert "simulated on 8 rows" in out
    assert "taken as reflectance (a guess" in out
    assert re.search(r"\n +3 +2000 +0.15 +0.24 +0.75 +0.0\n", out)
    assert "taken as absorbance\n" in sorter("--robustness", "--spectra", "absorbance")[1]
    assert sorter("--spectra", "absorbance")[0] == 2


def test_whole_report_needs_only_the_plain_install(sorter):
    absent = dict.fromkeys(["torch", "sklearn", "scipy", "onnx", "matplotlib"])
    code = f"import sys; sys.modules |= {absent}; from sorter.cli.main import main; main()"
    command = [sys.executable, "-c", code, "evaluate", "m.onnx", "lot.csv", "--robustness"]
    subprocess.run(command, check=True, capture_output=True)
    assert Page(Path("m-on-lot.html").read_text("utf-8")).tags.count("svg") >= 4
