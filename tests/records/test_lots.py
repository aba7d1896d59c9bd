import json
from collections import Counter
from contextlib import closing

import pytest

from sorter.cli.place import change_lot
from sorter.core import events
from sorter.core.errors import BadInputError
from sorter.records import queries
from sorter.records.journal import Journal
from sorter.records.lots import Lots
from sorter.records.rows import select
from sorter.records.schema import FILE_NAME, reading
from tests.core.rig import Rig
from tests.lines import sorter, virtual


@pytest.fixture
def lots(tmp_path):
    with closing(Journal(tmp_path / FILE_NAME)) as journal:
        return Lots(journal.database)


def test_item_stays_in_the_lot_that_it_passed_the_eye_in():
    rig = Rig()
    rig.tell(events.LotChanged(rig.now, 7))
    first = rig.feed(1)
    rig.tell(events.LotChanged(rig.now, 8))
    second = rig.feed(1)
    rig.run(1500)
    assert [rig.report(tag, 1).lot for tag in (first, second)] == [7, 8]


@pytest.mark.parametrize("end", [Lots.end, Lots.start])
def test_lot_does_not_end_before_its_start_when_the_clock_is_put_back(lots, monkeypatch, end):
    (lot,) = lots.start("A")
    monkeypatch.setattr("time.time_ns", lambda: lot.started_ns - 3600 * 10**9)
    assert end(lots)[0].ended_ns == lot.started_ns


def test_name_that_has_run_before_must_be_called_a_rerun_or_resumed(lots):
    lots.start("A", supplier="north field")
    lots.end()
    with pytest.raises(BadInputError, match=r"--resume.*--rerun"):
        lots.start(" A ")
    assert lots.current is None
    (rerun,) = lots.start(kind="rerun")
    assert (rerun.name, rerun.kind, rerun.supplier) == ("A", "rerun", "north field")
    ended, resumed = lots.start("A", resume=True)
    assert (ended.id, bool(ended.ended_ns), resumed.kind) == (rerun.id, True, "product")
    lots.name("B")
    with pytest.raises(BadInputError, match="is another lot's"):
        lots.name("A")
    with pytest.raises(BadInputError, match="no lot that could be resumed"):
        lots.start("C", resume=True)


def test_batch_interrupts_a_lot_which_then_goes_on(lots):
    (lot,) = lots.start("A")
    lots.start(kind="teach", label="rot")
    ended, batch = lots.start(kind="test")
    assert (ended.kind, lots.current) == ("teach", batch)
    with pytest.raises(BadInputError, match="no teach batch is open"):
        lots.end("teach")
    lots.end("test")
    assert lots.current == lot


@pytest.mark.parametrize("name", ["x" * 101, "a\nb", "\x1b[2J", "\udcff"])
def test_name_that_is_no_plain_text_is_refused(lots, name):
    with pytest.raises(BadInputError, match="at most 100 printable"):
        lots.start(name)


def test_ending_a_lot_in_a_mistyped_folder_makes_no_journal(tmp_path):
    with pytest.raises(BadInputError, match="no journal"):
        change_lot(tmp_path / "t", "lot-end")
    assert not list(tmp_path.iterdir())


def test_lots_are_kept_across_runs_with_who_changed_them(tmp_path_factory):
    state, names = tmp_path_factory.mktemp("s"), ["=1+1", "'; DROP TABLE lots; --", "../李子"]
    for name in names:
        assert not sorter("lot", "start", name, "--by", "早班", "--state", state).returncode
        virtual("coal", items=10, state=state).run()
    listed = json.loads(sorter("lot", "list", "--state", state, "--json").stdout)["lots"]
    assert [(lot["name"], lot["ended_ns"] is None) for lot in listed] == [
        (name, name == names[-1]) for name in names
    ]
    with reading(state / FILE_NAME) as database:
        records = [row.record for row in select(database)]
        changes = [each for _, each in queries.changes(database, "WHERE kind = 'lot-start'")]
    assert Counter(record.lot for record in records) == {1: 10, 2: 10, 3: 10}
    assert sorted(record.item for record in records) == [*range(1, 31)]
    assert [each.detail["name"] for each in changes if each.who.startswith("早班 (")] == names
