import shutil

import pytest
from PIL import Image

from sorter.core.errors import BadInputError
from sorter.sensing.datasets import read_data_set
from sorter.sensing.labels import unit_of


@pytest.fixture
def beans(tmp_path):
    for shade, name in enumerate(["bad/1.png", "good/1.png", "good/2.PNG"]):
        path = tmp_path / "beans" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (8, 6), shade).save(path)
    return tmp_path / "beans"


def test_class_folders_give_the_labels(beans):
    data = read_data_set(beans)
    assert (data.name, data.target, data.labels) == ("beans", "label", ["bad", "good", "good"])
    assert data.photo(2)[0, 0].tolist() == [2, 2, 2]


def test_labels_csv_sets_order_target_and_groups_even_with_windows_paths(beans):
    (beans / "Labels.csv").write_text("File,mass_g,group\ngood\\2.PNG,1.5,x\nbad/1.png,2,x\n")
    data = read_data_set(beans)
    assert (data.ids, data.groups) == (["good/2.PNG", "bad/1.png"], ["x", "x"])
    assert (data.target, data.labels) == ("mass_g", [1.5, 2.0])


def test_file_column_pairs_a_photo_with_each_spectrum(beans):
    (beans / "spectra.csv").write_text("file,label,900,901\ngood/1.png,a,1,2\nbad/1.png,b,3,4\n")
    second = read_data_set(beans).subset([1])
    assert second.inputs == ("photo", "spectrum")
    assert (second.photo(0).max(), second.spectra.tolist(), second.labels) == (0, [[3, 4]], ["b"])


def test_loose_photos_can_be_predicted_but_not_trained_on(beans):
    assert read_data_set(beans / "good", labelled=False).labels is None
    assert read_data_set(beans / "good/1.png", labelled=False).ids == ["1.png"]
    with pytest.raises(BadInputError, match=r"1\.png: has no label"):
        read_data_set(beans / "good")


@pytest.mark.parametrize(
    ("folders", "says"),
    [
        ("train test", "splits, not classes"),
        ("training valid test", "splits, not classes"),
        ("Train_set testing extra", "splits, not classes"),
        ("Good good bad", "spell each class one way"),
    ],
)
def test_folders_that_are_not_classes_can_only_be_predicted(beans, tmp_path, folders, says):
    for name in folders.split():
        shutil.copytree(beans, tmp_path / "set" / name)
    with pytest.raises(BadInputError, match=says):
        read_data_set(tmp_path / "set")
    assert read_data_set(tmp_path / "set", labelled=False).labels is None


def test_a_class_may_be_called_valid(beans):
    (beans / "good").rename(beans / "valid")
    assert read_data_set(beans).classes == ["bad", "valid"]


def test_every_unreadable_or_unlabelled_row_is_named_at_once(beans):
    (beans / "bad/1.png").write_text("not a picture")
    (beans / "labels.csv").write_text("file,label\nbad/1.png,a\ngood/1.png,\ngone.png,b\n")
    with pytest.raises(BadInputError) as caught:
        read_data_set(beans)
    unlabelled, broken, missing = caught.value.mistakes
    assert "line 3, column label" in unlabelled
    assert "line 2" in broken and "not a photo" in broken
    assert "line 4" in missing and "no such photo" in missing


def test_unclear_target_lists_the_candidates_unless_no_labels_are_needed(tmp_path):
    path = tmp_path / "fruit.csv"
    path.write_text("Sugar,acid,900,901\n1.5,2.5,1,2\n")
    with pytest.raises(BadInputError, match=r"--target: one of 'Sugar', 'acid'"):
        read_data_set(path)
    with pytest.raises(BadInputError, match=r"target = 'brix'.*'Sugar', 'acid'"):
        read_data_set(path, "brix")
    assert read_data_set(path, "sugar").labels == [1.5]
    assert read_data_set(path, labelled=False).labels is None


@pytest.mark.parametrize(
    ("column", "cells", "labels"),
    [
        ("label", "0 1 2 1.0", ["0", "1", "2", "1"]),
        ("label", "0.5 1 2 1", [0.5, 1, 2, 1]),
        ("ripe", "0 1 0 1", ["0", "1", "0", "1"]),
        ("ash_percent", "0 1 0 1", [0, 1, 0, 1]),
        ("sugar", "11 14 11 14", [11, 14, 11, 14]),
        ("Sugar Brix", "1 2 1 2", [1, 2, 1, 2]),
        ("Moisture (%)", "1 2 1 2", [1, 2, 1, 2]),
        ("sugar", "10% 11.5% 10%", [10, 11.5, 10]),
        ("mass", "10g 11g 10g", [10, 11, 10]),
        ("grade", "10mm 20mm", ["10mm", "20mm"]),
        ("bin", "1a 1b 2a", ["1a", "1b", "2a"]),
        ("fibre", "NA PET 6 wool", ["NA", "PET", "6", "wool"]),
    ],
)
def test_codes_are_classes_and_measurements_are_numbers(tmp_path, column, cells, labels):
    rows = "".join(f"{cell},1,2\n" for cell in cells.split())
    (tmp_path / "spectra.csv").write_text(f"{column},900,901\n{rows}")
    assert read_data_set(tmp_path).labels == labels


def test_word_among_measurements_is_a_mistake_not_a_class(tmp_path):
    (tmp_path / "spectra.csv").write_text("sugar,900,901\n1.5,1,2\n2.5,1,2\nlost,1,2\n")
    with pytest.raises(BadInputError, match="line 4, column sugar = 'lost'"):
        read_data_set(tmp_path)


def test_fingerprint_follows_content_not_place(beans, tmp_path):
    shutil.copy(beans / "good/1.png", tmp_path / "renamed.png")
    data, copy = read_data_set(beans), read_data_set(tmp_path / "renamed.png", labelled=False)
    assert [data.fingerprint(row) == copy.fingerprint(0) for row in range(3)] == [0, 1, 0]


def test_missing_or_empty_folder_is_told_the_forms(tmp_path):
    for path in (tmp_path, tmp_path / "gone"):
        with pytest.raises(BadInputError, match="a data set is a folder of class folders"):
            read_data_set(path)


def test_unit_comes_from_a_plain_suffix_only():
    names = ["sugar_g_per_l", "ash_percent", "sugar", "dose_ug_per_kg", "Acid [g/L]", "Size (µm)"]
    assert [unit_of(name) for name in names] == ["g/L", "%", "", "", "g/L", "µm"]


def test_cells_give_the_unit_only_if_all_share_it(tmp_path):
    (tmp_path / "spectra.csv").write_text("sugar;900;901\n10,5 %;1;2\n11%;1;2\n")
    data = read_data_set(tmp_path)
    assert (data.labels, data.unit) == ([10.5, 11], "%")
    (tmp_path / "spectra.csv").write_text("sugar,900,901\n10%,1,2\n11%,1,2\n0.12,1,2\n")
    with pytest.raises(BadInputError, match=r"line 4.*must be a number in %"):
        read_data_set(tmp_path)


def test_target_may_have_a_name_that_would_mean_id(tmp_path):
    (tmp_path / "spectra.csv").write_text("Sample,900,901\ncoal,1,2\n")
    assert read_data_set(tmp_path, "sample").labels == ["coal"]
