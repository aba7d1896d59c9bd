import re

import numpy as np
import pytest

from sorter.core.errors import BadInputError
from sorter.sensing import tables
from sorter.sensing.datasets import read_data_set
from sorter.sensing.exports import read_export

CLEAN = "id,group,label,900.5,1000,1100\na,g1,coal,0.25,-0.5,1.125\nb,g2,gangue,0.75,0.5,2.125\n"


def read(tmp_path, text, encoding="utf-8", **options):
    path = tmp_path / "table.csv"
    path.write_bytes(text.encode(encoding))
    return read_data_set(path, **options)


def refusal(tmp_path, text, **options):
    with pytest.raises(BadInputError) as caught:
        read(tmp_path, text, **options)
    return str(caught.value)


SAVED_AS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs and decimal commas": CLEAN.replace(",", "\t").replace(".", ","),
    "windows lines and bom": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "title and empty rows": "Scans of lot 7,,\n\n" + CLEAN.replace("\n", "\n,,,\n"),
    "excel's separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "capital headers": CLEAN.replace("id,group,label", "ID, Group ,LABEL"),
    "longer headers": CLEAN.replace("id,group", "Sample ID,Group ID"),
    "terse headers": CLEAN.replace("id,group", "Specimen #,GroupNo."),
    "units in headers": CLEAN.replace("900.5,1000,1100", "900.5 nm,1000nm,1100 (nm)"),
    "thousands in headers": CLEAN.replace("1000,1100", '"1,000","1,100.0"'),
    "exponents": CLEAN.replace("900.5", "9.005E+02").replace("0.25", "2.5e-1"),
    "typographic minus": CLEAN.replace("-", "−"),
    "row numbers": "".join(
        f"{n},{row}\n" for n, row in zip(["", 0, 1], CLEAN.split(), strict=True)
    ),
    "falling wavelengths": "id,group,label,1100,1000,900.5\n"
    "a,g1,coal,1.125,-0.5,0.25\nb,g2,gangue,2.125,0.5,0.75\n",
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_table_reads_the_same_however_it_was_saved(tmp_path, form):
    data = read(tmp_path, SAVED_AS[form])
    assert (data.ids, data.groups, data.labels) == (["a", "b"], ["g1", "g2"], ["coal", "gangue"])
    assert data.wavelengths_nm.tolist() == [900.5, 1000, 1100]
    np.testing.assert_array_equal(data.spectra, [[0.25, -0.5, 1.125], [0.75, 0.5, 2.125]])


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        *((encoding, ["煤", "矸石"]) for encoding in ("utf-8", "utf-8-sig", "gbk", "utf-16")),
        ("utf-8", ["Laë Sötô-Miçläsô", "Müll"]),
        ("cp1252", ["mûr", "abîmé"]),
    ],
)
def test_class_names_survive_their_encoding(tmp_path, encoding, names):
    text = CLEAN.replace("coal", names[0]).replace("gangue", names[1])
    assert read(tmp_path, text, encoding).labels == names


@pytest.mark.parametrize("cell", ["", "n/a", "nan", "inf", "1e300", "1_0", "1,234"])
def test_bad_number_is_named_with_its_line_and_column(tmp_path, cell):
    message = refusal(tmp_path, CLEAN.replace("-0.5", f'"{cell}"'))
    assert f"table.csv: line 2, column 1000 = {cell!r}: must be a number" in message


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_rows_and_their_lines_are_the_same_wherever_a_block_ends(monkeypatch, end):
    text = end.join(["a,b", "", '"c', 'd",e\x0cf', "g"])
    rows = [(1, ["a", "b"]), (4, [f"c{end}d", "e\x0cf"]), (5, ["g"])]
    for size in range(len(text) + 1):
        monkeypatch.setattr(tables, "_BLOCK_CHARACTERS", size)
        assert list(tables.filled_rows(text, ",")) == rows


def test_commas_that_may_mark_thousands_are_not_guessed_at(tmp_path):
    assert "thousands" in refusal(tmp_path, 'label,900,901\na,"1,234","2,345"\n')


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("", "needs a header"),
        ("a,0.5,0.6\nb,0.7,0.8\n", "needs a header"),
        (CLEAN.split()[0], "no rows"),
        (CLEAN.replace("1100", "1000"), "an earlier column has this name"),
        (CLEAN.replace("1000", "1000?"), "lies among the wavelengths"),
        (CLEAN.replace("1000", "#REF!"), "lies among the wavelengths"),
        (CLEAN.replace("1100", "#N/A"), "lies among the wavelengths"),
        (CLEAN.replace("1000", "l000"), "lies among the wavelengths"),
        ("label;900;950;1000\nx;987;1.234;12.500", "column 950 = '1.234': among whole numbers"),
        ("label;900;950;1000\nx;987;1,234;12,500", "may mark thousands"),
        (CLEAN.replace("1000", ""), "needs a name"),
        (CLEAN.replace("1100", "99999"), "a wavelength is in nm"),
        (CLEAN.replace("0.25", "0,25"), "line 2, cells = 7"),
        (CLEAN.replace("gangue", "Coal"), "spell each class one way"),
        (CLEAN.replace("g2", ""), "every row needs a group"),
        (CLEAN + "Total,,,1,0,3.25", "looks like a summary"),
        (CLEAN + "\0", "not text"),
    ],
)
def test_malformed_table_is_refused_with_the_cause(tmp_path, text, says):
    assert says in refusal(tmp_path, text)


def wide(place, name, rows=6, before="label,"):
    """Twenty bands, one of them renamed."""
    header = [str(900 + 10 * n) for n in range(20)]
    header[place] = name
    body = [[0.11 * row + 0.01 * band + 0.2 for band in range(20)] for row in range(rows)]
    lines = ["a," * bool(before) + ",".join(f"{x:.4f}" for x in row) for row in body]
    return "\n".join([before + ",".join(header), *lines, ""])


@pytest.mark.parametrize("place", [0, -1])
@pytest.mark.parametrize("read_as", [read_data_set, read_export])
@pytest.mark.parametrize(
    ("name", "rows"),
    [
        *(
            (name, 1)
            for name in ("9OO", "l090", "900.5.", "1090?", "-900", "900 mm", "#NAME", "109")
        ),
        *((name, 6) for name in ("lost", "Column1", "18-Jun", "10900")),
    ],
)
def test_spoilt_first_or_last_wavelength_is_named(tmp_path, read_as, place, name, rows):
    (tmp_path / "t.csv").write_text(wide(place, name, rows))
    with pytest.raises(BadInputError, match=re.escape(f"column {place % 20 + 2} = {name!r}")):
        read_as(tmp_path / "t.csv")


def test_first_band_with_no_name_is_not_taken_for_row_numbers(tmp_path):
    assert "column 1 = ''" in refusal(tmp_path, wide(0, "", 1, before=""), labelled=False)


def test_number_beside_the_bands_is_a_target_if_unlike_them_or_if_named(tmp_path):
    text = wide(0, "d50", before="")
    assert read(tmp_path, text, target="d50").target == "d50"
    assert read(tmp_path, text.replace("\n0.", "\n7.")).target == "d50"


def test_table_in_wavenumbers_gives_what_inspect_gives(tmp_path):
    data = read(tmp_path, "label,Wavenumber,4000,5000,8000\na,s1,1,2,3\n")
    assert (data.wavelengths_nm.tolist(), data.spectra.tolist()) == (
        [1250, 2000, 2500],
        [[3, 2, 1]],
    )


def test_mistakes_come_together_but_no_more_than_a_screenful(tmp_path):
    lines = refusal(tmp_path, "label,900,901\n,1,2\n" + "a,x,2\n" * 100).splitlines()
    assert "every row needs a class" in lines[0]
    assert "column 900 = 'x'" in lines[1]
    assert lines[-1] == "and 80 more"


@pytest.mark.parametrize(("limit", "says"), [("MAX_TABLE_BYTES", "size"), ("MAX_ROWS", "rows")])
def test_table_past_a_limit_is_refused(tmp_path, monkeypatch, limit, says):
    monkeypatch.setattr(tables, limit, 1)
    assert says in refusal(tmp_path, CLEAN)


@pytest.mark.parametrize("cells", ["2;1.234;0.500", "2.000;1.234;1.500"])
def test_three_decimals_alone_are_not_thousands(tmp_path, cells):
    data = read(tmp_path, f"label;900;950;1000\nx;{cells}")
    assert data.spectra[0, :2].tolist() == pytest.approx([2, 1.234])
