import numpy as np
import pytest

from sorter.core.outputs import Output
from sorter.core.reasons import Reason
from sorter.core.record import GapRecord, Result
from sorter.records.entries import Change, Lost
from sorter.records.reports.document import text_of
from sorter.records.reports.report_words import document_of
from tests.records.reports.ledger import REJECT, at, by, product

EARLY = {"shift": "early", "date": "2026-03-14"}
UNKNOWN = {"result": Result.UNKNOWN, "exit": None}
WITHHELD = {"result": Result.PASSED, "exit": "end"}


def text(report):
    return text_of(document_of(report))


def minutes_down(report):
    return {row["cause"]: row["seconds"] / 60 for row in report["time"]["downtime"]}


def test_reruns_and_batches_are_listed_apart_and_count_in_no_total(ledger):
    ledger.start(0)
    ledger.items(1, 1)
    lots = [
        ("A", 10, 20, "product"), ("sound", 12, 14, "teach"), ("A", 20, 30, "rerun"),
        ("B", 30, 40, "product"), ("A", 40, 50, "product"),
    ]  # fmt: skip
    for number, (name, start, end, kind) in enumerate(lots, 1):
        ledger.lot(number, name, start, end, kind=kind)
        ledger.items(start + 1, 2**number, lot=number)
    ledger.stop(60)
    shift, lot, rerun = ledger.report(**EARLY), ledger.report(lot="A"), ledger.report(lot="3")
    assert (shift["items"], by(shift["lots"], "number")) == (51, {0: 1, 1: 2, 4: 16, 5: 32})
    assert (lot["items"], by(lot["lots"], "number")) == (34, {1: 2, 5: 32})
    assert by(shift["apart"], "kind") == by(lot["apart"], "kind") == {"teach": 4, "rerun": 8}
    assert lot["time"]["total_s"] == 18 * 60
    assert shift["rate"]["per_min_while_sorting"] == pytest.approx(51 / 48, abs=0.05)
    assert (rerun["items"], rerun["apart"]) == (8, []) and "in no total" in text(rerun)


def test_each_item_has_one_fate_and_a_reject_is_unconfirmed_unless_it_went_as_graded(ledger):
    ledger.start(0)
    ledger.items(1, 50)
    ledger.items(1, 7, **REJECT)
    ledger.items(1, 5, **REJECT, result=Result.LEFT, lane=2)
    ledger.items(1, 3, **REJECT | UNKNOWN, reason=Reason.UNCONFIRMED)
    ledger.items(1, 2, **REJECT | WITHHELD, reason=Reason.LOW_AIR)
    ledger.items(1, 4, **WITHHELD, grade=None, reason=Reason.NO_READING, outputs={})
    ledger.items(1, 1, **UNKNOWN, reason=Reason.SHUT_DOWN, tag=9)
    ledger.stop(2)
    ledger.start(3)
    for tag in 9, 10:
        ledger.items(3, grade=None, ordered=None, reason=Reason.EARLIER_RUN, tag=tag, outputs={})
    report = ledger.report()
    fates = [report[key] for key in ("items", "as_graded", "failsafe", "unknown", "earlier_run")]
    assert fates == [73, 62, 6, 4, 1]
    assert by(report["exits"], "exit") == {"end": 6, "bin": 51, "waste": 12}
    assert by(report["exits"], "exit", "left") == {"end": 0, "bin": 0, "waste": 5}
    assert by(report["grades"], "grade") == {"good": 51, "bad": 17, None: 5}
    assert by(report["lanes"], "lane", "rejects") == {1: 12, 2: 5}
    assert by(report["failsafes"], "reason") == {"no_reading": 4, "low_air": 2}
    assert by(report["unknown_exits"], "reason") == {"unconfirmed": 3, "shut_down": 1}
    assert by(report["reported_later"], "exit") == {"bin": 1}
    rejects = report["rejects"]
    assert [rejects[key] for key in ("items", "left", "fired", "unconfirmed")] == [17, 5, 7, 5]
    assert by(rejects["causes"], "reason", "exit") == {"unconfirmed": None, "low_air": "end"}
    assert Reason.LOW_AIR.meaning in text(report)


@pytest.mark.parametrize("result", [Result.FIRED, Result.SENT, Result.MEASURED])
def test_nothing_is_said_to_have_left_without_a_confirming_eye(ledger, result):
    ledger.start(0)
    exit_ = "waste" if result is Result.FIRED else None
    ledger.items(1, 3, **REJECT | {"result": result, "exit": exit_})
    report = ledger.report()
    assert by(report["exits"], "exit", result)["waste"] == report["rejects"][result] == 3
    assert report["unknown"] == 0
    assert "left" not in text(report) and "leaving" not in text(report)


def test_classes_belong_to_the_model_that_gave_them(ledger):
    ledger.start(0)
    ledger.items(1, 3)
    ledger.add(2, product(looks="l2", classes=("sound", "scar")))
    newer = {"models": {"looks": "l2", "sugar": "s1"}}
    ledger.items(2, 2, **newer, **REJECT, outputs={"looks": Output("scar")})
    ledger.items(2, 1, **newer, outputs={"looks": Output("scar", unknown=True)})
    report = ledger.report()
    first, second = report["classes"]
    assert (first["digest"], by(first["classes"], "class")) == ("l1", {"sound": 3, "rot": 0})
    assert by(second["classes"], "class") == {"sound": 0, "scar": 2, None: 1}
    assert second["classes"][1]["exits"] == [{"exit": "waste", "items": 2}]
    assert [(r["models"][0]["digest"], r["items"]) for r in report["recipes"]] == [
        ("l1", 3), ("l2", 3),
    ]  # fmt: skip


def test_distribution_agrees_with_the_values_despite_a_wild_one(ledger):
    values = [*np.random.default_rng(1).normal(1000, 0.2, 1200).tolist(), 1e6]
    ledger.start(0)
    for n, value in enumerate(values):
        ledger.items(n / 50, outputs={"sugar": Output(value=value)})
    found, length = ledger.report()["distributions"]
    assert (found["unit"], length["unit"], length["p50"], length["sd"]) == ("%", "mm", 30, 0)
    assert [found["mean"], found["sd"]] == pytest.approx([np.mean(values), np.std(values, ddof=1)])
    for percent in 5, 25, 50, 75, 95:
        true = np.percentile(values, percent)
        assert found[f"p{percent}"] == pytest.approx(true, abs=found["resolution"])
    assert found["resolution"] <= 0.01 and 10 < len(found["histogram"]) < 30
    for bar in found["histogram"]:
        low, high = bar["from"] or 0, bar["to"] or 1e9
        assert bar["items"] == sum(low <= value < high for value in values)


def test_sizes_measured_in_steps_show_no_false_peaks(ledger):
    ledger.start(0)
    for step in range(12):
        ledger.items(step, 30, length_mm=24 + 1.5 * step)
    (length,) = (each for each in ledger.report()["distributions"] if each["unit"] == "mm")
    assert len({bar["items"] for bar in length["histogram"][1:-1]}) == 1


def test_downtime_has_its_causes_and_fills_the_shift(ledger):
    ledger.start(-600)
    ledger.alarm(-500, "reference_due", True, "degraded")
    ledger.alarm(-400, "overload", True)
    ledger.alarm(-399, "overload", False)
    ledger.alarm(-10, "low_air", True, "fault")
    ledger.alarm(5, "bin_full", True, subject="waste")
    ledger.alarm(10, "low_air", False)
    ledger.alarm(30, "bin_full", False, "degraded", subject="waste")
    ledger.mode(100, "cleaning")
    ledger.mode(130, "bypass")
    ledger.mode(135, "degraded")
    ledger.items(200, 600)  # and then it is killed
    ledger.start(240, mode=None)
    ledger.add(240, GapRecord(at(240), at(200), Reason.KILLED), Lost("records", 7))
    ledger.mode(241, "sorting")
    ledger.stop(400)
    report = ledger.report(**EARLY)
    assert minutes_down(report) == {
        "low_air": 10, "bin_full": 20, "cleaning": 30, "bypass": 5, "killed": 40, "starting": 1,
        "not_running": 80,
    }  # fmt: skip
    assert (report["time"]["total_s"], report["time"]["sorting_s"]) == (480 * 60, 294 * 60)
    assert report["time"]["availability"] == 294 / 370
    stood = {"reference_due": 200 * 60, "low_air": 600, "bin_full": 25 * 60}
    assert by(report["alarms"], "alarm", "seconds") == stood
    assert "7 records could not be stored" in text(report)
    assert sum(step["items"] for step in report["rate"]["steps"]) == 600
    # The gap was recorded after this period, but began in it.
    assert by(ledger.report(to="2026-03-14 09:30")["gaps"], "reason", "seconds") == {"killed": 2400}
    assert not ledger.report(to="2026-03-14 09:00")["gaps"]


def test_time_to_come_is_no_downtime_but_a_silent_daemon_is(ledger):
    ledger.start(0)
    ledger.lot(1, "A", 0)
    ledger.items(60, lot=1)
    running = ledger.report(60.1, **EARLY)
    assert (running["time"]["total_s"], minutes_down(running)) == (3600, {})
    assert "not over yet" in text(running)
    assert minutes_down(ledger.report(90, **EARLY)) == {"silent": 30}
    assert minutes_down(ledger.report(90, lot="A")) == {}


def test_clock_that_was_put_back_counts_no_time_twice(ledger):
    ledger.start(0)
    ledger.mode(100, "ready")
    ledger.mode(40, "sorting")
    ledger.mode(50, "cleaning")
    ledger.mode(110, "sorting")
    ledger.stop(120)
    report = ledger.report()
    assert (report["time"]["total_s"], minutes_down(report)) == (120 * 60, {"cleaning": 10})


def test_lot_shows_its_own_changes_and_checks(ledger):
    ledger.start(0)
    ledger.lot(1, "A", 10, 20)
    swap = {"to": {"name": "strict", "digest": "r2", "models": {"looks": "new.onnx l2"}}}
    audit = {"lots": [1], "from_ns": at(10), "to_ns": at(20), "summary": "bin is 98% pure"}
    ledger.add(5, Change("ann", "wish", "stop"))
    ledger.add(12, Change("bo", "recipe", "p", swap))
    ledger.add(13, *(Change("cy", "label", str(n), {"label": "rot"}) for n in range(3)))
    ledger.add(20.1, Change("di", "lot-end", "1", {"name": "A"}))
    ledger.add(99, Change("ed", "audit", "1", audit))
    report = ledger.report(lot="A")
    assert by(report["changes"], "who", "what") == {
        "bo": "recipe: to strict r2 (new.onnx l2)",
        "cy": "relabelled 3 item(s)",
        "di": "ended lot A",
    }
    assert "bin is 98% pure" in text(report)
