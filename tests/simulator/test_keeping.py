"""What a simulated run keeps, and what it takes over from a state folder."""

import json
import sqlite3
from contextlib import closing

import pytest
from typer.testing import CliRunner

from sorter.cli.main import app
from sorter.core.errors import BadInputError
from sorter.core.reasons import Reason
from sorter.core.record import GapRecord, ItemRecord
from sorter.daemon.choosing import choose_for_next_start
from sorter.devices.reference_file import path_of
from sorter.records import queries
from sorter.records.journal import read_records
from sorter.records.schema import FILE_NAME, reading
from sorter.records.topics import Topic
from sorter.records.trace_file import TraceWriter, read_trace
from sorter.simulator.keeping import Keeping
from sorter.simulator.scenario import prepare
from sorter.simulator.virtual import VirtualRun
from tests.lines import clean, edited, virtual


@pytest.fixture
def state(tmp_path_factory):
    return tmp_path_factory.mktemp("s")


def kept(keeping, items=5, **options):
    scenario = prepare("coal", items=items, symbolic=True, state=keeping.state, **options)
    keeping.check()
    with keeping.around(scenario) as what:
        return clean(VirtualRun(*what))


def simulate(*arguments):
    return CliRunner().invoke(app, ["simulate", *map(str, arguments)], catch_exceptions=False)


def records_in(path, kind):
    entries = [json.loads(m[3]) for m in read_trace(path) if m[0] is Topic.RECORD]
    return [entry for entry in entries if entry["record"]["type"] == kind]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_record_holds_just_this_run_with_its_restarts_and_their_gaps(state, tmp_path):
    trace = tmp_path / "run.mcap"
    kept(Keeping(state, trace, "=1+1"))
    kept(Keeping(state, trace, "=1+1"), 300, faults=frozenset({"pc-killed"}))
    items = records_in(trace, "ItemRecord")
    assert (len(items), len({entry["run"] for entry in items})) == (300, 2)
    (gap,) = (r for r in read_records(state / FILE_NAME) if isinstance(r, GapRecord))
    assert gap.reason is Reason.KILLED
    assert [entry["record"]["from_ns"] for entry in records_in(trace, "GapRecord")] == [gap.from_ns]
    with reading(state / FILE_NAME) as database:
        lots = queries.lots(database)
        query = "SELECT count(*) FROM items WHERE lot = ? AND time_ns BETWEEN ? AND ?"
        counts = [
            database.execute(query, (x.id, x.started_ns, x.ended_ns)).fetchone() for x in lots
        ]
    assert ([lot.name for lot in lots], counts) == (["=1+1"] * 2, [(5,), (300,)])


def test_recorded_virtual_run_has_real_readings_and_raw_frames(tmp_path):
    assert not simulate(
        "coal", "--items", 4, "--raw-frames", "--record", tmp_path / "a.mcap"
    ).exit_code
    topics = [topic for topic, *_ in read_trace(tmp_path / "a.mcap")]
    assert topics.count(Topic.READINGS) == 4 and topics.count(Topic.RAW) >= 8
    assert [path.name for path in tmp_path.iterdir()] == ["a.mcap"]


def test_record_never_replaces_a_users_file_or_a_real_lines_trace(tmp_path):
    kept(Keeping(record=tmp_path / "ours.mcap"))
    with closing(TraceWriter(tmp_path / "real.mcap")) as real:
        for *head, content in read_trace(tmp_path / "ours.mcap"):
            real.add(*head, content.replace(b'"simulated":true', b'"simulated":false'))
    (tmp_path / "notes").write_text("mine")
    (tmp_path / "link").symlink_to("ours.mcap")
    before = contents(tmp_path)
    for name in "real.mcap", "notes", "link", ".", "notes/x.mcap":
        with pytest.raises(BadInputError, match="--record"):
            Keeping(record=tmp_path / name).check()
    assert contents(tmp_path) == before


@pytest.mark.parametrize("sign", ["journal", "references", "wish"])
def test_a_real_lines_state_folder_is_refused_untouched(state, sign):
    if sign == "journal":
        kept(Keeping(state))
        with closing(sqlite3.connect(state / FILE_NAME)) as database, database:
            database.execute("UPDATE runs SET record = json_remove(record, '$.simulated')")
    own = state / "wish" if sign == "wish" else path_of(state, "nir")
    own.parent.mkdir(exist_ok=True)
    own.write_text("stop")
    before = contents(state)
    with pytest.raises(BadInputError, match="use another --state"):
        VirtualRun(prepare("coal", items=5, symbolic=True), state)
    beside = ("-shm", "-wal")  # SQLite's, for any reader
    assert {k: v for k, v in contents(state).items() if not k.name.endswith(beside)} == before


def test_an_earlier_runs_references_and_wish_are_cleared(state):
    kept(Keeping(state))
    stale = state / "wish", path_of(state, "nir")
    for path in stale:
        path.parent.mkdir(exist_ok=True)
        path.write_text("stop")
    kept(Keeping(state))
    assert not any(path.exists() for path in stale)


def test_a_recipe_that_was_swapped_in_stays_in_force(state, tmp_path):
    edited(tmp_path, "coal", recipe=[("coal-and-gangue", "other"), ("bin-1", "bin-2")])
    choose_for_next_start("coal", state, "test", str(tmp_path / "recipe.toml"), [])
    for _ in range(2):
        report = kept(Keeping(state))
        assert report["recipe"] == "other" and "bin-1" not in report["exits"]


def test_an_interrupted_run_leaves_a_gap_for_the_next(state):
    def interrupt(record):
        if isinstance(record, ItemRecord):
            raise KeyboardInterrupt

    run = virtual("coal", items=5, state=state)
    run.listeners.append(interrupt)
    with pytest.raises(KeyboardInterrupt):
        run.run()
    kept(Keeping(state))
    records = list(read_records(state / FILE_NAME))
    assert [r.reason for r in records if isinstance(r, GapRecord)] == [Reason.KILLED]
    assert len({r.item for r in records if isinstance(r, ItemRecord)}) == 6


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("", "or --trace"),
        ("coal --speed 2", "--speed needs --trace"),
        ("coal --lot a", "--lot needs --state or --record"),
        ("coal --raw-frames", "--raw-frames needs --state or --record"),
        ("--trace a --seed 0", "--seed has no meaning with --trace"),
        ("--trace a --record b", "--record has no meaning with --trace"),
        ("--trace a --speed nan", "--speed"),
        ("coal --fault all-killed", "in virtual time"),
        ("coal --realtime --fault pc-killed --fault disk-full", "no disk fault"),
    ],
)
def test_options_that_make_no_sense_are_refused(arguments, words):
    with pytest.raises(BadInputError, match=words):
        simulate(*arguments.split())
