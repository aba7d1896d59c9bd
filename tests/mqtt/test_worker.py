"""The worker between a journal and mosquitto."""

import json
import os
import signal
from contextlib import closing
from pathlib import Path

from sorter.core.alarms import Alarm
from sorter.core.reasons import Reason
from sorter.core.record import GapRecord
from sorter.core.units import SECOND
from sorter.daemon import broker_link
from sorter.records.entries import Lost
from tests.mosquitto import Listener, Mosquitto, wait
from tests.mqtt.stand_in import ROOT, Control
from tests.records.reports.ledger import REJECT, Ledger, at, by

NAMES = ["a/+/#", '<img src=x onerror="alert(1)">', "__proto__", "李子 {name}"]
LOW_AIR = {
    "alarm": "low_air", "subject": "", "detail": "", "since_ns": at(1), "cleared_ns": None,
    "acknowledged_by": None,
}  # fmt: skip


def ended(plant):
    return {each["lot"]["id"]: each for each in plant.heard("events/lot", event="ended")}


def test_totals_wait_for_a_lots_last_item_and_names_stay_text(ledger, broker, plant):
    ledger.start(0)
    ledger.lot(1, NAMES[0], 1)
    ledger.items(2, 5, lot=1, grade=NAMES[1], exit=NAMES[2])
    with Control(ledger, broker.port, items=True) as line:
        line.status["lots_in_flight"] = [1]
        plant.awaited("events/lot", event="started")
        ledger.lot(1, NAMES[0], 1, 3, supplier=NAMES[3])
        ledger.lot(2, "empty", 3, 4)
        wait(lambda: 2 in ended(plant))
        line.status |= {"published": ledger.number + 2, "lots_in_flight": []}  # but not stored
        ledger.lot(3, "empty", 4, 5)
        wait(lambda: len(plant.heard("events/lot", event="started")) == 3)
        line.status["mode"] = "ready"
        plant.awaited("state", mode="ready")
        ledger.lot(4, "open", 5)
        wait(lambda: len(plant.heard("events/lot", event="started")) == 4)
        assert 1 not in ended(plant)
        ledger.items(6, 2, lot=1, **REJECT)
    plant.awaited("state", online=False, why="stopped")
    assert not plant.heard("state", why="lost")
    lot, report = ended(plant)[1], ledger.report(lot=NAMES[0])
    assert (lot["lot"]["name"], lot["lot"]["supplier"]) == (NAMES[0], NAMES[3])
    assert lot["totals"]["exits"] == {NAMES[2]: 5, "waste": 2}
    assert lot["totals"]["exits"].items() <= by(report["exits"], "exit").items()
    assert (lot["totals"]["grades"], lot["totals"]["rejects"]) == ({NAMES[1]: 5, "bad": 2}, 2)
    assert (lot["gaps"], lot["lost_records"]) == (0, 0)
    assert ended(plant)[3]["whole"]["parts"] == [2, 3]
    assert len(plant.heard("events/lot", event="named")) == 1
    sent = plant.heard("events/item")
    assert [each["item"] for each in sent] == [*range(1, 8)]
    assert sent[0]["outputs"]["sugar"] == {"value": 8.0, "quantity": "brix", "unit": "%"}
    levels = {level for topic, _ in plant.messages for level in topic.split("/")[2:]}
    assert levels == {"state", "counts", "alarms", "lots", "events", "lot", "item", "mode"}


def test_what_no_broker_took_is_sent_by_a_later_run_but_not_the_years_before(ledger, tmp_path):
    ledger.start(0)
    ledger.lot(1, "old", 1, 2)
    ledger.alarm(1, Alarm.SLIPPING, True)
    ledger.items(1, 3, lot=1)
    ledger.start(10)
    with Mosquitto(tmp_path) as broker:
        with Control(ledger, broker.port, items=True) as line:
            wait(lambda: "refused" in line.why and (ledger.folder / "mqtt.json").exists())
            ledger.lot(2, "unsent", 11)
            ledger.alarm(11, Alarm.LOW_AIR, True)
            ledger.items(12, 4, lot=2)
        ledger.lot(2, "unsent", 11, 13)  # with no daemon
        ledger.lot(3, "between", 13, 14)
        ledger.start(20)
        with Listener(broker.start(), ROOT) as plant:
            with Control(ledger, broker.port, items=True):
                wait(lambda: len(ended(plant)) == 2)
            ledger.start(30)
            with Control(ledger, broker.port, items=True):
                plant.awaited("events/mode", run=str(ledger.run))
    assert {lot: each["totals"]["items"] for lot, each in ended(plant).items()} == {2: 4, 3: 0}
    assert [each["alarm"] for each in plant.heard("events/alarm")] == ["low_air"]
    assert [each["item"] for each in plant.heard("events/item")] == [4, 5, 6, 7]
    ids = [json.loads(text)["id"] for topic, text in plant.messages if "/events/" in topic]
    assert len(ids) == len(set(ids))


def test_a_backlog_of_items_is_bounded_and_holds_up_no_alarm(ledger, broker, plant):
    ledger.start(0)
    ledger.lot(1, "long", 1, 3)
    ledger.items(2, 3000, lot=1)
    ledger.alarm(4, Alarm.LOW_AIR, True)
    with Control(ledger, broker.port, items=True, backlog_items=1000) as line:
        wait(lambda: plant.messages and b'"item":3000' in b"".join(t for _, t in plant.messages))
        assert line.link.status()["skipped"] == 3000 - len(plant.heard("events/item")) >= 2000
        libraries = Path(f"/proc/{line.link.status()['pid']}/maps").read_text()
        assert "numpy" not in libraries and "pydantic" not in libraries
    assert [each.alarm for each in line.events] == [Alarm.ITEMS_UNSENT]
    assert ended(plant)[1]["totals"]["items"] == 3000
    assert [topic for topic, _ in plant.messages].index(f"{ROOT}/events/alarm") < 400


def test_a_refused_message_is_not_taken_for_sent(ledger, tmp_path, monkeypatch):
    monkeypatch.setattr(broker_link, "GRACE_S", 0)
    ledger.start(0)
    ledger.alarm(1, Alarm.LOW_AIR, True)
    with (
        Mosquitto(tmp_path, rights="topic read #\ntopic write sorter/+/+\n") as broker,
        Listener(broker.start(), ROOT) as plant,
        Control(ledger, broker.port) as line,
    ):
        wait(lambda: "refuses messages (Not authorized)" in line.why and line.events)
        (tmp_path / "rights").write_text("topic readwrite #\n")
        broker.reload()
        plant.awaited("events/alarm", alarm="low_air")
        wait(lambda: not line.events[-1].why)
    assert {each.alarm for each in line.events} == {Alarm.BROKER_DOWN}


def test_standing_alarms_get_out_with_no_journal_and_again_after_a_restart(ledger, broker):
    ledger.start(0)
    ledger.journal.close()
    ledger.path.write_bytes(b"a dead disk" * 1000)
    with Control(ledger, broker.port, version="3.1.1") as line:
        line.status["alarms"] = [LOW_AIR]
        wait(lambda: "cannot read the journal" in line.why and line.link.status()["sent"])
        broker.stop()
        with Listener(broker.start(), ROOT) as plant:
            (alarm,) = plant.awaited("alarms")["standing"]
            assert (alarm["alarm"], alarm["stops_feeder"]) == ("low_air", True)
            assert alarm["since"] == "2026-03-14T06:01:00.000Z"
            plant.awaited("counts")
            plant.awaited("state", online=True)
            os.kill(line.link.status()["pid"], signal.SIGKILL)
            plant.awaited("state", online=False, why="lost")
            wait(lambda: plant.latest("state")["online"])


def test_two_lines_of_one_name_both_say_so_and_stay_connected(ledger, broker, plant):
    (other := ledger.folder / "other").mkdir()
    with closing((twin := Ledger(other)).journal):
        ledger.start(0)
        twin.start(1)
        with Control(ledger, broker.port) as one, Control(twin, broker.port) as two:
            wait(lambda: all(f"another line publishes as {ROOT}" in x.why for x in (one, two)))
            assert not plant.heard("state", online=False)
    assert "already connected" not in broker.log


def test_totals_say_when_records_are_missing(ledger, broker, plant):
    ledger.start(0)
    ledger.lot(1, "cut", 1)
    ledger.items(2, 3, lot=1)
    ledger.add(3, GapRecord(SECOND, 0, Reason.KILLED))
    ledger.add(3, Lost("records", 7))
    with Control(ledger, broker.port):
        ledger.lot(1, "cut", 1, 4)
        lot = plant.awaited("events/lot", event="ended")
    assert (lot["gaps"], lot["lost_records"]) == (1, 7)


def test_a_simulated_line_keeps_away_from_the_plant_unless_asked(ledger):
    ledger.start(0)
    assert Control(ledger, 1, simulated=True).link.status() is None
    assert Control(ledger, 1, simulated=True, when_simulated=True).link.status()
