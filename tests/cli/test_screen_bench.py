"""That each check of `sorter bench screen` can fail. Its figures are for an idle PC to judge."""

import copy
from collections import Counter

import pytest

from sorter.bench import scene, screen
from sorter.bench.broker import compared
from sorter.core.errors import BadInputError
from sorter.core.record import AlarmRecord, ItemRecord
from sorter.records.journal import read_records
from sorter.records.schema import FILE_NAME
from sorter.records.summary import went
from sorter.simulator.keeping import Keeping
from sorter.simulator.scenario import prepare
from sorter.simulator.virtual import VirtualRun

PAGE = {"items": 9, "never_drawn": 0, "lost_contact": 0, "verdict_to_frame_ms": {"max": 250}}
PAGE |= {"frames": 9, "between_frames_ms": {"p99": 40}, "long_tasks": 0, "longest_task_ms": 0}
SOUND = {
    "pages": {"large": PAGE},
    "cut_off": {"frozen": True, "hung": True},
    "memory": ({"screen": 60, "mqtt": 20}, {"screen": 61, "mqtt": 20}),
    "broker": {"met": True},
    "noticed_ms": {"frozen": 2000, "killed": 50},
}


@pytest.mark.parametrize(
    ("spoiled", "missed"),
    [
        ({}, []),
        ({"pages": {"large": PAGE | {"verdict_to_frame_ms": {"max": 251}}}}, ["drawn"]),
        ({"pages": {"large": PAGE, "small": PAGE | {"never_drawn": 1}}}, ["drawn"]),
        ({"pages": {"large": PAGE | {"lost_contact": 1}}}, ["drawn"]),
        ({"pages": {"large": PAGE | {"items": 0, "frames": 0}}}, ["drawn", "smooth"]),
        ({"pages": {"large": PAGE | {"between_frames_ms": {"p99": 101}}}}, ["smooth"]),
        ({"cut_off": {"frozen": True, "hung": False}}, ["stalled"]),
        ({"memory": ({"screen": 60}, {"screen": 66})}, ["memory"]),
        ({"memory": ({"screen": 60, "mqtt": 20}, {"screen": 60})}, ["memory"]),
        ({"noticed_ms": {"frozen": None}}, ["lost_daemon"]),
        ({"noticed_ms": {"frozen": 2001}}, ["lost_daemon"]),
    ],
)
def test_each_target_can_be_missed(spoiled, missed):
    assert [
        name for name, part in screen.judged(SOUND | spoiled).items() if not part["met"]
    ] == missed


def test_broker_must_have_each_lots_totals_and_each_alarm_of_the_journal(tmp_path_factory):
    state = tmp_path_factory.mktemp("s")
    scenario = prepare("coal", items=260, faults=frozenset({"plc-stop"}), symbolic=True)
    with Keeping(state, lot="one").around(scenario) as kept:
        VirtualRun(*kept).run()
    records = [*read_records(journal := state / FILE_NAME)]
    exits = Counter(went(r) for r in records if isinstance(r, ItemRecord))
    totals = {"items": exits.total(), "unknown": exits.pop(None, 0), "exits": exits}
    lot = {"event": "ended", "lot": {"id": 1}, "totals": totals}
    keys = "alarm", "subject", "active", "detail"
    alarms = [{k: getattr(r, k) for k in keys} for r in records if isinstance(r, AlarmRecord)]
    wrong = copy.deepcopy(lot)
    wrong["totals"]["exits"]["end"] += 1
    heard = [lot, *alarms], alarms, [wrong, *alarms], [lot, *alarms[1:]]
    assert [compared(each, journal)["met"] for each in heard] == [True, False, False, False]


def test_all_missing_tools_are_named_at_once(monkeypatch):
    for name in "find_spec", "chromium", "mosquitto":
        monkeypatch.setattr(scene, name, lambda *_: None)
    with pytest.raises(BadInputError, match=r"(?s)playwright.*Chromium.*mosquitto"):
        screen.measure("coal", None, 6, print)
