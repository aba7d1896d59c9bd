import json
import sys

import numpy as np
import pytest
from PIL import Image

from sorter.cli.main import main
from tests.inference.graphs import spectrum_model

HEADER = "ENVI\nsamples=1\nlines=1\nbands=2\ndata type=1\ninterleave=BIP\nwavelength={500,600}\n"


@pytest.fixture
def inspect(monkeypatch, capsys, tmp_path):
    def run(name, text=None, *options):
        if text is not None:
            (tmp_path / name).write_text(text)
        monkeypatch.setattr(sys, "argv", ["sorter", "inspect", str(tmp_path / name), *options])
        with pytest.raises(SystemExit) as stop:
            main()
        out, error = capsys.readouterr()
        assert stop.value.code == (2 if error else 0)
        return error or (json.loads(out) if "--json" in options else out)

    return run


def test_spectrum_is_shown_in_file_order_with_the_column_taken(inspect):
    text = "nm,Dark,Absorbance\n700,1,0.5\n600,2,0.25\n500,3,0.75\n"
    report = inspect("a.csv", text, "--json")
    assert (report["wavelengths_nm"], report["values"]) == ([700, 600, 500], [0.5, 0.25, 0.75])
    assert report["column"] == "Absorbance"
    assert inspect("a.csv", text, "--json", "--column", "dark")["values"] == [1, 2, 3]
    assert "3, first 700, last 500" in inspect("a.csv")
    assert not report["warning"] and "is it finished?" in inspect("a.csv", text[:-2])


def test_tables_say_their_rows_and_columns(inspect):
    report = inspect("t.csv", "id,500,600,700,ash\na,1,2,3,9\nb,4,5,6,8\n", "--json")
    assert (report["names"], report["columns"]) == (["a", "b"], ["id", "ash"])
    assert "values" not in report
    assert inspect("labels.csv", "file,label\na.png,good\n", "--json")["rows"] == 1


def test_cube_is_found_from_either_of_its_files(inspect, tmp_path):
    alone = inspect("c.hdr", HEADER, "--json")
    assert (alone["kind"], alone["interleave"], alone["data_type"]) == ("header", "bip", 1)
    np.uint8([7, 9]).tofile(tmp_path / "c.raw")
    assert inspect("c.raw", None, "--json") == inspect("c.hdr", None, "--json")
    assert inspect("c.raw", None, "--json")["values"] == [7, 9]
    assert "cut short" in inspect("c.raw", "7")


def test_photo_and_model_describe_themselves(inspect, tmp_path):
    Image.new("L", (5, 3)).save(tmp_path / "p.png")
    assert inspect("p.png", None, "--json")["width_px"] == 5
    spectrum_model(tmp_path / "m.onnx", [[1], [1], [1]])
    report = inspect("m.onnx", None, "--json")
    assert (report["wavelengths_nm"], report["target"]) == ([500, 600, 700], "ash")


@pytest.mark.parametrize("name", ["a.txt", "a.hdr", "a.raw", "a.png", "a.onnx", "a.xlsx", "a.wls"])
def test_file_that_is_not_what_its_name_says_gets_a_message(inspect, name):
    assert inspect(name, "Dear sir,\n").startswith("error: ")
    assert "no such file" in inspect("other" + name)
