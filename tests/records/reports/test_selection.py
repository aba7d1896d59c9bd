import pytest

from sorter.core.errors import BadInputError
from sorter.records.reports.report import latest
from sorter.records.summary import END_OF_TIME
from sorter.sensing.file_names import safe_name
from tests.records.reports.ledger import at

BERLIN = "CET-1CEST,M3.5.0,M10.5.0/3"
HOUR_NS = 3600 * 10**9


def test_name_means_every_part_of_a_lot_without_its_reruns_and_comes_before_a_number(ledger):
    for number, (name, kind) in enumerate(
        [("A", "product"), ("1", "product"), ("A", "rerun"), ("A", "product"), ("é", "product")], 1
    ):
        ledger.lot(number, name, number, number + 1, kind=kind)
    wanted = {"A": (1, 4), "1": (2,), "#1": (1,), "3": (3,), "last": (5,), " e\u0301": (5,)}
    assert {text: ledger.selection(lot=text).lots for text in wanted} == wanted
    assert "number 4 alone" in ledger.selection(lot="4").title


@pytest.mark.parametrize(
    ("chosen", "now", "start", "end"),
    [
        ({"shift": "night"}, 20 * 60, 16 * 60, 24 * 60),
        ({"shift": "night"}, 60, -8 * 60, 0),
        ({"shift": "night", "date": "2026-03-14"}, 10**5, 16 * 60, 24 * 60),
        ({"shift": "current"}, 0, 0, 8 * 60),
        ({"shift": "last"}, 19 * 60, 8 * 60, 16 * 60),
        ({"shift": "late", "date": "yesterday"}, 0, -16 * 60, -8 * 60),
        ({"date": "today"}, 0, -6 * 60, 18 * 60),
        ({"from_": "2026-03-14", "to": "2026-03-14"}, 0, -6 * 60, 18 * 60),
        ({"from_": "yesterday 22:00", "to": "6:30"}, 0, -8 * 60, 30),
        ({"from_": "2026-03-14T14:00+08:00", "to": "2026-03-14 07:00:30"}, 0, 0, 60.5),
    ],
)
def test_shifts_and_periods_have_their_times(ledger, chosen, now, start, end):
    ledger.start(0)
    assert ledger.selection(now, **chosen)[:3] == (None, at(start), at(end))


@pytest.mark.parametrize(("date", "hours"), [("2026-03-28", 7), ("2026-10-24", 9)])
def test_night_shift_follows_the_clocks_when_they_change(ledger, zone, date, hours):
    zone(BERLIN)
    ledger.start(0)
    night = ledger.selection(shift="night", date=date)
    assert night.to_ns - night.from_ns == hours * HOUR_NS


def test_shifts_are_those_of_the_latest_run(ledger):
    ledger.start(0)
    ledger.start(5, shifts={"白班": "08:00"})
    assert ledger.selection(shift="白班", date="2026-03-14")[1:3] == (at(120), at(120 + 1440))


@pytest.mark.parametrize(
    ("chosen", "told"),
    [
        ({"lot": "'; DROP TABLE lots; --"}, "the latest are 'A'"),
        ({"lot": "9" * 30}, "no lot's name or number"),
        ({"lot": "\udcff"}, "no lot's name or number"),
        ({"lot": "A", "shift": "late"}, "only one of"),
        ({"shift": "noon"}, "'early', 'late', 'night'"),
        ({"shift": "last", "date": "today"}, "a shift's own name"),
        ({"date": "14/03/2026"}, "such as 2026-03-14"),
        ({"from_": "2026-02-30"}, "must be like"),
        ({"from_": "9999-01-01"}, "must be like"),
        ({"from_": ""}, "must be like"),
        ({"from_": "08:00", "to": "07:00"}, "must be after"),
    ],
)
def test_unclear_choice_is_refused_with_what_is_allowed(ledger, chosen, told):
    ledger.start(0)
    ledger.lot(1, "A", 0)
    with pytest.raises(BadInputError, match=told):
        ledger.selection(**chosen)


def test_with_no_choice_it_is_the_last_lot_until_items_run_in_none(ledger):
    ledger.start(0)
    ledger.lot(1, "A", 0, 5)
    ledger.items(1, lot=1)
    assert latest(ledger.journal.database).lots == (1,)
    ledger.items(9)
    assert latest(ledger.journal.database)[:3] == (None, at(9 - 1440), END_OF_TIME)


def test_file_names_stay_in_their_folder_and_apart():
    texts = ["../x", "x", "-x", "a/b", "a b", "a_b", "", ".", "nul", "李" * 99, "李" * 98, "\udcff"]
    names = [safe_name(text) for text in texts]
    assert len(set(names)) == len(texts)
    assert all(0 < len(n.encode()) < 120 and "/" not in n and n[0] not in ".-" for n in names)
    assert safe_name("青梅-5") == "青梅-5"
