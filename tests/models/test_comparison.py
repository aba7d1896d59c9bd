import numpy as np

from sorter.simulator.rendered import render
from sorter_models.comparison import tables, trials
from sorter_models.comparison.contests import BASELINE, DEFAULT, Method


def test_each_row_is_scored_by_a_model_that_never_saw_it_and_a_run_resumes(tmp_path, monkeypatch):
    sugar, water = (render(product, 25, 0)[1] for product in ("plums", "ten-lane"))
    methods = [Method(BASELINE, "ridge"), Method(DEFAULT, "kernel-ridge")]
    monkeypatch.setattr(trials, "splits_of", lambda data: trials.folds(data, 0, 2))
    results = {d.name: [trials.trial(d, m, tmp_path) for m in methods] for d in (sugar, water)}
    trial = results[sugar.name][0]
    assert sorted(trial.tested.ids) == sorted(sugar.ids)
    known = set(trials.Model(trial.path).card.trained_on)
    assert not known & {trial.first.fingerprint(row) for row in range(len(trial.first))}
    assert trial.scores()["error"] < 0.3 * np.std(sugar.labels)
    assert [row[3] for row in tables.doubt_rows(results)] == ["100.0%"] * 2
    assert len(list(tables.score_rows(results))) == 2 * len(list(tables.standing_rows(results)))
    monkeypatch.setattr(trials, "train", None)
    assert trials.trial(sugar, methods[0], tmp_path).outputs == trial.outputs
