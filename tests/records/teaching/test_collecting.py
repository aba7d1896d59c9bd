import csv
import io
import json
import shutil
from collections import Counter

import pytest
from msgspec.structs import replace
from typer.testing import CliRunner

from sorter.cli.main import app
from sorter.cli.place import change_lot
from sorter.config.presets import PRESETS
from sorter.core.errors import BadInputError
from sorter.core.reasons import Reason
from sorter.records import queries
from sorter.records.schema import FILE_NAME, reading
from sorter.records.teaching.labels import Labels
from sorter.sensing.datasets import read_data_set
from tests.lines import sorter


def teach(state, *arguments):
    words = ["teach", *map(str, arguments), "--state", str(state), "--json"]
    return json.loads(CliRunner().invoke(app, words, catch_exceptions=False).stdout)


def counts(state):
    return {each["label"]: each["usable"] for each in teach(state, "list")["labels"]}


def test_export_gives_through_predict_the_outputs_that_the_journal_holds(state, tmp_path):
    report = teach(state, "export", tmp_path / "d")
    assert (report["labels"], report["model"]) == ({"coal": 19, "gangue": 20}, "lumps")
    assert report["left_out"] == {"feed_faults": 1, "without_readings": 0, "dropped": 0}
    assert report["train"] == f"sorter train {tmp_path / 'd'} --out new.onnx"
    done = sorter("predict", PRESETS / "coal/lumps.onnx", tmp_path / "d")
    predicted = list(csv.DictReader(io.StringIO(done.stdout)))
    assert [int(row["id"]) for row in predicted] == [n for n in range(1, 41) if n != 5]
    with reading(state / FILE_NAME) as database:
        for row in predicted:
            own = queries.item_row(database, int(row["id"])).record.outputs["lumps"]
            assert (row["prediction"], row["unknown"]) == (own.label, str(int(own.unknown)))
            assert float(row["confidence"]) == pytest.approx(own.confidence, abs=1e-4)


def test_batch_is_one_group_unless_it_holds_nearly_all_of_its_class(state, tmp_path):
    teach(state, "label", "41-60", "--as", "coal")
    report = teach(state, "export", tmp_path, "--station", "nir")
    data = read_data_set(tmp_path)
    assert data.inputs == ("spectrum",)
    parts = {("gangue", f"batch 2 part {n}"): 4 for n in range(1, 6)}
    whole = {("coal", "batch 1"): 19, ("coal", "lot 3"): 20}
    assert Counter(zip(data.labels, data.groups, strict=True)) == whole | parts
    assert [each[:25] for each in report["warnings"]] == ["'gangue' came mostly from"]


def test_labelled_item_outlives_its_trace_and_pictures(state, tmp_path):
    shutil.rmtree(state / "pictures")
    assert teach(state, "label", 43, "50-52", "--as", "=木", "--by", "Li")["items"] == [
        43,
        50,
        51,
        52,
    ]
    shutil.rmtree(state / "traces")
    report = teach(state, "export", tmp_path, "--lot", "A")
    assert read_data_set(tmp_path).labels == ["=木"] * 4
    assert "it does not know '=木'; this set has no 'coal', 'gangue'" in str(report["warnings"][1])
    with pytest.raises(BadInputError, match="item 44: no readings were kept"):
        teach(state, "label", 44, "--as", "coal")
    with reading(state / FILE_NAME) as database:
        said = [change for _, change in queries.changes(database, "WHERE kind = 'label'")]
    assert len(said) == 4 and all(change.who.startswith("Li (") for change in said)


def test_lot_with_a_number_for_a_name_does_not_hide_that_batch(state, tmp_path):
    change_lot(state, "lot-name", name="2")
    teach(state, "label", "--batch", 2, "--as", "shale")
    assert teach(state, "list")["batches"][1]["label"] == "shale"
    with pytest.raises(BadInputError, match="write '#2' or '#3'"):
        teach(state, "export", tmp_path / "set", "--lot", 2)


def test_items_own_label_comes_before_its_batchs_and_each_can_be_withdrawn(state):
    done = teach(state, "label", "4-6", "--as", "gangue")
    assert (done["items"], done["left_out"]) == ([4, 6], {"not confirmed as one whole item": [5]})
    teach(state, "drop", 7, 21)
    assert counts(state) == {"coal": 16, "gangue": 21}
    teach(state, "label", "--batch", 1, "--as", "shale")
    assert counts(state) == {"shale": 16, "gangue": 21}
    teach(state, "drop", "--batch", 1)
    assert counts(state) == {"gangue": 21}
    teach(state, "withdraw", "--batch", 1)
    teach(state, "withdraw", "1-60")
    assert counts(state) == {"coal": 19, "gangue": 20}


def test_items_whose_readings_were_lost_are_counted(state):
    for path in state.glob("collected.sqlite*"):
        path.unlink()
    assert [each["without_readings"] for each in teach(state, "list")["batches"]] == [19, 20]


def test_item_that_one_station_did_not_confirm_is_not_whole(state):
    with reading(state / FILE_NAME) as database:
        labels, record = Labels(database), queries.item_row(database, 1).record
        late = replace(record, rule=None, reason=Reason.LATE)
        assert labels.is_whole(late)
        assert not labels.is_whole(replace(late, readings={"nir": record.readings["nir"]}))
        assert not labels.is_whole(replace(record, reason=Reason.SLIPPED))


def test_label_that_is_new_or_nearly_another_is_told_at_the_start(state, tmp_path):
    assert "is a new class" in teach(state, "start", "shale")["warnings"][0]
    assert "nearly the class 'coal'" in teach(state, "start", "Coal")["warnings"][0]
    assert teach(state, "end")["usable"] == 0
    teach(state, "label", 1, "--as", "Coal")
    with pytest.raises(BadInputError, match="spell each class one way"):
        teach(state, "export", tmp_path)


def test_labels_of_a_target_with_a_unit_are_numbers(state, tmp_path):
    with pytest.raises(BadInputError, match="ash_percent is a number"):
        teach(state, "export", tmp_path, "--target", "ash_percent")
    for batch, label in (1, "12"), (2, "70,5"):
        teach(state, "label", "--batch", batch, "--as", label)
    teach(state, "export", tmp_path, "--target", "ash_percent")
    assert set(read_data_set(tmp_path).labels) == {12.0, 70.5}


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["label", 61, "--as", "x"], "its items are from 1 to 60"),
        (["label", "9-2", "--as", "x"], "must be a number or FIRST-LAST"),
        (["drop", "1-999999999999"], "at most 20,000 items"),
        (["label", 1, "--as", " "], "must say what the items are"),
        (["drop", "--batch", "A"], "must be one teaching batch"),
        (["drop", 50], "no label to drop"),
        (["drop"], "either items' numbers or --batch"),
        (["end"], "no teach batch is open"),
        (["export", "d", "--label", "rot"], "no item labelled 'rot'"),
        (["export", "d", "--station", "top"], "read by 'camera', 'nir' alone"),
        (["export", "d", "--target", "group"], "not be id, file, group"),
    ],
)
def test_mistake_is_named_and_changes_nothing(state, tmp_path, monkeypatch, arguments, said):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(BadInputError, match=said):
        teach(state, *arguments)
    assert counts(state) == {"coal": 19, "gangue": 20} and not list(tmp_path.iterdir())
