"""The parts of `sorter bench records`."""

import os
import time

import pytest

from sorter.bench import control_share, filling, records, usage
from sorter.config.records import Records
from sorter.core.errors import BadInputError
from sorter.records import queries
from sorter.records.rows import select
from sorter.records.schema import FILE_NAME, reading
from sorter.records.summary import Summary
from sorter.records.tallies import MOST_ITEMS, summaries
from sorter.records.topics import FOLDER
from sorter.records.trace_folder import trace_files
from tests.lines import clean, virtual


@pytest.fixture(scope="module")
def state(tmp_path_factory):
    folder = tmp_path_factory.mktemp("s")
    clean(virtual("plums", items=30, state=folder))
    return folder


def test_a_filled_journal_has_the_tallies_that_its_rows_give(state, tmp_path):
    lots = filling.fill(tmp_path / FILE_NAME, state / FILE_NAME, 3 * MOST_ITEMS + 1)
    assert lots == {"lot-1": 2 * MOST_ITEMS, "lot-2": MOST_ITEMS, "lot-3": MOST_ITEMS}
    with reading(tmp_path / FILE_NAME) as database:
        (lot,), rows = queries.lots(database, "WHERE name = 'lot-3'"), Summary()
        for row in select(database, "WHERE lot = ?", [lot.id]):
            rows.add(row)
        tallied = summaries(database, [lot.id])[lot.id]
        assert queries.item_row(database, 4 * MOST_ITEMS).record.lot == lot.id
    assert tallied.pack() == rows.pack()
    assert lot.started_ns < tallied.from_ns == rows.from_ns < rows.to_ns < lot.ended_ns


def test_the_control_processs_share_is_timed_on_a_trace(state, monkeypatch):
    monkeypatch.setattr(control_share, "MOST_NS", 200_000_000)
    assert control_share.control_ms_per_item(trace_files(state / FOLDER), Records()) > 0


def test_a_processs_clock_is_its_own_cpu_time():
    before, read, after = time.process_time(), usage.cpu_ms(os.getpid()), time.process_time()
    assert before <= read / 1000 <= after


def test_more_items_than_the_disk_has_room_for_are_refused_at_once(tmp_path):
    with pytest.raises(BadInputError, match="GB free"):
        records.measure(1, 10**15, tmp_path, print)
