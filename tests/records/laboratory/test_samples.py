import sqlite3
import time
from contextlib import closing

import openpyxl
import pytest

from sorter.core.reasons import Reason
from sorter.core.record import GapRecord
from sorter.records.laboratory.numbers import following, key_of
from sorter.records.laboratory.samples import rows_by_sample, samples_in
from sorter.records.schema import reading
from tests.records.checks.made_up import MadeUp


@pytest.fixture
def line(tmp_path_factory):
    return MadeUp(tmp_path_factory.mktemp("s"))


def run(line, first, count, *options):
    line("lab", "sample", first, "--each", "--pieces", count, *options)
    line.feed(count)
    return line("lab", "end")


def items(line):
    with reading(line.path) as database:
        found = rows_by_sample(database, samples_in(database))
        return [(sample.number, [row.record.item for row in rows]) for sample, rows in found]


def values(line):
    return [each["values"] for each in line("lab", "list")["samples"]]


def imported(line, text, *options, **how):
    return line("lab", "import", line.file(text, **how), *options)


def let_days_pass(line, days):
    with closing(sqlite3.connect(line.path)) as database, database:
        shift = {"ns": days * 86_400 * 10**9}
        database.execute(
            "UPDATE lots SET started_ns = started_ns - :ns, ended_ns = ended_ns - :ns", shift
        )
        database.execute("UPDATE changes SET time_ns = time_ns - :ns", shift)


def test_numbers_are_the_same_however_they_are_typed():
    for same in ("7", "007", "#7", "7.0", "７", "'007"), ("A-07", "a7", "A 7", "a_007"):
        assert len(set(map(key_of, same))) == 1
    different = "1-12", "11-2", "112", "1.12", "1.012", "A+", "A-", "A", "=1+1", "梅1"
    assert len(set(map(key_of, different))) == len(different)
    assert following("A-098", 3) == ["A-098", "A-099", "A-100"]


def test_pieces_are_numbered_as_they_passed_the_eye_and_a_second_pass_adds_to_them(line):
    line("lab", "sample", "09", "--each")
    line.add(*line.items(2)[::-1])
    assert "nobody has said" in line.said("lab", "end", status=1)
    assert items(line) == [("09", []), ("10", [])]
    assert "2 samples, 09 to 10" in line.said("lab", "end", "--pieces", 2)
    assert line("lab", "sample", 9)["again"] == ["09"]
    line.feed(2)
    line.feed(1, reason=Reason.TOO_LONG)
    line.feed(1, reason=Reason.SLIPPED)
    assert items(line) == [("09", [1, 3, 4]), ("10", [2])]
    line("lab", "end", "--discard")
    assert items(line) == [("09", [1]), ("10", [2])]


@pytest.mark.parametrize(
    "trouble", ["not 3", "two_objects", "lanes 1, 2", "unrecorded", "no record"]
)
def test_a_doubtful_numbering_matches_no_piece(line, trouble):
    line("lab", "sample", 1, "--each", "--pieces", 3)
    line.feed(1)
    if trouble == "unrecorded":
        line.add(GapRecord(now := time.monotonic_ns(), now - 1, Reason.LINK_LOST))
    line.items(trouble == "no record")
    reason = Reason.TWO_OBJECTS if trouble == "two_objects" else None
    line.feed(trouble != "not 3", lane=1 + ("lanes" in trouble), reason=reason)
    line.feed(1)
    assert trouble in line.said("lab", "end", status=1)
    assert items(line) == [("1", []), ("2", []), ("3", [])]


def test_a_files_name_can_be_its_samples_number(line):
    line("lab", "sample", "--by-file", "--up-to", "_")
    for source in "007_a.csv", "day 1/8.txt#scan 1/2", "7_b.csv":
        line.feed(1, source=source)
    assert items(line) == [("007", [1, 3]), ("8", [2])]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Report 12\nSample:;plums\n\nNo.;Sample No.;BRIX\n"
         "1;007;12,5\n;;\n2;8;9,0\n3;8;9,4\nMean;;10\n", "cp1252"),
        ("序号,样品编号,Brix,检测日期\n1,7,12.5,20270102\n2,8,9.2,20270102\n", "gb18030"),
        ("id\tbrix\tbrix\n\t°Bx\t°Bx\n7.0\t12.4\t12.6\n8.0\t9.2\tn/a\n", "utf-16"),
        ("sample,test,result\n7,Brix,12.5 %\n8,brix,9.2 %\nSigned: Li,,\n", "utf-8-sig"),
    ],
)  # fmt: skip
def test_tables_are_read_as_laboratories_save_them(line, text, encoding):
    run(line, 7, 2)
    assert not imported(line, text, encoding=encoding)["unknown"]
    assert values(line) == [{"brix": 12.5}, {"brix": 9.2}]


def test_a_workbook_is_read_and_replicate_columns_can_be_joined(line):
    run(line, "007", 1)
    book = openpyxl.Workbook()
    book.active.append(["Certificate"])
    sheet = book.create_sheet()
    for row in ["Fruit", "Brix 1", "Brix 2"], [7, 12, 13]:
        sheet.append(row)
    book.save(file := line.state / "lab.xlsx")
    columns = "--column", "brix 1=brix", "--column", "brix 2=brix"
    line("lab", "import", file, "--sample-column", "fruit", *columns)
    assert values(line) == [{"brix": 12.5}]


def test_importing_again_corrects_and_says_what_changed(line):
    run(line, 1, 3)
    first = imported(line, "sample,brix,acid\n1,10,<0.1\n1,10,0.1\n2,11,0.5\n3,12,\n99,1,1\n")
    assert (first["new"], first["unknown"]) == (5, ["99"])
    again = line.file("sample,brix,acid\n1,10,\n2,11.5,n/a\n")
    said = line.said("lab", "import", again, "--by", "Wu")
    assert "0 new, 2 changed, 1 unchanged" in said and "sample 2, brix: 11 -> 11.5" in said
    assert values(line) == [
        {"brix": 10, "acid": "<0.1"},
        {"brix": 11.5, "acid": "n/a"},
        {"brix": 12},
    ]


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("sample,brix\n1,10\n2,1O.5\n", "line 3"),
        ("sample,brix\n1,10\n,10.2\n", "needs its sample's number"),
        ("sample,brix\n1,10\n2,11\n2,110\n", "too far apart"),
        ("sample,date,brix\n1,2026-06-01,10\n1,2027-06-01,11\n", "another date"),
        ("sample,brix\n5,10\n", "no result for a sample that was run"),
        ("fruit,brix\n1,10\n", "--sample-column"),
    ],
)
def test_one_mistake_imports_nothing(line, text, why):
    run(line, 1, 2)
    assert why in line.refuses("lab", "import", line.file(text))
    assert values(line) == [{}, {}]


def test_next_seasons_results_go_to_next_seasons_samples(line):
    old, new = "sample,brix\n1,10\n2,11\n", "sample,brix\n1,7\n2,8\n"
    run(line, 1, 2)
    imported(line, old)
    let_days_pass(line, 365)
    assert "over 90 days ago" in line.refuses("lab", "import", line.file(new))
    assert run(line, 1, 2)["reused"] == ["1", "2"]
    assert "these are the results of" in line.refuses("lab", "import", line.file(old))
    imported(line, new)
    assert [each["brix"] for each in values(line)] == [10, 11, 7, 8]


def test_numbers_that_were_used_twice_lately_need_a_date(line):
    run(line, 1, 1)
    let_days_pass(line, 3)
    run(line, 1, 1)
    text = "sample,brix\n1,10\n"
    assert "as different samples" in line.refuses("lab", "import", line.file(text))
    imported(line, text, "--from", "yesterday")
    assert values(line) == [{}, {"brix": 10}]
    line("lab", "end", "--again")
    assert items(line) == [("1", [1, 2])] and values(line) == [{"brix": 10}]


def test_a_number_that_comes_again_in_another_lot_is_another_sample(line):
    for lot in "AB":
        line("lot", "start", lot)
        run(line, 1, 1)
    assert items(line) == [("1", [1]), ("1", [2])]
