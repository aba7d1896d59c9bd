import csv
import io
import json
import os
import shutil
import sqlite3
from contextlib import closing
from html.parser import HTMLParser

import pytest
from typer.testing import CliRunner

from sorter.cli import reporting
from sorter.core.errors import BadInputError
from sorter.core.outputs import Output
from sorter.records import tallies
from sorter.records.reports import sheets
from sorter.records.reports.selection import EVERYTHING
from sorter.records.schema import reading
from tests.lines import sorter
from tests.records.reports.ledger import product


@pytest.fixture
def report(monkeypatch):
    """In this process, whose priority is to stay as it is."""
    monkeypatch.setattr(reporting, "_give_way", lambda: None)

    def run(*arguments):
        done = CliRunner().invoke(reporting.app, [*map(str, arguments)], catch_exceptions=False)
        assert done.exit_code == 0, done.output
        return done.stdout

    return run


def table(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        assert all(to.startswith("data:") for key, to in attributes if key in ("src", "href"))

    def handle_data(self, data):
        self.texts.append(data)


@pytest.mark.parametrize("name", ["=1+1", "<script>x", "../x", "-x", "5", "青梅", "'; DROP {exit}"])
def test_users_text_stays_text_in_every_form(ledger, report, tmp_path, name):
    ledger.start(0, exits=("end", name))
    ledger.add(0, product("r2", "l2", name, (name, "rot"), name))
    for number in range(1, 7):
        ledger.lot(number, name if number == 2 else f"L{number}", 0, 9, supplier=name)
    named = dict.fromkeys(("grade", "ordered", "exit", "source"), name)
    outputs = {"looks": Output(name), "sugar": Output(value=-1.5)}
    models = {"looks": "l2", "sugar": "s1"}
    ledger.items(1, 3, lot=2, recipe="r2", models=models, outputs=outputs, **named)
    ledger.stop(9)
    out = tmp_path / "deep" / "out"
    text = report(ledger.folder, f"--lot={name}", "--out", out, "--items-csv", out / "items.csv")
    assert text.startswith(f"Lot {name}\n")
    assert name in report(ledger.folder, "--item", 1, "--out", out)
    written = [path for path in (tmp_path / "deep").rglob("*") if path.is_file()]
    assert len(written) == 7 and {path.parent for path in written} == {out}
    figures = json.loads(next(out.glob("lot-*.json")).read_bytes())
    assert (figures["lots"][0]["name"], figures["items"]) == (name, 3)
    for page in map(Page, out.glob("*.html")):
        assert "script" not in page.tags and name in page.texts
    for path in out.glob("*.csv"):
        cells = {cell for row in table(path) for cell in row}
        assert {name, f"'{name}"} & cells and "-1.5" in cells
        assert {cell for cell in cells if cell.startswith(("=", "+", "-x", "@"))} == set()


def test_terminal_is_sent_no_control_characters(ledger, report):
    ledger.start(0)
    ledger.alarm(1, "device_down", True, "degraded", detail="\x1b[2J\nLot B")
    ledger.stop(2)
    assert r"(\x1b[2J\nLot B)" in report(ledger.folder)


def test_tables_hold_the_same_figures_and_a_row_for_each_item(ledger, report, tmp_path):
    ledger.start(0)
    ledger.lot(1, "A", 0, 9, kind="rerun")
    ledger.items(1, 4, lot=1)
    ledger.items(20, 3)
    ledger.stop(30)
    files = "--csv", tmp_path / "a.csv", "--items-csv", tmp_path / "b.csv"
    assert json.loads(report(ledger.folder, "--date", "2026-03-14", "--json", *files))["items"] == 3
    head, *figures = table(tmp_path / "a.csv")
    assert head == list(sheets.FIGURES) and ["exits", "bin", "", "", "items", "3"] in figures
    assert ["classes.classes.exits", "looks l1", "sound", "bin", "items", "3"] in figures
    assert len({tuple(row[:5]) for row in figures}) == len(figures)
    head, *items = table(tmp_path / "b.csv")
    columns = dict(zip(head, zip(*items, strict=True), strict=True))
    assert (columns["item"], columns["sugar.value"]) == (("5", "6", "7"), ("8.0",) * 3)
    with ledger.journal.database as database:
        database.execute("DELETE FROM items WHERE item < 7")
    with reading(ledger.path) as database:
        assert sheets.write_items(io.StringIO(), database, EVERYTHING) == 2


def test_slow_export_lets_the_log_be_emptied_and_ends_where_it_began(ledger, monkeypatch):
    class Slow(io.StringIO):
        def write(self, text):
            ledger.items(2)
            busy.append(ledger.journal.database.execute(empty_the_log).fetchone()[0])
            return super().write(text)

    monkeypatch.setattr(tallies, "MOST_ITEMS", 4)
    busy, empty_the_log = [], "PRAGMA wal_checkpoint(TRUNCATE)"
    ledger.journal.database.execute("PRAGMA busy_timeout = 0")
    ledger.start(0)
    ledger.items(1, 10)
    with reading(ledger.path) as database:
        sheets.write_items(file := Slow(), database, EVERYTHING)
    assert file.getvalue().count("\n") == 11 and not any(busy)


def test_only_an_earlier_report_is_written_over_and_a_refusal_writes_nothing(
    ledger, report, tmp_path
):
    ledger.start(0)
    page, own = tmp_path / "a.html", tmp_path / "own.csv"
    own.write_text("id,brix\n")
    for option in "--csv", "--items-csv":
        with pytest.raises(BadInputError, match="is not a report"):
            report(ledger.folder, "--html", page, option, own)
    assert own.read_text() == "id,brix\n" and not page.exists()
    for _ in range(2):
        report(ledger.folder, "--html", page, "--out", tmp_path, "--items-csv", tmp_path / "i.csv")
    assert "No item was recorded" in page.read_text() and not [*tmp_path.glob(".sorter*")]


def test_newer_journal_is_refused_with_its_folder_untouched(ledger):
    ledger.start(0)
    ledger.journal.database.execute("PRAGMA user_version = 2")
    ledger.journal.close()
    before = {path.name: path.read_bytes() for path in ledger.folder.iterdir()}
    done = sorter("report", ledger.folder)
    assert done.returncode == 2 and "user_version = 2" in done.stderr
    assert {path.name: path.read_bytes() for path in ledger.folder.iterdir()} == before


def test_copy_of_a_running_line_and_a_read_only_folder_can_be_reported_on(
    ledger, report, tmp_path, monkeypatch
):
    ledger.start(0)
    ledger.items(1, 3)
    copy = shutil.copytree(ledger.folder, tmp_path / "copy?#%", ignore=lambda *_: ["lock"])
    assert json.loads(sorter("report", "--state", copy, "--json").stdout)["items"] == 3
    ledger.journal.close()
    monkeypatch.setattr(os, "access", lambda *_: False)  # permissions do not bind root
    assert json.loads(report(ledger.folder, "--json"))["items"] == 3
    assert [path.name for path in ledger.folder.iterdir()] == [ledger.path.name]


def test_folder_with_no_journal_or_a_damaged_one_is_refused_as_such(ledger, report, tmp_path):
    with pytest.raises(BadInputError, match="there is no journal"):
        report(tmp_path)
    ledger.start(0)
    ledger.items(1)
    ledger.stop(2)
    with closing(sqlite3.connect(ledger.path)) as database, database:
        database.execute("UPDATE hours SET summary = x'93'")
    with pytest.raises(BadInputError, match="cannot read the journal"):
        report(ledger.folder)
