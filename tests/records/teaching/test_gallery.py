import shutil
from collections import Counter

import msgspec
import pytest
from msgspec.structs import replace

from sorter.core.reasons import amiss
from sorter.records import kept
from sorter.records.rows import select
from sorter.records.schema import FILE_NAME, reading
from sorter.records.summary import went
from sorter.records.teaching import relabelling
from sorter.records.teaching.counts import Counts
from sorter.records.teaching.gallery import Gallery, Wanted
from sorter.records.teaching.inventory import inventory
from sorter.records.teaching.taught import ABOUT, MOST_MODELS, Store, Taught, file_of


def walked(state, count=7, within_s=10, **wanted):
    """Every page's items, and how many pages it took."""
    found, before, pages = [], 2**53, 0
    with reading(state / FILE_NAME) as database:
        while before is not None:
            rows, before = Gallery(state, database, Wanted(**wanted)).page(before, count, within_s)
            found, pages = found + [row.record.item for row in rows], pages + 1
    return found, pages


def slowly(state, fits):
    with reading(state / FILE_NAME) as database:
        rows = [*select(database, "ORDER BY place DESC")]
    held = (r.record for r in rows if kept.find_kept(state, r.run, r.record.item, r.time_ns))
    return [record.item for record in held if fits(record)]


def label(state, to, *items):
    relabelling.relabel_items(state, "operator-1", [*map(str, items)], to)


def called(record, name):
    return any(each.label == name and not each.unknown for each in record.outputs.values())


def unsure(record):
    return any(each.unknown or each.confidence < 0.9999 for each in record.outputs.values())


@pytest.mark.parametrize(
    ("wanted", "fits"),
    [
        ({}, lambda r: True),
        ({"lots": [1, 3]}, lambda r: r.lot != 2),
        ({"exit": "bin-2"}, lambda r: went(r) == "bin-2"),
        ({"called": "coal", "exit": "bin-1"}, lambda r: called(r, "coal") and went(r) == "bin-1"),
        ({"doubt_below": 0.9999}, lambda r: amiss(r.reason) or unsure(r)),
    ],
)
def test_pages_hold_each_kept_item_that_fits_once_and_newest_first(taught, wanted, fits):
    expected = slowly(taught, fits)
    assert 0 < len(expected) < 60
    assert walked(taught, **wanted)[0] == expected


def test_search_that_is_out_of_time_stops_and_goes_on_by_its_cursor(taught):
    found, pages = walked(taught, count=48, within_s=-1, exit="bin-2")
    assert found == slowly(taught, lambda r: went(r) == "bin-2") and pages > 3


def test_blocks_that_cannot_match_are_not_read(taught, monkeypatch):
    read, rows = [], Gallery._rows
    monkeypatch.setattr(Gallery, "_rows", lambda g, a, b: read.append(a) or rows(g, a, b))
    for wanted in {"exit": "end'--"}, {"called": '"木'}, {"labelled": True}, {"lots": []}:
        assert walked(taught, **wanted) == ([], 1)
    assert set(read) == {61}  # those that are in no tally yet


def test_labelled_items_are_still_shown_once_their_hours_pictures_are_gone(state):
    label(state, {"label": "shale"}, 3, 44, 45)
    label(state, relabelling.DROP, 7)
    label(state, relabelling.WITHDRAW, 45)
    shutil.rmtree(state / kept.FOLDER)
    assert sorted(walked(state, labelled=True)[0]) == [3, 7, 44]
    assert sorted(walked(state, lots=[3])[0]) == [44, 45]


def test_quick_counts_follow_the_inventory_through_each_change(state):
    counts = Counts()
    for change in (
        lambda: None,
        lambda: label(state, {"label": "gangue"}, 1, 2, 50),
        lambda: label(state, relabelling.DROP, 2, 21),
        lambda: relabelling.relabel_batch(state, "operator-1", "2", relabelling.DROP),
        lambda: label(state, relabelling.WITHDRAW, 1),
    ):
        change()
        with reading(state / FILE_NAME) as database:
            quick = Counter({e["label"]: e["items"] for e in counts.of(database)["labels"]})
        assert quick == {each["label"]: each["usable"] for each in inventory(state)["labels"]}


def test_store_keeps_the_latest_models_and_leaves_a_newer_format_alone(tmp_path):
    about = {"time_ns": 0, "who": "", "model": "m", "quick": True, "classes": [], "unit": ""}
    first = Taught(number=1, labels={}, scores={}, caveats={}, **about)

    def add(size=1, **changes):
        number = (store := Store(tmp_path)).next_number()
        (draft := store.folder / ".draft").mkdir(parents=True)
        with (draft / file_of(number)).open("wb") as file:
            file.truncate(size)
        (draft / ABOUT).write_bytes(msgspec.json.encode(replace(first, number=number, **changes)))
        store.add(draft, number)
        return [each.number for each in Store(tmp_path).models()]

    assert add(format=2) == []
    assert [add() for _ in range(MOST_MODELS + 2)][-1] == [*range(MOST_MODELS + 3, 3, -1)]
    add(300 << 20)
    assert add(300 << 20) == [MOST_MODELS + 5]
    assert (tmp_path / "taught/1" / ABOUT).exists()
