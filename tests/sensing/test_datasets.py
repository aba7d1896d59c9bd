import shutil

import openpyxl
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


def test_listing_skips_system_files_and_circular_links_but_not_strange_formats(beans):
    for name in (".DS_Store", "good/._1.png", "good/Thumbs.db", "README.md"):
        (beans / name).touch()
    (beans / "good/again").symlink_to(beans)
    data = read_data_set(beans)
    assert (len(data), data.notes) == (3, ())
    (beans / "good/3.heic").touch()
    with pytest.raises(BadInputError, match=r"3\.heic: not a photo"):
        read_data_set(beans)


def test_files_of_other_kinds_in_class_folders_are_named(beans):
    for name in ("good/1.txt", "bad/scan.jdx", "bad/1.json"):
        (beans / name).touch()
    (note,) = read_data_set(beans).notes
    assert note.endswith("not photos: 'bad/1.json', 'bad/scan.jdx', 'good/1.txt'")


def test_photos_that_the_table_leaves_out_are_named(beans):
    (beans / "labels.csv").write_text("file,label\ngood/1.png,a\n")
    (note,) = read_data_set(beans).notes
    assert note.endswith("does not list them: 'bad/1.png', 'good/2.PNG'")


def test_table_may_name_a_file_in_another_case_or_form(beans):
    (beans / "bad/1.png").rename(beans / "bad/Abi\u0302me\u0301 李.png")
    (beans / "labels.csv").write_text(
        "file,label\nBAD/abîmé 李.PNG,a\nGood\\2.png,b\n./good/1.png,b"
    )
    data = read_data_set(beans)
    assert ([data.photo(row).max() for row in range(3)], data.notes) == ([0, 2, 1], ())


def test_name_that_fits_two_files_but_for_case_is_not_guessed_at(beans):
    shutil.copy(beans / "bad/1.png", beans / "good/2.png")
    (beans / "labels.csv").write_text("file,label\ngood/2.Png,a\n")
    with pytest.raises(BadInputError, match="no such photo"):
        read_data_set(beans)


def test_folder_may_have_its_table_as_a_workbook_or_with_tabs(beans):
    book = openpyxl.Workbook()
    book.active.append(["Taken on Monday"])
    sheet = book.create_sheet("Beans")
    for row in (["file", "grade"], ["bad/1.png", 2], ["good/1.png", 1], ["good/2.PNG", 1]):
        sheet.append(row)
    book.save(beans / "Labels.XLSX")
    data = read_data_set(beans)
    assert (data.name, data.labels) == ("beans", ["2", "1", "1"]) and "'Sheet'" in data.notes[0]
    (beans / "spectra.tsv").write_text("label\t900\t901\na\t1\t2\n")
    data = read_data_set(beans)
    assert data.spectra.tolist() == [[1, 2]] and "'Labels.XLSX'" in data.notes[0]


def gauged(beans, *cells):
    rows = [f"{n},{cell},{n.count('o')}.5" for n, cell in zip(PHOTOS, cells, strict=True)]
    (beans / "labels.csv").write_text("\n".join(["file,浓度（g/L）,灰分", *rows]), "utf-8")
    return read_data_set(beans, process=["浓度（g/L）"])


PHOTOS = "bad/1.png", "good/1.png", "good/2.PNG"


@pytest.mark.parametrize("unit", ["", " g/L", "%", " kg/m3", "℃", "克/升"])
def test_process_input_is_read_in_any_unit_and_is_no_target(beans, unit):
    data = gauged(beans, *(number + unit for number in ("20", "32.5", "4e1")))
    assert (data.target, data.labels) == ("灰分", [0.5, 2.5, 2.5])
    assert data.subset([2, 1]).process["浓度（g/L）"].tolist() == [40, 32.5]


@pytest.mark.parametrize(
    ("cell", "says"), [("", "every row needs"), ("3 mg/L", "in g/L"), ("3", "in g/L")]
)
def test_process_input_that_is_missing_or_in_another_unit_is_named(beans, cell, says):
    with pytest.raises(BadInputError, match=f"line 3, column 浓度.*{says}"):
        gauged(beans, "1 g/L", cell, "2 g/L")
