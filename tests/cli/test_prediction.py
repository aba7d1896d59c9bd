import csv
import io
import json
import sys

import numpy as np
import onnx
import pytest
from PIL import Image, ImageFile

from sorter.cli.main import main
from sorter.inference.card import Card
from sorter.inference.maps import colour_of
from sorter.inference.model import Model
from sorter.inference.parts import judge_tiles
from sorter.inference.predictions import read_for, trained_rows
from sorter.sensing.datasets import read_data_set
from tests.inference.graphs import spectrum_model
from tests.sensing.cubes import NM, ROT, save_counts, save_references, scene

# The mean red and green are the two classes' probabilities, and blue is unknown.
COLOURS = """
g (uint8[N,8,8,3] photo {more}) => (float[N,2] probabilities, float[N,1] unknown) {{
    real = Cast <to = 1> (photo)
    mean = ReduceMean <axes = [1, 2], keepdims = 0> (real)
    full = Constant <value = float {{255}}> ()
    parts = Constant <value = int64[2] {{2, 1}}> ()
    shares = Div (mean, full)
    probabilities, unknown = Split <axis = 1> (shares, parts)
}}"""
RED, GREEN, BLUE = (255, 0, 0), (0, 255, 0), (0, 9, 255)


@pytest.fixture
def sorter(monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["sorter", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        out, err = capsys.readouterr()
        return stop.value.code, list(csv.DictReader(io.StringIO(out))), err

    return run


def colours(folder, more="", **card):
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 17]>' + COLOURS.format(more=more)
    )
    card = {"format": 1, "target": "label", "photo_px": 8, "classes": ["=red", "绿"]} | card
    onnx.helper.set_model_props(model, {"sorter": json.dumps(card)})
    onnx.save(model, folder / "m.onnx")
    return folder / "m.onnx"


def picture(path, *tiles):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.uint8([tiles]).repeat(16, 0).repeat(16, 1)).save(path)
    return path


def test_unknown_items_get_a_column_and_a_count(sorter, tmp_path):
    for name, colour in {"a": RED, "b": BLUE}.items():
        picture(tmp_path / f"new/{name}.png", colour)
    _, rows, err = sorter("predict", colours(tmp_path), tmp_path / "new")
    assert [row["unknown"] for row in rows] == ["0", "1"]
    assert "1 of 2 are unlike the training data" in err


@pytest.mark.parametrize(("card", "option"), [({"tile_px": 16}, ()), ({}, ("--tile-px", 16))])
def test_picture_gets_the_shares_that_the_line_gives_and_a_map(sorter, tmp_path, card, option):
    model, slide = colours(tmp_path, **card), picture(tmp_path / "s.png", RED, GREEN, GREEN, BLUE)
    _, (row,), _ = sorter("predict", model, slide, "--maps", tmp_path / "maps", *option)
    line = judge_tiles(Model(model), np.array(Image.open(slide)), 16)
    assert row["prediction"] == line.label == "绿"
    assert (
        [float(row["'=red_percent"]), float(row["绿_percent"])]
        == [*line.shares.values()]
        == [25, 75]
    )
    assert (row["unknown"], row["unknown_parts_percent"]) == ("0", "25")
    drawn = np.array(Image.open(tmp_path / "maps/s.png.map.png"))
    assert [drawn[9, x].argmax() for x in (9, 300)] == [np.argmax(colour_of(n)) for n in (0, 1)]
    assert colour_of(1) in drawn[:, 820].tolist()


def test_maps_stay_in_their_folder_and_do_not_overwrite_each_other(sorter, tmp_path):
    picture(tmp_path / "set/s.png", RED)
    (tmp_path / "set/labels.csv").write_text("id,file\n../x,s.png\n../x,s.png\n")
    sorter("predict", colours(tmp_path, tile_px=16), tmp_path / "set", "--maps", tmp_path / "maps")
    assert {file.name for file in (tmp_path / "maps").iterdir()} == {"x.map.png", "x.map2.png"}


def noisy_set(folder):
    """Four photos, of which a table lists each with a class."""
    folder.mkdir()
    noise = np.random.default_rng(0).integers(256, size=(4, 32, 32, 3), dtype=np.uint8)
    for name, pixels in zip("abcd", noise, strict=True):
        Image.fromarray(pixels).save(folder / f"{name}.png")
    (folder / "labels.csv").write_text(
        "file,label\na.png,绿\nb.png,绿\nc.png,绿\nd.png,绿\n", "utf-8"
    )
    return folder


@pytest.mark.parametrize("kept_of_last", [0, 2000], ids=["header lost", "pixels cut"])
@pytest.mark.parametrize("card", [{}, {"tile_px": 16}], ids=["whole", "tiles"])
@pytest.mark.parametrize("command", ["predict", "evaluate"])
def test_damaged_photos_are_all_named_and_nothing_is_written(
    sorter, tmp_path, command, card, kept_of_last
):
    data, out = noisy_set(tmp_path / "set"), tmp_path / "out.html"
    for name, kept in {"b.png": 2000, "d.png": kept_of_last}.items():
        (data / name).write_bytes((data / name).read_bytes()[:kept])
    options = ("--html", out) if command == "evaluate" else ("--maps", out) * bool(card)
    status, rows, err = sorter(command, colours(tmp_path, **card), data, *options)
    assert (status, rows, out.exists()) == (2, [], False)
    first, second = err.splitlines()
    assert "line 3" in first and "b.png: cannot read the photo" in first
    assert "line 5" in second and "d.png: " in second


def test_each_photo_is_decoded_once(sorter, tmp_path, monkeypatch):
    decoded, prepare = [], ImageFile.ImageFile.load_prepare

    def counted(image):
        decoded.append(image.filename[-5:])
        prepare(image)

    monkeypatch.setattr(ImageFile.ImageFile, "load_prepare", counted)
    assert sorter("predict", colours(tmp_path), noisy_set(tmp_path / "set"))[0] == 0
    assert decoded == ["a.png", "b.png", "c.png", "d.png"]


def test_model_of_tiles_is_scored_on_tiles_and_knows_its_pictures(tmp_path):
    picture(tmp_path / "set/=red/a.png", RED, RED)
    picture(tmp_path / "set/绿/b.png", GREEN, RED)
    model = Model(colours(tmp_path, tile_px=16))
    with read_for(model, tmp_path / "set", labelled=True) as data:
        assert (data.labels, data.photo(3).shape) == (["=red", "=red", "绿", "绿"], (16, 16, 3))
    card = Card(format=1, target="label", photo_px=8, trained_on=[data.fingerprint(0)])
    assert trained_rows(card, data) == {0, 1}
    assert trained_rows(card, read_data_set(tmp_path / "set")) == {0}


def test_fused_model_predicts_from_either_sensor_and_says_so(sorter, tmp_path):
    more = ", float[N,3] spectrum, float[N,2] present"
    model = colours(tmp_path, more, wavelengths_nm=NM, either_sensor=True)
    (tmp_path / "t.csv").write_text("500,600,700\n0.1,0.2,0.3\n")
    for sensor, data in {
        "photo": picture(tmp_path / "a.png", RED),
        "spectrum": tmp_path / "t.csv",
    }.items():
        status, rows, err = sorter("predict", model, data)
        assert (status, len(rows)) == (0, 1) and f"by the {sensor} alone" in err


def test_training_pair_is_known_by_either_of_its_readings(tmp_path):
    picture(tmp_path / "a.png", RED), picture(tmp_path / "b.png", GREEN)
    (tmp_path / "spectra.csv").write_text("file,500,600,700\na.png,1,2,3\nb.png,4,5,6\n")
    data = read_data_set(tmp_path, labelled=False)
    card = Card(
        format=1, target="t", photo_px=8, wavelengths_nm=NM, trained_on=[data.fingerprint(1)]
    )
    assert [trained_rows(card, data.only(sensor)) for sensor in data.inputs] == [{1}, {1}]


def test_pixels_show_the_spot_that_a_cubes_mean_hides(sorter, tmp_path):
    save_references(tmp_path / "fruit")
    noise = np.random.default_rng(0).uniform(0, 0.01, (6, 6, 3, 40))
    for n, own in enumerate(noise):
        shares = scene(ROT, lines=6) if n % 2 else scene(lines=6)
        save_counts(tmp_path / f"fruit/{'rot' if n % 2 else 'sound'}/{n}.hdr", shares + own)
    model = tmp_path / "m.onnx"
    status, _, err = sorter("train", tmp_path / "fruit", "--out", model, "--arch", "pls")
    assert status == 0 and "480 pixels from 6 cubes" in err and "in 6 groups" in err
    assert len(trained_rows(Model(model).card, read_data_set(tmp_path / "fruit"))) == 6
    spotted = save_counts(tmp_path / "fruit/new.hdr", scene(spot=ROT))
    assert sorter("predict", model, spotted)[1][0]["prediction"] == "sound"
    (row,) = sorter("predict", model, spotted, "--pixels")[1]
    assert (row["rot_percent"], row["sound_percent"]) == ("10", "90")


def test_export_gives_the_same_prediction_whatever_lies_beside_it(sorter, tmp_path):
    model = spectrum_model(tmp_path / "m.onnx", [[0], [1], [0]])
    (tmp_path / "a.txt").write_text("490\t1\n550\t1\n650\t1\n710\t1\n")
    (tmp_path / "b.txt").write_text("400\t0\n500\t0\n600\t5\n700\t0\n")
    _, rows, _ = sorter("predict", model, tmp_path)
    assert rows == [{"id": "a.txt", "prediction": "1"}, {"id": "b.txt", "prediction": "5"}]


def test_option_that_does_not_fit_the_model_or_data_is_refused(sorter, tmp_path):
    photos, slide = colours(tmp_path), picture(tmp_path / "s.png", RED)
    spectra = spectrum_model(tmp_path / "s.onnx", np.ones((3, 2)), classes=["a", "b"])
    (table := tmp_path / "t.csv").write_text("label,500,600,700\na,1,2,3\n")
    for *arguments, says in [
        ("predict", photos, slide, "--pixels", "from a spectrum alone"),
        ("predict", photos, slide, "--maps", tmp_path, "needs --tile-px"),
        ("predict", photos, slide, "--tile-px", 8, "--maps", slide, "must be a folder"),
        ("predict", spectra, table, "--tile-px", 8, "from a photo alone"),
        ("predict", spectra, table, "--pixels", "needs ENVI cubes"),
        ("predict", spectra, table, "--belt-reflectance", 1, 0, "the lower comes first"),
        ("train", table, "--out", "m.onnx", "--tile-px", 8, "tiles are cut from photos"),
    ]:
        status, rows, err = sorter(*arguments)
        assert (status, rows) == (2, []) and says in err
