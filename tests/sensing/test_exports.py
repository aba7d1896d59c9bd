import csv
from contextlib import suppress

import numpy as np
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sorter.core.errors import BadInputError
from sorter.sensing.datasets import read_data_set
from sorter.sensing.exports import read_export
from tests.lines import ROOT

REAL = ROOT.parent / "shared/data/spectrometer-exports"
needs_shared = pytest.mark.skipif(not REAL.is_dir(), reason="needs real exports in ../shared")
NM = [400.125 + 10 * n for n in range(12)]
VALUES = [1.125 + n for n in range(12)]


def rows(form="{nm}\t{v}", values=VALUES):
    return "".join(form.format(nm=nm, v=v) + "\n" for nm, v in zip(NM, values, strict=False))


OCEAN = f"Data File\n++++++++\nUser: a, b\n>>>>>Begin Data<<<<<\n{rows()}>>>>>End Data<<<<<\n"
VIEW = f"Number of Pixels in Spectrum: 12\n>>>>>Begin Spectral Data<<<<<\n{rows()}"
AVANTES = "Name: X1\0\0\0\nWave ;Dark ;Ref ;Sample ;Reflectance\n[nm];[counts];[counts];[];[%]\n\n"
AVANTES += rows("{nm};700;900;800;{v}")
JCAMP = "##TITLE= {}\n##JCAMP-DX= 5 $$ a note\n##XUNITS= NANOMETERS\n##NPOINTS= 12\n{}##END=\n"
POINTS = "##XYPOINTS= (XY..XY)\n" + rows("{nm}, {v}")
PACKED = f"##FIRSTX={NM[0]}\n##LASTX={NM[-1]}\n##YFACTOR=0.125\n##XYDATA=(X++(Y..Y))\n"
PACKED += "400 9 17 25 33 41 49\n460 57+65+73 81,89 97\n"
STEPS = PACKED[: PACKED.index("400 9")] + "400IQW\n450D9QX\n510I7\n"
WIDE = f"Title\nSample,{','.join(map(str, NM))},Serial\nK1,{','.join(map(str, VALUES))},N1\n"
FORMS = {
    "bare": rows(),
    "spaces": "Wavelength (nm) Counts\n" + rows("  {nm}   {v}"),
    "ocean": OCEAN,
    "ocean, decimal comma": OCEAN.replace(".", ","),
    "oceanview": VIEW,
    "jaz": OCEAN.replace(rows(), "W\tD\tR\tS\tP\n" + rows("{nm}\t700\t800\t900\t{v}")),
    "avantes": AVANTES,
    "avantes, shouted": AVANTES.upper().replace(".", ",").replace("\n", "\r"),
    "chinese": '"样品 一\n\n序号,波长(nm),参比强度,吸光度\n' + rows("7,{nm},900,{v}"),
    "values first": "Absorbance,Wavelength\n" + rows("{v},{nm}"),
    "quoted": "nm,value\n" + rows('"{nm}"|"{v}"').replace(".", ",").replace("|", ","),
    "numbered sample": "Wavelength,101\n" + rows("{nm},{v}"),
    "jcamp": JCAMP.format("dark", POINTS.replace("1.125", "0")) + JCAMP.format("mine", POINTS),
    "jcamp, decimal comma": JCAMP.format("a", POINTS.replace(".125", ",125")),
    "jcamp, even steps": JCAMP.format("a", PACKED).replace("\n", "\r"),
    "jcamp, compressed": JCAMP.format("a", STEPS),
    "row": WIDE,
    "bare row": f"{';'.join(map(str, NM))}\n{';'.join(map(str, VALUES))}\n",
}


@pytest.fixture
def read(tmp_path):
    def saved(text, column=None, encoding="utf-8"):
        (tmp_path / "scan.txt").write_bytes(text.encode(encoding))
        return read_export(tmp_path / "scan.txt", column)

    return saved


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "gb18030"])
def test_every_form_gives_the_same_spectrum(read, form, encoding):
    export = read(FORMS[form], encoding=encoding)
    assert (export.wavelengths_nm.tolist(), export.spectra.tolist()) == (NM, [VALUES])


@pytest.mark.parametrize(
    "table",
    [
        "400A0A0A0a2a2@CCCCCC",
        "400 A0Ua2T@\n460 CX",
        "400A0%Tk2%J2L\n460C%W",
        "400 1.0E1 1.0E+1 10 -12-1.2e+01 0 3 3 3 3 3 3",
    ],
)
def test_each_kind_of_jcamp_compression_gives_the_same_values(read, table):
    export = read(JCAMP.format("a", PACKED[: PACKED.index("400 9")] + table + "\n"))
    assert (export.spectra[0] * 8).tolist() == [10, 10, 10, -12, -12, 0, *[3] * 6]


def test_column_is_chosen_by_its_name_or_by_the_user(read):
    assert read(AVANTES).names == ["Reflectance"]
    assert read(AVANTES.replace("Reflectance", "Other")).names == ["Sample"]
    assert read(AVANTES, "DARK").spectra[0, 0] == 700
    assert read(AVANTES, "*").spectra[:, 0].tolist() == [700, 900, 800, 1.125]
    with pytest.raises(BadInputError, match="just one of 'Dark', 'Ref'"):
        read(AVANTES, "Absorbance")


@pytest.mark.parametrize("header", ["", "nm,Absorbance,Transmittance\n", "nm,101,102\n"])
def test_columns_of_equal_claim_are_not_guessed_between(read, header):
    with pytest.raises(BadInputError, match="cannot tell which"):
        read(header + rows("{nm},{v},5"))


@pytest.mark.parametrize(("unit", "nm"), [("Wavenumber", 2500), ("Wavelength (µm)", 400)])
def test_other_units_become_nanometres(read, unit, nm):
    axis = (4000, 5000, 8000) if nm == 2500 else (0.4, 0.5, 0.6)
    assert read(f"{unit},A\n" + "".join(f"{x},1\n" for x in axis)).wavelengths_nm[0] == nm


def test_table_with_numbered_rows_is_not_taken_for_a_listing(read):
    export = read("id,900 nm,910 nm,920 nm\n101,1,2,3\n102,4,5,6\n103,7,8,9\n")
    assert (export.names, export.wavelengths_nm.tolist()) == (
        ["101", "102", "103"],
        [900, 910, 920],
    )


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (OCEAN[: OCEAN.index("480.125")], "cut short: no >>>>>End"),
        (VIEW[: VIEW.index("480.125")], "cut short: it states 12 points and has 8"),
        (rows()[:-2], "cut short: line 12 stops within"),
        (AVANTES[:-12], "cut short: line 16 has fewer cells"),
        (JCAMP.format("a", POINTS)[:-8], "cut short: ##END"),
        (JCAMP.format("a", POINTS.replace("400.125, 1.125\n", "")), "NPOINTS"),
        (JCAMP.format("a", PACKED.replace("9 17", "9 ?")), "must be a number"),
        (JCAMP.format("a", STEPS.replace("450D9", "450D8")), "must repeat the last value"),
        (JCAMP.format("a", STEPS.replace("QW", "Qs99999")), "up to 16,384"),
        (WIDE.replace(",Serial", "").replace("5,N1\n", ""), "cut short: line 3 stops within"),
        (rows() + "\0" * 40, "NUL"),
        (rows().replace("\t1.125", "\tNaN"), "line 1, column column 2 = 'NaN'"),
        (rows().replace("400.125", "#REF!"), "line 1"),
        (rows().replace("450.125", "lost"), "line 6"),
        (rows() + rows(), "only rise or only fall"),
        (OCEAN + OCEAN, "one unbroken run"),
        ("nm,A\n" + rows("{nm},{v}").replace(".", ","), "decimal marks"),
        ("XAxis mode: Pixels\n" + VIEW, "axis"),
        ("Raman shift (cm-1),A\n" + rows("{nm},{v}"), "axis"),
        ("400,500,600\n401,700,800\n", "3 or more"),
        ("\n", "empty"),
    ],
    ids=lambda value: value if len(value) < 50 and "\0" not in value else "",
)
def test_spoilt_or_unfinished_file_is_refused_with_its_cause(read, text, said):
    with pytest.raises(BadInputError, match=said):
        read(text)


@settings(max_examples=300, deadline=None)
@given(
    st.sampled_from(sorted(FORMS)),
    st.integers(0, 400),
    st.integers(0, 400),
    st.text('0159.,;-e" \t\n#=x', max_size=4),
)
def test_damage_gives_a_message_or_finite_numbers(tmp_path_factory, form, start, length, put):
    text, path = FORMS[form], tmp_path_factory.getbasetemp() / "damaged.txt"
    path.write_text(text[:start] + put + text[start + length :])
    with suppress(BadInputError):
        export = read_export(path)
        assert export.spectra.shape == (len(export.names), len(export.wavelengths_nm))
        assert np.isfinite(export.spectra).all()


def test_workbook_is_read_from_the_one_sheet_with_spectra(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "scans.xlsx"
    book.active.append(["notes"])
    sheet = book.create_sheet("Monday")
    for row in (["Sample", *NM], ["K1", *VALUES], ["K2", *VALUES[::-1]]):
        sheet.append(row)
    book.save(path)
    assert read_export(path).spectra.tolist() == [VALUES, VALUES[::-1]]
    book.copy_worksheet(sheet)
    book.save(path)
    assert read_export(path, "Monday").names == ["K1", "K2"]
    with pytest.raises(BadInputError, match="each hold spectra"):
        read_export(path)
    path.write_bytes(path.read_bytes()[:-50])
    with pytest.raises(BadInputError, match="not a whole"):
        read_export(path)


@pytest.fixture
def scans(tmp_path):
    for name, text in {"coal/a.txt": OCEAN, "coal/b.txt": VIEW, "rock/c.csv": WIDE}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    (tmp_path / "README.txt").write_text("Scans")
    return tmp_path


def test_class_folders_of_exports_are_a_data_set(scans):
    (scans / "rock/c.csv").write_text(WIDE + WIDE.splitlines()[-1].replace("K1", "K2") + "\n")
    data = read_data_set(scans)
    assert data.ids == ["coal/a.txt", "coal/b.txt", "rock/c.csv#K1", "rock/c.csv#K2"]
    assert data.labels == ["coal", "coal", "rock", "rock"] and data.groups[2] == data.groups[3]
    assert data.inputs == ("spectrum",) and data.spectra.tolist() == [VALUES] * 4


def test_labels_may_name_exports_and_one_export_can_be_predicted(scans):
    (scans / "labels.csv").write_text("file,ash_percent\nrock/c.csv,80.5\ncoal/a.txt,7\n")
    data = read_data_set(scans)
    assert (data.labels, data.spectra.tolist()) == ([80.5, 7], [VALUES] * 2)
    assert read_data_set(scans / "coal/a.txt", labelled=False).spectra.tolist() == [VALUES]


@pytest.mark.parametrize(
    ("text", "said"), [(rows(values=VALUES[:6]), "covers 400.125 to 450"), (AVANTES, "Reflectance")]
)
def test_data_set_refuses_an_export_unlike_the_first(scans, text, said):
    (scans / "rock/d.txt").write_text(text)
    with pytest.raises(BadInputError, match=f"d.txt: .*{said}"):
        read_data_set(scans)


def test_exports_may_each_name_their_column_after_their_sample(tmp_path):
    for name in ("white wine", "red"):
        (tmp_path / f"{name}.jdx").write_text(JCAMP.format(name, POINTS))
    assert read_data_set(tmp_path, labelled=False).spectra.tolist() == [VALUES] * 2


def test_data_set_takes_the_column_that_is_named(tmp_path):
    (tmp_path / "a.txt").write_text(AVANTES)
    assert read_data_set(tmp_path, labelled=False, column="dark").spectra[0, 0] == 700


def test_one_photo_among_exports_is_named_and_does_not_displace_them(scans):
    (scans / "rock/bench.jpg").touch()
    data = read_data_set(scans)
    assert len(data) == 3 and "'rock/bench.jpg'" in data.notes[0]


@needs_shared
def test_real_exports_read_as_their_own_rows_say():
    expected = list(csv.reader((REAL / "expected.csv").read_text().splitlines()))[1:]
    assert len(expected) == 14
    for file, *numbers, _, _ in expected:
        export = read_export(REAL / file)
        nm, values = export.wavelengths_nm, export.spectra[0]
        assert [len(nm), nm[0], nm[-1], values[0], values[-1]] == list(map(float, numbers)), file
