"""The recorder beside a running line."""

import asyncio
import os
import signal
import sqlite3
import time
from contextlib import closing
from types import SimpleNamespace

import msgspec

from sorter.commissioning.contents import contents
from sorter.core.alarms import Alarm
from sorter.core.units import SECOND
from sorter.daemon import backlog as backlog_module
from sorter.daemon.asking import ask
from sorter.daemon.backlog import Backlog
from sorter.daemon.flights import Flights
from sorter.records.kept import file_for
from sorter.records.saving import Saved
from sorter.records.topics import Batch, Topic, Written
from sorter.records.trace_file import read_trace
from sorter.sensing.raw import unpack_raw
from tests.lines import sound
from tests.records.batches import sequences, traces
from tests.running import scripted, until


def test_recorder_outlives_a_stall_and_a_kill_and_accounts_for_what_they_cost(tmp_path_factory):
    state, seen = tmp_path_factory.mktemp("s"), {}

    def script(run):
        def alarms():
            return {each["alarm"]: each["detail"] for each in run.status()["alarms"]}

        yield from until(lambda: [*state.glob("pictures/*-wal")])
        assert "error" in ask(state / "control.sock", "trace-raw", seconds=601)
        ask(state / "control.sock", "trace-raw", seconds=0.5)
        with closing(sqlite3.connect(file_for(state, time.time_ns()))) as database:
            database.execute("BEGIN IMMEDIATE")  # holds up the writing thread
            yield from until(lambda: Alarm.RECORDER_DOWN in alarms())
            seen["stall"] = alarms()[Alarm.RECORDER_DOWN]
        yield from until(lambda: Alarm.RECORDER_DOWN not in alarms())
        yield from [None] * 5
        seen["after stall"] = run.status()
        os.kill(pid := seen["after stall"]["processes"]["recorder"], signal.SIGSTOP)
        yield from [None] * 3
        os.kill(pid, signal.SIGKILL)
        yield from until(lambda: Alarm.TRACE_LOST in alarms())
        yield from until(lambda: Alarm.RECORDER_DOWN not in alarms())
        run.world.troubles.spans["crash"].append((time.monotonic_ns(),) * 2)
        os.kill(run.status()["processes"]["inference"], signal.SIGKILL)
        seen["asked"] = ask(state / "control.sock", "trace-save", 30, by="Li")
        seen["end"] = run.status()

    sound(scripted(script, "coal", 260, state))
    assert "nothing has been written" in seen["stall"]
    assert seen["after stall"]["lost_events"] == seen["after stall"]["lost_readings"] == 0
    cut, whole = traces(state)
    assert (contents(cut)["cut"], contents(whole)["cut"]) == (True, False)
    events = sequences([cut, whole])
    with closing(sqlite3.connect(state / "journal.sqlite")) as database:
        query = "SELECT sum(record ->> 'count') FROM events WHERE record ->> 'what' = 'events'"
        (noted,) = database.execute(query).fetchone()
        changes = {kind for (kind,) in database.execute("SELECT kind FROM changes")}
    missing = events[-1] + 1 - len(events)
    assert events[0] == 0 and 0 < missing <= noted == seen["end"]["lost_events"] < missing + 100
    assert {"trace-raw", "trace-save"} <= changes

    (flight,) = state.glob("traces/saved/*-inference_down.mcap")
    assert {*map(str, state.glob("traces/saved/*"))} == {str(flight), seen["asked"]["file"]}
    assert (contents(flight)["gaps"], contents(flight)["cut"]) == (1, False)
    messages = [*read_trace(flight)]
    assert any(b'"inference_down"' in each[3] for each in messages if each[0] is Topic.RECORD)
    raws = [unpack_raw(each[3]) for each in messages if each[0] is Topic.RAW]
    assert {raw.view for raw in raws} == {"camera", "nir"} and len(raws) < 60
    records = (msgspec.json.decode(m[3])["record"] for m in messages if m[0] is Topic.RECORD)
    used = {(r["item"], v): each for r in records for v, each in r.get("readings", {}).items()}
    raws = [raw for raw in raws if (raw.item, raw.view) in used and raw.view == "camera"]
    assert any(used[r.item, r.view]["sequences"] == [s.sequence for s in r.shots] for r in raws)


def test_control_process_holds_a_bounded_backlog_and_sends_it_once_the_recorder_is_ready(
    monkeypatch,
):
    monkeypatch.setattr(backlog_module, "MAX_BYTES", 3500)
    backlog = Backlog((sent := []).append)
    for _ in range(10):
        backlog.add(Batch(0, [(Topic.EVENT, 0, 0, bytes(1000))], []), 1)
    assert (sent, backlog.lost["events"], backlog.dropping) == ([], 6, True)
    backlog.started()
    backlog.answered(Written())
    backlog.write_off()
    assert (len(sent), backlog.lost["events"]) == (4, 9)


def test_flapping_alarm_is_saved_seldom_yet_each_is_in_a_flight_with_the_minutes_before(
    tmp_path, monkeypatch
):
    flights, spans, clock = Flights(tmp_path, 5), [], [0]
    alarms = [*range(1000, 2000, 7), 5000]

    async def save(minutes, why):
        spans.append((clock[0] - minutes * 60, clock[0], why))
        return Saved("", 0, 0, True)

    async def fly():
        for clock[0] in range(900, 5002):
            flights.alarm(clock[0] * SECOND, Alarm.TRACE_LOST)
            if clock[0] in alarms:
                flights.alarm(clock[0] * SECOND, Alarm.OVERLOAD)
            flights.review(clock[0] * SECOND)
            await asyncio.sleep(0)
        monkeypatch.setattr("sorter.daemon.flights.time", time_at(clock[0]))
        await flights.finish(60)

    flights.save = save
    asyncio.run(fly())
    assert len(spans) == 6 and spans[0][1:] == (1005, Alarm.OVERLOAD)
    assert all(any(start <= at - 300 and at <= end for start, end, _ in spans) for at in alarms)


def time_at(seconds):
    return SimpleNamespace(monotonic_ns=lambda: seconds * SECOND)
