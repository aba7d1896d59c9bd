import asyncio
import re
from collections import Counter
from contextlib import closing

import pytest
from msgspec.structs import replace

from sorter.core.controller import Controller
from sorter.core.errors import BadInputError
from sorter.core.reasons import Reason
from sorter.core.record import ItemRecord, Result
from sorter.core.units import SECOND
from sorter.daemon import jet_tests
from sorter.daemon.links import talk_of
from sorter.records import valves
from sorter.records.entries import Numbered
from sorter.records.journal import Journal
from sorter.screen.app import STATIC, words_of
from tests.lines import PLANT, ROOT, edited, example, preset, virtual


def totals_of(odometer, database, within_s=60.0):
    while not odometer.catch_up(database, within_s):
        pass
    return odometer.totals(database)


@pytest.fixture(scope="module")
def worn(tmp_path_factory):
    folder, records = tmp_path_factory.mktemp("worn"), []
    config = edited(folder / "line", station=PLANT)
    run = virtual(config, "dead-blasts", items=250, state=folder / "state")
    run.listeners.append(records.append)
    run.run()
    return run, folder / "state", [each for each in records if isinstance(each, ItemRecord)]


def test_cycles_and_misses_are_those_of_the_simulated_valves(worn):
    run, state, records = worn
    with closing(Journal(state / "journal.sqlite")) as journal:
        totals = totals_of(valves.Odometer(), journal.database)
    assert sum(each["cycles"] for each in totals.values()) == run.world.air.blasts
    missed = Counter((r.lane, r.ordered) for r in records if r.reason is Reason.UNCONFIRMED)
    assert missed and missed == +Counter({v: each["unconfirmed"] for v, each in totals.items()})


class Years:
    """A journal that takes an item every 20 minutes, with three endings and three lots in turn."""

    def __init__(self, path, record):
        fired = replace(record, ordered="a", exit="a", result=Result.FIRED, reason=None)
        self._records = [
            fired,
            replace(fired, exit=None, result=Result.UNKNOWN, reason=Reason.CUT_SHORT),
            replace(fired, exit="end", result=Result.PASSED, reason=Reason.PLC_LATE),
        ]
        self.journal, self.items = Journal(path), 0
        self.database = self.journal.database

    def add(self, threes, from_s):
        for n in range(3 * threes):
            self.items += 1
            record = replace(self._records[n % 3], item=self.items, lot=n // 7 % 3)
            self.journal.append([Numbered(1, self.items, (from_s + 1200 * n) * SECOND, record)])

    @property
    def wanted(self):
        third = self.items // 3
        return {"cycles": 2 * third, "cut_short": third, "plc_late": third}


@pytest.fixture
def years(tmp_path, worn):
    made = Years(tmp_path / "journal.sqlite", worn[2][0])
    made.database.execute("PRAGMA synchronous = OFF")
    with closing(made.journal):
        yield made


def test_count_in_steps_is_exact_while_the_journal_grows_and_its_clock_goes_back(years):
    years.add(20, 0)
    odometer = valves.Odometer()
    for step in range(8):
        assert not odometer.catch_up(years.database, -1)
        years.add(2, 9000 * step)
    assert totals_of(odometer, years.database, -1)[1, "a"] == years.wanted
    years.add(5, 100)
    years.database.execute("DELETE FROM items WHERE place < 50")  # as retention does
    assert totals_of(odometer, years.database)[1, "a"] == years.wanted


def test_sums_are_read_once(years):
    years.add(20, 0)
    totals_of(odometer := valves.Odometer(), years.database)
    years.database.executescript("UPDATE hours SET summary = ''; UPDATE tallies SET summary = ''")
    assert totals_of(odometer, years.database)[1, "a"] == years.wanted


def test_replaced_valve_starts_again_and_its_neighbour_does_not(years):
    odometer, places = valves.Odometer(), [(1, "a"), (2, "a")]
    for _ in range(2):
        years.add(4, 0)
        totals = totals_of(odometer, years.database)
        years.journal.note([valves.replacement("engineer-1", places[0], totals[places[0]])])
    years.add(1, 0)
    totals = totals_of(valves.Odometer(), years.database)
    totals[places[1]]["cycles"] = 5
    new, old = valves.lives(years.database, totals, places)
    assert [new[count] for count in valves.COUNTS] == [2, 0, 1, 1] and new["replaced_ns"]
    assert (old["cycles"], old["replaced_ns"]) == (5, None)


def test_mailbox_cannot_test_its_jets(tmp_path):
    setup = preset(example(tmp_path, "mailbox"))
    talk = talk_of(setup.station, setup.line, 0)
    tests = jet_tests.JetTests(Controller(setup.line, setup.plan), talk, pytest.fail)
    kind, begin = tests.handlers["jets-test"]
    with pytest.raises(BadInputError, match="cannot test them"):
        asyncio.run(begin(kind("jets-test")))


def test_page_has_words_for_what_the_daemon_says():
    source = (STATIC / "pages/devices-references.js").read_text()
    files = "devices/calibration", "devices/reference_file", "sensing/references", "core/renewal"
    said = "".join((ROOT / f"sorter/{file}.py").read_text() for file in files)
    causes = re.findall(r'^  "(.+)": "(\w+)",$', source, re.MULTILINE)
    assert len(causes) > 10
    for part, key in causes:
        assert part in said and f"reference.{key}" in words_of("zh")
    for why, refusal in jet_tests.REFUSALS.items():
        assert words_of("en")[f"obstacle.{why}"] == refusal and refusal in words_of("zh")
