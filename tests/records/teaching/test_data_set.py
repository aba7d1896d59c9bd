import csv
from types import SimpleNamespace

import numpy as np
import pytest

from sorter.core.errors import BadInputError
from sorter.records.teaching import data_set
from sorter.records.teaching.data_set import write_data_set
from sorter.sensing.datasets import read_data_set

NM = np.linspace(903.27, 1700.1, 40, dtype=np.float32)
random = np.random.default_rng(0)


def photo():
    return random.integers(0, 256, (16, 16, 3), np.uint8)


def spectrum(nm=NM, pixels=0):
    return np.vstack([nm, random.normal(0.3, 0.3, (1 + pixels, len(nm)))]).astype(np.float32)


def example(item, readings, label="a", target="variety", **process):
    row = SimpleNamespace(record=SimpleNamespace(item=item, lane=1, process=process))
    return row, readings, {target: label}, f"={item}"


def test_photos_and_spectra_come_back_bit_for_bit_as_pairs_and_alone(tmp_path):
    given = [example(n, {"camera": photo(), "nir": spectrum()}) for n in range(1, 5)]
    written = write_data_set(tmp_path / "d", iter(given))
    sets = {kind: read_data_set(path) for kind, (path, _) in written.sets.items()}
    assert {kind: each.inputs for kind, each in sets.items()} == {
        "photos": ("photo",), "spectra": ("spectrum",), "pairs": ("photo", "spectrum"),
    }  # fmt: skip
    for data in sets.values():
        assert (data.ids, data.target, data.notes) == (["1", "2", "3", "4"], "variety", ())
        for row, (_, readings, _, _) in enumerate(given):
            assert not data.has_photos or (data.photo(row) == readings["camera"]).all()
            assert data.spectra is None or (data.spectra[row] == readings["nir"][1]).all()


@pytest.mark.parametrize(
    "labels",
    [
        ["=1+1", "'=1+1", "@x", "-", "+1", "\uff1dx", "../x", "<b>x", "青梅", "'Gala'", 'a,"b";'],
        ["3", "7"],
        ["1.0", "1", "'1", "1,5", "1,000", "-2"],
        ["10 mm", "12 mm"],
        ["total", "sum"],
    ],
)
@pytest.mark.parametrize("reading", [photo, spectrum])
def test_labels_come_back_as_typed_and_are_neither_paths_nor_formulas(tmp_path, labels, reading):
    given = [example(n, {"s": reading()}, label) for n, label in enumerate(labels)]
    write_data_set(tmp_path / "d", given)
    assert read_data_set(tmp_path / "d").labels == labels
    (table,) = tmp_path.rglob("*.csv")
    with table.open(encoding="utf-8-sig", newline="") as file:
        texts = [row[name] for row in csv.DictReader(file) for name in ("variety", "group")]
    assert not any(text.startswith(tuple("=+-@\uff1d")) for text in texts)
    assert all(path.stem.isdecimal() for path in tmp_path.rglob("*.png"))


def test_every_view_is_a_row_of_its_item_and_an_item_may_lack_a_sensor(tmp_path):
    both = {"top": photo(), "top#2": photo(), "side": photo(), "nir": spectrum()}
    written = write_data_set(tmp_path, [example(7, both), example(8, {"nir": spectrum()})])
    assert {kind: rows for kind, (_, rows) in written.sets.items()} == {
        "photos": 3, "spectra": 2, "pairs": 3,
    }  # fmt: skip
    data = read_data_set(tmp_path / "photos")
    assert (data.ids, len(set(data.groups))) == (["7", "7#2", "7#3"], 1)


def test_numbers_and_process_inputs_are_columns(tmp_path):
    given = [example(n, {"c": photo()}, -n / 3, "ash", solids=n + 0.5) for n in range(4)]
    assert write_data_set(tmp_path, given).process == ["solids"]
    data = read_data_set(tmp_path, "ash", process=["solids"])
    assert data.labels == [-n / 3 for n in range(4)]
    assert data.process["solids"].tolist() == [0.5, 1.5, 2.5, 3.5]


def test_lanes_whose_wavelengths_differ_share_the_bands_that_all_cover(tmp_path):
    given = [example(n, {"nir": np.vstack([nm, nm / 1000])}) for n, nm in enumerate([NM, NM + 30])]
    assert "interpolated" in write_data_set(tmp_path, given).notes[0]
    data = read_data_set(tmp_path)
    assert data.wavelengths_nm[0] > 920
    assert data.spectra[1, 1:] == pytest.approx(data.wavelengths_nm[1:] / 1000)


def test_line_cameras_pixels_can_stand_in_for_the_mean(tmp_path):
    rows = spectrum(pixels=50)
    write_data_set(tmp_path, [example(1, {"nir": rows})], pixels=2)
    assert (read_data_set(tmp_path).spectra == rows[[2, -1]]).all()


@pytest.mark.parametrize(
    ("last", "said"),
    [
        (example(2, {"vis": spectrum(NM - 500)}), "'vis' in lane 1 at item 2 has 403.27 to"),
        (example(2, {"c": photo()}, target="File name"), "target = 'File name'"),
        (example(2, {f"c#{n}": photo() for n in range(9)}), "under 10 rows"),
    ],
)
def test_set_that_cannot_be_finished_leaves_nothing(tmp_path, monkeypatch, last, said):
    monkeypatch.setattr(data_set, "MAX_ROWS", 10)
    with pytest.raises(BadInputError, match=said):
        write_data_set(tmp_path / "d", [example(1, {"c": photo(), "nir": spectrum()}), last])
    assert not list(tmp_path.iterdir())


def test_folder_with_other_files_is_left_alone(tmp_path):
    (tmp_path / "labels.csv").write_text("mine")
    for folder in tmp_path, tmp_path / "labels.csv":
        with pytest.raises(BadInputError, match=str(folder)):
            write_data_set(folder, [example(1, {"c": photo()})])
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
