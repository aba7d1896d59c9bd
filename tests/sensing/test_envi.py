import csv

import numpy as np
import pytest

from sorter.core.errors import BadInputError
from sorter.sensing.envi import read_cube, read_header, read_wavelengths
from tests.lines import ROOT

SHARED = ROOT.parent / "shared/data"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="needs cameras' files in ../shared")
CUBE = np.arange(2 * 3 * 4).reshape(2, 3, 4) * 300  # lines x bands x samples


def header(folder, **changes):
    fields = {"samples": 4, "lines": 2, "bands": 3, "data_type": 12, "interleave": "bil"}
    fields |= {"wavelength": "{\n400.5,\n500.25, 600}"} | changes
    text = "".join(f"{key.replace('_', ' ')} = {value}\n" for key, value in fields.items())
    (path := folder / "scan.hdr").write_text("ENVI\n; wavelength = {1}\n" + text)
    return path


@pytest.mark.parametrize(
    ("interleave", "axes"), [("bil", (0, 1, 2)), ("BIP", (0, 2, 1)), ("bsq", (1, 0, 2))]
)
@pytest.mark.parametrize("order", [0, 1])
def test_cube_is_lines_by_bands_by_samples_however_it_is_stored(tmp_path, interleave, axes, order):
    stored = CUBE.transpose(axes).astype("<>"[order] + "u2").tobytes()
    (tmp_path / "scan.RAW").write_bytes(b"skip" + stored)
    cube = read_cube(header(tmp_path, interleave=interleave, byte_order=order, header_offset=4))
    assert isinstance(cube.data, np.memmap) and np.array_equal(cube.data, CUBE)
    assert cube.wavelengths_nm.tolist() == [400.5, 500.25, 600]


@pytest.mark.parametrize(
    "changes",
    [
        {"wavelength": "{400,5, 500,25,\n600}"},
        {"wavelength": "{400.5\n,500.25\n,600\n}"},
        {"wavelength": "{0.4005,0.50025,0.6}", "Wavelength_Units": "Micrometers"},
        {"wavelength_units": "Unknown", "description": "{a\nbands = 9}"},
    ],
)
def test_header_gives_nanometres_however_it_spells_them(tmp_path, changes):
    assert read_wavelengths(header(tmp_path, **changes)).tolist() == [400.5, 500.25, 600]


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"wavelength": "{400, 500, 6"}, "never closed"),
        ({"wavelength": "{400, 500}"}, "there are 3 bands"),
        ({"wavelength": "{0.4, 0.5, 0.6}"}, "wavelength units = um"),
        ({"wavelength": ""}, "lists no wavelengths"),
        ({"wavelength_units": "GHz"}, "GHz"),
        ({"lines": 3}, "cut short"),
        ({"samples": "many"}, "samples"),
        ({"data_type": 6}, "data type"),
        ({"interleave": "bli"}, "bil, bip or bsq"),
        ({"file_compression": 1}, "file compression"),
    ],
)
def test_cube_that_its_header_does_not_describe_is_refused(tmp_path, changes, said):
    CUBE.astype("<u2").tofile(tmp_path / "scan")
    with pytest.raises(BadInputError, match=said):
        read_cube(header(tmp_path, **changes))


@pytest.mark.parametrize(
    "text",
    ["600.5\t5.5\r\n400.25\t5.5\r\n", "nm;FWHM\n600,5;5\n\n400,25;5", "600.5,5.5\n400.25,5\n"],
)
def test_calibration_list_gives_its_first_column_in_file_order(tmp_path, text):
    (path := tmp_path / "pack.wls").write_text(text)
    assert read_wavelengths(path).tolist() == [600.5, 400.25]


@pytest.mark.parametrize("text", ["1 400.5\n2 403.1\n", "400\nlost\n406\n", "4OO\n403\n406", ""])
def test_calibration_list_that_is_not_of_wavelengths_is_refused(tmp_path, text):
    (path := tmp_path / "pack.wls").write_text(text)
    with pytest.raises(BadInputError, match="wavelength"):
        read_wavelengths(path)


@needs_shared
def test_real_headers_read_as_their_own_text_says():
    rows = list(csv.DictReader((SHARED / "envi-headers/expected.csv").read_text().splitlines()))
    assert len(rows) == 8
    for row in rows:
        read = read_header(SHARED / "envi-headers" / row["file"])
        for key in ("samples", "lines", "bands", "interleave", "data_type"):
            assert str(getattr(read, key)) == row[key]
        assert [*read.wavelengths_nm[[0, -1]]] == [float(row["first_nm"]), float(row["last_nm"])]


@needs_shared
def test_real_cube_gives_the_known_reflectances():
    folder = SHARED / "envi-corn-kernel"
    kernel, white, dark = (read_cube(folder / f"{n}.hdr") for n in ("kernel", "white", "dark"))
    floor = dark.data.mean(axis=0)
    for row in csv.DictReader((folder / "expected.csv").read_text().splitlines()):
        line, band, sample = (int(row[key]) for key in ("line", "band", "sample"))
        raw, span = kernel.data[line, band, sample], white.data[:, band, sample].mean()
        assert (raw, kernel.wavelengths_nm[band]) == (int(row["raw"]), float(row["wavelength_nm"]))
        reflectance = (raw - floor[band, sample]) / (span - floor[band, sample])
        assert reflectance == pytest.approx(float(row["reflectance"]), abs=1e-6)
