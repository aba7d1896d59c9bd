"""Tables that people make: data sets, workbooks, hand counts and laboratory results."""

import io
import math

import numpy as np
import openpyxl

from sorter.records.checks.counts import read_counts, typed_counts
from sorter.records.laboratory.numbers import key_of
from sorter.records.laboratory.sheets import read_sheet
from sorter.sensing.datasets import read_data_set
from tests.fuzz.mutation import of_zip, unzipped, zipped
from tests.fuzz.target import saved, target, texts
from tests.fuzz.targets.instruments import ROWS, assert_spectra, check_export

EXITS, GRADES = ("end", "bin-1", "bin:2"), ("coal", "gangue", "wood")
BANDS = ",".join(str(nm) for nm, _ in ROWS)


def _data_set(head, labels):
    rows = [
        f"s{n},g{n // 2},{label},2{n} °C,{','.join(value + str(n) for _, value in ROWS)}\n"
        for n, label in enumerate(labels * 3)
    ]
    return f"a title\nid,group,{head},temp,{BANDS}\n{''.join(rows)}"


@target(
    "sorter.sensing.tables sorter.sensing.columns sorter.sensing.labels sorter.sensing.band_ends",
    texts(
        _data_set("label", ["coal", "'2.0"]),
        _data_set("grade", ["1.0", "2"]),
        _data_set("ash", ["10%", "12.5 %"]),
        _data_set("糖度", ["1.5", "2.5"]).replace(",", ";").replace(".", ",").encode("utf-16"),
    ),
)
def data_set(data, folder):
    rows = read_data_set(saved(folder, "table.csv", data), process=["temp"])
    assert len(rows) == len(rows.groups) == len(rows.labels) == len(rows.process["temp"])
    assert np.isfinite(rows.process["temp"]).all()
    assert all(rows.labels) if rows.classes else np.isfinite(rows.labels).all()
    assert_spectra(rows.wavelengths_nm, rows.spectra, len(rows))
    assert (np.diff(rows.wavelengths_nm) > 0).all()


def workbook_parts():
    """The four parts that a reader needs, so that each mutation falls on one of those."""
    book = openpyxl.Workbook()
    for row in [("nm", "sample"), *((nm, float(value)) for nm, value in ROWS[:4])]:
        book.active.append(row)
    book.save(file := io.BytesIO())
    unread = "docProps", "_rels", "xl/theme", "xl/styles"
    return {k: v for k, v in unzipped(file.getvalue()).items() if not k.startswith(unread)}


@target("sorter.sensing.workbooks", lambda: [zipped(workbook_parts())], of_zip)
def workbook(data, folder):
    check_export(saved(folder, "book.xlsx", data))


def assert_counts(counts):
    for exit_, found in counts.items():
        assert exit_ in EXITS and set(found) <= set(GRADES)
        assert all(isinstance(count, int) and count >= 0 for count in found.values())


@target(
    "sorter.records.checks.counts sorter.records.checks.hand_tables",
    texts(
        "exit,grade,count\nbin-1,coal,97\n,gangue,3.0\n,total,100\nend,wood,-\nTotal,,100\n",
        "audit\n;Coal;gangue;total\nBin 1;97;3;100\nend;;5;5\n",
        "grade\tend\tbin-1\tnote\ncoal\t1\t2\twet\n",
    ),
)
def hand_table(data, folder):
    assert_counts(read_counts(saved(folder, "audit.csv", data), EXITS, GRADES))


@target("sorter.records.checks.counts", texts("bin-1:coal=97,gangue=3", "bin:2：wood = 1;"))
def typed_count(data, folder):
    assert_counts(typed_counts([data.decode(errors="surrogateescape")], EXITS, GRADES))


@target(
    "sorter.records.laboratory.sheets",
    texts(
        "Results\nNo.,Sample ID,Date,Ash %,Moisture\n1,A-07,2026-03-14,10.5,<0.1\n"
        "2,a7,2026-03-14 10:00,10.7,n/a\n3,8,,12,3.5\nMean,,,11,\n",
        "样品编号;项目;结果\n7;灰分;10,5 %\n7;水分;3\n8;灰分;11,5 %\n",
    ),
)
def laboratory_sheet(data, folder):
    known = set(map(key_of, ["A-07", "7", "8"]))
    sheet = read_sheet(saved(folder, "results.csv", data), known)
    assert sheet.values.keys() <= known & sheet.numbers.keys()
    for results in sheet.values.values():
        assert all(isinstance(each, str) or math.isfinite(each) for each in results.values())
