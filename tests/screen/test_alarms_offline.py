import asyncio
import json
import random
from contextlib import closing
from decimal import Decimal

import pytest

from sorter.core.alarms import Alarm
from sorter.core.errors import BadInputError
from sorter.core.modes import Mode
from sorter.core.record import AlarmRecord, ModeRecord
from sorter.daemon import alarm_board
from sorter.daemon.alarm_board import Acknowledge, AlarmBoard
from sorter.records import alarm_history, change_log
from sorter.records.entries import Change
from sorter.records.journal import read_records
from sorter.records.schema import reading
from tests.lines import FIXED_SPEED, POINT, example, virtual
from tests.records.reports.ledger import Ledger, at, counting_steps

AIR, BIN, DOWN = Alarm.LOW_AIR, Alarm.BIN_FULL, Alarm.DEVICE_DOWN


class Board:
    """With a clock of minutes. It fills a journal too, as the daemon does."""

    def __init__(self, ledger):
        self.ledger, self.minutes = ledger, 0
        self.board = AlarmBoard(lambda change: ledger.add(self.minutes, change))

    def take(self, record):
        self.ledger.add(self.minutes, record)
        self.board.take(record)

    def mode(self, mode):
        self.take(ModeRecord(at(self.minutes), mode))

    def alarm(self, alarm, active, subject="", detail="", after=0.1):
        self.minutes += after
        self.take(AlarmRecord(at(self.minutes), alarm, subject, active, detail))

    def acknowledge(self, alarm, by="operator-1", **given):
        self.minutes += 0.1
        kind, handler = self.board.handlers["acknowledge"]
        assert kind is Acknowledge
        asyncio.run(handler(kind("acknowledge", by, alarm=alarm, **given)))

    def shown(self, *keys):
        status = self.board.status()
        return [[tuple(row[key] for key in keys) for row in rows] for rows in status.values()]


@pytest.fixture
def ledger(tmp_path):
    with closing((ledger := Ledger(tmp_path)).journal):
        ledger.start(0, mode=None)
        yield ledger


@pytest.fixture
def starting(ledger, monkeypatch):
    board = Board(ledger)
    monkeypatch.setattr(alarm_board, "_now_ns", lambda: at(board.minutes))
    return board


@pytest.fixture
def board(starting):
    starting.mode(Mode.SORTING)
    return starting


def pages(ledger, read, key, **options):
    before = None
    with reading(ledger.path) as database:
        while True:
            page = read(database, *[before] * bool(before), **options)
            yield page[key]
            if not (before := page["next"]):
                return


def history(ledger, *keys, **options):
    found = pages(ledger, alarm_history.alarm_history, "alarms", **options)
    return [tuple(row[key] for key in keys) for page in found for row in page]


def test_alarm_that_passed_unseen_stays_until_it_is_acknowledged(board):
    board.alarm(AIR, True)
    assert board.shown("alarm", "stops_feeder") == [[(AIR, True)], []]
    board.alarm(AIR, False)
    assert board.shown("alarm", "cleared_ns") == [[], [(AIR, at(0.2))]]
    board.acknowledge(AIR)
    assert board.shown() == [[], []]
    with pytest.raises(BadInputError, match="no such alarm now: low_air"):
        board.acknowledge(AIR)


def test_acknowledged_alarm_stands_until_it_clears_and_names_the_first_to_see_it(board):
    board.alarm(BIN, True, "bin-1")
    board.alarm(BIN, True, "bin-2")
    board.acknowledge(BIN, subject="bin-1")
    board.acknowledge(BIN, "operator-2", subject="bin-1")
    assert board.shown("acknowledged_by") == [[("operator-1",), (None,)], []]
    board.alarm(BIN, False, "bin-1")
    assert board.shown("subject") == [[("bin-2",)], []]
    assert history(board.ledger, "acknowledged_by") == [(None,), ("operator-1",)]


def test_restated_cause_is_the_same_alarm(board):
    board.alarm(DOWN, True, "nir", "unplugged")
    board.acknowledge(DOWN, subject="nir")
    board.alarm(DOWN, True, "nir", "no reply", after=1.8)
    keys = "detail", "since_ns", "acknowledged_by"
    assert board.shown(*keys, "times") == [[("no reply", at(0.1), "operator-1", 1)], []]
    board.alarm(DOWN, False, "nir")
    assert history(board.ledger, *keys, "seconds") == [("no reply", at(0.1), "operator-1", 120)]


def test_flapping_alarm_is_one_row_that_counts_its_comings(board):
    for active in [True, False] * 3 + [True]:
        board.alarm(AIR, active, after=1)
    assert board.shown("times", "first_ns", "since_ns") == [[(4, at(1), at(7))], []]
    board.acknowledge(AIR)
    board.alarm(AIR, False)
    board.alarm(AIR, True)
    assert board.shown("times", "acknowledged_by") == [[(1, None)], []]
    assert history(board.ledger, "acknowledged_by") == [(None,), *[("operator-1",)] * 4]


def test_acknowledging_what_was_seen_leaves_a_later_coming(board):
    for active in True, False, True:
        board.alarm(AIR, active, after=1)
    with pytest.raises(BadInputError, match="come again"):
        board.acknowledge(AIR, since_ns=at(1))
    assert board.shown("acknowledged_by") == [[(None,)], []]
    board.acknowledge(AIR, since_ns=at(3))
    assert board.shown("acknowledged_by") == [[("operator-1",)], []]


def test_times_survive_a_page_whose_numbers_are_floats():
    since_ns = alarm_board._now_ns()
    assert Decimal(json.dumps(float(since_ns))) == since_ns


def test_alarms_of_a_start_go_by_themselves_unless_they_last(starting):
    for alarm in DOWN, Alarm.BROKER_DOWN, AIR:
        starting.alarm(alarm, True)
    starting.alarm(DOWN, False)
    starting.mode(Mode.DEGRADED)
    starting.alarm(Alarm.BROKER_DOWN, False)
    starting.alarm(AIR, False, after=5)
    assert starting.shown("alarm") == [[], [(AIR,)]]
    starting.alarm(DOWN, True)
    starting.acknowledge(DOWN)
    assert history(starting.ledger, "acknowledged_by") == [("operator-1",), *[(None,)] * 3]


@pytest.mark.parametrize("mode", [Mode.READY, Mode.CLEANING])
def test_line_that_has_not_fed_since_its_start_keeps_what_passed_unseen(starting, mode):
    starting.mode(mode)
    starting.alarm(DOWN, True)
    starting.alarm(DOWN, False)
    assert starting.shown("alarm") == [[], [(DOWN,)]]


def test_simulated_start_leaves_nothing_to_acknowledge(tmp_path):
    virtual(example(tmp_path / "line", POINT, *FIXED_SPEED), items=5, state=tmp_path).run()
    board, records = AlarmBoard(print), [*read_records(tmp_path / "journal.sqlite")]
    for record in records:
        board.take(record)
    assert any(isinstance(record, AlarmRecord) for record in records)
    assert board.status() == {"alarms": [], "cleared_alarms": []}


def test_history_says_how_each_run_left_its_alarms(ledger):
    ledger.alarm(1, AIR, True)
    ledger.stop(3)
    ledger.start(10)
    ledger.alarm(11, AIR, True)
    ledger.items(15)
    ledger.start(20)
    ledger.alarm(21, AIR, True)
    ledger.alarm(22, AIR, False)
    ledger.alarm(23, AIR, True)
    ledger.items(26)
    over = [("cleared", 60), ("killed", 240), ("shut_down", 120)]
    assert history(ledger, "ended", "seconds") == [("silent", 180), *over]
    assert history(ledger, "ended", "seconds", live_run=at(20)) == [("standing", None), *over]


@pytest.mark.parametrize(("page", "window"), [(3, 1000), (4, 9), (50, 7)])
def test_pages_give_each_alarm_once_with_its_own_end(ledger, monkeypatch, page, window):
    monkeypatch.setattr(alarm_history, "PAGE", page)
    monkeypatch.setattr(alarm_history, "WINDOW", window)
    draw, standing, truth = random.Random(1), {}, {}
    for minute in range(1, 240):
        if minute % 80 == 0:
            ledger.start(minute)
            standing.clear()
            continue
        (subject,) = draw.choices("abcd", [1, 3, 10, 30])
        active = subject not in standing or draw.random() < 0.3
        ledger.alarm(minute, DOWN, active, Mode.DEGRADED, subject)
        if active:
            truth.setdefault(standing.setdefault(subject, at(minute)), None)
        else:
            truth[standing.pop(subject)] = at(minute)
    rows = history(ledger, "since_ns", "subject", "ended", "ended_ns")
    assert rows == sorted(set(rows), reverse=True)
    # One that is restated beyond a window's reach comes as rows that follow on from each other.
    joined = {}
    for since_ns, _, ended, ended_ns in rows:
        cleared_ns = ended_ns if ended == "cleared" else None
        joined[since_ns] = joined.pop(ended_ns) if ended == "restated" else cleared_ns
    assert joined == truth
    assert window < 1000 or len(rows) == len(truth)


def test_work_for_a_page_does_not_grow_with_the_journal(ledger, monkeypatch):
    monkeypatch.setattr(alarm_history, "WINDOW", 200)
    monkeypatch.setattr(change_log, "WINDOW", 200)
    flaps = [AlarmRecord(0, BIN, "bin", active, "") for active in (True, False)]
    ledger.alarm(1, AIR, True)
    work = []
    for count in 200, 2000:
        ledger.add(2, *[*flaps, Change("operator-1", "label", "1", {"label": "rot"})] * count)
        with reading(ledger.path) as database, counting_steps(database) as steps:
            alarm_history.alarm_history(database, alarm_history.alarm_history(database)["next"])
            change_log.change_log(database)
        work.append(len(steps))
    assert work[1] < 1.2 * work[0]


@pytest.mark.parametrize("cursor", ["x", "1", "1.", "1.2; DROP", "1.-2", "1" + ".1" * 600, "１.２"])
def test_made_up_cursor_is_refused(ledger, cursor):
    with reading(ledger.path) as database, pytest.raises(BadInputError, match="page's `next`"):
        alarm_history.alarm_history(database, cursor)


def test_log_pages_changes_and_makes_one_row_of_a_run_of_labels(ledger, monkeypatch):
    monkeypatch.setattr(change_log, "PAGE", 2)
    label = Change("operator-1", "label", "7", {"label": "rot"})
    ledger.add(1, Change("engineer-1", "recipe", "id", {"to": {"name": "plums"}}), label)
    ledger.add(30, *[label] * 5, Change("operator-2", "label", "8", {"label": "rot"}))
    ledger.add(31, Change("engineer-1", "new-kind", "x", {"list": [1, 2], "text": "y" * 9000}))
    found = [*pages(ledger, change_log.change_log, "changes")]
    assert [[(row["who"], row["count"]) for row in page] for page in found] == [
        [("engineer-1", 1), ("operator-2", 1)],
        [("operator-1", 5), ("operator-1", 1)],
        [("engineer-1", 1)],
    ]
    assert found[-1][0]["facts"] == {"to": "plums"}
    unknown = found[0][0]
    assert unknown["what"].startswith("new-kind x: list 1 2, text yyy")
    assert len(json.dumps(unknown)) < 5000
