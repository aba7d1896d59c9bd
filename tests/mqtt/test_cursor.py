import time

import msgspec
import pytest
from msgspec.structs import replace

from sorter.core.errors import BadInputError
from sorter.daemon.mqtt.cursor import resumed
from sorter.daemon.mqtt.lot_feed import RETAINED, LotFeed


def cursor_of(ledger, saved=None, items=True):
    path = ledger.folder / "mqtt.json"
    if saved:
        path.write_bytes(saved if isinstance(saved, bytes) else msgspec.json.encode(saved))
    return resumed(ledger.journal.database, path, ledger.run, items)


@pytest.mark.parametrize(
    ("content", "said"),
    [(b'{"format": 2}', "reads format 1"), (b"\0\xff", "remove it"), (b"[]", "remove it")],
)
def test_a_newer_or_damaged_cursor_is_refused(ledger, content, said):
    ledger.start(0)
    with pytest.raises(BadInputError, match=said):
        cursor_of(ledger, content)


def test_a_restored_or_replaced_journal_is_followed_from_where_it_is(ledger):
    ledger.start(0)
    ledger.lot(1, "open", 1)
    ledger.items(1, 5)
    ahead = replace(cursor_of(ledger), lot=9, unfinished={9: "x"}, place=900)
    ledger.start(10)
    for saved in ahead, replace(ahead, journal=1, lot=0, place=0):
        cursor = cursor_of(ledger, saved)
        assert (cursor.lot, cursor.unfinished, cursor.place) == (1, {1: ""}, 5)


def test_items_that_were_not_wanted_are_no_backlog(ledger):
    ledger.start(0)
    without = cursor_of(ledger, items=False)
    ledger.items(1, 5)
    ledger.start(10)
    assert cursor_of(ledger, without).place == 5


def test_a_long_outage_loses_no_lot(ledger):
    ledger.start(0)
    cursor, feed, totals = cursor_of(ledger), LotFeed(), {}
    for lot in range(1, 131):
        ledger.lot(lot, f"lot-{lot}", lot, lot + 1)
        ledger.items(lot, lot % 3, lot=lot)
    status = {"run": ledger.run, "published": ledger.number, "lots_in_flight": []}
    for _ in range(10):
        feed.heard = time.monotonic(), status
        load = feed.read(ledger.journal.database, cursor)
        cursor = replace(cursor, **load.moves)
        totals |= {b["lot"]["id"]: b["totals"]["items"] for _, b in load.events if "totals" in b}
    assert totals == {lot: lot % 3 for lot in range(1, 131)}
    latest = [each["lot"]["id"] for each in load.kept["lots"]["ended"]]
    assert (latest, cursor.unfinished) == ([*range(131 - RETAINED, 131)], {})


def test_a_status_from_before_a_lot_began_does_not_settle_it(ledger):
    ledger.start(0)
    cursor, feed = cursor_of(ledger), LotFeed()
    feed.heard = time.monotonic(), {"run": ledger.run, "published": 0, "lots_in_flight": []}
    ledger.lot(1, "brief", 1, 2)
    load = feed.read(ledger.journal.database, cursor)
    assert [body["event"] for _, body in load.events] == ["started"]
